"""What a Gateway does with a connection to each of its ports."""

import collections
import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ..controllers.traits import Controller, Intake
from ..kube import hostnames
from ..kube.route_kinds import HTTP_KINDS, TRANSPORTS
from .gateways import Gateway
from .intake import Refusal, received
from .inventory import Inventory
from .listeners import Listener
from .requests import Request
from .routes import Route, Rule
from .tables import Entry, Placement, Source, Table, VirtualHost, build_table


class FilterChain(NamedTuple):
    """Where a connection ends up: in a route table, or with one rule that passes it on whole."""

    listener: Listener | None
    table: Table | None = None
    stream: Source | None = None
    intake: Intake | None = None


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

    def oldest(self, listener: Listener) -> Source | None:
        """Return the first rule of the oldest route on a TCP or UDP listener, which serves no other."""
        return next((stream for stream in self.streams if stream.placement.listener is listener), None)

    def entries(self) -> Iterator[tuple[str, Entry]]:
        """Yield every entry of every route table, with its hostname."""
        for table in self.tables:
            for hostname, host in table.items():
                yield from ((hostname, entry) for entry in host.entries)


def build_proxy(gateway: Gateway, placements: Sequence[Placement], inventory: Inventory) -> Proxy:
    if gateway.rejection:
        return Proxy(gateway, {}, (), ())
    order = {listener: index for index, listener in enumerate(gateway.serving)}
    http: list[Placement] = []
    streams: list[Source] = []
    for placement in sorted(placements, key=lambda placement: order[placement.listener]):
        if placement.route.kind in HTTP_KINDS:
            http.append(placement)
        else:
            streams.extend(Source(placement, rule) for rule in placement.route.rules)
    if gateway.controller.has_table_per_socket:
        proxy = _proxy_by_socket(gateway, http, streams, inventory)
    else:
        proxy = (_sharing_proxy if gateway.controller.shares_tables else _specified_proxy)(gateway, http, streams)
    forwarded = {}
    for listener in gateway.serving:
        if listener.protocol == "TCP":
            chains = {hostnames.ANY: FilterChain(listener, stream=proxy.oldest(listener))}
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


def _proxy_by_socket(
    gateway: Gateway, http: Sequence[Placement], streams: Sequence[Source], inventory: Inventory
) -> Proxy:
    """Build a proxy with a table for each plain port and each HTTPS listener. A TLS listener has only its routes."""

    def socket(listener: Listener) -> tuple[int, str | None]:
        return listener.port, listener.hostname if listener.protocol == "HTTPS" else None

    listeners, placed = collections.defaultdict(list), collections.defaultdict(list)
    for listener in (listener for listener in gateway.serving if listener.protocol in ("HTTP", "HTTPS")):
        listeners[socket(listener)].append(listener)
    for placement in http:
        placed[socket(placement.listener)].append(placement)
    ports, tables = {}, []
    for port in {listener.port for listener in gateway.serving if listener.protocol not in TRANSPORTS}:
        passing = (each for each in streams if (each.route.kind, each.placement.listener.port) == ("TLSRoute", port))
        ports[port] = dict[str, FilterChain](), _stream_chains(passing)
    for (port, name), (first, *others) in listeners.items():
        tables.append(build_table(placed[port, name], gateway.controller))
        intake = inventory.policies.intake(first.scopes(gateway.manifest), is_shared=bool(others))
        plain, tls = ports[port]
        (tls if name else plain)[name or hostnames.ANY] = FilterChain(first if name else None, tables[-1], None, intake)
    return Proxy(gateway, {port: Port(*chains) for port, chains in ports.items()}, tables, streams)


def repeats(proxy: Proxy) -> Iterator[tuple[Route | Listener, str]]:
    """Yield what puts a name twice on a port of a proxy that is built by socket, and how. Envoy refuses that port."""
    if not proxy.gateway.controller.has_table_per_socket:
        return
    first: dict[tuple[int, str], Placement] = {}
    routed = ((name, source.placement) for name, entry in proxy.entries() for source in entry.sources)
    passed = ((name, stream.placement) for stream in proxy.streams for name in stream.placement.hostnames)
    for name, placement in itertools.chain(routed, passed):
        listener = placement.listener
        if listener.protocol in ("HTTP", "TLS"):
            other = first.setdefault((listener.port, name), placement)
            if other.listener is not listener or (listener.protocol == "TLS" and other is not placement):
                yield (
                    placement.route,
                    f"{name} is on {listener}, and through {other.route} on listener {other.listener.name}",
                )
    used = {stream.placement.listener for stream in proxy.streams}
    for listener in (idle for idle in proxy.gateway.serving if idle.protocol == "TLS" and idle not in used):
        if chain := proxy.ports[listener.port].tls.get(hostnames.ANY):
            yield listener, f"with no route it takes any name, as {chain.listener} does"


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

    secure_ports = {listener.port for listener in secure}
    passing_ports = {stream.placement.listener.port for stream in passing}
    pairs = itertools.product(secure, _stream_chains(passing))
    overlaps = (hostnames.overlap(listener.hostname, name) for listener, name in pairs)
    if len(secure_ports) <= 1 and len(passing_ports) <= 1 and (secure_ports == passing_ports or not any(overlaps)):
        shared = Port(plain, {**_stream_chains(working), **terminating(secure)})
        return Proxy(gateway, {listener.port: shared for listener in listeners}, tables, streams)
    plain_ports = {listener.port for listener in listeners if not listener.certificates} - passing_ports
    if len(passing_ports) > 1:
        ports = dict.fromkeys(plain_ports, Port(plain, {}))
        for port in passing_ports:
            on_port = [stream for stream in working if stream.placement.listener.port == port]
            ports[port] = Port({}, _stream_chains(on_port))
    else:
        ports = dict.fromkeys(plain_ports | passing_ports, Port(plain if plain_ports else {}, _stream_chains(working)))
    contested = sorted(secure_ports.intersection(ports))
    for port in sorted(secure_ports):
        ports[port] = Port({}, terminating([listener for listener in secure if listener.port == port]))
    return Proxy(gateway, ports, tables, streams, contested)


def _stream_chains(streams: Iterable[Source]) -> dict[str, FilterChain]:
    chains: dict[str, FilterChain] = {}
    for stream in streams:
        for hostname in stream.placement.hostnames:
            chains.setdefault(hostname, FilterChain(stream.placement.listener, stream=stream))
    return chains


class Arrival(NamedTuple):
    chain: FilterChain | None
    """The filter chain that takes the connection, or None if that is refused or reset."""
    entry: Entry | None = None
    is_misdirected: bool = False
    refusal: Refusal | None = None
    seen: Request | None = None
    """The request as the rules saw it, if it got that far."""

    @property
    def rule(self) -> Rule | None:
        """Return the rule that takes the request, or its whole connection."""
        source = self.entry.source if self.entry else self.chain and self.chain.stream
        return source.rule if source else None


def dispatch(proxy: Proxy, request: Request) -> Arrival:
    port = proxy.ports.get(request.port)
    if port is None:
        return Arrival(None)
    name, controller = request.bare_authority.lower(), proxy.gateway.controller
    if request.scheme == "https":
        chain = hostnames.most_specific(port.tls, request.host)
        if chain and chain.table is not None and not (controller.shares_tables or controller.has_table_per_socket):
            rightful = hostnames.most_specific(port.tls, name)
            if rightful is not chain:
                return Arrival(chain, is_misdirected=rightful is not None)
    else:
        chain = hostnames.most_specific(port.plain, name) or (FilterChain(None, {}) if port.plain else None)
    seen = received(request, chain.intake) if chain and chain.intake else request
    if isinstance(seen, Refusal):
        return Arrival(chain, refusal=seen)
    if chain and chain.table:
        for host in consulted_hosts(chain.table, seen, controller):
            for entry in host.candidates(seen):
                if entry.mismatch(seen) is None:
                    return Arrival(chain, entry, seen=seen)
    return Arrival(chain, seen=seen)


def consulted_hosts(table: Table, request: Request, controller: Controller) -> Iterator[VirtualHost]:
    """Yield the virtual hosts whose entries the proxy tries for a request, the most specific first."""
    name = request.bare_authority.lower()
    hides_wildcards = controller.port_hides_wildcards and request.authority != request.bare_authority
    for hostname in (name, hostnames.ANY) if hides_wildcards else hostnames.covering(name):
        if hostname in table:
            yield table[hostname]
            if controller.tries_one_hostname:
                return
