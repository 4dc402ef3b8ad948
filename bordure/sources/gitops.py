"""What Flux's Kustomization and Argo CD's Application and ApplicationSet deploy from the repository."""

import copy
import dataclasses
import fnmatch
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ..findings import KeyPath, Place
from ..kube import helm_values
from ..kube.fields import at, items_at, mapping_at, text_at
from ..kube.objects import Json, Manifest, Origin
from . import helm_objects, releases
from .manifests import beneath
from .releases import DeclaredRelease
from .tree import CHART, REMOTE_SOURCE, Tree, real
from .variables import with_texts

_FLUX = ("kustomize.toolkit.fluxcd.io", "Kustomization")
_APPLICATION, _SET = (("argoproj.io", kind) for kind in ("Application", "ApplicationSet"))
_HERE = ("", "in-cluster", "https://kubernetes.default.svc")
_SETTINGS = ("namespace", "namePrefix", "nameSuffix", "patches", "components")
_SKIP = b"+argocd:skip-file-rendering"
_MAX_GLOBS = 1000


@dataclasses.dataclass(frozen=True)
class Sync:
    """One folder or chart that a GitOps object deploys."""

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
    top: Path | None = None
    """The folder at which Flux's source starts."""
    release: DeclaredRelease | None = None

    @property
    def is_flux(self) -> bool:
        return self.directory is None

    def files(self, tree: Tree) -> Iterator[Path]:
        """Yield the files that Argo CD takes from a plain folder."""
        include, exclude = (_globs(text_at(self.directory, key)) for key in ("include", "exclude"))
        for file in filter(Path.is_file, tree.walk(self.folder, lambda folder: bool(at(self.directory, "recurse")))):
            name = str(file.relative_to(self.folder)) if file.is_relative_to(self.folder) else file.name
            is_included = include == [""] or any(fnmatch.fnmatchcase(name, glob) for glob in include)
            is_chosen = is_included and not any(fnmatch.fnmatchcase(name, glob) for glob in exclude)
            if is_chosen and not (tree.documents(file) and _SKIP in tree.content(file)):
                yield file


def _globs(pattern: str) -> list[str]:
    """Return a glob for each choice that the pattern's braces give."""
    waiting, globs = [pattern], list[str]()
    while waiting and len(globs) < _MAX_GLOBS:
        if found := re.search(r"\{([^{}]*)\}", glob := waiting.pop()):
            waiting += (glob[: found.start()] + choice.strip() + glob[found.end() :] for choice in found[1].split(","))
        else:
            globs.append(glob)
    return globs


def is_sync(data: Any) -> bool:
    return (text_at(data, "apiVersion").rpartition("/")[0], text_at(data, "kind")) in (_FLUX, _APPLICATION, _SET)


class Elsewhere(NamedTuple):
    """A source in another repository, which cannot be read and makes objects in this namespace."""

    namespace: str
    url: str
    """The repository's URL, with the revision and the path where they are known."""


def deployed_by(tree: Tree, owner: Manifest) -> Iterator[Sync | Elsewhere]:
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


def _folder(tree: Tree, owner: Manifest, path: str, *, is_own: bool) -> Path | None:
    """Return the source's folder, or record the source as remote if its path is not in this repository.

    Every repository has a top, so a path to the top counts only with `is_own`.
    """
    found = tree.find_for(owner, path) if is_own or path.strip("./") else None
    if found is None or not found.is_dir():
        tree.leave_out(REMOTE_SOURCE, f"{owner} at {path or '.'}", owner.place())
        return None
    return found


def _flux(tree: Tree, owner: Manifest) -> Iterator[Sync | Elsewhere]:
    spec = mapping_at(owner.body, "spec")
    is_own = text_at(spec, "sourceRef", "name") == "flux-system"
    if folder := _folder(tree, owner, text_at(spec, "path"), is_own=is_own):
        settings = {key: spec[key] for key in _SETTINGS if spec.get(key)}
        settings |= {"namespace": spec["targetNamespace"]} if spec.get("targetNamespace") else {}
        settings |= helm_objects.common_metadata(owner)
        if spec.get("ignoreMissingComponents"):
            settings["components"] = [name for name in items_at(spec, "components") if tree.find(folder, str(name))]

        def origin(path: KeyPath) -> Place:
            return owner.place("spec", *("targetNamespace" if key == "namespace" else key for key in path))

        cluster, top = text_at(spec, "kubeConfig", "secretRef", "name"), tree.top_for(owner, text_at(spec, "path"))
        yield Sync(owner, folder, settings, origin, "default", cluster, top=top)
    else:
        yield Elsewhere(text_at(spec, "targetNamespace") or owner.namespace, "")


def _application(tree: Tree, owner: Manifest) -> Iterator[Sync | Elsewhere]:
    spec = mapping_at(owner.body, "spec")
    paths: list[KeyPath] = [("spec", "sources", index) for index in range(len(items_at(spec, "sources")))]
    cluster = text_at(spec, "destination", "name") or text_at(spec, "destination", "server")
    for path in paths or [("spec", "source")]:
        source = mapping_at(owner.body, *path)
        name = text_at(source, "repoURL").removesuffix(".git").rpartition("/")[2]
        is_own = any(top.name == name for top in tree.tops(owner))
        folder = _folder(tree, owner, text_at(source, "path"), is_own=is_own) if at(source, "path") else None
        application = _overridden(tree, owner, path, folder) if folder else owner
        source = mapping_at(application.body, *path)
        # Any setting under `directory` makes Argo CD read plain files, whatever else the folder holds.
        directory = {key: value for key, value in mapping_at(source, "directory").items() if value}
        is_detected = folder is not None and not directory and not tree.kustomization(folder)
        namespace, where = text_at(spec, "destination", "namespace") or "default", "" if cluster in _HERE else cluster
        origin = beneath(owner.origin, *path, "kustomize")
        if at(source, "chart") or (folder and is_detected and tree.find(folder, CHART)):
            release = releases.of_argo(tree, application, path, folder)
            yield Sync(owner, folder or tree.root, {}, origin, namespace, where, {}, release=release)
        elif folder and "plugin" in source and not tree.kustomization(folder):
            tree.leave_out("plugin", str(owner), owner.place(*path))
        elif folder:
            yield Sync(owner, folder, _settings(mapping_at(source, "kustomize")), origin, namespace, where, directory)
        elif at(source, "path"):
            url = "/".join(text_at(source, key) for key in ("repoURL", "targetRevision", "path"))
            yield Elsewhere(text_at(spec, "destination", "namespace"), url)


def _overridden(tree: Tree, owner: Manifest, path: KeyPath, folder: Path) -> Manifest:
    """Return the Application with what the folder's `.argocd-source` files change in the source at this path."""
    body = owner.body
    for file in filter(None, (tree.find(folder, f".argocd-source{end}.yaml") for end in ("", f"-{owner.name}"))):
        for document in tree.documents(file):
            body = copy.deepcopy(body)
            source, given = mapping_at(body, *path), mapping_at(document.data)
            tools: Json = {key: given[key] for key in ("kustomize", "helm", "directory", "plugin") if key in given}
            source |= helm_values.merged(source, tools)
    return Manifest(body, owner.origin)


def _settings(kustomize: Json) -> Json:
    """Return an Application's settings for kustomize as the fields of a kustomization."""
    settings = {key: value for key, value in kustomize.items() if key in (*_SETTINGS, "commonAnnotations") and value}
    if labels := mapping_at(kustomize, "commonLabels"):
        settings["labels"] = [{"pairs": labels, "includeSelectors": not kustomize.get("labelWithoutSelector")}]
    return settings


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
            name = _filled(text_at(template, "metadata", "name"), parameters)
            metadata = owner.metadata | ({"name": name} if name else {})
            body = owner.body | {"kind": _APPLICATION[1], "metadata": metadata, "spec": spec}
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
    top = next((top for top in tree.tops(owner) if tree.find(top, fixed)), None)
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
