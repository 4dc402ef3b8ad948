"""Plans a rollout: which rules move, and through which Services, so that the counters show each version alone."""

import itertools
from collections.abc import Collection, Iterator, Sequence

from ..cluster.api import if_allowed
from ..cluster.snapshot import Snapshot
from ..findings import Code, FindingsError, error
from ..kube.objects import Manifest
from ..routing import Explanation
from ..routing.routes import Reference, Route, Rule, read_route
from . import helper_routes, weights
from .app_gate import AppGate
from .switch import RouteChange
from .trial import TrialObjects
from .weights import Move, Share

_IN_TWO_RUNS = "Make that change in a run of its own, or remove rollout for this run."
_NEEDS_TRIAL = (
    "A rollout needs a Deployment with the strategy RollingUpdate that alone is behind its Service, in the route's "
    "namespace. Or give the new version a Service of its own."
)


def moves(gate: AppGate, changes: Sequence[RouteChange], trial: TrialObjects) -> list[Move]:
    """Return the rules whose users get another version. Raise FindingsError if that cannot be done by weight."""
    old = {change.new.manifest.identity: change.old for change in changes if change.old and change.is_whole}
    if not old:
        return []
    before, found = gate.among_others(list(old.values())), dict[Rule, Move]()
    aliases = {key: trial.aliases[key] for key in trial.detoured & trial.renewed}
    for now in gate.prediction.of_every_rule():
        was = before.explain(now.request)
        if not (was.rule and was.rule.shares and now.rule.shares) or now.route.manifest.identity not in old:
            continue
        for to in (to for to in now.rule.shares if to.key in trial.renewed and to.key not in aliases):
            if to.key in {share.key for share in was.rule.shares}:
                raise _impossible(
                    f"the pods of the Service {to.key} cannot be tried beside the live ones", _NEEDS_TRIAL
                )
        move = Move(now.route, now.rule, weights.split_of(was.rule, {}), weights.split_of(now.rule, aliases))
        if move.gaining:
            _require_alike(move, was, gate.prediction.explain(now.request))
            found.setdefault(now.rule, move)
    return list(found.values())


def _require_alike(move: Move, was: Explanation, now: Explanation) -> None:
    """Both versions sit behind one rule, so they must expect the same requests."""
    where = f"rule {move.rule.index} of {move.route}"
    rules = filter(None, (was.rule, now.rule))
    has_own_filters = any(entry.on_backend for rule in rules for entry in rule.filters)
    requests = [(side.forwarded, side.request_headers, side.access.auth) for side in (was, now)]
    if requests[0] != requests[1] or has_own_filters:
        raise _impossible(f"{where} would send the old version other paths, headers or logins than it gets now")
    if was.route and was.route.namespace != move.route.namespace:
        raise _impossible(f"{where} takes its requests from a route of another namespace")


def apart(
    gate: AppGate, found: Sequence[Move], trial: TrialObjects, upcoming: Sequence[Manifest], in_use: Collection[str]
) -> list[Move]:
    """Give each side a Service of its own where other requests would be counted with it.

    `upcoming` are the routes of other apps of this run, and `in_use` the backends that the proxy has counters for.
    """
    own = {route.manifest.identity for route in gate.app.routes}
    live = Snapshot(gate.cluster, gate.app.namespaces).routes()
    visible = [read_route(route) for route in (*live, *upcoming) if helper_routes.LABEL not in route.labels]
    others = [route for route in visible if route.manifest.identity not in own]
    busy = {to.backend for to in _references([*others, *gate.prediction.routes], found)}
    # A team sees no other team's routes, but it does see that the proxy sends requests there.
    busy |= set(in_use) - {to.backend for to in _references(visible, ())}
    for move in found:
        busy |= {share.written.backend for share in move.new if share not in (*move.gaining, *move.losing)}
    gaining = {share for move in found for share in move.gaining}
    losing = {share for move in found for share in move.losing}
    shared = {share for share in gaining | losing if share.written.backend in busy} | (gaining & losing)
    names: dict[tuple[str, str], str] = {}

    def alias(move: Move, share: Share) -> str:
        key, role = share.service.key, "new" if share in move.gaining else "old"
        if (key, role) not in names:
            names[key, role] = _alias(gate, trial, move, share, role)
        return names[key, role]

    return [
        move.renamed({share: alias(move, share) for share in (*move.gaining, *move.losing) if share in shared})
        for move in found
    ]


def _references(routes: Sequence[Route], moved: Sequence[Move]) -> Iterator[Reference]:
    skipped = {move.rule for move in moved}
    for rule in itertools.chain.from_iterable(route.rules for route in routes):
        if not rule.is_gate_rule:
            yield from rule.helpers if rule in skipped else (*rule.shares, *rule.helpers)


def _alias(gate: AppGate, trial: TrialObjects, move: Move, share: Share, role: str) -> str:
    service = trial.service(share.service.key, as_before=role == "old")
    if service and service.namespace == move.route.namespace:
        name = trial.add_alias(service, role)
        if if_allowed(lambda: gate.cluster.apply(trial.objects[-1], dry_run=True)):
            return name
    reason = f"other rules send requests to {share.service.backend} too, and no copy of that Service can be made"
    fix = "Give the app a Service of its own, in its namespace. Or let these credentials read and create Services."
    raise _impossible(reason, fix)


def _impossible(reason: str, fix: str = _IN_TWO_RUNS) -> FindingsError:
    return FindingsError(error(Code.ROLLOUT_IMPOSSIBLE, f"this change cannot be rolled out in steps: {reason}", fix))
