"""Whether ExternalDNS would send clients to nodes that do not listen."""

from collections.abc import Iterator

from ....cluster.snapshot import Snapshot
from ....findings import Code, Finding, error
from ....kube import kinds
from ....kube.objects import DNS_TARGET_KEYS
from ....kube.selectors import selects
from ....plan.model import Plan
from .. import installation
from ..versions import Since


def check(snapshot: Snapshot, plan: Plan) -> Iterator[Finding]:
    """Without a target of its own, a Gateway is published at the addresses of its status."""
    exposition = plan.config.exposition
    if not (exposition.host_network and exposition.node_selector) or plan.cilium_version >= Since.STATUS_OF_SELECTED:
        return
    untargeted = [
        name
        for name, planned in plan.gateways.items()
        if plan.config.gateways[name].is_cilium and planned.gateway.annotations.keys().isdisjoint(DNS_TARGET_KEYS)
    ]
    silent = [node for node in snapshot.all(kinds.NODE) if not selects(exposition.node_selector.as_json(), node.labels)]
    for workload in snapshot.all(kinds.DEPLOYMENT) if untargeted and silent else ():
        container = installation.main_container(workload)
        if "external-dns" in str(container.get("image")) and "gateway-" in str(container):
            message = (
                f"ExternalDNS ({workload.key}) would publish the {silent[0]}, which does not listen: "
                f"Cilium {plan.cilium_version} lists every node in the status of the Gateway {untargeted[0]}"
            )
            fix = f"List the addresses that serve in cluster.nodes, or upgrade to {Since.STATUS_OF_SELECTED} or later."
            yield error(Code.CILIUM_OUTDATED, message, fix, plan.stack.place("exposition", "nodeSelector"))
            return
