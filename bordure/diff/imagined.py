"""Gateways for input that has routes alone, as a team's files do."""

from ..objects import GATEWAY_GROUP, Json, Manifest
from ..routing import Verdicts, judge
from ..routing.requests import DEFAULT_PORTS
from ..routing.routes import HTTP_KINDS, ParentRef
from ..rules.subject import Subject

ASSUMPTION = (
    "The input has no Gateway. Each one that a route names is taken to admit it, "
    "over HTTPS unless the route names port 80 or a listener called http."
)


def with_imagined_gateways(side: Subject) -> Verdicts:
    """Unlike the one Gateway that `explain` assumes, these keep apart the routes of different parents."""
    objects = [manifest for manifest in side.objects if not manifest.is_route and manifest.kind != "GatewayClass"]
    gateways = {}
    for route in side.verdicts.cilium_routes:
        if route.kind in HTTP_KINDS:
            parents = [parent for parent in route.parents if parent.owner]
            gateways.update({parent.key: _gateway(parent) for parent in parents})
            references = [{"namespace": p.namespace, "name": p.name, "sectionName": _scheme(p)} for p in parents]
            spec = {**route.manifest.spec, "parentRefs": references}
            objects.append(Manifest({**route.manifest.body, "spec": spec}, route.manifest.origin))
    return judge([*objects, *gateways.values()], cilium=side.cilium)


def _scheme(parent: ParentRef) -> str:
    is_plain = parent.port == DEFAULT_PORTS["http"] or (parent.section or "").rpartition("-")[2] == "http"
    return "http" if is_plain else "https"


def _gateway(parent: ParentRef) -> Manifest:
    listeners: dict[str, Json] = {
        scheme: {
            "name": scheme,
            "port": port,
            "protocol": scheme.upper(),
            "allowedRoutes": {"namespaces": {"from": "All"}},
        }
        for scheme, port in DEFAULT_PORTS.items()
    }
    listeners["https"]["tls"] = {"certificateRefs": [{"name": "imagined"}]}
    # With this annotation the Secret counts as on its way, whichever others the input declares.
    annotations = {"cert-manager.io/issuer": "imagined"}
    return Manifest(
        {
            "apiVersion": f"{GATEWAY_GROUP}/v1",
            "kind": "Gateway",
            "metadata": {"namespace": parent.namespace, "name": parent.name, "annotations": annotations},
            "spec": {"gatewayClassName": "cilium", "listeners": list(listeners.values())},
        }
    )
