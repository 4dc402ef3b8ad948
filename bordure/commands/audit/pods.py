"""Finds the workload that a pod belongs to, and tells whether that is the platform's own."""

import functools
from collections.abc import Iterator

from ...cluster import helm
from ...cluster.api import if_allowed
from ...cluster.snapshot import Snapshot
from ...kube import kinds
from ...kube.objects import Json, Kind, Manifest
from ...plan.model import Plan

_CRON_JOB = Kind("batch/v1", "CronJob")
_TEMPLATED = (*kinds.ROLLING, _CRON_JOB)
_OWNERS = {kind.kind: kind for kind in (*_TEMPLATED, Kind("apps/v1", "ReplicaSet"), Kind("batch/v1", "Job"))}
_CONTROL_PLANE = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "cloud-controller-manager")
_CILIUM_WORKLOADS = (
    ("DaemonSet", "cilium"),
    ("DaemonSet", "cilium-envoy"),
    ("DaemonSet", "cilium-node-init"),
    ("Deployment", "cilium-operator"),
)
_STATIC_POD = "static pod"
_MIRROR = "kubernetes.io/config.mirror"
_LONGEST_CHAIN = 3

Workload = tuple[str, str]
"""A workload's kind and name."""


def templates(snapshot: Snapshot) -> Iterator[tuple[Manifest, Json]]:
    """Yield each workload with the spec of its pods, whether or not one runs now."""
    for kind in _TEMPLATED:
        for workload in snapshot.all(kind):
            spec = workload.spec["jobTemplate"]["spec"] if kind == _CRON_JOB else workload.spec
            yield workload, spec["template"]["spec"]


def sees_all(snapshot: Snapshot, namespace: str) -> bool:
    return all(snapshot.sees(kind, namespace) for kind in (kinds.POD, *_TEMPLATED))


class Owners:
    """Traces pods to their workloads by namespace and UID, since anyone can copy names, labels and annotations."""

    def __init__(self, snapshot: Snapshot, plan: Plan) -> None:
        self._snapshot = snapshot
        self._cilium = plan.config.cilium

    def workload(self, pod: Manifest) -> Workload | None:
        """Return the pod's workload, or None if these credentials cannot follow the chain of its owners."""
        owner = pod.controller
        # A kubelet never runs a pod that has this annotation, so copying it opens no port.
        if owner.get("kind") == "Node" and pod.annotations.get(_MIRROR) is not None:
            return _STATIC_POD, pod.name.removesuffix(f"-{owner['name']}")
        current = pod
        for _ in range(_LONGEST_CHAIN):
            owner = current.controller
            if not owner or owner["kind"] == "Node" or current.api_kind in _TEMPLATED:
                break
            kind = Kind(owner["apiVersion"], owner["kind"])
            if kind != _OWNERS.get(kind.kind):  # An operator's own kind, which only an exception can excuse.
                return f"{kind.kind} (of {kind.api_version})", owner["name"]
            parent = self._snapshot.get(kind, owner["name"], pod.namespace)
            if not self._snapshot.sees(kind, pod.namespace, owner["name"]):
                return None
            if parent is None or parent.uid != owner["uid"]:
                break
            current = parent
        return current.kind, current.name

    def is_platform(self, namespace: str, workload: Workload) -> bool:
        if workload[0] == _STATIC_POD:
            return namespace == "kube-system" and workload[1] in _CONTROL_PLANE
        if (namespace, workload) == ("kube-system", ("DaemonSet", "kube-proxy")):
            return True
        return namespace == self._cilium.namespace and workload in self._cilium_workloads

    @functools.cached_property
    def _cilium_workloads(self) -> set[Workload]:
        """Return the workloads of Cilium's Helm release, or those that every Cilium has if that cannot be read."""
        cluster, cilium = self._snapshot.cluster, self._cilium
        record = if_allowed(lambda: helm.latest(cluster, cilium.namespace, cilium.release_name))
        return {(made.kind, made.name) for made in record.objects().values()} if record else set(_CILIUM_WORKLOADS)
