"""What a stack's config asks of Cilium: its settings, its Helm values and its CRDs."""

import itertools
from collections.abc import Iterator
from typing import Any

from ...config.fields import split_host_port
from ...config.platform import GatewayConfig
from ...config.stack import EdgeConfig
from ...findings import NOWHERE
from ...kube import helm_values
from ...kube.objects import Json
from ...kube.version import Version
from . import installation, settings, versions
from .traits import is_cilium

_LEASE_RENEW_SECONDS = 5
_DEFAULT_QPS = 10
_CHARTS_NAMESPACE = "kube-system"
"""The namespace in which the chart has the agents look for a BGP password, wherever it is installed."""


def requirements(config: EdgeConfig) -> settings.Needs:
    """Return the settings without which the edge cannot work, whoever installs Cilium."""
    exposition = config.exposition
    if not serves_gateways(config):
        return {}
    on_nodes = settings.HOST_NETWORK
    if not exposition.host_network:
        on_nodes = on_nodes._replace(otherwise="no Gateway gets a LoadBalancer Service")
    where_used = {
        settings.NODE_SELECTOR: exposition.host_network and exposition.node_selector.match_labels,
        settings.KEEP_BIND_CAPABILITY: binds_low_ports(config),
        settings.LB_IPAM: exposition.pool is not None,
        settings.L2_ANNOUNCEMENTS: announces_l2(config),
        settings.BGP: exposition.pool is not None and exposition.pool.announce == "bgp",
        settings.FILTER_NODE_PORTS: bool(needing_filter(config)),
    }
    always = settings.FOR_ANY_GATEWAY | {settings.ALPN: True, on_nodes: exposition.host_network}
    return always | {setting: value for setting, value in where_used.items() if value}


def serves_gateways(config: EdgeConfig) -> bool:
    return config.exposition.has_gateway and bool(_gateways(config))


def _gateways(config: EdgeConfig) -> dict[str, GatewayConfig]:
    return {name: gateway for name, gateway in config.gateways.items() if is_cilium(config.controller(name))}


def declared_setup(config: EdgeConfig) -> installation.CiliumSetup:
    """Return how Cilium is set up as far as `cilium.values` tell, whoever installs it."""
    return installation.from_values(config.cilium.values, lambda _: NOWHERE)


def is_pooled(config: EdgeConfig, gateway: GatewayConfig) -> bool:
    """Tell whether the Gateway's address comes from the stack's pool, so that clients reach it with no node port."""
    service = gateway.service
    return bool(config.exposition.pool and service.type == "LoadBalancer" and not service.load_balancer_class)


def needing_filter(config: EdgeConfig) -> list[str]:
    """Name the Gateways with `sourceRanges` that have another way in than their address, which cannot be closed."""
    names = []
    for name, gateway in _gateways(config).items():
        if gateway.service.source_ranges and not config.exposition.host_network:
            has_open_cluster_ip = declared_setup(config).is_on(settings.EXTERNAL_CLUSTER_IP)
            if has_open_cluster_ip or not is_pooled(config, gateway):
                names.append(name)
    return names


def announces_l2(config: EdgeConfig) -> bool:
    pool = config.exposition.pool
    return pool is not None and pool.announce == "l2"


def binds_low_ports(config: EdgeConfig) -> bool:
    if not (serves_gateways(config) and config.exposition.host_network):
        return False
    hosts = list(itertools.chain.from_iterable(team.hosts for team in config.teams.values()))
    has_http = any(host.http or host.tls == "none" for host in hosts)
    ports = [host.port for host in hosts]
    for gateway in _gateways(config).values():
        ports += (gateway.ports.https, gateway.ports.http if has_http or gateway.http != "closed" else None)
    return any(port and port < 1024 for port in ports)


def gateway_api_version(config: EdgeConfig) -> str:
    return config.gateway_api.version or versions.minor(Version.parse(config.cilium.version)).gateway_api


def values(config: EdgeConfig, labels: dict[str, str]) -> Json:
    """Return the Helm values of the stack's release. The user's own win over those that bordure sets."""
    ours: list[tuple[str, Any]] = [
        ("commonLabels", labels),
        ("kubeProxyReplacement", True),
        *_api_server(config.cluster.api_server),
        # Without these, a changed value alters the ConfigMap and restarts nothing.
        *((path, True) for path in settings.ROLL_OUT_PATHS),
        # The operator looks for the CRDs once, when it starts.
        ("operator.podAnnotations", {"bordure/gateway-api": gateway_api_version(config)}),
        # No route changes without an operator, so a second one stands by on another node.
        (settings.OPERATOR_REPLICAS, 2),
        # Each holds ports of its node, so with no node to spare a new one can start only after an old one has gone.
        ("operator.updateStrategy.rollingUpdate.maxUnavailable", "100%"),
        (settings.STANDALONE_ENVOY, config.cilium.envoy == "standalone"),
        (settings.GATEWAY_API.path, False),
        *((setting.path, value) for setting, value in requirements(config).items()),
    ]
    if serves_gateways(config):
        ours.append((settings.CREATE_CLASS, "true"))  # 1.19 refuses a boolean.
        ours += ((path, 1) for path in settings.MOST_UNAVAILABLE_PATH.values())  # The chart restarts two at once.
    if config.cilium.pod_cidr:
        ours.append((settings.POD_RANGES, [config.cilium.pod_cidr]))
    if binds_low_ports(config):
        layout = config.cilium.envoy
        held = [*settings.DEFAULT_CAPABILITIES[layout], settings.BIND_CAPABILITY]
        ours.append((settings.CAPABILITIES_PATH[layout], held))
    if announces_l2(config):
        # Each announced Service renews a lease, on top of the agent's usual requests.
        qps = _DEFAULT_QPS + -(-len(config.gateways) // _LEASE_RENEW_SECONDS)
        ours.append(("k8sClientRateLimit", {"qps": qps, "burst": 2 * qps}))
    bgp = config.exposition.pool and config.exposition.pool.bgp
    if bgp and bgp.password_secret and config.cilium.namespace != _CHARTS_NAMESPACE:
        ours.append((settings.BGP_SECRETS.path, config.cilium.namespace))
    return helm_values.merged(helm_values.nested(ours), config.cilium.values)


def _api_server(address: str) -> list[tuple[str, Any]]:
    if address == "auto":
        return [("k8sServiceHost", "auto")]
    host, port = split_host_port(address)
    return [("k8sServiceHost", host), ("k8sServicePort", port)]


def operator_crds(config: EdgeConfig) -> Iterator[str]:
    """Yield the CRDs that Cilium's operator must have made before the stack can write its objects."""
    if serves_gateways(config):
        yield "ciliumenvoyconfigs.cilium.io"
        yield "ciliumgatewayclassconfigs.cilium.io"
    if config.exposition.pool:
        yield "ciliumloadbalancerippools.cilium.io"
    if announces_l2(config):
        yield "ciliuml2announcementpolicies.cilium.io"
    if config.exposition.pool and config.exposition.pool.bgp:
        yield from (f"ciliumbgp{name}.cilium.io" for name in ("clusterconfigs", "peerconfigs", "advertisements"))
