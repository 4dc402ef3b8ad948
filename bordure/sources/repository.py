"""What each cluster would get from files and folders, through kustomize, Flux and Argo CD."""

import dataclasses
import functools
import re
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from ..findings import CannotTell, Code, Finding, Place, some_of, warning
from ..kube import kinds
from ..kube.fields import at, mapping_at
from ..kube.objects import Manifest, make
from . import gitops, helm_objects, releases, variables
from .batches import Batch
from .building import Builder, remote_crds
from .clusters import by_cluster
from .inputs import ANYWHERE, ClusterInput, unreadable
from .manifests import KUSTOMIZE_FILES, each_once, no_objects, read_documents, written_in
from .releases import DeclaredRelease
from .roots import Root, Roots
from .tree import HELM_CHART, UNLISTED, Tree, concerns_edge


def read_repository(
    paths: Sequence[str],
    tree: Tree,
    *,
    namespace: str,
    values: Mapping[str, str],
    only: str | None,
    gateway_api: str | None,
) -> tuple[list[ClusterInput], list[Finding]]:
    """Return the input of the cluster `only` if it exists, and otherwise that of every cluster, with at least one.

    `gateway_api` is the version that the user has told. Raises CannotTell for a named file that cannot be read,
    or when there is no object.
    """
    builder = Builder(tree, gateway_api)
    roots = list(_roots(Roots(tree, builder, namespace, values), tree, paths))
    groups = dict(_batches_by_cluster(tree, roots))
    chosen = {name: batches for name, batches in groups.items() if name == only} or groups
    findings: list[Finding] = []
    wanted = set(chain.from_iterable(chosen.values()))
    for root in roots:
        for batch in root.batches:
            if batch.stage and batch in wanted:
                findings += builder.findings(batch.stage, is_used=batch.sync is not None or root.path == root.given)
    is_whole = tree.is_whole and not findings and not tree.excludes
    unread = [*tree.unread(), *(finding.place.file or "a kustomization" for finding in findings), *tree.excludes]
    for batch in wanted:
        batch.is_settled &= is_whole
    clusters = []
    for name, batches in chosen.items():
        join = functools.partial(_cluster, name if len(groups) > 1 else "", batches, builder, values, is_whole=is_whole)
        cluster, found = join()
        if assumption := _assumed_post_build(cluster, batches):
            findings.append(assumption)
            for batch in batches:
                batch.is_settled = False
            cluster, found = join()
        # A chart in the repository that nothing installs has no namespace, so its objects may be anywhere.
        loose = (own.chart for own in cluster.unrendered_releases if own.is_local and own.namespace == ANYWHERE)
        clusters.append(dataclasses.replace(cluster, unread=list(dict.fromkeys([*unread, *loose]))))
        findings += found
    findings += (*chain.from_iterable(tree.findings.values()), *tree.not_rendered(), *_unknown(clusters))
    if paths and not any(cluster.objects for cluster in clusters):
        raise CannotTell(*dict.fromkeys(findings), *([] if unreadable(findings) else [no_objects(", ".join(paths))]))
    return clusters or [ClusterInput()], list(dict.fromkeys(findings))


def _roots(reader: Roots, tree: Tree, paths: Sequence[str]) -> Iterator[Root]:
    problems: list[Finding] = []
    named = (
        str(Path(typed).parent) if Path(typed).name in KUSTOMIZE_FILES and (tree.root / typed).is_file() else typed
        for typed in paths
    )
    for typed, path in {typed: tree.given(typed) for typed in named}.items():
        if typed != "-" and tree.is_folder(path):
            yield from reader.in_folder(path)
        elif not tree.is_excluded(path):
            try:
                documents = read_documents(typed, tree.root)
            except CannotTell as problem:
                problems += problem.findings
                continue
            tree.findings[path] = list(chain.from_iterable(document.duplicates for document in documents))
            yield reader.of_objects(path, list(chain.from_iterable(map(written_in, documents))))
    if problems:
        raise CannotTell(*problems)


def _batches_by_cluster(tree: Tree, roots: Sequence[Root]) -> Iterator[tuple[str, list[Batch]]]:
    """Yield each cluster's name and batches. Both a root's folder and a GitOps destination tell clusters apart."""
    clusters = by_cluster(roots)
    grouped = set(chain.from_iterable(clusters.values()))
    for name in (tree.name(root.path) for root in roots if root not in grouped):
        tree.leave_out(UNLISTED, name, Place(name))
    for label, own in clusters.items():
        batches = list(chain.from_iterable(root.batches for root in own))
        for where in dict.fromkeys(batch.cluster for batch in batches):
            yield " ".join(filter(None, (label, where))), [batch for batch in batches if batch.cluster == where]


def _cluster(
    name: str, batches: Sequence[Batch], builder: Builder, values: Mapping[str, str], *, is_whole: bool
) -> tuple[ClusterInput, list[Finding]]:
    """Join the batches into one cluster's input, and tell what is wrong with their objects."""
    findings: list[Finding] = []
    unknowns = variables.Unknowns()
    read = _read(batches, values, unknowns)
    lookup = releases.by_kind_and_key(item for _, item in read if isinstance(item, Manifest))
    declared = (helm_objects.release_of(builder.tree, manifest, lookup) for manifest in lookup.values())
    installed = list(map(builder.of_release, filter(None, declared)))
    builder.build(installed, batches)
    for batch in installed:
        findings += builder.findings(batch.stage, is_used=False) if batch.stage else ()
        # These come first, so that an object of the repository's own replaces a chart's.
        read[:0] = (
            (batch, item) for _, item in batch.read({}, {}, variables.left_in(batch.releases[0].values), unknowns)
        )
    objects, found = each_once(item for _, item in read)
    named = {item for batch, item in read if batch.is_named}
    for finding in found:
        if not isinstance(subject := finding.subject, Manifest) or subject in named or concerns_edge(subject.body):
            findings.append(finding)
    every = [*batches, *installed]
    partial = dict(_unrendered(every, installed, builder, findings))
    unrendered = {release.namespace for release in partial} | (set() if is_whole else {ANYWHERE})
    unrendered.update(batch.elsewhere.namespace for batch in batches if batch.elsewhere)
    rough = {
        batch for batch in every if (batch.stage and not batch.stage.is_exact) or any(map(partial.get, batch.releases))
    }
    gateway_api, is_experimental = remote_crds(batches)
    cluster = ClusterInput(
        name,
        [*objects, *_managed_namespaces(batches, lookup)],
        list(dict.fromkeys(part for batch in every for release in batch.releases for part in release.with_parts)),
        frozenset(unrendered),
        unknowns,
        frozenset(item for batch, item in read if batch in rough and isinstance(item, Manifest)),
        gateway_api,
        is_experimental or None,
        partial,
    )
    return cluster, findings


def _assumed_post_build(cluster: ClusterInput, batches: Iterable[Batch]) -> Finding | None:
    """Return a warning if routes need a `postBuild` that no file gives, and something in the cluster may add it."""
    if not (owners := [batch.sync.owner for batch in batches if batch.sync and batch.leaves_variables]):
        return None
    editors = (
        str(own)
        for own in cluster.objects
        if (own.kind.startswith(("Mutating", "FluxInstance")) or own.group.endswith("kyverno.io"))
        and re.search(r"(?i)kustomization|'(resources|kinds)': \['\*", str(own.body))
    )
    if not (editor := next(editors, "a chart that was not rendered" if cluster.unrendered_releases else None)):
        return None
    message = f"{owners[0]} has no postBuild, and {editor} may add one, so its variables were filled in"
    message += f". {len(owners) - 1} more are like it" if owners[1:] else ""
    fix = "If nothing adds it, write postBuild there, or Flux leaves each ${NAME} as it stands."
    return warning(Code.VARIABLE_UNKNOWN, message, fix, owners[0].place("spec"), owners[0])


def _unrendered(
    batches: Iterable[Batch], installed: Container[Batch], builder: Builder, findings: list[Finding]
) -> Iterator[tuple[DeclaredRelease, list[Any]]]:
    """Report and yield each release whose objects are not all known, with those that it gave."""
    for batch in batches:
        is_built = not batch.stage or (batch.stage.is_exact and not batch.stage.failure)
        for release in batch.releases:
            made = [written.data for written in builder.charts.rendered.get(release, ())]
            # What a HelmRelease's chart deploys in its turn is not followed.
            leads_on = batch in installed and any(
                gitops.is_sync(data) or data["kind"] == "HelmRelease" for data in made
            )
            if release in builder.charts.rendered and is_built and None not in release.layers and not leads_on:
                continue
            if reason := builder.charts.failures.get(release):
                message = f"the chart {release.chart} was not rendered: {reason}"
                fix = "Correct that, or add the chart's objects with -f."
                findings.append(warning(Code.CHART_FAILED, message, fix, release.place, release.chart))
            for part in release.with_parts:
                builder.tree.leave_out("partly rendered chart" if made else HELM_CHART, part.chart, part.place)
                yield part, made if part is release else []


def _read(
    batches: Sequence[Batch], values: Mapping[str, str], unknowns: variables.Unknowns
) -> list[tuple[Batch, Manifest | Finding]]:
    """Read the batches. Their ConfigMaps and Secrets are read first, since any may hold another batch's variables."""
    holders: list[Manifest] = []
    for batch in batches:
        own = [written for written in batch.written if at(written.data, "kind") in ("ConfigMap", "Secret")]
        items = dataclasses.replace(batch, written=own).read(values, {}, {}, variables.Unknowns())
        holders += (item for _, item in items if isinstance(item, Manifest))
    lookup, shared = releases.by_kind_and_key(holders), variables.agreed(holders)
    read: list[tuple[Batch, object, Manifest | Finding]] = []
    for batch in batches:
        read += ((batch, source, item) for source, item in batch.read(values, lookup, shared, unknowns))
    # A folder that GitOps deploys may also be built from a kustomization above it, without its namespace.
    synced = {source for batch, source, _ in read if batch.sync}
    return [(batch, item) for batch, source, item in read if batch.sync or source not in synced]


def _managed_namespaces(batches: Sequence[Batch], objects: releases.Lookup) -> Iterator[Manifest]:
    """Yield the namespaces that Argo CD makes for Applications, with the labels that listeners may select."""
    for sync in (batch.sync for batch in batches if batch.sync and ("Namespace", batch.namespace) not in objects):
        if labels := mapping_at(sync.owner.body, "spec", "syncPolicy", "managedNamespaceMetadata", "labels"):
            yield make(kinds.NAMESPACE, sync.namespace, sync.owner.origin, metadata={"labels": labels})


def _unknown(clusters: Sequence[ClusterInput]) -> Iterator[Finding]:
    places = dict(chain.from_iterable(cluster.unknowns.places.items() for cluster in clusters))
    if names := sorted(places):
        listed = some_of([f"${{{name}}}" for name in names], 10)
        message = f"no value is known for {listed}, so placeholders were judged"
        yield warning(Code.VARIABLE_UNKNOWN, message, f"Give each with --set {names[0]}=VALUE.", places[names[0]])
