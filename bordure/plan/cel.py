"""Pieces of CEL that run alike in the API server and in `check`."""

import json
from collections.abc import Sequence
from typing import Any

from ..kube import hostnames


def literal(value: Any) -> str:
    """JSON's strings, numbers, lists and maps are CEL's too."""
    return json.dumps(value)


def optional(field: str, default: str = "[]") -> str:
    return f"(has({field}) ? {field} : {default})"


def every(field: str, item: str, condition: str) -> str:
    """The condition holds for each item of a list that may be absent."""
    return f"(!has({field}) || {field}.all({item}, {condition}))"


def total(items: str, item: str, number: str) -> str:
    return f"([0] + {items}.map({item}, {number})).sum()"


def total_of(field: str, item: str, number: str) -> str:
    """The sum over a list that may be absent."""
    return f"(has({field}) ? {total(field, item, number)} : 0)"


def let(name: str, value: str, expression: str) -> str:
    """The expression, with a name for a value. Kubernetes' CEL has no macro for that."""
    return f"[{value}].map({name}, {expression})[0]"


def covers(wide: str, narrow: str) -> str:
    """Whether one hostname takes in the other, as `hostnames.covers` tells."""
    return f"({wide} == {narrow} || {wide}.startsWith('*') && {narrow}.endsWith({wide}.substring(1)))"


def same_items(first: str, second: str) -> str:
    """For two lists without repeats, whatever their order."""
    return f"(size({first}) == size({second}) && {first}.all(e, e in {second}))"


def within(patterns: Sequence[str]) -> str:
    """Whether the hostname `h` lies within one of the patterns."""
    exact = [pattern for pattern in patterns if not pattern.startswith("*")]
    tests = [f"h in {literal(exact)}"] if exact else []
    tests += (f"h.endsWith({literal(pattern[1:])})" for pattern in patterns if pattern.startswith("*"))
    return " || ".join(tests) or "false"


def owns(own: Sequence[str], foreign: Sequence[str]) -> str:
    """Whether the most specific of all these hosts above `h` is one of `own`."""
    beneath = {host: [other for other in foreign if hostnames.covers(host, other)] for host in own}
    tests = [f"({within([host])} && !({within(others)}))" for host, others in beneath.items() if others]
    return " || ".join([within([host for host, others in beneath.items() if not others]), *tests])
