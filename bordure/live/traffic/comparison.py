"""Holds an answer against the prediction."""

import dataclasses

from ...findings import NOWHERE, Finding, Severity, error
from ...routing import Outcome
from ...routing.requests import same_url
from .. import answers, curl
from .pods import Pods
from .sending import Exchange

STALE = "stale-configuration"
_STALE_FIX = "The proxy serves other routes than these. `bordure audit` shows drift, and `bordure doctor` a stall."


def backends_seen(exchange: Exchange, pods: Pods) -> set[str]:
    expected = (backend.service for backend in exchange.call.predicted.backends if backend.weight)
    return pods.behind(exchange.attempt.request, exchange.reply, expected)


def mismatch(exchange: Exchange, pods: Pods) -> Finding | None:
    """How an answer that came differs from the prediction, if it does."""
    predicted, reply = exchange.call.predicted, exchange.reply
    if predicted.outcome is Outcome.FORWARD:
        return _not_forwarded(exchange) or _wrong_backend(exchange, pods)
    if exchange.call.is_grpc:  # The proxy's own answers to gRPC all have the status 200.
        is_right = answers.UPSTREAM_HEADER not in reply.headers
    else:
        is_right = reply.status == predicted.status and answers.UPSTREAM_HEADER not in reply.headers
    if is_right and predicted.location:
        is_right = same_url(reply.headers.get("location", ""), predicted.location)
    if is_right:
        return None
    return finding(exchange, STALE if exchange.call.is_marker else "unexpected-answer", summary(reply), _STALE_FIX)


def application_error(exchange: Exchange) -> Finding | None:
    """For an answer that is as predicted."""
    if exchange.call.predicted.outcome is not Outcome.FORWARD or exchange.reply.status < 500:
        return None
    what = f"the backend itself answers {exchange.reply.status}"
    found = finding(exchange, "application-error", what, "The edge did its part: see the application's log.")
    return dataclasses.replace(found, message=f"{exchange}: {what}", severity=Severity.WARNING)


def finding(exchange: Exchange, code: str, what: str, fix: str) -> Finding:
    predicted = exchange.call.predicted
    route, rule = predicted.route, predicted.rule
    source = f"rule {rule.index} of {route}" if route and rule else "the routes"
    message = f"{exchange}: {what}, but by {source} it {predicted}"
    place = route.place(rule) if route and rule else NOWHERE
    return error(code, message, fix, place if place.file else NOWHERE, route.key if route else exchange.attempt.host)


def summary(reply: curl.Reply) -> str:
    if not reply.status:
        return f"it gets no answer ({reply.error})"
    location = reply.headers.get("location")
    return f"it gets {reply.status}" + (f" to {location}" if location else "")


def _not_forwarded(exchange: Exchange) -> Finding | None:
    reply, rule = exchange.reply, exchange.call.predicted.rule
    if exchange.call.listener.is_passthrough or _is_forwarded(exchange):
        return None
    if reply.status < 500 and rule and any(entry.type == "ExternalAuth" for entry in rule.filters):
        return None
    what = f"the proxy itself answers {reply.headers.get('grpc-message') or reply.status}"
    if reply.status == 403:
        fix = "A network policy may deny the Gateway: admit it with fromEntities: [ingress]."
        return finding(exchange, "denied-by-policy", what, fix)
    if reply.status == 504:
        return finding(exchange, "backend-timeout", what, "See why the backend is slow, or raise the rule's timeout.")
    if reply.status in (502, 503) or reply.headers.get("grpc-status") == "14":
        return finding(exchange, "no-ready-backend", what, "Get a pod of its Service ready on that port.")
    return finding(exchange, "unexpected-answer", what, _STALE_FIX)


def _is_forwarded(exchange: Exchange) -> bool:
    headers = exchange.reply.headers
    if exchange.attempt.by_envoy and "grpc-status" in headers and answers.UPSTREAM_HEADER not in headers:
        return False
    return answers.is_from_backend(exchange.attempt, exchange.reply)


def _wrong_backend(exchange: Exchange, pods: Pods) -> Finding | None:
    seen = backends_seen(exchange, pods)
    if not seen or any(backend.weight and backend.service in seen for backend in exchange.call.predicted.backends):
        return None
    return finding(exchange, "wrong-backend", f"a pod of {' or '.join(sorted(seen))} answers", _STALE_FIX)
