"""What a stack's config asks of Envoy Gateway: its Helm values, and where each Gateway's Envoys run."""

from ...config.platform import EnvoyGatewayConfig
from ...config.stack import EdgeConfig
from ...kube import helm_values
from ...kube.fields import mapping_at
from ...kube.objects import Json
from . import installation

CONFIG_PATH = "config.envoyGateway"
NAME_PATH = "gateway.controllerName"
MODE_PATH = "provider.kubernetes.deploy.type"
"""The path of the controller's setting that can move each Gateway's Envoys into the Gateway's own namespace."""
OWN_CRDS_PATH = "crds.enabled"


def values(settings: EnvoyGatewayConfig, labels: dict[str, str], gateway_api: str) -> Json:
    """Return the Helm values of the stack's release. The user's own win over those that bordure sets."""
    ours = [
        ("commonLabels", labels),
        # The chart would bring a second copy of the Gateway API, and Helm never upgrades a CRD.
        (OWN_CRDS_PATH, False),
        # The controller looks for the CRDs once, when it starts.
        ("deployment.pod.annotations", {"bordure/gateway-api": gateway_api}),
        # Without a controller no route changes and no Envoy starts, so a second one stands by.
        ("deployment.replicas", 2),
    ]
    return helm_values.merged(helm_values.nested(ours), settings.values)


def config_of(settings: EnvoyGatewayConfig) -> Json:
    """Return the controller's own configuration, as far as the Helm values give it."""
    return mapping_at(settings.values, *CONFIG_PATH.split("."))


def runs_beside_gateway(config: Json) -> bool:
    return bool(helm_values.value_at(config, MODE_PATH) == "GatewayNamespace")


def proxy(config: EdgeConfig, gateway: str) -> str | None:
    """Return the NAMESPACE/NAME of a Gateway's Envoys and of their Service, or None if it has another controller."""
    if not config.controller(gateway).has_policies:
        return None
    settings = config.envoy_gateway
    namespace = settings.namespace if settings else installation.NAMESPACE
    if settings and runs_beside_gateway(config_of(settings)):
        namespace = config.gateways[gateway].namespace
    return f"{namespace}/{installation.PROXY_PREFIX}{gateway}"
