"""Whether a node answers ARP for a Service. A client that has its address cached cannot tell, so the lease is asked."""

import datetime

from ....cluster.snapshot import Snapshot
from ....findings import Code, Finding, error
from ....kube import kinds, selectors
from ....kube.objects import Manifest

_LEASE_NAMES = ("cilium-l2announce-{}.{}", "cilium-l2announce-{}-{}")
"""From a Service's namespace and name. Cilium 1.20.5 has the first form, and older releases the second."""


def selects_service(policy: Manifest, service: Manifest) -> bool:
    return (
        bool(policy.spec.get("loadBalancerIPs"))
        and service.spec.get("loadBalancerClass") in (None, "io.cilium/l2-announcer")
        and selectors.selects_service(policy.spec.get("serviceSelector"), service)
    )


def lease_problem(snapshot: Snapshot, cilium_namespace: str, service: Manifest) -> Finding | None:
    """For a Service that a policy selects. None also where these credentials may not read the lease."""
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
