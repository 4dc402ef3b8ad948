"""Explains why an address from one of Cilium's pools does not answer."""

import datetime
import itertools
from collections.abc import Iterator

from ....cluster import lookup
from ....cluster.edge import LiveEdge
from ....cluster.snapshot import Snapshot
from ....findings import Code, Finding, error
from ....kube import addresses, kinds, selectors
from ....kube.objects import Manifest
from ....kube.selectors import selects
from ....plan.contract import Frontend
from ....routing.gateways import Gateway
from .. import settings
from ..installation import CiliumSetup
from . import bgp

_LEASE_NAMES = ("cilium-l2announce-{}.{}", "cilium-l2announce-{}-{}")
"""The forms of a Service's lease name. Cilium 1.20.5 has the first, and older releases the second."""


def unannounced(edge: LiveEdge, gateway: Gateway) -> Iterator[Finding]:
    """Report why no node answers ARP. Ask only after a failed connection, as a router may bring the address."""
    if edge.cilium is None or edge.cilium.is_on(settings.BGP):
        return
    for service, address in _pooled(edge, gateway):
        if obstacle := _obstacle(edge, edge.cilium, service):
            message = f"no node answers ARP for {address}, the address of {gateway.manifest}: {obstacle[0]}"
            yield error(Code.ADDRESS_NOT_ANNOUNCED, message, obstacle[1], subject=gateway.manifest.key)


def without_lease(edge: LiveEdge, gateway: Gateway) -> Iterator[Finding]:
    """Report an address that a policy says is to be announced, and whose lease no node holds."""
    for service, _ in _pooled(edge, gateway) if edge.cilium and edge.cilium.is_on(settings.L2_ANNOUNCEMENTS) else ():
        if _policies(edge, service) and (problem := _lease_problem(edge.snapshot, edge.cilium_namespace, service)):
            yield problem


def policy_without_lease(snapshot: Snapshot, cilium_namespace: str, name: str, frontend: Frontend) -> Finding | None:
    """Report a missing lease under one policy, unless announcements are off: the policy outlives that run's gate."""
    policy = snapshot.get(kinds.L2_POLICY, name)
    service = snapshot.get(kinds.SERVICE, *frontend.service)
    if not (policy and service and _announces(policy, service)):
        return None
    cilium = lookup.read_cilium(snapshot.cluster, cilium_namespace)
    is_on = cilium and cilium.is_on(settings.L2_ANNOUNCEMENTS)
    return _lease_problem(snapshot, cilium_namespace, service) if is_on else None


def without_session(edge: LiveEdge, gateway: Gateway) -> Iterator[Finding]:
    if edge.cilium and edge.cilium.is_on(settings.BGP) and _pooled(edge, gateway):
        yield from bgp.password_missing(edge.snapshot, edge.cilium)
        yield from bgp.sessions_down(edge.snapshot)


def _pooled(edge: LiveEdge, gateway: Gateway) -> list[tuple[Manifest, str]]:
    """Return the Gateway's Service with its first address from a pool, if it has one."""
    if edge.host_network:
        return []
    own = Frontend(namespace=gateway.manifest.namespace, name=gateway.manifest.name, via="loadBalancer")
    known = edge.client.frontends.get(own.name, own)
    service = edge.snapshot.get(kinds.SERVICE, *(known if known.namespace == own.namespace else own).service)
    if service is None:
        return []
    blocks: list[addresses.Block] = []
    for pool in edge.snapshot.all(kinds.POOL):
        blocks += addresses.read_blocks(pool).values()
    given = addresses.of_load_balancer(service)
    return [(service, address) for address in given if any(block.holds(address) for block in blocks)][:1]


def _policies(edge: LiveEdge, service: Manifest) -> list[Manifest]:
    return [policy for policy in edge.snapshot.all(kinds.L2_POLICY) if _announces(policy, service)]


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
    pairs = itertools.product(policies, nodes)
    if policies and nodes and not any(selects(policy.spec.get("nodeSelector"), node) for policy, node in pairs):
        return f"{policies[0]} selects no node", "Label a node, or correct the policy's nodeSelector."
    return None


def _announces(policy: Manifest, service: Manifest) -> bool:
    return (
        bool(policy.spec.get("loadBalancerIPs"))
        and service.spec.get("loadBalancerClass") in (None, "io.cilium/l2-announcer")
        and selectors.selects_service(policy.spec.get("serviceSelector"), service)
    )


def _lease_problem(snapshot: Snapshot, cilium_namespace: str, service: Manifest) -> Finding | None:
    """Ask the lease, if it may be read, whether a node answers ARP. A client with the address cached cannot tell."""
    names = [form.format(service.namespace, service.name) for form in _LEASE_NAMES]
    leases = list(filter(None, (snapshot.get(kinds.LEASE, name, cilium_namespace) for name in names)))
    if not all(snapshot.sees(kinds.LEASE, cilium_namespace, name) for name in names):
        return None
    flaws = [_flaw(lease, snapshot.cluster.now()) for lease in leases]
    if None in flaws:
        return None
    what = flaws[0] if flaws else f"it has no L2 lease in the namespace {cilium_namespace}"
    message = f"no node answers ARP for {service}: {what}"
    fix = (
        "An agent on a node that the policy selects must take it. Check that one runs there, that it was restarted "
        "after l2announcements.enabled was set, and that its ClusterRole allows leases."
    )
    return error(Code.L2_LEASE_MISSING, message, fix, subject=service.key)


def _flaw(lease: Manifest, now: datetime.datetime) -> str | None:
    holder, renewed, seconds = (lease.spec.get(key) for key in ("holderIdentity", "renewTime", "leaseDurationSeconds"))
    if not holder:
        return f"its L2 lease {lease.key} has no holder"
    # Twice its duration leaves room for a node's clock that lags behind the API server's.
    if renewed and seconds and (now - datetime.datetime.fromisoformat(renewed)).total_seconds() > 2 * seconds:
        return f"the node {holder} no longer renews its L2 lease {lease.key}"
    return None
