"""A Gateway's admission policies, for what its teams' routes do only together.

A policy sees one route and one parameter. Most of these take each other route as that parameter, and one takes the
Gateway's Envoy configuration. All teams share them, so a team with one namespace adds no object.
"""

import collections
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ..config.load import Stack
from ..controllers.cilium.admission import room, siblings
from ..controllers.cilium.install import gateway_api_version
from ..controllers.cilium.installation import service_of
from ..kube.objects import GATEWAY_GROUP, Json, Manifest
from ..kube.route_kinds import HTTP_KINDS
from ..kube.version import Version
from . import metadata, policy
from .listeners import HostListener

_Teams = Mapping[str, Sequence[str]]
"""Each team's namespaces."""
_Pairs = Iterable[tuple[str, str]]
"""Pairs of teams: one whose routes can clash with routes of some kind, and the one that holds those."""
_OR_NONE = {"parameterNotFoundAction": "Allow"}


def gateway_policies(stack: Stack, gateway: str, entries: Sequence[HostListener], teams: _Teams) -> Iterator[Manifest]:
    """Yield the policies and bindings that a Gateway's teams share. `entries` are that Gateway's listeners."""
    if not entries:
        return
    place, labels = stack.place("gateways", gateway), metadata.stack_mark(stack.name)
    listeners = [entry.listener for entry in entries]
    teams = {entry.host.team: teams[entry.host.team] for entry in entries}
    passing = {entry.host.team for entry in entries if entry.listener.protocol == "TLS"}
    versions = dict.fromkeys(HTTP_KINDS, "v1")
    if passing and (version := tls_route_version(stack)):
        versions["TLSRoute"] = version

    def for_siblings(purpose: str, kind: str, spec: Json, action: str, pairs: _Pairs) -> Iterator[Manifest]:
        """Yield a policy bound to a route's own namespace, and a binding for each namespace that others must see."""
        name = f"bordure-{purpose}.{gateway}.{kind.lower()}"
        spec = spec | {"paramKind": {"apiVersion": f"{GATEWAY_GROUP}/{versions[kind]}", "kind": kind}}
        every_route: Json = {"selector": {}} | _OR_NONE
        yield from policy.bound(name, place, labels, spec, validationActions=[action], paramRef=every_route)
        for namespace, viewers in _viewers(pairs, teams):
            settings = {
                "policyName": name,
                "validationActions": [action],
                "paramRef": every_route | {"namespace": namespace},
                "matchResources": policy.in_namespaces(viewers),
            }
            yield policy.binding(f"{name}.{namespace}", place, labels, settings)

    if not stack.config.controller(gateway).can_stall:
        if "TLSRoute" in versions:
            spec = _scope(["TLSRoute"], teams) | siblings.passed_once(listeners)
            yield from for_siblings("stalls", "TLSRoute", spec, "Deny", [(team, team) for team in sorted(passing)])
        return
    for kind in versions:
        spec = _scope(versions, teams) | siblings.stalls(kind, listeners)
        yield from for_siblings("stalls", kind, spec, "Deny", _stall_pairs(stack, kind, teams, passing))
    for kind in HTTP_KINDS:
        # These only warn, so their own failure refuses no route.
        spec = _scope(HTTP_KINDS, teams) | siblings.splits(listeners) | {"failurePolicy": "Ignore"}
        yield from for_siblings("splits", kind, spec, "Warn", [(team, team) for team in teams])
    hosts = {(entry.host.team, entry.host.name) for entry in entries}
    most_hosts = max(collections.Counter(team for team, _ in hosts).values())
    spec = _scope(HTTP_KINDS, teams) | room.spec(listeners, most_hosts)
    envoy_config = {"namespace": listeners[0].namespace, "name": service_of(gateway)} | _OR_NONE
    yield from policy.bound(f"bordure-room.{gateway}", place, labels, spec, paramRef=envoy_config)


def tls_route_version(stack: Stack) -> str | None:
    """Return the API version of TLSRoutes, or None. Before v1.5, only the experimental channel has them."""
    if Version.parse(gateway_api_version(stack.config)) >= (1, 5):
        return "v1"
    return "v1alpha2" if stack.config.gateway_api.channel == "experimental" else None


def _scope(route_kinds: Iterable[str], teams: _Teams) -> Json:
    namespaces = [namespace for owned in teams.values() for namespace in owned]
    return policy.scope([GATEWAY_GROUP], [f"{kind.lower()}s" for kind in route_kinds], namespaces)


def _stall_pairs(stack: Stack, kind: str, teams: _Teams, passing: set[str]) -> _Pairs:
    """Pair each team with itself, and each that has passthrough with those that may route to the same Service."""
    yield from ((team, team) for team in teams if kind != "TLSRoute" or team in passing)
    users: dict[str, set[str]] = collections.defaultdict(set)
    for owner, _, share in stack.config.all_shares():
        users[share.service].update(team for team in teams if team == owner or team in share.with_)
    for sharers in users.values():
        for passer in passing & sharers:
            yield from ((other, passer) if kind == "TLSRoute" else (passer, other) for other in sharers)


def _viewers(pairs: _Pairs, teams: _Teams) -> list[tuple[str, list[str]]]:
    """Return each namespace whose routes must be seen from other namespaces, together with those."""
    viewers: dict[str, set[str]] = collections.defaultdict(set)
    for writer, holder in pairs:
        for namespace in teams[holder]:
            viewers[namespace].update(set(teams[writer]) - {namespace})
    return [(namespace, sorted(others)) for namespace, others in sorted(viewers.items()) if others]
