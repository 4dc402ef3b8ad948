"""Prepares a run's first write: takes the stack's claim, and makes the live changes that Pulumi cannot express."""

from collections.abc import Mapping

from ..cluster.api import ApiClient
from ..cluster.waiting import Pending, wait_for
from ..controllers.envoy_gateway.plan.gateway import SERVICE_PATH
from ..findings import Code, Finding, error
from ..kube import helm_values, kinds
from ..plan.model import Plan
from ..plan.steps import Prepare
from . import bridges, claims, route_drift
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
    if not step.section and any(last.of_type(GATEWAY)):
        hosts, new = [served for app in plan.apps.values() for served in app.hosts], live_routes.bridges(cluster, plan)
        unneeded = [bridge for bridge in live.bridges.values() if not bridges.places_of(bridge, hosts)]
        live.bridges |= {bridge.name: bridge for bridge in new}
        step = step.model_copy(update={"bridges": new, "unneeded_bridges": unneeded})
    has_work = found.edited or live.leftovers or step.bridges or step.unneeded_bridges
    is_due = moves or bool(has_work) or not claims.is_entered(cluster, last)
    return step, is_due, found.warnings


def run(cluster: ApiClient, step: Prepare) -> None:
    claims.take(cluster, step.plan, step.holder, step.project, step.section)
    route_drift.sweep(cluster, step.leftovers)
    if step.moves_listeners:
        live_routes.keep_attached(cluster, step.plan)
    for bridge in step.unneeded_bridges:
        bridges.remove(cluster, bridge)
    for bridge in step.bridges:
        bridges.build(cluster, step.plan, bridge)
    if step.pool_labels:
        _label_gateways(cluster, step.plan, step.pool_labels)
    for route in step.edited:  # A Gateway's own routes have no backend to rehearse.
        route_drift.restore(cluster, route)


def _label_gateways(cluster: ApiClient, plan: Plan, labels: Mapping[str, str]) -> None:
    """Keep live Gateways in the pool while its selector changes. Pulumi writes the pool before a Gateway."""
    services = []
    for name, planned in plan.gateways.items():
        frontend = plan.client.frontends[name]
        holder, path = (
            (planned.own_class[0], SERVICE_PATH) if frontend.proxy else (planned.gateway, "spec.infrastructure")
        )
        if cluster.get(holder.api_kind, holder.name, holder.namespace):
            cluster.patch(holder, helm_values.nested([(f"{path}.labels", labels)]))
            services.append(frontend.service)

    def attempt() -> None:
        for service in filter(None, (cluster.get(kinds.SERVICE, *key) for key in services)):
            if not labels.items() <= service.labels.items():
                message = f"its controller has not given the {service} the labels that keep it in the pool"
                raise Pending(error(Code.NO_ADDRESS, message, "See the controller's log."))

    wait_for(attempt, plan.step_options.timeout)
