"""`bordure doctor`."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import click

from ..diagnosis.walk import Diagnosis, LinkState, diagnose
from ..health import cluster_dns
from ..routing import Request
from .explain import Headers, gateway_option, header_option
from .output import format_option
from .running import finish, open_edge, running_options


@click.command("doctor")
@click.argument("url", required=False)
@header_option
@gateway_option
@running_options
@format_option()
def command(url: str | None, headers: Headers, gateway: str | None, output: str, **given: Any) -> None:
    """Why does this not answer? Names the first broken link on the way to URL, or to every host.

    Needs no stack, and changes nothing.

    \b
    Examples:
      bordure doctor https://shop.example.org/api/cart
      bordure doctor --stack prod
      bordure doctor --team shop
    """
    if url is None and (headers or gateway):
        raise click.UsageError("--header and --gateway need a URL.")
    try:
        request = Request.from_url(url if "://" in url else f"https://{url}", "GET", headers, gateway) if url else None
    except ValueError as problem:
        raise click.BadParameter(str(problem), param_hint="URL") from None
    edge, sender = open_edge(**given)
    diagnoses = diagnose(edge, sender, request)
    lines = _links(diagnoses[0]) if request else _hosts(diagnoses)
    findings = list(itertools.chain.from_iterable(diagnosis.findings for diagnosis in diagnoses))
    findings += cluster_dns.check(edge.snapshot)
    has_sent = any(diagnosis.exchanges for diagnosis in diagnoses)
    finish(edge, findings, output, lines, has_sent=has_sent, paths=[diagnosis.as_json() for diagnosis in diagnoses])


def _links(diagnosis: Diagnosis) -> Iterator[str]:
    yield _title(diagnosis)
    for link, state in diagnosis.links.items():
        if state is not LinkState.NOT_REACHED:
            yield f"  {link:<16}{state.upper() if state in (LinkState.BROKEN, LinkState.STOPS_CHANGES) else state}"


def _hosts(diagnoses: Sequence[Diagnosis]) -> Iterator[str]:
    for diagnosis in diagnoses:
        unchecked = sum(state is LinkState.NOT_CHECKED for state in diagnosis.links.values())
        verdict = "answers" if diagnosis.exchanges else "not checked"
        if diagnosis.broken_link:
            verdict = f"BROKEN at {diagnosis.broken_link}"
        elif unchecked and diagnosis.exchanges:
            verdict += f"; {unchecked} of its links were not checked"
        if diagnosis.changes_stop_at:
            verdict += f"; CHANGES STOP at {diagnosis.changes_stop_at}"
        yield f"{_title(diagnosis)}: {verdict}"


def _title(diagnosis: Diagnosis) -> str:
    target = diagnosis.target
    return target.url + (f" on {target.gateway.manifest}" if target.gateway else "")
