"""Tells whether an object that the stack does not declare still serves a live route."""

import json

from ...cluster.snapshot import Snapshot
from ...deploy import helper_routes
from ...deploy.state import PulumiFailed, StateBackend
from ...kube import kinds, selectors
from ...kube.helm_values import value_at
from ...kube.objects import Manifest
from ...plan.model import Plan
from ...routing.routes import Route, read_route

_PATIENCE_SECONDS = 15


def routes_using(snapshot: Snapshot, used: Manifest) -> list[str]:
    """Return the routes that use a Service, workload, grant or parent. No finding advises deleting other kinds."""
    routes = (read_route(live) for live in snapshot.routes() if helper_routes.LABEL not in live.labels)
    services = _services_of(snapshot, used)
    return [str(route) for route in routes if _uses(route, used, services)]


def last_run_failed(plan: Plan) -> bool:
    """Tell whether the last update failed. Return False if Pulumi cannot say: an auditor needs no state access."""
    backend = StateBackend(plan.stack.name, plan.stack.folder)
    try:
        runs = json.loads(backend.run("stack", "history", "--json", timeout=_PATIENCE_SECONDS))
    except (PulumiFailed, ValueError):
        return False
    return next((run.get("result") for run in runs if run.get("kind") == "update"), None) == "failed"


def _uses(route: Route, used: Manifest, services: set[str]) -> bool:
    backends = [reference for _, reference in route.references()]
    if used.kind == kinds.REFERENCE_GRANT.kind:
        guests = {(source.get("kind"), source.get("namespace")) for source in used.spec.get("from") or ()}
        names = {target.get("name") for target in used.spec.get("to") or ()}
        is_let_in = (route.kind, route.namespace) in guests
        return is_let_in and any(to.namespace == used.namespace and names & {None, to.name} for to in backends)
    is_attached = any(parent.owner == (used.kind, used.key) for parent in route.parents)
    return is_attached or any(to.kind == kinds.SERVICE.kind and to.key in services for to in backends)


def _services_of(snapshot: Snapshot, used: Manifest) -> set[str]:
    """Return the object's key if it is a Service, or the keys of the Services that lead to its pods."""
    if used.api_kind == kinds.SERVICE:
        return {used.key}
    if used.api_kind not in kinds.ROLLING:
        return set()
    pods = value_at(used.body, "spec.template.metadata.labels") or {}
    selecting = (service for service in snapshot.all(kinds.SERVICE, used.namespace) if service.spec.get("selector"))
    return {service.key for service in selecting if selectors.selects({"matchLabels": service.spec["selector"]}, pods)}
