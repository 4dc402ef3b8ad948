"""Tries an app's backends through helper routes, and keeps every backend of the change loaded in Envoy meanwhile."""

import contextlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from ..cluster.snapshot import Snapshot
from ..cluster.waiting import Pending
from ..health import backends
from ..kube import kinds
from ..kube.objects import Manifest
from ..kube.route_kinds import HTTP_KINDS
from ..plan import probes
from ..plan.steps import ChangeApp, GatedRoute, ServedHost
from ..probe.checks import Check
from ..routing.routes import Reference, Route, read_route
from . import helper_routes, weights
from .app_gate import AppGate
from .helper_routes import BackendTrial, backends_of
from .switch import RouteChange
from .weights import Move

_REPEATS = 8
"""How often a rehearsal sends each request, since Envoy takes a Service's pods in turn."""


class Rehearsal:
    def __init__(self, gate: AppGate, step: ChangeApp, changes: Sequence[RouteChange]) -> None:
        self._gate, self._step, self.changes = gate, step, changes
        self._unbound = helper_routes.unbound(step.listeners, step.bound)
        self._helpers: dict[tuple[str, str, str], GatedRoute] = {}
        self._forms: Sequence[Sequence[GatedRoute]] | None = None
        self.has_ended = False
        self.guests: list[BackendTrial] = []
        """The trials of the app's Services through other routes of the team, which this run does not change."""

    def find_guests(self) -> list[BackendTrial]:
        """Find what other routes get from the app's Services. They are held only to what they serve now."""
        gate, declared = self._gate, [Manifest(body) for body in self._step.objects]
        services = [made for made in declared if made.api_kind == kinds.SERVICE]
        ports = {f"{made.key}:{port['port']}" for made in services for port in made.spec.get("ports") or ()}
        own, snapshot = {route.manifest.identity for route in gate.app.routes}, Snapshot(gate.cluster)
        guests: dict[tuple[str, str, str], GatedRoute] = {}
        for live in (live for namespace in gate.app.namespaces if ports for live in snapshot.routes(namespace)):
            is_other = live.identity not in own and helper_routes.LABEL not in live.labels and live.kind in HTTP_KINDS
            if is_other and not ports.isdisjoint(backends_of([live])):
                guests[live.identity] = probes.located(live, self._step.listeners)
        if not guests:
            return []
        if self._step.client:
            routes = (*gate.app.routes, *guests.values())
            listeners = [served.listener for route in routes for served in route.hosts]
            gate.client = self._step.client.of([*listeners, *(port for route in routes for port in route.ports)])
        prediction = gate.among_others(list(guests.values()))
        served = gate.served([check for check in prediction.of_rules() if check.services & ports])
        gate.standard.served = {**gate.standard.served, **served}
        for route in prediction.routes:
            guest = guests[route.manifest.identity]
            for place in helper_routes.places(guest, guest.hosts, ()):
                trials = gate.trials(route, place, list(served))
                self.guests += (trial for trial in trials if trial.like and trial.service in ports)
        return self.guests

    def run(
        self,
        checks: Sequence[Check],
        aliases: Mapping[str, str],
        forms: Sequence[Sequence[GatedRoute]],
        moves: Sequence[Move] = (),
    ) -> list[Check]:
        """Try each backend or its alias, and keep those of the routes' later `forms` loaded. Return the checks."""
        gate, app, self._forms = self._gate, self._gate.app, forms
        trials = [_led(trial, aliases) for trial in self.guests]
        for number, change in enumerate(self.changes):
            if change.differs or self._step.edits:
                for route, served in self._places(change):
                    own = [it for trial in gate.trials(route, served, checks) for it in _sides(trial, aliases, moves)]
                    trials += [*own, *self._keeping(change, [form[number] for form in forms], route, served, own)]
        alone = self._load(trials, gate.timeout)
        old = {share.written.backend for move in moves for share in move.losing}
        tried, hosts = [check for check in alone if check.counted not in old], gate.prediction.of_hosts()
        led = weights.staged([change.new for change in self.changes], aliases)
        new = [form for form, change in zip(led, self.changes, strict=True) if change.differs]
        gate.await_answers(new, [*hosts, *tried] if app.needs_backend else hosts, gate.timeout)
        if not app.needs_backend:  # A backend that does run should still be loaded first.
            with contextlib.suppress(Pending):
                gate.await_answers(new, tried, 1)
        return alone

    def load_old(self, timeout: float) -> None:
        """Have Envoy load the old backends again, and wait until they answer."""
        if (forms := self._forms) is None:
            return
        trials: list[BackendTrial] = []
        for number, change in enumerate(self.changes):
            rules = read_route(change.old.manifest).rules if change.old else ()
            old = {to.backend for rule in rules for to in rule.shares}
            for route, served in self._places(change):
                kept = self._keeping(change, [form[number] for form in forms], route, served, ())
                trials += (trial._replace(is_sent=trial.service in old) for trial in kept)
        alone = self._load(trials, timeout)
        self._gate.await_answers((), alone if self._gate.app.needs_backend else (), timeout, samples=False)

    def end(self) -> None:
        """Remove the helpers, and wait until no address serves them."""
        self.remove()
        self.has_ended = True
        self._gate.await_gone(list(self._helpers.values()), self._gate.timeout)

    def remove(self) -> None:
        self._gate.remove_helpers([helper.manifest for helper in self._helpers.values()])

    def _load(self, trials: Sequence[BackendTrial], timeout: float) -> list[Check]:
        """Apply the helpers of these trials, wait until every address serves them, and return their checks."""
        helpers, alone = helper_routes.make_routes(self._gate.app, trials, _REPEATS)
        self._helpers |= {helper.manifest.identity: helper for helper in helpers}
        self._gate.apply_helpers(helpers)
        self._gate.await_revisions(helpers, self._gate.revisions_of(helpers), timeout)
        return alone

    def _places(self, change: RouteChange) -> Iterator[tuple[Route, ServedHost]]:
        for route in self._gate.prediction.routes:
            if route.manifest.identity == change.new.manifest.identity and self._gate.may_rename(route.manifest):
                hosts = helper_routes.places(change.new, change.old.hosts if change.old else (), self._unbound)
                yield from ((route, served) for served in hosts)

    def _keeping(
        self,
        change: RouteChange,
        forms: Sequence[GatedRoute],
        route: Route,
        served: ServedHost,
        tried: Sequence[BackendTrial],
    ) -> Iterator[BackendTrial]:
        """Keep loaded each backend of any form of the route, the old ones too. A missing one would fail the helper."""
        earlier = [change.old.manifest, change.live] if change.old and change.live and change.is_whole else []
        kept = backends_of([*earlier, change.new.manifest, *(form.manifest for form in forms)])
        edited = {Manifest(edit.body).key for edit in self._step.edits if edit.body["kind"] == kinds.SERVICE.kind}
        untried = (kept[backend] for backend in sorted(kept.keys() - {trial.written.backend for trial in tried}))
        return helper_routes.keeping(route, [to for to in untried if to.key not in edited or self._exists(to)], served)

    def _exists(self, to: Reference) -> bool:
        service = self._gate.cluster.get(kinds.SERVICE, to.name, to.namespace)
        return bool(service and backends.port_of(service, to.port))


def nearby_services(routes: Iterable[Route]) -> Collection[str]:
    """Return the Services that routes name in their own namespace, where they need no grant to reach an alias."""
    return {to.key for route in routes for rule in route.rules for to in rule.shares if to.namespace == route.namespace}


def _led(trial: BackendTrial, aliases: Mapping[str, str]) -> BackendTrial:
    is_nearby = trial.backend.namespace == trial.route.namespace
    return trial._replace(alias=aliases.get(trial.backend.key)) if is_nearby else trial


def _sides(trial: BackendTrial, aliases: Mapping[str, str], moves: Sequence[Move]) -> Iterator[BackendTrial]:
    """Yield the trial under the name that its backend has for the while, and one for each backend that it replaces."""
    move = next((move for move in moves if move.rule is trial.rule), None)
    gaining = [share for share in (move.gaining if move else ()) if share.service.backend == trial.service]
    yield trial._replace(alias=gaining[0].alias) if gaining and gaining[0].alias else _led(trial, aliases)
    for share in move.losing if move and gaining else ():
        yield trial._replace(backend=share.service, alias=share.alias)
