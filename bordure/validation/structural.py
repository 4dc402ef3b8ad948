"""One version of a CRD's schema, applied in the API server's order: prune, default, validate, CEL."""

import base64
import dataclasses
import functools
import ipaddress
import re
from collections.abc import Callable, Iterator
from typing import Any

from ..kube.objects import Json
from ..routing import regexes
from . import expressions
from .problems import GO_PATTERN, DataPath, Problem, from_json_schema, shown, unknown_field

_Spoilt = dict[str | int, "_Spoilt"]
"""The paths to the values that break the schema, as a tree."""

_ENVELOPE = ("apiVersion", "kind", "metadata")
_VALUE_KEYWORDS = frozenset(
    """type required enum minimum maximum minLength maxLength minItems maxItems
    minProperties maxProperties multipleOf""".split()  # noqa: SIM905
)
_LEADING_ZEROS = re.compile(r"(?<![0-9a-fA-F])0+(?=[0-9])")


def _parses(parse: Callable[[str], object]) -> Callable[[str], bool]:
    def accepts(text: str) -> bool:
        try:
            parse(text)
        except ValueError:
            return False
        return "%" not in text

    return accepts


# Kubernetes reads 010.0.0.1 as an address, and ignores a format that it does not know.
_FORMATS = {
    "ipv4": _parses(lambda text: ipaddress.IPv4Address(_LEADING_ZEROS.sub("", text))),
    "ipv6": _parses(ipaddress.IPv6Address),
    "cidr": _parses(lambda text: (text.index("/"), ipaddress.ip_interface(_LEADING_ZEROS.sub("", text)))),
    "byte": _parses(lambda text: base64.b64decode(text, validate=True)),
}


class Schema:
    def __init__(self, open_api: Json) -> None:
        """Prepare a schema from `open_api`, a CRD's openAPIV3Schema."""
        properties = open_api.get("properties", {}) | {key: {} for key in _ENVELOPE}
        self._open_api = open_api | {"properties": properties}
        self._root = _Node(self._open_api)

    def defaulted(self, body: Json) -> Json:
        """Return the object as admission sees it. The result shares parts with `body` and with the schema."""
        completed: Json = self._root.complete(body, (), [])
        return completed

    def problems(self, body: Json) -> list[Problem]:
        """Return why the API server would refuse to create the object, metadata aside. May raise `Unsupported`."""
        problems: list[Problem] = []
        completed = self._root.complete(body, (), problems)
        if not self._validator.is_valid(completed):
            problems += map(from_json_schema, self._validator.iter_errors(completed))
        # A rule above a bad value would only repeat the complaint, or fail on it.
        spoilt: _Spoilt = {}
        for problem in problems:
            functools.reduce(lambda branch, key: branch.setdefault(key, {}), problem.path, spoilt)
        return [*problems, *self._root.broken_rules(completed, spoilt if problems else None)]

    @functools.cached_property
    def _validator(self) -> Any:
        import jsonschema_rs

        try:
            return jsonschema_rs.Draft7Validator(
                _json_schema(self._open_api),
                formats=_FORMATS,
                validate_formats=True,
                keywords={GO_PATTERN: _GoPattern},
            )
        except jsonschema_rs.ValidationError as problem:
            raise expressions.Unsupported(problem.message) from problem


class _GoPattern:
    """Stands in for `pattern`, which the library reads as JavaScript's."""

    def __init__(self, parent_schema: Json, value: Any, schema_path: list[str | int]) -> None:
        if reason := regexes.syntax_error(value):
            raise ValueError(reason)
        self._pattern = value

    def validate(self, instance: Any) -> None:
        if isinstance(instance, str) and not regexes.occurs(self._pattern, instance):
            raise ValueError(self._pattern)


def _json_schema(schema: Json) -> Json:
    plain = {key: value for key, value in schema.items() if key in _VALUE_KEYWORDS}
    if "pattern" in schema:
        plain[GO_PATTERN] = schema["pattern"]
    if schema.get("format") in _FORMATS:
        plain["format"] = schema["format"]
    if schema.get("type") == "integer":  # The API server does not hold an int32 to its 32 bits.
        plain = {"minimum": -(2**63), "maximum": 2**63 - 1} | plain
    if schema.get("nullable") and "type" in plain:
        plain["type"] = [plain["type"], "null"]
    if "properties" in schema:
        plain["properties"] = {key: _json_schema(part) for key, part in schema["properties"].items()}
    for key in ("items", "additionalProperties", "not"):
        if isinstance(schema.get(key), dict):
            plain[key] = _json_schema(schema[key])
    for key in schema.keys() & {"allOf", "anyOf", "oneOf"}:
        plain[key] = [_json_schema(part) for part in schema[key]]
    return plain


class _Node:
    """What Kubernetes adds to JSON Schema, for one place in the object."""

    def __init__(self, schema: Json) -> None:
        self._fields = {key: _Node(part) for key, part in schema.get("properties", {}).items()}
        others = schema.get("additionalProperties")
        self._others = _Node(others) if isinstance(others, dict) else None
        self._items = _Node(schema["items"]) if "items" in schema else None
        self._keeps_unknown = schema.get("type") != "object" or (
            others is True or schema.get("x-kubernetes-preserve-unknown-fields", False)
        )
        self._nullable = schema.get("nullable", False)
        self._defaults = {
            key: self._fields[key].complete(part["default"], (), [])
            for key, part in schema.get("properties", {}).items()
            if "default" in part
        }
        self._list_type = schema.get("x-kubernetes-list-type", "atomic")
        self._list_keys = schema.get("x-kubernetes-list-map-keys", [])
        # A rule that compares with the stored object does not run on creation.
        self._rules = [rule for rule in schema.get("x-kubernetes-validations", []) if "oldSelf" not in rule["rule"]]
        self._all_rules = tuple(rule["rule"] for rule in self._rules)
        children = [*self._fields.values(), self._others, self._items]
        self._has_rules: bool = bool(self._rules or self._list_type != "atomic") or any(
            child and child._has_rules for child in children
        )
        self._verdicts: dict[str, list[Problem]] = {}

    def complete(self, value: Any, path: DataPath, unknown: list[Problem]) -> Any:
        """Return a copy with defaults and without unknown fields, whose problems are appended to `unknown`."""
        if isinstance(value, list) and self._items:
            return [self._items.complete(item, (*path, index), unknown) for index, item in enumerate(value)]
        if not isinstance(value, dict):
            return value
        completed = dict(self._defaults)
        for key, item in value.items():
            child = self._fields.get(key, self._others)
            if child is None:
                if self._keeps_unknown:
                    completed[key] = item
                else:
                    hint = f" The fields here are: {', '.join(self._fields)}."
                    unknown.append(unknown_field(path, key, self._fields, hint))
            elif isinstance(item, dict | list):
                completed[key] = child.complete(item, (*path, key), unknown)
            elif item is not None or child._nullable or key not in completed:
                completed[key] = item
        return completed

    def broken_rules(self, value: Any, spoilt: _Spoilt | None) -> list[Problem]:
        """Return the CEL and list rules that the value breaks, with paths that start at this node."""
        if spoilt is not None or not self._rules:
            return list(self._broken_below(value, spoilt))
        # Routes repeat each other's parents, matches and backends.
        key = repr(value)
        if key not in self._verdicts:
            self._verdicts[key] = [*self._broken_here(value), *self._broken_below(value, spoilt)]
        return self._verdicts[key]

    def _broken_below(self, value: Any, spoilt: _Spoilt | None) -> Iterator[Problem]:
        children: list[tuple[str | int, _Node | None]] = []
        if isinstance(value, dict):
            children = [(key, self._fields.get(key, self._others)) for key in value]
        elif isinstance(value, list):
            children = [(index, self._items) for index in range(len(value))]
            if self._list_type != "atomic" and spoilt is None:
                yield from self._repeats(value)
        for key, child in children:
            if child and child._has_rules and value[key] is not None:
                for problem in child.broken_rules(value[key], spoilt.get(key) if spoilt else None):
                    yield dataclasses.replace(problem, path=(key, *problem.path))

    def _repeats(self, items: list[Any]) -> Iterator[Problem]:
        seen = set()
        for index, item in enumerate(items):
            is_keyed = self._list_type == "map" and isinstance(item, dict)
            parts = [item.get(key) for key in self._list_keys] if is_keyed else [item]
            if repr(parts) in seen:
                label = f"{' and '.join(self._list_keys)} {', '.join(map(shown, parts))}".strip()
                yield Problem((index,), f"{label} is in this list twice", "Remove or change one.")
            seen.add(repr(parts))

    def _broken_here(self, value: Any) -> Iterator[Problem]:
        if expressions.all_hold(self._all_rules, {"self": value}):
            return
        for rule in self._rules:
            if not expressions.all_hold((rule["rule"],), {"self": value}):
                message = rule.get("message") or f"it breaks the rule {rule['rule']}"
                yield Problem((), message.strip(), "Change it to meet that rule of the CRD.")
