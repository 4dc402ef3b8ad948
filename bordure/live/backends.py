"""Services, and whether a pod stands ready behind them."""

import json
from collections.abc import Iterable

from ..findings import Finding, FindingsError, error
from ..objects import Json
from ..steps import BackendRef, ReadBackend
from . import kinds
from .cluster import Cluster, Forbidden
from .waiting import Pending

_DEPLOY = "An app that runs nothing yet can set probe: false."


def unready(cluster: Cluster, backends: Iterable[BackendRef]) -> list[Finding]:
    """What these credentials may not read is left to the requests that follow."""
    findings: list[Finding] = []
    for backend in backends:
        try:
            _require_endpoint(cluster, backend)
        except Pending as pending:
            findings += pending.findings
        except Forbidden:
            continue
    return findings


def describe(cluster: Cluster, step: ReadBackend) -> str:
    service, port = _service_port(cluster, BackendRef(**step.model_dump()))
    if not service["spec"].get("selector"):
        message = f"the Service {kinds.key(service)} has no selector, so no NodePort can follow its pods"
        raise FindingsError(error("backend-unsupported-kind", message, "Name a Service that selects pods."))
    return json.dumps({"selector": service["spec"]["selector"], "targetPort": port["targetPort"]})


def has_ready_endpoint(slices: Iterable[Json], port: Json) -> bool:
    """`slices` are a Service's, and `port` is one of its ports."""
    for piece in slices:
        has_port = any(entry.get("name", "") == port.get("name", "") for entry in piece.get("ports") or ())
        if has_port and any(end.get("conditions", {}).get("ready", True) for end in piece.get("endpoints") or ()):
            return True
    return False


def _service_port(cluster: Cluster, backend: BackendRef) -> tuple[Json, Json]:
    key = f"{backend.namespace}/{backend.name}"
    service = cluster.get(kinds.SERVICE, backend.name, backend.namespace)
    if service is None:
        raise Pending(error("no-ready-backend", f"the Service {key} does not exist", "Deploy it.", object=key))
    ports = service["spec"].get("ports") or ()
    if port := next((port for port in ports if port["port"] == backend.port), None):
        return service, port
    fix = f"Use one of its ports: {', '.join(str(port['port']) for port in ports)}."
    raise Pending(error("no-ready-backend", f"the Service {key} has no port {backend.port}", fix, object=key))


def _require_endpoint(cluster: Cluster, backend: BackendRef) -> None:
    service, port = _service_port(cluster, backend)
    slices = cluster.list(kinds.ENDPOINT_SLICE, backend.namespace, labels=f"{kinds.SERVICE_LABEL}={backend.name}")
    if has_ready_endpoint(slices, port):
        return
    pods = f"kubectl get pods -n {backend.namespace} -l '{kinds.selector(service['spec'].get('selector') or {})}'"
    message = f"no pod of the Service {kinds.key(service)} is ready on its port {backend.port}"
    raise Pending(error("no-ready-backend", message, f"See `{pods}`. {_DEPLOY}", object=kinds.key(service)))
