"""Leads a field of a chart's object back to the value that most likely set it."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from ..findings import KeyPath, Place, dotted
from ..kube.fields import at, mapping_at, text_at
from .manifests import Written
from .releases import DeclaredRelease, enabled


def traced(release: DeclaredRelease, data: Any) -> Written:
    return Written(data, functools.partial(_place, release, data), object())


def _place(release: DeclaredRelease, data: Any, path: KeyPath) -> Place:
    """Return the place of the value that best fits the field, a field in or above it, or the object's kind."""
    if path and path[0] not in data:  # Rules for Cilium ask its workloads for the path of a value.
        return release.origin(path)
    tries: list[list[KeyPath]] = [[path[:length]] for length in range(len(path), 1, -1)]
    if tries:
        tries.insert(1, [(*path, key) for key in mapping_at(data, *path)])
    fits = next(filter(None, (list(_fitting(release, data, fields)) for fields in tries)), None)
    sections = (keys for keys, _ in enabled(release.values) if path and dotted(keys).lower().endswith(_word(data)))
    best = max(fits, key=lambda fit: fit[0])[1] if fits else next(sections, None)
    found = release.origin(best) if best else release.place
    return Place(found.file, found.line, dotted(path) or None)


def _fitting(
    release: DeclaredRelease, data: Any, fields: Sequence[KeyPath]
) -> Iterator[tuple[tuple[int, ...], KeyPath]]:
    """Yield the rank and path of each value that may have set one of the fields."""
    name = text_at(data, "metadata", "name")
    for (keys, value), field in itertools.product(enabled(release.values), fields):
        is_same, ending = value is not None and value == at(data, *field), _common_end(keys, field)
        if is_same or ending:
            is_of_kind = _word(data) in dotted(keys).lower()
            # One sign alone, such as an equal number, may be chance. A name with a dot is enough.
            signs = is_same, is_of_kind, any(isinstance(key, str) for key in ending), is_same and "." in text_at(value)
            if sum(signs) >= 2:
                yield (is_same, is_of_kind, any(name.endswith(f"-{key}") for key in keys), len(ending)), keys


def _word(data: Any) -> str:
    """Return the word by which values usually name the object's kind."""
    kind = text_at(data, "kind").lower()
    return "route" if kind.endswith("route") else kind


def _common_end(first: KeyPath, second: KeyPath) -> KeyPath:
    pairs = zip(reversed(first), reversed(second), strict=False)
    return [key for key, _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)]
