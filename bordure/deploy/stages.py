"""Changes an app's live routes in three stages: rehearse, switch, release.

The step writes the routes itself, and Pulumi records them only after it has passed. So whether it fails or passes, the
state tells what is live.
"""

import contextlib
import itertools
import json
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ..cluster.api import ApiClient
from ..cluster.waiting import Pending, cancelled, require_none, say, wait_for
from ..findings import FindingsError, faults, some_of
from ..health import route_status
from ..kube import hostnames
from ..kube.objects import Json, Manifest
from ..kube.route_kinds import HTTP_KINDS
from ..plan import probes
from ..plan.metadata import CHANGING
from ..plan.steps import ChangeApp, GatedRoute, StepOptions
from ..probe import proofs
from ..probe.checks import Check, Prediction
from ..routing.routes import Reference, Rule, read_route
from . import helper_routes, route_drift
from .app_gate import AppGate, failed
from .helper_routes import BackendTrial

_PREVIOUS = "bordure/previous-spec"
"""The annotation with the old spec of an unproven route, from which a later run can undo a killed one's change."""
_REPEATS = 8
"""How often a rehearsal sends each request, since Envoy takes a Service's pods in turn."""
_SWITCH_SECONDS = 5
"""How long new rules may fail once users get them. Their backends are loaded, so waiting cures little."""
_PUT_BACK_SECONDS = 30


class RouteChange(NamedTuple):
    new: GatedRoute
    live: Manifest | None
    old: GatedRoute | None
    """The route with the last spec that users are known to have had."""


class Stage(NamedTuple):
    spec: Mapping[tuple[str, str, str], Json]
    """The spec that each changing live route gets, by the route's identity."""
    checks: Sequence[Check]
    hold: float
    """The seconds for which the checks must go on passing."""


def change_app(cluster: ApiClient, options: StepOptions, step: ChangeApp, *, only_rehearse: bool = False) -> None:
    route_drift.sweep(cluster, step.leftovers)
    gate = AppGate(cluster, options, step.app)
    try:
        change = AppChange(gate, step)
        if not only_rehearse and change.date_edits():
            change = AppChange(gate, step)
    except FindingsError as refusal:
        raise failed(step.app, refusal, "nothing was changed for users") from None
    if change.changes:
        change.run(only_rehearse=only_rehearse)
    # Pulumi takes these for unchanged, so it would not bring back a deleted one, nor its labels.
    for declared in () if only_rehearse else map(Manifest, step.drifted):
        cluster.apply(declared)


class AppChange:
    def __init__(self, gate: AppGate, step: ChangeApp) -> None:
        self._gate, self._app, self._cluster, self._listeners = gate, step.app, gate.cluster, step.listeners
        # A helper beneath a wildcard must not need another protection there than at its own host.
        self._unbound = [
            listener
            for listener in step.listeners
            if not any(hostnames.overlap(listener.host, host) for host in step.bound)
        ]
        self.changes = list(filter(None, map(self._change_of, step.app.routes)))
        self._helpers: list[GatedRoute] = []
        self._unmade = {change.new.manifest.identity: change.new for change in self.changes if not change.live}
        renamable = (route for route in self._unmade.values() if gate.may_rename(route.manifest))
        self._copies = [helper_routes.copy_of(self._app, route) for route in renamable]
        self._switched = [change for change in self.changes if change.live and _PREVIOUS in change.live.annotations]

    def run(self, *, only_rehearse: bool) -> None:
        gate, has_switched = self._gate, bool(self._switched) and not only_rehearse
        try:
            with faults.as_finding():
                with gate.explained():
                    checks = self._rehearse()
                if only_rehearse:
                    return
                has_switched = True
                self._switch(self._stages(checks))
        except FindingsError as failure:
            if has_switched:
                raise failed(self._app, failure, self._put_back()) from None
            # A workload that this run edited in place may have failed under the old rules.
            if (now := gate.experience([change.old for change in self.changes if change.old])) and now.is_outage:
                raise failed(self._app, failure, f"no route was changed{self._old_rules()}", now) from None
            raise failed(self._app, failure, f"nothing was changed for users{self._old_rules()}") from None
        except BaseException:
            if has_switched:
                say(self._put_back())
            raise
        finally:
            gate.remove_helpers([helper.manifest for helper in self._helpers])
        self._release()

    def date_edits(self) -> bool:
        """Give each route that was edited by hand another revision, and return whether there was one.

        An edit by hand keeps the route's revision, which then could not show when the mended route is live.
        """
        gate, redated = self._gate, []
        changed = {change.new.manifest.key for change in self.changes if change.live}
        for route in self._app.routes:
            declared = route.manifest
            if changed.isdisjoint((declared.key, declared.key.removesuffix(".gate"))):
                continue
            live = self._cluster.get(declared.api_kind, declared.name, declared.namespace)
            is_undated = live and read_route(live).revision == (read_route(declared).revision or "")
            if live and is_undated and route_drift.give_other_revision(self._cluster, live):
                redated.append(route)
        if redated:
            with gate.explained():
                self._await_gone(redated, gate.timeout)
        return bool(redated)

    def _change_of(self, new: GatedRoute) -> RouteChange | None:
        declared = new.manifest
        live = self._cluster.get(declared.api_kind, declared.name, declared.namespace)
        if live is None:
            self._cluster.create(declared, dry_run=True)  # A refusal comes now, and not after a copy has served.
            return RouteChange(new, None, None)
        previous = live.annotations.get(_PREVIOUS)
        if not previous and not route_drift.would_change(self._cluster, declared, live):
            return None
        old = Manifest(declared.body | {"spec": json.loads(previous) if previous else live.spec})
        return RouteChange(new, live, probes.located(old, self._listeners).model_copy(update={"ports": new.ports}))

    def _rehearse(self) -> list[Check]:
        say("rehearsing: users still get the old rules")
        gate = self._gate
        gate.await_rollouts()
        checks = wait_for(lambda: gate.checks(is_live=True), gate.timeout)
        gate.standard.served = gate.served(checks)
        self._helpers, alone = helper_routes.make_routes(self._app, self._trials(checks), _REPEATS)
        gate.apply_helpers(self._helpers)
        gate.await_revisions(self._helpers, gate.revisions_of(self._helpers), gate.timeout)
        new, hosts = [change.new for change in self.changes], gate.prediction.of_hosts()
        gate.await_answers(new, [*hosts, *alone] if self._app.needs_backend else hosts, gate.timeout)
        if not self._app.needs_backend:  # A backend that does run should still be loaded first.
            with contextlib.suppress(Pending):
                gate.await_answers(new, alone, 1)
        return checks

    def _trials(self, checks: Sequence[Check]) -> Iterator[BackendTrial]:
        routes = {route.manifest.identity: route for route in self._gate.prediction.routes}
        for new, live, old in self.changes:
            route = routes[new.manifest.identity]
            if not self._gate.may_rename(new.manifest):
                continue
            # Envoy must also keep the old backends until it has the new rules. A missing one would fail the helper.
            is_whole = old and live and not any(route_status.unresolved(read_route(live)))
            kept = _backends(read_route(old.manifest).rules) if old and is_whole else {}
            kept |= _backends(route.rules)
            for served in helper_routes.places(new, old.hosts if old else (), self._unbound):
                yield from (trials := list(self._gate.trials(route, served, checks)))
                untried = sorted(kept.keys() - {trial.service for trial in trials})
                yield from helper_routes.keeping(route, [kept[service] for service in untried], served)

    def _stages(self, checks: Sequence[Check]) -> list[Stage]:
        """Return the stages by which users get the new rules. A route that Pulumi has yet to make is not checked."""
        later: set[Rule | None] = set()
        for route in self._gate.prediction.routes:
            if route.manifest.identity in self._unmade and not self._gate.may_rename(route.manifest):
                later.update(route.rules)
        idle = set(itertools.chain.from_iterable(route.ports for route in self._unmade.values()))
        served = [check for check in checks if check.rule not in later and check.listener not in idle]
        live = [change.new.manifest for change in self.changes if change.live]
        # A stream shows no revision, so its first answers may still come from the old backend.
        is_undated = any(manifest.kind not in HTTP_KINDS for manifest in live)
        hold = _SWITCH_SECONDS if is_undated and served else 0
        return [Stage({manifest.identity: manifest.spec for manifest in live}, served, hold)]

    def _switch(self, stages: Sequence[Stage]) -> None:
        say("switching users to the new rules")
        gate, patience = self._gate, min(self._gate.timeout, _SWITCH_SECONDS)
        made = [route for route in self._app.routes if route.manifest.identity not in self._unmade]
        for stage in stages:
            self._write(stage)
            gate.await_revisions([*made, *self._copies], stage.checks, gate.timeout)
            end = time.monotonic() + stage.hold
            gate.await_answers((), stage.checks, patience)
            while time.monotonic() < end:
                time.sleep(0.5)
                gate.await_answers((), stage.checks, patience)

    def _write(self, stage: Stage) -> None:
        for change in self.changes:
            if change.live and change.old:
                if change not in self._switched:
                    self._switched.append(change)
                spec, previous = stage.spec[change.new.manifest.identity], json.dumps(change.old.manifest.spec)
                self._cluster.patch(change.live, _as_patch(spec, self._app.owner, previous))
        self._gate.apply_helpers(self._copies)
        if all(map(_needs_nothing_new, self.changes)):  # Cilium then rebuilds the Gateway once for both.
            self._gate.remove_helpers([helper.manifest for helper in self._helpers])

    def _release(self) -> None:
        """Keep the new rules, and wait until the helpers are gone. Only then may Pulumi delete an old backend.

        The copies stay until the routes themselves are proven.
        """
        for change in self._switched:
            self._cluster.patch(change.new.manifest, {"metadata": {"annotations": {_PREVIOUS: None}}})
        self._app.rehearsed.append(True)
        self._await_gone(self._helpers, self._gate.timeout)

    def _put_back(self) -> str:
        """Put the old rules back, and return a sentence that says what users get now."""
        cancelled.set(None)
        say("putting the old rules back")
        gate, patience = self._gate, min(self._gate.timeout, _PUT_BACK_SECONDS)
        old = [change.old for change in self._switched if change.old]

        def write() -> None:
            for route in old:
                self._cluster.patch(route.manifest, _as_patch(route.manifest.spec))
            gate.remove_helpers([copy.manifest for copy in self._copies])

        try:
            wait_for(write, patience)  # The switch may have failed since the API server was away for a moment.
        except FindingsError as refusal:
            return f"users may get the new rules, since the old ones cannot be put back: {refusal.findings[0].message}"
        try:
            predicted = Prediction(old, gate.client).of_rules()
            checks = [check for check in predicted if self._app.needs_backend or check.is_revision]
            gate.await_revisions(old, checks, patience)
            self._await_gone(self._copies, patience)
            gate.await_answers((), checks, min(patience, _SWITCH_SECONDS))
        except FindingsError as doubt:
            return f"the old rules were put back, and are not proven: {doubt.findings[0].message}"
        return f"the old rules were put back, and proven{self._old_rules()}"

    def _await_gone(self, routes: Sequence[GatedRoute], timeout: float) -> None:
        checks, client = self._gate.revisions_of(routes), self._gate.resolved()
        wait_for(lambda: require_none(proofs.of_removals(checks, client, self._gate.run)), timeout)

    def _old_rules(self) -> str:
        old = Prediction([change.old for change in self.changes if change.old], self._gate.client).of_rules()
        said = dict.fromkeys(f"{check.about} {check.predicted or ''}".strip() for check in old if not check.is_revision)
        return f": {some_of(list(said), 3, '; ')}" if said else ""


def _needs_nothing_new(change: RouteChange) -> bool:
    """Tell whether the old rules and the new keep the same backends loaded in Envoy, with no helper."""
    if not (change.live and change.old) or _PREVIOUS in change.live.annotations or change.old.hosts != change.new.hosts:
        return False
    old, new = (_backends(read_route(route.manifest).rules) for route in (change.old, change.new))
    return old.keys() == new.keys()


def _backends(rules: Sequence[Rule]) -> dict[str, Reference]:
    """Return the Services that get requests or their mirrors, by NAMESPACE/NAME:PORT. A login's stays loaded."""
    found: dict[str, Reference] = {}
    for rule in rules:
        found |= {f"{to.key}:{to.port}": to for to in (*rule.shares, *rule.helpers) if to is not rule.auth}
    return found


def _as_patch(spec: Json, owner: str | None = None, previous: str | None = None) -> Json:
    marks = {"labels": {CHANGING: owner}, "annotations": {_PREVIOUS: previous}}
    return {"metadata": marks, "spec": route_drift.replacing(spec)}
