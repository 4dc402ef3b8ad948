"""Finds rules that another rule always beats, and rules that Cilium joins with another route's."""

import collections
import dataclasses
from collections.abc import Iterator

from ..findings import Code, Finding, warning
from ..routing import Verdicts, assumed, gate_rule, judge
from ..routing.examples import attempts, entries, find_request
from ..routing.proxies import Proxy, dispatch
from ..routing.routes import Route, Rule
from ..routing.tables import Entry, Source
from .subject import Subject


def check(subject: Subject) -> Iterator[Finding]:
    yield from _findings(subject.verdicts)
    # Without their Gateway, only routes with the same parentRefs are known to meet.
    by_parents = collections.defaultdict(list)
    for route in () if subject.verdicts.gateways else subject.verdicts.lone_routes:
        by_parents[frozenset(route.parents)].append(route.manifest)
    for routes in by_parents.values():
        alone = dataclasses.replace(judge(routes, cilium=subject.cilium), assumed=subject.verdicts.assumed)
        yield from _findings(assumed.judge_lone_routes(routes, alone, subject.cilium))


def _findings(verdicts: Verdicts) -> Iterator[Finding]:
    reachable: set[Rule] = set()
    beaten: dict[Rule, tuple[Route, str]] = {}
    skipped: set[Rule] = set()
    for proxy in verdicts.proxies.values():
        for hostname, entry in entries(proxy):
            is_reached = all(source.rule in reachable for source in entry.sources)
            obstacle = None if is_reached else _obstacle(proxy, hostname, entry)
            if entry.skipped_scheme == entry.source.placement.listener.protocol.lower():
                skipped.add(entry.source.rule)
            if not obstacle:
                reachable.update(source.rule for source in entry.acting)
                yield from _joined(hostname, entry)
            for source in entry.sources:
                if source.rule not in reachable:
                    beaten.setdefault(source.rule, (source.route, obstacle or f"{entry.source} has the same match"))
        _note_transports(proxy, reachable, beaten)
    for rule, (route, cause) in beaten.items():
        if rule not in reachable:
            message = f"no request reaches rule {rule.index} of {route}: {cause}"
            fix = "Remove the rule, or change it so that it wins. `bordure explain URL` shows what does."
            if rule in skipped:
                fix = "Remove `scheme`. If the redirect changes nothing else, attach its route to the other listener."
            yield warning(Code.RULE_UNREACHABLE, message, fix, route.place(rule), route)


def _obstacle(proxy: Proxy, hostname: str, entry: Entry) -> str | None:
    """Return what keeps every request from the entry, or None if one reaches it or that cannot be told."""
    if find_request(proxy, hostname, entry):
        return None
    request = next(attempts(proxy, hostname, entry), None)
    if request is None:
        return None
    if entry.skipped_scheme == request.scheme:
        return f"Cilium skips a redirect with scheme {request.scheme} for requests that have that scheme"
    arrival = dispatch(proxy, request)
    if arrival.refusal and not entry.match.regexes:
        return f"such a request gets {arrival.refusal.status}, since {arrival.refusal.reason}"
    winner = arrival.entry
    if winner is None or (entry.match.regexes and winner.match != entry.match):
        return None
    return f"{winner.source} takes them all"


def _joined(hostname: str, entry: Entry) -> Iterator[Finding]:
    first = entry.source
    for source in entry.acting[1:]:
        # An app may repeat the platform's own rule for a login's pages.
        is_repeat = gate_rule.RESERVED in (source.route.revision, first.route.revision) and len(entry.backends()) == 1
        differs = source.backends(entry.controller) and _effect(entry, source) != _effect(entry, first)
        if source.route is not first.route and differs and not is_repeat:
            message = (
                f"{source} has the same match for {hostname} as {first}; Cilium splits the requests between"
                " the backends of both, with the filters of the latter"
            )
            fix = "Remove one of them, or make their matches differ."
            yield warning(Code.RULE_SHARES_TRAFFIC, message, fix, source.route.place(source.rule), source.route)


def _effect(entry: Entry, source: Source) -> object:
    """Return a rule's backends and filters. Two rules that agree on these split no requests."""
    return source.backends(entry.controller), source.rule.body.get("filters") or []


def _note_transports(proxy: Proxy, reachable: set[Rule], beaten: dict[Rule, tuple[Route, str]]) -> None:
    """Record which TCP and UDP rules are reachable. Such a listener serves only its oldest route."""
    oldest: dict[object, Route] = {}
    for stream in proxy.streams:
        if stream.route.kind != "TLSRoute":
            listener = stream.placement.listener
            if oldest.setdefault(listener, stream.route) is stream.route:
                reachable.add(stream.rule)
            else:
                beaten.setdefault(stream.rule, (stream.route, f"{oldest[listener]} has {listener}"))
