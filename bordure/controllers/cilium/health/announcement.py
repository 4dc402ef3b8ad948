"""Why an address from one of Cilium's pools does not answer."""

from collections.abc import Iterator

from ....cluster.edge import LiveEdge
from ....findings import Code, Finding, error
from ....kube import addresses, kinds
from ....kube.objects import Manifest
from ....kube.selectors import selects
from ....routing.gateways import Gateway
from .. import settings
from ..installation import CiliumSetup, service_of
from . import bgp, l2


def unannounced(edge: LiveEdge, gateway: Gateway) -> Iterator[Finding]:
    """Only for a connection that failed: a router may bring the address here with no help from Cilium."""
    if edge.cilium is None or edge.cilium.is_on(settings.BGP):
        return
    for service, address in _pooled(edge, gateway):
        if obstacle := _obstacle(edge, edge.cilium, service):
            message = f"no node answers ARP for {address}, the address of {gateway.manifest}: {obstacle[0]}"
            yield error(Code.ADDRESS_NOT_ANNOUNCED, message, obstacle[1], subject=gateway.manifest.key)


def without_lease(edge: LiveEdge, gateway: Gateway) -> Iterator[Finding]:
    """Where a policy says that the address is to be announced."""
    for service, _ in _pooled(edge, gateway) if edge.cilium and edge.cilium.is_on(settings.L2_ANNOUNCEMENTS) else ():
        if _policies(edge, service) and (problem := l2.lease_problem(edge.snapshot, edge.cilium_namespace, service)):
            yield problem


def without_session(edge: LiveEdge, gateway: Gateway) -> Iterator[Finding]:
    if edge.cilium and edge.cilium.is_on(settings.BGP) and _pooled(edge, gateway):
        yield from bgp.password_missing(edge.snapshot, edge.cilium)
        yield from bgp.sessions_down(edge.snapshot)


def _pooled(edge: LiveEdge, gateway: Gateway) -> list[tuple[Manifest, str]]:
    """The Gateway's Service with its first address from a pool, if it has one."""
    if edge.host_network:
        return []
    service = edge.snapshot.get(kinds.SERVICE, service_of(gateway.manifest.name), gateway.manifest.namespace)
    if service is None:
        return []
    blocks = [block for pool in edge.snapshot.all(kinds.POOL) for block in addresses.read_blocks(pool).values()]
    given = addresses.of_load_balancer(service)
    return [(service, address) for address in given if any(block.holds(address) for block in blocks)][:1]


def _policies(edge: LiveEdge, service: Manifest) -> list[Manifest]:
    return [policy for policy in edge.snapshot.all(kinds.L2_POLICY) if l2.selects_service(policy, service)]


def _obstacle(edge: LiveEdge, cilium: CiliumSetup, service: Manifest) -> tuple[str, str] | None:
    if not cilium.is_on(settings.L2_ANNOUNCEMENTS):
        return "L2 announcements are off", "Set the Helm value l2announcements.enabled, or route the address."
    if service.spec.get("externalTrafficPolicy") == "Local":
        return "its externalTrafficPolicy is Local", "Set the Helm value gatewayAPI.externalTrafficPolicy to Cluster."
    policies = _policies(edge, service)
    if not policies and edge.snapshot.sees(kinds.L2_POLICY):
        fix = "Make one with loadBalancerIPs: true; in a stack, set exposition.lbIpam.announce to l2."
        return f"no {kinds.L2_POLICY.kind} selects {service}", fix
    nodes = [node.labels for node in edge.snapshot.all(kinds.NODE)]
    if policies and nodes and not any(selects(p.spec.get("nodeSelector"), node) for p in policies for node in nodes):
        return f"{policies[0]} selects no node", "Label a node, or correct the policy's nodeSelector."
    return None
