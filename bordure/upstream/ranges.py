"""The ranges in which a chart's version may be given, such as `1.x`, `^2.1.0` or `>=1.0.0 <3`."""

import re

from ..kube.version import Version

_TERM = re.compile(r"(>=|<=|!=|[<>=^~]|)\s*v?((?:\d{1,9}|[xX*])(?:\.(?:\d{1,9}|[xX*])){0,2})(?:-0)?[\s,]*")


def is_range(wanted: str) -> bool:
    return not re.fullmatch(r"v?\d+\.\d+\.\d+([-+][\w.+-]+)?", wanted)


def admits(wanted: str, version: str) -> bool:
    """Return whether the version is the wanted one, or lies in the wanted range. No range admits a pre-release."""
    if not is_range(wanted):
        return wanted.removeprefix("v") == version.removeprefix("v")
    if not re.fullmatch(r"v?\d{1,9}\.\d{1,9}\.\d{1,9}", version):
        return False
    choices = (re.sub(r"(\S+) - (\S+)", r">=\1 <=\2", choice).strip() for choice in wanted.split("||"))
    readable = (_TERM.findall(choice) for choice in choices if not _TERM.sub("", choice))
    return any(all(_holds(Version.parse(version), *term) for term in terms) for terms in readable)


def _holds(version: Version, sign: str, text: str) -> bool:
    bound = tuple(map(int, re.findall(r"\d+", re.split(r"[xX*]", text)[0])))
    own = version[: len(bound)]
    if sign in ("^", "~"):
        fixed = 2 if sign == "~" else next((index + 1 for index, number in enumerate(bound) if number), 3)
        return own >= bound and own[:fixed] == bound[:fixed]
    if sign == "!=":
        return own != bound
    return ("<" if own < bound else ">" if own > bound else "=") in (sign or "=")
