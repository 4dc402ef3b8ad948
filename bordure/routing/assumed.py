"""A Gateway for input that has routes alone, as a team's files do."""

from ..objects import GATEWAY_GROUP, Json, Manifest
from .requests import DEFAULT_PORTS, Request
from .routes import HTTP_KINDS, Route
from .verdicts import Verdicts

ASSUMPTION = "The input has no Gateway, so its routes are taken to share one listener for this URL."

_NAME = "assumed"


def with_assumed_gateway(verdicts: Verdicts, request: Request) -> list[Manifest]:
    """The routes that may serve the request, attached to one Gateway of Cilium's that admits them all."""
    routes = [route for route in verdicts.cilium_routes if _may_serve(route, request)]
    listener: Json = {
        "name": _NAME,
        "port": request.port,
        "protocol": request.scheme.upper(),
        "allowedRoutes": {"namespaces": {"from": "All"}},
    }
    if request.scheme == "https":
        listener["tls"] = {"certificateRefs": [{"name": _NAME}]}
    gateway = {
        "apiVersion": f"{GATEWAY_GROUP}/v1",
        "kind": "Gateway",
        "metadata": {"namespace": _NAME, "name": _NAME},
        "spec": {"gatewayClassName": "cilium", "listeners": [listener]},
    }
    manifests = [Manifest(gateway)]
    for route in routes:
        spec = {**route.manifest.spec, "parentRefs": [{"namespace": _NAME, "name": _NAME}]}
        manifests.append(Manifest({**route.manifest.body, "spec": spec}, route.manifest.origin))
    return manifests


def _may_serve(route: Route, request: Request) -> bool:
    """A listener named `http` or `https` is taken at its word."""
    other_schemes = DEFAULT_PORTS.keys() - {request.scheme}
    parents = [parent for parent in route.parents if request.gateway in (None, parent.key)]
    fitting = [parent for parent in parents if parent.section not in other_schemes]
    return route.kind in HTTP_KINDS and any(parent.port in (None, request.port) for parent in fitting)
