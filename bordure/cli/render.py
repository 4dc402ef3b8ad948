"""`bordure render`."""

import textwrap
from pathlib import Path

import click

from ..findings import CannotTell, Code, FindingsError, error, has_errors
from ..kube import yamlfile
from ..kube.objects import Manifest
from ..plan.model import Plan
from ..review import assemble, review
from .inputs import read_plan, stack_options
from .output import format_option, print_findings, print_json


@click.command("render")
@stack_options(required=True)
@click.option("--team", metavar="NAME", help="Only what this team's own `check` needs.")
@format_option()
def command(stack: str, folder: Path, team: str | None, output: str) -> None:
    """Which objects and Helm values does a stack make? Needs no cluster.

    \b
    Examples:
      bordure render --stack prod
      bordure render --stack prod --team shop > team.yaml
    """
    plan = read_plan(stack, folder)
    findings = review(assemble(plan, (), plan.cilium_version))
    if has_errors(findings):
        raise FindingsError(*findings)
    objects = [manifest.body for manifest in (plan.objects if team is None else _team_objects(plan, team))]
    releases = plan.releases if team is None else []
    helm = {release.chart: {"version": release.version, "values": release.values} for release in releases}
    if output == "json":
        print_json({"objects": objects, "helm": helm, "findings": [found.as_json() for found in findings]})
        return
    print_findings(findings, output, to_stderr=True)
    if helm:  # The values are a comment, so that the output stays a file for `kubectl` and `check -f`.
        click.echo(textwrap.indent(yamlfile.dump([{"helm": helm}]), "# ", lambda _: True), nl=False)
    click.echo(yamlfile.dump(objects, explicit_start=True), nl=False)


def _team_objects(plan: Plan, name: str) -> list[Manifest]:
    if name not in plan.teams:
        fix = f"Name one of: {', '.join(plan.teams) or 'none is declared'}."
        raise CannotTell(error(Code.UNKNOWN_NAME, f"there is no team {name!r}", fix, plan.stack.place("teams")))
    return plan.for_team(name)
