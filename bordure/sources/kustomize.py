"""Runs kustomize on a staged copy, and leads each field of the result back to the line that set it."""

import functools
import os
import re
import shutil
import subprocess
from typing import Any

import re2

from ..findings import CannotTell, Code, KeyPath, Place, dotted, error
from ..kube import yamlfile
from ..kube.fields import at, items_at, mapping_at, text_at
from .manifests import Written
from .staging import MARK, Patch, StagedBuild
from .tree import Tree

TIMEOUT = 60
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


def build(tree: Tree, stage: StagedBuild, program: list[str]) -> list[Written]:
    """Return the objects that kustomize builds. If it fails, return none and record the failure in the stage."""
    if stage.failure:
        return []
    argv = [*program, "--load-restrictor", "LoadRestrictionsNone", str(stage.copy)]
    try:
        done = subprocess.run(
            argv, env=os.environ | _OFFLINE, stdin=subprocess.DEVNULL, capture_output=True, timeout=TIMEOUT, check=False
        )
    except subprocess.TimeoutExpired:
        message = f"kustomize took more than {TIMEOUT} s to build this"
        raise CannotTell(error(Code.INPUT_TOO_LARGE, message, "Check it in parts.", stage.place)) from None
    except OSError as problem:
        message = f"cannot run {program[0]}: {problem.strerror}"
        raise CannotTell(error(Code.KUSTOMIZATION_FAILED, message, "Install it again.", stage.place)) from None
    if done.returncode:
        stage.fail(_reason(done.stderr), "Run `kubectl kustomize` on it for more.", stage.place)
        return []
    documents = yamlfile.parse(done.stdout.decode(errors="replace"), stage.place.file or "", yamlfile.KUBECTL)
    return [_traced(tree, stage, document.data) for document in documents]


def _reason(stderr: bytes) -> str:
    """Pick the cause out of kustomize's error, which wraps it in each step that led to it and names the copies."""
    lines = stderr.decode(errors="replace").splitlines()
    said = " ".join(line.strip() for line in lines if not line.startswith("#"))
    parts = (_STEPS.sub("", part).strip(" :'\"") for part in re.split(r"\S*staged-\d+\S*", said))
    return max(parts, key=len)[:300] or "kustomize failed, and did not say why"


def _traced(tree: Tree, stage: StagedBuild, data: Any) -> Written:
    annotations = mapping_at(data, "metadata", "annotations")
    mark = str(annotations.pop(MARK, ""))
    if not annotations:
        mapping_at(data, "metadata").pop("annotations", None)
    source = stage.objects.get(int(mark)) if mark.isdecimal() else _by_name(stage, data)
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
