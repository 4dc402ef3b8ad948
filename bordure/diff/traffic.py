"""Finds hosts that come and go, and requests whose answer changes."""

import bisect
import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal

from ..kube import hostnames
from ..routing import Outcome, Request, Verdicts, Witness, regexes, route_request
from ..routing.gateways import Gateway
from ..routing.proxies import Arrival, consulted_hosts, dispatch
from ..routing.routes import ROOT, Compare, Match, Rule
from ..routing.tables import Entry, VirtualHost
from . import trials
from .answers import Answer, answer, what_differs
from .changes import LOSES, Action, Change, Flow, Topic, action_of
from .trials import Site, starred

_Presence = Literal["absent", "listening", "routed"]
_HOST_EFFECTS: dict[tuple[_Presence, _Presence], tuple[Action, str]] = {
    ("absent", "routed"): (Action.ADDED, "is newly public"),
    ("listening", "routed"): (Action.ADDED, "is newly public: it gets its first route"),
    ("absent", "listening"): (Action.ADDED, "is newly public, with no route in this input"),
    ("routed", "absent"): (Action.REMOVED, "is gone"),
    ("routed", "listening"): (Action.REMOVED, "is gone: it loses its last route"),
    ("listening", "absent"): (Action.REMOVED, "is gone: it loses its listener"),
}


@dataclasses.dataclass(frozen=True, eq=False)
class Side:
    """The old or the new side of a comparison, as a client meets it."""

    verdicts: Verdicts
    teams: Mapping[str, str]
    """The team of each namespace."""
    _outlines: dict[VirtualHost, str] = dataclasses.field(default_factory=dict)

    @functools.cached_property
    def listening(self) -> set[Site]:
        sites = set()
        for key, listener in self.verdicts.serving():
            scheme = "https" if listener.protocol in ("HTTPS", "TLS") else "http"
            sites.add(Site(hostnames.sample(listener.hostname), scheme, listener.port, key))
        return sites

    def arrival(self, request: Request) -> Arrival:
        proxy = self.verdicts.proxies.get(request.gateway or "")
        return dispatch(proxy, request) if proxy else Arrival(None)

    def answer(self, request: Request) -> Answer:
        return answer(request, route_request(self.verdicts, request, losers=False), self.teams)

    def virtual_hosts(self, site: Site) -> list[VirtualHost]:
        chain = self.arrival(site.request).chain
        if not chain or not chain.table:
            return []
        return list(consulted_hosts(chain.table, site.request, self.verdicts.gateways[site.gateway].controller))

    def listens(self, site: Site) -> bool:
        return not self.listening.isdisjoint(site.covering())

    def outline(self, site: Site) -> object:
        """Return all that decides the answers at a site. If both sides agree on it, no request needs to be tried."""
        chain, gateway = self.arrival(site.request).chain, self.verdicts.gateways.get(site.gateway)
        if not chain or not gateway or chain.stream:
            return object() if chain else None
        hosts = [self._outline(host, gateway) for host in self.virtual_hosts(site)]
        return gateway.controller.name, chain.table is None, chain.intake, hosts

    def _outline(self, host: VirtualHost, gateway: Gateway) -> str:
        if host not in self._outlines:
            parts: list[object] = []
            for entry in host.entries:
                for source in entry.sources:
                    route, port = source.route, source.placement.listener.port
                    if not source.rule.is_gate_rule:
                        owner, backends = self.teams.get(route.namespace), source.backends(entry.controller)
                        sender = route.kind, route.namespace, owner, port
                        parts.append((entry.match, source.rule.body, sender, backends))
                        if gateway.controller.has_policies:
                            demands = self.verdicts.demands(gateway, source.placement.listener, route, source.rule)
                            fixed = self.verdicts.fixed_status(route, source.rule)
                            parts.append((demands._replace(policies=()), fixed, source.defect(entry.controller)))
            self._outlines[host] = repr(parts)
        return self._outlines[host]

    def matches(self, site: Site) -> list[Match]:
        """Return a site's matches, in the order in which they are tried."""
        entries = itertools.chain.from_iterable(host.entries for host in self.virtual_hosts(site))
        return [entry.match for entry in entries if not entry.source.rule.is_gate_rule]

    def presence(self, site: Site, found: Sequence[Witness], real_listeners: bool) -> _Presence:
        requests = [site.request, *(witness.request for witness in found)]
        if self.matches(site) or any(self.arrival(request).rule for request in requests):
            return "routed"
        return "listening" if real_listeners and self.listens(site) else "absent"


@dataclasses.dataclass(frozen=True)
class Traffic:
    changes: Sequence[Change]
    shown_rules: frozenset[Rule]
    """The rules, of either side, that take a request of `changes`."""
    notes: Sequence[str]


def compare_traffic(old: Side, new: Side, *, real_listeners: bool) -> Traffic:
    found = trials.witnesses_by_site(old.verdicts, new.verdicts)
    several = len(old.verdicts.gateways.keys() | new.verdicts.gateways.keys()) > 1
    changes: list[Change] = []
    rules: set[Rule] = set()
    notes = []
    for site in sorted(found.keys() | (old.listening | new.listening if real_listeners else set())):
        if old.listens(site) == new.listens(site) and old.outline(site) == new.outline(site):
            continue
        consulted = {hostnames.sample(host.hostname) for side in (old, new) for host in side.virtual_hosts(site)}
        witnesses, on = trials.witnesses_for(site, found, consulted), f" on {site.gateway}" if several else ""
        was, now = (side.presence(site, witnesses, real_listeners) for side in (old, new))
        if effect := _HOST_EFFECTS.get((was, now)):
            details = {"host": starred(site.host), "gateway": site.gateway}
            changes.append(Change(Topic.HOSTS, effect[0], f"{_name(site, old, new)}{on}", effect[1], details=details))
        requests, is_complete = _requests(site, witnesses, old, new)
        if not is_complete:
            notes.append(f"{site} has too many rules with conditions for every pair of them to be tried.")
        for request, change in _changed_requests(requests, old, new):
            changes.append(dataclasses.replace(change, subject=change.subject + on))
            rules.update(filter(None, (edge.arrival(request).rule for edge in (old, new))))
        changes += _reordered(site, old, new, rules, on)
    return Traffic(changes if real_listeners else _without_http_twins(changes), frozenset(rules), notes)


def _reordered(site: Site, old: Side, new: Side, shown: set[Rule], on: str) -> Iterator[Change]:
    """Report regular expressions of one length that swap places: order decides, and no sample may match both."""
    before = {match: position for position, match in reversed(list(enumerate(old.matches(site))))}
    entries = [listed for host in new.virtual_hosts(site) for listed in host.entries if listed.match in before]
    for _, tied in itertools.groupby(entries, lambda entry: entry.rank):
        passed: list[Entry] = []
        for entry in tied:
            at = bisect.bisect(passed, before[entry.match], key=lambda listed: before[listed.match])
            for other in passed[at:]:
                pair = {entry.source.rule, other.source.rule}
                if len(pair) == 2 and not pair <= shown and _may_share_requests(entry.match, other.match):
                    effect = "tries two regular expressions in another order, and a request may match both"
                    order = f"{other.source} before {entry.source}"
                    yield Change(Topic.REQUESTS, Action.CHANGED, f"{site}{on}", effect, after=order)
                    return
            passed.insert(at, entry)


def _may_share_requests(first: Match, second: Match) -> bool:
    ours, theirs = ({"/": match.path or ROOT, **dict(match.headers)} for match in (first, second))
    for part in ours.keys() & theirs.keys():
        (compare, left), (other, right) = ours[part], theirs[part]
        if compare is other and not (regexes.may_overlap(left, right) if compare is Compare.REGEX else left == right):
            return False
    return bool(first.regexes or second.regexes)


def _without_http_twins(changes: Sequence[Change]) -> list[Change]:
    """Drop each change over HTTP that repeats one over HTTPS, since an assumed Gateway serves both schemes."""
    shown = {(change.subject, change.effect) for change in changes if "https://" in change.subject}
    twins = ((change, change.subject.replace("http://", "https://", 1)) for change in changes)
    return [change for change, twin in twins if twin == change.subject or (twin, change.effect) not in shown]


def _requests(site: Site, found: Sequence[Witness], old: Side, new: Side) -> tuple[list[Request], bool]:
    requests = trials.neighbours(found)
    before, after = old.matches(site), new.matches(site)
    if before == after or not before or not after:
        return requests, True  # No request can fall to another match than before.
    more = trials.combinations(found, requests)
    return [*requests, *itertools.islice(more, trials.MOST_COMBINATIONS)], next(more, None) is None


def _changed_requests(requests: Iterable[Request], old: Side, new: Side) -> Iterator[tuple[Request, Change]]:
    """Yield the requests whose answer changes, but only the first for each pair of an old and a new match."""
    shown = set()
    for request in requests:
        arrivals = old.arrival(request), new.arrival(request)
        way = tuple(arrival.entry or arrival.rule for arrival in arrivals)
        if way in shown or not any(way):
            continue
        before, after = old.answer(request), new.answer(request)
        if aspects := what_differs(before, after):
            shown.add(way)
            change = of_request(request, action_of(bool(way[0]), bool(way[1])), aspects, before, after)
            if not any(arrival.entry for arrival in arrivals):
                change = dataclasses.replace(change, subject=_name(Site.of(request), old, new))
            yield request, change
            if after.outcome is Outcome.FORWARD and before.has_policies and not after.access.is_within(before.access):
                texts, details = (str(before.access), str(after.access)), {"host": starred(request.host)}
                yield request, Change(Topic.ACCESS, Action.REMOVED, change.subject, LOSES, *texts, details=details)


def of_request(request: Request, action: Action, aspects: Sequence[str], before: Answer, after: Answer) -> Change:
    effects = {Action.ADDED: "is newly served", Action.REMOVED: "is no longer served"}
    effect = effects.get(action) or f"changes {' and '.join(aspects)}"
    headers = "".join(f" [{name}: {value}]" for name, value in request.headers)
    subject = starred(f"{request.method} {request.url}{headers}")
    details = {"request": _as_json(request), "aspects": aspects, "old": before.as_json(), "new": after.as_json()}
    sides = (before, after) if "treatment" in aspects else (before.without_the_usual(), after.without_the_usual())
    texts = starred(str(sides[0])), starred(str(sides[1]))
    return Change(Topic.REQUESTS, action, subject, effect, *texts, _flows(before, after), details)


def _name(site: Site, *edges: Side) -> str:
    """Return a site's name. A TCP listener's is its port, as it has the scheme http only for the request's sake."""
    chains = (edge.arrival(site.request).chain for edge in edges)
    is_tcp = any(chain and chain.listener and chain.listener.protocol == "TCP" for chain in chains)
    return f"TCP port {site.port}" if is_tcp else str(site)


def _as_json(request: Request) -> dict[str, object]:
    """Return the request in the terms that `explain` takes."""
    asked = {"url": request.url, "method": request.method, "headers": dict(request.headers), "gateway": request.gateway}
    return {**asked, **({"from": request.client} if request.client else {})}


def _flows(before: Answer, after: Answer) -> tuple[Flow, ...]:
    was, now = before.destinations, after.destinations
    return tuple(Flow(starred(end), was.get(end), now.get(end)) for end in was | now)
