"""Routes that a team's policy would refuse today. Admission judges only writes, so an older route stays live."""

import dataclasses
from collections.abc import Collection, Iterator

from ...cluster.edge import LiveEdge
from ...cluster.snapshot import Snapshot
from ...deploy import helper_routes
from ...findings import NOWHERE, Code, Finding, error
from ...kube.objects import Manifest
from ...plan import policy
from ...plan.contract import ClientSettings, Contract
from ...plan.model import Plan
from ...routing import judge
from ...rules import protection
from ...validation import policies
from .drift import HOLDS_SECRET


def check(snapshot: Snapshot, plan: Plan) -> Iterator[Finding]:
    if not plan.gateways:
        return
    gateways = [(gateway.gateway.namespace, gateway.gateway.name) for gateway in plan.gateways.values()]
    routes = snapshot.routes()
    yield from _protection(
        LiveEdge(snapshot, plan.listeners, plan.client, plan), [t.contract_map for t in plan.teams.values()]
    )
    for team in plan.teams.values():
        if plan.stack.hides(team.contract_map.body):
            snapshot.skip(f"the routes of the team {team.contract.team} against its policy", HOLDS_SECRET)
            continue
        yield from refused(team.contract, gateways, [r for r in routes if r.namespace in team.contract.namespaces])


def check_contract(snapshot: Snapshot, contract: Contract) -> Iterator[Finding]:
    gateways = {(listener.namespace, listener.gateway) for listener in contract.listeners}
    # That a team may not read the platform's objects is no gap in its audit.
    own = Snapshot(snapshot.cluster, contract.namespaces)
    yield from _protection(LiveEdge(own, contract.listeners, ClientSettings(), None, contract), [])
    for namespace in contract.namespaces:
        yield from refused(contract, gateways, snapshot.routes(namespace))


def _protection(edge: LiveEdge, contracts: list[Manifest]) -> Iterator[Finding]:
    live = [*(each for each in edge.running.objects if helper_routes.LABEL not in each.labels), *contracts]
    subject = dataclasses.replace(edge.running, objects=live, verdicts=judge(live, cilium=edge.version))
    return (dataclasses.replace(each, place=NOWHERE) for each in protection.check(subject))


def refused(contract: Contract, gateways: Collection[tuple[str, str]], routes: list[Manifest]) -> Iterator[Finding]:
    """`routes` come from the cluster, and so have their defaults."""
    variables, validations = policy.route_checks(contract, gateways)
    spec = {"variables": [{"name": k, "expression": v} for k, v in variables.items()], "validations": validations}
    for route in routes:
        namespace = {"metadata": {"name": route.namespace}}
        if denials := list(policies.denials(spec, route, route.body, namespace)):
            message = (
                f"{route} is live, and the policy of the team {contract.team} would refuse it: {' '.join(denials)}"
            )
            fix = f"Bring it within the team's contract, widen teams.{contract.team}, or delete it."
            yield error(Code.ROUTE_OUTSIDE_POLICY, message, fix, subject=route.key)
