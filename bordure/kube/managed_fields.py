"""Reads which fields of a live object a field manager has applied, so that they can be applied again as they were."""

import json
from collections.abc import Sequence
from typing import Any

from .objects import Json, Manifest, make


def applied_by(manager: str, live: Manifest, *later: Manifest) -> Manifest:
    """Return the live values of the fields that the manager has applied, or takes from others in a later state."""
    entries = [entry for state in (live, *later) for entry in state.metadata.get("managedFields") or ()]
    trees = [entry["fieldsV1"] for entry in entries if (entry["manager"], entry["operation"]) == (manager, "Apply")]
    # A field that nobody owns holds a default, which comes back by itself.
    written = _members(live.body, [entry["fieldsV1"] for entry in live.metadata.get("managedFields") or ()])
    return make(live.api_kind, live.key, **_members(written, trees))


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
    owned = ((item, [beneath for name, beneath in named if _is_named(item, name)]) for item in items)
    return [_pruned(item, beneath) for item, beneath in owned if beneath]


def _is_named(item: Any, name: Any) -> bool:
    """An item may lack a key that has its default, as a port lacks its protocol."""
    return all(item.get(key, value) == value for key, value in name.items()) if isinstance(item, dict) else name == item
