"""Routes that the state holds, and that the cluster has otherwise or not at all. Pulumi sees that only in a refresh."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pulumi

from bordure.deploy import state
from bordure.findings import Code, warning
from bordure.kube.objects import Manifest

from . import engine, program
from .cluster import Cluster


class DriftedRoute(NamedTuple):
    declared: Manifest
    """With the annotations that Pulumi would write."""
    recorded: state.Resource
    live: Manifest | None

    def warn(self) -> None:
        code, what = (Code.DRIFT_CHANGED, "edited") if self.live else (Code.DRIFT_MISSING, "deleted")
        message = f"{self.declared} was {what} outside this stack, so this run writes it again"
        pulumi.log.warn(str(warning(code, message, "To keep such a change, make it in the stack.")))


def drifted(cluster: Cluster, routes: Sequence[Manifest]) -> Iterator[DriftedRoute]:
    """A preview finds none, since it asks no cluster."""
    live_routes = cluster.live_routes([route.namespace for route in routes])
    if live_routes is None or not (api := cluster.client()):
        return
    from bordure.deploy import route_drift  # A preview needs no Kubernetes client.

    last = engine.current().last_state(cluster.name)
    for route in routes:
        recorded = last.find(f"kubernetes:{route.api_kind.api_version}:{route.kind}", route.key)
        live = live_routes.get(route.identity)
        with program.stopping("changed a route"):
            if recorded and route_drift.has_drifted(api, route, live):
                yield DriftedRoute(_as_pulumi_writes(route, recorded), recorded, live)


def restore(cluster: Cluster, routes: Sequence[Manifest]) -> None:
    """For a Gateway's own routes, which have no backend to rehearse. One that this run changes is left to Pulumi."""
    for route in drifted(cluster, routes):
        if _was_changed_outside(route) and (api := cluster.client()):
            from bordure.deploy import route_drift

            route.warn()
            with program.stopping("changed a route"):
                route_drift.restore(api, route.declared)


def _was_changed_outside(route: DriftedRoute) -> bool:
    """An encrypted spec cannot be compared with this run's, so there the API server's record of writers decides."""
    recorded = route.recorded.inputs.get("spec") or {}
    if state.SECRET not in recorded:
        return recorded == route.declared.spec
    if route.live is None:
        return True
    writes = route.live.metadata.get("managedFields") or ()
    return any("f:spec" in write.get("fieldsV1", ()) and write.get("manager") != "bordure" for write in writes)


def _as_pulumi_writes(route: Manifest, recorded: state.Resource) -> Manifest:
    written = recorded.inputs.get("metadata", {}).get("annotations", {})
    own = {key: value for key, value in written.items() if key.startswith("pulumi.com/")}
    return Manifest(route.body | {"metadata": route.body["metadata"] | {"annotations": route.annotations | own}})
