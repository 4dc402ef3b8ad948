"""Compares answers with the prediction: each one's status and backend, and the shares of a rule's backends."""

import collections
import dataclasses
import math
from collections.abc import Mapping, Sequence

from ..findings import NOWHERE, Code, Finding, error
from ..kube.objects import Json
from ..routing import Outcome
from . import answers, failures
from .calls import Call
from .pods import Pods
from .sending import Exchange

_FALSE_ALARM = 1e-6
"""A right share is called wrong with at most this chance, on each side."""


def backends_seen(exchange: Exchange, pods: Pods) -> set[str]:
    expected = (backend.service for backend in exchange.call.predicted.backends if backend.weight)
    return pods.behind(exchange.attempt.transfer, exchange.reply, expected)


def mismatch(exchange: Exchange, pods: Pods) -> Finding | None:
    """Return how a received answer differs from the prediction, or None if it does not."""
    call = exchange.call
    if found := answers.mismatch(exchange.attempt, exchange.reply, call.expected):
        is_stale = call.is_gate_rule and found.code is Code.UNEXPECTED_ANSWER
        return _finding(exchange, *found._replace(code=Code.STALE_CONFIGURATION) if is_stale else found)
    return _wrong_backend(exchange, pods) if call.predicted.outcome is Outcome.FORWARD else None


def application_error(exchange: Exchange) -> Finding | None:
    """Return a finding if the request was routed as predicted, and the backend itself answered with an error."""
    call, failed = exchange.call, failures.server_error(exchange.attempt.transfer, exchange.reply)
    if not failed or call.predicted.outcome is not Outcome.FORWARD or call.listener.protocol == "TCP":
        return None
    what = f"the backend itself answers {failed}"
    found = _finding(exchange, Code.APPLICATION_ERROR, what, "The edge did its part: see the application's log.")
    return dataclasses.replace(found, message=f"{exchange}: {what}")


def _finding(exchange: Exchange, code: Code, what: str, fix: str) -> Finding:
    predicted = exchange.call.predicted
    route, rule = predicted.route, predicted.rule
    source = f"rule {rule.index} of {route}" if route and rule else "the routes"
    message = f"{exchange}: {what}, but by {source} it {predicted}"
    place = route.place(rule) if route and rule else NOWHERE
    subject = route.key if route else exchange.call.request.host
    return error(code, message, fix, place if place.file else NOWHERE, subject)


def _wrong_backend(exchange: Exchange, pods: Pods) -> Finding | None:
    seen = backends_seen(exchange, pods)
    if not seen or any(backend.weight and backend.service in seen for backend in exchange.call.predicted.backends):
        return None
    return _finding(exchange, Code.WRONG_BACKEND, f"a pod of {' or '.join(sorted(seen))} answers", answers.STALE_FIX)


@dataclasses.dataclass(frozen=True)
class Split:
    first: Exchange
    counts: Mapping[str, int] | None
    """The number of answers from each Service, or None unless every answer showed its Service."""

    @property
    def finding(self) -> Finding | None:
        expected = shares(self.first.call)
        if self.counts is None or is_plausible(self.counts, expected):
            return None
        fix = "The proxy serves other weights than these. `bordure audit` shows drift, and `bordure doctor` a stall."
        return _finding(self.first, Code.WRONG_SPLIT, str(self), fix)

    def as_json(self) -> Json:
        call = self.first.call
        return {
            "url": call.request.url,
            "address": self.first.attempt.transfer.endpoint,
            "route": call.predicted.route.key if call.predicted.route else None,
            "rule": call.predicted.rule.index if call.predicted.rule else None,
            "expected": shares(call),
            "counts": self.counts,
        }

    def __str__(self) -> str:
        counts = self.counts or {}
        parts = (f"{counts.get(service, 0)} from {service}" for service in shares(self.first.call))
        return f"of {sum(counts.values())} answers, {', '.join(parts)}"


def shares(call: Call) -> dict[str, float]:
    """Return each Service's share of the requests. Ports are added up, since an answer does not show the port."""
    weights: dict[str, int] = collections.defaultdict(int)
    for backend in call.predicted.backends:
        if backend.weight:
            weights[backend.service] += backend.weight
    return {service: weight / sum(weights.values()) for service, weight in weights.items()}


def measure(exchanges: Sequence[Exchange], pods: Pods) -> Split:
    """Count which Service answered each of these exchanges, which repeat one call at one address."""
    seen = [backends_seen(exchange, pods) for exchange in exchanges]
    is_shown = all(len(services) == 1 for services in seen)
    return Split(exchanges[0], collections.Counter(services.pop() for services in seen) if is_shown else None)


def is_plausible(counts: Mapping[str, int], expected: Mapping[str, float]) -> bool:
    """Tell whether chance explains these counts, by an exact binomial test for each Service."""
    total = sum(counts.values())
    for service, share in expected.items():
        chances, count = [_chance(hits, total, share) for hits in range(total + 1)], counts.get(service, 0)
        if min(sum(chances[: count + 1]), sum(chances[count:])) < _FALSE_ALARM:
            return False
    return True


def _chance(hits: int, total: int, share: float) -> float:
    ways = math.lgamma(total + 1) - math.lgamma(hits + 1) - math.lgamma(total - hits + 1)
    return math.exp(ways + hits * math.log(share) + (total - hits) * math.log1p(-share))
