"""Chooses the requests that together reach every rule and every host."""

import dataclasses
from collections.abc import Iterator

from ...cluster.edge import LiveEdge
from ...kube.hostnames import ANY
from ...plan.model import Expectation
from ...probe import calls
from ...probe.calls import Call
from ...routing import Request
from ...routing.routes import Rule


@dataclasses.dataclass(frozen=True, eq=False)
class Case:
    call: Call
    expectation: Expectation | None = None


def derived(edge: LiveEdge, *, unsafe: bool) -> list[Case]:
    """Return the cases that reach every rule and host, and record the rules that get no request."""
    verdicts = edge.intended.verdicts
    chosen: dict[Request, Call] = {}
    reached: set[Rule] = set()
    withheld: set[Rule] = set()
    for (route, rule, request), call in sorted(calls.to_every_rule(verdicts), key=lambda pair: pair[1].is_gate_rule):
        if edge.concerns(route):
            (reached if unsafe or call.is_safe else withheld).add(rule)
            if unsafe or call.is_safe:
                chosen.setdefault(request, call)
    visited = {(request.gateway, request.host, request.port) for request in chosen}
    for request in _front_pages(edge):
        if (request.gateway, request.host, request.port) not in visited and (page := calls.predict(verdicts, request)):
            chosen[request] = page
    _note_unsent(edge, reached, withheld)
    return [Case(call) for call in chosen.values()]


def _front_pages(edge: LiveEdge) -> Iterator[Request]:
    """Yield each host's front page, which shows its certificate and what plain HTTP does even with no rule."""
    for gateway in edge.intended.verdicts.gateways.values():
        plain = [other for other in gateway.serving if other.protocol == "HTTP" and other.hostname == ANY]
        for listener in filter(edge.concerns_listener, gateway.serving):
            if listener.protocol == "HTTPS" and listener.hostname != ANY:
                yield from (calls.front_page(gateway, served, listener.hostname) for served in (listener, *plain))


def _note_unsent(edge: LiveEdge, reached: set[Rule], withheld: set[Rule]) -> None:
    routes = (verdict.route for verdict in edge.intended.verdicts.routes if verdict.parent.owner)
    for route in filter(edge.concerns, dict.fromkeys(routes)):
        for rule in route.rules:
            if rule in reached or rule.is_gate_rule:
                continue
            if rule in withheld:
                reason = "it takes no safe method; --unsafe sends one that it takes"
            elif route.kind == "UDPRoute":
                reason = "nothing shows that a UDP packet has arrived"
            else:
                reason = "no request was found that reaches it"
            edge.snapshot.skip(f"rule {rule.index} of {route}", reason)
