"""`bordure status`."""

from collections.abc import Iterator, Sequence
from typing import Any

import click

from ..commands.status import HostStatus, status
from ..findings import some_of
from .output import format_option
from .running import finish, open_edge, running_options

_HEADINGS = ("HOST", "GATEWAY", "TEAM", "HEALTH", "REQ/S", "ERRORS", "CERTIFICATE", "PROTECTION", "BACKENDS")


@click.command("status")
@running_options
@click.option(
    "--seconds", type=click.IntRange(1, 600), default=3, show_default=True, help="How long requests are counted."
)
@format_option()
def command(seconds: int, output: str, **given: Any) -> None:
    """How is each host doing? Reads Envoy's own counters, so it needs no Prometheus, and changes nothing.

    \b
    Examples:
      bordure status --stack prod
      bordure status --team shop --seconds 30
    """
    edge, sender = open_edge(**given)
    rows, findings = status(edge, sender, seconds)
    has_sent = any(diagnosis.exchanges for row in rows for diagnosis in row.diagnoses)
    finish(edge, findings, output, _table(rows), has_sent=has_sent, hosts=[row.as_json() for row in rows])


def _table(rows: Sequence[HostStatus]) -> Iterator[str]:
    lines = [_HEADINGS, *map(_cells, rows)] if rows else []
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    yield from ("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
    if any(row.is_shared for row in rows):
        yield "* Envoy counts by backend, so this includes the other hosts that have the same backends."


def _cells(row: HostStatus) -> tuple[str, ...]:
    host, end, lock = row.host, row.certificate_end, row.host.lock
    rate = "-" if row.rate is None else f"{row.rate:.1f}{'*' * row.is_shared}"
    errors = "-" if row.errors is None else f"{row.errors:.1%}"
    asked = {"address": lock.clients, "login": lock.auth, "credentials": lock.credentials} if lock else {}
    is_partly = host.backends and any(way.access for way in host.ways)
    protection = ", ".join(filter(asked.get, asked)) or ("partly" if is_partly else "open" if host.backends else "-")
    known = host.title, host.gateway.rpartition("/")[2] or "-", host.team or "-", row.health
    return *known, rate, errors, f"{end:%Y-%m-%d}" if end else "-", protection, some_of(host.backends, 2) or "-"
