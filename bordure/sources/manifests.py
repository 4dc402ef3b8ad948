"""Kubernetes objects from files, folders and standard input, as kubectl reads them."""

import dataclasses
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..findings import CannotTell, Code, Finding, Place, dotted, error, using_file, warning
from ..kube import yamlfile
from ..kube.objects import CLUSTER_SCOPED, GATEWAY_GROUP, Json, Manifest, Origin

MAX_OBJECTS = 100_000
STDIN = "<stdin>"

SUFFIXES = (".yaml", ".yml", ".json")
FLUX_SOURCES = "source.toolkit.fluxcd.io"
_KUSTOMIZE_GROUP = "kustomize.config.k8s.io"
KUSTOMIZE_FILES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
# creationTimestamp stays: the older of two routes wins a tie, and the API server ignores it in a write.
_SET_BY_SERVER = ("managedFields", "resourceVersion", "uid", "generation", "selfLink")
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


class Written(NamedTuple):
    """The data that a file holds in the place of one object. It may turn out not to be a valid object."""

    data: Any
    origin: Origin
    source: object = None
    """Identifies where it was written. Everything that is built from it has the same source."""


def read_manifests(
    paths: Sequence[str], *, namespace: str = "default", root: Path | None = None
) -> tuple[list[Manifest], list[Finding]]:
    """Read the files as `kubectl apply -f` does, without building anything; `-` is standard input.

    Paths are relative to `root`, and are reported as given. Raises CannotTell with every file that
    cannot be read, or when there is no object at all.
    """
    unreadable: list[Finding] = []
    read = (item for path in dict.fromkeys(paths) for item in _read_path(path, root or Path(), namespace, unreadable))
    objects, findings = each_once(read)
    if unreadable:
        raise CannotTell(*unreadable)
    if paths and not objects:
        raise CannotTell(*findings, no_objects(", ".join(paths)))
    return objects, findings


def each_once(items: Iterable[Manifest | Finding]) -> tuple[list[Manifest], list[Finding]]:
    """Separate objects from findings, and keep their order. Of two objects with one name, the later counts."""
    objects: dict[tuple[str, str, str], Manifest] = {}
    findings: list[Finding] = []
    for item in items:
        if isinstance(item, Finding):
            findings.append(item)
            continue
        if (earlier := objects.get(item.identity)) and _meaning(earlier) != _meaning(item):
            message = f"{item} is also at {earlier.place()}, with other content; this one replaces it"
            findings.append(warning(Code.DUPLICATE_OBJECT, message, "Rename one, or remove it.", item.place(), item))
        objects[item.identity] = item
        if len(objects) > MAX_OBJECTS:
            raise too_many(item.place())
    return list(objects.values()), findings


def _meaning(manifest: Manifest) -> Json:
    """Return what two copies of an object must agree on. Cilium's chart makes a class that people often write too."""
    if (manifest.group, manifest.kind) == (GATEWAY_GROUP, "GatewayClass") and isinstance(manifest.spec, dict):
        return manifest.spec | {"description": None}
    # Each Kustomization that deploys a shared source gives it labels of its own.
    return {"spec": manifest.body.get("spec")} if manifest.group == FLUX_SOURCES else manifest.body


def too_many(place: Place) -> CannotTell:
    message = f"the input holds more than {MAX_OBJECTS:,} objects"
    return CannotTell(error(Code.INPUT_TOO_LARGE, message, "Check it in parts.", place))


def _read_path(path: str, root: Path, namespace: str, unreadable: list[Finding]) -> Iterator[Manifest | Finding]:
    in_folder = path != "-" and os.path.isdir(root / path)  # noqa: PTH112 (Path.is_dir can raise)
    for file in _walk(root, path, set()) if in_folder else [path]:
        if isinstance(file, Finding):
            yield file
            continue
        try:
            documents = read_documents(file, root)
        except CannotTell as problem:
            unreadable += problem.findings
            continue
        for document in documents:
            if not in_folder or is_meant_as_object(document.data):
                yield from document.duplicates
                yield from (as_object(written, namespace) for written in written_in(document))


def read_documents(file: str, root: Path) -> list[yamlfile.Document]:
    if file != "-":
        return yamlfile.parse(yamlfile.read_text(root / file, file), file, yamlfile.KUBECTL)
    text = yamlfile.read_text(sys.stdin.buffer, STDIN) if sys.stdin else ""
    documents = yamlfile.parse(text, STDIN, yamlfile.KUBECTL)
    if not documents:  # The command before the pipe has failed, and that must not pass for a clean check.
        raise CannotTell(no_objects(STDIN))
    return documents


def _walk(root: Path, folder: str, seen: set[Path]) -> Iterator[str | Finding]:
    """Yield a folder's YAML files in order, without hidden entries or a Helm chart's own files."""
    if (real := (root / folder).resolve()) in seen:
        return
    seen.add(real)
    with using_file(folder, Code.UNREADABLE_FILE, "read it", "Check its permissions."):
        entries = sorted(os.scandir(real), key=lambda entry: entry.name)
    is_chart = any(entry.name == "Chart.yaml" for entry in entries)
    for entry in entries:
        path = str(Path(folder, entry.name))
        if entry.name.startswith(".") or (is_chart and entry.name in ("templates", "charts")):
            continue
        if entry.name == "Chart.yaml":
            message = "this folder is a Helm chart, and its unrendered templates were left out"
            fix = f"Render it first: helm template {folder} | bordure check -f -"
            yield warning(Code.NOT_RENDERED, message, fix, Place(path))
        elif entry.name in KUSTOMIZE_FILES:
            yield _kustomization(Place(path))
        elif os.path.isdir(entry):  # noqa: PTH112
            yield from _walk(root, path, seen)
        elif is_yaml_file(entry):
            yield path


def is_yaml_file(entry: os.DirEntry[str]) -> bool:
    """Return whether an entry should be read as YAML.

    A pipe or a device should not, as reading it might never end. A broken link should, so that it is reported.
    """
    is_special = os.path.exists(entry) and not os.path.isfile(entry)  # noqa: PTH110, PTH113 (those of Path can raise)
    return entry.name.lower().endswith(SUFFIXES) and not is_special


def is_meant_as_object(data: Any) -> bool:
    """Tell Kubernetes objects from the other YAML in a folder, such as Helm values and Pulumi's files."""
    if isinstance(data, list):
        return any(is_meant_as_object(item) for item in data)
    return isinstance(data, dict) and len({"apiversion", "kind", "metadata"} & {k.lower() for k in data}) >= 2


def written_in(document: yamlfile.Document) -> Iterator[Written]:
    """Yield the document itself, or its items if it is a List."""
    return _items(Written(document.data, document.place, (document.file, document.first_line)))


def _items(whole: Written) -> Iterator[Written]:
    data = whole.data
    is_typed = isinstance(data, dict) and _is_text(data.get("apiVersion")) and _is_text(data.get("kind"))
    if not (is_typed and data["kind"].endswith("List") and isinstance(data.get("items", 1) or [], list)):
        yield whole
        return
    # The API server leaves out the type of the items of a typed list.
    implied = {"apiVersion": data["apiVersion"], "kind": data["kind"].removesuffix("List")}
    for index, item in enumerate(data["items"] or []):
        typed = implied | item if isinstance(item, dict) else item
        yield from _items(Written(typed, beneath(whole.origin, "items", index), (whole.source, index)))


def as_yaml(data: Any) -> str:
    """Return the data as JSON, with escapes for the characters that YAML does not accept as they are."""
    text = json.dumps(data, ensure_ascii=False)
    return re.sub("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff\ud800-\udfff]", lambda c: f"\\u{ord(c[0]):04x}", text)


def beneath(origin: Origin, *at: str | int) -> Origin:
    """Return the origin of the part at this path. The paths of its places start at that part."""
    return lambda path: dataclasses.replace(origin((*at, *path)), path=dotted(path) or None)


def as_object(written: Written, namespace: str) -> Manifest | Finding:
    data, origin, _ = written
    if not isinstance(data, dict):
        message = f"this is {'a list' if isinstance(data, list) else 'a bare value'}, not a Kubernetes object"
        fix = "Write each object as a mapping with apiVersion, kind and metadata, and put --- between them."
        return error(Code.NOT_AN_OBJECT, message, fix, origin(()))
    if missing := [key for key in ("apiVersion", "kind") if not _is_text(data.get(key))]:
        message = f"this is not a Kubernetes object: it has no {' and no '.join(missing)}"
        return error(Code.NOT_AN_OBJECT, message, "Add what is missing, or leave the file out.", origin(()))
    if data["apiVersion"].startswith(f"{_KUSTOMIZE_GROUP}/"):
        return _kustomization(origin(()))
    return _identity_problem(data, origin) or Manifest(applicable(data, namespace), origin)


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and value != ""


def _identity_problem(data: Json, origin: Origin) -> Finding | None:
    metadata = data["metadata"] if isinstance(data.get("metadata"), dict) else {}
    for key in ("name", "namespace"):
        if not isinstance(metadata.get(key), str | None):
            message = f"the {key} of this {data['kind']} is not text"
            fix = "Quote it: a bare number, or a word such as no or on, is not read as text."
            return error(Code.NOT_AN_OBJECT, message, fix, origin(("metadata", key)))
    if metadata.get("name"):
        return None
    place = origin(("metadata", "name"))
    if data["apiVersion"].rpartition("/")[0] in ("", GATEWAY_GROUP) and "generateName" not in metadata:
        return error(Code.NOT_AN_OBJECT, f"this {data['kind']} has no metadata.name", "Give it a name.", place)
    message = f"this {data['kind']} has no metadata.name, so it was left out"
    return warning(Code.UNNAMED_OBJECT, message, "If it is meant for the cluster, give it a name.", place)


def applicable(data: Json, namespace: str) -> Json:
    """Return the object without the fields that an export adds, and with the namespace that it will get."""
    exported = "uid" in data["metadata"]
    dropped = (*_SET_BY_SERVER, "ownerReferences") if exported else _SET_BY_SERVER
    metadata = {k: v for k, v in data["metadata"].items() if k not in dropped and v is not None}
    if isinstance(annotations := metadata.get("annotations"), dict):
        metadata["annotations"] = {k: v for k, v in annotations.items() if k != _LAST_APPLIED}
    if data["kind"] in CLUSTER_SCOPED:
        metadata.pop("namespace", None)
    elif not metadata.get("namespace"):
        metadata["namespace"] = namespace
    return {key: value for key, value in data.items() if key != "status"} | {"metadata": metadata}


def _kustomization(place: Place) -> Finding:
    message = "this kustomization was not applied: the files are read as they are, without its changes"
    fix = "Build it first, with kubectl kustomize, and name what that gives."
    return warning(Code.NOT_RENDERED, message, fix, place)


def no_objects(where: str) -> Finding:
    fix = "Name files or folders that hold manifests. After a pipe, see whether the first command failed."
    return error(Code.NO_OBJECTS, "there is no Kubernetes object here", fix, Place(where))
