"""Finds routes that a team's policy would refuse today. Admission judges only writes, so older routes stay live."""

import dataclasses
from collections.abc import Collection, Iterator

from ...cluster import lookup
from ...cluster.edge import LiveEdge
from ...cluster.snapshot import Snapshot
from ...deploy import helper_routes, logins
from ...deploy.preflight import unjudged
from ...findings import NOWHERE, Code, Finding, error
from ...kube.objects import Manifest
from ...plan.contract import ClientSettings, Contract
from ...plan.model import Plan
from ...routing import judge
from ...rules import protection
from .drift import HOLDS_SECRET


def check(snapshot: Snapshot, plan: Plan) -> Iterator[Finding]:
    if not plan.gateways:
        return
    gateways = [(gateway.gateway.namespace, gateway.gateway.name) for gateway in plan.gateways.values()]
    routes = snapshot.routes()
    contracts = [team.contract_map for team in plan.teams.values()]
    yield from _protection(LiveEdge(snapshot, plan.listeners, plan.client, plan), contracts)
    for team in plan.teams.values():
        if plan.stack.hides(team.contract_map.body):
            snapshot.skip(f"the routes of the team {team.contract.team} against its policy", HOLDS_SECRET)
            continue
        terms = lookup.with_selected(snapshot.cluster, team.contract)
        yield from refused(terms, gateways, [route for route in routes if route.namespace in terms.namespaces])
        yield from _refused_policies(snapshot, terms)


def check_contract(snapshot: Snapshot, contract: Contract) -> Iterator[Finding]:
    gateways = {(listener.namespace, listener.gateway) for listener in contract.listeners}
    # That a team may not read the platform's objects is no gap in its audit.
    own = Snapshot(snapshot.cluster, contract.namespaces)
    yield from _protection(LiveEdge(own, contract.listeners, ClientSettings(), None, contract), [])
    for namespace in contract.namespaces:
        yield from refused(contract, gateways, snapshot.routes(namespace))
    yield from _refused_policies(snapshot, contract)


def _refused_policies(snapshot: Snapshot, contract: Contract) -> Iterator[Finding]:
    homes = contract.namespaces if any(listener.has_policies for listener in contract.listeners) else ()
    for found, denial in logins.refused_policies(contract, (it for home in homes for it in snapshot.policies(home))):
        message = f"{found} is live, and the policy of the team {contract.team} would refuse it: {denial}"
        yield error(Code.ROUTE_OUTSIDE_POLICY, message, "Change it, or delete it.", subject=found.key)


def _protection(edge: LiveEdge, contracts: list[Manifest]) -> Iterator[Finding]:
    live = [*(made for made in edge.running.objects if helper_routes.LABEL not in made.labels), *contracts]
    subject = dataclasses.replace(edge.running, objects=live, verdicts=judge(live, cilium=edge.version))
    return (dataclasses.replace(finding, place=NOWHERE) for finding in protection.check(subject))


def refused(contract: Contract, gateways: Collection[tuple[str, str]], routes: list[Manifest]) -> Iterator[Finding]:
    for route, denials in unjudged.refusals(contract, gateways, routes):
        message = f"{route} is live, and the policy of the team {contract.team} would refuse it: {denials}"
        fix = f"Bring it within the team's contract, widen teams.{contract.team}, or delete it."
        yield error(Code.ROUTE_OUTSIDE_POLICY, message, fix, subject=route.key)
