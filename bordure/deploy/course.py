"""Decides how a change goes, before anything is written: what is tried first, and which forms the routes take."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..cluster.waiting import say, wait_for
from ..kube.objects import Manifest
from ..plan.steps import ChangeApp, GatedRoute
from ..probe.checks import Check
from ..routing.routes import read_route
from . import rollout, weights
from .app_gate import AppGate
from .edits import Prepared
from .rehearsal import Rehearsal, nearby_services
from .switch import Switch
from .trial import TrialObjects
from .watch import BeforeAndAfter, Watch
from .weights import Move


class Course(NamedTuple):
    checks: Sequence[Check]
    trial: TrialObjects
    first: Sequence[Prepared]
    """The edits that no trial covers. They are written before it, since it may need them."""
    held: Sequence[Prepared]
    """The edits that wait until their trial has passed."""
    left_to_pulumi: Sequence[Manifest]
    """The new Deployments, which are only tried."""
    moves: Sequence[Move]
    steps: Mapping[int, Sequence[GatedRoute]]
    """The routes of each step of the rollout, by its percent."""
    detour: Sequence[GatedRoute]
    """The routes that lead users to the trial while the held edits are written."""

    @property
    def forms(self) -> list[Sequence[GatedRoute]]:
        return [self.detour, *self.steps.values()]


def plan(gate: AppGate, step: ChangeApp, switch: Switch, rehearsal: Rehearsal, edits: Sequence[Prepared]) -> Course:
    checks = wait_for(lambda: gate.checks(is_live=True), gate.timeout)
    gate.standard.served = gate.served(checks)
    guests = rehearsal.find_guests() if step.edits else []
    checks += dict.fromkeys(filter(None, (guest.like for guest in guests)))
    own = nearby_services(route for route in gate.prediction.routes if gate.may_rename(route.manifest))
    trial = TrialObjects(gate.cluster, step, edits, {*own, *nearby_services(guest.route for guest in guests)}, own)

    moves = rollout.moves(gate, rehearsal.changes, trial) if step.rollout else []
    if moves:
        sides = [share.written.backend for move in moves for share in (*move.gaining, *move.losing)]
        in_use = Watch(gate, sides).in_use  # Without counters, the change is refused here.
        moves = rollout.apart(gate, moves, trial, [Manifest(body) for body in step.upcoming], in_use)
    elif step.rollout:
        say("there are no steps to roll out, since no live rule gets other backends or pods")
    aliases = {key: trial.aliases[key] for key in trial.detoured}
    renewed = {key: name for key, name in aliases.items() if key in trial.renewed}
    percents = step.rollout.steps if step.rollout and moves else ()
    written = [entry for entry in edits if not entry.edit.is_new]
    return Course(
        checks=checks,
        trial=trial,
        first=[entry for entry in written if not trial.holds(entry)],
        held=[entry for entry in written if trial.holds(entry)],
        left_to_pulumi=[entry.after for entry in edits if entry.edit.is_new],
        moves=moves,
        steps={percent: weights.staged(switch.routes, renewed, moves, percent) for percent in percents},
        detour=weights.staged(switch.routes, aliases),
    )


def watch_users(gate: AppGate, step: ChangeApp, switch: Switch, course: Course) -> BeforeAndAfter:
    """Begin to count what users get from every backend that the change passes through."""
    routes = [change.live for change in switch.changes if change.live]
    for form in (switch.old_routes, switch.routes, *course.forms):
        routes += (route.manifest for route in form)
    rules = (rule for route in routes for rule in read_route(route).rules)
    backends = {to.backend for rule in rules for to in rule.shares}.union(*(check.services for check in course.checks))
    if any(frontend.proxy for frontend in gate.client.frontends.values()):  # Some rules are counted by their route.
        backends |= {route.key for route in routes}
    # An app that is meant to give errors, such as a maintenance page, cannot be judged by them.
    means_errors = any((check.expected.status or 0) >= 500 for check in gate.standard.asked)
    has_users = step.app.needs_backend and (switch.old_routes or step.edits)
    margin = step.rollout.max_errors if step.rollout else 0
    return BeforeAndAfter(gate, backends if has_users and not means_errors else (), margin)
