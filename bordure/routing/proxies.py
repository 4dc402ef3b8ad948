"""What a Gateway does with a connection to each of its ports."""

import collections
import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ..kube import hostnames
from ..kube.route_kinds import HTTP_KINDS, TRANSPORTS
from .gateways import Gateway
from .listeners import Listener
from .tables import Entry, Placement, Source, Table, build_table


class FilterChain(NamedTuple):
    """Where a connection ends up: in a route table, or with one rule that passes it on whole."""

    listener: Listener | None
    table: Table | None = None
    stream: Source | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class Port:
    plain: Mapping[str, FilterChain]
    """The chains for plain HTTP, among which the Host header chooses."""
    tls: Mapping[str, FilterChain]
    """The chains for TLS, among which the server name chooses."""
    is_proxied: bool = True
    """False for a TCP listener, which is forwarded without Envoy."""


@dataclasses.dataclass(frozen=True, eq=False)
class Proxy:
    gateway: Gateway
    ports: Mapping[int, Port]
    """The Gateway's ports by number, without those for UDP."""
    tables: Sequence[Table]
    streams: Sequence[Source]
    """The rules of the Gateway's TLS, TCP and UDP routes."""
    contested_ports: Sequence[int] = ()
    """The ports that the controller gives to two Envoy listeners at once."""

    def entries(self) -> Iterator[tuple[str, Entry]]:
        """Yield every entry of every route table, with its hostname."""
        for table in self.tables:
            for hostname, host in table.items():
                yield from ((hostname, entry) for entry in host.entries)


def build_proxy(gateway: Gateway, placements: Sequence[Placement]) -> Proxy:
    order = {listener: index for index, listener in enumerate(gateway.serving)}
    http: list[Placement] = []
    streams: list[Source] = []
    for placement in sorted(placements, key=lambda placement: order[placement.listener]):
        if placement.route.kind in HTTP_KINDS:
            http.append(placement)
        else:
            streams.extend(Source(placement, rule) for rule in placement.route.rules)
    proxy = (_sharing_proxy if gateway.controller.shares_tables else _specified_proxy)(gateway, http, streams)
    if gateway.rejection:
        return Proxy(gateway, {}, (), ())
    forwarded = {}
    for listener in gateway.serving:
        if listener.protocol == "TCP":
            oldest = next((stream for stream in streams if stream.placement.listener is listener), None)
            chains = {hostnames.ANY: FilterChain(listener, stream=oldest)}
            forwarded[listener.port] = Port(chains, chains, is_proxied=False)
    return dataclasses.replace(proxy, ports={**proxy.ports, **forwarded})


def _specified_proxy(gateway: Gateway, http: Sequence[Placement], streams: Sequence[Source]) -> Proxy:
    """Build a proxy by the specification, in which each listener has a route table of its own."""
    by_listener = collections.defaultdict(list)
    for placement in http:
        by_listener[placement.listener].append(placement)
    plain: dict[int, dict[str, FilterChain]] = collections.defaultdict(dict)
    tls: dict[int, dict[str, FilterChain]] = collections.defaultdict(dict)
    tables = []
    for listener in gateway.serving:
        if listener.protocol in ("HTTP", "HTTPS"):
            tables.append(build_table(by_listener[listener], gateway.controller))
            chains = plain if listener.protocol == "HTTP" else tls
            chains[listener.port][listener.hostname] = FilterChain(listener, tables[-1])
        elif listener.protocol == "TLS":
            own = _stream_chains(stream for stream in streams if stream.placement.listener is listener)
            tls[listener.port].update({listener.hostname: FilterChain(listener), **own})
    ports = {port: Port(plain[port], tls[port]) for port in plain.keys() | tls.keys()}
    return Proxy(gateway, ports, tables, streams)


def _sharing_proxy(gateway: Gateway, http: Sequence[Placement], streams: Sequence[Source]) -> Proxy:
    """Build a proxy in which listeners without a certificate share a table, and ports a listener if they can."""
    listeners = [listener for listener in gateway.serving if listener.protocol not in TRANSPORTS]
    secure = [listener for listener in listeners if listener.certificates]
    passing = [stream for stream in streams if stream.route.kind == "TLSRoute"]
    working = [stream for stream in passing if stream.backends(gateway.controller)]
    tables = [build_table((entry for entry in http if not entry.listener.certificates), gateway.controller)]
    plain = {hostnames.ANY: FilterChain(None, tables[0])}

    def terminating(chosen: Sequence[Listener]) -> dict[str, FilterChain]:
        members = set(chosen)
        tables.append(build_table((entry for entry in http if entry.listener in members), gateway.controller))
        return {listener.hostname: FilterChain(listener, tables[-1]) for listener in chosen}

    if not _needs_separate_ports(secure, passing):
        shared = Port(plain, {**_stream_chains(working), **terminating(secure)})
        return Proxy(gateway, {listener.port: shared for listener in listeners}, tables, streams)
    passing_ports = {stream.placement.listener.port for stream in passing}
    plain_ports = {listener.port for listener in listeners if not listener.certificates} - passing_ports
    if len(passing_ports) > 1:
        ports = dict.fromkeys(plain_ports, Port(plain, {}))
        for port in passing_ports:
            on_port = [stream for stream in working if stream.placement.listener.port == port]
            ports[port] = Port({}, _stream_chains(on_port))
    else:
        ports = dict.fromkeys(plain_ports | passing_ports, Port(plain if plain_ports else {}, _stream_chains(working)))
    secure_ports = sorted({listener.port for listener in secure})
    contested = [port for port in secure_ports if port in ports]
    for port in secure_ports:
        ports[port] = Port({}, terminating([listener for listener in secure if listener.port == port]))
    return Proxy(gateway, ports, tables, streams, contested)


def _needs_separate_ports(secure: Sequence[Listener], passing: Sequence[Source]) -> bool:
    secure_ports = {listener.port for listener in secure}
    passing_ports = {stream.placement.listener.port for stream in passing}
    if len(secure_ports) > 1 or len(passing_ports) > 1:
        return True
    if secure_ports == passing_ports:
        return False
    pairs = itertools.product(secure, _stream_chains(passing))
    return any(hostnames.overlap(listener.hostname, name) for listener, name in pairs)


def _stream_chains(streams: Iterable[Source]) -> dict[str, FilterChain]:
    chains: dict[str, FilterChain] = {}
    for stream in streams:
        for hostname in stream.placement.hostnames:
            chains.setdefault(hostname, FilterChain(stream.placement.listener, stream=stream))
    return chains
