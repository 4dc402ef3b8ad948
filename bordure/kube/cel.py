"""Pieces of CEL that run alike in the API server and in `check`."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from . import hostnames
from .objects import Json

SPEC_CHANGES = "request.operation == 'CREATE' || object.spec != oldObject.spec"


def refusal(expression: str, message: str) -> Json:
    # Pulumi's preview overlooks Forbidden, so it passes a route whose right comes with the same update.
    return {"expression": expression, "message": message, "reason": "Forbidden"}


def named(expressions: Mapping[str, str]) -> list[Json]:
    """Return the expressions in the form in which a policy lists its variables and its matchConditions."""
    return [{"name": name, "expression": expression} for name, expression in expressions.items()]


def literal(value: Any) -> str:
    """Return the value as a CEL literal. JSON's strings, numbers, lists and maps are valid CEL."""
    return json.dumps(value)


def optional(field: str, default: str = "[]") -> str:
    return f"(has({field}) ? {field} : {default})"


def present(*fields: str) -> str:
    """Return CEL for the list of those fields that are there, so that a long test of each is written only once."""
    return f"({' + '.join(f'(has({field}) ? [{field}] : [])' for field in fields)})"


def joined(*fields: str) -> str:
    """Return CEL for the items of these lists, any of which may be absent."""
    return f"({' + '.join(map(optional, fields))})"


def every(field: str, item: str, condition: str) -> str:
    """Return CEL that tests the condition on each item of a list that may be absent."""
    return f"(!has({field}) || {field}.all({item}, {condition}))"


def total(items: str, item: str, number: str) -> str:
    return f"([0] + {items}.map({item}, {number})).sum()"


def total_of(field: str, item: str, number: str) -> str:
    """Return CEL for the sum over a list that may be absent."""
    return f"(has({field}) ? {total(field, item, number)} : 0)"


def let(name: str, value: str, expression: str) -> str:
    """Return CEL that evaluates the expression with a name bound to a value. Kubernetes has no macro for that."""
    return f"[{value}].map({name}, {expression})[0]"


def covers(wide: str, narrow: str) -> str:
    """Return CEL that tests whether one hostname covers the other, as `hostnames.covers` does."""
    return f"({wide} == {narrow} || {wide}.startsWith('*') && {narrow}.endsWith({wide}.substring(1)))"


def same_items(first: str, second: str) -> str:
    """Return CEL that tests whether two lists without repeats hold the same items, in any order."""
    return f"(size({first}) == size({second}) && {first}.all(e, e in {second}))"


def within(patterns: Sequence[str]) -> str:
    """Return CEL that tests whether the hostname `h` lies within one of the patterns."""
    exact = [pattern for pattern in patterns if not pattern.startswith("*")]
    tests = [f"h in {literal(exact)}"] if exact else []
    tests += (f"h.endsWith({literal(pattern[1:])})" for pattern in patterns if pattern.startswith("*"))
    return " || ".join(tests) or "false"


def owns(own: Sequence[str], foreign: Sequence[str]) -> str:
    """Return CEL that tests whether the most specific of all these hosts above `h` is one of `own`."""
    beneath = {host: [other for other in foreign if hostnames.covers(host, other)] for host in own}
    tests = [f"({within([host])} && !({within(others)}))" for host, others in beneath.items() if others]
    return " || ".join([within([host for host, others in beneath.items() if not others]), *tests])
