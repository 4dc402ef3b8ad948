"""Finds for each rule a request that reaches it."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from ..kube import hostnames
from .proxies import Proxy, dispatch
from .regexes import samples
from .requests import DEFAULT_PORTS, Request
from .routes import ROOT, Compare, Match, Pattern, Route, Rule
from .tables import Entry, Source
from .verdicts import Verdicts

_METHODS = ("GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE", "TRACE")
"""The methods to try, with the safe ones first."""


class Witness(NamedTuple):
    route: Route
    rule: Rule
    request: Request
    """The request, which names its Gateway. It is a GET unless the rule, a GRPCRoute or a rival demands otherwise."""


def witnesses(verdicts: Verdicts, *, gate_rules: bool = False) -> Iterator[Witness]:
    """Yield a request for each match of each reachable rule, on each of its hostnames in each route table.

    UDP, and regular expressions for which no sample is found, have none. The gate's rules have one only on request.
    """
    for proxy in verdicts.proxies.values():
        for hostname, entry in entries(proxy, gate_rules=gate_rules):
            if request := find_request(proxy, hostname, entry):
                for source in {source.rule: source for source in entry.acting}.values():
                    yield Witness(source.route, source.rule, request)
        for stream in proxy.streams:
            yield from _stream_witnesses(proxy, stream)


def entries(proxy: Proxy, *, gate_rules: bool = False) -> Iterator[tuple[str, Entry]]:
    return ((host, entry) for host, entry in proxy.entries() if gate_rules or not entry.source.rule.is_gate_rule)


def find_request(proxy: Proxy, hostname: str, entry: Entry) -> Request | None:
    tried = attempts(proxy, hostname, entry)
    return next((request for request in tried if dispatch(proxy, request).entry is entry), None)


def attempts(proxy: Proxy, hostname: str, entry: Entry) -> Iterator[Request]:
    """Yield requests that meet the entry's match and little else, so that the fewest rivals take them."""
    match, source = entry.match, entry.source
    headers, query = satisfying(match.headers), satisfying(match.query)
    if headers is None or query is None:
        return
    methods = (match.method,) if match.method else _METHODS
    if source.route.kind == "GRPCRoute":
        methods = ("POST",)
        if not any(name.lower() == "content-type" for name, _ in headers):
            headers += (("content-type", "application/grpc"),)
    suffix = "?" + "&".join(f"{name}={value}" for name, value in query) if query else ""
    host, listener, gateway = hostnames.sample(hostname), source.placement.listener, proxy.gateway.manifest.key
    is_secure = listener.certificates if entry.controller.tls_follows_certificate else listener.protocol == "HTTPS"
    scheme = "https" if is_secure else "http"
    client = str(match.clients[0][0]) if match.allow_list else None
    for method, path in itertools.product(methods, _paths(match)):
        request = Request(scheme, host, listener.port, path + suffix, method, headers, gateway, client)
        yield request
        if listener.port != DEFAULT_PORTS[scheme] and hostnames.is_wildcard(hostname):
            yield dataclasses.replace(request, headers=(*headers, ("Host", host)))


def _stream_witnesses(proxy: Proxy, stream: Source) -> Iterator[Witness]:
    """Yield the connections that a rule of a TLSRoute or TCPRoute gets, one for each hostname."""
    scheme = "https" if stream.route.kind == "TLSRoute" else "http"
    for hostname in stream.placement.hostnames:
        port = stream.placement.listener.port
        request = Request(scheme, hostnames.sample(hostname), port, gateway=proxy.gateway.manifest.key)
        chain = dispatch(proxy, request).chain
        if chain and chain.stream is stream:
            yield Witness(stream.route, stream.rule, request)


def deeper(request: Request) -> Request:
    """Return the same request, one path segment further down."""
    path = f"{request.path.removesuffix('/')}/{hostnames.SAMPLE_LABEL}"
    return dataclasses.replace(request, target=path + request.target.removeprefix(request.path))


def _paths(match: Match) -> list[str]:
    compare, value = match.path or ROOT
    if compare is Compare.PREFIX:
        return [value, f"{match.prefix}/{hostnames.SAMPLE_LABEL}"]
    if compare is Compare.EXACT:
        return [value]
    found = [text if text.startswith("/") else f"/{text}" for text in samples(value)]
    return [path for path in found if path.isascii() and path.isprintable() and " " not in path]


def satisfying(patterns: tuple[tuple[str, Pattern], ...]) -> tuple[tuple[str, str], ...] | None:
    pairs = []
    for name, pattern in patterns:
        values = samples(pattern.value) if pattern.compare is Compare.REGEX else [pattern.value]
        if not values:
            return None
        pairs.append((name, values[-1]))
    return tuple(pairs)
