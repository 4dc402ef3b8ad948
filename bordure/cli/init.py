"""`bordure init`."""

import contextlib
import dataclasses
import json
import shlex
import string
import tempfile
import textwrap
from pathlib import Path

import click
import yaml

from ..controllers.cilium import versions
from ..findings import CannotTell, Finding, FindingsError, Severity, has_errors
from . import project
from .inputs import read_plan
from .output import format_option, print_findings

_UNREAD = """\
bordure:cluster:
  context: {context}  # Of your kubeconfig. The current one is never used.
  # apiServer: HOST:PORT  # Needed on all but kubeadm and kind.
bordure:cilium:
  version: "{cilium}"
  # podCidr: 172.20.0.0/16  # If your own network is in 10.0.0.0/8.
  # install: false  # If someone else installs Cilium.
"""


@click.command("init")
@click.argument("folder", metavar="[DIR]", default=".", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--stack", "-s", metavar="NAME", default="dev", show_default=True, callback=project.stack_name, help="Its name."
)
@click.option(
    "--context", metavar="NAME", callback=project.one_line, help="Read this cluster, and suit the stack to it."
)
@click.option(
    "--host", metavar="NAME", default="web.example.test", show_default=True, callback=project.hostname, help="A host."
)
@project.source_option
@format_option()
def command(folder: Path, stack: str, context: str | None, host: str, source: str | None, output: str) -> None:
    """Start a project with one stack, in DIR or here, or add a stack to the project there. Overwrites nothing.

    With --context, it reads that cluster and writes nothing to it. It exits with 1 if `pulumi up` would stop there,
    and says what to change first.

    \b
    Examples:
      bordure init
      bordure init edge --stack prod --context my-cluster --host shop.example.org
      bordure init edge --stack staging
    """
    findings: list[Finding] = []
    unread_platform = _UNREAD.format(context=json.dumps(context or stack, ensure_ascii=False), cilium=versions.CILIUM)
    text = _stack_text(unread_platform, host)
    try:
        text, findings = _for_cluster(context, stack, host) if context else (text, findings)
    except CannotTell as unread:  # The context may be that of a cluster which is yet to be made.
        message = f"the stack is the default one, since the cluster was not read: {unread.first_problem}"
        findings = [dataclasses.replace(unread.findings[0], severity=Severity.WARNING, message=message)]
    files, notes, is_new = {f"Pulumi.{stack}.yaml": text}, list[str](), not project.exists(folder)
    if is_new:
        files, notes = project.around(files, folder, source)
    elif source:
        notes.append("--source is not used, since the project is there already. Change its requirements by hand.")
    project.write_all({folder / name: text for name, text in files.items()})
    steps = [] if folder == Path() else [f"cd {shlex.quote(str(folder))}"]
    steps += [f"bordure check --stack {stack}", *["pulumi install"] * is_new, f"pulumi stack init {stack}", "pulumi up"]
    lines = [*(f"wrote {folder / name}" for name in files), *(f"note: {note}" for note in notes)]
    first = "Fix the errors above, and read" if has_errors(findings) else "Read"
    lines += ["", f"{first} Pulumi.{stack}.yaml, then:", *(f"  {step}" for step in steps)]
    print_findings(findings, output, below=lines, files=list(files), notes=notes)
    if has_errors(findings):
        raise SystemExit(FindingsError.exit_code)


def _for_cluster(context: str, stack: str, host: str) -> tuple[str, list[Finding]]:
    """Return the text of a stack that suits this cluster, and the findings that `up` would report for it."""
    from ..cluster.api import ApiClient  # Slow to import, and needed only here.
    from ..commands.survey import survey
    from ..deploy.preflight import preflight
    from ..deploy.state import State

    found = survey(cluster := ApiClient(context))
    config = {f"bordure:{key}": value for key, value in found.sections.items()}
    sections = yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
    text = _stack_text(f"# Read from the cluster, which runs {found.distribution}.\n{sections}", host)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        Path(f"Pulumi.{stack}.yaml").write_text(text, encoding="utf-8")
        plan = read_plan(stack, Path())
        return text, list(plan.findings) or preflight(cluster, plan, State({}))


def _stack_text(platform: str, host: str) -> str:
    indented = textwrap.indent(platform.rstrip(), "  ")
    return string.Template(project.template("stack.yaml")).substitute(platform=indented, host=json.dumps(host))
