"""`bordure map`."""

import collections
from collections.abc import Iterator, Sequence
from typing import Any

import click

from ..commands import overview
from ..commands.overview import ShownHost
from ..diff import Action, picture
from ..findings import CannotTell, Code, Finding, FindingsError, Severity, error, some_of
from ..routing import assumed
from ..sources.inputs import require_readable
from . import map_page
from .explain import CAVEATS
from .inputs import Inputs, input_options
from .output import format_option, print_json, print_lines
from .running import connect

# Mermaid draws nothing at all beyond 500 arrows or 50,000 characters.
_MOST_ARROWS, _MOST_CHARACTERS = 500, 49_000


@click.command("map")
@input_options
@click.option("--context", metavar="NAME", help="Draw this cluster. With no stack and no file, the current one.")
@click.option("--team", metavar="NAME", help="Only this team's hosts. On a cluster, its own credentials are enough.")
@format_option("mermaid", "html")
def command(context: str | None, team: str | None, output: str, **given: Any) -> None:
    """What does the edge look like? Draws a stack, files or a cluster, as Mermaid or as one HTML page.

    \b
    Examples:
      bordure map --stack prod
      bordure map -f routes/ --format html > edge.html
      bordure map --context prod --team shop
    """
    inputs = Inputs(**given)
    if context and (inputs.stack or inputs.paths):
        raise click.UsageError("Draw either a cluster with --context, or --stack and -f.")
    title, hosts, notes = _declared(inputs) if inputs.stack or inputs.paths else _running(context, team)
    if not (chosen := [host for host in hosts if team in (None, *host.teams)]):
        raise CannotTell(_nothing_to_draw(hosts, team, notes))
    title = f"{title}, team {team}" if team else title
    if output == "json":
        print_json({"findings": [], "hosts": [host.as_json() for host in chosen], "notes": notes})
    elif output == "html":
        click.echo(map_page.page(title, chosen, notes))
    else:
        click.echo(flowchart(chosen))
        print_lines(notes, to_stderr=True)


def _declared(inputs: Inputs) -> tuple[str, list[ShownHost], list[str]]:
    (subject, *others), findings = inputs.subjects()
    require_readable(findings)
    if others:
        names = ", ".join(each.files.name for each in (subject, *others))
        raise click.UsageError(f"The input has the clusters {names}. Choose one with --cluster.")
    plan, verdicts = subject.plan, subject.verdicts
    if errors := [found for found in (plan.findings if plan else ()) if found.severity is Severity.ERROR]:
        raise FindingsError(*errors)  # What has an error is not in the plan, and would be missing from the picture.
    guesses = [*verdicts.assumptions, *(finding.message for finding in findings if finding.code in CAVEATS)]
    if verdicts.lone_routes and not (plan or verdicts.gateways):
        verdicts = assumed.judge_lone_routes(subject.objects, verdicts, subject.cilium)
        guesses.append(assumed.ASSUMPTION)
    hosts = overview.hosts(verdicts, subject.teams, is_secret=plan.stack.hides if plan else None)
    title = f"stack {inputs.stack}" if inputs.stack else some_of(inputs.paths, 3)
    return title, hosts, [*overview.not_served(verdicts), *(f"assumed: {guess}" for guess in guesses)]


def _running(context: str | None, team: str | None) -> tuple[str, list[ShownHost], list[str]]:
    edge = connect(None, context, team)
    hosts, unread = overview.of_cluster(edge), map(str, edge.snapshot.not_checked)
    notes = [*overview.not_served(edge.running.verdicts, edge.concerns), *(() if team else unread)]
    return f"cluster {edge.snapshot.cluster.context}", hosts, notes


def _nothing_to_draw(hosts: Sequence[ShownHost], team: str | None, notes: Sequence[str]) -> Finding:
    if team and hosts:
        known = some_of(sorted({name for host in hosts for name in host.teams}), 10) or "none"
        return error(Code.UNKNOWN_NAME, f"the team {team} has no host", f"Name one of those that have: {known}.")
    message = "\n".join(["there is no Gateway or route to draw", *notes])
    return error(Code.NOTHING_CHECKED, message, "Check the input, or the context and its credentials.")


def flowchart(hosts: Sequence[ShownHost]) -> str:
    names = collections.Counter(host.name for host in hosts)
    parts = [(f"team {host.team}" if host.team else "", _arrows(host, names[host.name] > 1)) for host in hosts]
    return picture.draw(parts, _MOST_ARROWS, _MOST_CHARACTERS, " hosts: see --team, or --format html")


def _arrows(host: ShownHost, names_gateway: bool) -> Iterator[picture.Arrow]:
    name = f"{host.title} on {host.gateway}" if names_gateway else host.title
    schemes = ", ".join(host.schemes)
    yield f"Gateway {host.gateway}", Action.CHANGED, f"{schemes}, only for {host.lock}" if host.lock else schemes, name
    for way in host.ways:
        label = ", ".join(filter(None, (host.condition(way), host.exception(way))))
        line = Action.CHANGED if way.is_reached else Action.REMOVED
        yield from ((name, line, f"{label} ({share})" if len(way.ends) > 1 else label, end) for end, share in way.ends)
