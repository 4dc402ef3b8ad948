"""How a command reaches the running edge, and on whose behalf."""

import dataclasses
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from ..cluster.api import ApiClient
from ..cluster.edge import LiveEdge
from ..cluster.lookup import read_contract, with_selected
from ..cluster.snapshot import FORBIDDEN, Snapshot
from ..commands.team_fixes import for_team
from ..findings import CannotTell, Code, Finding, error, has_errors
from ..kube.addresses import is_ip
from ..plan.model import Plan
from ..probe import curl, curl_pod
from ..probe.sending import Sender
from ..review import apply_ignores
from .inputs import FileOptions, files_options, options, read_plan, stack_options, whole_plan
from .output import Lines, print_findings, tally

context_option = click.option(
    "--context", metavar="NAME", help="The kubeconfig context. Default: the stack's, else the current one."
)
team_option = click.option(
    "--team",
    metavar="NAME",
    help="Take hosts, addresses and CA from this team's contract. A team's own credentials are enough.",
)


def connect(plan: Plan | None, context: str | None, team: str | None, namespaces: Sequence[str] = ()) -> LiveEdge:
    """Connect to the running edge. `namespaces` are further ones to try if the credentials cannot list them all."""
    cluster = ApiClient(context or (plan.config.cluster.context if plan else None))
    if team:
        terms, client = read_contract(cluster, team)
        terms = with_selected(cluster, terms, namespaces)
        return LiveEdge(Snapshot(cluster, (*terms.namespaces, *namespaces)), terms.listeners, client, plan, terms)
    if plan:
        planned = [manifest.namespace for manifest in plan.objects if manifest.namespace]
        return LiveEdge(Snapshot(cluster, (*planned, *namespaces)), plan.listeners, plan.client, plan)
    return LiveEdge(Snapshot(cluster, namespaces))


def plan_or_team(stack: str | None, folder: Path, team: str | None) -> Plan | None:
    if not stack and not team:
        raise click.UsageError("Give --stack NAME, or --team NAME.")
    return whole_plan(stack, folder, CannotTell) if stack else None


def open_edge(**given: Any) -> tuple[LiveEdge, Sender]:
    """Connect to the edge that `running_options` name, and return it with a sender of requests."""
    return edge_opener(**given)()


def edge_opener(
    stack: str | None, context: str | None, team: str | None, addresses: Sequence[str], cacert: Path | None, **more: Any
) -> Callable[[], tuple[LiveEdge, Sender]]:
    """Read the input once, and return a function that takes a fresh look at the edge."""
    reading = FileOptions(**more)
    plan = read_plan(stack, reading.folder) if stack else None
    given, unreadable = reading.read_one()
    if has_errors(problems := [*(plan.findings if plan else ()), *unreadable]):
        raise CannotTell(*problems)
    namespaces = list(filter(None, (reading.namespace, *(manifest.namespace for manifest in given.objects))))
    roots = cacert.read_text(errors="replace") if cacert else None

    def look() -> tuple[LiveEdge, Sender]:
        edge = connect(plan, context, team, namespaces)
        edge = dataclasses.replace(edge, files=given.objects, addresses=tuple(addresses), roots=roots)
        # A team may not start a pod.
        run = curl_pod.runner(edge.snapshot.cluster, plan.step_options) if plan and not team else curl.run_here
        return edge, Sender(edge, run)

    return look


def checked_address(address: str) -> str:
    if is_ip(address.strip("[]")):
        return address.strip("[]")
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9.-]*", address):
        raise click.BadParameter(f"{address!r} is not an IP address or a host name; leave out scheme and port")
    return address


running_options = options(
    stack_options(required=False),
    files_options("Routes that should be there."),
    click.option("--namespace", "-n", help="For files that name none, and for credentials that read only it."),
    context_option,
    team_option,
    click.option(
        "--address",
        "addresses",
        metavar="ADDRESS",
        multiple=True,
        type=checked_address,
        help="Connect here, not to the Gateway's own addresses.",
    ),
    click.option(
        "--cacert",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="Verify every host against these roots.",
    ),
)


def finish(edge: LiveEdge, findings: Sequence[Finding], output: str, lines: Lines, has_sent: bool, **more: Any) -> None:
    """Print the findings and what was not checked, and exit. With no error and no request sent, the status is 2."""
    kept, gaps = list(dict.fromkeys(apply_ignores(edge.plan, findings))), edge.snapshot.not_checked
    kept = list(map(for_team, kept)) if edge.team else kept
    is_known = has_sent or has_errors(kept)
    if not is_known:
        message = "there is no Gateway or route here that a request could be sent to"
        fix = "Check the context and the input. With only a team's credentials, give --team NAME."
        kept.append(error(Code.NOTHING_CHECKED, message, fix))
    above = list(lines)
    if forbidden := [gap.what for gap in gaps if gap.reason == FORBIDDEN]:
        above.append(f"not checked: these credentials may not read {'; '.join(forbidden)}")
    above += (str(gap) for gap in gaps if gap.reason != FORBIDDEN)
    print_findings(kept, output, above, below=[tally(kept)], notChecked=[gap.as_json() for gap in gaps], **more)
    raise SystemExit(int(has_errors(kept)) if is_known else CannotTell.exit_code)
