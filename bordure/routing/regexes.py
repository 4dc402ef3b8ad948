"""Regular expressions in RE2, the dialect of Envoy and of Go."""

import functools
import importlib
import re
import string
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import re2

MAX_PROGRAM_SIZE = 100
"""Envoy's `re2.max_program_size.error_level`, which Cilium leaves at its default."""
_URL_SAFE = string.ascii_lowercase + string.digits + string.ascii_uppercase + "-_./~=,;:@+"
_CATEGORIES = {"DIGIT": r"\d", "WORD": r"\w", "SPACE": r"\s"}


@functools.cache
def compiled(pattern: str) -> Any:
    """Return the compiled pattern, or the reason why it does not compile."""
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as problem:
        return problem.args[0].decode(errors="replace")


def syntax_error(pattern: str) -> str | None:
    return found if isinstance(found := compiled(pattern), str) else None


def program_size(pattern: str) -> int:
    """Return the size of the pattern's RE2 program, or 0 if it does not compile."""
    return 0 if syntax_error(pattern) else int(compiled(pattern).programsize)


def matches(pattern: str, text: str) -> bool:
    """Tell whether the pattern matches the whole text, as Envoy demands."""
    return not syntax_error(pattern) and compiled(pattern).fullmatch(text) is not None


@functools.cache
def occurs(pattern: str, text: str) -> bool:
    """Tell whether the pattern matches anywhere in the text, as a schema's does."""
    return not syntax_error(pattern) and compiled(pattern).search(text) is not None


def may_overlap(first: str, second: str) -> bool:
    """Tell whether a text may match both patterns. Only their fixed beginnings can rule that out."""
    (low, high), (other_low, other_high) = _bounds(first), _bounds(second)
    return low <= other_high and other_low <= high


@functools.cache
def _bounds(pattern: str) -> tuple[bytes, bytes]:
    try:
        low, high = compiled(pattern).possiblematchrange(64)
    except (re2.error, AttributeError):  # It matches too much, or does not compile.
        return b"", b"\xff"
    return low, high or b"\xff"


def matcher(patterns: Sequence[str]) -> Callable[[str], Iterable[str]]:
    """Return a function that finds the patterns which match a text, in one pass over it."""
    options, valid = re2.Options(), [pattern for pattern in patterns if not syntax_error(pattern)]
    options.log_errors, options.max_mem = False, 2**30  # This only limits memory, and reserves none.
    together = re2.Set.FullMatchSet(options)
    for pattern in valid:
        together.Add(pattern)
    together.Compile()
    return lambda text: [valid[index] for index in together.Match(text) or ()]


def samples(pattern: str) -> list[str]:
    """Return a short and a longer text that RE2 confirms as matches, or none for a pattern that is too intricate."""
    # RE2 does not expose its syntax tree, and Python's parser reads nearly the same language.
    parser = importlib.import_module("re._parser")
    if syntax_error(pattern):
        return []
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = parser.parse(pattern)
        texts = dict.fromkeys(_spell(tree, extra) for extra in (0, 1))
    except (re.error, OverflowError, RecursionError):
        return []
    return [text for text in texts if matches(pattern, text)]


def _spell(tree: Any, extra: int) -> str:
    return "".join(_spell_node(str(operation), argument, extra) for operation, argument in tree)


def _spell_node(operation: str, argument: Any, extra: int) -> str:
    match operation:
        case "LITERAL":
            return chr(argument)
        case "ANY" | "IN" | "NOT_LITERAL":
            return next((letter for letter in _URL_SAFE if _allows(operation, argument, letter)), " ")
        case "BRANCH":
            return _spell(argument[1][-extra], extra)
        case "SUBPATTERN":
            return _spell(argument[3], extra)
        case "MAX_REPEAT" | "MIN_REPEAT":
            least, most, repeated = argument
            return _spell(repeated, extra) * int(min(least + extra, most))
    return ""


def _allows(operation: str, argument: Any, letter: str) -> bool:
    match operation:
        case "LITERAL" | "NOT_LITERAL":
            return bool(ord(letter) == argument) == (operation == "LITERAL")
        case "RANGE":
            return bool(argument[0] <= ord(letter) <= argument[1])
        case "CATEGORY":
            name = str(argument)
            return bool(re.match(_CATEGORIES[name.rpartition("_")[2]], letter)) != ("_NOT_" in name)
        case "IN":
            is_negated = str(argument[0][0]) == "NEGATE"
            return any(_allows(str(kind), item, letter) for kind, item in argument[is_negated:]) != is_negated
    return True
