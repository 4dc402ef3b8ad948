"""The DNS records that lead a host to its Gateway."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from ..kube.addresses import is_ip, is_ipv6
from .contract import Frontend, TeamListener


class RecordSet(NamedTuple):
    name: str
    type: str
    values: list[str]
    gateway: str


def record_sets(listeners: Iterable[TeamListener], frontends: Mapping[str, Frontend]) -> Iterator[RecordSet]:
    """Yield each host's A and AAAA records, or else a single CNAME, which must be its name's only record."""
    for host, gateway in dict.fromkeys((listener.host, listener.gateway) for listener in listeners):
        addresses = frontends[gateway].addresses
        ips = list(filter(is_ip, addresses))
        by_type = {
            "A": [address for address in ips if not is_ipv6(address)],
            "AAAA": list(filter(is_ipv6, ips)),
            "CNAME": [] if ips or host in addresses else list(addresses[:1]),
        }
        yield from (RecordSet(host, type_, values, gateway) for type_, values in by_type.items() if values)
