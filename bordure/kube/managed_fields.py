"""Reads which fields of a live object a field manager has applied, so that they can be applied again as they were."""

import json
from collections.abc import Sequence
from typing import Any

from .objects import Json, Manifest, make


def applied_by(manager: str, live: Manifest, *later: Manifest) -> Manifest:
    """Return the live values of the fields that the manager has applied, there or in a later state of the object."""
    entries = (entry for state in (live, *later) for entry in state.metadata.get("managedFields") or ())
    trees = [entry["fieldsV1"] for entry in entries if (entry["manager"], entry["operation"]) == (manager, "Apply")]
    return make(live.api_kind, live.key, **_members(live.body, trees))


def _pruned(value: Any, trees: Sequence[Json]) -> Any:
    if not any(trees):  # A field with no children is owned whole.
        return value
    return _members(value, trees) if isinstance(value, dict) else _items(value, trees)


def _members(mapping: Json, trees: Sequence[Json]) -> Json:
    owned = {key: [tree[f"f:{key}"] for tree in trees if f"f:{key}" in tree] for key in mapping}
    return {key: _pruned(mapping[key], beneath) for key, beneath in owned.items() if beneath}


def _items(items: list[Any], trees: Sequence[Json]) -> list[Any]:
    """Prune a list, whose items are named by their keys (`k:`) or by their value (`v:`)."""
    named = [(json.loads(name[2:]), beneath) for tree in trees for name, beneath in tree.items() if name != "."]
    kept = []
    for item in items:
        if matching := [(name, beneath) for name, beneath in named if _is_named(item, name)]:
            pruned = _pruned(item, [beneath for _, beneath in matching])
            kept.append(matching[0][0] | pruned if isinstance(item, dict) else pruned)
    return kept


def _is_named(item: Any, name: Any) -> bool:
    return bool(name.items() <= item.items() if isinstance(item, dict) else name == item)
