"""Chooses the requests that together reach every rule and every host, and those of the stack's `expect`."""

from collections.abc import Iterator

from ...cluster.edge import LiveEdge
from ...findings import Code, Finding, error
from ...kube import hostnames
from ...kube.hostnames import ANY
from ...plan.model import Expectation
from ...probe import calls
from ...probe.calls import Call
from ...routing import Request, route_request
from ...routing.routes import Rule
from ...rules import expectations

ASSERTION_FIX = "Change the routes, the application or the assertion."


def asserted(edge: LiveEdge, *, unsafe: bool) -> tuple[dict[Call, Expectation], list[Finding]]:
    """Return the call of each assertion that can be sent, and a finding for each that the routes contradict."""
    verdicts, chosen, findings = edge.intended.verdicts, {}, []
    for expectation in edge.plan.expectations if edge.plan else ():
        name = f"{expectation.method} {expectation.url}"
        try:
            request = expectations.request_of(expectation)
        except ValueError as problem:
            message = f"{name} cannot be requested: {problem}"
            findings.append(error(Code.EXPECTATION_FAILED, message, ASSERTION_FIX, expectation.place))
            continue
        if edge.team and not any(hostnames.covers(host, request.host) for host in edge.team.hosts):
            continue
        predicted, call = route_request(verdicts, request, losers=False), calls.predict(verdicts, request)
        if not edge.can_predict(predicted):
            edge.snapshot.skip(f"the assertion on {name}", "these credentials may not read its routes")
        elif wish := expectations.unmet(expectation, predicted):
            message = f"{name} should {wish}, but by the routes in the cluster it {predicted}"
            findings.append(error(Code.EXPECTATION_FAILED, message, ASSERTION_FIX, expectation.place))
        elif call and (unsafe or call.is_safe):
            chosen[call] = expectation
        else:
            reason = "its method is not safe; --unsafe sends it" if call else "no listener takes it"
            edge.snapshot.skip(f"the assertion on {name}", reason)
    return chosen, findings


def derived(edge: LiveEdge, *, unsafe: bool) -> list[Call]:
    """Return the calls that reach every rule and host, and record the rules that get no request."""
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
    return list(chosen.values())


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
