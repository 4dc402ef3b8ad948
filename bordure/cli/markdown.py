"""A diff as GitHub's Markdown. Whatever comes from the user's files stands in a code span."""

import re
from collections.abc import Mapping, Sequence

from ..diff import Change, Difference, picture
from ..findings import Finding, Severity, plain

MOST_BYTES = 60_000
"""The output stays below this size, since a pull request's comment holds at most 65,536 characters."""

_LONGEST_TEXT = 300
_FRAME = 3000
"""This many bytes are kept for the title, the headings and the counts of what was left out."""


def summary(title: str, commit: str, difference: Difference, findings: Sequence[Finding]) -> str:
    errors = [finding for finding in findings if finding.severity is Severity.ERROR]
    blocks = [f"## Traffic of {_code(title)}", f"**{difference.headline}** Compared with {_code(commit[:12])}."]
    if errors:
        blocks.append("**The new files have errors. What follows holds only once they are fixed.**")
    if difference.changes:
        blocks.append(f"```mermaid\n{picture.flowchart(difference.changes)}\n```")
    sections = {"Errors": list(map(_finding, errors))}
    sections |= {topic.title(): list(map(_change, changes)) for topic, changes in difference.by_topic().items()}
    sections["Warnings"] = [_finding(finding) for finding in findings if finding.severity is Severity.WARNING]
    sections["Notes"] = [f"- {_code(note)}" for note in difference.notes]
    return "\n\n".join([*blocks, *_sections(sections)]) + "\n"


def failure(title: str, findings: Sequence[Finding]) -> str:
    blocks = [f"## Traffic of {_code(title)}", "**The two sides could not be compared.**"]
    return "\n\n".join([*blocks, *_sections({"Errors": list(map(_finding, findings))})]) + "\n"


def _sections(sections: Mapping[str, Sequence[str]]) -> list[str]:
    """Return the sections as blocks.

    Each gets equal room, so that many requests cannot crowd out a change of rights.
    """
    filled = {heading: items for heading, items in sections.items() if items}
    blocks = []
    for heading, items in filled.items():
        room = (MOST_BYTES - picture.MOST_CHARACTERS - _FRAME) // len(filled)
        shown: list[str] = []
        for item in items:
            room -= len(item.encode()) + 1
            if room < 0:
                shown.append(f"- and {len(items) - len(shown)} more, which the text and JSON formats list")
                break
            shown.append(item)
        blocks += [f"### {heading}", "\n".join(shown)]
    return blocks


def _change(change: Change) -> str:
    sides = (("was", change.before), ("now", change.after))
    lines = (f"  - {label} {_code(text)}" for label, text in sides if text)
    return "\n".join([f"- {_code(change.subject)} {change.effect}", *lines])


def _finding(finding: Finding) -> str:
    place = f" at {_code(str(finding.place))}" if str(finding.place) else ""
    return f"- **{finding.code}**{place}: {_code(finding.message)}\n  - fix: {_code(finding.fix)}"


def _code(text: str) -> str:
    """Return the text as a code span, in which no link, mention, image or HTML takes effect.

    Its fence is longer than any run of backticks in the text, so the text cannot end it.
    """
    line = plain(text)
    short = line if len(line) <= _LONGEST_TEXT else f"{line[:_LONGEST_TEXT]}…"
    fence = "`" * (1 + max(map(len, re.findall("`+", short)), default=0))
    return f"{fence} {short} {fence}" if "`" in short else f"`{short}`"
