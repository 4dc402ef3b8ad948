"""Takes a live app through the stages of a change: rehearse, roll out, switch, release. A failure puts it all back.

The step writes the routes and the edited objects itself, and Pulumi records them only after it has passed. So whether
it fails or passes, the state tells what is live.
"""

import contextlib
from collections.abc import Sequence

from ..cluster import workloads
from ..cluster.api import ApiClient
from ..cluster.waiting import cancelled, require_none, say, wait_for
from ..findings import FindingsError, faults, some_of
from ..health import rollouts
from ..kube import kinds, templates
from ..kube.objects import Manifest
from ..plan.steps import ChangeApp, StepOptions
from ..probe.checks import Prediction
from . import bridges, edits, gates, rollout, route_drift, trial, twins, weights
from .app_gate import AppGate, failed
from .helper_routes import backends_of
from .holding import Judge
from .rehearsal import Rehearsal, nearby_services
from .switch import PATIENCE_SECONDS, RouteChange, Switch
from .users import Experience
from .watch import BeforeAndAfter, Watch
from .weights import Move

_PUT_BACK_SECONDS = 30


def change_app(cluster: ApiClient, options: StepOptions, step: ChangeApp, *, only_rehearse: bool = False) -> None:
    route_drift.sweep(cluster, step.leftovers)
    gate = AppGate(cluster, options, step.app)
    hosts = [served for route in step.app.routes for served in route.hosts]
    standing = [Manifest(body) for body in step.bridges]
    routes = [*step.app.routes, *(bridges.turned_off(bridge, hosts) for bridge in standing)]
    try:
        switch = Switch(gate, step.listeners, routes)
        if not only_rehearse and switch.date_edits():
            switch = Switch(gate, step.listeners, routes)
        change = AppChange(gate, options, step, switch)
    except FindingsError as refusal:
        raise failed(step.app, refusal, "nothing was changed for users") from None
    if step.edits or any(route.differs for route in switch.changes):
        change.run(only_rehearse=only_rehearse)
    elif step.has_trial_left:
        trial.sweep(cluster, step.app)
    # Pulumi takes these for unchanged, so it would not bring back a deleted one, nor its labels.
    for declared in () if only_rehearse else map(Manifest, step.drifted):
        cluster.apply(declared)
    for bridge in standing:
        bridges.remove(cluster, bridge)


class AppChange:
    def __init__(self, gate: AppGate, options: StepOptions, step: ChangeApp, switch: Switch) -> None:
        self._gate, self._options, self._step, self._switch = gate, options, step, switch
        self._app, self._cluster = step.app, gate.cluster
        self._own_changes = switch.changes[: len(step.app.routes)]
        self._edits = edits.Edits(gate.cluster, step.app.owner, step.edits)
        self._rehearsal = Rehearsal(gate, step, self._own_changes)
        self._held: list[edits.Prepared] = []
        """The edits that wait until their trial has passed."""
        self._has_trial = step.has_trial_left or bool(switch.switched)
        self._are_helpers_gone = False

    def run(self, *, only_rehearse: bool) -> None:
        try:
            with faults.as_finding():
                with self._gate.explained():
                    self._plan()
                    self._rehearse(writes=not only_rehearse)
                if not only_rehearse:
                    self._roll_out()
                    self._switch_users()
        except FindingsError as failure:
            raise failed(self._app, failure, *self._undo(is_mine=not only_rehearse)) from None
        except BaseException:
            say(self._undo(is_mine=not only_rehearse)[0])
            raise
        finally:
            self._rehearsal.remove()
        if not only_rehearse:
            self._switch.keep()
            self._edits.keep()
            self._app.rehearsed.extend([True] * (not any(edit.is_new for edit in self._step.edits)))
        if not (only_rehearse and self._switch.has_begun):
            self._end_trial()

    def _plan(self) -> None:
        """Find out what users get now, and decide on the trial and the steps. Nothing is written yet."""
        gate, step, changes = self._gate, self._step, self._switch.changes
        self._checks = wait_for(lambda: gate.checks(is_live=True), gate.timeout)
        gate.standard.served = gate.served(self._checks)
        if step.edits:
            self._rehearsal.find_guests()
        guests = self._rehearsal.guest_trials
        self._checks += dict.fromkeys(filter(None, (guest.like for guest in guests)))
        own = nearby_services(route for route in gate.prediction.routes if gate.may_rename(route.manifest))
        routed = {*own, *nearby_services(guest.route for guest in guests)}
        self._trial = trial.TrialObjects(self._cluster, step, self._edits.all, routed, own)
        self._held = [entry for entry in self._edits.all if self._trial.holds(entry) and not entry.edit.is_new]
        self._moves = self._plan_moves()
        aliases = {key: self._trial.aliases[key] for key in self._trial.detoured}
        self._detour = weights.staged(self._switch.routes, aliases)
        renewed = {key: name for key, name in aliases.items() if key in self._trial.renewed}
        percents = step.rollout.steps if step.rollout and self._moves else ()
        self._steps = {share: weights.staged(self._switch.routes, renewed, self._moves, share) for share in percents}
        self._forms = [self._detour, *self._steps.values()]
        earlier = (route for change in changes for route in (change.live, change.old and change.old.manifest) if route)
        later = (route.manifest for form in (self._switch.routes, *self._forms) for route in form)
        watched = set(backends_of([*earlier, *later])).union(*(check.services for check in self._checks))
        # An app that is meant to give errors, such as a maintenance page, cannot be judged by them.
        means_errors = any((check.expected.status or 0) >= 500 for check in gate.standard.asked)
        has_users = self._app.needs_backend and (self._switch.old_routes or guests)
        margin = step.rollout.max_errors if step.rollout else 0
        self._comparison = BeforeAndAfter(gate, watched if has_users and not means_errors else (), margin)

    def _plan_moves(self) -> list[Move]:
        gate, step = self._gate, self._step
        moves = rollout.moves(gate, self._own_changes, self._trial) if step.rollout else []
        if not moves:
            return []
        sides = [share.written.backend for move in moves for share in (*move.gaining, *move.losing)]
        in_use = Watch(gate, sides).in_use  # Without counters, the change is refused here.
        return rollout.apart(gate, moves, self._trial, [Manifest(body) for body in step.upcoming], in_use)

    def _rehearse(self, *, writes: bool) -> None:
        say("rehearsing: users still get the old version")
        gate, waiting = self._gate, [entry for entry in self._edits.all if entry in self._held or entry.edit.is_new]
        gate.tolerance.old = list(gate.standard.served)
        if writes and (first := [entry for entry in self._edits.all if entry not in waiting]):
            gate.tolerance.measure()  # The old version cannot be asked afterwards.
            self._write(first)
            for body in self._step.started_early:
                workloads.restart(self._cluster, Manifest(body))
        gate.await_rollouts(skipped=[entry.after for entry in waiting])
        self._has_trial |= bool(self._trial.objects)
        self._trial.start(gate.timeout)
        self._alone = self._rehearsal.run(self._checks, self._trial.aliases, self._forms, self._moves)
        gate.tolerance.accept_rehearsal()

    def _roll_out(self) -> None:
        if not (self._step.rollout and self._moves):
            return
        judge, steps = Judge(self._gate, self._step.rollout, self._moves, self._alone), list(self._steps.items())
        reached = next((number for number, (_, routes) in enumerate(steps) if self._switch.is_live(routes)), 0)
        self._comparison.begin()
        for number, (percent, routes) in list(enumerate(steps, 1))[reached:]:
            title = f"step {number} of {len(steps)} ({percent}%)"
            self._switch.write(routes, f"{title} of a rollout to {', '.join(dict.fromkeys(judge.new.values()))}")
            self._switch.prove(routes, self._checks, samples=False)
            say(f"{title} is live on every address")
            judge.hold(title)

    def _switch_users(self) -> None:
        gate, switch, new = self._gate, self._switch, [entry.after for entry in self._edits.all if entry.edit.is_new]
        if self._trial.detoured:
            say("switching users to the trial pods, while the live ones are replaced")
            self._comparison.begin()
            switch.write(self._detour, "the new version from trial pods, which have passed the rehearsal")
            switch.prove(self._detour, self._checks)
            self._comparison.require_no_worse()
        if self._held:
            self._write(self._held)
            gate.await_rollouts(skipped=new)
            self._rehearsal.run(self._checks, {}, self._forms)
        if not (self._edits.written or any(change.differs for change in switch.changes)):
            return
        say("switching users to the new version")
        if not self._edits.written or self._trial.detoured:
            self._comparison.begin()
        switch.write(switch.routes, "the new rules, which have passed the rehearsal")
        if not (self._step.edits or self._moves) and all(map(_needs_nothing_new, switch.changes)):
            self._rehearsal.remove()  # Cilium then rebuilds the Gateway once for both.
        switch.prove(switch.routes, self._checks)
        if self._step.node_port and self._edits.written:
            gates.prove_node_port(self._cluster, self._options, self._step.node_port)
        self._comparison.require_no_worse()
        # Only when the helpers are gone may Pulumi delete an old backend. Users' requests count until then.
        self._rehearsal.remove()
        self._are_helpers_gone = True
        gate.await_gone(list(self._rehearsal.helpers.values()), gate.timeout)
        self._comparison.require_no_worse()

    def _write(self, chosen: Sequence[edits.Prepared]) -> None:
        say(f"changing {some_of([str(entry.after) for entry in chosen], 5)}")
        for guest in self._rehearsal.guest_trials:
            for live, after in (version for version in self._trial.behind(guest.backend.key) if version.stops_pods):
                if live and not templates.has_pre_stop(live) and any(entry.after is after for entry in chosen):
                    say(f"{guest.route} can lose requests meanwhile, since the {live} has no lifecycle.preStop")
        if not (self._edits.written or self._trial.detoured):
            self._comparison.begin()
        self._edits.write(chosen)

    def _end_trial(self) -> None:
        if self._has_trial:
            trial.sweep(self._cluster, self._app)

    def _undo(self, *, is_mine: bool) -> tuple[str, Experience | None]:
        """Put back what was written. Return a sentence that says so, and what users get if that is in doubt."""
        gate, switch = self._gate, self._switch
        if not (is_mine and (switch.has_begun or self._edits.written)):
            if not switch.has_begun:
                with contextlib.suppress(FindingsError):  # The next run deletes what is left.
                    self._end_trial()
            # Something that Pulumi made before this step may have harmed the old version.
            if (now := gate.experience(switch.old_routes)) and now.is_outage:
                return f"no route was changed{switch.old_rules()}", now
            return f"nothing was changed for users{switch.old_rules()}", None
        cancelled.set(None)
        names = [str(entry.after) for entry in self._edits.written if entry.previous]
        what = " and ".join(filter(None, ["the old rules" * switch.has_begun, some_of(names, 5)])) or "nothing"
        verb = "were" if switch.has_begun or len(names) > 1 else "was"
        say(f"putting back {what}")
        try:
            with faults.as_finding():
                self._put_back()
        except FindingsError as doubt:
            outcome = f"putting back {what} is not proven: {doubt.findings[0].message}"
            return outcome, gate.experience(switch.old_routes)
        now = gate.experience(switch.old_routes) if names else None
        return f"{what} {verb} put back, and proven{switch.old_rules()}", now

    def _put_back(self) -> None:
        gate, switch, patience = self._gate, self._switch, _PUT_BACK_SECONDS
        # The change may have failed since the API server was away for a moment.
        restored = wait_for(self._edits.put_back, patience)
        for service in (made for made in restored if made.api_kind == kinds.SERVICE):
            twins.follow(self._cluster, service.namespace, service.name)
        if any(entry in self._edits.written for entry in self._held):  # Users may be on trial pods, which serve.
            self._await_restored()
        if switch.has_begun and (self._are_helpers_gone or restored):
            with contextlib.suppress(FindingsError):  # Envoy should have the old backends before the old rules.
                self._rehearsal.load_old(self._forms, patience if restored else PATIENCE_SECONDS)
        wait_for(switch.put_back, patience)
        switch.await_old(patience)
        self._end_trial()
        self._await_restored()
        old = Prediction(switch.old_routes, gate.client).of_rules() if self._app.needs_backend else []
        gate.await_answers((), old, patience if restored else PATIENCE_SECONDS, samples=bool(restored))

    def _await_restored(self) -> None:
        """Wait for the workloads that were put back, unless they were not ready before the change either."""
        before = (entry.live for entry in self._edits.written if entry.live and entry.live.api_kind in kinds.ROLLING)
        running = [live for live in before if workloads.is_rolled_out(live)]

        def attempt() -> None:
            for live in filter(None, (self._cluster.get(it.api_kind, it.name, it.namespace) for it in running)):
                edits.free_stuck_pods(self._cluster, live)
                require_none([rollouts.problem(self._cluster, live)])

        wait_for(attempt, max(self._gate.timeout, _PUT_BACK_SECONDS))


def _needs_nothing_new(change: RouteChange) -> bool:
    """Tell whether the old rules and the new keep the same backends loaded in Envoy, with no helper."""
    if not change.old or change.is_unproven or change.old.hosts != change.new.hosts:
        return False
    return backends_of([change.old.manifest]).keys() == backends_of([change.new.manifest]).keys()
