"""Finds ways past a Gateway's source ranges. By default Cilium applies them only to the load balancer's address."""

import contextlib
from collections.abc import Iterator

from ....findings import Code, Finding, error, warning
from ....kube.fields import Malformed, mapping_at, texts
from ....kube.objects import Manifest
from ....rules.subject import Subject
from ..installation import CiliumSetup
from ..settings import FILTER_NODE_PORTS
from ..traits import is_cilium

RANGES = "loadBalancerSourceRanges"
_ANNOTATION = "service.beta.kubernetes.io/load-balancer-source-ranges"


def check(subject: Subject) -> Iterator[Finding]:
    for gateway in subject.verdicts.gateways_of(is_cilium):
        with contextlib.suppress(Malformed):
            yield from _of_gateway(subject, gateway.manifest, host_network=gateway.controller.listens_on_nodes)


def open_node_ports(service: Manifest, cilium: CiliumSetup | None) -> Iterator[Finding]:
    """Report a live Service whose node ports take the clients that its ranges should keep out."""
    ports = [str(port["nodePort"]) for port in service.spec.get("ports") or () if port.get("nodePort")]
    if ports and service.spec.get(RANGES) and not (cilium and cilium.is_on(FILTER_NODE_PORTS)):
        message = f"any client gets past the source ranges of {service}, at the node ports {', '.join(ports)}"
        fix = (
            "For a Gateway of the stack, run `pulumi up --refresh`. Otherwise set allocateLoadBalancerNodePorts to "
            f"false and remove each nodePort, or turn on Cilium's Helm value {FILTER_NODE_PORTS.path}."
        )
        yield error(Code.EXPOSED_NODE_PORT, message, fix, subject=service.key)


def _of_gateway(subject: Subject, gateway: Manifest, *, host_network: bool) -> Iterator[Finding]:
    service, name = subject.verdicts.inventory.service_settings(gateway), subject.name_of(gateway)
    if not (texts(service, RANGES) or _ANNOTATION in mapping_at(gateway.spec, "infrastructure", "annotations")):
        return
    place = gateway.place("spec", "gatewayClassName")
    if subject.plan and gateway.is_planned:
        if host_network:
            return  # A stack is told that all of `service` is ignored.
        place = subject.plan.stack.place("gateways", gateway.name, "service")
    report = error if subject.setup or gateway.is_planned else warning
    is_filtered = subject.setup and subject.setup.is_on(FILTER_NODE_PORTS)
    if not texts(service, RANGES):
        message = f"the {gateway} has its source ranges in an annotation, so its node ports take any client"
        key = "service.sourceRanges" if gateway.is_planned else f"its class's {RANGES}"
        yield report(Code.EXPOSED_NODE_PORT, message, f"Write them as {key}.", place, name)
    elif host_network:
        message = f"in hostNetwork Cilium ignores the source ranges of the {gateway}, so any client gets in"
        fix = "Use a load balancer, or allow-lists in its routes."
        yield error(Code.IGNORED_IN_HOST_NETWORK, message, fix, place, name)
    elif service.get("type") == "NodePort":
        message = f"the {gateway} has source ranges, which Kubernetes allows only on a Service of the type LoadBalancer"
        fix = "Make it a LoadBalancer. Or remove the ranges, and keep clients out with a firewall before the nodes."
        yield error(Code.CONFLICTING_KEYS, message, fix, place, name)
    elif not (gateway.is_planned or is_filtered or service.get("allocateLoadBalancerNodePorts") is False):
        unless = "" if subject.setup else f", unless Cilium has {FILTER_NODE_PORTS.path}"
        message = f"any client that reaches a node gets past the source ranges of the {gateway}{unless}"
        fix = (
            "Set service.allocateLoadBalancerNodePorts to false in its CiliumGatewayClassConfig. "
            f"If its load balancer needs node ports, turn on the Helm value {FILTER_NODE_PORTS.path}."
        )
        yield report(Code.EXPOSED_NODE_PORT, message, fix, place, name)
