"""Runs kustomize on staged copies, and leads each field of the result back to the line that set it.

Most of a small build's time goes to kustomize's start, so many stages are built in one run. Each stage's objects get an
API version of their own there, which keeps them from clashing with or referring to those of another.
"""

import functools
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Container, Sequence
from pathlib import Path
from typing import Any

import re2

from ..findings import CannotTell, Code, KeyPath, Place, dotted, error
from ..kube import yamlfile
from ..kube.fields import at, items_at, mapping_at, text_at
from ..upstream.helm import LAZY_COLLECTOR
from . import results
from .manifests import Written, as_yaml
from .staging import MARK, Patch, StagedBuild
from .tree import Tree

TIMEOUT = 60
_OBJECTS_IN_A_RUN = 150
"""kustomize compares each object with every other, so a larger run would be slower than two small ones."""
_OWN_VERSION = "bordureApiVersion"
_STEPS = re.compile(
    r"[Ee]rror: |accumulating (resources|components)( from)?:?|accumulation err=|merging resources from"
    r"|recursed (accumulation of|merging from) path|must (build at directory|resolve to a file)|file is not directory"
)
# If a URL gets past the staging, nothing is fetched: git may use no protocol, and Go's client cannot reach this proxy.
_OFFLINE = {"GIT_ALLOW_PROTOCOL": "none", "KUBECONFIG": os.devnull, "NO_PROXY": "", "no_proxy": ""} | dict.fromkeys(
    ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), "http://offline.invalid:0"
)


def command() -> list[str] | None:
    if shutil.which("kustomize"):
        return ["kustomize", "build"]
    return ["kubectl", "kustomize"] if shutil.which("kubectl") else None


Output = list[Any] | str
"""The objects that kustomize built, or the reason why it failed."""


def build(tree: Tree, stages: Sequence[StagedBuild], program: list[str]) -> None:
    """Give each stage its built objects. One that kustomize cannot build gets none, and a failure."""
    keys = {stage: _key(stage, program) for stage in stages if not stage.failure}
    outputs = {stage: known for stage, key in keys.items() if (known := results.load(key)) is not None}
    missing = [stage for stage in keys if stage not in outputs]
    joint = list(filter(_may_share_a_run, missing))
    groups = [[stage] for stage in missing if stage not in joint]
    runs = min(len(joint), 1 + sum(len(stage.objects) for stage in joint) // _OBJECTS_IN_A_RUN)
    groups += (joint[start::runs] for start in range(runs))
    while groups:
        for built in results.in_parallel(lambda group: _built(group, program), groups):
            for stage, output in built.items():
                outputs[stage] = output
                if isinstance(output, list):  # A failure may be the machine's, and not the input's.
                    results.store(keys[stage], output)
        groups = [part for group in groups for part in _retries(group, outputs)]
    for stage in stages:
        if isinstance(output := outputs.get(stage, []), str):
            stage.fail(output, "Run `kubectl kustomize` on it for more.", stage.place)
        stage.built = [_traced(tree, stage, data) for data in items_at(output)]


def _key(stage: StagedBuild, program: list[str]) -> bytes:
    return results.key(program[0], [stage.name, [stage.files[name].decode() for name in stage.releases.values()]])


def _may_share_a_run(stage: StagedBuild) -> bool:
    """Return False if the stage could act on others, or has two objects that only their API versions tell apart."""
    ids = {
        (text_at(own.data, "apiVersion"), text_at(own.data, "kind"), _name(own.data)) for own in stage.objects.values()
    }
    return not stage.reaches_out and len(ids) == len({identity[1:] for identity in ids})


def _retries(group: list[StagedBuild], done: Container[StagedBuild]) -> list[list[StagedBuild]]:
    """Return the groups to build next. A run that gave nothing is halved, and other leftovers are built alone."""
    left = [stage for stage in group if stage not in done]
    return [left[::2], left[1::2]] if left == group else [[stage] for stage in left]


def _built(group: Sequence[StagedBuild], program: list[str]) -> dict[StagedBuild, Output]:
    """Return the output of each stage for which one run over them all gives what a run of its own would."""
    files = {name: content for stage in group for name, content in stage.files.items()}
    if len(group) == 1:
        return {group[0]: _run(files, group[0].name, program, group[0].place)}
    for number, stage in enumerate(group):
        patch = [
            {"op": "copy", "from": "/apiVersion", "path": f"/{_OWN_VERSION}"},
            {"op": "replace", "path": "/apiVersion", "value": f"bordure.invalid/{number}"},
        ]
        apart = {"resources": [f"../{stage.name}"], "patches": [{"target": {"name": ".*"}, "patch": as_yaml(patch)}]}
        files[f"{number}/kustomization.yaml"] = as_yaml(apart).encode()
    files["all/kustomization.yaml"] = as_yaml({"resources": [f"../{number}" for number in range(len(group))]}).encode()
    if isinstance(output := _run(files, "all", program, group[0].place), str):
        return {}
    built: dict[StagedBuild, list[Any]] = {stage: [] for stage in group}
    for data in output:
        built[group[int(data["apiVersion"].rpartition("/")[2])]].append(data)
        data["apiVersion"] = data.pop(_OWN_VERSION)
    # When an object is renamed, kustomize corrects what refers to it, which it can do only in a run of its own.
    return {stage: objects for stage, objects in built.items() if all(_kept_name(stage, data) for data in objects)}


def _kept_name(stage: StagedBuild, data: Any) -> bool:
    source = stage.objects.get(text_at(data, "metadata", "annotations", MARK))
    is_kept = _name(data) == _name(source.data) if source else _name(data) in stage.generators
    return is_kept or at(data, "kind") == "Namespace"  # No reference follows a Namespace's name.


def _run(files: dict[str, bytes], folder: str, program: list[str], place: Place) -> Output:
    with tempfile.TemporaryDirectory(prefix="bordure-") as scratch:
        for name, content in files.items():
            Path(scratch, name).parent.mkdir(exist_ok=True)
            Path(scratch, name).write_bytes(content)
        argv = [*program, "--load-restrictor", "LoadRestrictionsNone", f"{scratch}/{folder}"]
        try:
            done = subprocess.run(
                argv,
                env=LAZY_COLLECTOR | os.environ | _OFFLINE,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=TIMEOUT,
                check=False,
            )
            if done.returncode < 0:
                raise OSError(0, f"it was ended by signal {-done.returncode}")
        except subprocess.TimeoutExpired:
            if folder == "all":
                return "The halves may each finish in time."
            message = f"kustomize took more than {TIMEOUT} s to build this"
            raise CannotTell(error(Code.INPUT_TOO_LARGE, message, "Check it in parts.", place)) from None
        except OSError as problem:
            message = f"cannot run {program[0]}: {problem.strerror}"
            raise CannotTell(error(Code.KUSTOMIZATION_FAILED, message, "Install it again.", place)) from None
    if done.returncode:
        return _reason(done.stderr)
    documents = yamlfile.parse(done.stdout.decode(errors="replace"), place.file or "", yamlfile.KUBECTL)
    # kustomize's own order depends on the API versions, and so on whether the run was shared.
    return sorted((document.data for document in documents), key=_order)


def _order(data: Any) -> tuple[str, ...]:
    return text_at(data, "kind"), text_at(data, "metadata", "namespace"), _name(data)


def _reason(stderr: bytes) -> str:
    """Pick the cause out of kustomize's error, which wraps it in each step that led to it and names the copies."""
    lines = stderr.decode(errors="replace").splitlines()
    said = " ".join(line.strip() for line in lines if not line.startswith("#"))
    parts = (_STEPS.sub("", part).strip(" :'\"") for part in re.split(r"\S*staged-\S*", said))
    return max(parts, key=len)[:300] or "kustomize failed, and did not say why"


def _traced(tree: Tree, stage: StagedBuild, data: Any) -> Written:
    annotations = mapping_at(data, "metadata", "annotations")
    mark = str(annotations.pop(MARK, ""))
    if not annotations:
        mapping_at(data, "metadata").pop("annotations", None)
    source = stage.objects.get(mark) if mark else _by_name(stage, data)
    origin = functools.partial(_place, tree, stage, data, source)
    return Written(data, origin, source.source if source else object())


def _by_name(stage: StagedBuild, data: Any) -> Written | None:
    """Find the source of an object that lost its mark, as happens when a patch replaces all annotations."""
    if at(data, "kind") in ("ConfigMap", "Secret"):  # A generator may have made it.
        return None
    alike = (written for written in stage.objects.values() if at(written.data, "kind") == at(data, "kind"))
    named = (written for written in alike if _name(written.data) in _name(data))
    return max(named, key=lambda written: len(_name(written.data)), default=None)


def _name(data: Any) -> str:
    return text_at(data, "metadata", "name")


def _place(tree: Tree, stage: StagedBuild, data: Any, source: Written | None, path: KeyPath) -> Place:
    if source is None:
        for (name, key), file in stage.generated.items():
            if tuple(path[:2]) == ("data", key) and name in _name(data) and tree.documents(file):
                return tree.documents(file)[0].place(path[2:])
        return Place(stage.place.file, stage.place.line, dotted(path) or None)
    if len(path) > 1 and at(data, *path) != at(source.data, *path):
        for patch in reversed(stage.patches):
            if _is_for(patch, source.data, data) and (found := _in_patch(patch.written, path, at(data, *path))):
                return Place(found.file, found.line, dotted(path))
    return source.origin(path)


def _is_for(patch: Patch, *forms: Any) -> bool:
    kind, name = text_at(patch.target, "kind") or ".*", text_at(patch.target, "name") or ".*"
    try:
        is_of_kind = re2.fullmatch(kind, text_at(forms[0], "kind"))
        return bool(is_of_kind) and any(re2.fullmatch(name, _name(form)) for form in forms)
    except re2.error:
        return False


def _in_patch(patch: Written, path: KeyPath, value: Any) -> Place | None:
    if at(patch.data, *path) is not None and isinstance(patch.data, dict):
        return patch.origin(path) if at(patch.data, *path) == value or isinstance(value, dict) else None
    for index, operation in reversed(list(enumerate(items_at(patch.data)))):
        steps = [step.replace("~1", "/").replace("~0", "~") for step in text_at(operation, "path").split("/")[1:]]
        if all(step in (str(key), "-") for step, key in zip(steps, path, strict=False)):
            rest = path[len(steps) :]
            if len(steps) > len(path) or at(operation, "value", *rest) == value:
                return patch.origin((index, "value", *rest))
    return None
