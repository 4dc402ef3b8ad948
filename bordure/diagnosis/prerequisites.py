"""Whether what the cluster already runs will carry the edge, and if not, exactly what to change."""

from collections.abc import Iterator

from ..cluster import lookup
from ..cluster.api import ApiClient
from ..cluster.snapshot import Snapshot
from ..controllers.cilium import distributions, installation, versions
from ..controllers.cilium.health import bgp, clients, external_dns, network, running
from ..controllers.cilium.install import declared_setup, requirements, serves_gateways
from ..controllers.cilium.rules import stack_protocols
from ..findings import Code, Finding, Place, error, warning
from ..health import cert_manager, nodes
from ..kube import addresses, kinds
from ..kube.objects import GATEWAY_GROUP, Manifest
from ..kube.version import Version
from ..plan.metadata import STACK_LABEL
from ..plan.model import Plan


def check(cluster: ApiClient, plan: Plan) -> Iterator[Finding]:
    snapshot = Snapshot(cluster)
    yield from _kubernetes(cluster, plan)
    yield from network.check(snapshot, plan)
    yield from nodes.check(snapshot, plan)
    if not plan.config.cilium.install:
        yield from _cilium(snapshot, plan)
    elif plan.cilium.release and plan.config.exposition.host_network:
        yield from _protocols(snapshot, plan, declared_setup(plan.config))
    yield from bgp.password_left_behind(snapshot, plan)
    yield from external_dns.check(snapshot, plan)
    yield from _shared_namespaces(cluster, plan)
    gateway_api = lookup.read_gateway_api(cluster)
    if plan.cilium.crds:
        yield from _crds_to_replace(plan, gateway_api)
    elif plan.gateways:
        yield from _crds_as_they_are(cluster, plan, gateway_api)
    if plan.issuers and not plan.issuers.release:
        yield from cert_manager.unsuitable(cluster, plan)


def renamed_cilium(agent: Manifest, place: Place) -> Finding:
    message = f"the cluster's Cilium is the {agent}, a build of its distribution's that bordure cannot use"
    fix = "Use a cluster on which Cilium can be installed from its chart: on GKE, one without Dataplane V2."
    return error(Code.CILIUM_MANAGED, message, fix, place, agent)


def crd_owner(found: installation.GatewayApiSetup) -> str | None:
    """Who else applies the CRDs again and again."""
    for crd in (each for each in found.crds.values() if STACK_LABEL not in each.labels):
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
    made = {each.name for each in plan.namespaces} | {each.namespace for each in plan.releases}
    for index, share in enumerate(plan.config.shares):
        if (name := share.service.partition("/")[0]) not in made and not cluster.get(kinds.NAMESPACE, name):
            message, place = f"the namespace {name} does not exist", plan.stack.place("shares", index, "service")
            yield error(Code.BACKEND_MISSING, message, "Correct the name, or make it first.", place, share.service)


def _protocols(snapshot: Snapshot, plan: Plan, setup: installation.CiliumSetup) -> Iterator[Finding]:
    serving = nodes.serving(snapshot, plan) if plan.config.exposition.host_network else []
    return stack_protocols.problems(plan, setup, [addresses.of_node(node) for node in serving])


def _cilium(snapshot: Snapshot, plan: Plan) -> Iterator[Finding]:
    settings, place = plan.config.cilium, plan.stack.place("cilium", "install")
    found = lookup.read_cilium(snapshot.cluster, settings.namespace)
    if found is None:
        agent = next(iter(network.cilium_agents(snapshot)), None)
        if agent and agent.name != installation.AGENT:
            yield renamed_cilium(agent, place)
        else:
            fix = f"Set cilium.namespace to {agent.namespace}." if agent else "Let bordure install it."
            yield running.missing(settings.namespace, fix, place)
        return
    if operator := snapshot.get(kinds.DEPLOYMENT, installation.OPERATOR, settings.namespace):
        found = found.with_operator(installation.main_container(operator))
    yield from _protocols(snapshot, plan, found)
    yield from clients.check(plan, found)
    if found.version and found.version != plan.cilium_version:
        message = f"the cluster runs Cilium {found.version}, and the stack was checked against {settings.version}"
        report = warning if found.version.series == plan.cilium_version.series else error
        yield report(
            Code.CILIUM_VERSION_DIFFERS, message, f'Write "{found.version}".', plan.stack.place("cilium", "version")
        )
    yield from filter(None, [found.problem(requirements(plan.config), place)])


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
    problems = list(running.crd_problems(found, plan.cilium_version, install, place))
    if problems and (serves_gateways(plan.config) or found.missing(plan.cilium_version)):
        yield from problems
        return
    for kind in sorted({manifest.api_kind for manifest in plan.objects if manifest.group == GATEWAY_GROUP}):
        if not cluster.serves(kind):
            yield running.crd_missing(f"of {kind.kind} {kind.api_version}", install, place)
