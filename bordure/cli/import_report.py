"""The text of an import's report: in full, or grouped by cause so that it fits on a screen."""

import collections
import dataclasses
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import click

from ..commands.importing.draft import Imported
from ..commands.importing.obstacles import Screening
from ..diff import Change, Difference, text
from ..findings import Code, Finding, Severity, some_of
from ..findings.causes import by_cause
from ..ingress.controller import PREFIX
from ..ingress.trials import Variant
from .output import counted, print_findings, print_lines

_ROWS, _COLUMNS = 40, 120
"""The size of a screen."""
_SHOWN = 5
"""The full report shows this many changed requests of each variant other than the plain one."""
_HEADINGS = {
    Code.LOSS_ACCEPTED: "Waived",
    Code.STEP_NEEDED: "To do before the move",
    Code.NOT_CARRIED_OVER: "Not carried over",
}


@dataclasses.dataclass(frozen=True)
class Report:
    imported: Imported
    screening: Screening
    findings: Sequence[Finding]
    written: Sequence[str]
    notes: Sequence[str]
    last_line: str

    def show(self, *, details: bool) -> None:
        """Print the full report if it is asked for or fits on a screen, and else as much of each part as fits."""
        above, listed = [*_changes(self.imported), self._verdict()], by_cause(_joined(self.findings))
        below = [*(f"wrote {file}" for file in self.written), *(f"note: {note}" for note in self.notes)]
        below += (*_summary(self.imported.report), self.last_line)
        if details or _fits([*above, *map(str, listed), *below]):
            click.echo("\n".join(above))
            print_findings(listed, "text", below=below)
        else:
            attempts = [list(self._brief(most)) for most in range(10, 0, -1)]
            print_lines(next(filter(_fits, attempts), attempts[-1]))

    def _brief(self, most: int) -> Iterator[str]:
        """Yield the report with at most this many causes under each heading."""
        parts: dict[str, list[str]] = {"Hosts that are left out": list(self.screening.causes())}
        parts |= {"Errors": [], "Requests that change": list(_grouped_changes(self.imported.changes))}
        parts |= {heading: [] for heading in (*_HEADINGS.values(), "Other warnings")} | {"Notes": list(self.notes)}
        alike = collections.defaultdict(list)
        for finding in (finding for finding in self.findings if finding.code is not Code.HOST_LEFT_OUT):
            heading = "Errors" if finding.severity is Severity.ERROR else _HEADINGS.get(finding.code, "Other warnings")
            alike[heading, finding.code, finding.fix].append(finding)
        for (heading, _, _), own in alike.items():
            parts[heading].append(_cause(own, with_fix=heading in ("Errors", _HEADINGS[Code.STEP_NEEDED])))
        for heading, causes in ((heading, causes) for heading, causes in parts.items() if causes):
            yield f"{heading} ({most} of {len(causes)}):" if causes[most:] else f"{heading}:"
            yield from (f"  {cause}" for cause in causes[:most])
        yield self._verdict()
        yield f"Wrote {counted(len(self.written), 'file')}. The same command with --details shows the whole report."
        yield from (*list(_summary(self.imported.report))[-1:], self.last_line)

    def _verdict(self) -> str:
        """Return the line that sums up the comparison. It names what was not compared, of which nothing is proven."""
        imported, codes = self.imported, collections.Counter(finding.code for finding in self.findings)
        left_out, accepted = len(imported.report["hosts"]["leftOut"]), codes[Code.LOSS_ACCEPTED]
        reservations = {
            f"{counted(left_out, 'host')} left out": left_out,
            f"{counted(accepted, 'waiver')}": accepted,
            "what is not carried over": codes[Code.NOT_CARRIED_OVER],
            "what was not rendered": codes[Code.NOT_RENDERED],
        }
        beside = ", ".join(words for words, count in reservations.items() if count)
        if imported.changes:
            total = f"{counted(len(imported.changes), 'request')} would be answered otherwise"
        elif left_out and not imported.report["hosts"]["imported"]:
            return "Every host is left out."
        else:
            total = "The requests that were compared get the same answers" if beside else "No traffic changes"
        total += f", if {imported.assumption}" if imported.assumption else ""
        return f"{total}. Not compared: {beside}." if beside else f"{total}."


def _fits(lines: Iterable[str]) -> bool:
    rows = click.unstyle("\n".join(lines)).split("\n")
    return sum(math.ceil(len(row) / _COLUMNS) or 1 for row in rows) <= _ROWS


def _cause(findings: Sequence[Finding], *, with_fix: bool) -> str:
    """Return the first of the findings that have one fix, and say what the others are about."""
    first, *rest = findings
    others = list(dict.fromkeys(found.object for found in rest if found.object and found.object != first.object))
    more = f" Likewise for {some_of(others, 2)}." if others else f" {len(rest)} more like it." if rest else ""
    return " ".join(f"{first.message}.{more} {first.fix if with_fix else ''}".split())


def _grouped_changes(changes: Sequence[Change]) -> Iterator[str]:
    """Yield a line for each effect on each variant of request, with the plain variant first."""
    alike = collections.defaultdict(list)
    for change in sorted(changes, key=lambda change: change.details["variant"] != Variant.PLAIN):
        alike[change.details["variant"], change.effect].append(change)
    for (variant, effect), own in alike.items():
        yield f"{counted(len(own), 'request')} {variant}, such as: {own[0].subject} {effect}"


def _changes(imported: Imported) -> Iterator[str]:
    by_variant = collections.defaultdict(list)
    for change in imported.changes:
        by_variant[change.details["variant"]].append(change)
    for variant, own in sorted(by_variant.items(), key=lambda group: group[0] != Variant.PLAIN):
        shown = own if variant == Variant.PLAIN else own[:_SHOWN]
        yield click.style(f"Requests {variant}", bold=True)
        yield from list(text.lines(Difference(shown, ()), click.style))[1:-2]
        if more := len(own) - len(shown):
            yield f"  and {more} more, which --format json lists"
        yield ""


def _joined(findings: Sequence[Finding]) -> Iterator[Finding]:
    """Yield the findings, with one error for all the hosts that are left out for the same reasons."""
    alike = collections.defaultdict(list)
    for finding in findings:
        if finding.code is Code.HOST_LEFT_OUT:
            alike[finding.message.partition(" is left out: ")[2], finding.fix].append(finding)
        else:
            yield finding
    for (reasons, _), own in alike.items():
        hosts = some_of([str(finding.object) for finding in own], 10)
        yield dataclasses.replace(own[0], message=f"{hosts} are left out: {reasons}") if own[1:] else own[0]


def _summary(report: Mapping[str, Any]) -> Iterator[str]:
    fates = collections.defaultdict(list)
    for entry in report.get("annotations", ()):
        fates["lost" if entry["fate"] == "protection" else entry["fate"]].append(entry["name"].removeprefix(PREFIX))
    if harmless := sorted(set(fates["harmless"])):
        yield f"harmless to drop: {', '.join(harmless)}"
    if report.get("annotations"):
        carried, dropped, lost = (len(fates[fate]) for fate in ("carried", "harmless", "lost"))
        yield f"Annotations and settings: {carried} carried over, {dropped} harmless, {lost} lost."
    yield f"Hosts: {len(report['hosts']['imported'])} imported, {len(report['hosts']['leftOut'])} left out."
