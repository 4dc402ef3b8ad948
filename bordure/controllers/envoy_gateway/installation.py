"""The names and versions of Envoy Gateway, and how an installation is read."""

import re

from ...kube.fields import items_at
from ...kube.objects import Kind, Manifest
from ...kube.version import PATTERN, Version

KEY = "envoyGateway"
"""Its section in a stack's config, and the value of a Gateway's `controller`."""
CHART = "envoy-gateway"
CHART_CRDS = r"charts/crds/crds/generated/[^/]*\.yaml"
"""The pattern of the chart's files that hold its own CRDs."""
CONTROLLER_NAME = "gateway.envoyproxy.io/gatewayclass-controller"
ASSUMED_CLASS = "bordure-envoy-gateway"
"""The class of a Gateway that is known only from a contract."""
NAMESPACE = "envoy-gateway-system"
DEPLOYMENT = "envoy-gateway"
LABELS = "control-plane=envoy-gateway"
CONFIG_MAP, CONFIG_KEY = "envoy-gateway-config", "envoy-gateway.yaml"

VERSION = "v1.9.1"
"""The version that plain files are checked against."""
MINORS = ((1, 9), (1, 10))
GATEWAY_API = Version(1, 6, 0)
"""The oldest Gateway API on which every supported minor runs."""

GROUP = "gateway.envoyproxy.io"
SECURITY_POLICY, CLIENT_POLICY, BACKEND_POLICY, EXTENSION_POLICY, ROUTE_FILTER, PROXY = (
    Kind(f"{GROUP}/v1alpha1", name)
    for name in (
        "SecurityPolicy",
        "ClientTrafficPolicy",
        "BackendTrafficPolicy",
        "EnvoyExtensionPolicy",
        "HTTPRouteFilter",
        "EnvoyProxy",
    )
)
POLICIES = (SECURITY_POLICY, CLIENT_POLICY, BACKEND_POLICY, EXTENSION_POLICY)
GUARDING = (SECURITY_POLICY, EXTENSION_POLICY)
"""The policies for routes that may keep a request from its backend."""
OF_ROUTING = (*POLICIES, ROUTE_FILTER)
"""The kinds that have a say in the answer to a request."""

PROXY_PREFIX = "bordure-"
"""A Gateway's Envoys and their Service are named so, before the Gateway's name."""
METRICS_PORT, METRICS_PATH = 19001, "stats/prometheus"
BACKEND_NAMES = {r"service/([^/]+)/([^/]+)/(\d+)/.*": r"\1/\2:\3", r"(?:http|grpc)route/([^/]+/[^/]+)/rule/.*": r"\1"}
"""Envoy's names for a backend, or for a rule that has its own, and how bordure spells them."""
OWNER = f"{GROUP}/owning-gateway"
"""The start of the labels by which an Envoy names its Gateway."""


def version_of(deployment: Manifest) -> Version | None:
    """Return the version in the tag of the controller's image, if it has one."""
    images = (str(entry.get("image")) for entry in items_at(deployment.spec, "template", "spec", "containers"))
    tagged = re.search(rf":({PATTERN})(@|$)", next(images, ""))
    return Version.parse(tagged[1]) if tagged else None
