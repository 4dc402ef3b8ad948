"""Helm values as nested mappings."""

from collections.abc import Iterable, Mapping
from typing import Any

import yaml

from .fields import at
from .objects import Json


def merged(base: Json, over: Json) -> Json:
    """Merge `over` into a copy of `base` as Helm does: mappings key by key, and anything else replaces."""
    result = dict(base)
    for key, value in over.items():
        both_mappings = isinstance(value, dict) and isinstance(result.get(key), dict)
        result[key] = merged(result[key], value) if both_mappings else value
    return result


def nested(settings: Iterable[tuple[str, Any]]) -> Json:
    """Turn dotted settings into nested values, so that `("a.b", 1)` gives `{"a": {"b": 1}}`."""
    result: Json = {}
    for path, value in settings:
        branch = value
        for key in reversed(path.split(".")):
            branch = {key: branch}
        result = merged(result, branch)
    return result


def value_at(values: Any, path: str) -> Any:
    return at(values, *path.split("."))


def differing_paths(old: Any, new: Any, path: str = "") -> list[str]:
    """Return the dotted paths of the values that differ."""
    if not all(isinstance(side, dict | None) for side in (old, new)) or not (old or new):
        return [] if old == new else [path]
    old, new, paths = old or {}, new or {}, []
    for key in sorted(old.keys() | new.keys()):
        paths += differing_paths(old.get(key), new.get(key), f"{path}.{key}" if path else key)
    return paths


def as_yaml(settings: Mapping[str, Any]) -> str:
    """Return dotted Helm values as the YAML of a values file."""
    return yaml.safe_dump(nested(settings.items()), default_flow_style=False).rstrip()
