"""A stack's config together with where each key was written."""

import dataclasses
import difflib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path

from ..findings import Code, Finding, FindingsError, KeyPath, Place, Severity, error, warning
from ..kube.objects import Json
from . import hidden, parse
from .stack import EdgeConfig
from .stackfile import StackFile

_FALLBACKS = {"cluster": {"context": "unknown"}}


@dataclasses.dataclass(frozen=True)
class Stack:
    name: str
    folder: Path
    """The folder to which the config's file names are relative."""
    config: EdgeConfig
    """The config, without the parts that `findings` report as wrong."""
    findings: tuple[Finding, ...]
    dropped: tuple[tuple[str | int, ...], ...]
    locate: Callable[[KeyPath], Place]
    placeholders: tuple[Place, ...] = ()
    """The places of the values that could not be read, for which `hidden` has put in placeholders."""

    def place(self, *path: str | int) -> Place:
        return self.locate(path)

    def hides(self, value: object) -> bool:
        """Return whether plain data that was made from the config holds a placeholder."""
        return bool(self.placeholders) and hidden.is_in(value)

    def provable(self, findings: Iterable[Finding]) -> Iterator[Finding]:
        return hidden.provable(findings, self.placeholders)

    def is_whole(self, *path: str | int) -> bool:
        """Return whether nothing at, above or beneath `path` was dropped.

        If something was, a gap there proves nothing.
        """
        return not any(gone[: len(path)] == path[: len(gone)] for gone in self.dropped)


def unknown_name(
    stack: Stack, section: tuple[str, ...], name: str, known: Collection[str], written_at: KeyPath
) -> Finding | None:
    """Return the error for an undeclared name, or None if it may be in a part of `section` that was unreadable."""
    if not stack.is_whole(*section, name):
        return None
    if nearest := difflib.get_close_matches(name, known, n=1):
        fix = f"Write {nearest[0]}, or declare {name}."
    else:
        fix = f"Declare it, or use one of: {', '.join(known)}." if known else "Declare it."
    message = f"{name} is not declared under {'.'.join(section)}"
    return error(Code.UNKNOWN_NAME, message, fix, stack.place(*written_at))


def load_stack(name: str, folder: Path, file: StackFile) -> Stack:
    values, findings, unread = file.values, list(file.findings), []
    for path, ciphertext in file.secure.items():
        if refusal := hidden.refusal(EdgeConfig, path, place := file.place(path)):
            findings.append(refusal)
        else:
            values = hidden.put(values, path, hidden.placeholder(EdgeConfig, path, ciphertext))
            unread.append(place)
            message = "only Pulumi can read this secret, so a placeholder was checked in its place"
            findings.append(warning(Code.SECRET_NOT_CHECKED, message, "`pulumi preview` checks the value.", place))
    return from_values(name, folder, values, parse.Locator(file.place, file.spelling), findings, unread)


def from_values(
    name: str, folder: Path, values: Json, source: parse.Locator, earlier: Sequence[Finding], unread: Sequence[Place]
) -> Stack:
    """Make a stack from plain values, and raise FindingsError if no valid config is left.

    `earlier` holds the findings from reading the values, and `unread` the places of their placeholders.
    """
    parsed = parse.parse(EdgeConfig, values, source, _FALLBACKS)
    refused = [finding.place for finding in earlier if finding.severity is Severity.ERROR]
    findings = (*earlier, *(finding for finding in parsed.findings if not finding.place.lies_in(refused)))
    if parsed.value is None:
        raise FindingsError(*findings)
    return Stack(name.rpartition("/")[2], folder, parsed.value, findings, parsed.dropped, parsed.locate, tuple(unread))
