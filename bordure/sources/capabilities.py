"""The API versions that a chart is told the cluster serves."""

import re
from collections.abc import Iterable
from typing import Any

from ..kube.fields import at, items_at, text_at
from ..kube.objects import GATEWAY_GROUP
from ..kube.version import Version

KUBERNETES = "1.34.0"

# Helm knows the built-in groups, but not their kinds. Many charts refuse to render without Prometheus's.
_ALWAYS = {
    "apps/v1": "Deployment DaemonSet StatefulSet",
    "autoscaling/v2": "HorizontalPodAutoscaler",
    "networking.k8s.io/v1": "Ingress IngressClass NetworkPolicy",
    "policy/v1": "PodDisruptionBudget",
    "monitoring.coreos.com/v1": "PodMonitor PrometheusRule ServiceMonitor",
    f"{GATEWAY_GROUP}/v1": "Gateway GatewayClass GRPCRoute HTTPRoute",
    f"{GATEWAY_GROUP}/v1beta1": "Gateway GatewayClass HTTPRoute ReferenceGrant",
}
_IN_V1_SINCE = {
    "BackendTLSPolicy": (1, 4),
    **dict.fromkeys(("ListenerSet", "ReferenceGrant", "TLSRoute"), (1, 5)),
    **dict.fromkeys(("TCPRoute", "UDPRoute"), (1, 6)),
}


def api_versions(documents: Iterable[Any], gateway_api: Version) -> list[str]:
    """Return the kinds of this Gateway API, and those that the documents use or define, with their API versions."""
    served = {(api, kind) for api, kinds in _ALWAYS.items() for kind in kinds.split()}
    for kind, since in _IN_V1_SINCE.items():
        if gateway_api.series >= since or kind.endswith("Route"):
            served.add((f"{GATEWAY_GROUP}/{'v1' if gateway_api.series >= since else 'v1alpha2'}", kind))
    for data in documents:
        used = [(text_at(data, "apiVersion"), text_at(data, "kind"))]
        if at(data, "kind") == "CustomResourceDefinition":
            group, kind = text_at(data, "spec", "group"), text_at(data, "spec", "names", "kind")
            used += (
                (f"{group}/{at(own, 'name')}", kind) for own in items_at(data, "spec", "versions") if at(own, "served")
            )
        served.update(pair for pair in used if not pair[0].startswith(GATEWAY_GROUP))
    names = {name for api, kind in served for name in (api, f"{api}/{kind}")}
    return sorted(name for name in names if re.fullmatch(r"[\w./-]{1,200}", name))
