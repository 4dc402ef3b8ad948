"""Checks that cert-manager runs, answers, and is set up for the stack, whoever installed it."""

from collections.abc import Iterator

import yaml

from ..cluster import lookup
from ..cluster.api import ApiClient, Refused, Unreachable
from ..controllers.cilium import installation
from ..findings import Code, Finding, error
from ..kube import helm_values, kinds
from ..kube.flags import read_flags
from ..kube.objects import Json, Manifest, make
from ..kube.version import Version
from ..plan import issuers
from ..plan.model import Plan
from ..rules.cert_manager import serves_gateways
from . import rollouts

_PARTS = "app.kubernetes.io/name in (cert-manager,webhook,cainjector)"
HOST_NETWORK_WEBHOOK = "{webhook: {hostNetwork: true, securePort: 10260}}"


def controller(cluster: ApiClient) -> Manifest | None:
    return next(iter(cluster.list(kinds.DEPLOYMENT, labels=lookup.CERT_MANAGER_LABELS)), None)


def obstacles(cluster: ApiClient) -> Iterator[Finding | None]:
    """Yield what would keep cert-manager from taking a new issuer now."""
    if (main := controller(cluster)) is None:
        yield error(Code.CERT_MANAGER_MISSING, "cert-manager does not run", "Run `pulumi up --refresh`.")
        return
    parts = [part for part in cluster.list(kinds.DEPLOYMENT, main.namespace, labels=_PARTS) if part.spec["replicas"]]
    yield from (rollouts.problem(cluster, part) for part in parts)
    try:
        cluster.create(make(kinds.CLUSTER_ISSUER, "bordure-webhook-probe", spec={"selfSigned": {}}), dry_run=True)
    except Refused as refusal:  # Any other refusal comes from a webhook or a policy that works.
        if refusal.status == 404:
            yield error(Code.CRD_MISSING, "cert-manager's CRDs are not served", "Set its Helm value crds.enabled.")
    except Unreachable as failure:
        if failure.said is None:
            raise
        fix = (
            "Get its pod ready. If it is, the API server cannot reach the pods' network: open the firewall, "
            f"or give cert-manager the Helm values {HOST_NETWORK_WEBHOOK}."
        )
        yield error(Code.WEBHOOK_UNREACHABLE, f"cert-manager's webhook does not answer: {failure.said}", fix)


def secrets_namespace(cluster: ApiClient, main: Manifest) -> str:
    """Return the namespace in which cert-manager keeps the Secrets of ClusterIssuers."""
    flags, config = _settings(cluster, main)
    namespace = flags.get("cluster-resource-namespace") or config.get("clusterResourceNamespace") or "kube-system"
    return namespace.replace("$(POD_NAMESPACE)", main.namespace)


def unsuitable(cluster: ApiClient, plan: Plan) -> Iterator[Finding]:
    """Yield why a cert-manager that someone else installs does not suit the stack."""
    tls, place = plan.config.tls, plan.stack.place("tls", "certManager")
    if (main := controller(cluster)) is None:
        fix = "Let bordure install it."
        yield error(Code.CERT_MANAGER_MISSING, "cert-manager does not run in this cluster", fix, place)
        return
    if not cluster.serves(kinds.CERTIFICATE):
        fix = f"Have its owner add these Helm values:\n{helm_values.as_yaml({'crds.enabled': True})}"
        yield error(Code.CERT_MANAGER_VALUES_MISSING, "cert-manager's CRDs are not installed", fix, place)
    namespace = secrets_namespace(cluster, main)
    if namespace != tls.cert_manager.namespace and not all(issuer.existing for issuer in tls.issuers.values()):
        message = f"cert-manager keeps the Secrets of ClusterIssuers in the namespace {namespace}"
        yield error(Code.CERT_MANAGER_MISSING, message, f"Set tls.certManager.namespace to {namespace}.", place)
    if any(issuer.uses_http01 for issuer in tls.issuers.values()) and not serves_gateways(*_settings(cluster, main)):
        version = installation.image_version(main) or Version.parse(tls.cert_manager.version)
        needed = helm_values.as_yaml(issuers.gateway_api_values(version))
        fix = f"Once the Gateway API's CRDs are there, have its owner add these Helm values:\n{needed}"
        yield error(Code.CERT_MANAGER_VALUES_MISSING, "cert-manager cannot solve HTTP-01 through a Gateway", fix, place)


def _settings(cluster: ApiClient, main: Manifest) -> tuple[dict[str, str], Json]:
    """Return cert-manager's flags, and the content of its configuration file."""
    flags = dict(read_flags(installation.main_container(main).get("args", ())))
    volumes = main.spec["template"]["spec"].get("volumes") or ()
    name = next(
        (volume["configMap"]["name"] for volume in volumes if volume["name"] == "config" and "configMap" in volume),
        None,
    )
    config = cluster.get(kinds.CONFIG_MAP, name, main.namespace) if name else None
    return flags, yaml.safe_load((config.body if config else {}).get("data", {}).get("config.yaml", "")) or {}
