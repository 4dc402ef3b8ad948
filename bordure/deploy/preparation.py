"""Prepares a run's first write: takes the stack's claim, and makes the live changes that Pulumi cannot express."""

from ..cluster.api import ApiClient
from ..findings import Finding
from ..plan.model import Plan
from ..plan.steps import Prepare
from . import claims, pool_labels, route_drift
from .preflight import live_routes
from .state import GATEWAY, LISTENER_SET, State


def inspect(
    cluster: ApiClient, step: Prepare, last: State, live: route_drift.LiveRoutes
) -> tuple[Prepare, bool, list[Finding]]:
    """Return the step filled in with what the cluster needs, whether it has any work, and warnings. Only read."""
    plan: Plan = step.plan
    if not step.section:
        live.read(None)
    own_routes, sets = [], set()
    for name, gateway in plan.gateways.items():
        sets |= {listener_set.key for listener_set in gateway.listener_sets}
        if step.section in ((), ("gateways", name)):
            own_routes += [*gateway.routes, *gateway.reservations]
    found = live.compare(own_routes, [route.namespace for route in own_routes])
    recorded_sets = {recorded.name for recorded in last.of_type(LISTENER_SET)}
    moves = not step.section and any(last.of_type(GATEWAY)) and sets != recorded_sets
    step = step.model_copy(update={"moves_listeners": moves, "edited": found.edited, "leftovers": live.leftovers})
    is_due = moves or bool(found.edited or live.leftovers) or not claims.is_entered(cluster, last)
    return step, is_due, found.warnings


def run(cluster: ApiClient, step: Prepare) -> None:
    claims.take(cluster, step.plan, step.holder, step.project, step.section)
    route_drift.sweep(cluster, step.leftovers)
    if step.moves_listeners:
        live_routes.keep_attached(cluster, step.plan)
    if step.pool_labels:
        pool_labels.label_gateways(cluster, step.plan)
    for route in step.edited:  # A Gateway's own routes have no backend to rehearse.
        route_drift.restore(cluster, route)
