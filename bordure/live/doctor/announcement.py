"""Why an address from one of Cilium's pools does not answer."""

from collections.abc import Iterator, Mapping

from ...findings import Finding, error
from ...objects import Manifest
from ...plan import pool
from ...routing.gateways import Gateway
from ...routing.selectors import selects
from .. import kinds
from ..traffic.edge import Edge


def unannounced(edge: Edge, gateway: Gateway) -> Iterator[Finding]:
    """Only for a connection that failed: a router may bring the address here with no help from Cilium."""
    snapshot, manifest = edge.snapshot, gateway.manifest
    service = snapshot.get(kinds.SERVICE, kinds.made_for(manifest.name), manifest.namespace)
    if service is None or edge.cilium is None or edge.cilium.config.get("enable-bgp-control-plane") == "true":
        return
    given = (entry.get("ip", "") for entry in service.body["status"].get("loadBalancer", {}).get("ingress") or ())
    blocks = [block for each in snapshot.all(kinds.POOL) for block in pool.read_blocks(each.spec)]
    pooled = [address for address in given if any(block.holds(address) for block in blocks)]
    if pooled and (obstacle := _obstacle(edge, edge.cilium.config, service)):
        message = f"no node answers ARP for {pooled[0]}, the address of {manifest}: {obstacle[0]}"
        yield error("address-not-announced", message, obstacle[1], object=manifest.key)


def _obstacle(edge: Edge, config: Mapping[str, str], service: Manifest) -> tuple[str, str] | None:
    if config.get("enable-l2-announcements") != "true":
        return "L2 announcements are off", "Set the Helm value l2announcements.enabled, or route the address."
    if service.spec.get("externalTrafficPolicy") == "Local":
        return "its externalTrafficPolicy is Local", "Set the Helm value gatewayAPI.externalTrafficPolicy to Cluster."
    implied = {"io.kubernetes.service.namespace": service.namespace, "io.kubernetes.service.name": service.name}
    labels = kinds.labels(service.body) | implied
    policies = [policy for policy in edge.snapshot.all(kinds.L2_POLICY) if policy.spec.get("loadBalancerIPs")]
    policies = [policy for policy in policies if selects(policy.spec.get("serviceSelector"), labels)]
    if not policies and edge.snapshot.sees(kinds.L2_POLICY):
        fix = "Make one with loadBalancerIPs: true; in a stack, set exposition.lbIpam.announce to l2."
        return f"no {kinds.L2_POLICY.kind} selects {service}", fix
    nodes = [kinds.labels(node.body) for node in edge.snapshot.all(kinds.NODE)]
    if policies and nodes and not any(selects(p.spec.get("nodeSelector"), node) for p in policies for node in nodes):
        return f"{policies[0]} selects no node", "Label a node, or correct the policy's nodeSelector."
    return None
