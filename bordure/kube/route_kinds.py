"""The kinds of route. Whatever lists them, or some of them, takes its list from here."""

from typing import NamedTuple


class RouteKind(NamedTuple):
    protocols: tuple[str, ...]
    """The protocols of the listeners that can carry this kind."""
    has_hostnames: bool
    manner: str | None
    """The words by which `diff` says that a request takes such a route."""


ROUTE_KINDS = {
    "HTTPRoute": RouteKind(("HTTP", "HTTPS"), True, None),
    "GRPCRoute": RouteKind(("HTTP", "HTTPS"), True, "as gRPC"),
    "TLSRoute": RouteKind(("TLS",), True, "with TLS passed through"),
    "TCPRoute": RouteKind(("TCP",), False, "as plain TCP"),
    "UDPRoute": RouteKind(("UDP",), False, None),
}
KINDS_BY_PROTOCOL = {
    protocol: tuple(name for name, kind in ROUTE_KINDS.items() if protocol in kind.protocols)
    for carried in ROUTE_KINDS.values()
    for protocol in carried.protocols
}
HTTP_KINDS = KINDS_BY_PROTOCOL["HTTP"]
HOSTNAME_KINDS = tuple(name for name, kind in ROUTE_KINDS.items() if kind.has_hostnames)
"""The kinds that have hostnames. A stack's hosts take only these, since their ownership goes by hostname."""
TRANSPORTS = tuple(kind.protocols[0] for kind in ROUTE_KINDS.values() if not kind.has_hostnames)
ROUTE_RESOURCES = tuple(f"{name.lower()}s" for name in ROUTE_KINDS)
