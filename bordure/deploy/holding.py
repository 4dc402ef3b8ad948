"""Holds a step of a rollout, and judges the new version by the proxy's counters all the while."""

import collections
import dataclasses
import math
import time
from collections.abc import Iterator, Mapping, Sequence

from ..cluster import tally
from ..cluster.tally import CLEAR, LIKELY, Tally
from ..cluster.waiting import pause, say, wait_for
from ..findings import Code, Finding, FindingsError, error
from ..health import counters
from ..plan.steps import Rollout
from ..probe import proofs
from ..probe.checks import Check
from .app_gate import AppGate
from .watch import Watch
from .weights import Move

_UNREADABLE_SECONDS = 20
"""How long users may stay on a step that cannot be judged, as while an Envoy restarts."""
_REPORT_SECONDS = 10
_TIMES_SLOWER = 3
_LEAST_FOR_MEDIAN = 10
_UNNOTICED_MILLISECONDS = 25
_FIX = "Fix the application, or the limits of the app's rollout."


@dataclasses.dataclass(frozen=True)
class Counted:
    """One backend's requests over some time, and those of them that the gate has sent."""

    every: Tally = dataclasses.field(default_factory=Tally)
    own: Tally = dataclasses.field(default_factory=Tally)

    @property
    def users(self) -> Tally:
        return self.every - self.own

    def __add__(self, other: "Counted") -> "Counted":
        return Counted(self.every + other.every, self.own + other.own)

    def __sub__(self, other: "Counted") -> "Counted":
        return Counted(self.every - other.every, self.own - other.own)

    def __str__(self) -> str:
        every, slowest = self.every, self.every.percentile(0.99)
        own = f" ({self.own.requests} of them the gate's own)" * bool(self.own.requests)
        latency = f", 99% within {slowest:g} ms" if slowest else ""
        return f"{every.requests} requests{own}, {every.errors} errors{latency}"


def breaches(limits: Rollout, new: Counted, old: Counted, old_so_far: Counted, chance: float) -> Iterator[Finding]:
    """Yield the limits that the new version has broken. `old` covers the same time as `new`."""
    # The gate's requests may all be fine while the users' are not, so each kind is also judged alone.
    for side in ("users", "every"):
        ours, same_time, so_far = (getattr(counted, side) for counted in (new, old, old_so_far))
        if ours.fails_more_than(max(same_time.rate, so_far.highest_rate) + limits.max_errors, chance):
            message = f"it fails {ours}, and the old version {same_time}; maxErrors is {limits.max_errors * 100:g}%"
            yield error(Code.USERS_GET_ERRORS, message, _FIX)
            break
    for side in ("users", "every") if limits.max_latency else ("users", "own"):
        ours, usual = getattr(new, side), getattr(old_so_far, side)
        if limits.max_latency:
            limit, share, name = limits.max_latency, 0.01, "maxLatency"
        else:
            median = usual.percentile(0.5) if usual.timed >= _LEAST_FOR_MEDIAN else None
            limit = max(_TIMES_SLOWER * (median or math.inf), _UNNOTICED_MILLISECONDS)
            share, name = 0.5, f"{_TIMES_SLOWER} times the old version's median"
        if tally.exceeds(slow := ours.slower_than(limit), ours.timed, share, chance):
            message = f"{slow} of {ours.timed} requests took more than {limit:g} ms, which is above {name}"
            yield error(Code.TOO_SLOW, message, _FIX)
            break


class Judge:
    """Judges the steps of one rollout. `checks` are the safe requests that reach each backend through a helper."""

    def __init__(self, gate: AppGate, limits: Rollout, moves: Sequence[Move], checks: Sequence[Check]) -> None:
        self._gate, self._limits = gate, limits
        self.new = {share.written.backend: share.service.backend for move in moves for share in move.gaining}
        """The names that users know the new backends by, by the names that the proxy counts them under."""
        self._old = {share.written.backend for move in moves for share in move.losing}
        self._checks = [check for check in checks if proofs.is_worth_repeating(check)]
        self._own: dict[str, Tally] = collections.defaultdict(Tally)
        pause(counters.FLUSH_SECONDS)  # The rehearsal's requests must not turn up in the first step's histograms.
        self._watch = wait_for(lambda: Watch(gate, [*self.new, *self._old]), _UNREADABLE_SECONDS)

    def hold(self, title: str) -> None:
        """Return once the step has lasted and passed. Raise FindingsError at the first clear breach."""
        limits, start, reported = self._limits, self._read(), time.monotonic()
        end = reported + limits.hold
        while True:
            pause(1)
            so_far = self._read()
            step = {backend: counted - start[backend] for backend, counted in so_far.items()}
            is_over = time.monotonic() >= end
            # A request that found no backend has no latency.
            lacking = [to for to in self.new if step[to].every.timed + step[to].every.errors < limits.min_requests]
            is_done = is_over and not lacking and self._of_old(so_far).every.requests >= limits.min_requests
            self._require_limits(title, step, so_far, LIKELY if is_done else CLEAR)
            if is_done or time.monotonic() >= reported + _REPORT_SECONDS:
                reported = time.monotonic()
                seen = "; ".join(f"{name}: {step[backend]}" for backend, name in self.new.items())
                say(f"{title}{' passed' * is_done}: {seen}. The old version: {self._of_old(step)}")
            if is_done:
                return
            if time.monotonic() > end + max(self._gate.timeout, 2 * counters.FLUSH_SECONDS):
                raise self._too_few(title, step, lacking)
            if is_over:
                for backend in self.new:
                    self._send([backend], limits.min_requests - step[backend].every.requests)
                # The old version gets as many of the gate's requests, so that like is compared with like.
                old, own = self._of_old(so_far), max(self._own[backend].requests for backend in self.new)
                self._send(list(self._old), max(limits.min_requests - old.every.requests, own - old.own.requests))

    def _read(self) -> dict[str, Counted]:
        read = wait_for(self._watch.read, _UNREADABLE_SECONDS)
        return {backend: Counted(read[backend], self._own[backend]) for backend in (*self.new, *self._old)}

    def _of_old(self, counted: Mapping[str, Counted]) -> Counted:
        return sum((counted[backend] for backend in self._old), Counted())

    def _require_limits(
        self, title: str, step: Mapping[str, Counted], so_far: Mapping[str, Counted], chance: float
    ) -> None:
        for backend, name in self.new.items():
            for span in (step, so_far):
                found = breaches(self._limits, span[backend], self._of_old(span), self._of_old(so_far), chance)
                if named := [dataclasses.replace(it, message=f"in {title}, {name}: {it.message}") for it in found]:
                    raise FindingsError(*named)

    def _send(self, backends: Sequence[str], count: int) -> None:
        gate, checks = self._gate, [check for check in self._checks if check.counted in backends]
        checks = [check for check in checks if not check.is_made_up] or checks
        if count > 0 and checks:
            once = [dataclasses.replace(check, repeats=1) for check in checks]
            for check, sent in gate.send(once, count).tallies.items():
                self._own[str(check.counted)] += sent
                if not sent.requests:  # An allow-list or a login keeps the gate out.
                    self._checks.remove(checks[once.index(check)])

    def _too_few(self, title: str, step: Mapping[str, Counted], lacking: Sequence[str]) -> FindingsError:
        name, got = (self.new[lacking[0]], step[lacking[0]]) if lacking else ("the old version", self._of_old(step))
        message = (
            f"in {title}, {name} got {got}, and the gate could add no more; minRequests is {self._limits.min_requests}"
        )
        fix = "Give the app a probe that reaches the backend, with credentials if it has a login. Or lower minRequests."
        return FindingsError(error(Code.TOO_FEW_REQUESTS, message, fix))
