"""Finds ways into the cluster that go around the Gateway, except the platform's own and the declared ones."""

import dataclasses
import functools
from collections.abc import Iterator

from ...cluster import helm, lookup
from ...cluster.api import if_allowed
from ...cluster.snapshot import Snapshot
from ...config.platform import KnownExposureConfig
from ...controllers.cilium.installation import service_of
from ...controllers.cilium.rules import source_ranges
from ...findings import Code, Finding, error, warning
from ...kube import kinds
from ...kube.objects import Json, Kind, Manifest
from ...kube.selectors import selects_service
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


@dataclasses.dataclass(frozen=True)
class ExposedPort:
    """One port that an object opens around the Gateway."""

    code: Code
    kind: str
    namespace: str
    name: str
    effect: str
    """The words by which a message says what the object does, without the ports."""
    ports: tuple[int, ...] = ()
    """The numbers by which an exception may name the port, the public one first. Empty if they are unknown."""

    def is_excused_by(self, exception: KnownExposureConfig) -> bool:
        is_named = (exception.namespace, exception.name) == (self.namespace, self.name)
        return is_named and exception.port in (None, *self.ports)


def check(snapshot: Snapshot, plan: Plan) -> Iterator[Finding]:
    exceptions = plan.config.exposition.exceptions
    openings = [*_pods(snapshot, plan), *_services(snapshot, plan), *_ingresses(snapshot), *_gateways(snapshot, plan)]
    by_object: dict[ExposedPort, set[int]] = {}
    for opening in openings:
        if not any(map(opening.is_excused_by, exceptions)):
            by_object.setdefault(dataclasses.replace(opening, ports=()), set()).update(opening.ports[:1])
    yield from (_finding(opening, sorted(ports)) for opening, ports in by_object.items())
    yield from _past_source_ranges(snapshot, plan)

    # A CronJob between its runs, or a Deployment scaled to zero, still needs its exception.
    for workload, spec in _templates(snapshot) if exceptions else ():
        openings += _host_openings(workload.kind, workload.namespace, workload.name, spec)
    for index, exception in enumerate(exceptions):
        if _sees_all(snapshot, exception.namespace) and not any(opened.is_excused_by(exception) for opened in openings):
            key, port = f"{exception.namespace}/{exception.name}", f" on port {exception.port}" * bool(exception.port)
            message = f"the exception matches nothing: {key} is not exposed{port}"
            fix = "Remove it, or it will excuse whatever takes that name. For pods, name their workload."
            yield warning(Code.EXCEPTION_UNUSED, message, fix, plan.stack.place("exposition", "exceptions", index), key)


def _sees_all(snapshot: Snapshot, namespace: str) -> bool:
    exposing = (kinds.POD, *_TEMPLATED, kinds.SERVICE, kinds.INGRESS, kinds.GATEWAY)
    return all(snapshot.sees(kind, namespace) for kind in exposing)


def _finding(opening: ExposedPort, ports: list[int]) -> Finding:
    key, numbers = f"{opening.namespace}/{opening.name}", ", ".join(map(str, ports))
    message = f"{opening.kind} {key} {opening.effect}" + (f" (port{'s' * (len(ports) > 1)} {numbers})" if ports else "")
    entry = f"namespace: {opening.namespace}, name: {opening.name}" + f", port: {numbers}" * (len(ports) == 1)
    fix = f"Serve it through a route, or add {{{entry}, reason: ...}} to exposition.exceptions."
    return error(opening.code, message, fix, subject=key)


def _pods(snapshot: Snapshot, plan: Plan) -> Iterator[ExposedPort]:
    owners = _Owners(snapshot, plan)
    for pod in snapshot.all(kinds.POD):
        has_ended = pod.status.get("phase") in ("Succeeded", "Failed")
        if has_ended or not _host_openings(pod.kind, pod.namespace, pod.name, pod.spec):
            continue
        workload = owners.workload(pod)
        if workload is None:
            snapshot.skip(f"the host ports of {pod}", "these credentials may not read its owner")
        elif not owners.is_platform(pod.namespace, workload):
            yield from _host_openings(workload[0], pod.namespace, workload[1], pod.spec)


def _host_openings(kind: str, namespace: str, name: str, spec: Json) -> list[ExposedPort]:
    containers = [*spec.get("containers", ()), *spec.get("initContainers", ())]
    ports = [port for container in containers for port in container.get("ports", ())]
    if spec.get("hostNetwork"):
        whole = ExposedPort(Code.EXPOSED_HOST_NETWORK, kind, namespace, name, "can listen on any port of its node")
        return [dataclasses.replace(whole, ports=(port["containerPort"],)) for port in ports] or [whole]
    taken = ExposedPort(Code.EXPOSED_HOST_PORT, kind, namespace, name, "takes a hostPort")
    return [dataclasses.replace(taken, ports=(port["hostPort"],)) for port in ports if port.get("hostPort")]


def _opening(code: Code, manifest: Manifest, effect: str, *ports: int | None) -> ExposedPort:
    return ExposedPort(code, manifest.kind, manifest.namespace, manifest.name, effect, tuple(filter(None, ports)))


def _services(snapshot: Snapshot, plan: Plan) -> Iterator[ExposedPort]:
    declared = {app.node_port.service.key for app in plan.apps.values() if app.node_port}
    planned = {made.key for made in plan.objects if made.api_kind == kinds.SERVICE}
    for service in snapshot.all(kinds.SERVICE):
        type_, addresses = service.spec.get("type"), ", ".join(service.spec.get("externalIPs") or ())
        is_known = _is_a_gateways(snapshot, plan, service) or (type_ == "NodePort" and service.key in declared)
        if type_ == "LoadBalancer" and plan.pool and service.key in planned:
            is_known |= selects_service(plan.pool.pool.spec["serviceSelector"], service)
        for port in service.spec.get("ports") or ():
            own, on_nodes = port["port"], port.get("nodePort")
            if addresses:
                yield _opening(Code.EXPOSED_EXTERNAL_IP, service, f"takes traffic for {addresses}", own)
            if type_ == "NodePort" and not is_known:
                yield _opening(Code.EXPOSED_NODE_PORT, service, "is open on every node", on_nodes, own)
            elif type_ == "LoadBalancer" and not is_known:
                yield _opening(Code.EXPOSED_LOAD_BALANCER, service, "has a load balancer of its own", own, on_nodes)


def _past_source_ranges(snapshot: Snapshot, plan: Plan) -> Iterator[Finding]:
    """Report node ports that bypass a Service's source ranges. No exception excuses them, as it wants the limit."""
    for service in snapshot.all(kinds.SERVICE):
        if service.spec.get(source_ranges.RANGES):
            cilium = if_allowed(lambda: lookup.read_cilium(snapshot.cluster, plan.config.cilium.namespace))
            yield from source_ranges.open_node_ports(service, cilium)


def _is_a_gateways(snapshot: Snapshot, plan: Plan, service: Manifest) -> bool:
    """Tell whether the Service belongs to a Gateway. A foreign Gateway's Service is reported as that Gateway."""
    if service.key in (frontend.proxy for frontend in plan.client.frontends.values()):
        return True
    owner = service.controller
    if owner.get("kind") != kinds.GATEWAY.kind:
        return False
    name, key = owner["name"], f"{service.namespace}/{owner['name']}"
    is_planned = name in plan.config.gateways and plan.config.gateways[name].namespace == service.namespace
    if service.name != service_of(name) and (not is_planned or plan.config.controller(name).follows_exposition):
        return False
    uids = [gateway.uid for gateway in snapshot.all(kinds.GATEWAY) if gateway.key == key]
    return owner["uid"] in uids or not snapshot.sees(kinds.GATEWAY, service.namespace)


def _ingresses(snapshot: Snapshot) -> Iterator[ExposedPort]:
    for ingress in snapshot.all(kinds.INGRESS):
        hosts = ", ".join(dict.fromkeys(rule.get("host", "any host") for rule in ingress.spec.get("rules") or [{}]))
        for port in (80, 443) if ingress.spec.get("tls") else (80,):
            yield _opening(Code.EXPOSED_INGRESS, ingress, f"asks an ingress controller to serve {hosts}", port)


def _gateways(snapshot: Snapshot, plan: Plan) -> Iterator[ExposedPort]:
    ours = {gateway.gateway.key for gateway in plan.gateways.values()}
    for gateway in snapshot.all(kinds.GATEWAY):
        if gateway.key not in ours:
            effect = f"is not this stack's, and has the class {gateway.spec['gatewayClassName']}"
            for listener in gateway.spec["listeners"]:
                yield _opening(Code.EXPOSED_GATEWAY, gateway, effect, listener["port"])


def _templates(snapshot: Snapshot) -> Iterator[tuple[Manifest, Json]]:
    """Yield each workload with the spec of its pods, whether or not one runs now."""
    for kind in _TEMPLATED:
        for workload in snapshot.all(kind):
            spec = workload.spec["jobTemplate"]["spec"] if kind == _CRON_JOB else workload.spec
            yield workload, spec["template"]["spec"]


class _Owners:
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
