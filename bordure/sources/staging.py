"""A copy of a kustomization that kustomize can build without fetching or running anything.

kustomize downloads whatever looks like a URL, wherever a path may stand. So the copy names only files that were
copied, by paths that start with a dot. Each object in it carries a mark that leads back to its file. Each copy is named
by a hash of its content, so the name of a kustomization stands for all that it includes.
"""

import dataclasses
import hashlib
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ..findings import CannotTell, Code, Finding, KeyPath, Place, error, warning
from ..kube import helm_values, yamlfile
from ..kube.fields import at, items_at, mapping_at, text_at
from ..kube.objects import Json, Origin, no_file
from ..upstream import remote
from ..upstream.helm import Failed
from . import manifests, releases
from .charts import Charts
from .manifests import Written, as_yaml, beneath
from .releases import DeclaredRelease
from .tree import REMOTE_BASE, Tree, real

MARK = "bordure/source"
MAX_DEPTH = 50

_REMOTE = re.compile(r"://|^git@|^git::|^(github|gitlab)\.com[/:]|\?(ref|version)=")
_INCLUDES = ("resources", "bases", "components")
_PLUGINS = ("generators", "transformers", "validators")
_PATCHES = ("patchesStrategicMerge", "patches", "patchesJson6902")
_GENERATORS = ("configMapGenerator", "secretGenerator")
_DROPPED = ("helmCharts", "helmGlobals", "helmChartInflationGenerator", "openapi", "crds")
_FILE_KEYS = ("path", "paths", "files", "envs", "env", "targetFilePath")
_KEYS = (*_INCLUDES, *_PLUGINS, *_PATCHES, *_GENERATORS, *_DROPPED, *_FILE_KEYS, "configurations", "replacements")
_SPELLINGS = {key.casefold(): key for key in _KEYS}


@dataclasses.dataclass(frozen=True, eq=False)
class Patch:
    written: Written
    target: Json


@dataclasses.dataclass(eq=False)
class StagedBuild:
    """One kustomization, with all that it includes."""

    place: Place
    name: str = ""
    """The name of the copy's folder."""
    files: dict[str, bytes] = dataclasses.field(default_factory=dict)
    """The content of each file of the copy, by its path."""
    reached: set[Path] = dataclasses.field(default_factory=set)
    objects: dict[str, Written] = dataclasses.field(default_factory=dict)
    """The objects as they were written, by their mark."""
    size: int = 0
    """How many objects it makes. A base may be included many times."""
    patches: dict[Patch, None] = dataclasses.field(default_factory=dict)
    generated: dict[tuple[str, str], Path] = dataclasses.field(default_factory=dict)
    """The file behind each key of a generated ConfigMap, by the ConfigMap's name and that key."""
    generators: set[str] = dataclasses.field(default_factory=set)
    """The names of the ConfigMaps and Secrets that it generates."""
    releases: dict[DeclaredRelease, str] = dataclasses.field(default_factory=dict)
    """Its charts, each with the name of the file that will hold the chart's objects."""
    left_out: dict[tuple[str, str], Place] = dataclasses.field(default_factory=dict)
    """The place of each remote base or plugin that was left out, by its sort and its name."""
    failure: Finding | None = None
    warnings: dict[Finding, None] = dataclasses.field(default_factory=dict)
    changes_objects: bool = False
    reaches_out: bool = False
    """Whether it has settings that would also act on a kustomization that is built beside it."""
    is_exact: bool = True
    """Whether the build gives the objects as they are deployed. It does not if a change to them was left out."""
    built: Sequence[Written] | None = None

    def include(self, other: "StagedBuild") -> None:
        self.reached |= other.reached
        self.files |= other.files
        self.objects |= other.objects
        self.generators |= other.generators
        self.warnings |= other.warnings
        self.reaches_out |= other.reaches_out
        self.size += other.size
        self.patches |= other.patches
        self.generated |= other.generated
        self.releases |= other.releases
        self.left_out |= other.left_out
        self.failure = self.failure or other.failure
        self.changes_objects |= other.changes_objects
        self.is_exact &= other.is_exact

    def fail(self, reason: str, fix: str, place: Place, code: Code = Code.KUSTOMIZATION_FAILED) -> None:
        self.failure = self.failure or error(code, f"this kustomization cannot be built: {reason}", fix, place)


class Staging:
    def __init__(self, tree: Tree, charts: Charts) -> None:
        self.tree = tree
        self.charts = charts
        self._stages: dict[Path, StagedBuild] = {}
        self._files: dict[Path, tuple[bytes, dict[str, Written]]] = {}
        self._bases: dict[str, tuple[Path, str] | Failed | None] = {}
        self._open: list[Path] = []

    def of_folder(self, folder: Path) -> StagedBuild:
        """Stage the kustomization of a folder, which must have one."""
        if folder not in self._stages:
            self._stages[folder] = self.of_edited(folder, Written({}, no_file))
        return self._stages[folder]

    def of_edited(self, folder: Path, edits: Written) -> StagedBuild:
        """Stage a folder's kustomization as Flux and Argo CD edit it: they add to its lists, and replace the rest."""
        file = self.tree.kustomization(folder)
        assert file
        document = next(iter(self.tree.documents(file)), yamlfile.Document({}, self.tree.name(file)))
        own = _respelt(document.data)
        added = {key: [*items_at(own, key), *value] for key, value in edits.data.items() if isinstance(value, list)}

        def origin(path: KeyPath) -> Place:
            if not path or path[0] not in edits.data:
                return document.place(path)
            if path[0] not in added or not path[1:]:
                return edits.origin(path)
            index = int(path[1]) - len(items_at(own, path[0]))
            return document.place(path) if index < 0 else edits.origin((path[0], index, *path[2:]))

        self._open.append(folder)
        stage = self.of_data(
            helm_values.merged(own, edits.data | added) if isinstance(own, dict) else own, origin, folder
        )
        self._open.pop()
        stage.reached |= {folder, file}
        stage.failure = next(iter(self.tree.findings.get(file, ())), stage.failure)
        return stage

    def of_data(self, data: Any, origin: Origin, folder: Path, charts: Iterable[DeclaredRelease] = ()) -> StagedBuild:
        stage = StagedBuild(origin(()))
        if isinstance(data, dict):
            content = as_yaml(_Copier(self, stage, _respelt(data), origin, folder).kustomization(charts)).encode()
            stage.name = _named(content)
            stage.files[f"{stage.name}/kustomization.yaml"] = content
        else:
            stage.fail("it is not a mapping", "Write resources: and a list beneath it.", stage.place)
        if stage.size > manifests.MAX_OBJECTS:
            raise manifests.too_many(stage.place)
        return stage

    def include(self, stage: StagedBuild, path: Path, place: Place) -> str | None:
        """Add a file or a folder to the stage. Return the name of its copy, or None if it is left out."""
        stage.reached.add(path)
        if self.tree.is_excluded(path):
            return None
        if not path.is_dir():
            return self._include_file(stage, path)
        if path in self._open:
            loop = " -> ".join(map(self.tree.name, [*self._open[self._open.index(path) :], path]))
            stage.fail(f"it includes itself: {loop}", "Remove one of these entries.", place, Code.KUSTOMIZATION_LOOPS)
        elif len(self._open) > MAX_DEPTH:
            message = f"kustomizations include each other more than {MAX_DEPTH} levels deep"
            raise CannotTell(error(Code.INPUT_TOO_LARGE, message, "Flatten them.", place))
        elif self.tree.kustomization(path):
            stage.include(inner := self.of_folder(path))
            return inner.name
        else:
            stage.fail(f"{self.tree.name(path)} has no kustomization.yaml", "Add one, or name its files.", place)
        return None

    def _include_file(self, stage: StagedBuild, file: Path) -> str:
        if file not in self._files:
            self._files[file] = _marked(self.tree.written(file), self.name_for(file))
        content, marked = self._files[file]
        stage.objects |= marked
        stage.size += len(marked)
        stage.files[name := _named(content)] = content
        return name

    def add_rendered(self, stage: StagedBuild) -> None:
        """Put the objects of the stage's charts into their files. That of an unrendered chart stays empty."""
        for release, name in stage.releases.items():
            stage.files[name], marked = _marked(self.charts.rendered.get(release, ()), name)
            stage.objects |= marked

    def name_for(self, path: Path, *more: object) -> str:
        """Return a name for a place that is the same in every checkout of the repository."""
        return _named(ascii((str(path).removeprefix(str(self.tree.top)), more)).encode())

    def remote_base(self, stage: StagedBuild, url: str, place: Place) -> Path | None:
        """Return the copy of a remote file or folder, if one is at hand or may be downloaded."""
        if url not in self._bases:
            try:
                self._bases[url] = remote.base(url, fetch=self.tree.may_fetch)
            except Failed as problem:
                self._bases[url] = problem
        if isinstance(found := self._bases[url], Failed):
            fix = "Correct the address, or copy the base into the repository."
            stage.warnings[warning(Code.NOT_RENDERED, f"cannot download {url}: {found}", fix, place)] = None
        elif found:
            copy, path = real(found[0]), found[1]
            self.tree.fetched.setdefault(copy, url.partition("?")[0].removesuffix(path).rstrip("/"))
            return self.tree.find(copy, path)
        return None


@dataclasses.dataclass(frozen=True)
class _Copier:
    staging: Staging
    stage: StagedBuild
    data: Json
    origin: Origin
    folder: Path

    def kustomization(self, charts: Iterable[DeclaredRelease]) -> Json:
        data, stage = self.data, self.stage
        for key in data:
            if key in _KEYS and key not in _DROPPED and not isinstance(data[key], list | None):
                stage.fail(f"{key} is not a list", "Start each entry with a dash.", self.origin((key,)))
        stage.changes_objects = bool(data.keys() - {"apiVersion", "kind", "metadata", "resources", *_GENERATORS})
        stage.reaches_out = any(key.casefold() in ("vars", "configurations") for key in data)
        copied = {key: value for key, value in data.items() if key not in _KEYS}
        own = releases.of_kustomization(self.staging.tree, self.folder, data, self.origin)
        copied["resources"] = list(itertools.starmap(self._chart, enumerate([*charts, *own])))
        copied["metadata"] = {"name": "copy"}  # Without any field, kustomize refuses it as empty.
        parts = {
            **dict.fromkeys(_INCLUDES, self._resource),
            **dict.fromkeys(_PLUGINS, self._plugin),
            **dict.fromkeys(_GENERATORS, self._generator),
            **dict.fromkeys(_PATCHES, self._patch),
            "configurations": self._file,
            "replacements": self._replacement,
        }
        for key, copy in parts.items():
            entries = copied.setdefault("patches" if key == "patchesStrategicMerge" else key, [])
            for index, item in enumerate(items_at(data, key)):
                entries.extend(copy(item, (key, index)))
        if replicas := items_at(data, "replicas"):
            copied["replicas"] = [entry for entry in replicas if not self._lacks(text_at(entry, "name"))]
        if namespace := text_at(data, "namespace"):
            moving = Written({"metadata": {"namespace": namespace}}, lambda path: self.origin(("namespace",)))
            stage.patches[Patch(moving, {})] = None
        return copied

    def _chart(self, index: int, release: DeclaredRelease) -> str:
        self.stage.reached |= {release.source} if isinstance(release.source, Path) else set()
        name = self.stage.releases[release] = self.staging.name_for(self.folder, index, release.namespace, release.name)
        return f"../{name}"

    def _lacks(self, name: str) -> bool:
        """Return whether an object of this name can only come from a remote base, plugin or chart that was left out.

        kustomize fails on most settings that name such an object, which would cost all the others.
        """
        stage = self.stage
        if not stage.left_out and all(map(self.staging.charts.copy_of, stage.releases)):
            return False
        return name not in (
            *stage.generators,
            *(text_at(own.data, "metadata", "name") for own in stage.objects.values()),
        )

    def _find(self, name: Any, path: KeyPath, *, is_needed: bool = True) -> Path | None:
        tree = self.staging.tree
        if not _REMOTE.search(str(name)):
            found = tree.find(self.folder, str(name))
        elif not (found := self.staging.remote_base(self.stage, str(name), self.origin(path))):
            self.stage.left_out[REMOTE_BASE, str(name)] = self.origin(path)
            self.stage.is_exact &= path[0] in ("resources", "bases", *_GENERATORS)
            return None
        if found and os.access(found, os.R_OK) and (found.is_file() or (found.is_dir() and path[0] in _INCLUDES)):
            self.stage.reached.add(found)
            return found
        if is_needed and not (tree.top or tree.may_follow(self.folder, real(self.folder / str(name)))):
            reason = f"{name} lies outside the given folders, and no git repository holds them"
            self.stage.fail(reason, "Give -f a folder that holds both, or run `git init` there.", self.origin(path))
        elif is_needed:
            reason = f"{name} is not in the repository, or cannot be read"
            self.stage.fail(reason, "Correct the path, or add the file.", self.origin(path))
        return None

    def _file(self, name: Any, path: KeyPath, *, is_needed: bool = True) -> Iterator[str]:
        if found := self._find(name, path, is_needed=is_needed):
            content = self.staging.tree.content(found)
            self.stage.files[copy := _named(content)] = content
            yield f"../{copy}"

    def _resource(self, name: Any, path: KeyPath) -> Iterator[str]:
        found = self._find(name, path)
        if found and (copy := self.staging.include(self.stage, found, self.origin(path))):
            yield f"../{copy}"

    def _replacement(self, entry: Any, path: KeyPath) -> Iterator[Any]:
        entries = [_respelt(entry)]
        if name := text_at(entries[0], "path"):
            entries = [
                own for written in self._documents(name, path) for own in items_at(written.data) or [written.data]
            ]
        for own in map(_respelt, entries):
            if (source := text_at(own, "source", "name")) and self._lacks(source):
                self.stage.is_exact = False
            else:
                yield {key: value for key, value in mapping_at(own).items() if key != "path"}

    def _generator(self, entry: Any, path: KeyPath) -> Iterator[Json]:
        """Copy a generator's files.

        A Secret's may be missing: they are often kept out of git, and no route needs them.
        """
        entry, is_needed = mapping_at(_respelt(entry)), path[0] == "configMapGenerator"
        own = text_at(entry, "name")
        if "behavior" in entry and self._lacks(own):
            del entry["behavior"]
        self.stage.generators.add(own)
        files: list[str] = []
        for text in map(str, items_at(entry, "files")):
            key, _, name = text.rpartition("=")
            files += (f"{key or Path(name).name}={copy}" for copy in self._file(name, path, is_needed=is_needed))
            if found := self._find(name, path, is_needed=False):
                self.stage.generated[own, key or Path(name).name] = found
        envs: list[str] = []
        for name in (*items_at(entry, "envs"), *filter(None, [at(entry, "env")])):
            envs += self._file(name, path, is_needed=is_needed)
        yield {key: value for key, value in entry.items() if key not in _FILE_KEYS} | {"files": files, "envs": envs}

    def _documents(self, text: str, path: KeyPath) -> list[Written]:
        """Return the documents of an entry, which is either YAML itself or the name of a file."""
        if "\n" not in text and not text.lstrip().startswith(("{", "[", "- ")):
            found = self._find(text, path)
            documents = self.staging.tree.documents(found) if found else []
            if found and not documents and (problems := self.staging.tree.findings.get(found)):
                self.stage.fail(problems[0].message, problems[0].fix, problems[0].place)
            return [Written(document.data, document.place) for document in documents]
        try:
            documents = yamlfile.parse(text, "", yamlfile.KUBECTL)
        except CannotTell as problem:
            self.stage.fail(problem.findings[0].message, problem.findings[0].fix, self.origin(path))
            return []
        return [Written(document.data, beneath(self.origin, *path)) for document in documents]

    def _plugin(self, entry: Any, path: KeyPath) -> Iterator[str]:
        """Keep a plugin only if it is built into kustomize and names no further file. Record any other as left out."""
        found = self.staging.tree.find(self.folder, str(entry))
        is_folder = found is not None and found.is_dir()
        for data in [None] if is_folder else (_respelt(written.data) for written in self._documents(str(entry), path)):
            holders = [data, *map(_respelt, items_at(data, "replacements"))]
            is_own = at(data, "apiVersion") == "builtin" and not text_at(data, "kind").startswith("Helm")
            if is_own and not any(at(holder, key) for holder, key in itertools.product(holders, _FILE_KEYS)):
                yield as_yaml(data) + "\n"
            else:
                self.stage.left_out["plugin", text_at(data, "kind") or str(entry)] = self.origin(path)
                self.stage.is_exact &= path[0] != "transformers"

    def _patch(self, entry: Any, path: KeyPath) -> Iterator[Json]:
        entry = _respelt(entry)
        if isinstance(entry, dict):
            key = "path" if entry.get("path") else "patch"
            text, path = text_at(entry, key), (*path, key)
        else:
            text, entry = str(entry), {}
        settings = {key: value for key, value in entry.items() if key != "path"}
        for written in self._documents(text, path):
            own = {"kind": text_at(written.data, "kind"), "name": re.escape(text_at(written.data, "metadata", "name"))}
            self.stage.patches[Patch(written, mapping_at(entry, "target") or own)] = None
            # With a target, kustomize lets a patch pass whose object was left out.
            lenient = {"target": own} if self.stage.left_out or self.stage.releases else {}
            yield lenient | settings | {"patch": as_yaml(written.data)}


def _respelt(data: Any) -> Any:
    """Return a mapping with its known keys in their usual spelling, since kustomize reads them in any case."""
    return {_SPELLINGS.get(k.casefold(), k): value for k, value in data.items()} if isinstance(data, dict) else data


def _marked(objects: Iterable[Written], prefix: str) -> tuple[bytes, dict[str, Written]]:
    """Return a file in which each object has a mark, and the objects by their marks."""
    marked = {f"{prefix}-{index}": written for index, written in enumerate(objects)}
    return "\n---\n".join(as_yaml(_with_mark(own.data, mark)) for mark, own in marked.items()).encode(), marked


def _with_mark(data: Any, mark: str) -> Any:
    if not isinstance(at(data, "metadata"), dict):
        return data
    annotations = mapping_at(data, "metadata", "annotations") | {MARK: mark}
    return data | {"metadata": data["metadata"] | {"annotations": annotations}}


def _named(content: bytes) -> str:
    return f"staged-{hashlib.sha256(content).hexdigest()[:32]}"
