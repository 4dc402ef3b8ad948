"""Pairs the requests that are worth sending with what the routes predict for them."""

import dataclasses
import re
from collections.abc import Iterator

from ..kube import hostnames
from ..kube.hostnames import ANY
from ..routing import Explanation, Outcome, Request, Verdicts, Witness, protection, route_request, witnesses
from ..routing.gateways import Gateway
from ..routing.listeners import Listener
from .answers import Expected

NOBODYS_HOST = hostnames.sample(ANY)
"""The host that stands for any name, on a listener without a hostname."""

SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
_ENVOYS_OWN = ("server", "date", "connection", "content-length", "transfer-encoding", "keep-alive", "location")
HEALTH_CHECK = "/grpc.health.v1.Health/Check"


@dataclasses.dataclass(frozen=True, eq=False)
class Call:
    request: Request
    predicted: Explanation
    gateway: Gateway
    listener: Listener

    @property
    def expected(self) -> Expected:
        predicted, route = self.predicted, self.predicted.route
        # Another app's rule may take the request, so only the short form's own headers are held against it.
        changes = predicted.response_headers.items() if route and route.manifest.is_planned else ()
        expected = guarded(predicted)._replace(headers=tuple(pair for pair in changes if pair[0] not in _ENVOYS_OWN))
        if predicted.outcome is not Outcome.FORWARD:
            return expected._replace(answerer="proxy", status=predicted.status, location=predicted.location)
        matched: set[str] = set()
        for match in predicted.rule.matches if predicted.rule else ():
            matched.update(name.lower() for name, _ in match.headers)
        has_more = any(name.lower() not in (*matched, "host") for name, _ in self.request.headers)
        is_promised = route is not None and protection.MARK in route.manifest.annotations
        return expected._replace(answerer="backend", is_anonymous=expected.behind_auth and is_promised and not has_more)

    @property
    def is_safe(self) -> bool:
        """Tell whether the call is safe to send. A gRPC call is only if it is the health check, or no real method."""
        if self.request.is_grpc:
            is_real = re.fullmatch(r"/[^/]+/(?!bordure-probe$)[^/]+", self.request.path)
            return self.request.path == HEALTH_CHECK or self.is_gate_rule or not is_real
        return self.request.method in SAFE_METHODS

    @property
    def is_gate_rule(self) -> bool:
        return self.predicted.rule is not None and self.predicted.rule.is_gate_rule

    def __str__(self) -> str:
        headers = "".join(f" [{name}: {value}]" for name, value in self.request.headers)
        return f"{self.request.method} {self.request.url}{headers}"


def guarded(predicted: Explanation | None) -> Expected:
    """Return an expectation that allows for the login and the allow-list of the rule that takes a request."""
    access = predicted.access if predicted else protection.Protection()
    return Expected(behind_auth=access.asks_who, is_listed=bool(access.clients))


def predict(verdicts: Verdicts, request: Request) -> Call | None:
    """Return the request with its predicted answer, or None if no listener is meant for it."""
    predicted = route_request(verdicts, request, losers=False)
    if predicted.gateway is None or predicted.listener is None:
        return None
    return Call(request, predicted, verdicts.gateways[predicted.gateway], predicted.listener)


def to_every_rule(verdicts: Verdicts) -> Iterator[tuple[Witness, Call]]:
    """Yield the calls that reach each rule, including the gate's rules, which show the revision being served."""
    for witness in witnesses(verdicts, gate_rules=True):
        if call := predict(verdicts, witness.request):
            yield witness, call


def front_page(gateway: Gateway, listener: Listener, hostname: str) -> Request:
    scheme = "https" if listener.protocol in ("HTTPS", "TLS") else "http"
    return Request(scheme, hostnames.sample(hostname), listener.port, gateway=gateway.manifest.key)
