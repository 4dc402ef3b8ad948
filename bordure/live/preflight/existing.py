"""Whether what the cluster already runs will carry the edge, and if not, exactly what to change."""

from collections.abc import Iterator
from typing import Any

import yaml

from ... import versions
from ...findings import Finding, error, warning
from ...objects import GATEWAY_GROUP, Json
from ...plan import cilium, issuers
from ...plan.model import Plan
from ...rules import stack_versions
from ...versions import Version
from .. import installation, kinds
from ..cluster import Cluster, Kind


def check(cluster: Cluster, plan: Plan) -> Iterator[Finding]:
    if not plan.config.cilium.install:
        yield from _cilium(cluster, plan)
    gateway_api = installation.read_gateway_api(cluster)
    if plan.cilium.crds:
        yield from _crds_to_replace(plan, gateway_api)
    elif plan.gateways:
        yield from _crds_as_they_are(cluster, plan, gateway_api)
    if plan.issuers and not plan.issuers.release:
        yield from _cert_manager(cluster, plan)


def _cilium(cluster: Cluster, plan: Plan) -> Iterator[Finding]:
    settings, place = plan.config.cilium, plan.stack.place("cilium", "install")
    found = installation.read_cilium(cluster, settings.namespace)
    if found is None:
        elsewhere = cluster.list(kinds.DAEMON_SET, labels=installation.AGENT_LABELS, only_metadata=True)
        fix = (
            f"Set cilium.namespace to {elsewhere[0]['metadata']['namespace']}."
            if elsewhere
            else "Let bordure install it."
        )
        yield error("cilium-missing", f"Cilium does not run in the namespace {settings.namespace}", fix, place)
        return
    if found.version and found.version != plan.cilium_version:
        message = f"the cluster runs Cilium {found.version}, and the stack was checked against {settings.version}"
        report = warning if found.version.series == plan.cilium_version.series else error
        yield report(
            "cilium-version-differs", message, f'Write "{found.version}".', plan.stack.place("cilium", "version")
        )
    unmet = [need for need in cilium.requirements(plan.config) if not found.meets(need)]
    missing: dict[str, Any] = {need.path: need.value for need in unmet}
    if cilium.binds_low_ports(plan.config):
        missing |= found.missing_capabilities(low_ports=True)
    if missing:
        # Without these, the upgrade would change the ConfigMap and restart nothing.
        missing |= dict.fromkeys(cilium.ROLL_OUT_PATHS, True)
        effects = "; ".join(dict.fromkeys(need.otherwise for need in unmet)) or "Envoy cannot bind a port below 1024"
        fix = f"Have its owner add these Helm values:\n{installation.as_yaml(missing)}"
        yield error("cilium-values-missing", f"as Cilium is set up, {effects}", fix, place)


def _crds_to_replace(plan: Plan, found: installation.GatewayApiSetup) -> Iterator[Finding]:
    place, leave = (
        plan.stack.place("gatewayApi"),
        "Set gatewayApi.install to false, and its version to the cluster's.",
    )
    ours = plan.config.gateway_api.sha256 or versions.GATEWAY_API_SHA256[plan.gateway_api]
    if found.version and found.version > Version.parse(plan.gateway_api):
        message = f"the cluster has the Gateway API v{found.version}; going back to {plan.gateway_api} can lose objects"
        if stack_versions.mismatch(plan.cilium_version, found.version, experimental="tlsroutes" in found.experimental):
            leave = f"Use a later Cilium: {plan.cilium_version} cannot run on them. Going back takes a rebuilt cluster."
        yield error("crd-downgrade", message, leave, place)
    elif experimental := [plural for plural in found.experimental if plural in ours]:
        message = f"the cluster has experimental CRDs ({', '.join(experimental)}); the standard ones would drop fields"
        yield error("crd-downgrade", message, leave, place)


def _crds_as_they_are(cluster: Cluster, plan: Plan, found: installation.GatewayApiSetup) -> Iterator[Finding]:
    place = plan.stack.place("gatewayApi", "install")
    install = f"Have the standard CRDs of {plan.gateway_api} applied, or let bordure install them."
    missing = [plural for plural in installation.needed_crds(plan.cilium_version) if plural not in found.crds]
    used = {Kind.of(manifest.body) for manifest in plan.objects if manifest.group == GATEWAY_GROUP}
    missing = missing or [f"{kind.kind} {kind.api_version}" for kind in sorted(used) if not cluster.serves(kind)]
    if missing:
        yield error(
            "crd-missing", f"the cluster lacks these CRDs of the Gateway API: {', '.join(missing)}", install, place
        )
    elif found.version and cilium.serves_gateways(plan.config):
        experimental = "tlsroutes" in found.experimental
        if problem := stack_versions.mismatch(plan.cilium_version, found.version, experimental=experimental):
            yield error("gateway-api-mismatch", problem, install, place)


def _cert_manager(cluster: Cluster, plan: Plan) -> Iterator[Finding]:
    tls, place = plan.config.tls, plan.stack.place("tls", "certManager")
    controllers = cluster.list(kinds.DEPLOYMENT, labels=installation.CERT_MANAGER_LABELS)
    if not controllers:
        yield error(
            "cert-manager-missing", "cert-manager does not run in this cluster", "Let bordure install it.", place
        )
        return
    if not cluster.serves(kinds.CERTIFICATE):
        fix = f"Have its owner add these Helm values:\n{installation.as_yaml({'crds.enabled': True})}"
        yield error("cert-manager-values-missing", "cert-manager's CRDs are not installed", fix, place)
    flags, config = _cert_manager_settings(cluster, controllers[0])
    own = controllers[0]["metadata"]["namespace"]
    namespace = flags.get("cluster-resource-namespace") or config.get("clusterResourceNamespace") or "kube-system"
    namespace = namespace.replace("$(POD_NAMESPACE)", own)
    if namespace != tls.cert_manager.namespace and not all(issuer.existing for issuer in tls.issuers.values()):
        message = f"cert-manager keeps the Secrets of ClusterIssuers in the namespace {namespace}"
        yield error("cert-manager-missing", message, f"Set tls.certManager.namespace to {namespace}.", place)
    solves = flags.get("enable-gateway-api") == "true" or config.get("enableGatewayAPI")
    if any(i.uses_http01 for i in tls.issuers.values()) and not (solves or config.get("gatewayAPI", {}).get("enabled")):
        version = installation.image_version(controllers[0]) or Version.parse(tls.cert_manager.version)
        needed = installation.as_yaml(issuers.gateway_api_values(version))
        fix = f"Once the Gateway API's CRDs are there, have its owner add these Helm values:\n{needed}"
        yield error("cert-manager-values-missing", "cert-manager cannot solve HTTP-01 through a Gateway", fix, place)


def _cert_manager_settings(cluster: Cluster, controller: Json) -> tuple[dict[str, str], Json]:
    """Its flags, and its configuration file."""
    arguments = (
        text.removeprefix("--").partition("=") for text in installation.main_container(controller).get("args", ())
    )
    flags = {name: value if equals else "true" for name, equals, value in arguments}
    volumes = controller["spec"]["template"]["spec"].get("volumes") or ()
    name = next((v["configMap"]["name"] for v in volumes if v["name"] == "config" and "configMap" in v), None)
    config = cluster.get(kinds.CONFIG_MAP, name, controller["metadata"]["namespace"]) if name else None
    return flags, yaml.safe_load((config or {}).get("data", {}).get("config.yaml", "")) or {}
