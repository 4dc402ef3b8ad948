"""Asks DNS where the hosts' names lead, and judges whether that is the edge."""

import concurrent.futures
import contextlib
import functools
import ipaddress
import socket
from collections.abc import Collection, Mapping
from typing import NamedTuple

import dns.exception
import dns.nameserver
import dns.resolver

from ..config.fields import split_host_port
from ..findings import Code, Finding, error, some_of
from ..kube import hostnames
from ..kube.addresses import is_ip

_SECONDS = 4
_AT_ONCE = 16


class _Lookup(NamedTuple):
    aliases: list[str]
    """The targets of the CNAME records on the way."""
    addresses: set[str]


def problems(edges: Mapping[str, Collection[str]], server: str | None) -> dict[str, Finding]:
    """Return what is wrong, by host. `edges` has each host's right addresses, and `server` is HOST:PORT or None."""
    with concurrent.futures.ThreadPoolExecutor(_AT_ONCE) as pool:
        found = pool.map(functools.partial(_problem, server), edges, edges.values())
        return {host: finding for host, finding in zip(edges, found, strict=True) if finding}


def _problem(server: str | None, host: str, edge: Collection[str]) -> Finding | None:
    name, asked = hostnames.sample(host), server or "this machine's resolver"
    try:
        resolver = _resolver(server)
        found = _look_up(resolver, name)
    except (dns.exception.DNSException, OSError) as failure:
        reason = "it takes too long" if isinstance(failure, dns.exception.Timeout) else failure
        fix = "Name a resolver that this machine reaches, and that answers for this zone."
        return error(Code.DNS_NO_ANSWER, f"{asked} gives no answer for {name}: {reason}", fix, subject=host)
    # A cloud's balancer changes its addresses, and a zone's own server does not follow a CNAME to it.
    if not {name, *found.aliases}.isdisjoint(edge):
        return None
    right = {str(ipaddress.ip_address(address)) for address in edge if is_ip(address)}
    for balancer in (address for address in edge if not is_ip(address)):  # An ALIAS record shows only its addresses.
        for means in (server, None):
            with contextlib.suppress(dns.exception.DNSException, OSError):
                right |= _look_up(_resolver(means), balancer).addresses
                break
    wanted, way = some_of(sorted(edge), 5), "".join(f"{alias}, and so to " for alias in found.aliases)
    if wrong := sorted(found.addresses - right):
        message = f"by {asked}, {name} leads to {way}{some_of(wrong, 5)}, and the edge is at {wanted}"
        fix = f"Correct the records of {host}. A resolver keeps the old ones until their TTL ends."
        return error(Code.DNS_RECORD_WRONG, message, fix, subject=host)
    if not found.addresses:
        message = f"by {asked}, {name} leads to {way}no address"
        fix = (
            f"Point {host} at {wanted}. A resolver remembers a missing record for a while; the zone's server does not."
        )
        return error(Code.DNS_RECORD_MISSING, message, fix, subject=host)
    return None


def _resolver(server: str | None) -> dns.resolver.Resolver:
    resolver = dns.resolver.Resolver(configure=server is None)
    if server:
        places = socket.getaddrinfo(*split_host_port(server), type=socket.SOCK_DGRAM)
        resolver.nameservers = [dns.nameserver.Do53Nameserver(str(at[0]), int(at[1])) for *_, at in places]
    return resolver


def _look_up(resolver: dns.resolver.Resolver, name: str) -> _Lookup:
    aliases, addresses = list[str](), set[str]()
    for type_ in ("A", "AAAA"):
        try:
            response = resolver.resolve(f"{name}.", type_, lifetime=_SECONDS, raise_on_no_answer=False).response
        except dns.resolver.NXDOMAIN as absent:
            (response,) = absent.kwargs["responses"].values()
        chain = response.resolve_chaining()
        aliases = [str(record[0].target).removesuffix(".").lower() for record in chain.cnames]
        addresses.update(str(ipaddress.ip_address(record.address)) for record in chain.answer or ())
    return _Lookup(aliases, addresses)
