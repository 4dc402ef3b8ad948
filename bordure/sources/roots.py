"""The starting points of a repository, and all that each one deploys."""

import dataclasses
import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from ..findings import Place, has_errors
from ..kube.fields import at
from ..kube.objects import Manifest
from . import gitops, helm_objects, releases, variables
from .batches import Batch
from .building import Builder
from .gitops import Sync
from .ignores import SourceIgnore
from .manifests import Written, too_many
from .releases import DeclaredRelease
from .staging import StagedBuild
from .tree import CHART, UNLISTED, Tree, concerns_edge

MAX_SYNCS = 5000
_SYNC = re.compile(rb"(?m)^kind: (Application|ApplicationSet|Kustomization)\s*$")
_SAMPLES = {"test", "tests", "testdata", "fixtures", "example", "examples", "docs"}
"""Folders with these names count as not deployed, unless the repository's GitOps objects lead to them."""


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
    passed_over: set[Path] = dataclasses.field(default_factory=set)
    """The files and folders that Flux leaves out of a folder that it deploys."""
    charts: set[Path] = dataclasses.field(default_factory=set)
    """The folders of the charts that its HelmReleases install."""
    objects: dict[tuple[str, str], Manifest] = dataclasses.field(default_factory=dict)
    """The objects that have been found so far, by kind and key."""
    followed: set[object] = dataclasses.field(default_factory=set)

    def covers(self, path: Path) -> bool:
        is_filtered = path.parent in self.filtered_dirs and path.is_file()
        is_known = path in self.deploys or path in self.passed_over or path in self.charts
        return is_known or is_filtered or not self.governs.isdisjoint(path.parents)


def _is_sample(path: Path, given: Path) -> bool:
    return not _SAMPLES.isdisjoint(path.parts[len(given.parts) :])


def _outermost(roots: list[Root]) -> list[Root]:
    """Return the roots that no other deploys. Of two that deploy each other, the earlier stays."""
    kept: list[Root] = []
    for root in roots:
        if not any(other.covers(root.path) for other in kept):
            kept = [*(other for other in kept if not root.covers(other.path)), root]
    return kept


class Roots:
    def __init__(self, tree: Tree, builder: Builder, namespace: str, given: Mapping[str, str]) -> None:
        self._tree = tree
        self._builder = builder
        self._staging = builder.staging
        self._ignore = SourceIgnore(tree)
        self._namespace = namespace
        self._variables = given
        self._overlaid: dict[tuple[Path, str], StagedBuild] = {}

    def of_objects(self, path: Path, written: Sequence[Written]) -> Root:
        return self._followed([Root(path, path, [Batch(written, self._namespace, is_named=True)])])[0]

    def in_folder(self, given: Path) -> list[Root]:
        tree = self._tree
        paths = list(tree.walk(given))
        stages = {path: self._staging.of_folder(path) for path in paths if tree.kustomization(path)}
        included: set[Path] = set()
        for folder, stage in stages.items():
            # Kustomizations that include each other all stay roots.
            included.update(path for path in stage.reached if path not in stages or folder not in stages[path].reached)
        starts = [path for path in paths if path not in included and self._is_start(path, stages)]
        leading = [path for path in starts if self._leads(path, stages)]
        roots = self._gitops_roots(leading, given)
        kept, is_deployed = {root.path: root for root in roots}, any(root.deploys for root in roots)
        others = []
        for path in starts:
            if path in kept:
                continue
            is_unlisted = path.parent in stages and path.is_file() and not any(path in root.deploys for root in roots)
            if is_unlisted and not has_errors(tree.findings.get(path, ())):
                tree.findings.pop(path, None)  # A broken file that nothing deploys hides nothing.
            is_governed = is_unlisted or any(root.covers(path) for root in roots)
            if not (is_governed or (is_deployed and _is_sample(path, given))):
                others.append(self._root(path, given, is_installed=not is_deployed))
            elif not any(path in root.deploys for root in roots) and any(map(concerns_edge, self._data(path, stages))):
                tree.leave_out(UNLISTED, tree.name(path), Place(tree.name(tree.kustomization(path) or path)))
        # A chart stands alone only if no HelmRelease or other chart installs it, which is known once the rest is built.
        charts = [root for root in others if root.path.is_dir() and root.path not in stages]
        plain = self._followed([root for root in others if root not in charts])
        installed = self._builder.charts.included.union(*(root.charts for root in plain))
        kept |= {
            root.path: root for root in (*plain, *self._followed([own for own in charts if own.path not in installed]))
        }
        return [kept[path] for path in starts if path in kept]

    def _leads(self, path: Path, stages: Mapping[Path, StagedBuild]) -> bool:
        """Return whether a start has GitOps objects, or a chart that may make some."""
        if path in stages or not path.is_dir():
            charts = stages[path].releases if path in stages else ()
            return any(map(gitops.is_sync, self._data(path, stages))) or any(map(self._may_deploy, charts))
        return self._may_deploy(self._root(path, path).batches[0].releases[0])

    def _may_deploy(self, release: DeclaredRelease) -> bool:
        copy = self._builder.charts.copy_of(release) if release.is_local else None
        is_named = any(part.chart == "argocd-apps" for part in release.with_parts)
        return is_named or any(_SYNC.search(content) for content in (copy.files.values() if copy else ()))

    def _gitops_roots(self, paths: Sequence[Path], given: Path) -> list[Root]:
        """Return a root for each of these paths that no other one deploys. Samples count only if all are samples."""
        deployed = [path for path in paths if not _is_sample(path, given)] or paths
        roots = [self._root(path, given) for path in sorted(deployed, key=lambda path: len(path.parts))]
        return self._followed(roots, _outermost)

    def _is_start(self, path: Path, stages: Mapping[Path, StagedBuild]) -> bool:
        if path in stages:
            file = self._tree.kustomization(path)
            return not any(at(document.data, "kind") == "Component" for document in self._tree.documents(file or path))
        if not path.is_dir():
            return path.name != CHART
        chart = self._tree.find(path, CHART)
        return bool(chart and not any(at(own.data, "type") == "library" for own in self._tree.documents(chart)))

    def _data(self, path: Path, stages: Mapping[Path, StagedBuild]) -> Iterable[object]:
        if path in stages:
            return (written.data for written in stages[path].objects.values())
        return () if path.is_dir() else (written.data for written in self._tree.written(path))

    def _root(self, path: Path, given: Path, *, is_installed: bool = True) -> Root:
        """Return a root that is not built yet. A chart is rendered only with `is_installed`."""
        tree = self._tree
        if not path.is_dir():
            return Root(path, given, [Batch(tree.written(path), self._namespace)])
        if tree.kustomization(path):
            stage = self._staging.of_folder(path)
            return Root(path, given, [Batch((), self._namespace, releases=list(stage.releases), stage=stage)])
        # Whoever installs it may give values, and chooses its namespace.
        place, flags = Place(tree.name(path / CHART)), [f"--namespace={self._namespace}"]
        release = DeclaredRelease("", "", "", place, [None], path.name, flags=flags, is_wanted=is_installed)
        return Root(path, given, [Batch((), self._namespace, releases=[releases.with_folder(tree, release, path)])])

    def _followed(self, roots: list[Root], choose: Callable[[list[Root]], list[Root]] = list) -> list[Root]:
        """Build the roots, and add all that their GitOps objects deploy.

        Each level of all roots is built at once. After each, only the roots that `choose` returns go on.
        """
        level = {root: list(root.batches) for root in roots}
        while batches := [batch for root in roots for batch in level[root]]:
            self._builder.build(batches, (batch for root in roots for batch in root.batches))
            for root in roots:
                level[root] = [child for batch in level[root] for child in self._children(root, batch)]
                if root.deploys and (stage := root.batches[0].stage):
                    root.governs |= set(filter(self._tree.kustomization, stage.reached))
            roots = choose(roots)
        for root in roots:
            if root.path in root.deploys and root.path.is_dir() and not root.batches[0].stage:
                del root.batches[0]  # The chart installs itself, and that release has the true name and values.
        return roots

    def _children(self, root: Root, batch: Batch) -> Iterator[Batch]:
        read = batch.read(self._variables, root.objects, {}, variables.Unknowns())
        own = [item for _, item in read if isinstance(item, Manifest)]
        root.objects |= releases.by_kind_and_key(own)
        for owner in own:
            release = helm_objects.release_of(self._tree, owner, root.objects)
            if release and isinstance(release.source, Path):
                root.charts.add(release.source)
            if gitops.is_sync(owner.body) and (key := (batch.cluster, owner.identity)) not in root.followed:
                root.followed.add(key)
                for source in gitops.deployed_by(self._tree, owner):
                    root.batches.append(self._batch(root, batch, source))
                    yield root.batches[-1]
            if len(root.batches) > MAX_SYNCS:
                raise too_many(Place(self._tree.name(root.path)))

    def _batch(self, root: Root, parent: Batch, sync: Sync | gitops.Elsewhere) -> Batch:
        tree = self._tree
        if isinstance(sync, gitops.Elsewhere):
            return Batch((), self._namespace, cluster=parent.cluster, elsewhere=sync)
        cluster = sync.cluster or parent.cluster
        if sync.among:
            root.governs.add(sync.among)
        if sync.release:
            root.deploys |= {sync.folder} if sync.release.is_local else set()
            return Batch((), sync.namespace, sync, cluster, [sync.release])
        if not sync.is_flux and (sync.directory or not tree.kustomization(sync.folder)):
            files = list(sync.files(tree))
            root.deploys.update([*files, *[sync.folder] * bool(tree.kustomization(sync.folder))])
            root.filtered_dirs.add(sync.folder)
            return Batch(list(itertools.chain.from_iterable(map(tree.written, files))), sync.namespace, sync, cluster)
        stage = self._stage(root, sync)
        root.deploys |= stage.reached
        root.governs |= set(filter(tree.kustomization, stage.reached))
        is_settled = sync.top is not None and sync.top.is_relative_to(root.given)
        return Batch((), sync.namespace, sync, cluster, list(stage.releases), stage, is_settled=is_settled)

    def _stage(self, root: Root, sync: Sync) -> StagedBuild:
        """Stage a folder with its sync's settings. Of a folder that has no kustomization, Flux takes all YAML files."""
        tree, patterns = self._tree, self._ignore.of_source(sync.owner, root.objects)
        key = sync.folder, json.dumps([sync.settings, str(sync.top), patterns])

        def is_ignored(path: Path) -> bool:
            return sync.top is not None and self._ignore.hides(tree.kustomization(path) or path, sync.top, patterns)

        if tree.kustomization(sync.folder):
            stage = self._overlaid.get(key) or self._staging.of_edited(sync.folder, Written(sync.settings, sync.origin))
        else:
            below = tree.walk(sync.folder, lambda folder: not tree.kustomization(folder))
            found = [path for path in below if tree.kustomization(path) or (path.is_file() and tree.written(path))]
            passed = {path for path in found if path.suffix == ".json" or is_ignored(path)}
            root.passed_over |= passed
            data = sync.settings | {"resources": [str(path) for path in found if path not in passed]}
            stage = self._overlaid.get(key) or self._staging.of_data(data, sync.origin, sync.folder)
        for file in sorted(filter(is_ignored, stage.reached)):
            reason = f"Flux's source ignores {tree.name(file)}"
            stage.fail(reason, "Change its .sourceignore or spec.ignore, or do not list the file.", stage.place)
        return self._overlaid.setdefault(key, stage)
