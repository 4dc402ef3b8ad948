"""Whether each team's contract says what the stack declares, and what the cluster has today."""

import json
from collections.abc import Iterator
from typing import Any

import pydantic

from ... import contract
from ...config.fields import is_ip
from ...contract import Reach
from ...findings import Finding, error, warning
from ...objects import Manifest
from ...plan.model import Plan, TeamPlan
from .. import kinds, reach
from ..snapshot import FORBIDDEN, Snapshot
from . import defaults, drift
from .differences import Comparison, Difference


def check(snapshot: Snapshot, plan: Plan) -> Iterator[Finding]:
    needed = [listener for team in plan.teams.values() for listener in team.contract.listeners]
    today, forbidden, findings = reach.settle_each(snapshot.cluster, plan.reach.of(needed))
    for what in forbidden:
        snapshot.skip(what, FORBIDDEN)
    yield from (found for found in findings if found.code != "certificate-not-ready")  # Said with the certificates.
    for team in plan.teams.values():
        if live := snapshot.get(kinds.CONFIG_MAP, team.contract_map.name, contract.NAMESPACE):
            yield from compare(team, live, today)
    if plan.config.cluster.nodes:
        yield from departed_nodes(plan, snapshot.all(kinds.NODE))


def departed_nodes(plan: Plan, nodes: list[Manifest]) -> Iterator[Finding]:
    """Where no declared address is a node's, clients come through NAT, and nothing can be told."""
    held = {address for node in nodes for address in reach.node_addresses(node.body, "ExternalIP", "InternalIP")}
    declared = plan.config.cluster.nodes
    for index, address in enumerate(declared if held.intersection(declared) else ()):
        if is_ip(address) and address not in held:
            message = f"no node has the address {address}, which the stack gives to clients"
            fix = "Correct cluster.nodes, and run `pulumi up`."
            yield warning("node-gone", message, fix, plan.stack.place("cluster", "nodes", index), address)


def compare(team: TeamPlan, live: Manifest, today: Reach) -> Iterator[Finding]:
    """`today` holds the entrances and roots that are known."""
    declared, data = team.contract_map, live.body.get("data") or {}
    found = defaults.differences(declared.body | {"data": data}, live.body)
    terms = json.loads(team.contract.as_text())
    found += Comparison().between(terms, _parsed(data.get(contract.CONTRACT_KEY)), (contract.CONTRACT_KEY,))
    try:
        promised = Reach.model_validate_json(data.get(contract.REACH_KEY, ""))
    except pydantic.ValidationError:
        found.append(Difference((contract.REACH_KEY,), "", data.get(contract.REACH_KEY)))
    else:
        # Which Gateways and issuers it names follows from the stack; what it says of them, from the cluster.
        for section in ("entrances", "trust"):
            names = (sorted(getattr(each, section)) for each in (team.reach, promised))
            found += Comparison().between(next(names), next(names), (contract.REACH_KEY, section))
        if data.get(contract.CA_KEY, "") != promised.ca_certificate:
            found.append(Difference((contract.CA_KEY,), "", data.get(contract.CA_KEY)))
        yield from _stale(declared, promised, today)
    if found:
        yield drift.changed(declared, found)


def _stale(declared: Manifest, promised: Reach, today: Reach) -> Iterator[Finding]:
    def stale(what: str, step: str) -> Finding:
        message = f"the contract of the team {declared.name} {what}"
        fix = f"Run `pulumi up --replace '**::{step}'`, which asks the cluster again."
        return error("contract-stale", message, fix, declared.place(), declared.key)

    for name, entrance in promised.entrances.items():
        now = today.entrances.get(name, entrance)
        if (set(entrance.addresses), entrance.ports) != (set(now.addresses), now.ports):
            what = f"gives {_where(entrance)} for the Gateway {name}, which is now at {_where(now)}"
            yield stale(what, f"address/{name}")
    for name, trust in promised.trust.items():
        if today.trust.get(name, trust).pem != trust.pem:
            yield stale(f"holds another CA for {name} than the one in use", "private-roots")


def _where(entrance: contract.Entrance) -> str:
    ports = ", ".join(map(str, entrance.ports.values()))
    return (", ".join(entrance.addresses) or "no address") + (f" (ports {ports})" if ports else "")


def _parsed(text: str | None) -> Any:
    try:
        return text and json.loads(text)
    except ValueError:
        return text
