"""Judges which listeners of a Gateway and of its ListenerSets are valid, and which are in conflict."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Container, Iterator, Mapping, Sequence

from ..controllers.installed import Installed
from ..controllers.traits import Controller
from ..kube import hostnames
from ..kube.addresses import is_ip
from ..kube.fields import default, mappings, section
from ..kube.objects import Manifest
from ..kube.route_kinds import KINDS_BY_PROTOCOL, TRANSPORTS
from ..kube.selectors import read_namespaces
from .conditions import ACCEPTED, RESOLVED, Condition, Conditions, false
from .inventory import CONFIG_MAP, SECRET, Fault, Inventory
from .listeners import Listener, Owner
from .routes import Reference, read_reference

_Clash = Callable[[Listener, Listener], str | None]
"""A function that returns why two listeners of one port are in conflict, or None if they are not."""


@dataclasses.dataclass(frozen=True, eq=False)
class Gateway:
    owner: Owner
    controller: Controller
    refusal: str | None
    """The reason why the controller stops before it looks at listeners or routes, if it does."""
    sets: tuple[Owner, ...]
    """The ListenerSets that the Gateway admits, oldest first."""
    conditions: Mapping[Listener, Conditions]
    valid: tuple[Listener, ...]

    @property
    def manifest(self) -> Manifest:
        return self.owner.manifest

    @functools.cached_property
    def serving(self) -> tuple[Listener, ...]:
        """Return the listeners that the controller gives to its proxy."""
        has_own = any(listener.manifest is self.manifest for listener in self.valid)
        return () if self.refusal or (self.controller.needs_own_listener and not has_own) else self.valid

    @functools.cached_property
    def rejection(self) -> str | None:
        """Return why Envoy takes none of the listeners, whatever their status, or None if it takes them."""
        controller, ports = self.controller, dict[str, int]()
        for listener in self.serving if controller.fails_on_host_with_two_ports else ():
            host, port = listener.hostname, listener.port
            if listener.protocol == "HTTPS" and host != hostnames.ANY and ports.setdefault(host, port) != port:
                cause = f"{controller.name} {controller.version} lists {host} twice, since it is on two HTTPS ports"
                return f"Envoy refuses the listeners of {self.manifest}: {cause}"
        return None

    @functools.cached_property
    def rivals(self) -> dict[Listener, dict[str, Listener]]:
        """Map each serving listener to the listeners that may take hosts from it, by their hostnames."""
        groups: dict[object, dict[str, Listener]] = collections.defaultdict(dict)
        rivals = {}
        for listener in self.serving:
            group = listener.protocol if self.controller.rivals_span_ports else listener.port
            rivals[listener] = groups[None if self.controller.rivals_span_protocols else group]
            rivals[listener].setdefault(listener.hostname, listener)
        return rivals

    @functools.cached_property
    def claims(self) -> collections.Counter[tuple[int, str]]:
        """Count the listeners, valid or not, by their port and hostname."""
        return collections.Counter((listener.port, listener.hostname) for listener in self.conditions)


def judge_gateway(owner: Owner, sets: Sequence[Owner], inventory: Inventory, installed: Installed) -> Gateway:
    """Judge a Gateway with the ListenerSets that name it, which come oldest first. Raises Malformed."""
    manifest = owner.manifest
    controller = inventory.controller(manifest, installed)
    allowed = read_namespaces(section(manifest.spec, "allowedListeners", "namespaces"), manifest.namespace, "None")
    sets = sets if controller.has_listener_sets else ()
    admitted = tuple(entry for entry in sets if inventory.admits(allowed, entry.manifest.namespace))
    conditions, valid = {}, []
    every = (listener for entry in (owner, *admitted) for listener in entry.listeners)
    sidelined = {each for each in every if controller.sidelines_faulty_listeners and _is_faulty(each, inventory)}
    for listener, conflict in _conflicts((owner, *admitted), controller, sidelined):
        if controller.rejects_faulty_listeners:
            conditions[listener] = _strict_conditions(listener, conflict, inventory, controller)
        else:
            conditions[listener] = _specified_conditions(listener, conflict, inventory, manifest)
        is_stopped = listener in sidelined or _certificate_problem(listener, inventory)
        if conditions[listener]["Accepted"] == ACCEPTED and not is_stopped:
            valid.append(listener)
    refusal = _refusal(manifest, controller) if controller.vets_gateways else None
    return Gateway(owner, controller, refusal, admitted, conditions, tuple(valid))


def _refusal(gateway: Manifest, controller: Controller) -> str | None:
    if section(gateway.spec, "infrastructure", "parametersRef"):
        return f"{controller.name} does not support infrastructure.parametersRef"
    for address in mappings(gateway.spec, "addresses"):
        value = default(address, "value", "")
        if default(address, "type", "IPAddress") != "IPAddress" or not is_ip(value):
            return f"{controller.name} takes only addresses of type IPAddress with a value, not {value!r}"
    return None


def _is_faulty(listener: Listener, inventory: Inventory) -> bool:
    return bool(_certificate_problem(listener, inventory) or _kinds_problem(listener, listener.specified_kinds))


def _conflicts(
    owners: Sequence[Owner], controller: Controller, sidelined: Container[Listener]
) -> Iterator[tuple[Listener, Condition | None]]:
    """Yield each listener with its conflict. Within one owner all that clash lose; between owners the older wins."""
    clash = _lenient_clash if controller.mixes_protocols_on_port else _specified_clash
    settled: list[Listener] = []
    for owner in owners:
        conflicts = {each: _first_clash(each, settled, clash) for each in owner.listeners if each not in sidelined}
        contenders = [listener for listener, conflict in conflicts.items() if not conflict]
        conflicts |= {listener: _first_clash(listener, contenders[::-1], clash) for listener in contenders}
        holds = controller.conflicts_hold_ports and owner is owners[0]
        settled.extend(listener for listener in contenders if holds or not conflicts[listener])
        yield from ((listener, conflicts.get(listener)) for listener in owner.listeners)


def _first_clash(listener: Listener, others: Sequence[Listener], clash: _Clash) -> Condition | None:
    for other in others:
        if other.port == listener.port and other is not listener and (reason := clash(listener, other)):
            return Condition("True", reason, f"it cannot share port {other.port} with {other}")
    return None


def _lenient_clash(first: Listener, second: Listener) -> str | None:
    if first.protocol in TRANSPORTS or second.protocol in TRANSPORTS:
        return None if {first.protocol, second.protocol} == set(TRANSPORTS) else "ProtocolConflict"
    if first.protocol == second.protocol:
        return "HostnameConflict" if first.hostname == second.hostname else None
    mixes_tls = "HTTPS" in (first.protocol, second.protocol) and (first.is_passthrough or second.is_passthrough)
    return "ProtocolConflict" if mixes_tls and hostnames.overlap(first.hostname, second.hostname) else None


def _specified_clash(first: Listener, second: Listener) -> str | None:
    protocols = {first.protocol, second.protocol}
    if not protocols <= KINDS_BY_PROTOCOL.keys() or ("UDP" in protocols and len(protocols) == 2):
        return None
    if protocols == {"HTTP"} or protocols <= {"HTTPS", "TLS"}:
        return "HostnameConflict" if first.hostname == second.hostname else None
    return "ProtocolConflict"


def _strict_conditions(
    listener: Listener, conflict: Condition | None, inventory: Inventory, controller: Controller
) -> Conditions:
    if conflict and listener.manifest.kind == "ListenerSet":
        accepted = false(conflict.reason, conflict.message)
        return {"Accepted": accepted, "ResolvedRefs": RESOLVED, "Conflicted": conflict}
    conditions = {"Conflicted": conflict} if conflict else {}
    if listener.protocol in TRANSPORTS and controller.transport_limits:
        message = f"{controller.name} serves {listener.protocol} listeners {controller.transport_limits}"
        return {"Accepted": false("UnsupportedProtocol", message), **conditions}
    certificate, kinds = _certificate_problem(listener, inventory), _kinds_problem(listener, listener.kinds)
    if listener.protocol == "TLS" and not listener.is_passthrough:
        accepted = false("UnsupportedValue", f"{controller.name} does not terminate TLS on a listener of protocol TLS")
    elif unsupported := _protocol_problem(listener):
        accepted = unsupported
    elif cause := conflict or certificate or (None if listener.kinds else kinds):
        accepted = false("Invalid", cause.message)
    else:
        accepted = ACCEPTED
    if resolved := certificate or kinds or (RESOLVED if accepted == ACCEPTED else None):
        conditions["ResolvedRefs"] = resolved
    return {"Accepted": accepted, **conditions}


def _specified_conditions(
    listener: Listener, conflict: Condition | None, inventory: Inventory, gateway: Manifest
) -> Conditions:
    authorities = _client_authorities(gateway, listener)
    broken = [found for entry in authorities if (found := _authority_problem(entry, gateway, inventory))]
    accepted = _protocol_problem(listener) or ACCEPTED
    if conflict:
        accepted = false(conflict.reason, conflict.message)
    elif broken and len(broken) == len(authorities):
        accepted = false("NoValidCACertificate", broken[0].message)
    kinds = None if _protocol_problem(listener) else _kinds_problem(listener, listener.specified_kinds)
    resolved = _certificate_problem(listener, inventory) or kinds or next(iter(broken), RESOLVED)
    return {"Accepted": accepted, "ResolvedRefs": resolved, **({"Conflicted": conflict} if conflict else {})}


def _protocol_problem(listener: Listener) -> Condition | None:
    if listener.protocol in KINDS_BY_PROTOCOL:
        return None
    return false("UnsupportedProtocol", f"{listener.protocol} is none of {', '.join(KINDS_BY_PROTOCOL)}")


def _kinds_problem(listener: Listener, kinds: Sequence[str]) -> Condition | None:
    if not listener.listed_kinds or len(kinds) == len(listener.listed_kinds):
        return None
    strays = [kind for kind in listener.listed_kinds if kind not in kinds]
    problem = f"protocol {listener.protocol} carries no {' or '.join(strays)}" if strays else None
    return false("InvalidRouteKinds", problem or "allowedRoutes.kinds names a kind twice")


def _certificate_problem(listener: Listener, inventory: Inventory) -> Condition | None:
    owner = listener.manifest
    for reference in listener.certificates:
        if (reference.group, reference.kind) != SECRET:
            return false("InvalidCertificateRef", f"certificate {reference.key} is not a Secret of the core group")
        fault = inventory.fault(owner.kind, owner.namespace, reference, SECRET)
        if fault is Fault.NO_GRANT:
            return false("RefNotPermitted", f"no ReferenceGrant lets it use Secret {reference.key}")
        if fault:
            return false("InvalidCertificateRef", f"Secret {reference.key} does not exist")
    return None


def _client_authorities(gateway: Manifest, listener: Listener) -> list[Reference]:
    """Return the CAs against which a listener is asked to validate clients."""
    if listener.protocol != "HTTPS":
        return []
    frontend = section(gateway.spec, "tls", "frontend")
    for_port = [entry for entry in mappings(frontend, "perPort") if entry.get("port") == listener.port]
    settings = section(for_port[0], "tls") if for_port else section(frontend, "default")
    entries = mappings(section(settings, "validation"), "caCertificateRefs")
    return [read_reference(entry, "ConfigMap", gateway.namespace, ()) for entry in entries]


def _authority_problem(reference: Reference, gateway: Manifest, inventory: Inventory) -> Condition | None:
    name = f"{reference.kind} {reference.key}"
    match inventory.fault("Gateway", gateway.namespace, reference, CONFIG_MAP, SECRET):
        case None:
            return None
        case Fault.NO_GRANT:
            return false("RefNotPermitted", f"no ReferenceGrant lets it use the CA in {name}")
        case Fault.WRONG_KIND:
            return false("InvalidCACertificateKind", f"{name} cannot hold a CA")
    return false("InvalidCACertificateRef", f"the CA's {name} does not exist")
