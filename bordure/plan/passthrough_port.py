"""Keeps a Gateway's only passthrough port from becoming empty.

Where that port has an Envoy listener to itself, Cilium leaves out each TLSRoute whose Service is missing, and Envoy
refuses a listener with nothing left. So the platform passes one name of its own through, to a Service with no pods.
"""

import dataclasses
from collections.abc import Sequence

from ..config.load import Stack
from ..findings import KeyPath, Place
from ..kube import hostnames
from ..kube.objects import GATEWAY_GROUP, Manifest
from . import metadata
from .contract import TeamListener
from .model import GatewayPlan
from .policy_gateway import tls_route_version

_HOST = "placeholder.bordure.invalid"


def with_placeholder(stack: Stack, plan: GatewayPlan) -> GatewayPlan:
    gateway, version = plan.gateway, tls_route_version(stack)
    settings, port = stack.config.gateways[gateway.name], _lone_port(plan.proof.listeners)
    if not (port and version and stack.config.controller(gateway.name).can_stall and settings.http == "closed"):
        return plan
    place, labels = stack.place("gateways", gateway.name), metadata.stack_mark(stack.name)
    listener = {"name": _HOST, "hostname": _HOST, "protocol": "TLS", "port": port, "tls": {"mode": "Passthrough"}}
    listeners = [*gateway.spec.get("listeners", ()), listener]

    def origin(path: KeyPath) -> Place:
        return place if tuple(path[:3]) == ("spec", "listeners", len(listeners) - 1) else gateway.origin(path)

    key = f"{gateway.namespace}/placeholder-{metadata.digest(gateway.name)}"
    service = metadata.make("v1", "Service", key, place, labels, spec={"ports": [{"port": port}]})
    spec = {
        "parentRefs": [{"name": gateway.name, "sectionName": _HOST}],
        "hostnames": [_HOST],
        "rules": [{"backendRefs": [{"name": service.name, "port": port}]}],
    }
    route = metadata.make(f"{GATEWAY_GROUP}/{version}", "TLSRoute", key, place, labels, spec=spec)
    widened = Manifest(gateway.body | {"spec": gateway.spec | {"listeners": listeners}}, origin)
    return dataclasses.replace(plan, gateway=widened, placeholder=(service, route))


def _lone_port(listeners: Sequence[TeamListener]) -> int | None:
    """Return the passthrough port, if it is the only one and Cilium would keep it apart from HTTPS."""
    secure, passing, plain = (
        [entry for entry in listeners if entry.protocol == name] for name in ("HTTPS", "TLS", "HTTP")
    )
    ports, secure_ports = {listener.port for listener in passing}, {listener.port for listener in secure}
    if plain or len(ports) != 1 or ports <= secure_ports:
        return None
    overlaps = any(hostnames.overlap(passed.host, ended.host) for passed in passing for ended in secure)
    return min(ports) if overlaps or len(secure_ports) > 1 else None
