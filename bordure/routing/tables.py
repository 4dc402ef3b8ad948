"""Route tables: for each hostname, the matches in the order in which they are tried."""

import collections
import dataclasses
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ..kube.objects import Json
from .inventory import Fault
from .listeners import Listener
from .match_index import MatchIndex
from .routes import ROOT, Compare, Match, Reference, Route, Rule

if TYPE_CHECKING:
    from .requests import Request

_SCANNED = 6
"""So few entries are not worth an index."""


class Placement(NamedTuple):
    """A route as one listener serves it."""

    route: Route
    listener: Listener
    hostnames: tuple[str, ...]
    faults: Mapping[Reference, Fault]


class Backend(NamedTuple):
    service: str
    port: int | None
    weight: int
    failure: int | None = None
    """The status that the Gateway itself gives to this share of the requests."""

    def as_json(self) -> Json:
        failure = {"status": self.failure} if self.failure else {}
        return {"service": self.service, "port": self.port, "weight": self.weight, **failure}

    def __str__(self) -> str:
        return f"{self.service}:{self.port}"


class Source(NamedTuple):
    placement: Placement
    rule: Rule

    @property
    def route(self) -> Route:
        return self.placement.route

    def backends(self, by_cilium: bool) -> list[Backend]:
        """Cilium drops a broken backend, whose share goes to the others; a wrong port stays, with no pods."""
        backends = []
        for reference in self.rule.backends:
            fault = self.placement.faults.get(reference)
            if not (by_cilium and fault) or fault is Fault.NO_SUCH_PORT:
                failure = (503 if by_cilium else 500) if fault else None
                backends.append(Backend(reference.key, reference.port, reference.weight, failure))
        return backends

    def __str__(self) -> str:
        return f"rule {self.rule.index} of {self.route}"


@dataclasses.dataclass(frozen=True, eq=False, slots=True)
class Entry:
    """One match. Cilium joins equal matches of different routes: the first acts, with all backends."""

    match: Match
    sources: Sequence[Source]
    by_cilium: bool

    @property
    def source(self) -> Source:
        return self.sources[0]

    @property
    def skipped_scheme(self) -> str | None:
        """Cilium passes over a redirect to the request's own scheme, whatever else it changes."""
        redirect = self.source.rule.redirect
        return redirect.scheme if redirect and self.by_cilium else None

    @property
    def acting(self) -> Sequence[Source]:
        """The sources that have a say in the answer."""
        forwards = len(self.sources) > 1 and not self.source.rule.redirect and self.source.backends(self.by_cilium)
        return self.sources if forwards else self.sources[:1]

    def listed_backends(self) -> list[Backend]:
        """As the proxy is given them, repeats included."""
        backends = []
        for source in self.acting:
            backends.extend(source.backends(self.by_cilium))
        return backends

    def backends(self) -> tuple[Backend, ...]:
        is_one_rule = all(source.rule is self.source.rule for source in self.sources)
        listed = self.source.backends(self.by_cilium) if is_one_rule else self.listed_backends()
        if self.by_cilium and len(listed) == 1:
            return (listed[0]._replace(weight=listed[0].weight or 1),)  # Alone, it gets everything.
        weights: collections.Counter[Backend] = collections.Counter()
        for backend in listed:
            weights[backend._replace(weight=0)] += backend.weight
        return tuple(backend._replace(weight=weight) for backend, weight in weights.items())


def path_prefix(match: Match) -> str:
    """What a prefix match compares, whole segments at a time: empty for the root."""
    return (match.path or ROOT).value.removesuffix("/")


def rank(match: Match) -> tuple[int, int, bool, int, int]:
    """Lower wins. The specification leaves the place of regular expressions open; this is Cilium's."""
    compare, value = match.path or ROOT
    length = len(path_prefix(match) if compare is Compare.PREFIX else value.encode())
    kind = (Compare.EXACT, Compare.REGEX, Compare.PREFIX).index(compare)
    return kind, -length, match.method is None, -len(match.headers) - bool(match.allow_list), -len(match.query)


@dataclasses.dataclass(frozen=True, eq=False)
class VirtualHost:
    hostname: str
    entries: Sequence[Entry]

    @functools.cached_property
    def _index(self) -> MatchIndex:
        return MatchIndex([entry.match for entry in self.entries])

    def candidates(self, request: "Request") -> Sequence[Entry]:
        """The entries that may take a request, in order."""
        if len(self.entries) <= _SCANNED:
            return self.entries
        return [self.entries[at] for at in self._index.positions(request.path, request.received_headers, request.query)]


Table = Mapping[str, VirtualHost]


def build_table(placements: Iterable[Placement], *, by_cilium: bool) -> Table:
    """Of equal matches, the one whose placement comes first wins."""
    grouped: dict[str, dict[object, tuple[Match, list[Source]]]] = collections.defaultdict(dict)
    for placement in placements:
        for key, match, rule in _keyed_matches(placement.route, by_cilium):
            source = Source(placement, rule)
            for hostname in placement.hostnames:
                grouped[hostname].setdefault(key, (match, []))[1].append(source)
    table = {}
    for hostname, groups in grouped.items():
        entries = [Entry(match, sources, by_cilium) for match, sources in groups.values()]
        table[hostname] = VirtualHost(hostname, sorted(entries, key=lambda entry: rank(entry.match)))
    return table


def _keyed_matches(route: Route, by_cilium: bool) -> Iterator[tuple[object, Match, Rule]]:
    """Matches with equal keys become one entry. Cilium keeps apart those that one HTTPRoute repeats.

    It also keeps apart those with different logins.
    """
    keyed = []
    rules_by_key = collections.defaultdict(set)
    for rule in route.rules:
        for position, match in enumerate(rule.matches):
            login = rule.auth and (rule.auth.key, rule.auth.port)
            key = (match, bool(rule.redirect and rule.redirect.scheme), login)
            rules_by_key[key].add(rule.index)
            keyed.append((key, position, rule))
    for key, position, rule in keyed:
        is_apart = not by_cilium or (route.kind == "HTTPRoute" and len(rules_by_key[key]) > 1)
        yield (rule, position) if is_apart else key, key[0], rule
