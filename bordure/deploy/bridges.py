"""Keeps a host served while it moves to another team, until that team's route has passed its rehearsal.

The Gateway changes first, and the old team's route then no longer attaches. A bridge is a copy of that route in the
Gateway's own namespace, which every listener for HTTP admits. The new app's switch turns it off.
"""

import copy
import ipaddress
from collections.abc import Iterator, Sequence

from ..cluster.api import FIELD_MANAGER, ApiClient
from ..kube import managed_fields
from ..kube.fields import at
from ..kube.objects import Json, Manifest
from ..kube.route_kinds import HTTP_KINDS
from ..plan import metadata, probes
from ..plan.contract import HostAccess
from ..plan.model import Plan
from ..plan.steps import GatedRoute, ServedHost
from ..routing import assumed, protection
from ..routing.filters import GUARDS
from ..routing.protection import Protection
from ..routing.routes import Route, read_route
from . import helper_routes

MARK = {helper_routes.LABEL: "bridge"}
"""No stack has this value, so a bridge outlasts a failed run, and users keep the old version."""


def plan_bridge(plan: Plan, route: Route, gateway: str, host: str, *, is_guarded: bool) -> Manifest | None:
    """Return the bridge for a host that the route loses. There is none if it would let in more than the host may.

    `is_guarded` says that one of the team's own policies protects the route.
    """
    team = next(name for name, owner in plan.teams.items() if owner.contract.listeners_for(host))
    terms = plan.teams[team].contract
    places = [ServedHost(listener=it, host=host) for it in terms.listeners_for(host) if it.gateway == gateway]
    rules = [rule for rule in route.rules if not rule.is_gate_rule]
    wanted = _protection(terms.access_for(host))
    is_closed = all(protection.of_rule(route, rule).is_within(wanted) for rule in rules if rule.shares)
    if any(served.listener.has_policies for served in places):
        # The listener's policy binds the bridge. What protected or served the old route would stay behind.
        has_filter = any(entry.type in GUARDS for rule in rules for entry in rule.filters)
        is_closed = not (is_guarded or has_filter or protection.MARK in route.manifest.annotations)
    if route.kind not in HTTP_KINDS or not is_closed or any(served.listener.protocol == "TLS" for served in places):
        return None
    bodies = copy.deepcopy([rule.body for rule in rules])
    for rule, body in zip(rules, bodies, strict=True):
        for to in (*rule.backends, *rule.helpers):
            at(body, *to.at)["namespace"] = to.namespace
    name = f"bordure-bridge.{metadata.digest([str(route), gateway, host])}"
    marks = {"name": name, "namespace": places[0].listener.namespace, "labels": MARK}
    return _attached(
        {"apiVersion": metadata.GATEWAY_API, "kind": route.kind, "metadata": marks}, bodies, places
    ).manifest


def build(cluster: ApiClient, plan: Plan, bridge: Manifest) -> None:
    for grant in _grants(bridge):
        cluster.apply(grant)
    cluster.apply(bridge)
    # A listener that changes its holder must be in the new one before it leaves the old one.
    for parent in read_route(bridge).parents:
        planned = next(made for made in plan.objects if (made.kind, made.key) == parent.owner)
        live = cluster.get(planned.api_kind, planned.name, planned.namespace)
        if live and all(listener["name"] != parent.section for listener in live.spec["listeners"]):
            held = managed_fields.applied_by(FIELD_MANAGER, live)
            added = (listener for listener in planned.spec["listeners"] if listener["name"] == parent.section)
            cluster.apply(Manifest(held.body | {"spec": held.spec | {"listeners": [*held.spec["listeners"], *added]}}))


def places_of(bridge: Manifest, hosts: Sequence[ServedHost]) -> list[ServedHost]:
    """Return those of an app's hosts at which it takes over from the bridge."""
    gateways = {(parent.namespace, parent.name.partition(".")[0]) for parent in read_route(bridge).parents}
    named = (served for served in hosts if served.host in bridge.spec["hostnames"])
    return [served for served in named if (served.listener.namespace, served.listener.gateway) in gateways]


def turned_off(bridge: Manifest, hosts: Sequence[ServedHost]) -> GatedRoute:
    """Return the bridge with matches that no request meets. Envoy keeps its backends until it has the new rules."""
    rules = (rule.body for rule in read_route(bridge).rules if not rule.is_gate_rule)
    marks = {"name": bridge.name, "namespace": bridge.namespace, "labels": MARK}
    off = [body | {"matches": [{"headers": [helper_routes.NO_REQUEST]}]} for body in rules]
    return _attached(bridge.body | {"metadata": marks}, off, places_of(bridge, hosts))


def remove(cluster: ApiClient, bridge: Manifest) -> None:
    for made in (bridge, *_grants(bridge)):
        cluster.delete(made)


def _attached(envelope: Json, rules: list[Json], places: Sequence[ServedHost]) -> GatedRoute:
    parents = [served.listener.parent_ref() for served in places]
    spec = {"parentRefs": parents, "hostnames": [places[0].host], "rules": rules}
    body = probes.gated(Manifest(envelope | {"spec": spec}), places, needs_backend=envelope["kind"] == "HTTPRoute")[
        0
    ].body
    return GatedRoute(body=body, hosts=tuple(places))


def _grants(bridge: Manifest) -> Iterator[Manifest]:
    for to in {to.key: to for _, to in read_route(bridge).references()}.values():
        marks = {"name": f"{bridge.name}.{to.name}", "namespace": to.namespace, "labels": MARK}
        yield Manifest(assumed.grant(bridge, to).body | {"metadata": marks})


def _protection(access: HostAccess) -> Protection:
    login = access.login
    return Protection(
        f"{login.namespace}/{login.twin}:{login.port}" if login else None,
        tuple(map(ipaddress.IPv4Network, access.clients)),
    )
