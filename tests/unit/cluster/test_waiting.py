"""What a wait says meanwhile, by a made-up clock."""

import contextvars
import itertools
import types

from bordure.cluster import waiting
from bordure.findings import Code, error


def lines_of_a_wait(monkeypatch, seconds):
    """Each second has another obstacle."""
    clock, said = itertools.count(), []
    monkeypatch.setattr(waiting, "time", types.SimpleNamespace(monotonic=clock.__next__, sleep=lambda _: None))
    obstacles = (error(Code.NO_ANSWER, f"second {second}", "Wait.") for second in range(1, seconds))

    def wait():
        waiting.progress.set(said.append)
        waiting.wait_for(lambda: waiting.require_none([next(obstacles, None)]), 300)

    contextvars.copy_context().run(wait)
    return said


def test_a_short_wait_is_silent_and_a_long_one_speaks_every_ten_seconds(monkeypatch):
    assert lines_of_a_wait(monkeypatch, 9) == []
    assert lines_of_a_wait(monkeypatch, 25) == ["waiting: second 10", "waiting: second 20"]
