"""`bordure doctor`."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import click

from ..diagnosis.walk import Diagnosis, LinkState, diagnose, with_dns
from ..health import cluster_dns
from ..routing import Request
from .explain import Headers, gateway_option, header_option
from .output import format_option
from .project import name_server
from .running import finish, open_edge, running_options


@click.command("doctor")
@click.argument("url", required=False)
@header_option
@gateway_option
@running_options
@click.option("--dns", is_flag=True, help="Also ask whether each name leads to the edge. Default: as gate.dns says.")
@click.option("--resolver", metavar="HOST:PORT", callback=name_server, help="Ask this name server. Implies --dns.")
@format_option()
def command(
    url: str | None, headers: Headers, gateway: str | None, dns: bool, resolver: str | None, output: str, **given: Any
) -> None:
    """Why does this not answer? Names the first broken link on the way to URL, or to every host.

    Needs no stack, and changes nothing.

    \b
    Examples:
      bordure doctor https://shop.example.org/api/cart
      bordure doctor --stack prod
      bordure doctor --team shop --dns
    """
    if url is None and (headers or gateway):
        raise click.UsageError("--header and --gateway need a URL.")
    try:
        request = Request.from_url(url if "://" in url else f"https://{url}", "GET", headers, gateway) if url else None
    except ValueError as problem:
        raise click.BadParameter(str(problem), param_hint="URL") from None
    edge, sender = open_edge(**given)
    diagnoses = diagnose(edge, sender, request)
    declared = edge.plan.config.gate.dns if edge.plan else None
    if asks_dns := bool(dns or resolver or declared):
        diagnoses = with_dns(edge, sender, diagnoses, resolver or (declared.resolver if declared else None))
    lines = list(_links(diagnoses[0]) if request else _hosts(diagnoses))
    lines += [] if asks_dns else ["DNS was not asked; --dns does that."]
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
