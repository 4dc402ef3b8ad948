"""Each subcommand is a module with `measure(folder, runs) -> list[Result]`."""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import click

from . import check
from .timing import Result

_RUNS = click.option("--runs", type=click.IntRange(1), default=5, show_default=True, help="Runs of each side.")


@click.group()
def main() -> None:
    """Time bordure and the plain tools in turns, on a bench of its own. Exit 1 if a target is missed."""


@main.command("check")
@_RUNS
def check_command(runs: int) -> None:
    """check and explain, against a server-side dry run and an empty preview."""
    _report(check.measure, runs)


def _report(measure: Callable[[Path, int], list[Result]], runs: int) -> None:
    with tempfile.TemporaryDirectory(prefix="bordure-benchmark-") as folder:
        results = measure(Path(folder), runs)
    click.echo(f"\nMedians of {runs} runs\n\n| Work | Measured | Against | Ratio | Target | |\n{'|---' * 6}|")
    for result in results:
        click.echo(result.as_row())
    sys.exit(0 if all(result.holds for result in results) else 1)


if __name__ == "__main__":
    main()
