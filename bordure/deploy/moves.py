"""Sees Cilium's agents through a move between hostNetwork and a load balancer.

Helm restarts the agents, the operator and Envoy together, so an agent loads the listeners of the old mode. Envoy has
the capabilities of only one mode, and refuses the other's. An agent whose listener was refused goes on sending that
one, even after the operator has rewritten it. So the agents start once more, when all else has changed.
"""

from collections.abc import Iterator

from ..cluster import lookup, workloads
from ..cluster.api import ApiClient
from ..cluster.waiting import require_none, say, wait_for
from ..controllers.cilium import installation
from ..controllers.cilium.installation import CiliumSetup
from ..findings import Code, Finding, error
from ..health import rollouts
from ..kube import kinds
from ..kube.fields import items_at
from ..plan import contract
from ..plan.metadata import STACK_LABEL

_LOADED = "bordure/loaded-for"
"""The annotation on the agents' DaemonSet, from the first move on: the mode of their listeners, or `moving`."""
_LISTENER = "type.googleapis.com/envoy.config.listener.v3.Listener"


def finish(cluster: ApiClient, namespace: str, timeout: int) -> None:
    """Restart the agents if the mode has changed. The cluster records that, so a killed run can go on or back."""
    found = lookup.read_cilium(cluster, namespace)
    if found is None or _earlier_modes(cluster, found) <= {mode := _mode(found.host_network)}:
        return
    cluster.patch(found.agent, {"metadata": {"annotations": {_LOADED: "moving"}}})
    wait_for(lambda: require_none(_obstacles(cluster, found)), timeout)
    say(f"restarting Cilium's agents, so that they load the listeners for {mode}")
    workloads.restart(cluster, found.agent)
    cluster.patch(found.agent, {"metadata": {"annotations": {_LOADED: mode}}})


def _mode(host_network: bool) -> str:
    return "hostNetwork" if host_network else "loadBalancer"


def _earlier_modes(cluster: ApiClient, found: CiliumSetup) -> set[str]:
    """Return the modes that the agents last ran in. Before the first move, the teams' contracts tell them."""
    if loaded := found.agent.annotations.get(_LOADED):
        return {loaded}
    ways: set[str] = set()
    for client in filter(None, map(contract.read_client, cluster.list(kinds.CONFIG_MAP, contract.NAMESPACE))):
        ways.update(frontend.via for frontend in client.frontends.values())
    return {_mode(via == "hostNetwork") for via in ways - {"controller"}}


def _obstacles(cluster: ApiClient, found: CiliumSetup) -> Iterator[Finding | None]:
    namespace = found.agent.namespace
    down = sum(bool(workloads.why_down(node)) for node in cluster.list(kinds.NODE))
    for kind, name in ((kinds.DEPLOYMENT, installation.OPERATOR), (kinds.DAEMON_SET, installation.ENVOY)):
        if workload := cluster.get(kind, name, namespace):
            yield rollouts.problem(cluster, workload, nodes_down=down)
    for gateway in cluster.list(kinds.GATEWAY, labels=STACK_LABEL):
        config = cluster.get(kinds.ENVOY_CONFIG, installation.service_of(gateway.name), gateway.namespace)
        resources = items_at(config.spec, "resources") if config else []
        # Only in hostNetwork does the operator choose a listener's address.
        if any(("address" in part) != found.host_network for part in resources if part.get("@type") == _LISTENER):
            message = f"Cilium's operator has not rewritten the listeners of {gateway} for {_mode(found.host_network)}"
            fix = f"See `kubectl logs -n {namespace} deployment/{installation.OPERATOR}`."
            yield error(Code.GATEWAY_NOT_JUDGED, message, fix, subject=gateway)
