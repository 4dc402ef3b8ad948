"""Compares an answer with the prediction."""

import dataclasses

from ..findings import NOWHERE, Code, Finding, error
from ..routing import Outcome
from . import answers, failures
from .pods import Pods
from .sending import Exchange


def backends_seen(exchange: Exchange, pods: Pods) -> set[str]:
    expected = (backend.service for backend in exchange.call.predicted.backends if backend.weight)
    return pods.behind(exchange.attempt.transfer, exchange.reply, expected)


def mismatch(exchange: Exchange, pods: Pods) -> Finding | None:
    """Return how a received answer differs from the prediction, or None if it does not."""
    call = exchange.call
    if found := answers.mismatch(exchange.attempt, exchange.reply, call.expected):
        is_stale = call.is_gate_rule and found.code is Code.UNEXPECTED_ANSWER
        return finding(exchange, *found._replace(code=Code.STALE_CONFIGURATION) if is_stale else found)
    return _wrong_backend(exchange, pods) if call.predicted.outcome is Outcome.FORWARD else None


def application_error(exchange: Exchange) -> Finding | None:
    """Return a finding if the request was routed as predicted, and the backend itself answered with an error."""
    call, failed = exchange.call, failures.server_error(exchange.attempt.transfer, exchange.reply)
    if not failed or call.predicted.outcome is not Outcome.FORWARD or call.listener.protocol == "TCP":
        return None
    what = f"the backend itself answers {failed}"
    found = finding(exchange, Code.APPLICATION_ERROR, what, "The edge did its part: see the application's log.")
    return dataclasses.replace(found, message=f"{exchange}: {what}")


def finding(exchange: Exchange, code: Code, what: str, fix: str) -> Finding:
    predicted = exchange.call.predicted
    route, rule = predicted.route, predicted.rule
    source = f"rule {rule.index} of {route}" if route and rule else "the routes"
    message = f"{exchange}: {what}, but by {source} it {predicted}"
    place = route.place(rule) if route and rule else NOWHERE
    return error(
        code, message, fix, place if place.file else NOWHERE, route.key if route else exchange.call.request.host
    )


def _wrong_backend(exchange: Exchange, pods: Pods) -> Finding | None:
    seen = backends_seen(exchange, pods)
    if not seen or any(backend.weight and backend.service in seen for backend in exchange.call.predicted.backends):
        return None
    return finding(exchange, Code.WRONG_BACKEND, f"a pod of {' or '.join(sorted(seen))} answers", answers.STALE_FIX)
