"""Ends a command with 2 wherever Python or click would end it with 1, which means findings."""

import contextlib
import io
import itertools
import os
import sys
import traceback
from collections.abc import Iterator, Sequence

import click

from ..findings import CannotTell, Code, FindingsError, error, faults
from .output import STOP_FORMAT, print_findings


@contextlib.contextmanager
def guarded(arguments: Sequence[str]) -> Iterator[None]:
    """Report the findings that stop a command, and exit with their status. A fault is such a finding, with 2.

    A fault may come before the options are parsed, and then the format is taken from the bare `arguments`.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with faults.as_finding(click.ClickException, click.exceptions.Exit), _output_may_fail():
            yield
    except FindingsError as stop:
        wants_json = "--format=json" in arguments or ("--format", "json") in itertools.pairwise(arguments)
        output = click.get_current_context().meta.get(STOP_FORMAT, "json" if wants_json else "text")
        if output == "github" and any(finding.code is Code.INTERNAL_ERROR for finding in stop.findings):
            output = "text"  # A fault says nothing about the pull request.
        with _output_may_fail():
            print_findings(stop.findings, output, to_stderr=True)
        raise SystemExit(stop.exit_code) from None
    except KeyboardInterrupt:
        click.echo("\nAborted!", err=True)
        raise SystemExit(CannotTell.exit_code) from None


@contextlib.contextmanager
def _output_may_fail() -> Iterator[None]:
    try:
        yield
    except OSError as problem:
        if all(frame.f_code is not click.echo.__code__ for frame, _ in traceback.walk_tb(problem.__traceback__)):
            raise
        if not isinstance(problem, BrokenPipeError):  # A reader such as `head` leaves on purpose.
            message = f"cannot write the output: {problem.strerror}"
            with contextlib.suppress(OSError):
                click.echo(error(Code.UNWRITABLE_FILE, message, "Check the disk, or send it elsewhere."), err=True)
        # Python flushes both streams as it exits, and would fail again.
        nowhere = os.open(os.devnull, os.O_WRONLY)
        for stream in filter(None, (sys.stdout, sys.stderr)):
            os.dup2(nowhere, stream.fileno())
        raise SystemExit(CannotTell.exit_code) from None
