"""The starting points of a repository, and all that each one deploys."""

import dataclasses
import json
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from ..findings import Code, Finding, Place, Severity, warning
from ..kube.fields import at
from ..kube.objects import Manifest
from . import gitops, kustomize, releases, variables
from .gitops import Sync
from .manifests import Written, as_object, too_many
from .releases import DeclaredRelease, Lookup
from .staging import StagedBuild, Staging
from .tree import CHART, UNLISTED, Tree, concerns_edge, real

MAX_SYNCS = 5000
_SAMPLES = {"test", "tests", "testdata", "fixtures", "example", "examples", "docs"}
"""Folders that are not deployed, in a repository whose GitOps objects do not lead to them."""


@dataclasses.dataclass(frozen=True, eq=False)
class Batch:
    """What one file, kustomization or GitOps object gives."""

    written: Sequence[Written]
    namespace: str
    sync: Sync | None = None
    cluster: str = ""
    releases: Sequence[DeclaredRelease] = ()
    stage: StagedBuild | None = None
    elsewhere: gitops.Elsewhere | None = None
    is_named: bool = False
    """Whether the user named its file, so that all of it must be objects."""

    def read(
        self, given: Mapping[str, str], objects: Lookup, shared: variables.Known, unknowns: variables.Unknowns
    ) -> Iterator[tuple[object, Manifest | Finding]]:
        """Each with its source. `shared` are the variables for what Flux does not fill in."""
        is_flux = self.sync is not None and at(self.sync.owner.body, "spec", "postBuild")
        known = {**(variables.of_flux(self.sync.owner, objects) if self.sync and is_flux else shared), **given}
        for written in self.written:
            is_judged, kind = concerns_edge(written.data), at(written.data, "kind")
            is_filled = (is_judged or (is_flux and kind == "ConfigMap")) and "${" in str(written.data)
            is_leading = gitops.is_sync(written.data) or kind in ("HelmRelease", "ConfigMap")
            filled = variables.substituted(written, known, None if is_leading else unknowns) if is_filled else written
            item = as_object(filled, self.namespace)
            if is_judged or self.is_named or (isinstance(item, Manifest) and not item.kind.startswith("ENC[")):
                yield written.source, item


@dataclasses.dataclass(eq=False)
class Root:
    path: Path
    """A kustomization's folder, a chart's, or a file."""
    given: Path
    batches: list[Batch] = dataclasses.field(default_factory=list)
    deploys: set[Path] = dataclasses.field(default_factory=set)
    """The files and folders that its GitOps objects lead to."""
    governs: set[Path] = dataclasses.field(default_factory=set)
    """The folders in which only what is listed gets deployed."""
    filters: set[Path] = dataclasses.field(default_factory=set)
    """Those of whose own files Argo CD chooses."""

    def covers(self, path: Path) -> bool:
        is_filtered = path.parent in self.filters and path.is_file()
        return path in self.deploys or is_filtered or not self.governs.isdisjoint(path.parents)


class Roots:
    def __init__(self, tree: Tree, scratch: Path, namespace: str, given: Mapping[str, str]) -> None:
        self._tree = tree
        self._staging = Staging(tree, scratch)
        self._namespace = namespace
        self._variables = given
        self._program = kustomize.command()
        self._built: dict[StagedBuild, Sequence[Written]] = {}
        self._overlaid: dict[tuple[Path, str], StagedBuild] = {}

    def of_objects(self, path: Path, written: Sequence[Written]) -> Root:
        return self._followed(Root(path, path), Batch(written, self._namespace, is_named=True))

    def in_folder(self, given: Path) -> list[Root]:
        tree = self._tree
        paths = list(tree.walk(given))
        stages = {each: self._staging.of_folder(each) for each in paths if tree.kustomization(each)}
        included = {
            path
            for folder, stage in stages.items()
            for path in stage.reached
            if path not in stages or folder not in stages[path].reached  # Each part of a loop is a root.
        }
        starts = [each for each in paths if each not in included and self._is_start(each, stages)]
        leading = sorted((each for each in starts if self._leads_on(each, stages)), key=lambda each: len(each.parts))
        leading = [each for each in leading if _SAMPLES.isdisjoint(each.parts[len(given.parts) :])] or leading
        roots: list[Root] = []
        for path in leading:
            if not any(each.covers(path) for each in roots):
                root = self._root(path, given)
                roots = [*(each for each in roots if not root.covers(each.path)), root]
        kept, is_deployed = {each.path: each for each in roots}, any(each.deploys for each in roots)
        for path in (each for each in starts if each not in kept):
            is_sample = is_deployed and not _SAMPLES.isdisjoint(path.parts[len(given.parts) :])
            if not (
                any(each.covers(path) for each in roots) or is_sample or (path.is_file() and path.parent in stages)
            ):
                kept[path] = self._root(path, given)
            elif not any(path in each.deploys for each in roots) and any(map(concerns_edge, self._data(path, stages))):
                tree.leave_out(UNLISTED, tree.name(path), Place(tree.name(tree.kustomization(path) or path)))
        return [kept[each] for each in starts if each in kept]

    def _is_start(self, path: Path, stages: Mapping[Path, StagedBuild]) -> bool:
        if path in stages:
            file = self._tree.kustomization(path)
            return not any(at(each.data, "kind") == "Component" for each in self._tree.documents(file or path))
        return (path / CHART).is_file() if path.is_dir() else path.name != CHART

    def _data(self, path: Path, stages: Mapping[Path, StagedBuild]) -> Iterable[object]:
        if path in stages:
            return (each.data for each in stages[path].objects.values())
        return () if path.is_dir() else (each.data for each in self._tree.written(path))

    def _leads_on(self, path: Path, stages: Mapping[Path, StagedBuild]) -> bool:
        return any(map(gitops.is_sync, self._data(path, stages)))

    def _root(self, path: Path, given: Path) -> Root:
        root = Root(path, given)
        if not path.is_dir():
            return self._followed(root, Batch(self._tree.written(path), self._namespace))
        if not self._tree.kustomization(path):
            charts = list(releases.of_chart(self._tree, path, "", [None]))  # Whoever installs it may give values.
            return self._followed(root, Batch((), self._namespace, releases=charts))
        stage = self._staging.of_folder(path)
        self._followed(root, Batch(self._build(stage), self._namespace, releases=list(stage.releases), stage=stage))
        if root.deploys:
            root.governs |= set(filter(self._tree.kustomization, stage.reached))
        return root

    def _followed(self, root: Root, first: Batch) -> Root:
        root.batches.append(first)
        objects: dict[tuple[str, str], Manifest] = {}
        seen = set()
        for batch in root.batches:  # It grows on the way.
            if len(root.batches) > MAX_SYNCS:
                raise too_many(Place(self._tree.name(root.path)))
            read = batch.read(self._variables, objects, {}, variables.Unknowns())
            own = [each for _, each in read if isinstance(each, Manifest)]
            objects |= {(each.kind, each.key): each for each in own}
            for owner in (each for each in own if gitops.is_sync(each.body)):
                if (key := (batch.cluster, owner.identity)) not in seen:
                    seen.add(key)
                    root.batches += (self._batch(root, batch, each) for each in gitops.deployed_by(self._tree, owner))
        return root

    def _batch(self, root: Root, parent: Batch, sync: Sync | DeclaredRelease | gitops.Elsewhere) -> Batch:
        tree = self._tree
        if isinstance(sync, gitops.Elsewhere):
            return Batch((), self._namespace, cluster=parent.cluster, elsewhere=sync)
        if isinstance(sync, DeclaredRelease):
            if (declared := real(tree.root / (sync.place.file or ""))).name == CHART:
                root.deploys.add(declared.parent)
            return Batch((), self._namespace, cluster=parent.cluster, releases=[sync])
        cluster = sync.cluster or parent.cluster
        if sync.among:
            root.governs.add(sync.among)
        if sync.directory is not None and not tree.kustomization(sync.folder):
            below = tree.walk(sync.folder, lambda folder: bool(at(sync.directory, "recurse")))
            files = [each for each in below if each.is_file() and sync.takes(each)]
            root.deploys.update(files)
            root.filters.add(sync.folder)
            return Batch([each for file in files for each in tree.written(file)], sync.namespace, sync, cluster)
        stage = self._stage(sync)
        root.deploys |= stage.reached
        root.governs |= set(filter(tree.kustomization, stage.reached))
        return Batch(self._build(stage), sync.namespace, sync, cluster, list(stage.releases), stage)

    def _stage(self, sync: Sync) -> StagedBuild:
        """Flux takes all that is in a folder without a kustomization."""
        tree, key = self._tree, (sync.folder, json.dumps(sync.settings))
        if tree.kustomization(sync.folder) and not sync.settings:
            return self._staging.of_folder(sync.folder)
        if key not in self._overlaid:
            below = tree.walk(sync.folder, lambda folder: not tree.kustomization(folder))
            found = (each for each in below if tree.kustomization(each) or (each.is_file() and tree.written(each)))
            resources = [str(each) for each in ([sync.folder] if tree.kustomization(sync.folder) else found)]
            data = sync.settings | {"resources": resources}
            self._overlaid[key] = self._staging.of_data(data, sync.origin, sync.folder)
        return self._overlaid[key]

    def _build(self, stage: StagedBuild) -> Sequence[Written]:
        if stage not in self._built:
            if self._program:
                self._built[stage] = kustomize.build(self._tree, stage, self._program)
            else:
                self._built[stage], stage.is_exact = list(stage.objects.values()), not stage.changes_objects
        return self._built[stage]

    def findings(self, roots: Iterable[Root], chosen: Container[Batch]) -> Iterator[Finding]:
        """Why kustomizations were not built. That is an error only for one that is deployed, and was given whole."""
        for root, batch, stage in ((r, b, b.stage) for r in roots for b in r.batches if b.stage and b in chosen):
            for (what, name), place in stage.left_out.items():
                self._tree.leave_out(what, name, place)
            if stage.failure:
                is_used = batch.sync is not None or root.path == root.given
                is_proven = is_used and not (stage.left_out or stage.releases or self._tree.excludes)
                is_error = is_proven or stage.failure.code is not Code.KUSTOMIZATION_FAILED
                yield stage.failure if is_error else dataclasses.replace(stage.failure, severity=Severity.WARNING)
            elif not self._program and stage.changes_objects:
                message = (
                    "kustomizations were not built: their files are read as they are, and errors are only warnings"
                )
                yield warning(Code.NOT_RENDERED, message, "Install kustomize or kubectl.")
