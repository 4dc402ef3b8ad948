"""Judges routes that no team's policy has judged. Admission sees only writes, so it never sees an older route."""

from collections.abc import Collection, Iterable, Iterator

from ...cluster.snapshot import Snapshot
from ...findings import Code, Finding, error
from ...kube import kinds
from ...kube.cel import named
from ...kube.objects import Manifest
from ...plan import contract, policy
from ...plan.contract import Contract
from ...plan.model import Plan
from ...routing import judge
from ...validation import policies

_HOLDERS = (kinds.GATEWAY_CLASS, kinds.GATEWAY, kinds.LISTENER_SET, kinds.NAMESPACE)


def check(snapshot: Snapshot, plan: Plan) -> Iterator[Finding]:
    """Report the routes in a team's new namespaces that this run would start to serve, and that its policy refuses."""
    gateways = [(made.gateway.namespace, made.gateway.name) for made in plan.gateways.values()]
    earlier = filter(None, map(contract.read, snapshot.all(kinds.CONFIG_MAP, contract.NAMESPACE)))
    judged = {(terms.team, namespace) for terms in earlier for namespace in terms.namespaces}
    for name, team in plan.teams.items():
        new = [namespace for namespace in team.contract.namespaces if (name, namespace) not in judged]
        if not new:
            continue
        held = (route for route in snapshot.routes() if route.namespace in new and not plan.owns(route))
        for route, denials in refusals(team.contract, gateways, held):
            live = [holder for kind in _HOLDERS for holder in snapshot.all(kind)]
            if _serving(plan, plan.objects, route) - _serving(plan, live, route):
                message = f"this run would start to serve {route}, which the policy of {name} refuses: {denials}"
                fix = "Have it changed or deleted. Then run `pulumi up` again."
                yield error(Code.ROUTE_OUTSIDE_POLICY, message, fix, plan.stack.place("teams", name), route.key)


def refusals(
    terms: Contract, gateways: Collection[tuple[str, str]], routes: Iterable[Manifest]
) -> Iterator[tuple[Manifest, str]]:
    """Yield each live route that the team's policy would refuse, with the words in which it would."""
    variables, validations = policy.route_checks(terms, gateways)
    spec = {"variables": named(variables), "validations": validations}
    for route in routes:
        if denials := " ".join(policies.denials(spec, route, route.body, {"metadata": {"name": route.namespace}})):
            yield route, denials


def _serving(plan: Plan, objects: Iterable[Manifest], route: Manifest) -> set[str]:
    """Return those Gateways among the objects that serve the route."""
    holders = [holder for holder in objects if holder.api_kind in _HOLDERS]
    placements = judge([*holders, route], cilium=plan.cilium_version).placements
    return {gateway.manifest.key for gateway, placed in placements.items() if placed}
