"""Counts of a backend's requests, and whether they show beyond chance that it is worse than a limit."""

import collections
import dataclasses
import math
from collections.abc import Iterable, Sequence

CLEAR = 0.001
"""The chance of a false alarm that is accepted for a question that is asked again and again."""
LIKELY = 0.05
"""The chance that is accepted for a question that is asked once, at the end."""
_BOUNDS = (
    0.5,
    1,
    5,
    10,
    25,
    50,
    100,
    250,
    500,
    1000,
    2500,
    5000,
    10_000,
    30_000,
    60_000,
    300_000,
    600_000,
    1_800_000,
    3_600_000,
    math.inf,
)
"""The bounds of Envoy's histograms."""


@dataclasses.dataclass(frozen=True)
class Tally:
    requests: int = 0
    errors: int = 0
    within: collections.Counter[float] = dataclasses.field(default_factory=collections.Counter)
    """A histogram: how many requests were answered within each bound, in milliseconds. The last bound is infinite."""
    milliseconds: float = 0
    """The time that the requests of the histogram took together."""

    def __add__(self, other: "Tally") -> "Tally":
        counts = self.requests + other.requests, self.errors + other.errors
        return Tally(*counts, self.within + other.within, self.milliseconds + other.milliseconds)

    def __sub__(self, other: "Tally") -> "Tally":
        errors = max(self.errors - other.errors, 0)
        requests = max(self.requests - other.requests, errors)
        return Tally(requests, errors, self.within - other.within, max(self.milliseconds - other.milliseconds, 0))

    def since(self, earlier: "Tally") -> "Tally":
        """Return the growth of a proxy's counters. Where one has fallen, the proxy has started them again at zero."""
        was_reset = self.requests < earlier.requests or self.errors < earlier.errors or self.timed < earlier.timed
        return self if was_reset else self - earlier

    @property
    def timed(self) -> int:
        return self.within[math.inf]

    @property
    def rate(self) -> float:
        return self.errors / self.requests if self.requests else 0

    @property
    def highest_rate(self) -> float:
        """Return the highest true rate of errors that could well have given these counts: Wilson's upper bound."""
        spread = math.sqrt(self.errors * (1 - self.rate) + 1)
        return (self.errors + 2 + 2 * spread) / (self.requests + 4)

    def percentile(self, share: float) -> float | None:
        """Return the lowest bound within which this share of the requests was answered."""
        return min((bound for bound, count in self.within.items() if count >= share * self.timed), default=None)

    def slower_than(self, limit: float) -> int:
        """Count the requests that took longer. Those in the limit's own bucket count only if the mean shows it."""
        above = min((bound for bound in self.within if bound >= limit), default=math.inf)
        below = max((count for bound, count in self.within.items() if bound <= limit), default=0)
        is_typical = self.milliseconds > limit * self.timed and below < self.timed / 2
        return self.timed - (below if is_typical else self.within[above])

    def fails_more_than(self, rate: float, chance: float = CLEAR) -> bool:
        return exceeds(self.errors, self.requests, rate, chance)

    def __str__(self) -> str:
        return f"{self.errors} of {self.requests} requests"


def taking(times: Sequence[float]) -> Tally:
    """Return the histogram of requests that took these many milliseconds, as Envoy would count it."""
    within = collections.Counter[float]({bound: sum(time <= bound for time in times) for bound in _BOUNDS})
    return Tally(within=+within, milliseconds=sum(times))


def total(tallies: Iterable[Tally]) -> Tally:
    return sum(tallies, Tally())


def exceeds(count: int, among: int, rate: float, chance: float) -> bool:
    """Tell whether so high a count would come about with less than this chance, if its true rate were `rate`."""
    if count <= among * rate:
        return False
    if rate <= 0:
        return True
    # This is the tail of the binomial distribution, whose terms only shrink above the mean.
    ways = math.lgamma(among + 1) - math.lgamma(count + 1) - math.lgamma(among - count + 1)
    term, tail = math.exp(ways + count * math.log(rate) + (among - count) * math.log1p(-rate)), 0.0
    while term > chance * 1e-9:
        tail += term
        term *= (among - count) / (count + 1) * rate / (1 - rate)
        count += 1
    return tail < chance
