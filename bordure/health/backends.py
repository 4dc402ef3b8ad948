"""Checks that a backend's Service exists, and that a pod stands ready behind it."""

from collections.abc import Iterable, Iterator

from ..cluster.snapshot import Snapshot
from ..cluster.waiting import Pending
from ..findings import Code, Finding, FindingsError, error
from ..kube import kinds, selectors
from ..kube.objects import Json, Manifest
from ..plan.steps import BackendRef


def unready(snapshot: Snapshot, backends: Iterable[BackendRef]) -> Iterator[Finding]:
    """Yield why backends are not ready. What these credentials may not read is left to the requests that follow."""
    for backend in backends:
        try:
            if found := _service_port(snapshot, backend):
                yield from endpoint_problems(snapshot, *found)
        except Pending as pending:
            yield from pending.findings


def describe(snapshot: Snapshot, step: BackendRef) -> Json:
    """Return a Service's selector and target port, which a NodePort's own Service repeats."""
    if not (found := _service_port(snapshot, step)):
        message = f"these credentials may not read the Service {step.namespace}/{step.name}"
        raise FindingsError(error(Code.CLUSTER_REFUSED, message, "Use credentials that may do this."))
    service, port = found
    if not service.spec.get("selector"):
        message = f"the {service} has no selector, so no NodePort can follow its pods"
        raise FindingsError(error(Code.BACKEND_UNSUPPORTED_KIND, message, "Name a Service that selects pods."))
    return {"selector": service.spec["selector"], "targetPort": port["targetPort"]}


def port_of(service: Manifest, number: int | None) -> Json | None:
    return next((port for port in service.spec.get("ports") or () if port["port"] == number), None)


def pods_of(snapshot: Snapshot, service: Manifest) -> list[Manifest]:
    labels = selectors.as_text(service.spec.get("selector") or {})
    return snapshot.all(kinds.POD, service.namespace, labels=labels) if labels else []


def endpoint_problems(snapshot: Snapshot, service: Manifest, port: Json) -> Iterator[Finding]:
    """Yield an error if no endpoint is ready on this port, preceded by its cause where the pods show one."""
    of_service = f"{kinds.SERVICE_LABEL}={service.name}"
    for piece in snapshot.all(kinds.ENDPOINT_SLICE, service.namespace, labels=of_service):
        has_port = any(entry.get("name", "") == port.get("name", "") for entry in piece.body.get("ports") or ())
        if has_port and any(end.get("conditions", {}).get("ready", True) for end in piece.body.get("endpoints") or ()):
            return
    if not snapshot.sees(kinds.ENDPOINT_SLICE, service.namespace):
        return
    selector, pods = selectors.as_text(service.spec.get("selector") or {}), pods_of(snapshot, service)
    if selector and not pods and snapshot.sees(kinds.POD, service.namespace):
        fix = "Start its pods, or correct the Service's selector."
        yield error(Code.SERVICE_SELECTS_NO_POD, f"no pod has the labels {selector} of {service}", fix, subject=service)
    ready = [pod for pod in pods if pod.holds("Ready")]
    if ready and isinstance(name := port.get("targetPort"), str):
        ports = (entry for container in ready[0].spec["containers"] for entry in container.get("ports") or ())
        if name not in (entry.get("name") for entry in ports):
            message = f"{service} has the targetPort {name}, and {ready[0]} has no port of that name"
            yield error(Code.TARGET_PORT_MISSING, message, "Name a port of the container.", subject=service)
    see = f"pods -l '{selector}'" if selector else f"endpointslices -l {of_service}"
    fix = f"See `kubectl describe {see} -n {service.namespace}`. An app that runs nothing yet can set probe: false."
    message = f"no pod of the {service} is ready on its port {port['port']}"
    yield error(Code.NO_READY_BACKEND, message, fix, subject=service)


def _service_port(snapshot: Snapshot, backend: BackendRef) -> tuple[Manifest, Json] | None:
    key = f"{backend.namespace}/{backend.name}"
    service = snapshot.get(kinds.SERVICE, backend.name, backend.namespace)
    if not snapshot.sees(kinds.SERVICE, backend.namespace, backend.name):
        return None
    if service is None:
        raise Pending(error(Code.NO_READY_BACKEND, f"the Service {key} does not exist", "Deploy it.", subject=key))
    if port := port_of(service, backend.port):
        return service, port
    fix = f"Use one of its ports: {', '.join(str(port['port']) for port in service.spec.get('ports') or ())}."
    raise Pending(error(Code.NO_READY_BACKEND, f"the Service {key} has no port {backend.port}", fix, subject=key))
