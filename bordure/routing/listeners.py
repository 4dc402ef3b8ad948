"""Listeners, and the Gateways and ListenerSets that own them."""

import dataclasses
import functools
from collections.abc import Sequence

from ..controllers.envoy_gateway.policies import Scope
from ..findings import Place
from ..kube import hostnames
from ..kube.fields import default, mappings, optional, required, section
from ..kube.objects import GATEWAY_GROUP, Json, Manifest
from ..kube.route_kinds import KINDS_BY_PROTOCOL
from ..kube.selectors import Namespaces, read_namespaces
from .routes import ParentRef, Reference, read_parent, read_reference


@dataclasses.dataclass(frozen=True, eq=False)
class Listener:
    manifest: Manifest
    index: int
    name: str
    protocol: str
    port: int
    hostname: str
    is_passthrough: bool
    certificates: tuple[Reference, ...]
    namespaces: Namespaces
    listed_kinds: tuple[str, ...]
    """The kinds in `allowedRoutes.kinds`. A kind of another group reads GROUP/KIND."""

    @property
    def key(self) -> str:
        return self.manifest.key

    @property
    def kinds(self) -> tuple[str, ...]:
        """Return the kinds of route that the listener allows and that its protocol can carry."""
        carried = KINDS_BY_PROTOCOL.get(self.protocol, ())
        return tuple(kind for kind in carried if kind in (self.listed_kinds or carried))

    @property
    def specified_kinds(self) -> tuple[str, ...]:
        """Return the kinds by the specification, which also lets a listener that ends TLS feed a TCPRoute."""
        allows_tcp = not self.listed_kinds or "TCPRoute" in self.listed_kinds
        ends_tls = self.protocol == "TLS" and not self.is_passthrough
        return (*self.kinds, "TCPRoute") if ends_tls and allows_tcp else self.kinds

    def scopes(self, gateway: Manifest) -> list[Scope]:
        """Return what a policy can target to reach this listener, the narrowest first."""
        return list(dict.fromkeys((Scope(self.manifest, self.name), Scope(self.manifest), Scope(gateway))))

    def is_named_by(self, parent: ParentRef) -> bool:
        return parent.section in (None, self.name) and parent.port in (None, self.port)

    def place(self, *path: str | int) -> Place:
        return self.manifest.place("spec", "listeners", self.index, *path)

    def __str__(self) -> str:
        return f"listener {self.name} of {self.manifest}"


@dataclasses.dataclass(frozen=True, eq=False)
class Owner:
    """A Gateway or a ListenerSet."""

    manifest: Manifest
    listeners: tuple[Listener, ...]
    gateway_key: str

    @functools.cached_property
    def by_name(self) -> dict[str, Listener]:
        return {listener.name: listener for listener in self.listeners}

    @functools.cached_property
    def by_hostname(self) -> dict[str, list[Listener]]:
        grouped: dict[str, list[Listener]] = {}
        for listener in self.listeners:
            grouped.setdefault(listener.hostname, []).append(listener)
        return grouped

    @functools.cached_property
    def carried_kinds(self) -> set[str]:
        protocols = {listener.protocol for listener in self.listeners}
        return set().union(*(KINDS_BY_PROTOCOL.get(protocol, ()) for protocol in protocols))

    def named_by(self, parent: ParentRef) -> Sequence[Listener]:
        if parent.section is not None:
            listener = self.by_name.get(parent.section)
            return [listener] if listener and listener.is_named_by(parent) else []
        if parent.port is None:
            return self.listeners
        return [listener for listener in self.listeners if listener.port == parent.port]

    def sharing(self, names: Sequence[str]) -> Sequence[Listener]:
        """Return the listeners that have a hostname in common with a route of these hostnames."""
        if not names:
            return self.listeners
        found: dict[Listener, None] = {}
        for name in names:
            related = list(hostnames.covering(name))
            if hostnames.is_wildcard(name):
                related.extend(hostname for hostname in self.by_hostname if hostnames.covers(name, hostname))
            for hostname in related:
                found.update(dict.fromkeys(self.by_hostname.get(hostname, ())))
        return list(found)


def read_owner(manifest: Manifest) -> Owner:
    """Read a Gateway or a ListenerSet. Raise Malformed if it breaks its schema."""
    spec = section(manifest.body, "spec")
    listeners = tuple(_listener(manifest, *entry) for entry in enumerate(mappings(spec, "listeners")))
    gateway = manifest if manifest.kind == "Gateway" else read_parent(section(spec, "parentRef"), manifest.namespace)
    return Owner(manifest, listeners, gateway.key)


def _listener(manifest: Manifest, index: int, body: Json) -> Listener:
    tls, allowed = section(body, "tls"), section(body, "allowedRoutes")
    certificates = []
    for position, entry in enumerate(mappings(tls, "certificateRefs")):
        certificates.append(read_reference(entry, "Secret", manifest.namespace, ("tls", "certificateRefs", position)))
    return Listener(
        manifest,
        index,
        required(body, "name", str),
        required(body, "protocol", str),
        required(body, "port", int),
        optional(body, "hostname", str) or hostnames.ANY,
        tls.get("mode") == "Passthrough",
        tuple(certificates),
        read_namespaces(section(allowed, "namespaces"), manifest.namespace, "Same"),
        tuple(_kind(entry) for entry in mappings(allowed, "kinds")),
    )


def _kind(body: Json) -> str:
    group, kind = default(body, "group", GATEWAY_GROUP), required(body, "kind", str)
    return kind if group == GATEWAY_GROUP else f"{group}/{kind}"
