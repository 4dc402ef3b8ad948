"""Reads a cluster, and suggests the platform's sections of a stack that suits it."""

from typing import NamedTuple

from ..cluster import lookup
from ..cluster.api import ApiClient
from ..cluster.snapshot import Snapshot
from ..controllers.cilium import distributions, installation, settings, versions
from ..controllers.cilium.health import network
from ..controllers.envoy_gateway import install
from ..controllers.envoy_gateway import installation as envoy_gateway
from ..controllers.envoy_gateway.health.diagnose import controllers
from ..controllers.envoy_gateway.health.preflight import read_config
from ..diagnosis import prerequisites
from ..health import cert_manager
from ..kube import helm_values, kinds
from ..kube.objects import Json
from ..kube.version import Version
from ..plan.metadata import without_empty


class Survey(NamedTuple):
    distribution: str
    sections: Json


def survey(cluster: ApiClient) -> Survey:
    """Return the sections that suit the cluster. They leave whatever runs already to its owner."""
    snapshot = Snapshot(cluster)
    distribution = distributions.of(cluster.list(kinds.NODE))
    agent = next(iter(network.cilium_agents(snapshot)), None)
    running = lookup.read_cilium(cluster, agent.namespace) if agent else None
    version = running.version if running and running.version else Version.parse(versions.CILIUM)
    other = _envoy_gateway(snapshot)
    if other and not agent:  # The cluster has a network of its own, which Cilium must not replace.
        platform = without_empty(gatewayApi=_gateway_api(cluster, version), **other, tls=_tls(cluster))
        return Survey(distribution.name, {"cluster": {"context": cluster.context}, **platform})
    sections: Json = {"cluster": {"context": cluster.context}, "cilium": {"version": str(version)}}
    if agent:
        namespace = None if agent.namespace == "kube-system" else agent.namespace
        sections["cilium"] |= without_empty(install=False, namespace=namespace)
    else:
        sections["cilium"] |= _new_cilium(snapshot, distribution)
        sections["cluster"] |= {} if network.cluster_info(snapshot) else {"apiServer": network.api_server(snapshot)}
    sections |= without_empty(
        gatewayApi=_gateway_api(cluster, version), exposition=_exposition(running, distribution), tls=_tls(cluster)
    )
    if other and running and running.is_on(settings.GATEWAY_API):  # Both serve Gateways, and Cilium is the default.
        del other["gateways"]
    elif other:
        sections.pop("exposition", None)
    return Survey(distribution.name, sections | other)


def _envoy_gateway(snapshot: Snapshot) -> Json:
    """Return the sections for an Envoy Gateway that runs, with a Gateway of its own."""
    if (found := next(iter(controllers(snapshot)), None)) is None:
        return {}
    version, config = envoy_gateway.version_of(found), read_config(snapshot, found.namespace)
    mode = (f"{install.CONFIG_PATH}.{install.MODE_PATH}", helm_values.value_at(config, install.MODE_PATH))
    section = without_empty(
        version=f"v{version}" if version else envoy_gateway.VERSION,
        install=False,
        namespace=None if found.namespace == envoy_gateway.NAMESPACE else found.namespace,
        values=helm_values.nested([mode]) if install.runs_beside_gateway(config) else None,
    )
    return {envoy_gateway.KEY: section, "gateways": {"shared": {"controller": envoy_gateway.KEY}}}


def _new_cilium(snapshot: Snapshot, distribution: distributions.Distribution) -> Json:
    # On a single node, the second operator would stay Pending.
    replicas = {settings.OPERATOR_REPLICAS: 1} if len(snapshot.all(kinds.NODE)) == 1 else {}
    values = helm_values.nested({**distribution.values, **replicas}.items())
    return without_empty(podCidr=settings.pod_ranges(values) and network.free_pod_range(snapshot), values=values)


def _gateway_api(cluster: ApiClient, cilium: Version) -> Json:
    found, needed = lookup.read_gateway_api(cluster), Version.parse(versions.minor(cilium).gateway_api)
    version = found.version or needed
    if not (prerequisites.crd_owner(found) or found.experimental or version > needed):
        return {}
    return {"install": False} | ({"version": f"v{version}"} if version > needed else {})


def _exposition(running: installation.CiliumSetup | None, distribution: distributions.Distribution) -> Json:
    """Return the exposition. A Cilium that serves Gateways keeps its mode, since hostNetwork is cluster-wide."""
    if running and running.is_on(settings.GATEWAY_API):
        return without_empty(nodeSelector=running.node_selector) if running.host_network else {"via": "loadBalancer"}
    return {"via": "loadBalancer"} if distribution is distributions.EKS else {}


def _tls(cluster: ApiClient) -> Json:
    if (controller := cert_manager.controller(cluster)) is None:
        return {}
    return {"certManager": {"install": False, "namespace": cert_manager.secrets_namespace(cluster, controller)}}
