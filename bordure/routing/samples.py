"""Makes up texts that a regular expression matches."""

import importlib
import re
import string
import warnings
from typing import Any

from . import regexes

_URL_SAFE = string.ascii_lowercase + string.digits + string.ascii_uppercase + "-_./~=,;:@+"
_CATEGORIES = {"DIGIT": r"\d", "WORD": r"\w", "SPACE": r"\s"}


def samples(pattern: str) -> list[str]:
    """Return a short and a longer text that RE2 confirms as matches, or none for a pattern that is too intricate."""
    # RE2 does not expose its syntax tree, and Python's parser reads nearly the same language.
    parser = importlib.import_module("re._parser")
    if regexes.syntax_error(pattern):
        return []
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = parser.parse(pattern)
        texts = dict.fromkeys(_spell(tree, extra) for extra in (0, 1))
    except (re.error, OverflowError, RecursionError):
        return []
    return [text for text in texts if regexes.matches(pattern, text)]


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
