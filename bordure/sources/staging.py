"""A copy of a kustomization that kustomize can build without fetching or running anything.

kustomize downloads whatever looks like a URL, wherever a path may stand. So the copy names only files that were
copied, by paths that start with a dot. Each object in it carries a mark that leads back to its file.
"""

import dataclasses
import itertools
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..findings import CannotTell, Code, Finding, KeyPath, Place, error
from ..kube import yamlfile
from ..kube.fields import at, items_at, mapping_at, text_at
from ..kube.objects import Json, Origin
from . import manifests, releases
from .manifests import Written, beneath
from .releases import DeclaredRelease
from .tree import Tree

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
    copy: Path
    reached: set[Path] = dataclasses.field(default_factory=set)
    objects: dict[int, Written] = dataclasses.field(default_factory=dict)
    """The objects as they were written, by the number in their mark."""
    size: int = 0
    """How many objects it makes. A base may be included many times."""
    patches: dict[Patch, None] = dataclasses.field(default_factory=dict)
    generated: dict[tuple[str, str], Path] = dataclasses.field(default_factory=dict)
    """The file behind each key of a generated ConfigMap, by the ConfigMap's name and that key."""
    releases: dict[DeclaredRelease, None] = dataclasses.field(default_factory=dict)
    left_out: dict[tuple[str, str], Place] = dataclasses.field(default_factory=dict)
    """The place of each remote base or plugin that was left out, by its sort and its name."""
    failure: Finding | None = None
    changes_objects: bool = False
    is_exact: bool = True
    """Whether the build gives the objects as they are deployed. It does not if a change to them was left out."""

    def include(self, other: "StagedBuild") -> None:
        self.reached |= other.reached
        self.objects |= other.objects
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
    def __init__(self, tree: Tree, scratch: Path) -> None:
        self.tree = tree
        self._scratch = scratch
        self._stages: dict[Path, StagedBuild] = {}
        self._files: dict[Path, tuple[Path, dict[int, Written]]] = {}
        self._open: list[Path] = []
        self._numbers = itertools.count(1)

    def of_folder(self, folder: Path) -> StagedBuild:
        """Stage the kustomization of a folder, which must have one."""
        if folder not in self._stages:
            file = self.tree.kustomization(folder)
            assert file
            document = next(iter(self.tree.documents(file)), yamlfile.Document({}, self.tree.name(file)))
            self._open.append(folder)
            stage = self._stages[folder] = self.of_data(document.data, document.place, folder)
            self._open.pop()
            stage.reached |= {folder, file}
            stage.failure = next(iter(self.tree.findings.get(file, ())), stage.failure)
        return self._stages[folder]

    def of_data(self, data: Any, origin: Origin, folder: Path) -> StagedBuild:
        stage = StagedBuild(origin(()), self._new_path())
        stage.copy.mkdir()
        if isinstance(data, dict):
            copied = _Copier(self, stage, _respelt(data), origin, folder).kustomization()
            (stage.copy / "kustomization.yaml").write_text(_as_yaml(copied), encoding="utf-8")
        else:
            stage.fail("it is not a mapping", "Write resources: and a list beneath it.", stage.place)
        if stage.size > manifests.MAX_OBJECTS:
            raise manifests.too_many(stage.place)
        return stage

    def include(self, stage: StagedBuild, path: Path, place: Place) -> Path | None:
        """Add a file or a folder to the stage. Return the path of its copy, or None if it is left out."""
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
            return inner.copy
        else:
            stage.fail(f"{self.tree.name(path)} has no kustomization.yaml", "Add one, or name its files.", place)
        return None

    def _include_file(self, stage: StagedBuild, file: Path) -> Path:
        if file not in self._files:
            marked = {next(self._numbers): written for written in self.tree.written(file)}
            copy = self._new_path()
            texts = (_as_yaml(_marked(written.data, mark)) for mark, written in marked.items())
            copy.write_text("\n---\n".join(texts), encoding="utf-8")
            self._files[file] = copy, marked
        copy, marked = self._files[file]
        stage.objects |= marked
        stage.size += len(marked)
        return copy

    def copy_of(self, file: Path) -> Path:
        copy = self._new_path()
        with file.open("rb") as stream:
            copy.write_bytes(stream.read(yamlfile.MAX_BYTES))
        return copy

    def _new_path(self) -> Path:
        return self._scratch / f"staged-{next(self._numbers)}"


@dataclasses.dataclass(frozen=True)
class _Copier:
    staging: Staging
    stage: StagedBuild
    data: Json
    origin: Origin
    folder: Path

    def kustomization(self) -> Json:
        data, stage = self.data, self.stage
        for key in data:
            if key in _KEYS and key not in _DROPPED and not isinstance(data[key], list | None):
                stage.fail(f"{key} is not a list", "Start each entry with a dash.", self.origin((key,)))
        stage.releases |= dict.fromkeys(releases.of_kustomization(self.staging.tree, self.folder, data, self.origin))
        stage.changes_objects = bool(data.keys() - {"apiVersion", "kind", "metadata", "resources", *_GENERATORS})
        copied = {key: value for key, value in data.items() if key not in _KEYS}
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
        if namespace := text_at(data, "namespace"):
            moving = Written({"metadata": {"namespace": namespace}}, lambda path: self.origin(("namespace",)))
            stage.patches[Patch(moving, {})] = None
        return copied

    def _find(self, name: Any, path: KeyPath, *, is_needed: bool = True) -> Path | None:
        if _REMOTE.search(str(name)):
            self.stage.left_out["remote base", str(name)] = self.origin(path)
            self.stage.is_exact &= path[0] in ("resources", "bases", *_GENERATORS)
            return None
        found = self.staging.tree.find(self.folder, str(name))
        if found and os.access(found, os.R_OK) and (found.is_file() or (found.is_dir() and path[0] in _INCLUDES)):
            self.stage.reached.add(found)
            return found
        if is_needed:
            reason = f"{name} is not in the repository, or cannot be read"
            self.stage.fail(reason, "Correct the path, or add the file.", self.origin(path))
        return None

    def _file(self, name: Any, path: KeyPath, *, is_needed: bool = True) -> Iterator[str]:
        if found := self._find(name, path, is_needed=is_needed):
            yield f"../{self.staging.copy_of(found).name}"

    def _resource(self, name: Any, path: KeyPath) -> Iterator[str]:
        found = self._find(name, path)
        if found and (copy := self.staging.include(self.stage, found, self.origin(path))):
            yield f"../{copy.name}"

    def _replacement(self, entry: Any, path: KeyPath) -> Iterator[Any]:
        entry = _respelt(entry)
        yield from ({"path": copy} for copy in self._file(entry["path"], path)) if at(entry, "path") else [entry]

    def _generator(self, entry: Any, path: KeyPath) -> Iterator[Json]:
        """Copy a generator's files.

        A Secret's may be missing: they are often kept out of git, and no route needs them.
        """
        entry, is_needed = mapping_at(_respelt(entry)), path[0] == "configMapGenerator"
        files: list[str] = []
        for text in map(str, items_at(entry, "files")):
            key, _, name = text.rpartition("=")
            files += (f"{key or Path(name).name}={copy}" for copy in self._file(name, path, is_needed=is_needed))
            if found := self._find(name, path, is_needed=False):
                self.stage.generated[text_at(entry, "name"), key or Path(name).name] = found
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
                yield _as_yaml(data) + "\n"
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
            yield lenient | settings | {"patch": _as_yaml(written.data)}


def _respelt(data: Any) -> Any:
    """Return a mapping with its known keys in their usual spelling, since kustomize reads them in any case."""
    return {_SPELLINGS.get(k.casefold(), k): value for k, value in data.items()} if isinstance(data, dict) else data


def _marked(data: Any, number: int) -> Any:
    if not isinstance(at(data, "metadata"), dict):
        return data
    annotations = mapping_at(data, "metadata", "annotations") | {MARK: str(number)}
    return data | {"metadata": data["metadata"] | {"annotations": annotations}}


def _as_yaml(data: Any) -> str:
    """Return the data as JSON, with escapes for the characters that YAML does not accept as they are."""
    text = json.dumps(data, ensure_ascii=False)
    return re.sub("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff\ud800-\udfff]", lambda c: f"\\u{ord(c[0]):04x}", text)
