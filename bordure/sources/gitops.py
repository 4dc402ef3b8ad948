"""What Flux's Kustomization and Argo CD's Application and ApplicationSet deploy from the repository."""

import dataclasses
import fnmatch
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ..findings import KeyPath
from ..kube.fields import at, items_at, mapping_at, text_at
from ..kube.objects import Json, Manifest, Origin
from . import releases
from .manifests import beneath
from .releases import DeclaredRelease
from .tree import CHART, Tree, real
from .variables import with_texts

_FLUX = ("kustomize.toolkit.fluxcd.io", "Kustomization")
_APPLICATION, _SET = (("argoproj.io", kind) for kind in ("Application", "ApplicationSet"))
_HERE = ("", "in-cluster", "https://kubernetes.default.svc")
_SETTINGS = ("namespace", "namePrefix", "nameSuffix", "patches", "components")


@dataclasses.dataclass(frozen=True)
class Sync:
    """One folder that a GitOps object deploys."""

    owner: Manifest
    folder: Path
    settings: Json
    """The fields of a kustomization that the owner lays over the folder."""
    origin: Origin
    """Tells where `settings` were written."""
    namespace: str
    """The namespace of the objects that name none."""
    cluster: str
    """The cluster that gets it. This is empty for the cluster that holds the owner."""
    directory: Json | None = None
    """How Argo CD reads a folder that has no kustomization. For Flux it is None."""
    among: Path | None = None
    """The folder from which an ApplicationSet chose it."""

    def takes(self, file: Path) -> bool:
        name = str(file.relative_to(self.folder)) if file.is_relative_to(self.folder) else file.name
        include, exclude = (text_at(self.directory, key).strip("{}").split(",") for key in ("include", "exclude"))
        is_included = include == [""] or any(fnmatch.fnmatchcase(name, glob.strip()) for glob in include)
        return is_included and not any(fnmatch.fnmatchcase(name, glob.strip()) for glob in exclude)


def is_sync(data: Any) -> bool:
    return (text_at(data, "apiVersion").rpartition("/")[0], text_at(data, "kind")) in (_FLUX, _APPLICATION, _SET)


class Elsewhere(NamedTuple):
    """A source in another repository, which cannot be read and makes objects in this namespace."""

    namespace: str
    url: str
    """The repository's URL, with the revision and the path where they are known."""


def deployed_by(tree: Tree, owner: Manifest) -> Iterator[Sync | DeclaredRelease | Elsewhere]:
    if (owner.group, owner.kind) == _FLUX:
        yield from _flux(tree, owner)
    elif (owner.group, owner.kind) == _APPLICATION:
        yield from _application(tree, owner)
    elif (owner.group, owner.kind) == _SET:
        for application, searched in _applications(tree, owner):
            for deployed in _application(tree, application):
                if isinstance(deployed, Sync) and searched in deployed.folder.parents:
                    yield dataclasses.replace(deployed, among=searched)
                else:
                    yield deployed


def _tops(tree: Tree, owner: Manifest) -> list[Path]:
    """Return the folders at which the owner's paths may start.

    A source, such as an OCI artifact, may hold only a part of the repository.
    """
    return tree.above(real(tree.root / (owner.place().file or "")))


def _find(tree: Tree, owner: Manifest, path: str) -> Path | None:
    return next(filter(None, (tree.find(top, path.lstrip("/")) for top in _tops(tree, owner))), None)


def _folder(tree: Tree, owner: Manifest, path: str, *, is_own: bool) -> Path | None:
    """Return the source's folder, or record the source as remote if its path is not in this repository.

    Every repository has a top, so a path to the top counts only with `is_own`.
    """
    found = _find(tree, owner, path) if is_own or path.strip("./") else None
    if found is None or not found.is_dir():
        tree.leave_out("remote source", str(owner), owner.place())
        return None
    return found


def _flux(tree: Tree, owner: Manifest) -> Iterator[Sync | Elsewhere]:
    spec = mapping_at(owner.body, "spec")
    is_own = text_at(spec, "sourceRef", "name") == "flux-system"
    if folder := _folder(tree, owner, text_at(spec, "path"), is_own=is_own):
        settings = {key: spec[key] for key in _SETTINGS if spec.get(key)}
        settings |= {"namespace": spec["targetNamespace"]} if spec.get("targetNamespace") else {}

        def origin(path: KeyPath) -> Any:
            return owner.place("spec", *("targetNamespace" if key == "namespace" else key for key in path))

        yield Sync(owner, folder, settings, origin, "default", text_at(spec, "kubeConfig", "secretRef", "name"))
    else:
        yield Elsewhere(text_at(spec, "targetNamespace") or owner.namespace, "")


def _application(tree: Tree, owner: Manifest) -> Iterator[Sync | DeclaredRelease | Elsewhere]:
    spec = mapping_at(owner.body, "spec")
    paths: list[KeyPath] = [("spec", "sources", index) for index in range(len(items_at(spec, "sources")))]
    cluster = text_at(spec, "destination", "name") or text_at(spec, "destination", "server")
    for path in paths or [("spec", "source")]:
        source = mapping_at(owner.body, *path)
        name = text_at(source, "repoURL").removesuffix(".git").rpartition("/")[2]
        is_own = any(top.name == name for top in _tops(tree, owner))
        folder = _folder(tree, owner, text_at(source, "path"), is_own=is_own) if at(source, "path") else None
        if at(source, "chart") or (folder and (folder / CHART).is_file() and not tree.kustomization(folder)):
            yield from releases.of_argo(tree, owner, path, folder, lambda file: _find(tree, owner, file))
        elif folder and "plugin" in source and not tree.kustomization(folder):
            tree.leave_out("plugin", str(owner), owner.place(*path))
        elif folder:
            settings = {key: value for key, value in mapping_at(source, "kustomize").items() if key in _SETTINGS}
            namespace = text_at(spec, "destination", "namespace") or "default"
            origin, where = beneath(owner.origin, *path, "kustomize"), "" if cluster in _HERE else cluster
            yield Sync(owner, folder, settings, origin, namespace, where, mapping_at(source, "directory"))
        elif at(source, "path"):
            url = "/".join(text_at(source, key) for key in ("repoURL", "targetRevision", "path"))
            yield Elsewhere(text_at(spec, "destination", "namespace"), url)


def _applications(tree: Tree, owner: Manifest) -> Iterator[tuple[Manifest, Path | None]]:
    template = mapping_at(owner.body, "spec", "template")
    for generator in items_at(owner.body, "spec", "generators"):
        if not (at(generator, "list", "elements") or at(generator, "git")):
            tree.leave_out("ApplicationSet generator", str(owner), owner.place("spec", "generators"))
        listed = [(mapping_at(element), None) for element in items_at(generator, "list", "elements")]
        for parameters, searched in (*listed, *_folders(tree, owner, generator)):
            spec = _filled(mapping_at(template, "spec"), parameters)
            if "{{" in str([at(spec, "destination"), at(spec, "source", "path")]):
                tree.leave_out("ApplicationSet template", str(owner), owner.place("spec", "template"))
                continue
            body = owner.body | {"kind": _APPLICATION[1], "spec": spec}
            yield Manifest(body, beneath(owner.origin, "spec", "template")), searched


def _folders(tree: Tree, owner: Manifest, generator: Any) -> Iterator[tuple[Json, Path | None]]:
    """Yield the parameters of each folder or file that a git generator finds, and the subfolder that was searched."""
    included: dict[str, tuple[Path, Path | None]] = {}
    excluded: set[str] = set()
    for key in ("directories", "files"):
        for entry in items_at(generator, "git", key):
            for name, path, searched in _matching(tree, owner, text_at(entry, "path"), wants_files=key == "files"):
                if at(entry, "exclude") is True:
                    excluded.add(name)
                else:
                    included[name] = path, searched
    for name, (path, searched) in included.items():
        if name not in excluded:
            yield _parameters(tree, name, path), searched


def _matching(tree: Tree, owner: Manifest, glob: str, *, wants_files: bool) -> Iterator[tuple[str, Path, Path | None]]:
    """Yield the name and path of each match, and the subfolder that was searched."""
    pattern = glob.strip("/").removeprefix("./")
    fixed = re.sub(r"[^/]*[*?\[].*", "", pattern, flags=re.DOTALL)
    top = next((top for top in _tops(tree, owner) if tree.find(top, fixed)), None)
    if top is None:
        return
    for path in tree.walk(start := real(top / fixed)):
        if path.is_relative_to(top) and path.is_dir() != wants_files:
            name = str(path.relative_to(top))
            # For files, a * also spans folders.
            if fnmatch.fnmatchcase(name, pattern) and (wants_files or name.count("/") == pattern.count("/")):
                yield name, path, start if fixed else None


def _parameters(tree: Tree, name: str, path: Path) -> Json:
    parts = name.split("/")[: -1 if path.is_file() else None]
    content = mapping_at([document.data for document in tree.documents(path)], 0) if path.is_file() else {}
    parameters = content | dict.fromkeys(("path", "path.path"), "/".join(parts))
    parameters |= dict.fromkeys(("path.basename", "path.basenameNormalized"), "".join(parts[-1:]))
    for index, part in enumerate(parts):
        parameters[f"path[{index}]"] = parameters[f"indexpath.segments{index}"] = part
    return parameters


def _filled(value: Any, parameters: Json) -> Any:
    """Fill in a template's plain references to parameters, in either of Argo CD's two syntaxes, and leave the rest."""

    def replace(found: re.Match[str]) -> str:
        name = re.sub(r"(^|\s)\s*\.?", "", found[1])
        return text_at(parameters, name) or text_at(parameters, *name.split(".")) or found[0]

    return with_texts(value, lambda text, path: re.sub(r"\{\{(.*?)\}\}", replace, text))
