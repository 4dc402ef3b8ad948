"""Typed access to an object's fields, which may break its schema in any way."""

from typing import Any, TypeVar

from .objects import Json, Manifest

T = TypeVar("T")


class Malformed(Exception):
    """The API server would refuse the object. Validation says why; routing leaves it out."""


def optional(node: Json, key: str, kind: type[T]) -> T | None:
    value = node.get(key)
    if value is None or isinstance(value, kind):
        return value
    raise Malformed(key)


def required(node: Json, key: str, kind: type[T]) -> T:
    value = node.get(key)
    if isinstance(value, kind):
        return value
    raise Malformed(key)


def default(node: Json, key: str, fallback: T) -> T:
    """Return the field, or `fallback` if it is absent, as the API server would fill it in."""
    value = optional(node, key, type(fallback))
    return fallback if value is None else value


def section(node: Json, *keys: str) -> Json:
    """Return the nested mapping at these keys, or an empty one if it is absent."""
    for key in keys:
        node = optional(node, key, dict) or {}
    return node


def at(node: Any, *path: str | int) -> Any:
    """Return the value at the path, or None. This never raises, so it suits data whose schema nobody checks."""
    for key in path:
        is_item = isinstance(node, list) and isinstance(key, int) and key < len(node)
        node = node[key] if is_item else node.get(key) if isinstance(node, dict) else None
    return node


def text_at(node: Any, *path: str | int) -> str:
    found = at(node, *path)
    return str(found) if isinstance(found, str | int | float) else ""


def items_at(node: Any, *path: str | int) -> list[Any]:
    return found if isinstance(found := at(node, *path), list) else []


def mapping_at(node: Any, *path: str | int) -> Json:
    return found if isinstance(found := at(node, *path), dict) else {}


def mappings(node: Json, key: str) -> list[Json]:
    return _items(node, key, dict)


def texts(node: Json, key: str) -> tuple[str, ...]:
    return tuple(_items(node, key, str))


def _items(node: Json, key: str, kind: type) -> list[Any]:
    items = optional(node, key, list) or []
    for item in items:
        if not isinstance(item, kind):
            raise Malformed(key)
    return items


def seniority(manifest: Manifest) -> tuple[bool, str, str, str]:
    """Return a key that sorts the oldest first, then by name. An object that is yet to be created comes last."""
    created = manifest.body["metadata"].get("creationTimestamp")
    return not created, str(created or ""), manifest.namespace, manifest.name
