"""Checks the stack's `expect` assertions against the running edge."""

from collections.abc import Iterator

from ...cluster.edge import LiveEdge
from ...findings import Code, Finding, error
from ...kube import hostnames
from ...plan.model import Expectation
from ...probe import answers, calls
from ...probe.sending import Exchange
from ...routing import route_request
from ...rules import expectations
from .cases import Case

_FIX = "Change the routes, the application or the assertion."


def prepare(edge: LiveEdge, *, unsafe: bool) -> Iterator[Case | Finding]:
    """Yield a case for each assertion that can be sent, and a finding for each that the routes contradict."""
    verdicts = edge.intended.verdicts
    for expectation in edge.plan.expectations if edge.plan else ():
        name = f"{expectation.method} {expectation.url}"
        try:
            request = expectations.request_of(expectation)
        except ValueError as problem:
            yield error(Code.EXPECTATION_FAILED, f"{name} cannot be requested: {problem}", _FIX, expectation.place)
            continue
        if edge.team and not any(hostnames.covers(host, request.host) for host in edge.team.hosts):
            continue
        predicted, call = route_request(verdicts, request, losers=False), calls.predict(verdicts, request)
        if not edge.can_predict(predicted):
            edge.snapshot.skip(f"the assertion on {name}", "these credentials may not read its routes")
        elif wish := expectations.unmet(expectation, predicted):
            message = f"{name} should {wish}, but by the routes in the cluster it {predicted}"
            yield error(Code.EXPECTATION_FAILED, message, _FIX, expectation.place)
        elif call and (unsafe or call.is_safe):
            yield Case(call, expectation)
        else:
            reason = "its method is not safe; --unsafe sends it" if call else "no listener takes it"
            edge.snapshot.skip(f"the assertion on {name}", reason)


def failure(expectation: Expectation, exchange: Exchange) -> Finding | None:
    """Return an error if the status is not the asserted one. The prediction has covered backend and location."""
    if expectation.status in (None, exchange.reply.status):
        return None
    message = f"{exchange} should get {expectation.status}, but {answers.summary(exchange.reply)}"
    return error(Code.EXPECTATION_FAILED, message, _FIX, expectation.place)
