"""The links that all hosts of a Gateway share: CRDs, operator, class and pool."""

import dataclasses
from collections.abc import Iterator

from ....cluster import workloads
from ....cluster.api import if_allowed
from ....cluster.edge import LiveEdge
from ....cluster.waiting import Pending
from ....findings import Code, Finding, Severity, error
from ....health import rollouts
from ....health.targets import NotVisible
from ....kube import kinds, selectors
from ....kube.objects import GATEWAY_GROUP
from ....routing.gateways import Gateway
from .. import installation, settings, versions
from ..install import requirements
from ..installation import GatewayApiSetup
from . import announcement, running

_BASIC_CRDS = ("gatewayclasses", "gateways", "httproutes")
_NAMED_BY_LATER_LINKS = (settings.ALPN, settings.KEEP_BIND_CAPABILITY)


def crds(edge: LiveEdge, gateway: Gateway | None) -> Iterator[Finding]:
    found = _installed_crds(edge)
    if not edge.snapshot.sees(kinds.CRD):
        raise NotVisible
    needed = versions.minor(edge.version).gateway_api
    fix = f"Apply the Gateway API's standard CRDs of {needed}, then {running.restart(edge.cilium_namespace)}."
    if _is_ciliums(gateway) and edge.cilium:
        yield from running.crd_problems(found, edge.version, fix)
    else:
        yield from (
            running.crd_missing(f"{name}.{GATEWAY_GROUP}", fix) for name in _BASIC_CRDS if name not in found.crds
        )


def operator(edge: LiveEdge, gateway: Gateway | None) -> Iterator[Finding]:
    if not _is_ciliums(gateway):
        raise NotVisible
    snapshot, namespace = edge.snapshot, edge.cilium_namespace
    deployment = snapshot.get(kinds.DEPLOYMENT, installation.OPERATOR, namespace)
    if edge.cilium is None or deployment is None:
        snapshot.get(kinds.CONFIG_MAP, installation.CONFIG_MAP, namespace)
        snapshot.all(kinds.DAEMON_SET, namespace)
        asked = {
            kinds.DEPLOYMENT: installation.OPERATOR,
            kinds.CONFIG_MAP: installation.CONFIG_MAP,
            kinds.DAEMON_SET: None,
        }
        if not all(snapshot.sees(kind, namespace, name) for kind, name in asked.items()):
            raise NotVisible
        yield running.missing(namespace, "Install it, or run `pulumi up --refresh`.")
        return
    needs = requirements(edge.plan.config) if edge.plan else settings.FOR_ANY_GATEWAY
    yield from filter(None, [edge.cilium.problem({k: v for k, v in needs.items() if k not in _NAMED_BY_LATER_LINKS})])
    parts = {
        Code.OPERATOR_NOT_READY: deployment,
        Code.AGENT_NOT_READY: edge.cilium.agent,
        Code.ENVOY_NOT_READY: edge.cilium.envoy,
    }
    for code, workload in parts.items():
        if workload and (problem := rollouts.problem(snapshot.cluster, workload)):
            # While some of its pods are ready, the walk goes on: the requests show whether it matters.
            is_partly_up = workload.status.get("availableReplicas") or workload.status.get("numberAvailable")
            yield dataclasses.replace(problem, code=code, severity=Severity.WARNING if is_partly_up else Severity.ERROR)
    yield from filter(None, [running.early_start(snapshot.cluster, deployment, _installed_crds(edge), edge.version)])


def gateway_class(edge: LiveEdge, gateway: Gateway | None) -> Iterator[Finding]:
    if gateway is None:
        return
    if not edge.snapshot.sees(kinds.GATEWAY_CLASS) or not gateway.manifest.uid:
        raise NotVisible
    name, classes = gateway.manifest.spec["gatewayClassName"], edge.snapshot.all(kinds.GATEWAY_CLASS)
    found = next((each for each in classes if each.name == name), None)
    if found is None:
        others = ", ".join(each.name for each in classes) or "none"
        fix = f"Name one that exists ({others}). Cilium's chart makes its own with gatewayAPI.gatewayClass.create."
        message = f"{gateway.manifest} has the class {name}, which does not exist"
        yield error(Code.CLASS_MISSING, message, fix, subject=name)
    elif problem := running.class_problem(found):
        yield problem


def pool(edge: LiveEdge, gateway: Gateway | None) -> Iterator[Finding]:
    """Cilium asks for no address while a Gateway has no valid listener, so that is left to later links."""
    if gateway is None or not gateway.serving:
        return
    try:
        edge.frontend(gateway)
    except Pending as pending:
        yield from _why_no_address(edge, gateway) or pending.findings
        return
    if not gateway.manifest.uid:
        raise NotVisible
    for finding in (*announcement.without_lease(edge, gateway), *announcement.without_session(edge, gateway)):
        yield dataclasses.replace(finding, severity=Severity.WARNING)


def down_on_its_nodes(edge: LiveEdge, code: Code) -> Iterator[Finding]:
    """Envoy or the agent, as `code` says, on those nodes that may take a Gateway's requests."""
    workload = edge.cilium and (edge.cilium.agent if code == Code.AGENT_NOT_READY else edge.cilium.envoy)
    if not (edge.cilium and workload):
        return
    labels = selectors.as_text(edge.cilium.node_selector)
    nodes = {node.name for node in edge.snapshot.all(kinds.NODE, labels=labels)}
    unready = if_allowed(lambda: workloads.unready_pods(edge.snapshot.cluster, workload)) or []
    if down := [pod for pod in unready if pod.spec.get("nodeName") in nodes]:
        yield dataclasses.replace(rollouts.not_ready(edge.snapshot.cluster, workload, down), code=code)


def _why_no_address(edge: LiveEdge, gateway: Gateway) -> list[Finding]:
    service = edge.snapshot.get(kinds.SERVICE, kinds.made_for(gateway.manifest.name), gateway.manifest.namespace)
    if not gateway.cilium or service is None or service.spec.get("type") != "LoadBalancer":
        return []
    if edge.snapshot.all(kinds.POOL) or not edge.snapshot.sees(kinds.POOL):
        return []
    message = f"{gateway.manifest} has no address: there is no {kinds.POOL.kind}, and no cloud has given it one"
    fix = "Make a pool (in a stack, exposition.lbIpam), or have Gateways listen on the nodes with hostNetwork."
    return [error(Code.NO_POOL, message, fix, subject=gateway.manifest.key)]


def _is_ciliums(gateway: Gateway | None) -> bool:
    return gateway is None or gateway.cilium is not None


def _installed_crds(edge: LiveEdge) -> GatewayApiSetup:
    return GatewayApiSetup(edge.snapshot.all(kinds.CRD, only_metadata=True))
