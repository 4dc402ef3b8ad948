"""Each subcommand is a module with `measure(folder, runs) -> list[Result]`."""

import functools
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import click

import bench

from . import check, repository, up, usage
from .timing import Result

_runs = functools.partial(click.option, "--runs", type=click.IntRange(1), show_default=True, help="Runs of each side.")


@click.group()
def main() -> None:
    """Time bordure and the plain tools in turns, on a bench of its own. Exit 1 if a target is missed."""


@main.command("check")
@_runs(default=5)
def check_command(runs: int) -> None:
    """check and explain, against a server-side dry run and an empty preview."""
    _report(check.measure, runs)


@main.command("repository")
@_runs(default=3)
def repository_command(runs: int) -> None:
    """check and explain on a GitOps repository, against bordure before it had a cache. Needs no bench."""
    _report(repository.measure, runs)


@main.command("up")
@_runs(default=3)
@click.argument("works", nargs=-1, type=click.Choice(list(up.WORKS)))
def up_command(runs: int, works: tuple[str, ...]) -> None:
    """pulumi up, against a script of kubectl, helm and curl. By default on every work."""
    os.environ["BORDURE_MIRROR"] = os.pathsep.join(map(str, bench.mirror()))
    _report(functools.partial(up.measure, names=works or list(up.WORKS)), runs)


def _report(measure: Callable[[Path, int], list[Result]], runs: int) -> None:
    with tempfile.TemporaryDirectory(prefix="bordure-benchmark-") as folder:
        results = measure(Path(folder), runs)
    click.echo(f"\nMedians of {runs} runs\n\n| Work | Measured | Against | Ratio | Target | |\n{'|---' * 6}|")
    for result in results:
        click.echo(result.as_row())
    if profiled := [result for result in results if result.cpu_seconds]:
        click.echo(f"\nProcessor seconds\n\n| Work | {' | '.join(usage.PARTS)} |\n{'|---' * (len(usage.PARTS) + 1)}|")
        for result in profiled:
            click.echo(f"| {result.work} | {' | '.join(f'{result.cpu_seconds[part]:.1f}' for part in usage.PARTS)} |")
    sys.exit(0 if all(result.holds for result in results) else 1)


if __name__ == "__main__":
    main()
