"""What the rules of `check` say of the cluster's objects, sorted by the link that they concern."""

import collections
import functools
from collections.abc import Iterator, Mapping, Sequence

from ...findings import Finding, Severity
from ...routing.gateways import Gateway
from ...routing.listeners import Listener
from ...routing.routes import Route, Rule
from ...rules import cilium_features, envoy_limits, gateway_listeners, route_attachment, route_backends
from ..traffic.edge import Edge

STALL = "route-stalls-gateway"

_RULES = (gateway_listeners, route_attachment, route_backends, envoy_limits, cilium_features)
_TELLING_WARNINGS = ("route-hostname-not-served", "grpc-backend-without-h2c", "wildcard-on-other-port")
"""Those that can explain a request which fails. The others are matters for `check`."""


def about_gateway(edge: Edge, gateway: Gateway) -> Iterator[Finding]:
    codes = ("gateway-not-accepted", "gateway-full")
    return (finding for finding in _by_object(edge)[gateway.manifest.key] if finding.code in codes)


def about_listener(edge: Edge, listener: Listener) -> Iterator[Finding]:
    for finding in _by_object(edge)[listener.manifest.key]:
        if finding.message.startswith((f"{listener} ", f"{listener}:")):
            yield finding


def about_route(edge: Edge, route: Route, rule: Rule | None = None) -> Iterator[Finding]:
    """With a rule, what concerns only the backends of other rules is left out."""
    within = (route.place(rule).path or "") if rule else ""
    for finding in _by_object(edge)[route.key]:
        is_elsewhere = is_about_backend(finding) and not (finding.place.path or "").startswith(within)
        if finding.message.startswith(str(route)) and not is_elsewhere:
            yield finding


def is_about_backend(finding: Finding) -> bool:
    return "backend-" in finding.code


def stalls(edge: Edge, gateway: Gateway) -> Iterator[Finding]:
    for route in dict.fromkeys(placement.route for placement in edge.running.verdicts.placements[gateway]):
        yield from (finding for finding in about_route(edge, route) if finding.code == STALL)


@functools.lru_cache(maxsize=1)
def _by_object(edge: Edge) -> Mapping[str | None, Sequence[Finding]]:
    grouped = collections.defaultdict(list)
    for rule in _RULES:
        for finding in rule.check(edge.running):
            if finding.severity is Severity.ERROR or finding.code in _TELLING_WARNINGS:
                grouped[finding.object].append(finding)
    return grouped
