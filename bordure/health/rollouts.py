"""Explains why a workload has not rolled out."""

import dataclasses
from collections.abc import Sequence

from ..cluster import workloads
from ..cluster.api import ApiClient, if_allowed
from ..findings import Code, Finding, Severity, error, some_of
from ..kube import kinds
from ..kube.objects import Manifest, condition


def problem(cluster: ApiClient, workload: Manifest, *, nodes_down: int = 0) -> Finding | None:
    if workloads.is_rolled_out(workload, nodes_down=nodes_down):
        return None
    return not_ready(cluster, workload, if_allowed(lambda: workloads.unready_pods(cluster, workload)) or [])


def not_ready(cluster: ApiClient, workload: Manifest, unready: Sequence[Manifest]) -> Finding:
    """Return an error that names the nodes of the unready pods, and why the first of them waits."""
    message, fix = f"the {workload} is not ready", f"See `{workload.kubectl('describe')}`."
    if nodes := sorted({pod.spec.get("nodeName", "") for pod in unready} - {""}):
        message += f" on the node{'s' * (len(nodes) > 1)} {some_of(nodes, 5)}"
    if unready:
        pod = unready[0]
        reason, container = workloads.obstacle(cluster, pod)
        fix = (
            f"See `kubectl logs -n {pod.namespace} {pod.name} -c {container}`."
            if container
            else f"See `{pod.kubectl('describe')}`."
        )
        node = if_allowed(lambda: cluster.get(kinds.NODE, pod.spec["nodeName"])) if pod.spec.get("nodeName") else None
        if node and (down := workloads.why_down(node)):
            reason, fix = f"the node {node.name} is down: {down}", "Repair that node, or delete its Node object."
    else:
        reason = _why_no_pod(cluster, workload)
    message += f" ({reason})" if reason else ""
    if workload.spec.get("replicas") == 0:
        message, fix = f"{message}: it is scaled to 0", f"Run `{workload.kubectl('scale')} --replicas 1`."
    return error(Code.WORKLOAD_NOT_READY, message, fix, subject=workload)


def _why_no_pod(cluster: ApiClient, workload: Manifest) -> str:
    """Return why no pod was made, such as a quota or Pod Security. Only a Deployment says so in its status."""
    if workload.kind == "Deployment":
        return str(condition(workload.status, "ReplicaFailure").get("message", ""))
    if workload.status.get("desiredNumberScheduled") == 0 and workload.is_current(workload.status):
        return "no node is there for it"
    return workloads.last_warning(cluster, workload)


def outage(cluster: ApiClient, workload: Manifest, code: Code) -> Finding | None:
    """Report a part of a controller that is not rolled out. While some pods are ready, requests show if it matters."""
    found = problem(cluster, workload)
    is_partly_up = workload.status.get("availableReplicas") or workload.status.get("numberAvailable")
    return found and dataclasses.replace(
        found, code=code, severity=Severity.WARNING if is_partly_up else Severity.ERROR
    )
