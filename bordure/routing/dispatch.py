"""Follows a request through one Gateway's ports, listeners and tables."""

from collections.abc import Iterator
from typing import NamedTuple

from ..controllers.traits import Controller
from ..kube import hostnames
from .proxies import FilterChain, Proxy
from .requests import Request
from .tables import Entry, Table, VirtualHost


class Arrival(NamedTuple):
    chain: FilterChain | None
    """The filter chain that takes the connection, or None if that is refused or reset."""
    entry: Entry | None = None
    is_misdirected: bool = False


def dispatch(proxy: Proxy, request: Request) -> Arrival:
    port = proxy.ports.get(request.port)
    if port is None:
        return Arrival(None)
    name, controller = request.bare_authority.lower(), proxy.gateway.controller
    if request.scheme == "https":
        chain = hostnames.most_specific(port.tls, request.host)
        if chain and chain.table is not None and not controller.shares_tables:
            rightful = hostnames.most_specific(port.tls, name)
            if rightful is not chain:
                return Arrival(chain, is_misdirected=rightful is not None)
    else:
        chain = hostnames.most_specific(port.plain, name) or (FilterChain(None, {}) if port.plain else None)
    if chain and chain.table:
        for host in consulted_hosts(chain.table, request, controller):
            for entry in host.candidates(request):
                if entry.mismatch(request) is None:
                    return Arrival(chain, entry)
    return Arrival(chain)


def consulted_hosts(table: Table, request: Request, controller: Controller) -> Iterator[VirtualHost]:
    """Yield the virtual hosts whose entries the proxy tries for a request, the most specific first."""
    name = request.bare_authority.lower()
    hides_wildcards = controller.port_hides_wildcards and request.authority != request.bare_authority
    for hostname in (name, hostnames.ANY) if hides_wildcards else hostnames.covering(name):
        if hostname in table:
            yield table[hostname]
            if controller.tries_one_hostname:
                return
