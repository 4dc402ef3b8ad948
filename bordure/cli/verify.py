"""`bordure verify`."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import click

from ..commands.verify import OldController, Options, Result, verify
from ..commands.verify.waiting import until_served
from ..findings import has_errors
from ..probe import answers
from .output import counted, format_option
from .running import checked_address, edge_opener, finish, running_options


def _ports(context: click.Context, option: click.Parameter, pairs: Sequence[str]) -> dict[int, int]:
    ports = {}
    for pair in pairs:
        found = re.fullmatch(r"([0-9]{1,5})=([0-9]{1,5})", pair)
        if not found or not 0 < int(found[2]) < 65536:
            raise click.BadParameter(f"write {pair!r} as two ports, such as 443=8443")
        ports[int(found[1])] = int(found[2])
    return ports


@click.command("verify")
@running_options
@click.option(
    "--wait",
    metavar="SECONDS",
    type=click.IntRange(0, 86_400),
    help="Try until the routes are accepted and answer as predicted, for at most this long.",
)
@click.option("--unsafe", is_flag=True, help="Also send POST, PUT, PATCH, DELETE and gRPC calls, with no content.")
@click.option(
    "--samples",
    type=click.IntRange(0, 10_000),
    default=Options.samples,
    show_default=True,
    help="Requests to each address for each rule that splits its traffic.",
)
@click.option(
    "--against",
    metavar="ADDRESS",
    callback=lambda context, option, given: given and checked_address(given),
    help="Send the same requests to this old controller, and list the differences.",
)
@click.option(
    "--against-port",
    "ports",
    metavar="PORT=PORT",
    multiple=True,
    callback=_ports,
    help="A listener's port, and the old controller's for it.",
)
@format_option()
def command(
    wait: int | None, unsafe: bool, samples: int, against: str | None, ports: dict[int, int], output: str, **given: Any
) -> None:
    """Does every rule behave as predicted? Sends real requests, and changes nothing.

    \b
    Examples:
      bordure verify --stack prod
      bordure verify --team shop -f routes/ -n shop --wait 120
      bordure verify --stack prod --against 192.0.2.80
    """
    if ports and not against:
        raise click.UsageError("--against-port needs --against.")
    look, options = edge_opener(**given), Options(unsafe, samples, OldController(against, ports) if against else None)
    if wait is None:
        edge, sender = look()
        result = verify(edge, sender, options)
    else:
        edge, result = until_served(look, options, wait)
    finish(
        edge,
        result.findings,
        output,
        _lines(result),
        has_sent=bool(result.checked or result.node_ports),
        requests=[checked.as_json() for checked in result.checked],
        splits=[split.as_json() for split in result.splits],
        nodePorts=list(result.node_ports),
    )


def _lines(result: Result) -> Iterator[str]:
    for checked in result.checked:
        exchange = checked.exchange
        if has_errors(checked.findings) or not exchange.call.is_gate_rule:
            source = f" from {' or '.join(checked.backends)}" if checked.backends else ""
            is_tunnel = exchange.reply.shook_hands and not exchange.is_answered and not checked.findings
            answer = "TLS passes through" if is_tunnel else answers.summary(exchange.reply)
            yield f"{'FAIL' if has_errors(checked.findings) else 'ok  '} {exchange}: {answer}{source}"
    for split in result.splits:
        if split.counts:
            yield f"{'FAIL' if split.finding else 'ok  '} {split.first}: {split}"
    yield from (f"ok   GET {url}: it answers" for url in result.node_ports)
    if dated := sum(checked.exchange.call.is_gate_rule and not checked.findings for checked in result.checked):
        yield f"ok   the proxy serves the route's current revision, in {counted(dated, 'check')}"
