"""Gives a route what it needs to be proven: the hosts where it is served, and the rule that shows its revision."""

import itertools
from collections.abc import Iterator, Sequence

from ..controllers.cilium.versions import CILIUM
from ..kube import hostnames
from ..kube.fields import Malformed
from ..kube.objects import Json, Manifest
from ..kube.version import Version
from ..routing import assumed, gate_rule, judge
from ..routing.filters import GUARDS
from ..routing.protection import MARK
from ..routing.routes import Route, read_route
from . import metadata
from .contract import TeamListener
from .steps import GatedRoute, ServedHost

MOST_RULES = 16
MOST_MATCHES = 128


def gated(
    manifest: Manifest, hosts: Sequence[ServedHost], *, needs_backend: bool = True
) -> tuple[Manifest, Manifest | None]:
    """Return the route with the gate's rule, or, if it has no room, as it is and with a companion that has it."""
    if not hosts or not (added := _gate_rule(route := read_route(manifest), hosts, needs_backend)):
        return manifest, None
    if len(route.rules) < MOST_RULES and sum(len(rule.matches) for rule in route.rules) < MOST_MATCHES:
        return _with_rules(manifest, manifest.name, [*([rule.body for rule in route.rules] or [{}]), added]), None
    return manifest, _with_rules(manifest, f"{manifest.name}.gate", [added])


def located(manifest: Manifest, listeners: Sequence[TeamListener], foreign: Sequence[str] = ()) -> GatedRoute:
    """Find the route's hosts on a team's listeners. `foreign` are other teams' names beneath its wildcards."""
    try:
        hosts = tuple(dict.fromkeys(_served_hosts(read_route(manifest), listeners, foreign)))
    except Malformed:  # The schema's rule says how, and stops the run.
        hosts = ()
    return GatedRoute(body=manifest.body, hosts=hosts)


def _with_rules(route: Manifest, name: str, rules: list[Json]) -> Manifest:
    body = {**route.body, "metadata": {**route.body["metadata"], "name": name}, "spec": {**route.spec, "rules": rules}}
    return Manifest(body, route.origin)


def _served_hosts(route: Route, listeners: Sequence[TeamListener], foreign: Sequence[str]) -> Iterator[ServedHost]:
    """Yield the route's hosts by the specification, so that the gate waits for them under any controller.

    They are in the order of the route's parents, which is that of the app's URLs.
    """
    sections = {parent.section for parent in route.parents}
    named = {
        (*offered.parent, offered.name): offered
        for offered in listeners
        if None in sections or offered.name in sections
    }
    parents = assumed.parents(
        (offered.assumed for offered in named.values()), {offered.gateway for offered in named.values()}
    )
    verdicts = judge([route.manifest, *parents], cilium=Version.parse(CILIUM))
    placements = sorted(itertools.chain(*verdicts.placements.values()), key=lambda placed: placed.listener.index)
    known = {*foreign, *(offered.host for offered in listeners)}
    for parent, (_, served, names, _) in itertools.product(route.parents, placements):
        holder = served.manifest
        listener = named.get((holder.kind, holder.namespace, holder.name, served.name))
        if listener and parent.owner == (holder.kind, holder.key) and served.is_named_by(parent):
            owned = (host for host in names if hostnames.governing(known, host) == listener.host)
            yield from (ServedHost(listener=listener, host=host) for host in owned)


def _gate_rule(route: Route, hosts: Sequence[ServedHost], needs_backend: bool) -> Json | None:
    revision = metadata.digest(route.manifest.spec)
    # Behind an authorisation filter, a backend gets no rule that goes around the filter.
    unguarded = (rule for rule in route.rules if not any(entry.type in GUARDS for entry in rule.filters))
    backend = next((rule.shares[0] for rule in unguarded if rule.shares), None)
    named = [{"namespace": backend.namespace, "name": backend.name, "port": backend.port}] if backend else []
    if route.kind == "GRPCRoute":
        return gate_rule.grpc_rule(grpc_method(route.key), revision, named) if named and needs_backend else None
    if route.kind != "HTTPRoute":
        return None
    if not any(served.listener.has_policies for served in hosts):
        return gate_rule.http_rule(route.key, revision)
    if named and needs_backend:
        return gate_rule.stamped_rule(route.key, revision, named)
    return None if MARK in route.manifest.annotations else gate_rule.http_rule(route.key, revision)


def grpc_method(route_key: str) -> str:
    return f"Route{metadata.digest(route_key)}"
