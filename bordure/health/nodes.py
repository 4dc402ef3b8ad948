"""Checks that the nodes can carry the edge: their ports, their taints and their health."""

from collections.abc import Collection, Iterable, Iterator

from ..cluster import workloads
from ..cluster.snapshot import Snapshot
from ..controllers.cilium import distributions
from ..findings import NOWHERE, Code, Finding, Place, error, some_of, warning
from ..kube import addresses, kinds, selectors
from ..kube.helm_values import value_at
from ..kube.objects import Json, Manifest
from ..plan.model import Plan
from . import cert_manager

_PASSING_TAINTS = ("node.kubernetes.io/", "node.cilium.io/", "node.cloudprovider.kubernetes.io/")
"""The prefixes of the taints that go away once the node has its network."""
_FREE_THE_PORT = "Remove it, or give the Gateway other `ports`, other nodes, or a load balancer."
_DISABLE_TRAEFIK = "Start k3s with --disable=traefik, or give the Gateway other `ports`."


def check(snapshot: Snapshot, plan: Plan) -> Iterator[Finding]:
    for node in snapshot.all(kinds.NODE):
        if reason := workloads.why_down(node):
            message = f"the node {node.name} is down ({reason}), and a restart of Envoy would stop at it"
            yield warning(Code.NODE_DOWN, message, "Repair it, or delete its Node object.", subject=node)
    yield from _taints(snapshot, plan)
    if plan.config.exposition.host_network:
        yield from _ports(snapshot, plan)


def serving(snapshot: Snapshot, plan: Plan) -> list[Manifest]:
    """Return the nodes that clients connect to in hostNetwork."""
    selected = snapshot.all(kinds.NODE, labels=selectors.as_text(plan.config.exposition.node_selector.match_labels))
    return [node for node in selected if set(addresses.of_node(node)) & set(plan.config.cluster.nodes)] or selected


def port_holders(
    pods: Iterable[Manifest], nodes: Iterable[Manifest], ports: Collection[int], place: Place = NOWHERE
) -> Iterator[Finding]:
    """Report pods with a hostPort on these ports. That is no socket, so Envoy would bind and get no traffic."""
    at = {node.name: {"", "0.0.0.0", *addresses.of_node(node)} for node in nodes}
    holders: dict[object, tuple[Manifest, set[int]]] = {}
    for pod in pods:
        # A pod that is not scheduled yet may go to any node.
        own = at.get(pod.spec["nodeName"], set()) if pod.spec.get("nodeName") else {"", "0.0.0.0"}
        declared = (port for container in pod.spec["containers"] for port in container.get("ports", ()))
        held = {
            entry.get("hostPort")
            for entry in declared
            if entry.get("protocol", "TCP") == "TCP" and entry.get("hostIP", "") in own
        }
        if (held := held.intersection(ports)) and pod.status.get("phase") not in ("Succeeded", "Failed"):
            holders.setdefault(pod.controller.get("uid", pod.key), (pod, held))
    for pod, held in holders.values():
        message = (
            f"the {pod} takes port {some_of([*map(str, sorted(held))], 5)} of {pod.spec.get('nodeName') or 'a node'}"
        )
        fix = _DISABLE_TRAEFIK if pod.name.startswith("svclb-traefik") else _FREE_THE_PORT
        yield error(Code.PORT_TAKEN, f"{message}, so the Gateway would get no traffic there", fix, place, pod)


def _ports(snapshot: Snapshot, plan: Plan) -> Iterator[Finding]:
    """Report taken ports among those new to a Gateway. The gate checks the others, without listing every pod."""
    for name, planned in plan.gateways.items():
        place = plan.stack.place("gateways", name, "ports")
        live = snapshot.get(kinds.GATEWAY, planned.gateway.name, planned.gateway.namespace)
        ports = {
            listener["port"]
            for parent in (planned.gateway, *planned.listener_sets)
            for listener in parent.spec["listeners"]
        }
        ports -= {listener["port"] for listener in live.spec["listeners"]} if live else set()
        if not (plan.config.controller(name).listens_on_nodes and ports):
            continue
        nodes = serving(snapshot, plan)
        found = list(port_holders(snapshot.all(kinds.POD), nodes, ports, place))
        if not found and ports & {80, 443} and _will_run_traefik(snapshot, nodes):
            message = "k3s will install Traefik once the pods have a network, and give it the nodes' ports 80 and 443"
            found.append(error(Code.PORT_TAKEN, message, _DISABLE_TRAEFIK, place))
        yield from found


def _will_run_traefik(snapshot: Snapshot, nodes: list[Manifest]) -> bool:
    job = distributions.of(nodes) is distributions.K3S and snapshot.get(
        kinds.JOB, "helm-install-traefik", "kube-system"
    )
    flags = "".join(node.annotations.get("k3s.io/node-args", "") for node in snapshot.all(kinds.NODE))
    return bool(job and not job.holds("Complete") and "servicelb" not in flags)


def _taints(snapshot: Snapshot, plan: Plan) -> Iterator[Finding]:
    release, nodes = plan.issuers and plan.issuers.release, snapshot.all(kinds.NODE)
    if not (release and nodes) or cert_manager.controller(snapshot.cluster):
        return
    for part in ("", "webhook.", "cainjector."):
        tolerations = value_at(release.values, f"{part}tolerations") or []
        if all(obstacles := [_obstacle(node, tolerations) for node in nodes]):
            message = f"cert-manager has no node to run on: {some_of(list(filter(None, obstacles)), 3, '; ')}"
            fix = (
                "Add a node, or free one with `kubectl taint node NAME KEY-` or `kubectl uncordon NAME`. Or set "
                "tolerations, webhook.tolerations and cainjector.tolerations in tls.certManager.values."
            )
            yield error(Code.NO_NODE_TO_RUN_ON, message, fix, plan.stack.place("tls", "certManager", "values"))
            return


def _obstacle(node: Manifest, tolerations: list[Json]) -> str | None:
    if node.spec.get("unschedulable"):
        return f"{node.name} is cordoned"
    for taint in node.spec.get("taints") or ():
        is_lasting = taint["effect"] != "PreferNoSchedule" and not taint["key"].startswith(_PASSING_TAINTS)
        if is_lasting and not any(_tolerates(toleration, taint) for toleration in tolerations):
            return f"{node.name} has the taint {taint['key']}"
    return None


def _tolerates(toleration: Json, taint: Json) -> bool:
    is_meant = all(toleration.get(key) in (None, "", taint[key]) for key in ("key", "effect"))
    return is_meant and (
        toleration.get("operator") == "Exists" or toleration.get("value", "") == taint.get("value", "")
    )
