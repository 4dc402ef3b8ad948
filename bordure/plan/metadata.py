"""The labels and envelope that every planned object gets."""

import base64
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
"""The label of an object that a step has written, until Pulumi has recorded it. Its value names the stack."""
STAGE = "bordure/stage"
"""The annotation that says what users get from a route in the middle of a change."""
APP_LABEL = "bordure/app"
"""The label that names the app on what a step makes for it."""
COPY_SUFFIX = ".next"
"""The end of the name under which a new route serves until Pulumi makes it."""
PATCH_ANNOTATIONS = {
    "pulumi.com/patchFieldManager": "bordure",
    # What the stack declares wins over an edit by hand.
    "pulumi.com/patchForce": "true",
}
PULUMI_ANNOTATIONS = PATCH_ANNOTATIONS | {"pulumi.com/skipAwait": "true"}
"""Pulumi writes objects with these. The gate does the waiting, and can name the cause."""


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


def as_pulumi_writes(declared: Manifest) -> Manifest:
    """Return the object that Pulumi's provider applies, so that a step can apply the very same fields."""
    body = objects.without_nulls(declared.body)
    body["metadata"]["annotations"] = declared.annotations | PULUMI_ANNOTATIONS
    if declared.api_kind == kinds.SECRET:
        texts = body.pop("stringData", {}).items()
        body["data"] = body.get("data", {}) | {key: base64.b64encode(text.encode()).decode() for key, text in texts}
    return Manifest(body)


def namespace(name: str, place: Place, labels: dict[str, str]) -> Manifest:
    """Return a Namespace with only the given labels, since it may exist already and be someone else's."""
    return objects.make(kinds.NAMESPACE, name, lambda _: place, metadata={"labels": labels})


def namespace_selector(names: Iterable[str]) -> Json:
    """Return a selector of namespaces by their name label, the one label that nobody can set."""
    return {"matchExpressions": [{"key": NAMESPACE_LABEL, "operator": "In", "values": sorted(set(names))}]}


def without_empty(**content: Any) -> Json:
    return {key: value for key, value in content.items() if value not in (None, "", [], {}, ())}
