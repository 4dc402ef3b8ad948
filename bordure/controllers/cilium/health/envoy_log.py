"""Reads what Envoy and Cilium's agent log about a Gateway's present configuration."""

import functools
import re
from collections.abc import Iterable, Iterator

from ....cluster.api import if_allowed
from ....cluster.edge import LiveEdge
from ....findings import Code, Finding, error
from ....kube import kinds
from ....kube.objects import Manifest
from ....routing.gateways import Gateway
from ..installation import service_of

_SKIPPED = "Skipping CiliumEnvoyConfig"
"""The log line of an agent that gives Envoy nothing of a configuration, so that Envoy's own log stays silent."""
_COMPLAINT = re.compile(rf"cannot bind|config for \S+ rejected|NACK received|Error adding/updating listener|{_SKIPPED}")
_TIME = re.compile(r"(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)")
_GATEWAYS_RESOURCE = re.compile(r"([a-z0-9-]+/cilium-gateway-[a-z0-9.-]+)/")
_LISTENER_TAKEN = "add/update listener"
_MOST_PODS = 10
_LINES = 1000


def complaints(edge: LiveEdge, gateway: Gateway) -> Iterator[Finding]:
    snapshot, manifest = edge.snapshot, gateway.manifest
    config = snapshot.get(kinds.ENVOY_CONFIG, service_of(manifest.name), manifest.namespace)
    if config is None:
        return
    pods = _ready_pods(edge, "cilium")
    if not edge.cilium or edge.cilium.envoy:
        pods = [*_ready_pods(edge, "cilium-envoy"), *pods[:1]]  # Every agent skips the same configurations.
    for pod in pods:
        log = if_allowed(functools.partial(snapshot.cluster.log, pod, tail=_LINES))
        if log is None:
            snapshot.skip("Envoy's log", "these credentials may not read it")
            return
        if line := standing(log.splitlines(), config.key, config.last_written):
            yield _finding(f"{pod} says: {line.strip()[-400:]}", manifest.key)
            return


def _ready_pods(edge: LiveEdge, app: str) -> list[Manifest]:
    pods = edge.snapshot.all(kinds.POD, edge.cilium_namespace, labels=f"k8s-app={app}")
    return [pod for pod in pods if pod.holds("Ready")][:_MOST_PODS]


def standing(lines: Iterable[str], config: str, written: str) -> str | None:
    """Return the last complaint about this CiliumEnvoyConfig, as it was last `written`, that was not overcome."""
    last = None
    for line in lines:
        named, time = _GATEWAYS_RESOURCE.findall(line), _TIME.search(line)
        if not time or f"{time[1]}T{time[2]}Z" < written or (named and config not in named):
            continue
        if _COMPLAINT.search(line):
            last = line
        elif last and _LISTENER_TAKEN in line and named and "listener" in last.lower():
            last = None
    return last


def _finding(said: str, gateway: str) -> Finding:
    if "cannot bind" in said:
        fix = "Free the port on that node, or give Envoy the capability to bind it."
        return error(Code.ENVOY_CANNOT_BIND, f"Envoy cannot bind a port; {said}", fix, subject=gateway)
    fix = "Fix or remove the route, listener or Secret that it names."
    refuser = "Cilium's agent" if _SKIPPED in said else "Envoy"
    return error(Code.ENVOY_REJECTS_CONFIGURATION, f"{refuser} refuses a configuration; {said}", fix, subject=gateway)
