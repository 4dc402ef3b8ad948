"""Finds hosts that more clients, or fewer, can reach."""

import collections
from collections.abc import Iterator

from ..kube import hostnames
from ..routing import Verdicts, protection
from ..routing.protection import Protection
from .changes import Action, Change, Topic


def compare_access(old: Verdicts, new: Verdicts) -> Iterator[Change]:
    """Yield the hosts whose protection changes, with those that lose some first."""
    if not any(next(protection.openings(side), None) for side in (old, new)):
        return
    before, after = _by_host(old), _by_host(new)
    changes = []
    for host in sorted(before.keys() | after.keys()):
        # Where a host has no rule of its own, those of a wildcard serve it.
        was, now = (hostnames.most_specific(side, host) or set() for side in (before, after))
        earlier, later = ("; or ".join(sorted(map(str, ways))) for ways in (was, now))
        if was and now and not _all_within(now, was):
            changes.append(Change(Topic.ACCESS, Action.REMOVED, host, "loses protection", earlier, later))
        elif was and now and not _all_within(was, now):
            changes.append(Change(Topic.ACCESS, Action.ADDED, host, "gains protection", earlier, later))
    yield from sorted(changes, key=lambda change: change.action is not Action.REMOVED)


def _by_host(verdicts: Verdicts) -> dict[str, set[Protection]]:
    found = collections.defaultdict(set)
    for opening in protection.openings(verdicts, always=True):
        found[opening.hostname].add(opening.protection)
    return dict(found)


def _all_within(inner: set[Protection], outer: set[Protection]) -> bool:
    """Tell whether `inner` is as closed as `outer`. It is not if the strictest of `outer` has no counterpart."""
    stays_closed = all(any(own.is_within(other) for own in inner) for other in outer)
    return stays_closed and all(any(own.is_within(other) for other in outer) for own in inner)
