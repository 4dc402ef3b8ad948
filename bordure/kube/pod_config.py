"""Finds the ConfigMaps and Secrets that a pod's containers read."""

from collections.abc import Iterator
from typing import Any

from .objects import Json, Manifest

_KINDS = {
    "configMap": "ConfigMap",
    "configMapRef": "ConfigMap",
    "configMapKeyRef": "ConfigMap",
    "secret": "Secret",
    "secretRef": "Secret",
    "secretKeyRef": "Secret",
}


def references(node: Any) -> Iterator[tuple[str, Json, str]]:
    """Yield the kind of each object that a spec names, with the mapping and the key that hold its name."""
    children = node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ()
    for field, child in children:
        if field in _KINDS and isinstance(child, dict):
            yield from ((_KINDS[field], child, key) for key in ("name", "secretName") if key in child)
        else:
            yield from references(child)


def read_by(workload: Manifest) -> set[tuple[str, str, str]]:
    """Return the identities of the ConfigMaps and Secrets that a workload, a Job or a Pod reads."""
    return {("", kind, f"{workload.namespace}/{holder[key]}") for kind, holder, key in references(workload.spec)}
