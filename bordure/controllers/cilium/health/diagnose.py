"""The links of a diagnosis that rest on Cilium, and the causes that may lie behind a request which failed.

For a Gateway of another controller, each link checks what holds for any controller, or raises NotVisible.
"""

import dataclasses
from collections.abc import Iterator

from ....cluster import workloads
from ....cluster.api import if_allowed
from ....cluster.edge import LiveEdge
from ....cluster.waiting import Pending
from ....findings import Code, Finding, Severity, error, warning
from ....health import backends, nodes, rollouts, route, rule_findings
from ....health.gateway import port_rivals, renewal
from ....health.targets import NotVisible, Target
from ....kube import kinds, selectors
from ....kube.objects import GATEWAY_GROUP, Manifest
from ....routing.gateways import Gateway
from .. import installation, policies, settings, versions
from ..install import requirements
from ..installation import GatewayApiSetup
from ..traits import is_cilium
from . import announcement, envoy_log, running

_BASIC_CRDS = ("gatewayclasses", "gateways", "httproutes")
_NAMED_BY_LATER_LINKS = (settings.ALPN, settings.KEEP_BIND_CAPABILITY)
_NO_CONNECTION = (Code.NOTHING_LISTENING, Code.NO_ANSWER)
_OTHER_CONFIGURATION = (
    Code.STALE_CONFIGURATION,
    Code.UNEXPECTED_ANSWER,
    Code.WRONG_BACKEND,
    Code.PLAIN_HTTP_WRONG,
    Code.HANDSHAKE_FAILED,
)
_OF_THE_PROXY = (*_NO_CONNECTION, *_OTHER_CONFIGURATION, Code.WRONG_CERTIFICATE, Code.NO_READY_BACKEND)


def crds(edge: LiveEdge, gateway: Gateway | None) -> Iterator[Finding]:
    found = _installed_crds(edge)
    if not edge.snapshot.sees(kinds.CRD):
        raise NotVisible
    needed = versions.minor(edge.version).gateway_api
    fix = f"Apply the Gateway API's standard CRDs of {needed}, then {running.restart(edge.cilium_namespace)}."
    if edge.cilium and (gateway is None or is_cilium(gateway.controller)):
        yield from running.crd_problems(found, edge.version, fix)
    else:
        absent = [plural for plural in _BASIC_CRDS if plural not in found.crds]
        yield from (running.crd_missing(f"{plural}.{GATEWAY_GROUP}", fix) for plural in absent)


def operator(edge: LiveEdge, gateway: Gateway | None) -> Iterator[Finding]:
    if gateway and not is_cilium(gateway.controller):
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
    needs = {setting: value for setting, value in needs.items() if setting not in _NAMED_BY_LATER_LINKS}
    yield from filter(None, [edge.cilium.problem(needs)])
    parts = {
        Code.OPERATOR_NOT_READY: deployment,
        Code.AGENT_NOT_READY: edge.cilium.agent,
        Code.ENVOY_NOT_READY: edge.cilium.envoy,
    }
    for code, workload in parts.items():
        yield from filter(None, [workload and rollouts.outage(snapshot.cluster, workload, code)])
    yield from filter(None, [running.early_start(snapshot.cluster, deployment, _installed_crds(edge), edge.version)])


def pool(edge: LiveEdge, gateway: Gateway | None) -> Iterator[Finding]:
    """Check the Gateway's address. Cilium asks for none without a valid listener, which later links report."""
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


def network_policy(edge: LiveEdge, target: Target) -> Iterator[Finding]:
    """Warn of policies that close a hop of the request. Cilium reads more of a policy, so the real request decides."""
    if edge.cilium and edge.cilium.value(settings.POLICY_MODE) == "never":
        return
    live: list[Manifest] = []
    for kind in kinds.NETWORK_POLICIES:
        live += policies.parts(edge.snapshot.all(kind))
    is_visible = all(map(edge.snapshot.sees, kinds.NETWORK_POLICIES))
    if not (is_visible and target.gateway and is_cilium(target.gateway.controller)):
        raise NotVisible
    pods = _pod_of_each_backend(edge, target) if live else {}
    labels = {service: pod.labels | {policies.POD_NAMESPACE: pod.namespace} for service, pod in pods.items()}
    for policy, effect in policies.closing_envoy(live, labels):
        yield warning(Code.DENIED_BY_POLICY, f"{policy} {effect}", policies.BOTH_HOPS, subject=policy.key)
    for service, pod in pods.items():
        if closing := policies.closing_pod(live, pod):
            message = f"{closing} closes the pods of {service} to the Gateway, which has the identity `ingress`"
            yield warning(Code.DENIED_BY_POLICY, message, policies.BOTH_HOPS, subject=closing.key)


def causes(edge: LiveEdge, target: Target, code: Code) -> Iterator[tuple[str, Iterator[Finding]]]:
    """Yield each link that may lie behind a symptom of this code, the likeliest first, with a check that tells."""
    gateway = target.gateway
    if gateway and gateway.controller.has_policies and code in _NO_CONNECTION:  # Its address may be the pool's.
        yield "pool", announcement.without_lease(edge, gateway)
        yield "pool", announcement.without_session(edge, gateway)
    if gateway and gateway.controller.has_policies and code is Code.WRONG_CERTIFICATE:
        yield "certificate", renewal(edge, target)
    if not (gateway and is_cilium(gateway.controller)):
        return
    if code in (Code.DENIED_BY_POLICY, Code.NO_READY_BACKEND):
        closing = network_policy(edge, target)
        yield "network policy", (dataclasses.replace(finding, severity=Severity.ERROR) for finding in closing)
    if code in _NO_CONNECTION:
        yield "pool", announcement.unannounced(edge, gateway)
        yield "pool", announcement.without_lease(edge, gateway)
        yield "pool", announcement.without_session(edge, gateway)
        yield "operator", _down_on_its_nodes(edge, Code.ENVOY_NOT_READY)
    if code is Code.WRONG_CERTIFICATE:
        yield "certificate", renewal(edge, target)
    if code in _OF_THE_PROXY:
        yield "operator", _without_datapath(edge)
        yield "gateway", _port_holders(edge, gateway)
        yield "route", rule_findings.stalls(edge, gateway)
        if code in _OTHER_CONFIGURATION:  # One Envoy serves all Gateways, and stops at a route table that it rejects.
            yield "route", rule_findings.stalls(edge, *edge.running.verdicts.placements)
        yield "gateway", port_rivals(edge, gateway, older_only=False)
        yield "gateway", envoy_log.complaints(edge, gateway)
        yield "operator", _down_on_its_nodes(edge, Code.AGENT_NOT_READY)


def _pod_of_each_backend(edge: LiveEdge, target: Target) -> dict[str, Manifest]:
    pods = {}
    for _, reference in route.references(target):
        service = route.service_of(edge, reference)
        if service and (selected := backends.pods_of(edge.snapshot, service)):
            pods[str(service)] = selected[0]
    return pods


def _port_holders(edge: LiveEdge, gateway: Gateway) -> Iterator[Finding]:
    if edge.host_network and edge.cilium:
        listening = edge.snapshot.all(kinds.NODE, labels=selectors.as_text(edge.cilium.node_selector))
        ports = {listener.port for listener in gateway.serving}
        yield from nodes.port_holders(edge.snapshot.all(kinds.POD), listening, ports)


def _down_on_its_nodes(edge: LiveEdge, code: Code) -> Iterator[Finding]:
    """Report Envoy or the agent, as `code` says, if it is down on a node that may take a Gateway's requests."""
    workload = edge.cilium and (edge.cilium.agent if code == Code.AGENT_NOT_READY else edge.cilium.envoy)
    if not (edge.cilium and workload):
        return
    labels = selectors.as_text(edge.cilium.node_selector)
    listening = {node.name for node in edge.snapshot.all(kinds.NODE, labels=labels)}
    unready = if_allowed(lambda: workloads.unready_pods(edge.snapshot.cluster, workload)) or []
    if down := [pod for pod in unready if pod.spec.get("nodeName") in listening]:
        yield dataclasses.replace(rollouts.not_ready(edge.snapshot.cluster, workload, down), code=code)


def _without_datapath(edge: LiveEdge) -> Iterator[Finding]:
    if edge.cilium:
        agents = edge.cilium.agent
        yield from if_allowed(lambda: list(running.without_datapath(edge.snapshot.cluster, agents))) or ()


def _why_no_address(edge: LiveEdge, gateway: Gateway) -> list[Finding]:
    service = edge.snapshot.get(
        kinds.SERVICE, installation.service_of(gateway.manifest.name), gateway.manifest.namespace
    )
    if not is_cilium(gateway.controller) or service is None or service.spec.get("type") != "LoadBalancer":
        return []
    if edge.snapshot.all(kinds.POOL) or not edge.snapshot.sees(kinds.POOL):
        return []
    message = f"{gateway.manifest} has no address: there is no {kinds.POOL.kind}, and no cloud has given it one"
    fix = "Make a pool (in a stack, exposition.lbIpam), or have Gateways listen on the nodes with hostNetwork."
    return [error(Code.NO_POOL, message, fix, subject=gateway.manifest.key)]


def _installed_crds(edge: LiveEdge) -> GatewayApiSetup:
    return GatewayApiSetup(edge.snapshot.all(kinds.CRD, only_metadata=True))
