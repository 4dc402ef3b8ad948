"""Route tables: for each hostname, the matches in the order in which they are tried."""

import collections
import dataclasses
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ..controllers.traits import Controller
from ..kube.objects import Json
from . import flaws, regexes
from .inventory import Fault
from .listeners import Listener
from .requests import Request, mismatch
from .routes import ROOT, Compare, Match, Pattern, Reference, Route, Rule

_SCANNED = 6
"""Up to this many entries are scanned, since an index would not pay."""
_PREFLIGHT = tuple((name, Pattern(Compare.REGEX, ".*")) for name in ("access-control-request-method", "origin"))
_Condition = tuple[str, Compare, str]
"""A part of the request, how it is compared, and with what."""


class Placement(NamedTuple):
    """One route on one listener, with the hostnames under which it is served there."""

    route: Route
    listener: Listener
    hostnames: tuple[str, ...]
    faults: Mapping[Reference, Fault]


class Backend(NamedTuple):
    service: str
    port: int | str | None
    """The port's number, or its name if an Ingress gives that and the input does not have the Service."""
    weight: int
    failure: int | None = None
    """The status with which the Gateway itself answers this backend's share of the requests, if it does."""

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

    def backends(self, controller: Controller) -> list[Backend]:
        """Return the rule's backends as this controller gives them to its proxy."""
        backends, drops = [], controller.drops_broken_backends
        status = controller.broken_grpc_status if self.route.kind == "GRPCRoute" else 500
        for reference in self.rule.backends:
            fault = self.placement.faults.get(reference)
            if not (drops and fault) or fault is Fault.NO_SUCH_PORT:
                failure = (503 if drops else status) if fault else None
                backends.append(Backend(reference.key, reference.port, reference.weight, failure))
        return backends

    def defect(self, controller: Controller) -> str | None:
        """Return why the controller has the rule answer 500 whatever its backends, or None if it does not."""
        if not controller.refuses_rules_apart:
            return None
        if flaw := flaws.of_rule(self.rule):
            return f"{self} {flaw.problem}"
        broken = (fault.condition(to) for to in self.rule.helpers if (fault := self.placement.faults.get(to)))
        return next((f"{self} has a broken mirror: {condition.message}" for condition in broken), None)

    def __str__(self) -> str:
        return f"rule {self.rule.index} of {self.route}"


@dataclasses.dataclass(frozen=True, eq=False, slots=True)
class Entry:
    """One match in a route table. It has several sources where the controller joins equal matches."""

    match: Match
    sources: Sequence[Source]
    controller: Controller

    @property
    def source(self) -> Source:
        return self.sources[0]

    @property
    def rank(self) -> "Rank":
        is_grpc = self.source.route.kind == "GRPCRoute"
        return _rank_by_conditions(self.match, is_grpc) if self.controller.ranks_by_conditions else _rank(self.match)

    @property
    def skipped_scheme(self) -> str | None:
        """Return the scheme of the requests for which the proxy skips this redirect, whatever else it changes."""
        redirect = self.source.rule.redirect
        return redirect.scheme if redirect and self.controller.skips_same_scheme_redirect else None

    def mismatch(self, request: Request) -> str | None:
        """Return why the entry does not take the request, or None if it does."""
        if (missed := mismatch(self.match, request)) or self.skipped_scheme != request.scheme:
            return missed
        return f"redirects to {request.scheme}, which {self.controller.name} skips for a request with that scheme"

    @property
    def acting(self) -> Sequence[Source]:
        """Return the sources that have a say in the answer."""
        forwards = len(self.sources) > 1 and not self.source.rule.redirect and self.source.backends(self.controller)
        return self.sources if forwards else self.sources[:1]

    def listed_backends(self) -> list[Backend]:
        """Return the backends as the proxy is given them, repeats included."""
        backends = []
        for source in self.acting:
            backends.extend(source.backends(self.controller))
        return backends

    def backends(self) -> tuple[Backend, ...]:
        is_one_rule = all(source.rule is self.source.rule for source in self.sources)
        listed = self.source.backends(self.controller) if is_one_rule else self.listed_backends()
        if self.controller.ignores_lone_weight and len(listed) == 1:
            return (listed[0]._replace(weight=listed[0].weight or 1),)
        weights: collections.Counter[Backend] = collections.Counter()
        for backend in listed:
            weights[backend._replace(weight=0)] += backend.weight
        return tuple(backend._replace(weight=weight) for backend, weight in weights.items())


Rank = tuple[int, int, bool, int, int, int, int]
"""The kind of path, its length, the method, the headers and the exact ones, and the same of the query. Lower wins."""
_PATH_KINDS = (Compare.EXACT, Compare.REGEX, Compare.PREFIX)


def _rank(match: Match) -> Rank:
    """Regular expressions rank as in Cilium, as the specification is silent."""
    compare, value = match.path or ROOT
    length = len(match.prefix if compare is Compare.PREFIX else value.encode())
    headers = len(match.headers) + bool(match.allow_list)
    return _PATH_KINDS.index(compare), -length, match.method is None, -headers, 0, -len(match.query), 0


def _rank_by_conditions(match: Match, is_grpc: bool) -> Rank:
    compare, value = match.path or ROOT
    headers = len(match.headers) + bool(match.allow_list) + bool(match.method)
    if is_grpc and value.startswith("/.+/"):  # A method of any service is matched as a header.
        (compare, value), headers = ROOT, headers + 1
    length = len(match.prefix if is_grpc and compare is Compare.PREFIX else value.encode()) * ((compare, value) != ROOT)
    exact = [sum(pattern.compare is Compare.EXACT for _, pattern in part) for part in (match.headers, match.query)]
    by_headers, by_query = (-headers, -exact[0] - bool(match.method)), (-len(match.query), -exact[1])
    return _PATH_KINDS.index(compare), -length, False, *by_headers, *by_query


@dataclasses.dataclass(frozen=True, eq=False)
class VirtualHost:
    hostname: str
    entries: Sequence[Entry]

    @functools.cached_property
    def _index(self) -> "_MatchIndex":
        return _MatchIndex([entry.match for entry in self.entries])

    def candidates(self, request: Request) -> Sequence[Entry]:
        """Return the entries that may take a request, in the order in which they are tried."""
        if len(self.entries) <= _SCANNED:
            return self.entries
        return [self.entries[at] for at in self._index.positions(request.path, request.received_headers, request.query)]


Table = Mapping[str, VirtualHost]


def build_table(placements: Iterable[Placement], controller: Controller) -> Table:
    """Build a route table. Among equal matches, the one whose placement comes first wins."""
    grouped: dict[str, dict[object, tuple[Match, list[Source]]]] = collections.defaultdict(dict)
    for placement in placements:
        for key, match, rule in _keyed_matches(placement.route, controller):
            source = Source(placement, rule)
            for hostname in placement.hostnames:
                grouped[hostname].setdefault(key, (match, []))[1].append(source)
    table = {}
    for hostname, groups in grouped.items():
        entries = [Entry(match, sources, controller) for match, sources in groups.values()]
        table[hostname] = VirtualHost(hostname, sorted(entries, key=lambda entry: entry.rank))
    return table


def _keyed_matches(route: Route, controller: Controller) -> Iterator[tuple[object, Match, Rule]]:
    """Yield each match with the key that joins it to others. Other logins, or repeats in an HTTPRoute, stay apart."""
    keyed = []
    rules_by_key = collections.defaultdict(set)
    for rule in route.rules:
        for position, match in enumerate(_served_matches(rule, controller)):
            login = rule.auth and (rule.auth.key, rule.auth.port)
            key = (match, bool(rule.redirect and rule.redirect.scheme), login)
            rules_by_key[key].add(rule.index)
            keyed.append((key, position, rule))
    for key, position, rule in keyed:
        is_apart = not controller.joins_equal_matches or (route.kind == "HTTPRoute" and len(rules_by_key[key]) > 1)
        yield (rule, position) if is_apart else key, key[0], rule


def _served_matches(rule: Rule, controller: Controller) -> Iterator[Match]:
    for match in () if controller.refuses_rules_apart and flaws.bad_regex(rule) else rule.matches:
        yield match
        if controller.matches_preflights and rule.cors_origins is not None and match.method not in (None, "OPTIONS"):
            yield match._replace(method="OPTIONS", headers=(*match.headers, *_PREFLIGHT))


class _MatchIndex:
    """Finds the matches that a request may meet. Each is filed under its condition that the fewest others have."""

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
