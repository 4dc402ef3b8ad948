"""The labels and envelope that every planned object gets."""

import hashlib
import json
import re
from collections.abc import Iterable
from typing import Any

from ..findings import Place
from ..kube import kinds, objects
from ..kube.objects import GATEWAY_GROUP, MANAGED_BY, NAMESPACE_LABEL, TEAM_LABEL, Json, Manifest, Origin

GATEWAY_API = f"{GATEWAY_GROUP}/v1"
STACK_LABEL = "bordure/stack"
CHANGING = "bordure/changing"
"""The label of a route whose spec a step has written, until Pulumi has recorded it. Its value names the stack."""


def stack_mark(stack: str) -> dict[str, str]:
    """Return the label of what a stack owns. A stack name that is no valid label value is replaced by a digest."""
    fits = re.fullmatch(r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?", stack, re.ASCII)
    return {STACK_LABEL: stack if fits else f"stack-{digest(stack)}"}


def team_mark(stack: str, team: str) -> dict[str, str]:
    return stack_mark(stack) | {TEAM_LABEL: team}


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def make(
    api_version: str, kind: str, key: str, origin: Origin | Place, labels: dict[str, str], **content: Any
) -> Manifest:
    metadata = without_empty(labels=MANAGED_BY | labels, annotations=content.pop("annotations", None))
    locate = (lambda _: origin) if isinstance(origin, Place) else origin
    return objects.make(objects.Kind(api_version, kind), key, locate, metadata=metadata, **content)


def namespace(name: str, place: Place, labels: dict[str, str]) -> Manifest:
    """Return a Namespace with only the given labels, since it may exist already and be someone else's."""
    return objects.make(kinds.NAMESPACE, name, lambda _: place, metadata={"labels": labels})


def namespace_selector(names: Iterable[str]) -> Json:
    """Return a selector of namespaces by their name label, the one label that nobody can set."""
    return {"matchExpressions": [{"key": NAMESPACE_LABEL, "operator": "In", "values": sorted(set(names))}]}


def without_empty(**content: Any) -> Json:
    return {key: value for key, value in content.items() if value not in (None, "", [], {}, ())}
