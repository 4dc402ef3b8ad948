"""Shows a difference as lines of text, for `diff` and for a preview."""

from collections.abc import Callable, Iterator

from ..findings import plain
from .changes import Action, Difference

_SIGNS = {Action.ADDED: ("+", "green"), Action.REMOVED: ("-", "red"), Action.CHANGED: ("~", "yellow")}


def lines(difference: Difference, style: Callable[..., str]) -> Iterator[str]:
    """Yield the lines of a difference, with the headline last. `style` works like `click.style`."""
    for topic, changes in difference.by_topic().items():
        yield style(topic.title(), bold=True)
        for change in changes:
            sign, colour = _SIGNS[change.action]
            yield f"  {style(sign, fg=colour, bold=True)} {plain(change.subject)} {change.effect}"
            for label, text in (("was", change.before), ("now", change.after)):
                if text:
                    yield f"      {label}: {plain(text)}"
        yield ""
    yield from (f"note: {plain(note)}" for note in difference.notes)
    yield difference.headline
