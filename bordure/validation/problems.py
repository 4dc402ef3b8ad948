"""What is wrong at one path of some data, in words."""

import dataclasses
import json
from collections.abc import Collection
from typing import Any

from ..findings import nearest

DataPath = tuple[str | int, ...]

GO_PATTERN = "goPattern"
"""A schema keyword of bordure's own, for a pattern in Go's syntax. The message of its failure is the pattern."""

_TYPE_NAMES = {
    "array": "a list",
    "boolean": "true or false",
    "integer": "a whole number",
    "null": "empty",
    "number": "a number",
    "object": "a mapping",
    "string": "text",
}
_BOUNDS = {
    "minimum": "be at least {}",
    "maximum": "be at most {}",
    "minLength": "have at least {} characters",
    "maxLength": "have at most {} characters",
    "minItems": "have at least {} entries",
    "maxItems": "have at most {} entries",
    "minProperties": "have at least {} keys",
    "maxProperties": "have at most {} keys",
}


@dataclasses.dataclass(frozen=True)
class Problem:
    path: DataPath
    message: str
    fix: str
    is_unknown_key: bool = False
    is_near_miss: bool = False
    """True if the user probably meant a key that exists."""


def shown(value: Any) -> str:
    """Return a value as one short line."""
    if isinstance(value, dict | list):
        return _TYPE_NAMES["object" if isinstance(value, dict) else "array"]
    text = json.dumps(value, ensure_ascii=not str(value).isprintable())  # Shows a no-break space.
    return text if len(text) <= 80 else f"{text[:77]}..."


def from_json_schema(failure: Any) -> Problem:
    """Reword a `jsonschema_rs.ValidationError`, whose own text prints whole values."""
    path, value = tuple(failure.instance_path), failure.instance
    keyword, detail = failure.kind.name, failure.kind.as_dict()
    if keyword == "required":
        return Problem((*path, detail["property"]), f"{detail['property']} is required", "Add it.")
    if keyword == "type":
        return wrong_type(path, value, detail["types"])
    if keyword == "enum":
        options = detail["options"]
        near = nearest(str(value), (option for option in options if isinstance(option, str)))
        message = f"{shown(value)} is not one of {', '.join(shown(option) for option in options)}"
        return Problem(path, message, f"Write {near}." if near else "Choose one of them.")
    if keyword in _BOUNDS:
        found = len(value) if isinstance(value, str | list | dict) else value
        message = f"it must {_BOUNDS[keyword].format(detail['limit'])}, not {found}"
        return Problem(path, message, "Bring it within the limit.")
    if keyword in ("pattern", GO_PATTERN):
        pattern = detail.get("pattern", failure.message)
        return Problem(path, f"{shown(value)} does not match {pattern}", text_fix(value))
    if keyword in ("anyOf", "oneOf"):
        return _no_form_fits(path, value, detail.get("context") or [])
    return Problem(path, failure.message[:300], "Change it to fit the schema.")


def unknown_field(path: DataPath, key: str, fields: Collection[str], hint: str = "") -> Problem:
    near = nearest(key, fields)
    fix = f"Write {near}." if near else f"Check its indentation, or remove it.{hint}"
    message = f"there is no field {shown(key)} here"
    return Problem((*path, key), message, fix, is_unknown_key=True, is_near_miss=bool(near))


def wrong_type(path: DataPath, value: Any, types: Collection[str]) -> Problem:
    names = [_TYPE_NAMES[name] for name in sorted(types)]
    fix = f"Write it as {' or '.join(names)}."
    if value is None:
        fix = "Give it a value, or remove it: server-side apply refuses an empty key."
    elif "text" in names and isinstance(value, int | float):
        fix = "Quote it: a bare number, or a word such as true, no or on, is not read as text."
    elif "integer" in types and isinstance(value, str) and value.isdigit():
        fix = "Remove the quotes."
    elif isinstance(value, str) and _is_placeholder(value):
        fix = text_fix(value)
    return Problem(path, f"it must be {' or '.join(names)}, not {shown(value)}", fix)


def text_fix(text: str) -> str:
    """Return the fix for the likeliest reason why a name has the wrong form."""
    if _is_placeholder(text):
        return "This looks like an unrendered template: render or substitute it first, and check the result."
    if "://" in text:
        return "Give the name alone, with no scheme or path."
    if text != text.strip():
        return "Remove the space or line break around it."
    if text.endswith("."):
        return "Remove the last dot."
    if not text.isascii():
        return "Use ASCII only; write an international hostname in its xn-- form."
    if text != text.lower():
        return "Change it to that form; most names must be in lower case."
    return "Change it to that form."


def _is_placeholder(text: str) -> bool:
    return any(opening in text for opening in ("{{", "${", "$("))


def _no_form_fits(path: DataPath, value: Any, branches: list[list[Any]]) -> Problem:
    reasons = dict.fromkeys(from_json_schema(branch[0]).message for branch in branches if branch)
    if len(reasons) < len(branches) and not all(branches):
        return Problem(path, "it sets fields that exclude each other", "Keep one of them.")
    message = f"it fits none of the allowed forms: {'; or '.join(reasons)}"
    return Problem(path, message, text_fix(value) if isinstance(value, str) else "Use one of them.")
