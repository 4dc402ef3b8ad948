"""Orders findings for a person to read: causes before what follows from them, and each repeated one once."""

import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import Path

from . import Code, Finding, Severity, some_of

_REPEATS = 4
_KEEPS_OUT = (Code.ADMISSION_DENIED, Code.NAMESPACE_NOT_OWNED, Code.VERSION_NOT_SERVED)
"""The codes that keep an object out of the cluster, so that all else that is wrong with it comes second."""


def by_cause(findings: Iterable[Finding]) -> list[Finding]:
    alike: dict[object, list[Finding]] = {}
    for finding in findings:
        wording = (
            finding.message.replace(finding.object, "") if finding.object and "/" in finding.object else finding.message
        )
        alike.setdefault((finding.code, finding.severity, finding.fix, wording), []).append(finding)
    shown = [(finding, len(group) >= _REPEATS) for group in alike.values() for finding in _once(group)]
    return [finding for finding, _ in sorted(shown, key=lambda pair: _rank(*pair))]


def _once(group: Sequence[Finding]) -> Sequence[Finding]:
    if len(group) < _REPEATS:
        return group
    first, *rest = group
    places = some_of([str(other.place) or str(other.object) for other in rest], 5, "; ")
    return [dataclasses.replace(first, message=f"{first.message}\nThe same holds {len(rest)} more times: {places}")]


def _rank(finding: Finding, is_repeated: bool) -> tuple[object, ...]:
    file = finding.place.file
    is_config = file is None or Path(file).match("Pulumi.*")
    comes_second = not is_config and finding.code not in _KEEPS_OUT
    where = file or "", finding.place.line or 0
    return finding.severity is not Severity.ERROR, not is_config, comes_second, not is_repeated, where
