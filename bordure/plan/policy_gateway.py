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

_OR_NONE = {"parameterNotFoundAction": "Allow"}


def gateway_policies(
    stack: Stack, gateway: str, listeners: Sequence[HostListener], namespaces: Mapping[str, Sequence[str]]
) -> tuple[Manifest, ...]:
    """Return the policies and bindings that a Gateway's teams share. `namespaces` holds each team's namespaces."""
    own = [entry for entry in listeners if entry.listener.gateway == gateway]
    if not own or not stack.config.controller(gateway).can_stall:
        return ()
    builder = _SharedPolicies(stack, gateway, own, namespaces)
    return (*builder.stalls(), *builder.splits(), *builder.room())


def tls_route_version(stack: Stack) -> str | None:
    """Return the API version of TLSRoutes, or None. Before v1.5, only the experimental channel has them."""
    if Version.parse(gateway_api_version(stack.config)) >= (1, 5):
        return "v1"
    return "v1alpha2" if stack.config.gateway_api.channel == "experimental" else None


class _SharedPolicies:
    def __init__(
        self, stack: Stack, gateway: str, entries: Sequence[HostListener], namespaces: Mapping[str, Sequence[str]]
    ) -> None:
        self._stack, self._gateway, self._entries = stack, gateway, entries
        self._listeners = [entry.listener for entry in entries]
        self._teams = {entry.host.team: namespaces[entry.host.team] for entry in entries}
        self._place, self._labels = stack.place("gateways", gateway), metadata.stack_mark(stack.name)
        self._versions = dict.fromkeys(HTTP_KINDS, "v1")
        self._passing = {entry.host.team for entry in entries if entry.listener.protocol == "TLS"}
        if self._passing and (version := tls_route_version(stack)):
            self._versions["TLSRoute"] = version

    def stalls(self) -> Iterator[Manifest]:
        for kind in self._versions:
            spec = self._scope(list(self._versions)) | siblings.stalls(kind, self._listeners)
            yield from self._for_siblings("stalls", kind, spec, "Deny", self._stall_pairs(kind))

    def splits(self) -> Iterator[Manifest]:
        """Yield the policies that warn of split requests. They only warn, so their own failure refuses no route."""
        for kind in HTTP_KINDS:
            spec = self._scope(HTTP_KINDS) | siblings.splits(self._listeners) | {"failurePolicy": "Ignore"}
            yield from self._for_siblings("splits", kind, spec, "Warn", [(team, team) for team in self._teams])

    def room(self) -> Iterator[Manifest]:
        hosts = {(entry.host.team, entry.host.name) for entry in self._entries}
        most_hosts = max(collections.Counter(team for team, _ in hosts).values())
        spec = self._scope(HTTP_KINDS) | room.spec(self._listeners, most_hosts)
        config = {"namespace": self._listeners[0].namespace, "name": service_of(self._gateway)} | _OR_NONE
        yield from policy.bound(f"bordure-room.{self._gateway}", self._place, self._labels, spec, paramRef=config)

    def _scope(self, route_kinds: Sequence[str]) -> Json:
        namespaces = [namespace for owned in self._teams.values() for namespace in owned]
        return policy.scope([GATEWAY_GROUP], [f"{kind.lower()}s" for kind in route_kinds], namespaces)

    def _stall_pairs(self, kind: str) -> Iterator[tuple[str, str]]:
        """Yield pairs of teams: one whose routes can clash with routes of this kind, and the one that holds those."""
        yield from ((team, team) for team in self._teams if kind != "TLSRoute" or team in self._passing)
        for users in self._share_users():
            for passing in self._passing & users:
                yield from ((other, passing) if kind == "TLSRoute" else (passing, other) for other in users)

    def _share_users(self) -> Iterator[set[str]]:
        """Yield for each shared Service the teams on this Gateway that may route to it."""
        users: dict[str, set[str | None]] = collections.defaultdict(set)
        for owner, _, share in self._stack.config.all_shares():
            users[share.service].update([owner, *share.with_])
        return (set(self._teams).intersection(teams) for teams in users.values())

    def _for_siblings(
        self, purpose: str, kind: str, spec: Json, action: str, pairs: Iterable[tuple[str, str]]
    ) -> Iterator[Manifest]:
        """Yield a policy bound to a route's own namespace, and a binding for each namespace that others must see."""
        name = f"bordure-{purpose}.{self._gateway}.{kind.lower()}"
        spec = spec | {"paramKind": {"apiVersion": f"{GATEWAY_GROUP}/{self._versions[kind]}", "kind": kind}}
        every_route: Json = {"selector": {}} | _OR_NONE
        yield from policy.bound(name, self._place, self._labels, spec, validationActions=[action], paramRef=every_route)
        viewers: dict[str, set[str]] = collections.defaultdict(set)
        for writer, holder in pairs:
            for namespace in self._teams[holder]:
                viewers[namespace].update(self._teams[writer])
        for namespace, writers in sorted(viewers.items()):
            if others := sorted(writers - {namespace}):
                settings = {
                    "policyName": name,
                    "validationActions": [action],
                    "paramRef": every_route | {"namespace": namespace},
                    "matchResources": policy.in_namespaces(others),
                }
                yield policy.binding(f"{name}.{namespace}", self._place, self._labels, settings)
