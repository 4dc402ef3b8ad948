"""Checks, before `up` writes anything, that the cluster's Cilium or the planned one will carry the edge."""

from collections.abc import Iterator

from ....cluster import lookup, workloads
from ....cluster.snapshot import Snapshot
from ....findings import Code, Finding, Place, error, warning
from ....health import nodes
from ....kube import addresses, kinds
from ....kube.helm_values import value_at
from ....kube.objects import DNS_TARGET_KEYS
from ....kube.selectors import selects
from ....plan.model import Plan
from .. import install, installation
from ..installation import CiliumSetup
from ..rules import stack
from ..rules.allow_lists import LIST_ELSEWHERE, why_not_held
from ..settings import OPERATOR_REPLICAS
from ..traits import is_cilium
from ..versions import Since
from . import bgp, network, running


def check(snapshot: Snapshot, plan: Plan) -> Iterator[Finding]:
    if not plan.config.cilium.install:
        yield from _existing(snapshot, plan)
    elif plan.cilium.release and plan.config.exposition.host_network:
        yield from _protocols(snapshot, plan, install.declared_setup(plan.config))
    yield from bgp.password_left_behind(snapshot, plan)
    yield from _external_dns(snapshot, plan)
    yield from _single_operator(snapshot, plan)


def _single_operator(snapshot: Snapshot, plan: Plan) -> Iterator[Finding]:
    release = plan.cilium.release
    if release and value_at(release.values, OPERATOR_REPLICAS) == 1 and len(snapshot.all(kinds.NODE)) > 1:
        message = "Cilium's operator has one replica, so no route could change while its node is down"
        place = plan.stack.place("cilium", "values", *OPERATOR_REPLICAS.split("."))
        yield warning(
            Code.SINGLE_OPERATOR, message, "Remove this value, now that the cluster has several nodes.", place
        )


def _existing(snapshot: Snapshot, plan: Plan) -> Iterator[Finding]:
    """Check a Cilium that someone else has installed against what the plan has assumed of it."""
    settings, place = plan.config.cilium, plan.stack.place("cilium", "install")
    found = lookup.read_cilium(snapshot.cluster, settings.namespace)
    if found is None:
        agent = next(iter(network.cilium_agents(snapshot)), None)
        if agent and agent.name != installation.AGENT:
            yield network.renamed_cilium(agent, place)
        else:
            fix = f"Set cilium.namespace to {agent.namespace}." if agent else "Let bordure install it."
            yield running.missing(settings.namespace, fix, place)
        return
    if operator := snapshot.get(kinds.DEPLOYMENT, installation.OPERATOR, settings.namespace):
        found = found.with_operator(installation.main_container(operator))
    yield from _protocols(snapshot, plan, found)
    yield from _hidden_clients(plan, found)
    if found.version and found.version != plan.cilium_version:
        message = f"the cluster runs Cilium {found.version}, and the stack was checked against {settings.version}"
        report = warning if found.version.series == plan.cilium_version.series else error
        fix = f'Write "{found.version}".'
        yield report(Code.CILIUM_VERSION_DIFFERS, message, fix, plan.stack.place("cilium", "version"))
    yield from filter(None, [found.problem(install.requirements(plan.config), place)])


def _protocols(snapshot: Snapshot, plan: Plan, setup: CiliumSetup) -> Iterator[Finding]:
    serving = nodes.serving(snapshot, plan) if plan.config.exposition.host_network else []
    return stack.protocol_problems(plan, setup, [addresses.of_node(node) for node in serving])


def _external_dns(snapshot: Snapshot, plan: Plan) -> Iterator[Finding]:
    """Report an ExternalDNS that would publish the addresses in a Gateway's status, where some do not serve clients."""
    exposition = plan.config.exposition
    untargeted = [
        name
        for name, planned in plan.gateways.items()
        if is_cilium(plan.config.controller(name)) and planned.gateway.annotations.keys().isdisjoint(DNS_TARGET_KEYS)
    ]
    deployments = snapshot.all(kinds.DEPLOYMENT) if exposition.host_network and untargeted else []
    containers = ((workload, installation.main_container(workload)) for workload in deployments)
    publishers = [it for it, main in containers if "external-dns" in str(main.get("image")) and "gateway-" in str(main)]
    for node in snapshot.all(kinds.NODE) if publishers else ():
        start, fix = (
            f"ExternalDNS ({publishers[0].key}) would publish",
            "List the addresses that serve in cluster.nodes",
        )
        is_selected = selects(exposition.node_selector.as_json(), node.labels)
        if not is_selected and plan.cilium_version < Since.STATUS_OF_SELECTED:
            message = (
                f"{start} the {node}, which does not listen: "
                f"Cilium {plan.cilium_version} lists every node in the status of the Gateway {untargeted[0]}"
            )
            fix += f", or upgrade to {Since.STATUS_OF_SELECTED} or later."
            yield error(Code.CILIUM_OUTDATED, message, fix, plan.stack.place("exposition", "nodeSelector"))
            return
        # The status has each node's first address, whatever its type and the node's health.
        listed, public = node.status.get("addresses", []), addresses.of_node(node)
        if is_selected and public and ((is_down := workloads.why_down(node)) or listed[0]["address"] != public[0]):
            why = "which is down" if is_down else f"whose address for clients is {public[0]}"
            message = f"{start} {listed[0]['address']} of the {node}, {why}"
            yield warning(Code.DNS_RECORD_WRONG, message, f"{fix}.", plan.stack.place("cluster"), node)


def _hidden_clients(plan: Plan, found: CiliumSetup) -> Iterator[Finding]:
    if not found.hiding_clients:
        return
    message = f"no allow-list can hold: {why_not_held(found)}"
    for place in _allow_lists(plan):
        yield error(Code.ACCESS_IMPOSSIBLE, message, LIST_ELSEWHERE, place)
    for name, team in plan.teams.items():
        direct = {listener.gateway for listener in team.contract.listeners}.difference(team.contract.behind_proxy)
        if direct and plan.config.teams[name].deployers:
            fix = f"Repeat {found.hiding_clients[0].path} under cilium.values, so that admission refuses allow-lists."
            place = plan.stack.place("teams", name, "deployers")
            yield error(Code.ACCESS_IMPOSSIBLE, f"the team {name} may write allow-lists, and {message}", fix, place)


def _allow_lists(plan: Plan) -> Iterator[Place]:
    for name, app in plan.config.apps.items():
        if app.access and app.access.from_:
            yield plan.stack.place("apps", name, "access", "from")
    for name, team in plan.config.teams.items():
        for index, host in enumerate(team.hosts):
            if host.access and host.access.from_:
                yield plan.stack.place("teams", name, "hosts", index, "access", "from")
