"""Which listeners of a Gateway and of its ListenerSets are valid, and which are in conflict."""

import collections
import dataclasses
import functools
import ipaddress
from collections.abc import Callable, Iterator, Mapping, Sequence

from ..controllers.cilium import versions
from ..kube import hostnames
from ..kube.fields import default, mappings, required, section
from ..kube.objects import Manifest
from ..kube.route_kinds import KINDS_BY_PROTOCOL, TRANSPORTS
from ..kube.selectors import read_namespaces
from ..kube.version import Version
from .conditions import ACCEPTED, RESOLVED, Condition, Conditions, false
from .inventory import CONFIG_MAP, SECRET, Fault, Inventory
from .listeners import Listener, Owner
from .routes import Reference, read_reference

TRANSPORT_LIMITS = f"only from {versions.short(versions.Since.TCP_AND_UDP)}, and not in hostNetwork"

_Clash = Callable[[Listener, Listener], str | None]
"""Gives the reason why two listeners of one port are in conflict, if they are."""


@dataclasses.dataclass(frozen=True)
class CiliumMode:
    version: Version
    host_network: bool

    @property
    def has_transport_listeners(self) -> bool:
        return self.version >= versions.Since.TCP_AND_UDP and not self.host_network


@dataclasses.dataclass(frozen=True, eq=False)
class Gateway:
    owner: Owner
    cilium: CiliumMode | None
    """None for another controller's class, which is taken to follow the specification."""
    refusal: str | None
    """Why the controller stops before it looks at listeners or routes."""
    sets: tuple[Owner, ...]
    """The ListenerSets that it admits, oldest first."""
    conditions: Mapping[Listener, Conditions]
    valid: tuple[Listener, ...]

    @property
    def manifest(self) -> Manifest:
        return self.owner.manifest

    @functools.cached_property
    def serving(self) -> tuple[Listener, ...]:
        """Cilium programs nothing until one of the Gateway's own listeners is valid."""
        has_own = any(listener.manifest is self.manifest for listener in self.valid)
        return () if self.refusal or (self.cilium and not has_own) else self.valid

    @functools.cached_property
    def rejection(self) -> str | None:
        """Why Envoy takes none of its listeners, whatever their status."""
        since = versions.Since
        if self.cilium and since.HOST_ON_TWO_PORTS_BROKE <= self.cilium.version < since.HOST_ON_TWO_PORTS:
            ports: dict[str, int] = {}
            for each in (each for each in self.serving if each.protocol == "HTTPS" and each.hostname != hostnames.ANY):
                if ports.setdefault(each.hostname, each.port) != each.port:
                    cause = f"Cilium {self.cilium.version} lists {each.hostname} twice, since it is on two HTTPS ports"
                    return f"Envoy refuses the listeners of {self.manifest}: {cause}"
        return None

    @functools.cached_property
    def rivals(self) -> dict[Listener, dict[str, Listener]]:
        """For each serving listener, those that may take hosts from it: Cilium disregards their ports."""
        groups: dict[object, dict[str, Listener]] = collections.defaultdict(dict)
        rivals = {}
        mixes_protocols = self.cilium and self.cilium.version < versions.Since.HTTP01
        for listener in self.serving:
            rivals[listener] = groups[mixes_protocols or (listener.protocol if self.cilium else listener.port)]
            rivals[listener].setdefault(listener.hostname, listener)
        return rivals


def judge_gateway(owner: Owner, sets: Sequence[Owner], inventory: Inventory, installed: CiliumMode) -> Gateway:
    """`sets` are the ListenerSets that name this Gateway, oldest first. Raises Malformed."""
    manifest = owner.manifest
    cilium = installed if inventory.is_ciliums(required(manifest.spec, "gatewayClassName", str)) else None
    allowed = read_namespaces(section(manifest.spec, "allowedListeners", "namespaces"), manifest.namespace, "None")
    if cilium and cilium.version < versions.Since.LISTENER_SETS:
        sets = ()
    admitted = tuple(entry for entry in sets if inventory.admits(allowed, entry.manifest.namespace))
    conditions, valid = {}, []
    for listener, conflict in _conflicts((owner, *admitted), cilium):
        if cilium:
            conditions[listener] = _cilium_conditions(listener, conflict, inventory, cilium)
        else:
            conditions[listener] = _specified_conditions(listener, conflict, inventory, manifest)
        if conditions[listener]["Accepted"] == ACCEPTED and not _certificate_problem(listener, inventory):
            valid.append(listener)
    refusal = _cilium_refusal(manifest) if cilium else None
    return Gateway(owner, cilium, refusal, admitted, conditions, tuple(valid))


def _cilium_refusal(gateway: Manifest) -> str | None:
    if section(gateway.spec, "infrastructure", "parametersRef"):
        return "Cilium does not support infrastructure.parametersRef"
    for address in mappings(gateway.spec, "addresses"):
        value = default(address, "value", "")
        try:
            ipaddress.ip_address(value if default(address, "type", "IPAddress") == "IPAddress" else "")
        except ValueError:
            return f"Cilium takes only addresses of type IPAddress with a value, not {value!r}"
    return None


def _conflicts(owners: Sequence[Owner], cilium: CiliumMode | None) -> Iterator[tuple[Listener, Condition | None]]:
    """Listeners of one owner that clash all lose; between owners the older one wins."""
    clash = _cilium_clash if cilium else _specified_clash
    settled: list[Listener] = []
    for owner in owners:
        lost = {}
        for listener in owner.listeners:
            if found := _first_clash(listener, settled, clash):
                lost[listener] = found
        contenders = [listener for listener in owner.listeners if listener not in lost]
        for listener in contenders:
            if found := _first_clash(listener, contenders[::-1], clash):
                lost[listener] = found
        settled.extend(listener for listener in contenders if listener not in lost)
        for listener in owner.listeners:
            yield listener, lost.get(listener)


def _first_clash(listener: Listener, others: Sequence[Listener], clash: _Clash) -> Condition | None:
    for other in others:
        if other.port == listener.port and other is not listener and (reason := clash(listener, other)):
            return Condition("True", reason, f"it cannot share port {other.port} with {other}")
    return None


def _cilium_clash(first: Listener, second: Listener) -> str | None:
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


def _cilium_conditions(
    listener: Listener, conflict: Condition | None, inventory: Inventory, cilium: CiliumMode
) -> Conditions:
    if conflict and listener.manifest.kind == "ListenerSet":
        accepted = false(conflict.reason, conflict.message)
        return {"Accepted": accepted, "ResolvedRefs": RESOLVED, "Conflicted": conflict}
    conditions = {"Conflicted": conflict} if conflict else {}
    if listener.protocol in TRANSPORTS and not cilium.has_transport_listeners:
        message = f"Cilium serves {listener.protocol} listeners {TRANSPORT_LIMITS}"
        return {"Accepted": false("UnsupportedProtocol", message), **conditions}
    certificate, kinds = _certificate_problem(listener, inventory), _kinds_problem(listener, listener.kinds)
    if listener.protocol == "TLS" and not listener.is_passthrough:
        accepted = false("UnsupportedValue", "Cilium does not terminate TLS on a listener of protocol TLS")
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
    authorities = client_authorities(gateway, listener)
    broken = [found for entry in authorities if (found := _authority_problem(entry, gateway, inventory))]
    accepted = _protocol_problem(listener) or ACCEPTED
    if conflict:
        accepted = false(conflict.reason, conflict.message)
    elif broken and len(broken) == len(authorities):
        accepted = false("NoValidCACertificate", broken[0].message)
    resolved = (
        _certificate_problem(listener, inventory)
        or _kinds_problem(listener, listener.specified_kinds)
        or next(iter(broken), RESOLVED)
    )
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


def client_authorities(gateway: Manifest, listener: Listener) -> list[Reference]:
    """The CAs against which a listener is asked to validate clients."""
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
