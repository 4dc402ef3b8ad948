"""How every command prints findings and ends."""

import functools
import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import click

from ..findings import Finding, Severity, plain
from ..kube.objects import Json

SCHEMA_VERSION = 1
STOP_FORMAT = "bordure.stop-format"
"""The key in click's context of the format in which findings that stop the command are printed."""

Command = Callable[..., None]
Lines = Iterable[str]


def format_option(*extra: str) -> Callable[[Command], Command]:
    """Add `--format`, passed as `output`."""

    def remember(context: click.Context, option: click.Parameter, output: str) -> str:
        context.meta[STOP_FORMAT] = output
        return output

    choices = click.Choice(["text", "json", *extra])
    return click.option("--format", "output", type=choices, default="text", callback=remember)


def print_json(content: Json) -> None:
    click.echo(json.dumps({"schemaVersion": SCHEMA_VERSION, **content}))
    click.get_current_context().meta[STOP_FORMAT] = "text"  # A second object would not be valid JSON.


def print_findings(
    findings: Sequence[Finding], output: str, above: Lines = (), below: Lines = (), to_stderr: bool = False, **more: Any
) -> None:
    """Print the findings between the lines `above` and `below`, or as JSON with the further fields `more`."""
    if output == "json":
        print_json({"findings": [finding.as_json() for finding in findings], **more})
        return
    print_lines(above)
    for finding in findings:
        if output == "github":
            click.echo(_annotation(finding))
        else:
            click.echo(_coloured(finding), err=to_stderr)
    print_lines(below)


def print_lines(lines: Lines, *, to_stderr: bool = False) -> None:
    for line in lines:
        click.echo(plain(line), err=to_stderr)


def tally(findings: Sequence[Finding]) -> str:
    errors = sum(finding.severity is Severity.ERROR for finding in findings)
    return f"{counted(errors, 'error')}, {counted(len(findings) - errors, 'warning')}"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _coloured(finding: Finding) -> str:
    colour = "red" if finding.severity is Severity.ERROR else "yellow"
    return finding.as_text(functools.partial(click.style, fg=colour, bold=True))


def _annotation(finding: Finding) -> str:
    """Return the finding as a workflow command of GitHub Actions, escaped as GitHub's toolkit does it."""

    def data(text: str) -> str:
        return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")

    given = {"file": finding.place.file, "line": finding.place.line, "title": finding.code}
    properties = ",".join(
        f"{name}={data(str(value)).replace(':', '%3A').replace(',', '%2C')}" for name, value in given.items() if value
    )
    text = f"{finding.message}\nFix: {finding.fix}"
    return f"::{finding.severity} {properties}::{data(text)}"
