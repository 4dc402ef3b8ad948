"""Requests that are worth sending, each with what the routes predict for it."""

import dataclasses
import re
from collections.abc import Iterator

from ...hostnames import ANY
from ...routing import Explanation, Request, Verdicts, route_request
from ...routing.gateways import Gateway
from ...routing.listeners import Listener
from ...routing.reach import find_request, sample_host

NOBODYS_HOST = sample_host(ANY)
"""Stands for any name, on a listener that has none."""

_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
_HEALTH_CHECK = "/grpc.health.v1.Health/Check"


@dataclasses.dataclass(frozen=True, eq=False)
class Call:
    request: Request
    predicted: Explanation
    gateway: Gateway
    listener: Listener

    @property
    def is_grpc(self) -> bool:
        return any(
            value.startswith("application/grpc") for value in self.request.received_headers.get("content-type", ())
        )

    @property
    def is_safe(self) -> bool:
        """A gRPC call is a POST, so it is safe only as the health check, or if it names no real method."""
        if self.is_grpc:
            path = self.request.path
            return path == _HEALTH_CHECK or self.is_marker or not re.fullmatch(r"/[^/]+/(?!bordure-probe$)[^/]+", path)
        return self.request.method in _SAFE_METHODS and self.listener.protocol != "TCP"

    @property
    def is_marker(self) -> bool:
        return self.predicted.rule is not None and self.predicted.rule.is_marker

    def __str__(self) -> str:
        headers = "".join(f" [{name}: {value}]" for name, value in self.request.headers)
        return f"{self.request.method} {self.request.url}{headers}"


def predict(verdicts: Verdicts, request: Request) -> Call | None:
    """None where no listener is meant for it."""
    predicted = route_request(verdicts, request, losers=False)
    if predicted.gateway is None or predicted.listener is None:
        return None
    return Call(request, predicted, verdicts.gateways[predicted.gateway], predicted.listener)


def marker_calls(verdicts: Verdicts) -> Iterator[Call]:
    """Those that show which revision of a stack's route the proxy serves."""
    for proxy in verdicts.proxies.values():
        for hostname, host in (item for table in proxy.tables for item in table.items()):
            for entry in host.entries:
                request = find_request(proxy, hostname, entry) if entry.source.rule.is_marker else None
                if request and (call := predict(verdicts, request)):
                    yield call


def front_page(gateway: Gateway, listener: Listener, hostname: str) -> Request:
    scheme = "https" if listener.protocol in ("HTTPS", "TLS") else "http"
    return Request(scheme, sample_host(hostname), listener.port, gateway=gateway.manifest.key)
