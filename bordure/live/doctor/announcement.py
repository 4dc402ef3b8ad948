"""Why an address from one of Cilium's pools does not answer."""

import ipaddress
from collections.abc import Iterator, Mapping

from ...config.fields import is_ip
from ...findings import Finding, error
from ...objects import Json, Manifest
from ...routing.gateways import Gateway
from ...routing.selectors import selects
from .. import kinds
from ..cluster import Kind
from ..traffic.edge import Edge

POOL = Kind("cilium.io/v2", "CiliumLoadBalancerIPPool")
L2_POLICY = Kind("cilium.io/v2alpha1", "CiliumL2AnnouncementPolicy")


def unannounced(edge: Edge, gateway: Gateway) -> Iterator[Finding]:
    """Only for a connection that failed: a router may bring the address here with no help from Cilium."""
    snapshot, manifest = edge.snapshot, gateway.manifest
    service = snapshot.get(kinds.SERVICE, f"cilium-gateway-{manifest.name}", manifest.namespace)
    if service is None or edge.cilium is None or edge.cilium.config.get("enable-bgp-control-plane") == "true":
        return
    given = (entry.get("ip", "") for entry in service.body["status"].get("loadBalancer", {}).get("ingress") or ())
    blocks = [block for pool in snapshot.all(POOL) for block in pool.spec.get("blocks") or ()]
    pooled = [address for address in given if any(_holds(block, address) for block in blocks)]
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
    policies = [policy for policy in edge.snapshot.all(L2_POLICY) if policy.spec.get("loadBalancerIPs")]
    policies = [policy for policy in policies if selects(policy.spec.get("serviceSelector"), labels)]
    if not policies and edge.snapshot.sees(L2_POLICY):
        fix = "Make one with loadBalancerIPs: true; in a stack, set exposition.lbIpam.announce to l2."
        return f"no {L2_POLICY.kind} selects {service}", fix
    nodes = [kinds.labels(node.body) for node in edge.snapshot.all(kinds.NODE)]
    if policies and nodes and not any(selects(p.spec.get("nodeSelector"), node) for p in policies for node in nodes):
        return f"{policies[0]} selects no node", "Label a node, or correct the policy's nodeSelector."
    return None


def _holds(block: Json, address: str) -> bool:
    if not is_ip(address):
        return False
    wanted = ipaddress.ip_address(address)
    try:
        if "cidr" in block:
            return wanted in ipaddress.ip_network(block["cidr"], strict=False)
        first, last = map(ipaddress.ip_address, (block.get("start", ""), block.get("stop") or block.get("start", "")))
    except ValueError:
        return False
    return first.version == wanted.version and int(first) <= int(wanted) <= int(last)
