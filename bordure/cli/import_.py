"""`bordure import`."""

import contextlib
import dataclasses
import shlex
from collections.abc import Callable, Sequence
from os.path import lexists
from pathlib import Path
from typing import Any, NamedTuple

import click

from ..commands.importing import platform
from ..commands.importing.draft import ENVOY_GATEWAY, Draft, Imported, OldEdge
from ..commands.importing.from_gateway import from_gateways
from ..commands.importing.from_ingress import from_ingresses
from ..commands.importing.gateway_obstacles import gateway_pools
from ..commands.importing.obstacles import of_reading
from ..findings import CannotTell, Code, Severity, error, has_errors, plain
from ..ingress.controller import NginxController, every_ingress, nginx_classes
from ..review import assemble
from ..sources.variables import holds_placeholder
from . import project
from .import_report import Report
from .inputs import FileOptions, files_options
from .output import counted, format_option, print_findings, tally


@click.command("import")
@click.option("--stack", "-s", metavar="NAME", required=True, callback=project.stack_name, help="The stack to write.")
@click.option(
    "-C",
    "folder",
    metavar="DIR",
    default=".",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write the project here.",
)
@files_options("The old edge: a file, a folder or a whole repository, or -.")
@click.option("--namespace", "-n", help="The namespace of objects in files that name none.")
@click.option("--context", metavar="NAME", callback=project.one_line, help="Read this cluster, in place of files.")
@click.option("--from", "kind", type=click.Choice(["ingress", "gateway"]), help="Default: Ingresses, if there are any.")
@click.option("--ingress-class", metavar="NAME", help="Of several ingress-nginx, this one.")
@click.option(
    "--controller",
    type=click.Choice(["cilium", ENVOY_GATEWAY]),
    help="The stack's. Default: the one that keeps the most hosts.",
)
@click.option("--pool", metavar="BLOCK", callback=project.pool_block, help="Free addresses for the new Gateway.")
@click.option(
    "--accept",
    "waivers",
    metavar="CODE-OR-NAME",
    multiple=True,
    help="Waive something that keeps a host out, as its error names it. NAME@HOST waives it for one host.",
)
@click.option("--details", is_flag=True, help="Print the whole report, even if it does not fit on a screen.")
@project.source_option
@format_option()
def command(
    stack: str,
    context: str | None,
    kind: str | None,
    ingress_class: str | None,
    controller: str | None,
    pool: str | None,
    waivers: Sequence[str],
    details: bool,
    source: str | None,
    output: str,
    **given: Any,
) -> None:
    """Write a stack from Ingresses or Gateway API objects, and list each request whose answer would change.

    It overwrites no file, and writes nothing to a cluster. A host is left out if anything that bears on it is unread or
    not understood, unless --accept waives that. It exits with 1 if a host is left out, or if `check` would refuse the
    stack.

    \b
    Examples:
      bordure import --stack prod -C edge --context my-cluster --pool 192.0.2.96/28
      bordure import --stack prod -C edge -f k8s/
    """
    files = FileOptions(**given)
    if bool(files.paths) == bool(context):
        raise click.UsageError("Give -f PATH, or --context NAME.")
    if context:
        from ..commands.importing import live  # Slow to import, and needed only here.

        old = live.read(context)
    else:
        old = _of_files(stack, files)

    def attempt(wanted: str | None) -> _Attempt:
        tried = Draft(stack, old, waivers, wanted)
        return _Attempt(tried, _imported(tried, kind, ingress_class, pool))

    (draft, imported), why, kept_elsewhere = _chosen(attempt, controller)
    has_project = lexists(files.folder / "Pulumi.yaml")
    written, notes = (draft.files, []) if has_project else project.around(draft.files, files.folder, source)
    notes = [why, *notes, imported.note]
    if not context:
        notes.append(f"The stack's cluster.context is {stack}: put your own there.")
    # A second run with the same result only reports, as one with --details must.
    written = {name: content for name, content in written.items() if not _holds(files.folder / name, content)}
    project.write_all({files.folder / name: content for name, content in written.items()})
    findings = list(dict.fromkeys([*draft.screening.findings(kept_elsewhere), *draft.findings, *old.findings]))
    if output == "json":
        changes = [change.as_json() for change in imported.changes]
        report = {"controller": next(filter(draft.uses, (ENVOY_GATEWAY, "cilium")), None), **imported.report}
        print_findings(findings, output, files=list(written), changes=changes, notes=notes, **report)
    else:
        paths = [str(files.folder / name) for name in written]
        last_line = f"{tally(findings)}. Next: bordure check --stack {stack} -C {shlex.quote(str(files.folder))}"
        Report(imported, draft.screening, findings, paths, notes, last_line).show(details=details)
    if has_errors(findings):
        raise SystemExit(1)


def _holds(file: Path, content: str) -> bool:
    with contextlib.suppress(OSError):
        return file.is_file() and file.read_bytes() == content.encode()
    return False


class _Attempt(NamedTuple):
    draft: Draft
    imported: Imported

    @property
    def hosts(self) -> list[str]:
        return list(self.imported.report["hosts"]["imported"])


def _chosen(attempt: Callable[[str | None], _Attempt], asked: str | None) -> tuple[_Attempt, str, list[str]]:
    """Return the import to write, the reason for its controller, and the hosts that only Envoy Gateway would keep."""
    first = attempt(asked)
    name = "Envoy Gateway" if first.draft.uses(ENVOY_GATEWAY) else "Cilium"
    if not asked and first.imported.is_of_gateways:
        which = f", {name}" if first.draft.uses(ENVOY_GATEWAY) != first.draft.uses("cilium") else ""
        return first, f"Each Gateway keeps its controller{which}, since a move would keep no more hosts.", []
    other = attempt(ENVOY_GATEWAY) if asked != ENVOY_GATEWAY and first.draft.screening.left_out else first
    # Envoy Gateway is not chosen unasked if `check` refuses its stack, or if only it needs a newer Cilium.
    is_usable = not has_errors(other.draft.findings) and other.draft.outdated == first.draft.outdated
    kept = other.hosts if is_usable else []
    if asked:
        return first, f"The stack is for {name}, as --controller says.", kept
    if len(kept) > len(first.hosts):
        counts = f"keeps {counted(len(kept), 'host')}, and Cilium {len(first.hosts)}"
        return other, f"The stack is for Envoy Gateway, which {counts}.", []
    return first, "The stack is for Cilium, since Envoy Gateway would keep no more hosts.", kept


def _of_files(stack: str, files: FileOptions) -> OldEdge:
    """Read the old edge from files. `-f` starts at the project's folder, as in other commands, or else here."""
    is_there = all(lexists(files.folder / path) for path in files.paths)
    found, findings = dataclasses.replace(files, folder=files.folder if is_there else Path()).read_one()
    if has_errors(findings):
        raise CannotTell(*(finding for finding in findings if finding.severity is Severity.ERROR))
    given, release = assemble(None, found, None), found.release("cilium")
    edge = [own for own in found.objects if own.is_route or own.kind in ("Ingress", "Gateway", "ListenerSet")]
    edge += gateway_pools(given)
    if any(holds_placeholder(str(manifest.body)) for manifest in edge) and found.unknowns.places:
        unknown = (finding for finding in findings if finding.code is Code.VARIABLE_UNKNOWN and not finding.subject)
        raise CannotTell(*(dataclasses.replace(finding, severity=Severity.ERROR) for finding in unknown))
    secrets = {manifest.key: manifest for manifest in found.objects if manifest.kind == "Secret"}
    values = release.values if release and release.is_whole else None
    unread = list(of_reading(found, findings))
    return OldEdge(given, platform.of_files(stack, given), secrets.get, values, unread, findings)


def _imported(draft: Draft, kind: str | None, ingress_class: str | None, pool: str | None) -> Imported:
    old, given, classes = draft.old, draft.given, nginx_classes(draft.given.objects)
    if kind != "gateway" and not ingress_class and len(classes) > 1:
        raise click.UsageError(f"There are several ingress-nginx: {plain(', '.join(classes))}. Give --ingress-class.")
    controller = NginxController(given.files, ingress_class or next(iter(classes), "nginx"), old.is_live)
    if kind != "gateway" and controller.ingresses:
        if pool:
            draft.config["exposition"] = {"lbIpam": {"blocks": [pool]}}
        if given.verdicts.gateways:
            draft.lose("the input's Gateways were passed over", "To import those, give --from gateway.")
        return from_ingresses(draft, controller)
    if kind != "ingress" and not ingress_class and given.verdicts.gateways:
        if pool:
            raise click.UsageError("--pool is for Ingresses. Gateways keep their own addresses.")
        if every_ingress(given.objects):
            draft.lose("the input's Ingresses were passed over", "Those of ingress-nginx can be imported apart.")
        return from_gateways(draft)
    fix = "Name the folder that holds them. For a chart, pipe in `helm template` with -f -."
    refusals = (error(Code.CLUSTER_REFUSED, obstacle.reason, obstacle.fix) for obstacle in old.unread if old.is_live)
    nothing = error(Code.NOTHING_TO_IMPORT, "there is no Gateway, and no Ingress of ingress-nginx", fix)
    raise CannotTell(*old.findings, *refusals, nothing)
