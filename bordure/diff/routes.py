"""Finds routes that the controller judges otherwise, and changed rules whose effect no request can show."""

import collections
from collections.abc import Container, Iterator

from ..kube.route_kinds import HTTP_KINDS
from ..routing import RouteVerdict, Verdicts
from ..routing.routes import Route, Rule
from .changes import Action, Change, Effects, Facts, Topic, differences, spelled

_VERDICT_EFFECTS = {
    "Accepted": ("stops being accepted", "is not accepted", "is accepted again"),
    "ResolvedRefs": ("loses a backend", "lacks a backend", "has its backends again"),
}


def compare_routes(old: Verdicts, new: Verdicts, shown: Container[Rule]) -> Iterator[Change]:
    """Yield the changes of routes. `shown` are the rules whose change a request already shows."""
    for condition in _VERDICT_EFFECTS:
        yield from _changed_verdicts(old, new, condition)
    moved = "attaches elsewhere, on a Gateway that is not in the input"
    yield from differences(Topic.ROUTES, _assumed_parents(old), _assumed_parents(new), Effects(None, None, moved))
    before, after = _untried_rules(old), _untried_rules(new)
    for action, ours, theirs in ((Action.REMOVED, before, after), (Action.ADDED, after, before)):
        effect = f"{'gains' if action is Action.ADDED else 'loses'} a rule that sample requests cannot judge"
        for signature, (route, rule) in ours.items():
            if signature not in theirs and rule not in shown:
                texts = (None, spelled(rule.body)) if action is Action.ADDED else (spelled(rule.body), None)
                yield Change(Topic.ROUTES, action, str(route), effect, *texts)
    renamed = "is named otherwise, which detaches routes outside this input that name it the old way"
    yield from differences(Topic.ROUTES, _homes(old), _homes(new), Effects(None, None, renamed))


def _homes(verdicts: Verdicts) -> Facts:
    """Yield how a parentRef names each listener."""
    for key, listener in verdicts.serving():
        subject = f"the listener for {listener.protocol} {listener.hostname}:{listener.port} on {key}"
        yield subject, f"{listener.name} of {listener.manifest}"


def _visible(verdicts: Verdicts) -> Iterator[RouteVerdict]:
    for verdict in verdicts.routes:
        route = verdict.route
        if not verdict.is_redundant and not (route.rules and all(rule.is_gate_rule for rule in route.rules)):
            yield verdict


def _refusals(verdicts: Verdicts, condition: str) -> dict[str, str]:
    """Return for each route why the condition is false, or an empty text if it is not."""
    reasons: dict[str, set[str]] = collections.defaultdict(set)
    for verdict in _visible(verdicts):
        found = verdict.conditions[condition]
        is_stopped = condition == "Accepted" and verdict.gateway and verdict.gateway.refusal
        failed = found.status == "False" or is_stopped
        reasons[str(verdict.route)].update([f"{found.reason}: {found.message}"] if failed else [])
    return {route: "; ".join(sorted(texts)) for route, texts in reasons.items()}


def _changed_verdicts(old: Verdicts, new: Verdicts, condition: str) -> Iterator[Change]:
    earlier, (broken, born_broken, restored) = _refusals(old, condition), _VERDICT_EFFECTS[condition]
    for route, after in sorted(_refusals(new, condition).items()):
        before = earlier.get(route)
        if after and after != before:
            effect = broken if before == "" else born_broken
            yield Change(Topic.ROUTES, Action.REMOVED, route, effect, before or None, after)
        elif before and not after:
            yield Change(Topic.ROUTES, Action.ADDED, route, restored, before)


def _is_assumed(verdict: RouteVerdict) -> bool:
    return verdict.gateway is None and verdict.conditions["Accepted"].status == "Unknown"


def _parent(verdict: RouteVerdict) -> str:
    parent = verdict.parent
    listener, port = parent.section and f"listener {parent.section}", parent.port and f"port {parent.port}"
    return " ".join(str(part) for part in (parent.kind, parent.key, listener, port) if part)


def _assumed_parents(verdicts: Verdicts) -> Facts:
    parents = collections.defaultdict(set)
    for verdict in filter(_is_assumed, _visible(verdicts)):
        parents[str(verdict.route)].add(_parent(verdict))
    return ((route, ", ".join(sorted(names))) for route, names in parents.items())


def _untried_rules(verdicts: Verdicts) -> dict[str, tuple[Route, Rule]]:
    """Return the rules that sample requests cannot judge, keyed by their content and not by their route's name."""
    rules = {}
    for verdict in _visible(verdicts):
        route = verdict.route
        if not (verdict.is_accepted or _is_assumed(verdict)):
            continue
        gets_requests = not verdicts.gateways and route.kind in HTTP_KINDS and verdict.parent.owner
        is_untried = route.kind == "UDPRoute" or (_is_assumed(verdict) and not gets_requests)
        for rule in route.rules:
            has_regex = any(match.regexes for match in rule.matches)
            if (is_untried or has_regex) and not rule.is_gate_rule:
                body = {key: value for key, value in rule.body.items() if key != "name"}
                where = route.kind, route.namespace, _parent(verdict), sorted(route.hostnames)
                rules[spelled([where, body if is_untried else rule.matches])] = route, rule
    return rules
