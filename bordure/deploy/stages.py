"""Takes a live app through the stages of a change: rehearse, roll out, switch, release. A failure puts it all back.

The step writes the routes and the edited objects itself, and Pulumi records them only after it has passed. So whether
it fails or passes, the state tells what is live.
"""

import contextlib
from collections.abc import Sequence

from ..cluster import workloads
from ..cluster.api import ApiClient
from ..cluster.waiting import say
from ..findings import FindingsError, faults, some_of
from ..kube import templates
from ..kube.objects import Manifest
from ..plan.steps import ChangeApp, GatedRoute, Rollout, StepOptions
from ..probe.checks import Check
from . import bridges, course, gates, put_back, route_drift, trial
from .app_gate import AppGate, failed
from .course import Course
from .edits import Edits, Prepared
from .helper_routes import backends_of
from .holding import Judge
from .rehearsal import Rehearsal
from .switch import RouteChange, Switch
from .watch import BeforeAndAfter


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
        self._edits = Edits(gate.cluster, step.app.owner, step.edits)
        self._rehearsal = Rehearsal(gate, step, switch.changes[: len(step.app.routes)])
        self._has_trial = step.has_trial_left or switch.has_begun

    def run(self, *, only_rehearse: bool) -> None:
        gate, step, switch = self._gate, self._step, self._switch
        try:
            with faults.as_finding():
                with gate.explained():
                    way = course.plan(gate, step, switch, self._rehearsal, self._edits.all)
                    users = course.watch_users(gate, step, switch, way)
                    alone = self._rehearse(way, users, first=() if only_rehearse else way.first)
                if not only_rehearse:
                    if step.rollout and way.moves:
                        self._roll_out(way, users, step.rollout, alone)
                    self._switch_users(way, users)
        except FindingsError as failure:
            raise failed(step.app, failure, *self._undo(may_write=not only_rehearse)) from None
        except BaseException:
            say(self._undo(may_write=not only_rehearse)[0])
            raise
        finally:
            self._rehearsal.remove()
        if not only_rehearse:
            switch.keep()
            self._edits.keep()
            step.app.rehearsed.extend([] if way.left_to_pulumi else [gate.tolerance.rate])
        if not (only_rehearse and switch.has_begun):
            self._end_trial()

    def _rehearse(self, way: Course, users: BeforeAndAfter, first: Sequence[Prepared]) -> list[Check]:
        """Return the checks that reach each backend alone."""
        say("rehearsing: users still get the old version")
        gate = self._gate
        gate.tolerance.old = list(gate.standard.served)
        if first:
            gate.tolerance.measure()  # The old version cannot be asked afterwards.
            users.begin()
            self._write(way, first)
            for body in self._step.started_early:
                workloads.restart(gate.cluster, Manifest(body))
        gate.await_rollouts(skipped=[*(entry.after for entry in way.held), *way.left_to_pulumi])
        self._has_trial |= bool(way.trial.objects)
        way.trial.start(gate.timeout)
        alone = self._rehearsal.run(way.checks, way.trial.aliases, way.forms, way.moves)
        gate.tolerance.accept_rehearsal()
        return alone

    def _roll_out(self, way: Course, users: BeforeAndAfter, limits: Rollout, alone: Sequence[Check]) -> None:
        judge, switch = Judge(self._gate, limits, way.moves, alone), self._switch
        reached = next((percent for percent, routes in way.steps.items() if switch.is_live(routes)), 0)
        users.begin()
        for number, (percent, routes) in enumerate(way.steps.items(), 1):
            if percent >= reached:
                title = f"step {number} of {len(way.steps)} ({percent}%)"
                switch.write(routes, f"{title} of a rollout to {', '.join(dict.fromkeys(judge.new.values()))}")
                switch.prove(routes, way.checks, samples=False)
                say(f"{title} is live on every address")
                judge.hold(title)

    def _switch_users(self, way: Course, users: BeforeAndAfter) -> None:
        gate, step, switch = self._gate, self._step, self._switch
        if way.trial.detoured:
            self._move(users, way.detour, "the new version from trial pods, while the live ones are replaced")
            switch.prove(way.detour, way.checks)
            users.require_no_worse()
        if way.held:
            users.begin()
            self._write(way, way.held)
            # Requests that are lost as old pods stop say nothing about the new ones.
            is_lossy = any(workload.would_lose_requests for workload in way.trial.tried)
            gate.await_rollouts(way.left_to_pulumi, meanwhile=None if is_lossy else users.require_no_worse)
        if not (self._edits.written or any(change.differs for change in switch.changes)):
            return
        if way.held or way.trial.aliases:  # So far only their trials have been asked.
            self._rehearsal.run(way.checks, {}, way.forms)
        self._move(users, switch.routes, "the new version")
        if not (step.edits or way.moves) and all(map(_needs_nothing_new, switch.changes)):
            self._rehearsal.remove()  # Cilium then rebuilds the Gateway once for both.
        switch.prove(switch.routes, way.checks)
        if step.node_port and self._edits.written:
            gates.prove_node_port(gate.cluster, self._options, step.node_port)
        users.require_no_worse()
        # Only when the helpers are gone may Pulumi delete an old backend. Users' requests count until then.
        self._rehearsal.end()
        users.require_no_worse()

    def _move(self, users: BeforeAndAfter, routes: Sequence[GatedRoute], stage: str) -> None:
        say(f"switching users to {stage}")
        users.begin()
        self._switch.write(routes, stage)

    def _write(self, way: Course, chosen: Sequence[Prepared]) -> None:
        written = [entry.after for entry in chosen]
        say(f"changing {some_of(list(map(str, written)), 5)}")
        for route, service in dict.fromkeys((guest.route, guest.backend.key) for guest in self._rehearsal.guests):
            for live, after in (workload for workload in way.trial.behind(service) if workload.stops_pods):
                if live and after in written and not templates.has_pre_stop(live):
                    say(f"{route} can lose requests meanwhile, since the {live} has no lifecycle.preStop")
        self._edits.write(chosen)

    def _end_trial(self) -> None:
        if self._has_trial:
            trial.sweep(self._gate.cluster, self._step.app)

    def _undo(self, *, may_write: bool) -> put_back.Outcome:
        if may_write and (self._switch.has_begun or self._edits.written):
            return put_back.everything(self._gate, self._switch, self._edits, self._rehearsal, self._end_trial)
        if not self._switch.has_begun:
            with contextlib.suppress(FindingsError):  # The next run deletes what is left.
                self._end_trial()
        return put_back.untouched(self._gate, self._switch)


def _needs_nothing_new(change: RouteChange) -> bool:
    """Tell whether the old rules and the new keep the same backends loaded in Envoy, with no helper."""
    if not change.old or change.is_unproven or change.old.hosts != change.new.hosts:
        return False
    return backends_of([change.old.manifest]).keys() == backends_of([change.new.manifest]).keys()
