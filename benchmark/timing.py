"""Runs commands in turns, so that a change in the machine's load hits every side alike."""

import dataclasses
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from bench import Bench, BenchError

from .usage import watching

# pip compiles what it installs, while a checkout is compiled by the warm-up.
_AS_INSTALLED = {"PYTHONDONTWRITEBYTECODE": None}


@dataclasses.dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float
    """The peak resident memory of the largest process."""
    own_megabytes: float
    cpu_seconds: Mapping[str, float]
    output: str = ""

    def __str__(self) -> str:
        parts = ", ".join(f"{part} {seconds:.1f}" for part, seconds in self.cpu_seconds.items() if seconds)
        return f"{self.seconds:.2f} s (processor: {parts})"


@dataclasses.dataclass(frozen=True)
class Result:
    work: str
    measured: float
    against: float
    target: float
    """The highest ratio that is acceptable."""
    unit: str = "s"
    cpu_seconds: Mapping[str, float] = dataclasses.field(default_factory=dict)
    """Of the measured side, by part."""

    @property
    def holds(self) -> bool:
        return self.measured <= self.against * self.target

    def as_row(self) -> str:
        amounts = (
            f"{amount:{',.0f' if amount >= 100 else '.3g'}} {self.unit}" for amount in (self.measured, self.against)
        )
        ratios = f"{self.measured / self.against:.2f}", f"at most {self.target:g}"
        return f"| {' | '.join([self.work, *amounts, *ratios, 'met' if self.holds else 'MISSED'])} |"


def timed(bench: Bench, *argv: str | Path, cwd: Path | None = None) -> Callable[[], Cost]:
    """A command inside the bench. It must succeed, or its time would mean nothing."""

    def run() -> Cost:
        with tempfile.TemporaryFile("w+") as output:
            start = time.perf_counter()
            process = bench.popen(
                *argv, cwd=cwd, env=_AS_INSTALLED, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
            with watching(process.pid) as usage:
                _, status, totals = os.wait4(process.pid, 0)
                seconds = time.perf_counter() - start
            output.seek(0)
            said = output.read()
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise BenchError(f"{argv} exited with {process.returncode}:\n{said[-4000:]}")
        return Cost(seconds, totals.ru_maxrss * 1024 / 1e6, usage.own_megabytes, usage.cpu_seconds(), said)

    return run


def in_turns(sides: Mapping[str, Callable[[], Cost]], runs: int) -> dict[str, Cost]:
    """Each side's summary, after one round that only warms the caches."""
    costs: dict[str, list[Cost]] = {name: [] for name in sides}
    for round_ in range(runs + 1):
        for name, side in sides.items():
            costs[name].append(side())
            label = f"run {round_}" if round_ else "warm-up"
            print(f"{label}: {name}: {costs[name][-1]}", file=sys.stderr)
    return {name: summary(costs[name][1:]) for name in sides}


def summary(costs: Sequence[Cost]) -> Cost:
    """The median times and the highest memory."""
    return Cost(
        statistics.median(cost.seconds for cost in costs),
        max(cost.megabytes for cost in costs),
        max(cost.own_megabytes for cost in costs),
        {part: statistics.median(cost.cpu_seconds[part] for cost in costs) for part in costs[0].cpu_seconds},
    )
