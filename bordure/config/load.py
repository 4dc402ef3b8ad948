"""A stack's config together with where each key was written."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

from .. import versions
from ..findings import Finding, FindingsError, KeyPath, Place
from . import parse
from .stack import Config
from .stackfile import StackFile

_FALLBACKS = {"cluster": {"context": "unknown"}, "cilium": {"version": versions.CILIUM}}


@dataclasses.dataclass(frozen=True)
class Stack:
    name: str
    folder: Path
    """Files that the config names are relative to it."""
    config: Config
    """Without the parts that `findings` refuse."""
    findings: tuple[Finding, ...]
    dropped: tuple[tuple[str | int, ...], ...]
    locate: Callable[[KeyPath], Place]

    def place(self, *path: str | int) -> Place:
        return self.locate(path)

    def is_whole(self, *path: str | int) -> bool:
        """Whether all at, above and beneath `path` could be read. If not, what it lacks proves nothing."""
        return not any(gone[: len(path)] == path[: len(gone)] for gone in self.dropped)


def load_stack(name: str, folder: Path, file: StackFile) -> Stack:
    parsed = parse.parse(Config, file.values, parse.Source(file.place, file.spelling), _FALLBACKS)
    refused = {finding.place for finding in file.findings}
    findings = (*file.findings, *(finding for finding in parsed.findings if finding.place not in refused))
    if parsed.value is None:
        raise FindingsError(*findings)
    return Stack(name.rpartition("/")[2], folder, parsed.value, findings, parsed.dropped, parsed.locate)
