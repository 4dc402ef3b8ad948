"""Mermaid flowcharts, in which users' text stays text. `diff` and `map` both draw with this."""

import re
from collections.abc import Iterable, Iterator, Sequence

from .changes import Action, Change, Flow

MOST_ARROWS = 30
MOST_CHARACTERS = 12_000

_LONGEST_LABEL = 70
# A dot or a hyphen within a name is harmless, unless it makes the link www.NAME.
_UNSAFE = re.compile(r"[^A-Za-z0-9 /.-]|(?<![^\W_])[.-]|[.-](?![^\W_])|(?<=[wW]{3})\.|(?<=direction) ")
_ARROWS = {Action.ADDED: "==>", Action.REMOVED: "-.->", Action.CHANGED: "-->"}

Arrow = tuple[str, Action, str, str]
"""An arrow's source, action, label and target. A thick arrow is new, a dotted one is gone."""


def flowchart(changes: Sequence[Change]) -> str:
    """Return each changed request with its destinations, or if there is none, the other changes by topic."""
    drawn = [change for change in changes if change.flows] or changes
    return draw([("", _arrows(change)) for change in drawn], MOST_ARROWS, MOST_CHARACTERS)


def draw(parts: Sequence[tuple[str, Iterable[Arrow]]], most_arrows: int, most_characters: int, rest: str = "") -> str:
    """Draw the parts that fit, and a last node that counts the others, followed by the words `rest`.

    A part that has a title puts the target of its first arrow into the frame with that title.
    """
    nodes: dict[str, str] = {}
    lines, frames = list[str](), dict[str, str]()
    chart = "flowchart LR"
    for count, (title, part) in enumerate(parts):
        arrows = list(part)
        for source, action, label, target in arrows:
            lines.append(f'  {_node(source, nodes)} {_ARROWS[action]}|"{_text(label)}"| {_node(target, nodes)}')
        if title:
            opening = f'  subgraph f{len(frames)}["{_text(title)}"]'
            frames[title] = f"{frames.get(title, opening)}\n    {nodes[arrows[0][-1]]}"
        longer = "\n".join(["flowchart LR", *lines, *(f"{frame}\n  end" for frame in frames.values())])
        if len(lines) > most_arrows or len(longer) > most_characters:
            return f'{chart}\n  more["{_text(f"and {len(parts) - count} more{rest}")}"]'
        chart = longer
    return chart


def _arrows(change: Change) -> Iterator[Arrow]:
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
    return _UNSAFE.sub(lambda found: f"#{ord(found[0])};", short)
