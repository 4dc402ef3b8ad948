"""Runs the rules of `check` on the cluster's objects, and groups the findings by their subject."""

import collections
import functools
from collections.abc import Iterator, Mapping, Sequence

from ..cluster.edge import LiveEdge
from ..controllers.cilium.rules import envoy_limits, features
from ..findings import Code, Finding, Keyed, Severity
from ..routing.gateways import Gateway
from ..rules import gateway_listeners, protection, route_attachment, route_backends

_RULES = (gateway_listeners, route_attachment, route_backends, envoy_limits, features, protection)
_TELLING_WARNINGS = (Code.ROUTE_HOSTNAME_NOT_SERVED, Code.GRPC_BACKEND_WITHOUT_H2C, Code.WILDCARD_ON_OTHER_PORT)
"""The warnings that can explain a failed request. The others are matters for `check`."""


def about(edge: LiveEdge, subject: Keyed) -> list[Finding]:
    """Return the findings about a subject. Those on a backend belong to its rule, and not to its route."""
    return list(_by_subject(edge).get(subject, ()))


def stalls(edge: LiveEdge, *gateways: Gateway) -> Iterator[Finding]:
    for gateway in gateways:
        for route in dict.fromkeys(placement.route for placement in edge.running.verdicts.placements[gateway]):
            yield from (finding for finding in about(edge, route) if finding.code is Code.ROUTE_STALLS_GATEWAY)


@functools.lru_cache(maxsize=1)
def _by_subject(edge: LiveEdge) -> Mapping[Keyed | str | None, Sequence[Finding]]:
    grouped = collections.defaultdict(list)
    for rule in _RULES:
        for finding in rule.check(edge.running):
            if finding.severity is Severity.ERROR or finding.code in _TELLING_WARNINGS:
                grouped[finding.subject].append(finding)
    return grouped
