"""A Mermaid flowchart of the changes: each request with its destinations, then the rest by topic."""

import re
from collections.abc import Iterator, Sequence

from .changes import Action, Change, Flow

MOST_ARROWS = 30
MOST_CHARACTERS = 12_000

_LONGEST_LABEL = 70
_ARROWS = {Action.ADDED: "==>", Action.REMOVED: "-.->", Action.CHANGED: "-->"}

_Arrow = tuple[str, Action, str, str]
"""An arrow's source, action, label and target."""


def flowchart(changes: Sequence[Change]) -> str:
    """Return the flowchart. A thick arrow is new, a dotted one is gone, and a last node counts what does not fit."""
    drawn = [change for change in changes if change.flows] or changes
    nodes: dict[str, str] = {}
    lines = ["flowchart LR"]
    for count, change in enumerate(drawn):
        more = []
        for source, action, label, target in _arrows(change):
            more.append(f'  {_node(source, nodes)} {_ARROWS[action]}|"{_text(label)}"| {_node(target, nodes)}')
        if len(lines + more) - 1 > MOST_ARROWS or len("\n".join(lines + more)) > MOST_CHARACTERS:
            lines.append(f'  more["and {len(drawn) - count} more"]')
            break
        lines += more
    return "\n".join(lines)


def _arrows(change: Change) -> Iterator[_Arrow]:
    if not change.flows:
        yield change.topic.title(), change.action, change.effect, change.subject
    for flow in change.flows:
        # That a new request had no answer before goes without saying.
        if flow.after or change.action is not Action.ADDED:
            yield change.subject, *_share(flow, change.effect), flow.destination


def _share(flow: Flow, effect: str) -> tuple[Action, str]:
    if not flow.after:
        return Action.REMOVED, f"was {flow.before}"
    if not flow.before:
        return Action.ADDED, flow.after
    return Action.CHANGED, effect if flow.before == flow.after else f"{flow.before} to {flow.after}"


def _node(label: str, nodes: dict[str, str]) -> str:
    if label in nodes:
        return nodes[label]
    nodes[label] = f"n{len(nodes)}"
    return f'{nodes[label]}["{_text(label)}"]'


def _text(label: str) -> str:
    """Shorten a label and encode it as entities: Mermaid reads Markdown, HTML and `direction TB` even in quotes."""
    visible = "".join(letter if letter.isprintable() else "?" for letter in label)
    short = visible if len(visible) <= _LONGEST_LABEL else f"{visible[: _LONGEST_LABEL - 31]}…{visible[-30:]}"
    return re.sub(r"[^A-Za-z0-9 /]|(?<=direction) ", lambda found: f"#{ord(found[0])};", short)
