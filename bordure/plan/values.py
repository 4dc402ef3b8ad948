"""Helm values as nested mappings."""

from collections.abc import Iterable
from typing import Any

from ..config.load import Stack
from ..findings import KeyPath, Place
from ..objects import Json, Origin


def merged(base: Json, over: Json) -> Json:
    """As Helm merges: mappings key by key, and anything else replaces."""
    result = dict(base)
    for key, value in over.items():
        both_mappings = isinstance(value, dict) and isinstance(result.get(key), dict)
        result[key] = merged(result[key], value) if both_mappings else value
    return result


def nested(settings: Iterable[tuple[str, Any]]) -> Json:
    """`("a.b", 1)` gives `{"a": {"b": 1}}`."""
    result: Json = {}
    for path, value in settings:
        *parents, last = path.split(".")
        branch = {last: value}
        for parent in reversed(parents):
            branch = {parent: branch}
        result = merged(result, branch)
    return result


def value_at(values: Any, path: str) -> Any:
    for key in path.split("."):
        values = values.get(key) if isinstance(values, dict) else None
    return values


def origin(stack: Stack, *section: str) -> Origin:
    def locate(path: KeyPath) -> Place:
        return stack.place(*section, "values", *path)

    return locate
