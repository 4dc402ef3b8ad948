"""The rules that a controller refuses one by one, while it serves the rest of their route."""

import re
from typing import NamedTuple

from . import regexes
from .routes import Rule

_HEADER_VALUE = re.compile(r"[!-~]+([\t ][!-~]+)*")


class Flaw(NamedTuple):
    problem: str
    """The rest of a sentence about the rule."""
    fix: str
    reason: str = "UnsupportedValue"


def bad_regex(rule: Rule) -> Flaw | None:
    """Return the flaw for which a rule is left out. One with any other flaw stays, and answers 500."""
    problems = (regexes.syntax_error(pattern) for match in rule.matches for pattern in match.regexes)
    problem = next(filter(None, problems), None)
    return Flaw(f"has a regular expression outside RE2: {problem}", "Write it in RE2's syntax.") if problem else None


def of_rule(rule: Rule) -> Flaw | None:
    return bad_regex(rule) or _bad_filter(rule)


def _bad_filter(rule: Rule) -> Flaw | None:
    for change in (change for change in rule.header_changes if not change.on_backend):
        if change.name.lower() == "host":
            return Flaw("changes the header Host", "Change Host with the hostname of a URLRewrite filter.")
        if change.verb != "remove" and not _HEADER_VALUE.fullmatch(change.value):
            fix = "Write it in printable ASCII, with single spaces between its words."
            return Flaw(f"gives the header {change.name} a value that is not allowed", fix)
    if rule.has_auth:
        return Flaw("has an ExternalAuth filter", "Ask the auth Service with a SecurityPolicy's extAuth.")
    if rule.redirect and rule.helpers:
        return Flaw("both redirects and mirrors", "Remove the mirror.", "IncompatibleFilters")
    return None
