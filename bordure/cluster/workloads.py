"""Tells whether a workload runs its current template. Helm's own wait passes with no pod ready."""

import datetime
from typing import NamedTuple

from ..kube import kinds, selectors
from ..kube.addresses import of_node
from ..kube.objects import TRIAL_LABEL, Manifest, condition
from .api import ApiClient, if_allowed

_LONGEST_MESSAGE = 400
_DEAD_RUNTIME = ("container runtime is down", "PLEG is not healthy")


def restart(cluster: ApiClient, workload: Manifest) -> None:
    """Restart the workload's pods, as `kubectl rollout restart` does."""
    stamp = {"kubectl.kubernetes.io/restartedAt": datetime.datetime.now(datetime.UTC).isoformat()}
    cluster.patch(workload, {"spec": {"template": {"metadata": {"annotations": stamp}}}})


def pods(cluster: ApiClient, workload: Manifest) -> list[Manifest]:
    selector = workload.spec["selector"]
    found = cluster.list(kinds.POD, workload.namespace, labels=selectors.as_text(selector.get("matchLabels") or {}))
    own = (pod for pod in found if pod.labels.get(TRIAL_LABEL) == workload.labels.get(TRIAL_LABEL))
    return [pod for pod in own if selectors.selects(selector, pod.labels)]


def started_at(pod: Manifest) -> str:
    states = (status.get("state", {}).get("running", {}) for status in pod.status.get("containerStatuses", ()))
    return str(next((state["startedAt"] for state in states if state), pod.metadata["creationTimestamp"]))


def is_rolled_out(workload: Manifest, *, nodes_down: int = 0) -> bool:
    """Tell whether the new pods run: one and no old one for a Deployment, one on each live node for a DaemonSet."""
    status = workload.status
    if not workload.is_current(status):
        return False
    if workload.kind == "Deployment":
        return bool(status.get("availableReplicas") and status.get("updatedReplicas") == status.get("replicas"))
    if workload.kind == "StatefulSet":
        strategy, wanted = workload.spec["updateStrategy"], workload.spec["replicas"]
        held = wanted if strategy["type"] == "OnDelete" else strategy.get("rollingUpdate", {}).get("partition", 0)
        return bool(status.get("readyReplicas", 0) >= wanted and status.get("updatedReplicas", 0) >= wanted - held)
    needed = max(status["desiredNumberScheduled"] - nodes_down, 1)
    return bool(min(status.get("updatedNumberScheduled", 0), status.get("numberAvailable", 0)) >= needed)


def is_idle(workload: Manifest) -> bool:
    """Tell whether the workload is meant to start no pod now."""
    spec, runs_nowhere = workload.spec, workload.status.get("desiredNumberScheduled") == 0
    is_held = spec.get("paused") or (workload.kind == "DaemonSet" and spec["updateStrategy"]["type"] == "OnDelete")
    return bool(is_held or spec.get("replicas") == 0 or (runs_nowhere and workload.is_current(workload.status)))


def unready_pods(cluster: ApiClient, workload: Manifest) -> list[Manifest]:
    return [pod for pod in pods(cluster, workload) if not pod.holds("Ready")]


class Hindrance(NamedTuple):
    reason: str = ""
    container: str | None = None
    """The name of the container whose log tells more, if it has run."""


def obstacle(cluster: ApiClient, pod: Manifest) -> Hindrance:
    """Return what keeps a pod from being ready. Init containers come first, since the others wait for them."""
    if (scheduled := condition(pod.status, "PodScheduled")).get("status") == "False":
        return Hindrance(f"{scheduled.get('reason')}: {scheduled.get('message')}")
    for title, key in (("init container", "initContainerStatuses"), ("container", "containerStatuses")):
        for status in pod.status.get(key, ()):
            state, last = status.get("state", {}), status.get("lastState", {}).get("terminated", {})
            if status.get("ready") or state.get("terminated", {}).get("exitCode") == 0:
                continue
            waiting, ended = state.get("waiting", {}), state.get("terminated") or last
            reason = waiting.get("reason") or ended.get("reason") or "running, and not ready"
            said = _end_of(ended.get("message") or waiting.get("message") or last_warning(cluster, pod))
            has_run = ended or status.get("restartCount") or "running" in state
            return Hindrance(
                f"{title} {status['name']}: {reason}{f', {said}' * bool(said)}", status["name"] if has_run else None
            )
    return Hindrance(pod.status.get("message", ""))


def last_warning(cluster: ApiClient, subject: Manifest) -> str:
    """Return the newest warning among an object's events. A kubelet reports a failed network or mount only there."""
    fields = f"involvedObject.uid={subject.uid},type=Warning,reason!=FailedScheduling"
    events = if_allowed(lambda: cluster.list(kinds.EVENT, subject.namespace, fields=fields)) or []
    newest = max((event.body for event in events), key=lambda event: event.get("lastTimestamp") or "", default=None)
    return f"{newest['reason']}: {newest.get('message')}" if newest else ""


def _end_of(message: str) -> str:
    """Shorten a message to its last words, since the cause comes at the end of a log or of a chain of errors."""
    text = " ".join(message.split())
    return text if len(text) <= _LONGEST_MESSAGE else f"... {text[-_LONGEST_MESSAGE:].split(' ', 1)[-1]}"


def down_addresses(cluster: ApiClient) -> set[str]:
    """Return the addresses of the nodes that are down, as far as these credentials can tell."""
    found: set[str] = set()
    for node in filter(why_down, if_allowed(lambda: cluster.list(kinds.NODE)) or ()):
        found.update(of_node(node))
    return found


def why_down(node: Manifest) -> str | None:
    """Return why a node is down, or None if it runs pods, even if it has no network plugin yet."""
    ready = condition(node.status, "Ready")
    said = str(ready.get("message", ""))
    is_dead = ready.get("status") == "False" and any(sign in said for sign in _DEAD_RUNTIME)
    return said or "it does not report" if ready.get("status") == "Unknown" or is_dead else None
