"""Cilium: the CRDs that it needs, its Helm values, and what must be ready before the rest."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

from .. import steps, versions
from ..config.fields import split_host_port
from ..config.load import Stack
from ..config.stack import Config
from ..objects import Json
from . import metadata, values
from .model import CiliumPlan, Release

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
KEEP_CAPABILITY_PATH = "envoy.securityContext.capabilities.keepCapNetBindService"
ROLL_OUT_PATHS = ("rollOutCiliumPods", "operator.rollOutPods", "envoy.rollOutPods")

_LEASE_RENEW_SECONDS = 5
_DEFAULT_QPS = 10


@dataclasses.dataclass(frozen=True)
class Requirement:
    """A Helm value that the edge cannot work without, whoever installs Cilium."""

    path: str
    value: Any
    config_key: str
    """Where the chart puts it in the ConfigMap `cilium-config`."""
    otherwise: str
    """What happens without it."""


GATEWAY_REQUIREMENTS = (
    Requirement("kubeProxyReplacement", True, "kube-proxy-replacement", "the Gateway controller never starts"),
    Requirement("l7Proxy", True, "enable-l7-proxy", "there is no Envoy"),
    Requirement("gatewayAPI.enabled", True, "enable-gateway-api", "the Gateway controller never starts"),
)


def requirements(config: Config) -> Iterator[Requirement]:
    exposition = config.exposition
    if not serves_gateways(config):
        return
    yield from GATEWAY_REQUIREMENTS
    yield Requirement("gatewayAPI.enableAlpn", True, "enable-gateway-api-alpn", "clients get no HTTP/2")
    yield Requirement(
        "gatewayAPI.hostNetwork.enabled",
        exposition.host_network,
        "gateway-api-hostnetwork-enabled",
        "nothing listens on the nodes" if exposition.host_network else "no Gateway gets a LoadBalancer Service",
    )
    if exposition.host_network and exposition.node_selector:
        yield Requirement(
            "gatewayAPI.hostNetwork.nodes.matchLabels",
            exposition.node_selector,
            "gateway-api-hostnetwork-nodelabelselector",
            "other nodes listen than those of exposition.nodeSelector",
        )
    if binds_low_ports(config):
        low_ports = "Envoy cannot bind a port below 1024"
        yield Requirement(KEEP_CAPABILITY_PATH, True, "envoy-keep-cap-netbindservice", low_ports)
    if exposition.pool:
        yield Requirement("enableLBIPAM", True, "enable-lb-ipam", "the pool gives out no address")
    if announces_l2(config):
        yield Requirement("l2announcements.enabled", True, "enable-l2-announcements", "nothing answers ARP")


def serves_gateways(config: Config) -> bool:
    return config.exposition.has_gateway and any(gateway.is_cilium for gateway in config.gateways.values())


def announces_l2(config: Config) -> bool:
    pool = config.exposition.pool
    return pool is not None and pool.announce == "l2"


def binds_low_ports(config: Config) -> bool:
    if not (serves_gateways(config) and config.exposition.host_network):
        return False
    ours = [gateway for gateway in config.gateways.values() if gateway.is_cilium]
    return any(g.ports.https < 1024 or (g.http != "closed" and g.ports.http < 1024) for g in ours)


def missing_capabilities(held: Sequence[str], *, low_ports: bool) -> list[str]:
    """What Envoy lacks in order to start, and to bind."""
    missing = [] if "NET_ADMIN" in held else ["NET_ADMIN"]
    if "SYS_ADMIN" not in held and not {"BPF", "PERFMON"} <= set(held):
        missing.append("SYS_ADMIN")
    if low_ports and BIND_CAPABILITY not in held:
        missing.append(BIND_CAPABILITY)
    return missing


def gateway_api_version(config: Config) -> str:
    needed = versions.GATEWAY_API_FOR_CILIUM
    series = versions.Version.parse(config.cilium.version).series
    return config.gateway_api.version or needed.get(series, needed[max(needed)])


def plan_cilium(stack: Stack) -> CiliumPlan:
    config = stack.config
    cilium = config.cilium
    crds = steps.InstallCrds(
        version=gateway_api_version(config),
        sha256=config.gateway_api.sha256,
        stack=metadata.stack_mark(stack.name)[metadata.STACK_LABEL],
    )
    release = Release(
        chart="cilium",
        version=cilium.version,
        name=cilium.release_name,
        namespace=cilium.namespace,
        values=values.merged(_our_values(stack), cilium.values),
        origin=values.origin(stack, "cilium"),
        mark_path="commonLabels",
        adopt=cilium.adopt,
    )
    ready = steps.AwaitCilium(
        namespace=cilium.namespace,
        prune=steps.PruneRelease(namespace=release.namespace, name=release.name) if cilium.install else None,
        gateway=serves_gateways(config),
        crds=tuple(_operator_crds(config)),
    )
    return CiliumPlan(
        crds=crds if config.gateway_api.install else None,
        release=release if cilium.install else None,
        keep=cilium.on_destroy == "keep",
        ready=ready,
    )


def _our_values(stack: Stack) -> Json:
    config = stack.config
    settings: list[tuple[str, Any]] = [
        ("commonLabels", metadata.stack_mark(stack.name)),
        ("kubeProxyReplacement", True),
        *_api_server(config.cluster.api_server),
        # Without these, a changed value alters the ConfigMap and restarts nothing.
        *((path, True) for path in ROLL_OUT_PATHS),
        # The operator looks for the CRDs once, when it starts.
        ("operator.podAnnotations", {"bordure/gateway-api": gateway_api_version(config)}),
        # A second replica would stay Pending on a single node.
        ("operator.replicas", 2 if len(config.cluster.nodes) > 1 else 1),
        ("envoy.enabled", config.cilium.envoy == "standalone"),
        ("gatewayAPI.enabled", False),
        *((need.path, need.value) for need in requirements(config)),
    ]
    if serves_gateways(config):
        settings.append(("gatewayAPI.gatewayClass.create", "true"))  # 1.19 refuses a boolean.
    if binds_low_ports(config):
        layout = config.cilium.envoy
        settings.append((CAPABILITIES_PATH[layout], [*DEFAULT_CAPABILITIES[layout], BIND_CAPABILITY]))
    if announces_l2(config):
        # Each announced Service renews a lease, on top of the agent's usual requests.
        qps = _DEFAULT_QPS + -(-len(config.gateways) // _LEASE_RENEW_SECONDS)
        settings.append(("k8sClientRateLimit", {"qps": qps, "burst": 2 * qps}))
    return values.nested(settings)


def _api_server(address: str) -> list[tuple[str, Any]]:
    if address == "auto":
        return [("k8sServiceHost", "auto")]
    host, port = split_host_port(address)
    return [("k8sServiceHost", host), ("k8sServicePort", port)]


def _operator_crds(config: Config) -> Iterator[str]:
    if serves_gateways(config):
        yield "ciliumenvoyconfigs.cilium.io"
        yield "ciliumgatewayclassconfigs.cilium.io"
    if config.exposition.pool:
        yield "ciliumloadbalancerippools.cilium.io"
    if announces_l2(config):
        yield "ciliuml2announcementpolicies.cilium.io"
