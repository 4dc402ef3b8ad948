"""Whether a Deployment or a DaemonSet runs its current template. Helm's own wait passes with no pod ready."""

import datetime

from ..findings import error
from ..objects import Json
from . import kinds
from .cluster import Cluster, Kind
from .waiting import Pending


def restart(cluster: Cluster, kind: Kind, name: str, namespace: str | None) -> None:
    """As `kubectl rollout restart` does."""
    stamp = {"kubectl.kubernetes.io/restartedAt": datetime.datetime.now(datetime.UTC).isoformat()}
    cluster.patch(kind, name, namespace, {"spec": {"template": {"metadata": {"annotations": stamp}}}})


def pods(cluster: Cluster, workload: Json) -> list[Json]:
    labels = kinds.selector(workload["spec"]["selector"]["matchLabels"])
    return cluster.list(kinds.POD, workload["metadata"]["namespace"], labels=labels)


def started_at(pod: Json) -> str:
    states = (status.get("state", {}).get("running", {}) for status in pod["status"].get("containerStatuses", ()))
    return str(next((state["startedAt"] for state in states if state), pod["metadata"]["creationTimestamp"]))


def is_rolled_out(workload: Json, *, nodes_down: int = 0) -> bool:
    """A Deployment needs one ready pod and no old one; a DaemonSet, one on each node that is up."""
    status = workload.get("status", {})
    if status.get("observedGeneration", 0) < workload["metadata"]["generation"]:
        return False
    if workload["kind"] == "Deployment":
        return bool(status.get("availableReplicas") and status.get("updatedReplicas") == status.get("replicas"))
    needed = max(status["desiredNumberScheduled"] - nodes_down, 1)
    return bool(min(status.get("updatedNumberScheduled", 0), status.get("numberAvailable", 0)) >= needed)


def require_rolled_out(cluster: Cluster, workload: Json, *, nodes_down: int = 0) -> None:
    if is_rolled_out(workload, nodes_down=nodes_down):
        return
    statuses = (status for pod in pods(cluster, workload) for status in pod["status"].get("containerStatuses", ()))
    stuck = (status.get("state", {}).get("waiting", {}).get("reason") for status in statuses)
    reason = next(filter(None, stuck), None)
    kind, metadata = workload["kind"], workload["metadata"]
    message = f"the {kind} {kinds.key(workload)} is not ready" + (f" ({reason})" if reason else "")
    fix = f"See `kubectl logs -n {metadata['namespace']} {kind.lower()}/{metadata['name']}`."
    raise Pending(error("workload-not-ready", message, fix, object=kinds.key(workload)))
