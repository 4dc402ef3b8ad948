"""Waits until backends answer well, without letting one pass that fails only some of its requests."""

import time
from collections.abc import Callable

from ..cluster.waiting import Pending, require_none, say, wait_for
from ..findings import Code, Finding
from ..probe.proofs import Round

SAMPLES = 100
"""How many requests each backend gets. One that fails a tenth of its requests passes once in 37,000 runs."""
_CLEAN_ROUNDS = 10
"""How many rounds in a row must pass once a backend has failed a request."""
_SETTLING_SECONDS = 10
_BACKENDS_OWN = (Code.APPLICATION_ERROR, Code.WORSE_THAN_BEFORE, Code.UNEXPECTED_STATUS, Code.EXPECTATION_FAILED)


def await_steady(send: Callable[[int], Round], timeout: float, samples: int = SAMPLES) -> None:
    """Wait until the backends answer steadily. `send(n)` repeats the requests until each backend has had n.

    A backend that fails every request may still be starting, so it is waited for. One that fails only some gets one
    more try, after a pause in which old pods can leave. With more tries it would pass in the end, by luck.
    """
    rounds = 1 if samples else 0

    def wavering() -> list[Finding]:
        nonlocal rounds
        for number in range(rounds + 1):
            findings, uneven = send(samples if number else 0)
            intermittent = findings if number else uneven
            if intermittent or any(finding.code in _BACKENDS_OWN for finding in findings):
                rounds = _CLEAN_ROUNDS
            if any(finding.code in _BACKENDS_OWN for finding in intermittent):
                return findings
            require_none(findings)
        return []

    if not (findings := wait_for(wavering, timeout)):
        return
    if not timeout:
        raise Pending(*findings)
    say(f"waiting: only some requests fail, so there is one more try: {findings[0].message}")
    time.sleep(min(_SETTLING_SECONDS, timeout / 2))
    wait_for(lambda: require_none(wavering()), 0)
