"""What Cilium accepts and it or Envoy then fails on, so that no later change to that Gateway goes live."""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from ...kube import fields
from ...kube.route_kinds import HTTP_KINDS
from ...routing import regexes
from ...routing.proxies import Proxy
from ...routing.routes import HeaderChange, Path, Route, Rule
from ...routing.tables import Source

_MOST_WEIGHT = 2**32 - 1
_LINE_BREAK = re.compile(r"[\x00\r\n]")
_PERCENT = re.compile(r"%%|%(?P<name>[A-Z0-9_]+)(?P<argument>\([^)]*\))?(?P<length>:\d+)?%|%")
ZERO_DURATION = "(0+(h|m|s|ms))+"
# The API server takes any number for these fields of a filter, and Cilium reads each into a type of this size.
LARGEST_NUMBERS = {
    "cors.maxAge": 2**31 - 1,
    "requestMirror.fraction.denominator": 2**31 - 1,
    "externalAuth.forwardBody.maxSize": 2**16 - 1,
}

PLAIN_COMMANDS = frozenset(
    """BYTES_RECEIVED BYTES_SENT CONNECTION_ID DURATION HOSTNAME PROTOCOL REQUESTED_SERVER_NAME
    REQUEST_DURATION RESPONSE_CODE RESPONSE_CODE_DETAILS RESPONSE_DURATION RESPONSE_FLAGS ROUTE_NAME
    START_TIME STREAM_ID TRACE_ID VIRTUAL_CLUSTER_NAME
    DOWNSTREAM_DIRECT_REMOTE_ADDRESS DOWNSTREAM_DIRECT_REMOTE_ADDRESS_WITHOUT_PORT
    DOWNSTREAM_DIRECT_REMOTE_PORT DOWNSTREAM_LOCAL_ADDRESS DOWNSTREAM_LOCAL_ADDRESS_WITHOUT_PORT
    DOWNSTREAM_LOCAL_PORT DOWNSTREAM_LOCAL_SUBJECT DOWNSTREAM_LOCAL_URI_SAN DOWNSTREAM_PEER_CERT
    DOWNSTREAM_PEER_FINGERPRINT_256 DOWNSTREAM_PEER_ISSUER DOWNSTREAM_PEER_SERIAL DOWNSTREAM_PEER_SUBJECT
    DOWNSTREAM_PEER_URI_SAN DOWNSTREAM_REMOTE_ADDRESS DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT
    DOWNSTREAM_REMOTE_PORT DOWNSTREAM_TLS_CIPHER DOWNSTREAM_TLS_SESSION_ID DOWNSTREAM_TLS_VERSION
    UPSTREAM_CLUSTER UPSTREAM_HOST UPSTREAM_LOCAL_ADDRESS UPSTREAM_REMOTE_ADDRESS
    UPSTREAM_REMOTE_ADDRESS_WITHOUT_PORT UPSTREAM_REMOTE_PORT""".split()  # noqa: SIM905
)
"""Envoy's format commands that are of use in a header. It has more, which are refused with the mistakes."""
COMMANDS_WITH_ARGUMENT = frozenset(["REQ", "RESP", "START_TIME", "DYNAMIC_METADATA", "FILTER_STATE"])


class Stall(NamedTuple):
    route: Route
    rule: Rule
    at: Path
    """The path of the field that causes the stall, from the rule."""
    cause: str
    fix: str


def route_stalls(route: Route) -> Iterator[Stall]:
    """Yield the stalls that the route causes on any Gateway of Cilium's."""
    for rule in route.rules:
        found = (*_header_stalls(rule), *_regex_stalls(rule), *_action_stalls(route, rule), *_number_stalls(rule))
        for at, cause, fix in found:
            yield Stall(route, rule, at, cause, fix)


def proxy_stalls(proxy: Proxy) -> Iterator[Stall]:
    """Yield the stalls that come from how the routes of one Gateway add up."""
    for _, entry in proxy.entries():
        backends = entry.listed_backends()
        if len(backends) > 1 and not any(backend.weight for backend in backends):
            yield _no_weight(entry.source.route, entry.source.rule)
        elif sum(backend.weight for backend in backends) > _MOST_WEIGHT:
            heaviest = max(entry.acting, key=lambda source: sum(to.weight for to in source.rule.backends))
            cause = "Cilium adds up its weights and those of equal matches, and the sum overflows"
            fix = "Use smaller weights, and no match twice."
            yield Stall(heaviest.route, heaviest.rule, ("backendRefs",), cause, fix)
    taken: dict[tuple[int, str], Source] = {}
    passing = [stream for stream in proxy.streams if stream.route.kind == "TLSRoute"]
    for stream in (stream for stream in passing if stream.backends(proxy.gateway.controller)):
        for hostname in dict.fromkeys(stream.placement.hostnames):
            first = taken.setdefault((stream.placement.listener.port, hostname), stream)
            if first is not stream:
                cause = f"{first} passes {hostname} through too"
                yield Stall(stream.route, stream.rule, (), cause, "Keep one TLSRoute for each hostname.")
    yield from _shared_ports(proxy, passing)
    yield from _empty_port(proxy, passing)


def _shared_ports(proxy: Proxy, passing: list[Source]) -> Iterator[Stall]:
    """Report a Service port that gets both passthrough and HTTP. Cilium's agent would skip the whole configuration."""
    passed: dict[tuple[str, object], Source] = {}
    for stream in passing:
        passed |= {(backend.service, backend.port): stream for backend in stream.backends(proxy.gateway.controller)}
    sources = itertools.chain.from_iterable(entry.sources for _, entry in proxy.entries())
    for source in sources if passed else ():
        mirrors = [helper for helper in source.rule.helpers if helper is not source.rule.auth]
        ports = [(backend.service, backend.port) for backend in source.backends(proxy.gateway.controller)]
        ports += ((mirror.key, mirror.port) for mirror in mirrors if mirror not in source.placement.faults)
        for service, port in filter(passed.__contains__, ports):
            stream, cause = passed[service, port], f"{source.route} sends requests to {service}:{port} too"
            fix = "Give the Service a second port for one of them."
            yield Stall(stream.route, stream.rule, ("backendRefs",), cause, fix)


def _empty_port(proxy: Proxy, passing: list[Source]) -> Iterator[Stall]:
    """Report a lone passthrough port with nothing to serve. Cilium leaves out an empty one only among several."""
    ports = {stream.placement.listener.port: proxy.ports[stream.placement.listener.port] for stream in passing}
    if len(ports) == 1 and not any(port.plain or port.tls for port in ports.values()):
        cause = "no TLSRoute on its port has a working backend, which leaves that port with nothing to serve"
        for stream in passing:
            yield Stall(stream.route, stream.rule, ("backendRefs",), cause, "Mend its backend, or delete the route.")


def _no_weight(route: Route, rule: Rule) -> Stall:
    fix = "Give a working backend a weight above 0, or remove the backends to answer 500."
    return Stall(route, rule, ("backendRefs",), "the weights of its working backends add up to 0", fix)


def _header_stalls(rule: Rule) -> Iterator[tuple[Path, str, str]]:
    for change in rule.header_changes:
        name = change.name
        if name.lower() == "host" and not change.sets_host:
            yield change.at, "it changes the header Host", "Use a URLRewrite filter with a hostname."
        elif not name or name.startswith(":") or _LINE_BREAK.search(name):
            yield change.at, f"{name!r} is not a header that can be removed", "Name an ordinary header."
        if _LINE_BREAK.search(change.value):
            fix = "Keep it on one line: in YAML, write >- where it has > or |."
            yield (*change.at, "value"), f"the value of header {name} holds a line break", fix
        elif _has_stray_percent(change):
            cause = f"the value of header {name} has a % that starts no known Envoy command"
            yield (*change.at, "value"), cause, "Write %% for each percent sign."


def _has_stray_percent(change: HeaderChange) -> bool:
    for found in _PERCENT.finditer(change.value):
        known = COMMANDS_WITH_ARGUMENT if found["argument"] else PLAIN_COMMANDS
        if found["length"]:
            known &= {"REQ", "RESP"}
        if found[0] != "%%" and found["name"] not in known:
            return True
    return False


def _regex_stalls(rule: Rule) -> Iterator[tuple[Path, str, str]]:
    for index, match in enumerate(rule.matches):
        for pattern in match.regexes:
            if excess := _excess(pattern):
                fix = "Replace counts such as {36} with +, or split it over several matches."
                yield ("matches", index), f"the regular expression {pattern} {excess}", fix
    for origin in rule.cors_origins or ():
        if "*" in origin and (excess := _excess(f"^{re.escape(origin)}$".replace(r"\*", "[A-Za-z0-9.-]+"))):
            cause = f"the regular expression that Cilium makes of origin {origin} {excess}"
            yield ("filters",), cause, "List the origins without a wildcard."


def _excess(pattern: str) -> str | None:
    size, limit = regexes.program_size(pattern), regexes.MAX_PROGRAM_SIZE
    return f"has program size {size}, over Envoy's limit of {limit}" if size > limit else None


def _action_stalls(route: Route, rule: Rule) -> Iterator[tuple[Path, str, str]]:
    for action in (rule.redirect, rule.rewrite):
        if action and action.path and _LINE_BREAK.search(action.path.value):
            yield ("filters",), "its new path holds a line break", "Keep the path on one line."
    weights = [backend.weight for backend in rule.backends]
    if route.kind == "TLSRoute" and len(weights) > 1 and 0 in weights:
        at = ("backendRefs", weights.index(0), "weight")
        yield at, "one of its backends has weight 0", "Remove that backend."
    elif route.kind in HTTP_KINDS and len(weights) > 1 and not any(weights):
        yield _no_weight(route, rule)[2:]
    retry = rule.body.get("retry")
    if isinstance(retry, dict) and re.fullmatch(ZERO_DURATION, str(retry.get("backoff"))):
        yield ("retry", "backoff"), "its backoff is zero", "Give a backoff above zero, or none."


def _number_stalls(rule: Rule) -> Iterator[tuple[Path, str, str]]:
    for written, (field, most) in itertools.product(rule.filters, LARGEST_NUMBERS.items()):
        at = (*written.at, *field.split("."))
        number = fields.at(rule.body, *at)
        if isinstance(number, int) and not 0 <= number <= most:
            cause = f"its {field} is {number}, and Cilium's operator then reads no route at all"
            yield at, cause, f"Give a number from 0 to {most}."
