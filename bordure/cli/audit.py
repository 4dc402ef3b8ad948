"""`bordure audit`."""

from pathlib import Path

import click

from ..cluster.snapshot import NotChecked, Snapshot
from ..commands.audit import audit_stack, team_routes
from ..commands.team_fixes import for_team
from ..findings import CannotTell, Finding, has_errors, in_order
from ..review import apply_ignores
from .inputs import stack_options
from .output import format_option, print_findings, tally
from .running import connect, context_option, plan_or_team, team_option

_OUTSIDE_A_CONTRACT = NotChecked("drift, exposure, rights and certificates", "--team audits only the team's routes")


@click.command("audit")
@stack_options(required=False)
@context_option
@team_option
@format_option()
def command(stack: str | None, folder: Path, context: str | None, team: str | None, output: str) -> None:
    """What drifted, and what is exposed around the Gateway? Only reads.

    Exits with 2 if something could not be checked, and still reports the rest.

    \b
    Examples:
      bordure audit --stack prod
      bordure audit --team shop
    """
    plan = plan_or_team(stack, folder, team)
    findings: list[Finding] = []
    snapshot: Snapshot | None = None
    gaps: list[NotChecked] = []
    try:
        snapshot = (edge := connect(plan, context, team)).snapshot
        if edge.team:
            findings += map(for_team, team_routes.check_contract(snapshot, edge.team))
        elif plan:
            findings += audit_stack(snapshot, plan)
    except CannotTell as stop:
        gaps.append(NotChecked("all that is not reported here", "the audit could not go on"))
        findings += stop.findings
    gaps[:0] = snapshot.not_checked if snapshot else ()
    findings = in_order(apply_ignores(plan, findings))
    listed = [*gaps, _OUTSIDE_A_CONTRACT] if team else gaps
    below = [*map(str, listed), tally(findings) + (f", {len(listed)} not checked" if listed else "")]
    print_findings(findings, output, below=below, notChecked=[gap.as_json() for gap in listed])
    raise SystemExit(2 if gaps else int(has_errors(findings)))
