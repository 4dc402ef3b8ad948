"""Checks whether the backends of a rule get the shares that their weights give them."""

import collections
import dataclasses
import math
from collections.abc import Mapping, Sequence

from ..findings import Code, Finding
from ..kube.objects import Json
from . import comparison
from .calls import Call
from .pods import Pods
from .sending import Exchange

_FALSE_ALARM = 1e-6
"""A right share is called wrong with at most this chance, on each side."""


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
        return comparison.finding(self.first, Code.WRONG_SPLIT, str(self), fix)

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
    seen = [comparison.backends_seen(exchange, pods) for exchange in exchanges]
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
