"""Checks that each team's contract says what the stack declares, and what the cluster has today."""

import json
from collections.abc import Iterator, Set
from typing import Any

from ...cluster import lookup, workloads
from ...cluster.snapshot import FORBIDDEN, Snapshot
from ...findings import Code, Finding, error, warning
from ...kube import kinds
from ...kube.addresses import is_ip, of_node
from ...kube.objects import Manifest
from ...plan import contract
from ...plan.contract import ClientSettings
from ...plan.model import Plan, TeamPlan
from . import drift
from .differences import Comparison, Drift, differences


def check(snapshot: Snapshot, plan: Plan) -> Iterator[Finding]:
    needed = [listener for team in plan.teams.values() for listener in team.contract.listeners]
    today, forbidden, findings = lookup.resolve_each(snapshot.cluster, plan.client.of(needed))
    for what in forbidden:
        snapshot.skip(what, FORBIDDEN)
    yield from (found for found in findings if found.code != Code.CERTIFICATE_NOT_READY)  # `certificates` says those.
    down = workloads.down_addresses(snapshot.cluster)
    for team in plan.teams.values():
        live = snapshot.get(kinds.CONFIG_MAP, team.contract_map.name, contract.NAMESPACE)
        if live and not plan.stack.hides(team.contract_map.body):  # `drift` names such a contract as not checked.
            yield from compare(team, live, today, down)
    if plan.config.cluster.nodes:
        yield from departed_nodes(plan, snapshot.all(kinds.NODE))


def departed_nodes(plan: Plan, nodes: list[Manifest]) -> Iterator[Finding]:
    """Warn of declared addresses that no node has. If none is a node's, clients use NAT, and nothing can be told."""
    held = {address for node in nodes for address in of_node(node)}
    declared = plan.config.cluster.nodes
    for index, address in enumerate(declared if held.intersection(declared) else ()):
        if is_ip(address) and address not in held:
            message = f"no node has the address {address}, which the stack gives to clients"
            fix = "Correct cluster.nodes, and run `pulumi up`."
            yield warning(Code.NODE_GONE, message, fix, plan.stack.place("cluster", "nodes", index), address)


def compare(team: TeamPlan, live: Manifest, today: ClientSettings, down: Set[str] = frozenset()) -> Iterator[Finding]:
    """Yield how a live contract differs from the plan, and from the frontends and roots known `today`."""
    declared, data = team.contract_map, live.body.get("data") or {}
    found = differences(declared.body | {"data": data}, live.body)
    terms = json.loads(team.contract.as_text())
    found += Comparison().between(terms, _parsed(data.get(contract.CONTRACT_KEY)), (contract.CONTRACT_KEY,))
    if (promised := contract.read_client(live)) is None:
        found.append(Drift((contract.CLIENT_KEY,), "", data.get(contract.CLIENT_KEY)))
    else:
        # Which Gateways and issuers it names follows from the stack; what it says of them, from the cluster.
        planned, given = (
            {"entrances": sorted(client.frontends), "trust": sorted(client.trust)} for client in (team.client, promised)
        )
        found += Comparison().between(planned, given, (contract.CLIENT_KEY,))
        if data.get(contract.CA_KEY, "") != promised.ca_certificate:
            found.append(Drift((contract.CA_KEY,), "", data.get(contract.CA_KEY)))
        yield from _stale(declared, promised, today, down)
    if found:
        yield drift.changed(declared, found)


def _stale(declared: Manifest, promised: ClientSettings, today: ClientSettings, down: Set[str]) -> Iterator[Finding]:
    def stale(what: str, step: str) -> Finding:
        message = f"the contract of the team {declared.name} {what}"
        fix = f"Run `pulumi up --replace '**::{step}'`, which asks the cluster again."
        return error(Code.CONTRACT_STALE, message, fix, declared.place(), declared.key)

    for name, frontend in promised.frontends.items():
        now = today.frontends.get(name, frontend)
        # A node that is down keeps its place, since it may come back. It has a warning of its own.
        if (set(frontend.addresses) - down, frontend.ports) != (set(now.addresses) - down, now.ports):
            what = f"gives {_where(frontend)} for the Gateway {name}, which is now at {_where(now)}"
            yield stale(what, f"address/{name}")
    for name, trust in promised.trust.items():
        if today.trust.get(name, trust).pem != trust.pem:
            yield stale(f"holds another CA for {name} than the one in use", "private-roots")


def _where(frontend: contract.Frontend) -> str:
    ports = ", ".join(map(str, frontend.ports.values()))
    return (", ".join(frontend.addresses) or "no address") + (f" (ports {ports})" if ports else "")


def _parsed(text: str | None) -> Any:
    try:
        return text and json.loads(text)
    except ValueError:
        return text
