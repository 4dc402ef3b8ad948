"""Waits until backends answer well, without letting one pass that fails only some of its requests."""

import dataclasses
import time
from collections.abc import Callable, Sequence

from ..cluster import tally
from ..cluster.waiting import Pending, require_none, say, wait_for
from ..findings import Code, Finding
from ..probe.checks import Check
from ..probe.proofs import Round

SAMPLES = 100
"""How many requests each backend gets. One that fails a tenth of its requests passes once in 37,000 runs."""
_CLEAN_ROUNDS = 10
"""How many rounds in a row must pass once a backend has failed a request."""
_SETTLING_SECONDS = 10
_BACKENDS_OWN = (Code.APPLICATION_ERROR, Code.WORSE_THAN_BEFORE, Code.UNEXPECTED_STATUS, Code.EXPECTATION_FAILED)
_MOST_TOLERATED = 0.05
_UNSEEN_IN_REHEARSAL = 0.01
"""The rate of failures that a rehearsal's samples often miss."""


class Tolerance:
    """Lets a new version fail a few requests if the old one does too, or else a flaky app could never be changed."""

    def __init__(self, send: Callable[[Sequence[Check], int], Round], rate: float = 0) -> None:
        self._send, self.rate = send, rate
        self.old: Sequence[Check] = ()
        """The requests by which the old version can still be asked."""

    def measure(self) -> None:
        asked, self.old = self.old, ()
        if asked and (old := tally.total(self._send(asked, SAMPLES * _CLEAN_ROUNDS).tallies.values())).errors:
            self.rate = min(old.highest_rate, _MOST_TOLERATED)

    def accept_rehearsal(self) -> None:
        self.old, self.rate = (), self.rate or _UNSEEN_IN_REHEARSAL

    def covers(self, checks: Sequence[Check]) -> bool:
        self.measure()
        if not self.rate:
            return False
        # With a few repeats each, a request that always fails cannot hide among the others.
        repeated = [dataclasses.replace(check, repeats=max(check.repeats, 8)) for check in checks]
        findings, uneven, tallies = self._send(repeated, SAMPLES * _CLEAN_ROUNDS)
        together = tally.total(tallies.values())
        is_worse = any(counted.fails_more_than(self.rate) for counted in (*tallies.values(), together))
        if is_worse or any(finding not in uneven or finding.code not in _BACKENDS_OWN for finding in findings):
            return False
        say(f"{together} fail, which is no worse than before")
        return True


def await_steady(
    send: Callable[[int], Round], timeout: float, samples: int = SAMPLES, is_tolerated: Callable[[], bool] = bool
) -> None:
    """Wait until the backends answer steadily. `send(n)` repeats the requests until each backend has had n.

    A backend that fails every request may still be starting, so it is waited for. One that fails only some gets one
    more try, after a pause in which old pods can leave. With more tries it would pass in the end, by luck.
    """
    rounds = 1 if samples else 0

    def wavering() -> list[Finding]:
        nonlocal rounds
        for number in range(rounds + 1):
            findings, uneven, _ = send(samples if number else 0)
            intermittent = findings if number else uneven
            if intermittent or any(finding.code in _BACKENDS_OWN for finding in findings):
                rounds = _CLEAN_ROUNDS
            if any(finding.code in _BACKENDS_OWN for finding in intermittent):
                return findings
            require_none(findings)
        return []

    if not (findings := wait_for(wavering, timeout)) or is_tolerated():
        return
    if not timeout:
        raise Pending(*findings)
    say(f"waiting: only some requests fail, so there is one more try: {findings[0].message}")
    time.sleep(min(_SETTLING_SECONDS, timeout / 2))
    wait_for(lambda: require_none(wavering()), 0)
