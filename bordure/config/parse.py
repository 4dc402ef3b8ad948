"""Validates config values against the models, and reports every mistake in one run.

A wrong part is reported and taken out, and the rest is validated again. That is needed because pydantic skips a
section's own checks while one of its keys is wrong, and because the rules need a model of what is right.
"""

import copy
import dataclasses
import functools
import operator
import typing
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Generic, NamedTuple, TypeVar

import pydantic
from pydantic_core import ErrorDetails

from ..findings import Code, Finding, KeyPath, Place, error, nearest
from ..kube.objects import Json
from .fields import Mistake, Section

SectionT = TypeVar("SectionT", bound=Section)
_Path = tuple[str | int, ...]

_EXPECTED = {
    "string_type": "text",
    "int_type": "a whole number",
    "int_parsing": "a whole number",
    "int_from_float": "a whole number",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
    "tuple_type": "a list, such as [a, b]",
    "dict_type": "a mapping, such as {key: value}",
    "model_type": "a mapping, such as {key: value}",
}


@dataclasses.dataclass(frozen=True)
class Locator:
    """Tells where the value at a path was written, and how it was spelt."""

    place: Callable[[KeyPath], Place]
    spelling: Callable[[KeyPath], str | None] = lambda _: None


@dataclasses.dataclass(frozen=True)
class Parsed(Generic[SectionT]):
    value: SectionT | None
    """The model without the parts that were wrong, or None if no valid model was left."""
    findings: tuple[Finding, ...]
    dropped: tuple[_Path, ...]
    locate: Callable[[KeyPath], Place]
    """Gives the place of a path in `value`, allowing for the entries that its lists have lost."""


def parse(model: type[SectionT], values: Json, source: Locator, fallbacks: Mapping[str, Any]) -> Parsed[SectionT]:
    """Build the model from all that is valid. `fallbacks` stand in for required sections that cannot be read."""
    draft = _Draft(values)
    findings: list[Finding] = []
    while True:
        try:
            value: SectionT | None = model.model_validate(draft.values)
            break
        except pydantic.ValidationError as refusal:
            problems = refusal.errors(include_url=False)
        # A misspelt key is often also a missing one, so those are fixed first.
        unknown = [problem for problem in problems if problem["type"] == "extra_forbidden"]
        for problem in unknown:
            findings.append(_fix_key(model, problem["loc"], draft, source))
        if unknown:
            continue
        for problem in problems:
            if not draft.is_echo(problem):
                findings.append(_finding(problem, draft.written(problem["loc"]), source))
        doomed = {draft.existing(problem["loc"]) for problem in problems}
        absent = {key: copy.deepcopy(item) for key, item in fallbacks.items() if draft.values.get(key) is None}
        if () in doomed and not absent:
            value = None
            break
        for path in sorted(doomed - {()}, key=_last_first):
            draft.drop(path)
        draft.fill(absent)
    return Parsed(value, tuple(findings), tuple(draft.dropped), lambda path: source.place(draft.written(path)))


def _last_first(path: _Path) -> list[tuple[int, str]]:
    """Sort deeper and later entries first, so that removing one does not shift the indexes of the others."""
    return [(-key, "") if isinstance(key, int) else (0, key) for key in path] + [(1, "")]


def at(values: Any, path: KeyPath) -> Any:
    return functools.reduce(operator.getitem, path, values)


class _Draft:
    """A copy of the values that is being repaired, which can map a path back to what the user wrote."""

    def __init__(self, values: Json) -> None:
        self.values: Json = _unshared(values)
        self.dropped: list[_Path] = []
        self._indexes: dict[_Path, list[int]] = {}
        self._spellings: dict[_Path, str] = {}

    def written(self, path: KeyPath) -> _Path:
        written: _Path = ()
        for key in path:
            if isinstance(key, int):
                indexes = self._indexes.get(written, [])
                written += (indexes[key] if key < len(indexes) else key,)
            elif key != "[key]":
                written += (self._spellings.get((*written, key), key),)
        return written

    def existing(self, path: KeyPath) -> _Path:
        """Return the longest start of `path` that leads to a value."""
        node: Any = self.values
        for depth, key in enumerate(path):
            keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
            if key not in keys:
                return tuple(path[:depth])
            node = node[key]
        return tuple(path)

    def is_echo(self, problem: ErrorDetails) -> bool:
        """Return whether the problem only follows from a mistake at or beneath it, which is reported by itself."""
        written = self.written(problem["loc"])
        too_short = problem["type"] == "too_short" and bool(problem["input"])
        return too_short or any(path[: len(written)] == written for path in self.dropped)

    def drop(self, path: _Path) -> None:
        parent, key = at(self.values, path[:-1]), path[-1]
        self.dropped.append(self.written(path))
        if isinstance(key, int):
            del self._indexes.setdefault(self.written(path[:-1]), list(range(len(parent))))[key]
        del parent[key]

    def rename(self, path: _Path, right: str) -> None:
        parent = at(self.values, path[:-1])
        self._spellings[(*self.written(path[:-1]), right)] = str(path[-1])
        parent[right] = parent.pop(path[-1])

    def fill(self, sections: Json) -> None:
        self.dropped += ((key,) for key in sections)
        self.values.update(sections)


def _unshared(value: Any) -> Any:
    """Return a deep copy that shares nothing, so that what a YAML alias repeats can be fixed in each place."""
    if isinstance(value, Mapping):
        return {str(key): _unshared(item) for key, item in value.items()}
    return [_unshared(item) for item in value] if isinstance(value, list | tuple) else value


def _sections_in(annotation: Any) -> Iterator[type[Section]]:
    if isinstance(annotation, type) and issubclass(annotation, Section):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from _sections_in(argument)


class Position(NamedTuple):
    """The sections of the models to which a path belongs."""

    owner: type[Section] | None
    """The section that has `key`, which is the last of the models' keys on the path."""
    key: str
    section: type[Section] | None
    """The section that the path leads to, or None if it leads to a plain value."""


def position(model: type[Section], path: KeyPath) -> Position:
    keys, found = [key for key in path if isinstance(key, str)], Position(None, "", model)
    while keys and found.section:
        key, fields = keys.pop(0), found.section.model_fields.items()
        annotation = next((field.annotation for name, field in fields if (field.alias or name) == key), None)
        inner = next(_sections_in(annotation), None)
        if inner and typing.get_origin(annotation) is dict:  # The next key is a name that the user chose.
            inner, keys = inner if keys else None, keys[1:]
        found = Position(found.section, key, inner)
    return found


def _fix_key(model: type[Section], location: _Path, draft: _Draft, source: Locator) -> Finding:
    key = str(location[-1])
    parent = draft.existing(location[:-1])
    keys = (position(model, location[:-1]).section or model).keys()
    unused = [name for name in keys if name not in at(draft.values, parent)]
    place = source.place(draft.written((*parent, key)))
    if meant := nearest(key, unused):
        draft.rename((*parent, key), meant)
        fix = f"Write {meant}."
    else:
        draft.drop((*parent, key))
        fix = f"Remove it, or use one of: {', '.join(keys)}." if keys else "Remove it."
    return error(Code.UNKNOWN_KEY, f"unknown key {key!r}", fix, place)


def _finding(problem: ErrorDetails, path: _Path, source: Locator) -> Finding:
    place, kind, value = source.place(path), problem["type"], problem["input"]
    typed = source.spelling(path) or (str(value).lower() if isinstance(value, bool) else str(value))
    mistake = problem.get("ctx", {}).get("error")
    if isinstance(mistake, Mistake):
        unquoted = f": unquoted, {typed} arrives as the number {value}" if isinstance(value, float) else ""
        return error(mistake.code, f"{mistake}{unquoted}", mistake.fix, place)
    if kind == "missing":
        fix = f"Add {path[-1]} (see docs/reference/config.md)."
        return error(Code.MISSING_KEY, f"{path[-1]} is required", fix, place)
    if kind == "string_type" and isinstance(value, int | float):
        return error(Code.BAD_VALUE, f"{typed} is not read as text", f'Put text in quotes, as in "{typed}".', place)
    if kind == "literal_error":
        return error(Code.BAD_VALUE, f"{_shown(value)} is not a choice", f"Write {problem['ctx']['expected']}.", place)
    if isinstance(value, str) and "\xa0" in value:
        return error(Code.BAD_VALUE, f"{_shown(value)} has a no-break space", "Type a plain space in its place.", place)
    if kind in _EXPECTED:
        return error(Code.BAD_VALUE, f"{_shown(value)} does not fit here", f"Write {_EXPECTED[kind]}.", place)
    rule = problem["msg"].replace("Input", "It").replace("Tuple", "The list").replace(" after validation", "")
    return error(Code.BAD_VALUE, f"{_shown(value)} does not fit here", f"{rule}.", place)


def _shown(value: Any) -> str:
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "this list"
    return "an empty value" if value is None else repr(value)
