"""`bordure diff`."""

import contextlib
import dataclasses
import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click

from ..config.load import load_stack
from ..config.stack import EdgeConfig
from ..config.stackfile import read_stack
from ..diff import Change, Difference, compare, text
from ..findings import CannotTell, Code, Finding, FindingsError, faults, has_errors
from ..review import assemble, review_all
from ..rules.subject import Subject
from ..sources.git import CommitFiles
from ..sources.inputs import require_readable
from ..sources.tree import Tree
from . import markdown
from .inputs import Inputs, input_options
from .output import format_option, print_findings, tally


@click.command("diff")
@click.argument("ref", metavar="GIT-REF")
@input_options
@format_option("markdown")
def command(output: str, ref: str, **given: Any) -> None:
    """What does this change do to traffic? Needs no cluster.

    Compares the files as they are now with those of a commit. Exits with 1 if `check` finds an error in
    today's files, and otherwise with 0, whatever changed.

    \b
    Examples:
      bordure diff HEAD --stack prod
      bordure diff origin/main -f routes/ -n shop
      bordure diff main --stack prod --format markdown
    """
    inputs = Inputs(**given)
    if not inputs.stack and not inputs.paths:
        raise click.UsageError("Give --stack NAME, -f PATH, or both.")
    if "-" in inputs.paths:
        raise click.BadParameter("git holds no old version of standard input; name a file", param_hint="--file")
    title = ", ".join([*([f"stack {inputs.stack}"] if inputs.stack else []), *inputs.paths])
    try:
        with faults.as_finding():
            commit, difference, findings = _compared(inputs, ref)
    except FindingsError as stop:
        if output == "markdown":
            click.echo(markdown.failure(title, stop.findings))
        raise
    if output == "markdown":
        click.echo(markdown.summary(title, commit, difference, findings))
    elif output == "json":
        changes = [change.as_json() for change in difference.changes]
        print_findings(findings, output, commit=commit, changes=changes, notes=difference.notes)
    else:
        click.echo("\n".join(text.lines(difference, click.style)))
        if findings:
            print_findings(findings, output, above=[""], below=[tally(findings)])
    raise SystemExit(int(has_errors(findings)))


def _compared(inputs: Inputs, ref: str) -> tuple[str, Difference, Sequence[Finding]]:
    with tempfile.TemporaryDirectory(prefix="bordure-diff-") as scratch:
        snapshot = CommitFiles(inputs.folder, ref, Path(scratch))
        copies = {path: copy for path in inputs.paths if (copy := snapshot.bring(path))}
        # A file that was deleted or emptied is a change. One that never held anything is a mistake.
        now = [path for path in inputs.paths if path not in copies or not _holds_nothing(inputs.folder / path)]
        new, findings = _subjects(dataclasses.replace(inputs, paths=now))
        with _blamed_on(ref, top := Path(scratch).resolve()):
            stack = inputs.stack if inputs.stack and _bring_stack(snapshot, inputs.stack) else None
            then = [str(copy) for copy in copies.values() if not _holds_nothing(copy)]
            tree = Tree(snapshot.folder, inputs.excludes, top, snapshot.bring_copy)
            old, earlier = _subjects(dataclasses.replace(inputs, stack=stack, folder=snapshot.folder, paths=then), tree)
        difference = _by_cluster(old, new)
    absent = [f"The stack {inputs.stack}"] if inputs.stack and not stack else []
    absent += (path for path in inputs.paths if path not in copies)
    notes = [*(f"{name} does not exist at {ref}, so it is all new." for name in absent), *difference.notes]
    if any(finding.code is Code.KUSTOMIZATION_FAILED for finding in earlier):
        notes.append(f"A kustomization cannot be built at {ref}, so its objects count as new.")
    for path in filter(os.path.isabs, _named_files(old[0].plan.config) if old[0].plan else ()):
        notes.append(f"The stack names {path} by an absolute path, so both sides read today's file.")
    return snapshot.commit, dataclasses.replace(difference, notes=notes), review_all(new, findings)


def _subjects(inputs: Inputs, tree: Tree | None = None) -> tuple[list[Subject], list[Finding]]:
    subjects, findings = inputs.subjects(tree) if inputs.stack or inputs.paths else ([assemble(None, (), None)], [])
    require_readable(findings)
    return subjects, findings


def _by_cluster(old: Sequence[Subject], new: Sequence[Subject]) -> Difference:
    if len(old) == len(new) == 1:
        return compare(old[0], new[0])
    before = {subject.files.name: subject for subject in old}
    after = {subject.files.name: subject for subject in new}
    changes: list[Change] = []
    notes: dict[str, None] = {}
    for name in filter(None, before | after):
        # If one side has a single, unnamed cluster, that is compared with each cluster of the other side.
        part = compare(*(side.get(name) or side.get("") or assemble(None, (), None) for side in (before, after)))
        for change in part.changes:
            details = change.details | {"cluster": name}
            changes.append(dataclasses.replace(change, subject=f"{change.subject} in {name}", details=details))
        notes |= dict.fromkeys(part.notes)
    return Difference(changes, list(notes), is_partial=any(side.files.unrendered for side in (*old, *new)))


def _holds_nothing(path: Path) -> bool:
    if not os.path.lexists(path):
        return True
    tree = Tree(path.parent)
    for found in tree.walk(start := tree.given(path.name)):
        read = tree.documents if found == start else tree.written
        if tree.kustomization(found) if tree.is_folder(found) else read(found):
            return False
    return tree.is_whole and not tree.findings


def _bring_stack(snapshot: CommitFiles, name: str) -> bool:
    """Copy the stack's file and all the files that it names. Return False if the commit has no such stack."""
    snapshot.bring_named("Pulumi.")
    try:
        file = read_stack(snapshot.folder, name)
    except CannotTell as problem:
        if problem.findings[0].code == Code.NO_SUCH_STACK:
            return False
        raise
    for path in _named_files(load_stack(name, snapshot.folder, file).config):
        snapshot.bring(path)
    return True


def _named_files(config: EdgeConfig) -> list[str]:
    paths: list[str | None] = []
    for app in config.apps.values():
        paths += app.manifests
    paths += (certificate.ca_bundle for certificate in config.tls.certificates.values())
    for issuer in config.tls.issuers.values():
        paths += (issuer.ca_bundle, issuer.acme.server_ca_bundle if issuer.acme else None)
    return [path for path in paths if path]


@contextlib.contextmanager
def _blamed_on(ref: str, scratch: Path) -> Iterator[None]:
    """Names the files of the old side as git does, REF:PATH."""
    try:
        yield
    except FindingsError as stop:
        findings = []
        for finding in stop.findings:
            file = f"{ref}:{os.path.relpath(finding.place.file, scratch)}" if finding.place.file else ref
            fix = "Compare with a commit in which it can be read."
            findings.append(dataclasses.replace(finding, place=dataclasses.replace(finding.place, file=file), fix=fix))
        raise CannotTell(*findings) from None
