"""CEL with the functions of Kubernetes' environment that upstream's rules and our policies use."""

import functools
import ipaddress
import re
from collections.abc import Mapping
from typing import Any

import re2

_VARIABLES = ("self", "object", "oldObject", "request", "namespaceObject", "params", "variables")
_ESCAPED_FIELD = re.compile(r"\.__([a-z]+)__\b")


class Unsupported(Exception):
    """The expression or schema cannot be run here, so nothing is known about its result."""


class EvaluationError(Exception):
    """The expression fails on this data, as it would in the API server."""


def evaluate(expression: str, data: Mapping[str, Any]) -> Any:
    result = _compiled(expression).eval(data=data)
    try:
        value = result.plain_value()
    except (RuntimeError, SystemError) as problem:  # The library cannot convert a CEL optional to Python.
        raise Unsupported(f"the result of {expression.strip()}") from problem
    if type(value) is not bool and result.type().name() == "ERROR":
        raise EvaluationError(value)
    return value


def all_hold(expressions: tuple[str, ...], data: Mapping[str, Any]) -> bool:
    """Tell whether all expressions hold, in one call that converts the data once. One that fails does not hold."""
    conjunction = " && ".join(f"({expression}\n)" for expression in expressions) or "true"
    try:
        return evaluate(conjunction, data) is True
    except EvaluationError:
        return False


@functools.cache
def _compiled(expression: str) -> Any:
    try:
        # Kubernetes spells a field that is named like a reserved word `__namespace__`.
        return _environment().compile(_ESCAPED_FIELD.sub(r".\1", expression))
    except RuntimeError as problem:
        raise Unsupported(str(problem).partition("\n")[0]) from problem


@functools.cache
def _environment() -> Any:
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_optional, ext_strings

    is_ip = cel.Overload("isIP(string)", cel.Type.BOOL, [cel.Type.STRING], impl=_is_ip)
    total = cel.Overload("list.sum", cel.Type.INT, [cel.Type.LIST], is_member=True, impl=sum)
    texts = [cel.Type.STRING, cel.Type.STRING]
    found = cel.Overload("string.findAll", cel.Type.List(cel.Type.STRING), texts, is_member=True, impl=_find_all)
    functions = {"isIP": is_ip, "sum": total, "findAll": found}
    return cel.NewEnv(
        variables=dict.fromkeys(_VARIABLES, cel.Type.DYN),
        extensions=[ext_strings.ExtStrings(), ext_optional.ExtOptional()],
        functions=[cel.FunctionDecl(name, [overload]) for name, overload in functions.items()],
    )


def _find_all(text: str, pattern: str) -> list[str]:
    return [found.group() for found in re2.finditer(pattern, text)]


def _is_ip(text: str) -> bool:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return False
    return address.version == 4 or not (address.scope_id or address.ipv4_mapped)
