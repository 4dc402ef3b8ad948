"""The one way in which every command reports a problem."""

import contextlib
import dataclasses
import difflib
import enum
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol

from .codes import Code as Code

KeyPath = Sequence[str | int]
"""A way into nested data: mapping keys and list indexes."""


class Severity(enum.StrEnum):
    ERROR = "error"
    WARNING = "warning"


@dataclasses.dataclass(frozen=True)
class Place:
    """Where the user should look. What comes from the cluster has no file."""

    file: str | None = None
    line: int | None = None
    path: str | None = None

    def lies_in(self, others: "Iterable[Place]") -> bool:
        """Tell whether this place's path is that of one of the others, or beneath it."""
        return any(f"{self.path}.".startswith((f"{other.path}.", f"{other.path}[")) for other in others)

    def __str__(self) -> str:
        where = ":".join(str(part) for part in (self.file, self.line) if part)
        return ": ".join(part for part in (where, self.path) if part)


NOWHERE = Place()


class Keyed(Protocol):
    """An object, a listener, a route or one of its rules."""

    @property
    def key(self) -> str: ...


@dataclasses.dataclass(frozen=True)
class Finding:
    code: Code
    severity: Severity
    message: str
    fix: str
    place: Place = NOWHERE
    subject: Keyed | str | None = dataclasses.field(default=None, compare=False)
    """What the finding is about. Code that sorts findings reads this, never the message."""

    @property
    def object(self) -> str | None:
        """Return the name that `ignore` matches: `namespace/name`, or the bare name if there is no namespace."""
        return self.subject if isinstance(self.subject, str | None) else self.subject.key

    def __str__(self) -> str:
        return self.as_text()

    def as_text(self, highlight: Callable[[str], str] = str) -> str:
        place = f"{plain(str(self.place))}: " if str(self.place) else ""
        message, fix = ("\n      ".join(map(plain, text.split("\n"))) for text in (self.message, self.fix))
        return f"{place}{highlight(f'{self.severity}[{self.code}]')}: {message}\n    fix: {fix}"

    def as_json(self) -> dict[str, Any]:
        return {
            "code": self.code.value,
            "severity": self.severity.value,
            "message": self.message,
            "fix": self.fix,
            "file": self.place.file,
            "line": self.place.line,
            "path": self.place.path,
            "object": self.object,
        }


def error(code: Code, message: str, fix: str, place: Place = NOWHERE, subject: Keyed | str | None = None) -> Finding:
    return Finding(code, Severity.ERROR, message, fix, place, subject)


def warning(code: Code, message: str, fix: str, place: Place = NOWHERE, subject: Keyed | str | None = None) -> Finding:
    return Finding(code, Severity.WARNING, message, fix, place, subject)


def has_errors(findings: Iterable[Finding]) -> bool:
    return any(finding.severity is Severity.ERROR for finding in findings)


def in_order(findings: Iterable[Finding]) -> list[Finding]:
    """Return each finding once, in the order of files and lines."""
    return sorted(dict.fromkeys(findings), key=lambda found: (found.place.file or "", found.place.line or 0))


def plain(text: str) -> str:
    """Escape foreign text into one line that cannot move a terminal's cursor or start a workflow command."""
    unsafe = r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
    escaped = re.sub(unsafe, lambda found: repr(found[0])[1:-1], text)
    return re.sub(r"^(\s*):(?=:)|#(?=#\[)", lambda found: found[0] + "\\", escaped)


def some_of(names: Sequence[str], most: int, separator: str = ", ") -> str:
    """Join the first `most` names, and say how many more there are."""
    return separator.join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def nearest(word: str, choices: Iterable[str], cutoff: float = 0.7) -> str | None:
    by_lower_case = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(word.lower(), by_lower_case, n=1, cutoff=cutoff)
    return by_lower_case[matches[0]] if matches else None


def dotted(path: KeyPath) -> str:
    """Return a path as text, so that `("teams", "shop", "hosts", 0)` reads `teams.shop.hosts[0]`."""
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path).removeprefix(".")


class FindingsError(Exception):
    """Stops a command, and carries everything that the user has to fix."""

    exit_code = 1

    def __init__(self, *findings: Finding) -> None:
        super().__init__("\n".join(str(finding) for finding in findings))
        self.findings = findings


class CannotTell(FindingsError):
    """The question got no answer: unreadable input, no cluster, no download."""

    exit_code = 2

    @property
    def first_problem(self) -> str:
        """Return the first finding's place and message, to end the message of another."""
        first = self.findings[0]
        return ": ".join(filter(None, (str(first.place), first.message)))


@contextlib.contextmanager
def using_file(file: object, code: Code, action: str, fix: str) -> Iterator[None]:
    """Turn an OSError within the block into CannotTell."""
    try:
        yield
    except OSError as problem:
        raise CannotTell(error(code, f"cannot {action}: {problem.strerror}", fix, Place(str(file)))) from problem
