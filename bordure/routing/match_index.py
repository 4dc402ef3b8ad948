"""Finds the matches that a request may meet, without a scan of the others."""

import collections
from collections.abc import Iterator, Mapping, Sequence

from . import regexes
from .routes import ROOT, Compare, Match

_Condition = tuple[str, Compare, str]
"""A part of the request, how it is compared, and with what."""


class MatchIndex:
    """Files each match under the one of its conditions that the fewest others have."""

    def __init__(self, matches: Sequence[Match]) -> None:
        conditions = [list(_conditions(match)) for match in matches]
        counts = collections.Counter(condition for own in conditions for condition in own)
        self._positions: dict[_Condition, list[int]] = collections.defaultdict(list)
        for position, own in enumerate(conditions):
            self._positions[min(own, key=counts.__getitem__)].append(position)
        patterns: dict[str, list[str]] = collections.defaultdict(list)
        for part, compare, value in self._positions:
            patterns[part] += [value] if compare is Compare.REGEX else []
        self._matchers = {part: regexes.matcher(values) for part, values in patterns.items() if values}

    def positions(self, path: str, headers: Mapping[str, Sequence[str]], query: Mapping[str, str]) -> list[int]:
        """Return the positions of the matches that the request may meet, in ascending order."""
        segments = path.split("/")
        met = [("/", Compare.PREFIX, "/".join(segments[:count])) for count in range(len(segments), 0, -1)]
        parts = [("/", path), *((name, value) for name, values in headers.items() for value in values)]
        for part, text in (*parts, *((f"?{name}", value) for name, value in query.items())):
            met.append((part, Compare.EXACT, text))
            if matcher := self._matchers.get(part):
                met += ((part, Compare.REGEX, pattern) for pattern in matcher(text))
        return sorted({position for key in met for position in self._positions.get(key, ())})


def _conditions(match: Match) -> Iterator[_Condition]:
    compare, value = match.path or ROOT
    yield "/", compare, value.removesuffix("/") if compare is Compare.PREFIX else value
    yield from ((name.lower(), *pattern) for name, pattern in match.headers)
    yield from ((f"?{name}", *pattern) for name, pattern in match.query)
