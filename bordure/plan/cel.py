"""Pieces of CEL that run alike in the API server and in `check`."""

import json
from typing import Any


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
