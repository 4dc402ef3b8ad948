"""The starting points of a repository, and all that each one deploys."""

import dataclasses
import itertools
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
"""Folders with these names count as not deployed, unless the repository's GitOps objects lead to them."""


@dataclasses.dataclass(frozen=True, eq=False)
class Batch:
    """The objects and releases that come from one file, kustomization or GitOps object."""

    written: Sequence[Written]
    namespace: str
    sync: Sync | None = None
    cluster: str = ""
    releases: Sequence[DeclaredRelease] = ()
    stage: StagedBuild | None = None
    elsewhere: gitops.Elsewhere | None = None
    is_named: bool = False
    """Whether the user named its file, in which case everything in it must be an object."""

    def read(
        self, given: Mapping[str, str], objects: Lookup, shared: variables.Known, unknowns: variables.Unknowns
    ) -> Iterator[tuple[object, Manifest | Finding]]:
        """Yield each object or finding with its source. `shared` are the variables for what Flux does not fill in."""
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
    """The folder of a kustomization or of a chart, or a file."""
    given: Path
    batches: list[Batch] = dataclasses.field(default_factory=list)
    deploys: set[Path] = dataclasses.field(default_factory=set)
    """The files and folders that its GitOps objects lead to."""
    governs: set[Path] = dataclasses.field(default_factory=set)
    """The folders in which only what is listed gets deployed."""
    filtered_dirs: set[Path] = dataclasses.field(default_factory=set)
    """The folders of which Argo CD deploys only some files."""

    def covers(self, path: Path) -> bool:
        is_filtered = path.parent in self.filtered_dirs and path.is_file()
        return path in self.deploys or is_filtered or not self.governs.isdisjoint(path.parents)


def _is_sample(path: Path, given: Path) -> bool:
    return not _SAMPLES.isdisjoint(path.parts[len(given.parts) :])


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
        stages = {path: self._staging.of_folder(path) for path in paths if tree.kustomization(path)}
        included: set[Path] = set()
        for folder, stage in stages.items():
            # Kustomizations that include each other all stay roots.
            included.update(path for path in stage.reached if path not in stages or folder not in stages[path].reached)
        starts = [path for path in paths if path not in included and self._is_start(path, stages)]
        leading = [path for path in starts if any(map(gitops.is_sync, self._data(path, stages)))]
        roots = self._gitops_roots(leading, given)
        kept, is_deployed = {root.path: root for root in roots}, any(root.deploys for root in roots)
        for path in starts:
            if path in kept:
                continue
            is_governed = any(root.covers(path) for root in roots) or (path.is_file() and path.parent in stages)
            if not (is_governed or (is_deployed and _is_sample(path, given))):
                kept[path] = self._root(path, given)
            elif not any(path in root.deploys for root in roots) and any(map(concerns_edge, self._data(path, stages))):
                tree.leave_out(UNLISTED, tree.name(path), Place(tree.name(tree.kustomization(path) or path)))
        return [kept[path] for path in starts if path in kept]

    def _gitops_roots(self, paths: Sequence[Path], given: Path) -> list[Root]:
        """Return a root for each of these paths that no other one deploys. Samples count only if all are samples."""
        deployed = [path for path in paths if not _is_sample(path, given)] or paths
        roots: list[Root] = []
        for path in sorted(deployed, key=lambda path: len(path.parts)):
            if not any(other.covers(path) for other in roots):
                root = self._root(path, given)
                roots = [*(other for other in roots if not root.covers(other.path)), root]
        return roots

    def _is_start(self, path: Path, stages: Mapping[Path, StagedBuild]) -> bool:
        if path in stages:
            file = self._tree.kustomization(path)
            return not any(at(document.data, "kind") == "Component" for document in self._tree.documents(file or path))
        return (path / CHART).is_file() if path.is_dir() else path.name != CHART

    def _data(self, path: Path, stages: Mapping[Path, StagedBuild]) -> Iterable[object]:
        if path in stages:
            return (written.data for written in stages[path].objects.values())
        return () if path.is_dir() else (written.data for written in self._tree.written(path))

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
        for batch in root.batches:  # The list grows as GitOps objects are found.
            if len(root.batches) > MAX_SYNCS:
                raise too_many(Place(self._tree.name(root.path)))
            read = batch.read(self._variables, objects, {}, variables.Unknowns())
            own = [item for _, item in read if isinstance(item, Manifest)]
            objects |= releases.by_kind_and_key(own)
            for owner in (manifest for manifest in own if gitops.is_sync(manifest.body)):
                if (key := (batch.cluster, owner.identity)) not in seen:
                    seen.add(key)
                    deployed = gitops.deployed_by(self._tree, owner)
                    root.batches += (self._batch(root, batch, source) for source in deployed)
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
            files = [path for path in below if path.is_file() and sync.takes(path)]
            root.deploys.update(files)
            root.filtered_dirs.add(sync.folder)
            return Batch(list(itertools.chain.from_iterable(map(tree.written, files))), sync.namespace, sync, cluster)
        stage = self._stage(sync)
        root.deploys |= stage.reached
        root.governs |= set(filter(tree.kustomization, stage.reached))
        return Batch(self._build(stage), sync.namespace, sync, cluster, list(stage.releases), stage)

    def _stage(self, sync: Sync) -> StagedBuild:
        """Stage a folder with its sync's settings. Of a folder that has no kustomization, Flux takes everything."""
        tree, key = self._tree, (sync.folder, json.dumps(sync.settings))
        if tree.kustomization(sync.folder) and not sync.settings:
            return self._staging.of_folder(sync.folder)
        if key not in self._overlaid:
            below = tree.walk(sync.folder, lambda folder: not tree.kustomization(folder))
            found = (path for path in below if tree.kustomization(path) or (path.is_file() and tree.written(path)))
            resources = [str(path) for path in ([sync.folder] if tree.kustomization(sync.folder) else found)]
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
        """Yield the reasons why the kustomizations of the chosen batches were not built."""
        for root in roots:
            for batch in root.batches:
                if batch.stage and batch in chosen:
                    yield from self._of_stage(batch.stage, is_used=batch.sync is not None or root.path == root.given)

    def _of_stage(self, stage: StagedBuild, *, is_used: bool) -> Iterator[Finding]:
        """Yield why a stage was not built. A failed build is an error only if it is used and nothing was left out."""
        for (what, name), place in stage.left_out.items():
            self._tree.leave_out(what, name, place)
        if stage.failure:
            is_proven = is_used and not (stage.left_out or stage.releases or self._tree.excludes)
            is_error = is_proven or stage.failure.code is not Code.KUSTOMIZATION_FAILED
            yield stage.failure if is_error else dataclasses.replace(stage.failure, severity=Severity.WARNING)
        elif not self._program and stage.changes_objects:
            message = "kustomizations were not built: their files are read as they are, and errors are only warnings"
            yield warning(Code.NOT_RENDERED, message, "Install kustomize or kubectl.")
