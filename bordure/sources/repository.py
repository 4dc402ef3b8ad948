"""What each cluster would get from files and folders, through kustomize, Flux and Argo CD."""

import dataclasses
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from ..findings import CannotTell, Code, Finding, Severity, some_of, warning
from ..kube import kinds
from ..kube.fields import mapping_at
from ..kube.objects import Manifest, make
from . import releases, variables
from .clusters import by_cluster
from .inputs import ANYWHERE, ClusterInput
from .manifests import KUSTOMIZE_FILES, each_once, no_objects, read_documents, written_in
from .roots import Batch, Root, Roots
from .tree import Tree, concerns_edge

UNREADABLE = (Code.UNREADABLE_FILE, Code.BAD_SYNTAX, Code.INPUT_TOO_LARGE, Code.KUSTOMIZATION_LOOPS)
"""With such an error, the input is not all there."""
_CRDS = re.compile(r"kubernetes-sigs/gateway-api\b.*?(v\d+\.\d+\.\d+)")


def read_repository(
    paths: Sequence[str], tree: Tree, *, namespace: str, values: Mapping[str, str], only: str | None
) -> tuple[list[ClusterInput], list[Finding]]:
    """The cluster `only`, if there is such a one. Else all, and at least one.

    Raises CannotTell for a named file that cannot be read, or when there is no object.
    """
    with tempfile.TemporaryDirectory(prefix="bordure-") as scratch:
        reader = Roots(tree, Path(scratch), namespace, values)
        roots = list(_roots(reader, tree, paths))
    groups = {
        " ".join(filter(None, (label, where))): [
            batch for each in own for batch in each.batches if batch.cluster == where
        ]
        for label, own in by_cluster(roots).items()
        for where in dict.fromkeys(batch.cluster for each in own for batch in each.batches)
    }
    chosen = {name: batches for name, batches in groups.items() if name == only} or groups
    findings = list(reader.findings(roots, {batch for batches in chosen.values() for batch in batches}))
    is_whole = tree.is_whole and not findings and not tree.excludes
    clusters = [
        _cluster(name if len(groups) > 1 else "", batches, values, findings, is_whole=is_whole)
        for name, batches in chosen.items()
    ]
    for each in (each for cluster in clusters for each in cluster.releases):
        tree.leave_out("Helm chart", each.chart, each.place)
    findings += (*(each for own in tree.findings.values() for each in own), *tree.not_rendered(), *_unknown(clusters))
    if paths and not any(each.objects for each in clusters):
        raise CannotTell(*dict.fromkeys(findings), *([] if unreadable(findings) else [no_objects(", ".join(paths))]))
    return clusters or [ClusterInput()], list(dict.fromkeys(findings))


def unreadable(findings: Iterable[Finding]) -> list[Finding]:
    return [each for each in findings if each.code in UNREADABLE and each.severity is Severity.ERROR]


def require_readable(findings: Iterable[Finding]) -> None:
    if problems := unreadable(findings):
        raise CannotTell(*problems)


def _roots(reader: Roots, tree: Tree, paths: Sequence[str]) -> Iterator[Root]:
    problems: list[Finding] = []
    named = (
        str(Path(each).parent) if Path(each).name in KUSTOMIZE_FILES and (tree.root / each).is_file() else each
        for each in paths
    )
    for typed, path in {each: tree.given(each) for each in named}.items():
        if typed != "-" and tree.is_folder(path):
            yield from reader.in_folder(path)
        elif not tree.is_excluded(path):
            try:
                documents = read_documents(typed, tree.root)
            except CannotTell as problem:
                problems += problem.findings
                continue
            tree.findings[path] = [each for document in documents for each in document.duplicates]
            yield reader.of_objects(path, [each for document in documents for each in written_in(document)])
    if problems:
        raise CannotTell(*problems)


def _cluster(
    name: str, batches: Sequence[Batch], values: Mapping[str, str], findings: list[Finding], *, is_whole: bool
) -> ClusterInput:
    """Reads twice, since any batch may hold the variables of another."""
    holders = (_variable_holders(batch) for batch in batches)
    first = [
        e for batch in holders for _, e in batch.read(values, {}, {}, variables.Unknowns()) if isinstance(e, Manifest)
    ]
    lookup, shared, unknowns = {(e.kind, e.key): e for e in first}, variables.agreed(first), variables.Unknowns()
    read = [(batch, *each) for batch in batches for each in batch.read(values, lookup, shared, unknowns)]
    # A folder that GitOps deploys may also be built from a kustomization above it, without its namespace.
    synced = {source for batch, source, _ in read if batch.sync}
    kept = [(batch, item) for batch, source, item in read if batch.sync or source not in synced]
    objects, found = each_once(item for _, item in kept)
    named = {item for batch, item in kept if batch.is_named}
    findings += (
        f for f in found if not isinstance(f.subject, Manifest) or f.subject in named or concerns_edge(f.subject.body)
    )
    lookup = {(each.kind, each.key): each for each in objects}
    charts = [
        *(r for batch in batches for r in batch.releases),
        *(r for e in objects for r in releases.of_object(e, lookup)),
    ]
    remote = [name for batch in batches if batch.stage for _, name in batch.stage.left_out]
    elsewhere = [batch.elsewhere for batch in batches if batch.elsewhere]
    remote += (each.url for each in elsewhere)
    return ClusterInput(
        name,
        [*objects, *_managed_namespaces(batches, lookup)],
        charts,
        frozenset(
            [
                *(each.namespace for each in charts),
                *(each.namespace for each in elsewhere),
                *[ANYWHERE] * (not is_whole),
            ]
        ),
        unknowns,
        frozenset(e for batch, e in kept if batch.stage and not batch.stage.is_exact and isinstance(e, Manifest)),
        max((url[1] for each in remote if (url := _CRDS.search(each))), default=None),
        any("experimental" in each for each in remote if _CRDS.search(each)) or None,
    )


def _variable_holders(batch: Batch) -> Batch:
    holders = [each for each in batch.written if mapping_at(each.data).get("kind") in ("ConfigMap", "Secret")]
    return dataclasses.replace(batch, written=holders)


def _managed_namespaces(batches: Sequence[Batch], objects: releases.Lookup) -> Iterator[Manifest]:
    """Argo CD can make an Application's namespace, with the labels that listeners select."""
    for sync in (each.sync for each in batches if each.sync and ("Namespace", each.namespace) not in objects):
        if labels := mapping_at(sync.owner.body, "spec", "syncPolicy", "managedNamespaceMetadata", "labels"):
            yield make(kinds.NAMESPACE, sync.namespace, sync.owner.origin, metadata={"labels": labels})


def _unknown(clusters: Sequence[ClusterInput]) -> Iterator[Finding]:
    places = {name: place for each in clusters for name, place in each.unknowns.places.items()}
    if names := sorted(places):
        message = (
            f"no value is known for {some_of([f'${{{name}}}' for name in names], 10)}, so placeholders were judged"
        )
        yield warning(Code.VARIABLE_UNKNOWN, message, f"Give each with --set {names[0]}=VALUE.", places[names[0]])
