"""Compares an app with the cluster and the state, and says what its change step has to do."""

from collections.abc import Sequence
from typing import NamedTuple

from ..findings import Finding
from ..kube import kinds, pod_config
from ..kube.objects import Manifest
from ..plan import apps, steps
from ..plan.model import AppPlan
from . import bridges, edit_order
from .edits import LiveObjects
from .route_drift import LiveRoutes
from .state import Resource, State

_TRIED_KINDS = (*kinds.ROLLING, kinds.SERVICE, kinds.BACKEND_TLS_POLICY)


class PendingChange(NamedTuple):
    step: steps.ChangeApp | None
    """This is None where the cluster has the app as it is declared."""
    is_due: bool
    """True if the step must run even though Pulumi may see no change in its input."""
    warnings: list[Finding]


def of_app(plan: AppPlan, last: State, routes: LiveRoutes, objects: LiveObjects) -> PendingChange:
    assert plan.proof
    found = routes.compare([*plan.routes, *plan.companions], plan.proof.namespaces)
    first = edit_order.before_the_step(plan, last)
    later: list[Manifest] = [made for made in plan.support if made.identity not in first]
    edits, has_trial_left = objects.edits(later), objects.has_trial_left(later, plan.name)
    taken = [name for name, bridge in routes.bridges.items() if bridges.places_of(bridge, plan.hosts)]
    is_due = bool(found.drifted or found.is_half_changed or routes.leftovers or edits or has_trial_left or taken)
    if not (is_due or found.has_new):
        return PendingChange(None, False, found.warnings)
    # A NodePort's own Service follows an edited Service only after the step.
    has_port = plan.node_port and last.recorded(plan.node_port.service)
    is_port_steady = has_port and all(edit.body["kind"] != kinds.SERVICE.kind for edit in edits)
    edited = {Manifest(edit.body).identity for edit in edits}
    new = (made for made in plan.support if made.identity in first and made.api_kind in kinds.ROLLING)
    step = steps.ChangeApp(
        app=plan.proof,
        listeners=plan.listeners,
        bound=plan.bound,
        drifted=found.drifted,
        edits=edits,
        objects=tuple(made.body for made in plan.support if made.api_kind in _TRIED_KINDS and edits),
        started_early=tuple(made.body for made in new if not edited.isdisjoint(pod_config.read_by(made))),
        has_trial_left=has_trial_left,
        rollout=apps.plan_rollout(plan.rollout) if plan.rollout else None,
        bridges=tuple(routes.bridges.pop(name).body for name in taken),
        node_port=plan.node_port.proof if plan.node_port and is_port_steady else None,
        client=plan.client if edits else None,
    )
    # Validation would copy the list, which the steps of a run must share.
    return PendingChange(step.model_copy(update={"leftovers": routes.leftovers}), is_due, found.warnings)


def of_team(
    changes: Sequence[steps.ChangeApp], plans: Sequence[AppPlan], last_keeper: Resource | None, routes: LiveRoutes
) -> list[steps.Step]:
    """Return the steps that run side by side for a team. Its recorded KeepBackends lists the routes that it had."""
    upcoming = tuple(route.body for change in changes for route in change.app.routes)
    due: list[steps.Step] = [change.model_copy(update={"upcoming": upcoming}) for change in changes]
    if last_keeper:
        had = steps.KeepBackends.model_validate_json(last_keeper.inputs["stdin"])
        staying = {str(route) for app in plans for route in app.routes}
        if gone := tuple(route for route in had.routes if route not in staying):
            due.append(had.model_copy(update={"routes": gone, "leftovers": routes.leftovers}))
    return due
