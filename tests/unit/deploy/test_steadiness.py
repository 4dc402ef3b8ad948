"""Which sequences of rounds let a backend pass."""

import itertools

import pytest

from bordure.cluster.tally import Tally
from bordure.cluster.waiting import Pending
from bordure.deploy import steadiness
from bordure.findings import Code, error
from bordure.probe.checks import Check
from bordure.probe.proofs import Round

FAILURE = error(Code.APPLICATION_ERROR, "it gets 500", "Fix it.")
ROUNDS = {"+": Round([], []), "-": Round([FAILURE], []), "~": Round([FAILURE], [FAILURE])}


def rounds_until_passed(script):
    """`+` is a clean round, `-` a failed one, and `~` one with both answers. Clean rounds follow for ever."""
    results, sent = itertools.chain(script, itertools.repeat("+")), []

    def send(samples):
        sent.append(samples)
        return ROUNDS[next(results)]

    steadiness.await_steady(send, timeout=3600)
    return sent


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)


@pytest.mark.parametrize(("script", "samples"), [("", 100), ("-----", 1000), ("--~", 1000), ("+-", 1100)])
def test_a_backend_that_gets_well(script, samples):
    assert sum(rounds_until_passed(script)) == samples


@pytest.mark.parametrize("script", ["~~", "+-+-", "~+++++++++-", "--+++-++-"])
def test_one_that_fails_now_and_then_gets_no_third_try(script):
    with pytest.raises(Pending, match="it gets 500"):
        rounds_until_passed(script)


@pytest.mark.parametrize(
    ("old", "new", "uneven", "is_tolerated"),
    [
        (10, 12, [FAILURE], True),
        (0, 1, [FAILURE], False),
        (10, 60, [FAILURE], False),
        (900, 200, [FAILURE], False),
        (10, 12, [], False),
    ],
    ids=["alike", "the old one is sound", "worse", "both are down", "one request never passes"],
)
def test_failures_in_a_thousand_that_the_old_version_excuses(old, new, uneven, is_tolerated):
    check, failures = Check(None, None, None), iter([old, new])
    tolerance = steadiness.Tolerance(lambda *_: Round([FAILURE], uneven, {check: Tally(1000, next(failures))}))
    tolerance.old = [check]
    assert tolerance.covers([check]) == is_tolerated
