"""What it costs to bring an edge up and to change it, against a script of kubectl, helm and curl."""

import collections
import contextlib
import dataclasses
import functools
import re
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from bench import Bench, BenchError
from bench.projects import copy_shipped
from bordure.cli.inputs import read_plan

from . import by_hand, fleet, projects
from .timing import Cost, Result, summary, timed

_MEGABYTES = 300
_UP = f"pulumi up --stack {projects.STACK} --yes --skip-preview --non-interactive"

Writer = Callable[[Path, int], None]


@dataclasses.dataclass(frozen=True)
class Run:
    title: str
    target: float
    weight: int = fleet.WEIGHT
    updates: frozenset[str] | None = None
    """The resources that Pulumi must update, and no others."""
    write: Writer | None = None
    """In place of its work's."""


@dataclasses.dataclass(frozen=True)
class Work:
    write: Writer
    runs: Sequence[Run]
    """One after the other, on one bench."""
    write_platform: Writer | None = None
    """The stack without its apps, where the teams apply their files with kubectl."""


_PODINFO = frozenset({"change/team/demo", "demo/podinfo", "gate/podinfo"})
_FLEET_APP = frozenset({"change/team/team-0", "team-0/team-0-app-0-1", "gate/team-0-0"})
WORKS = {
    "banc": Work(
        projects.write_banc,
        [
            Run("banc, from nothing", 1.25),
            Run("banc, nothing changed", 0.6, updates=frozenset()),
            Run("banc, one weight changed", 0.8, 50, _PODINFO),
            Run(
                "banc, a new backend until it is proven",
                1.0,
                updates=_PODINFO | {"demo/next"},
                write=functools.partial(projects.write_banc, new_backend=True),
            ),
        ],
    ),
    "25-hosts": Work(
        functools.partial(projects.write_fleet, teams=5, hosts=5),
        [
            Run("25 hosts and 100 routes in the stack, from nothing", 2),
            Run("the same 25 hosts, one route changed", 0.9, 50, _FLEET_APP),
        ],
    ),
    "100-hosts": Work(
        functools.partial(projects.write_fleet, teams=10),
        [
            Run("100 hosts and 400 routes in the stack, from nothing", 3.5),
            Run("the same, one route changed", 1.25, 50, _FLEET_APP),
        ],
    ),
    "500-hosts": Work(
        functools.partial(projects.write_fleet, teams=50),
        [Run("500 hosts in the stack and 2,000 routes of the teams, from nothing", 3)],
        functools.partial(projects.write_fleet, teams=50, with_apps=False),
    ),
}


def measure(folder: Path, rounds: int, names: Sequence[str]) -> list[Result]:
    list(_with_bordure(folder, WORKS["banc"]))  # Only warms the caches.
    return [result for name in names for result in _compare(folder, WORKS[name], rounds)]


def _compare(folder: Path, work: Work, rounds: int) -> Iterator[Result]:
    costs: dict[tuple[str, Run], list[Cost]] = collections.defaultdict(list)
    for round_ in range(1, rounds + 1):
        for name, side in {"script": _with_script, "bordure": _with_bordure}.items():
            for run, cost in zip(work.runs, side(folder, work), strict=True):
                print(f"run {round_}: {name}: {run.title}: {cost}", file=sys.stderr)
                costs[name, run].append(cost)
    for run in work.runs:
        ours, theirs = summary(costs["bordure", run]), summary(costs["script", run])
        yield Result(run.title, ours.seconds, theirs.seconds, run.target, cpu_seconds=ours.cpu_seconds)
        if work.write_platform:
            yield Result("the same, memory of bordure's processes", ours.own_megabytes, _MEGABYTES, 1, "MB")


def _with_script(folder: Path, work: Work) -> Iterator[Cost]:
    with _fresh(folder) as (bench, project):
        for run in work.runs:
            _write_for_script(project, work, run)
            yield timed(bench, "sh", "-ec", 'sh "$0"; sh "$1"', by_hand.PLATFORM, by_hand.ROUTES, cwd=project)()


def _with_bordure(folder: Path, work: Work) -> Iterator[Cost]:
    with _fresh(folder) as (bench, project):
        bench.run("pulumi", "stack", "init", projects.STACK, cwd=project)
        for run in work.runs:
            if work.write_platform:
                _write_for_script(project, work, run)
            (run.write or work.write_platform or work.write)(project, run.weight)
            command = f'{_UP}; sh "$0"' if work.write_platform else _UP
            cost = timed(bench, "sh", "-ec", command, by_hand.ROUTES, cwd=project)()
            if run.updates not in (None, set(re.findall(r"(\S+) (?:updated|created) \(", cost.output))):
                raise BenchError(f"{run.title}: Pulumi did other work than the script:\n{cost.output}")
            yield cost


def _write_for_script(project: Path, work: Work, run: Run) -> None:
    (run.write or work.write)(project, run.weight)
    by_hand.write(project, read_plan(projects.STACK, project), with_markers=not work.write_platform)


@contextlib.contextmanager
def _fresh(folder: Path) -> Iterator[tuple[Bench, Path]]:
    bench, project = Bench(folder / "bench"), folder / "project"
    shutil.rmtree(project, ignore_errors=True)
    copy_shipped(project)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            bench.up()
        yield bench, project
    finally:
        bench.down()
