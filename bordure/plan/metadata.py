"""The labels and envelope that every planned object gets."""

import hashlib
import json
import re
from collections.abc import Iterable
from typing import Any

from ..findings import Place
from ..objects import GATEWAY_GROUP, MANAGED_BY, NAMESPACE_LABEL, Json, Manifest, Origin

GATEWAY_API = f"{GATEWAY_GROUP}/v1"
STACK_LABEL = "bordure/stack"
TEAM_LABEL = "bordure/team"


def stack_mark(stack: str) -> dict[str, str]:
    """Marks what a stack owns. Pulumi allows names that a label's value may not be."""
    fits = re.fullmatch(r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?", stack, re.ASCII)
    return {STACK_LABEL: stack if fits else f"stack-{digest(stack)}"}


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def make(
    api_version: str, kind: str, key: str, origin: Origin | Place, labels: dict[str, str], **content: Any
) -> Manifest:
    """`key` is `namespace/name`, or the name of a cluster-scoped object."""
    namespace, _, name = key.rpartition("/")
    metadata: Json = {"name": name, **({"namespace": namespace} if namespace else {})}
    metadata["labels"] = {**MANAGED_BY, **labels}
    if annotations := content.pop("annotations", None):
        metadata["annotations"] = annotations
    body = {"apiVersion": api_version, "kind": kind, "metadata": metadata, **content}
    return Manifest(body, (lambda _: origin) if isinstance(origin, Place) else origin)


def namespace(name: str, place: Place, labels: dict[str, str]) -> Manifest:
    """It may exist already and be someone else's work, so it gains nothing but our own labels."""
    body = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}
    return Manifest(body, lambda _: place)


def namespace_selector(names: Iterable[str]) -> Json:
    """By the one label of a namespace that nobody can set."""
    return {"matchExpressions": [{"key": NAMESPACE_LABEL, "operator": "In", "values": sorted(set(names))}]}


def without_empty(**content: Any) -> Json:
    return {key: value for key, value in content.items() if value not in (None, "", [], {}, ())}
