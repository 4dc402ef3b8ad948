"""The settings of Cilium that the edge depends on, as Helm values and as keys of the ConfigMap `cilium-config`."""

import contextlib
import ipaddress
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ...kube.fields import items_at
from ...kube.helm_values import value_at
from ...kube.objects import Json


class Setting(NamedTuple):
    path: str
    config_key: str
    otherwise: str = ""
    """What happens if the edge needs the setting and it is off, as part of a sentence."""


_NO_CONTROLLER = "the Gateway controller never starts"
KUBE_PROXY_REPLACEMENT = Setting("kubeProxyReplacement", "kube-proxy-replacement", _NO_CONTROLLER)
L7_PROXY = Setting("l7Proxy", "enable-l7-proxy", "there is no Envoy")
GATEWAY_API = Setting("gatewayAPI.enabled", "enable-gateway-api", _NO_CONTROLLER)
ALPN = Setting("gatewayAPI.enableAlpn", "enable-gateway-api-alpn", "clients get no HTTP/2")
HOST_NETWORK = Setting(
    "gatewayAPI.hostNetwork.enabled", "gateway-api-hostnetwork-enabled", "nothing listens on the nodes"
)
NODE_SELECTOR = Setting(
    "gatewayAPI.hostNetwork.nodes.matchLabels",
    "gateway-api-hostnetwork-nodelabelselector",
    "other nodes listen than those of exposition.nodeSelector",
)
KEEP_BIND_CAPABILITY = Setting(
    "envoy.securityContext.capabilities.keepCapNetBindService",
    "envoy-keep-cap-netbindservice",
    "Envoy cannot bind a port below 1024",
)
LB_IPAM = Setting("enableLBIPAM", "enable-lb-ipam", "the pool gives out no address")
L2_ANNOUNCEMENTS = Setting("l2announcements.enabled", "enable-l2-announcements", "nothing answers ARP")
TRAFFIC_POLICY = Setting("gatewayAPI.externalTrafficPolicy", "gateway-api-service-externaltrafficpolicy")
BGP = Setting("bgpControlPlane.enabled", "enable-bgp-control-plane", "nothing speaks BGP")
BGP_SECRETS = Setting("bgpControlPlane.secretsNamespace.name", "bgp-secrets-namespace")
FILTER_NODE_PORTS = Setting(
    "bpf.lbSourceRangeAllTypes", "bpf-lb-source-range-all-types", "any client gets past a Gateway's sourceRanges"
)
EXTERNAL_CLUSTER_IP = Setting("bpf.lbExternalClusterIP", "bpf-lb-external-clusterip")
TRUSTED_HOPS = Setting("gatewayAPI.xffNumTrustedHops", "gateway-api-xff-num-trusted-hops")
USE_REMOTE_ADDRESS = Setting("gatewayAPI.useRemoteAddress", "gateway-api-use-remote-address")
IPV6 = Setting("ipv6.enabled", "enable-ipv6")
PROXY_PROTOCOL = Setting("gatewayAPI.enableProxyProtocol", "enable-gateway-api-proxy-protocol")
POLICY_MODE = Setting("policyEnforcementMode", "enable-policy")
ALL = tuple(value for value in dict(vars()).values() if isinstance(value, Setting))

Needs = dict[Setting, Any]
"""Maps each setting to the value that it must have."""
FOR_ANY_GATEWAY: Needs = dict.fromkeys((KUBE_PROXY_REPLACEMENT, L7_PROXY, GATEWAY_API), True)
TO_SEE_CLIENTS = {TRUSTED_HOPS: "0", USE_REMOTE_ADDRESS: "true", PROXY_PROTOCOL: "false"}
"""The defaults by which Envoy sees a client's own address. With others, it believes the connection's other end."""

STANDALONE_ENVOY = "envoy.enabled"
CREATE_CLASS = "gatewayAPI.gatewayClass.create"
BIND_CAPABILITY = "NET_BIND_SERVICE"
CAPABILITIES_PATH = {
    "standalone": "envoy.securityContext.capabilities.envoy",
    "embedded": "securityContext.capabilities.ciliumAgent",
}
# A list in the values replaces the chart's, so these repeat its defaults.
DEFAULT_CAPABILITIES = {
    "standalone": ("NET_ADMIN", "SYS_ADMIN"),
    "embedded": (
        *("CHOWN", "KILL", "NET_ADMIN", "NET_RAW", "IPC_LOCK", "SYS_MODULE", "SYS_ADMIN"),
        *("SYS_RESOURCE", "DAC_OVERRIDE", "FOWNER", "SETGID", "SETUID", "SYSLOG"),
    ),
}
MOST_UNAVAILABLE_PATH = {
    "standalone": "envoy.updateStrategy.rollingUpdate.maxUnavailable",
    "embedded": "updateStrategy.rollingUpdate.maxUnavailable",
}
OPERATOR_REPLICAS = "operator.replicas"
POD_RANGES = "ipam.operator.clusterPoolIPv4PodCIDRList"
POD_RANGES_KEY = "cluster-pool-ipv4-cidr"
DEFAULT_POD_RANGE = ipaddress.IPv4Network("10.0.0.0/8")
ROLL_OUT_PATHS = ("rollOutCiliumPods", "operator.rollOutPods", "envoy.rollOutPods")
DRAIN_FLAG = "--drain-time-s"
_DEFAULT_DRAIN_SECONDS = 600
ENVOY_METRICS_PORT = "envoy.prometheus.port"
DEFAULT_ENVOY_METRICS_PORT = 9964
NODE_PORTS = (4240, 4244, 9234, 9879, 9963, DEFAULT_ENVOY_METRICS_PORT)
"""The ports of each node on which Cilium itself listens."""

RESTART_AGENTS = (
    *(need.path for need in (*FOR_ANY_GATEWAY, ALPN, HOST_NETWORK, NODE_SELECTOR, KEEP_BIND_CAPABILITY, LB_IPAM)),
    *(L2_ANNOUNCEMENTS.path, BGP.path, STANDALONE_ENVOY, "k8sServiceHost", "k8sServicePort", "k8sClientRateLimit"),
    *(BGP_SECRETS.path, FILTER_NODE_PORTS.path),
)
RESTART_STANDALONE_ENVOY = ("envoy", "commonLabels")
RESTART_NOTHING = ("updateStrategy", "envoy.updateStrategy")
RESTART_ONLY_OPERATOR = ("operator.podAnnotations", OPERATOR_REPLICAS, "operator.updateStrategy")


def layout(values: Json) -> str:
    """Return whether Envoy runs `embedded` in the agent, or `standalone`."""
    return "embedded" if value_at(values, STANDALONE_ENVOY) is False else "standalone"


def is_privileged(values: Json) -> bool:
    """Tell whether these Helm values make Envoy's container privileged."""
    prefix = "envoy." if layout(values) == "standalone" else ""
    return bool(value_at(values, f"{prefix}securityContext.privileged"))


def missing_capabilities(held: Sequence[str], *, low_ports: bool) -> list[str]:
    """Return the capabilities that Envoy lacks in order to start, and to bind its ports."""
    missing = [] if "NET_ADMIN" in held else ["NET_ADMIN"]
    if "SYS_ADMIN" not in held and not {"BPF", "PERFMON"} <= set(held):
        missing.append("SYS_ADMIN")
    if low_ports and BIND_CAPABILITY not in held:
        missing.append(BIND_CAPABILITY)
    return missing


def pod_ranges(values: Json) -> list[ipaddress.IPv4Network]:
    """Return the ranges that these Helm values give to pods. There are none if addresses come from elsewhere."""
    if value_at(values, "ipam.mode") not in (None, "cluster-pool") or is_chained(values):
        return []
    given = value_at(values, POD_RANGES) or [DEFAULT_POD_RANGE]
    with contextlib.suppress(TypeError, ValueError):
        texts = given.split() if isinstance(given, str) else given
        return [ipaddress.IPv4Network(text, strict=False) for text in texts]
    return []


def is_chained(values: Json) -> bool:
    """Tell whether Cilium is to run on top of another network plugin."""
    return value_at(values, "cni.chainingMode") not in (None, "none") or bool(value_at(values, "cni.chainingTarget"))


def drain_seconds(arguments: Iterable[object]) -> int:
    """Return the drain time of an Envoy that is started with these arguments."""
    given = re.findall(rf"{DRAIN_FLAG}[= ](\d+)", " ".join(map(str, arguments)))
    return max(map(int, given), default=_DEFAULT_DRAIN_SECONDS)


def drain_seconds_of_values(values: Json) -> int:
    """Return the drain time that these Helm values give. The agent passes no extra argument to an embedded Envoy."""
    return drain_seconds(items_at(values, "envoy", "extraArgs") if layout(values) == "standalone" else ())
