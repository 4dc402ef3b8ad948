"""One change, and the comparison of two sets of facts that gives most of them."""

import dataclasses
import enum
import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ..kube.objects import Json

LOSES = "loses protection"


class Topic(enum.StrEnum):
    """The topics of changes, in the order in which they are shown."""

    ACCESS = "access"
    HOSTS = "hosts"
    REQUESTS = "requests"
    PORTS = "ports"
    ROUTES = "routes"
    POLICIES = "policies"
    RIGHTS = "rights"
    CERTIFICATES = "certificates"
    PLATFORM = "platform"


class Action(enum.StrEnum):
    ADDED = "added"
    REMOVED = "removed"
    CHANGED = "changed"


class Flow(NamedTuple):
    """The share of a request that one destination gets, on each side."""

    destination: str
    before: str | None
    after: str | None


@dataclasses.dataclass(frozen=True)
class Change:
    topic: Topic
    action: Action
    subject: str
    effect: str
    """The rest of a sentence about the subject. Unlike the other texts, it holds no word from the user's files."""
    before: str | None = None
    after: str | None = None
    flows: tuple[Flow, ...] = ()
    details: Json = dataclasses.field(default_factory=dict)
    """Further fields for the change's JSON."""

    def as_json(self) -> Json:
        names = ("topic", "action", "subject", "effect", "before", "after")
        return {name: getattr(self, name) for name in names} | self.details


@dataclasses.dataclass(frozen=True)
class Difference:
    changes: Sequence[Change]
    notes: Sequence[str]
    """Sentences on what was assumed, and what was not compared."""
    is_partial: bool = False
    """True if objects that may change traffic were left out."""

    def by_topic(self) -> dict[Topic, list[Change]]:
        grouped = {topic: [change for change in self.changes if change.topic is topic] for topic in Topic}
        return {topic: changes for topic, changes in grouped.items() if changes}

    @property
    def headline(self) -> str:
        counts = ", ".join(f"{topic} {len(changes)}" for topic, changes in self.by_topic().items())
        if counts:
            return f"Changes: {counts}."
        return "Traffic may change through what was not compared." if self.is_partial else "No traffic changes."


class Effects(NamedTuple):
    """The words for a fact that appears, disappears or gets another value. With None, that is not reported."""

    added: str | None
    removed: str | None
    changed: str | None = None


Facts = Iterator[tuple[str, str]]
"""What holds on one side: each subject with a value, which may be empty. Of two for one subject, the last counts."""


def differences(topic: Topic, old: Facts, new: Facts, effects: Effects) -> Iterator[Change]:
    was, now = dict(old), dict(new)
    for subject in sorted(was.keys() | now.keys()):
        before, after = was.get(subject), now.get(subject)
        action = action_of(before is not None, after is not None)
        if before != after and (effect := getattr(effects, action)):
            yield Change(topic, action, subject, effect, before or None, after or None)


def action_of(was: bool, now: bool) -> Action:
    return Action.CHANGED if was == now else Action.ADDED if now else Action.REMOVED


def spelled(value: Any) -> str:
    """Return any data as one line, the same whatever the order of its keys."""
    return json.dumps(value, sort_keys=True, ensure_ascii=False, default=str)
