"""Follows a request through one Gateway's ports, listeners and tables."""

from collections.abc import Iterator
from typing import NamedTuple

from .. import hostnames
from .proxies import Door, Proxy
from .requests import Request, mismatch
from .tables import Entry, Table, VirtualHost


class Arrival(NamedTuple):
    door: Door | None
    """None where the connection is refused or reset."""
    entry: Entry | None = None
    is_misdirected: bool = False


def dispatch(proxy: Proxy, request: Request) -> Arrival:
    port = proxy.ports.get(request.port)
    if port is None:
        return Arrival(None)
    name = request.bare_authority.lower()
    if request.scheme == "https":
        door = hostnames.most_specific(port.tls, request.host)
        if door and door.table is not None and not proxy.gateway.cilium:
            rightful = hostnames.most_specific(port.tls, name)
            if rightful is not door:
                return Arrival(door, is_misdirected=rightful is not None)
    else:
        door = hostnames.most_specific(port.plain, name) or (Door(None, {}) if port.plain else None)
    if door and door.table:
        for host in consulted_hosts(door.table, request, by_cilium=proxy.gateway.cilium is not None):
            for entry in host.candidates(request.path):
                if mismatch(entry, request) is None:
                    return Arrival(door, entry)
    return Arrival(door)


def consulted_hosts(table: Table, request: Request, *, by_cilium: bool) -> Iterator[VirtualHost]:
    """Envoy consults only the most specific hostname, and no `*.x` when the Host header has a port."""
    name = request.bare_authority.lower()
    hides_wildcards = by_cilium and request.authority != request.bare_authority
    for hostname in (name, hostnames.ANY) if hides_wildcards else hostnames.covering(name):
        if hostname in table:
            yield table[hostname]
            if by_cilium:
                return
