"""Checks that what the cluster already runs will carry the edge, and if not, says exactly what to change."""

import dataclasses
from collections.abc import Iterator

from ..cluster import lookup
from ..cluster.api import ApiClient
from ..cluster.snapshot import Snapshot
from ..controllers.cilium import distributions, installation, versions
from ..controllers.cilium.health import network, preflight, running
from ..controllers.cilium.install import serves_gateways
from ..controllers.envoy_gateway.health import preflight as envoy_gateway
from ..controllers.envoy_gateway.installation import GATEWAY_API
from ..findings import Code, Finding, Severity, error
from ..health import cert_manager, cluster_dns, nodes
from ..kube import kinds
from ..kube.objects import GATEWAY_GROUP
from ..kube.version import Version
from ..plan.metadata import STACK_LABEL
from ..plan.model import Plan


def check(cluster: ApiClient, plan: Plan) -> Iterator[Finding]:
    snapshot = Snapshot(cluster)
    yield from _kubernetes(cluster, plan)
    yield from network.check(snapshot, plan)
    yield from nodes.check(snapshot, plan)
    yield from preflight.check(snapshot, plan) if plan.config.has_cilium else ()
    yield from envoy_gateway.check(snapshot, plan)
    if not plan.config.has_cilium or network.cilium_agents(snapshot):  # Before the pods have a network, no DNS can run.
        yield from (dataclasses.replace(found, severity=Severity.WARNING) for found in cluster_dns.check(snapshot))
    yield from _shared_namespaces(cluster, plan)
    yield from _monitoring(cluster, plan)
    gateway_api = lookup.read_gateway_api(cluster)
    if plan.cilium.crds:
        yield from _crds_to_replace(plan, gateway_api)
    elif plan.gateways:
        yield from _crds_as_they_are(cluster, plan, gateway_api)
    if plan.issuers and not plan.issuers.release:
        yield from cert_manager.unsuitable(cluster, plan)


def crd_owner(found: installation.GatewayApiSetup) -> str | None:
    """Return who else applies the Gateway API's CRDs again and again, if anyone does."""
    for crd in (crd for crd in found.crds.values() if STACK_LABEL not in crd.labels):
        release = crd.annotations.get("meta.helm.sh/release-name")
        if owner := distributions.manager(crd) or (release and f"the Helm release {release}"):
            return owner
    return None


def _kubernetes(cluster: ApiClient, plan: Plan) -> Iterator[Finding]:
    if not (plan.cilium.crds or plan.teams):
        return
    needed = versions.oldest_kubernetes(Version.parse(plan.gateway_api) if plan.cilium.crds else Version(0, 0, 0))
    if (found := cluster.version()) < needed:
        message = f"the cluster runs Kubernetes {found}, and this stack needs {versions.short(needed)} or later"
        yield error(Code.KUBERNETES_OUTDATED, message, "Upgrade the cluster.", plan.stack.place("cluster", "context"))


def _shared_namespaces(cluster: ApiClient, plan: Plan) -> Iterator[Finding]:
    made = {namespace.name for namespace in plan.namespaces} | {release.namespace for release in plan.releases}
    for index, share in enumerate(plan.config.shares):
        if (name := share.service.partition("/")[0]) not in made and not cluster.get(kinds.NAMESPACE, name):
            message, place = f"the namespace {name} does not exist", plan.stack.place("shares", index, "service")
            yield error(Code.BACKEND_MISSING, message, "Correct the name, or make it first.", place, share.service)


def _monitoring(cluster: ApiClient, plan: Plan) -> Iterator[Finding]:
    if (config := plan.config.monitoring) is None:
        return
    place = plan.stack.place("monitoring")
    for kind in (kind for kind in (kinds.POD_MONITOR, kinds.PROMETHEUS_RULE) if not cluster.serves(kind)):
        fix = "Install the Prometheus Operator, or at least its CRDs. Until then, leave monitoring out."
        yield running.crd_missing(f"{kind.kind.lower()}s.{kind.group}", fix, place)
    made = {manifest.name for manifest in plan.objects if manifest.api_kind == kinds.NAMESPACE}
    if config.namespace not in made and not cluster.get(kinds.NAMESPACE, config.namespace):
        message, fix = f"the namespace {config.namespace} does not exist", "Correct the name, or make it first."
        yield error(Code.MONITORING_IMPOSSIBLE, message, fix, plan.stack.place("monitoring", "namespace"))


def _crds_to_replace(plan: Plan, found: installation.GatewayApiSetup) -> Iterator[Finding]:
    place = plan.stack.place("gatewayApi")
    leave = "Set gatewayApi.install to false, and its version to the cluster's."
    is_standard = plan.config.gateway_api.channel == "standard"
    ours = plan.config.gateway_api.sha256 or versions.GATEWAY_API_SHA256[plan.gateway_api]
    if found.version and found.version > Version.parse(plan.gateway_api):
        message = f"the cluster has the Gateway API v{found.version}; going back to {plan.gateway_api} can lose objects"
        if found.mismatch(plan.cilium_version):
            leave = f"Use a later Cilium: {plan.cilium_version} cannot run on them. Going back takes a rebuilt cluster."
        yield error(Code.CRD_DOWNGRADE, message, leave, place)
    elif experimental := [plural for plural in found.experimental if plural in ours and is_standard]:
        message = f"the cluster has experimental CRDs ({', '.join(experimental)}); the standard ones would drop fields"
        leave = f"Set gatewayApi.channel to experimental. Or: {leave}"
        yield error(Code.CRD_DOWNGRADE, message, leave, place)
    elif owner := crd_owner(found):
        message = f"the Gateway API's CRDs belong to {owner}, whose next apply would undo ours or be refused"
        if found.mismatch(plan.cilium_version):
            leave = f"Have their owner bring them to {plan.gateway_api}, and set gatewayApi.install to false."
        yield error(Code.CRD_NOT_OURS, message, leave, plan.stack.place("gatewayApi", "install"))


def _crds_as_they_are(cluster: ApiClient, plan: Plan, found: installation.GatewayApiSetup) -> Iterator[Finding]:
    place = plan.stack.place("gatewayApi", "install")
    install = f"Have the standard CRDs of {plan.gateway_api} applied, or let bordure install them."
    if plan.config.gateway_api.channel == "experimental":
        install = install.replace("standard", "experimental")
        if "httproutes" not in found.experimental:
            yield running.crd_missing("of HTTPRoute from the experimental channel", install, place)
    if plan.envoy_gateway and found.version and found.version < GATEWAY_API:
        message = f"Envoy Gateway needs the Gateway API v{GATEWAY_API} or later, and the cluster has v{found.version}"
        yield error(Code.CONTROLLERS_CLASH, message, install, place)
    problems = list(running.crd_problems(found, plan.cilium_version, install, place)) if plan.config.has_cilium else []
    if problems and (serves_gateways(plan.config) or found.missing(plan.cilium_version)):
        yield from problems
        return
    for kind in sorted({manifest.api_kind for manifest in plan.objects if manifest.group == GATEWAY_GROUP}):
        if not cluster.serves(kind):
            yield running.crd_missing(f"of {kind.kind} {kind.api_version}", install, place)
