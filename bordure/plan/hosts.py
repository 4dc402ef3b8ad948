"""Decides who owns each host, on which Gateways it is served, and with which certificate."""

import collections
import contextlib
import dataclasses
from collections.abc import Iterable, Iterator

from ..config.load import Stack, unknown_name
from ..config.teams import HostConfig, TeamPortConfig
from ..controllers.cilium.versions import Since, short
from ..findings import Code, Finding, KeyPath, Place, error
from ..kube.hostnames import ANY, as_object_name, certifies
from .contract import TeamListener


@dataclasses.dataclass(frozen=True)
class Certificate:
    name: str
    names: tuple[str, ...]
    secret: str
    issuer: str | None
    """The issuer's name, or None if the user brings the Secret."""
    place: Place = dataclasses.field(compare=False)

    @property
    def trust(self) -> str:
        return self.issuer or f"secret/{self.name}"


@dataclasses.dataclass(frozen=True)
class OwnedHost:
    name: str
    team: str
    gateways: tuple[str, ...]
    certificate: Certificate | None
    """The host's certificate, or None for passthrough and for plain HTTP."""
    place: Place
    settings: HostConfig


@dataclasses.dataclass(frozen=True)
class OwnedPort:
    team: str
    place: Place
    listener: TeamListener
    """The port's listener, which stays on the Gateway whatever the team's `listenerSet`."""


@dataclasses.dataclass(frozen=True)
class Ownership:
    hosts: tuple[OwnedHost, ...]
    """The hosts, in the order of the config."""
    ports: tuple[OwnedPort, ...]
    incomplete_teams: frozenset[str]
    """The teams that lost a host to a mistake. What their apps lack follows from that, and is not reported."""


class _Unresolved(Exception):
    def __init__(self, finding: Finding | None) -> None:
        self.finding = finding


def default_issuer(stack: Stack) -> str | None:
    tls = stack.config.tls
    return tls.default_issuer or (next(iter(tls.issuers)) if len(tls.issuers) == 1 else None)


def assign_hosts(stack: Stack, findings: list[Finding]) -> Ownership:
    hosts: dict[str, list[OwnedHost]] = collections.defaultdict(list)
    ports: list[OwnedPort] = []
    incomplete = {team for team in stack.config.teams if not stack.is_whole("teams", team)}

    @contextlib.contextmanager
    def resolving(team: str) -> Iterator[None]:
        try:
            yield
        except _Unresolved as unresolved:
            incomplete.add(team)
            findings.extend(filter(None, [unresolved.finding]))

    ordered = []
    for team, settings in stack.config.teams.items():
        for index, host in enumerate(settings.hosts):
            with resolving(team):
                path = ("teams", team, "hosts", index)
                gateways, alike = _gateways(stack, team, host, path), hosts[as_object_name(host.name)]
                owned = OwnedHost(host.name, team, gateways, _certificate(stack, host, path), stack.place(*path), host)
                if earlier := next((other for other in alike if not _can_both_be(stack, other, owned)), None):
                    raise _Unresolved(_claimed_twice(earlier, owned))
                alike.append(owned)
                ordered.append(owned)
        for index, port in enumerate(settings.ports):
            with resolving(team):
                path = ("teams", team, "ports", index)
                for gateway in _gateways(stack, team, port, path):
                    where = {"gateway": gateway, "namespace": stack.config.gateways[gateway].namespace}
                    made = TeamListener(name=port.name, host=ANY, protocol=port.protocol, port=port.port, **where)
                    ports.append(_free(stack, OwnedPort(team, stack.place(*path), made), ports))
    return Ownership(tuple(ordered), tuple(ports), frozenset(incomplete))


def port_of(stack: Stack, host: OwnedHost, gateway: str) -> int:
    usual = stack.config.gateways[gateway].ports
    return host.settings.port or (usual.http if host.settings.tls == "none" else usual.https)


def _can_both_be(stack: Stack, first: OwnedHost, second: OwnedHost) -> bool:
    """Tell whether two entries of a host can coexist: only for one team, on other ports, with the same issuer."""
    if (first.name, first.team) != (second.name, second.team):
        return False
    issuers = {host.certificate.issuer for host in (first, second) if host.certificate}
    ports = ({port_of(stack, host, gateway) for gateway in host.gateways} for host in (first, second))
    return len(issuers) < 2 and next(ports).isdisjoint(next(ports))


def _free(stack: Stack, port: OwnedPort, taken: Iterable[OwnedPort]) -> OwnedPort:
    own, controller = port.listener, stack.config.controller(port.listener.gateway)
    if controller.transport_limits:
        message = f"Cilium serves a {own.protocol} port only from {short(Since.TCP_AND_UDP)} on, and not in hostNetwork"
        fix = "Give the Gateway a load balancer, as with exposition.lbIpam. Or use the app's nodePort."
        unsupported = error(Code.FEATURE_UNSUPPORTED, message, fix, port.place)
        raise _Unresolved(unsupported if stack.is_whole("exposition") else None)
    for other in (held for held in taken if held.listener.gateway == own.gateway):
        is_same_port = (other.listener.port, other.listener.protocol) == (own.port, own.protocol)
        if is_same_port or other.listener.name == own.name:
            message = f"the team {other.team} has this name or this port on the Gateway {own.gateway} ({other.place})"
            raise _Unresolved(error(Code.PORT_TAKEN, message, "Choose another. A port has one team.", port.place))
    return port


def _claimed_twice(first: OwnedHost, second: OwnedHost) -> Finding:
    if first.name != second.name:
        message = f"{first.name} ({first.place}) and {second.name} would get listeners of the same name"
        return error(Code.HOST_CLAIMED_TWICE, message, "Rename one; the wildcard already serves it.", second.place)
    message = f"{second.name} is already a host of the team {first.team} ({first.place})"
    fix = "List it once. A host has one team, which can route a path to another team's shared Service."
    return error(Code.HOST_CLAIMED_TWICE, message, fix, second.place, second.name)


def _gateways(stack: Stack, team: str, host: HostConfig | TeamPortConfig, path: KeyPath) -> tuple[str, ...]:
    known = stack.config.gateways
    named = host.gateways or stack.config.teams[team].gateways
    written_at = (*path, "gateways") if host.gateways else ("teams", team, "gateways")
    for index, name in enumerate(named):
        if name not in known:
            raise _Unresolved(unknown_name(stack, ("gateways",), name, known, (*written_at, index)))
    if named or len(known) == 1:
        return tuple(sorted(set(named or known)))
    if not stack.is_whole("gateways") or not stack.is_whole("teams", team):
        raise _Unresolved(None)
    message = f"it does not say which Gateway serves {host.name}"
    fix = f"Give gateways, on the team or on the host: {', '.join(known) or 'declare one first'}."
    raise _Unresolved(error(Code.GATEWAY_NOT_CHOSEN, message, fix, stack.place(*path)))


def _certificate(stack: Stack, host: HostConfig, path: KeyPath) -> Certificate | None:
    if host.tls != "terminate":
        return None
    shared = None if host.issuer else _shared_certificate(stack, host.name)
    if shared is None:
        name = as_object_name(host.name)
        issuer = _issuer(stack, host.issuer, path)
        return Certificate(name, (host.name,), f"{name}-tls", issuer, stack.place(*path))
    settings, path = stack.config.tls.certificates[shared], ("tls", "certificates", shared)
    shared_issuer = None if settings.secret else _issuer(stack, settings.issuer, path)
    return Certificate(shared, settings.names, settings.secret or f"{shared}-tls", shared_issuer, stack.place(*path))


def _shared_certificate(stack: Stack, host: str) -> str | None:
    """Return the declared certificate for a host. One that names it wins over one whose wildcard covers it."""
    certificates = stack.config.tls.certificates
    covering = [name for name, settings in certificates.items() if _certifies(settings.names, host)]
    return min(covering, key=lambda name: host not in certificates[name].names, default=None)


def _certifies(subjects: Iterable[str], host: str) -> bool:
    return any(certifies(subject, host) for subject in subjects)


def _issuer(stack: Stack, named: str | None, path: KeyPath) -> str:
    known = stack.config.tls.issuers
    issuer = named or default_issuer(stack)
    if issuer in known:
        return issuer
    if issuer:
        written_at = (*path, "issuer") if named else ("tls", "defaultIssuer")
        raise _Unresolved(unknown_name(stack, ("tls", "issuers"), issuer, known, written_at))
    if not stack.is_whole("tls"):
        raise _Unresolved(None)
    fix = f"Set tls.defaultIssuer to one of: {', '.join(known)}." if known else "Declare one, or remove the key."
    message = "it does not say which issuer is the default"
    raise _Unresolved(error(Code.ISSUER_NOT_CHOSEN, message, fix, stack.place("tls", "issuers")))
