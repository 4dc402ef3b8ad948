"""Retries until something holds, and says meanwhile what it waits for."""

import contextvars
import functools
import sys
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from ..findings import CannotTell, Code, Finding, FindingsError, error
from .api import Unreachable

T = TypeVar("T")

_MOST_SHOWN = 10
_QUIET_SECONDS = 10
"""A wait says nothing for this long, at first and after each line. Most obstacles pass sooner, and are no fault."""

progress: contextvars.ContextVar[Callable[[str], None]] = contextvars.ContextVar("progress")
"""The function that takes this thread's lines of progress, in place of stderr."""


cancelled: contextvars.ContextVar[threading.Event | None] = contextvars.ContextVar("cancelled", default=None)
"""An event that is set once nobody waits for this thread's result, so that the thread cleans up and ends."""


class Pending(FindingsError):
    """A condition does not hold yet, and waiting may cure it. Any other FindingsError ends a wait at once."""


def say(line: str) -> None:
    progress.get(functools.partial(print, file=sys.stderr, flush=True))(line)


def require_none(obstacles: Iterable[Finding | None]) -> None:
    if found := list(filter(None, obstacles)):
        raise Pending(*found)


def pause(seconds: float) -> None:
    """Sleep, but raise at once if the run is ending."""
    if (cancelled.get() or threading.Event()).wait(seconds):
        raise CannotTell(error(Code.RUN_KILLED, "the run ended before this step did", "Run it again.")) from None


def wait_for(attempt: Callable[[], T], timeout: float) -> T:
    """Repeat `attempt` until it raises no Pending, and return its result. When the time is up, raise the last."""
    start, said, said_at = time.monotonic(), None, 0.0
    while True:
        try:
            return attempt()
        except (Pending, Unreachable) as pending:
            pause(0)
            waited = time.monotonic() - start
            if waited >= timeout:
                say(f"gave up after {timeout:g} s")
                raise Pending(*_one_of_each_kind_first(pending.findings)[:_MOST_SHOWN]) from None
            if (reason := pending.findings[0].message) != said and waited >= said_at + _QUIET_SECONDS:
                said, said_at = reason, waited
                say(f"waiting: {reason}")
            time.sleep(min(0.1 + waited / 30, 2))


def _one_of_each_kind_first(findings: Sequence[Finding]) -> list[Finding]:
    firsts = {finding.code: finding for finding in reversed(findings)}
    return sorted(dict.fromkeys(findings), key=lambda finding: firsts[finding.code] is not finding)
