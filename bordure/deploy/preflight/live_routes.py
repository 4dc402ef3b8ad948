"""Finds live routes, above all the teams' own, that the plan would detach from their hosts."""

import collections
from collections.abc import Collection, Iterable, Iterator, Sequence

from ...cluster.api import ApiClient
from ...cluster.snapshot import Snapshot
from ...controllers.envoy_gateway.installation import GUARDING
from ...controllers.envoy_gateway.policies import reaches
from ...findings import Code, Finding, error, some_of, warning
from ...kube import hostnames, kinds
from ...kube.objects import TEAM_LABEL, Manifest
from ...plan.model import Plan
from ...routing import Verdicts, judge
from ...routing.listeners import read_owner
from ...routing.routes import Route, read_route
from .. import helper_routes
from ..bridges import plan_bridge

_Served = dict[tuple[str, str], str]
"""Maps a route's Gateway and hostname to the hostname of the listener that serves it."""


def check(cluster: ApiClient, plan: Plan, gateways: Collection[str] | None) -> Iterator[Finding]:
    for route, team, lost in _losses(cluster, plan, gateways):
        if not plan.owns(route.manifest):
            yield from _teams_route(plan, route, team, lost)
            continue
        # Components that are made one by one do not know each other's hosts in time to build a bridge.
        moved = _moved(plan, route, lost)
        if hosts := sorted(
            place[1] for place in moved if gateways is not None or not _bridge(cluster, plan, route, place)
        ):
            message = f"{route} loses {some_of(hosts, 5)}, which is then not served until its new route is live"
            fix = (
                "Run it at a quiet hour. A host moves without a gap if it is not passthrough, and gets no more closed."
            )
            yield warning(Code.TRAFFIC_INTERRUPTED, message, fix, plan.stack.place("teams"), route.key)


def bridges(cluster: ApiClient, plan: Plan) -> list[Manifest]:
    """Return the bridges for the hosts that routes of the stack lose, since Pulumi changes the Gateway before them."""
    own = ((route, lost) for route, _, lost in _losses(cluster, plan, None) if plan.owns(route.manifest))
    planned = (_bridge(cluster, plan, route, place) for route, lost in own for place in _moved(plan, route, lost))
    return list(filter(None, planned))


def _bridge(cluster: ApiClient, plan: Plan, route: Route, place: tuple[str, str]) -> Manifest | None:
    guards = (found for found in Snapshot(cluster).policies(route.namespace) if found.api_kind in GUARDING)
    is_guarded = any(reaches(guard, route.manifest) for guard in guards)
    return plan_bridge(plan, route, *place, is_guarded=is_guarded)


def _losses(
    cluster: ApiClient, plan: Plan, gateways: Collection[str] | None
) -> Iterator[tuple[Route, str | None, _Served]]:
    """Yield each live route with its team, and with the hosts at which the planned listeners would not take it."""
    snapshot = Snapshot(cluster)
    holders = (kinds.GATEWAY, kinds.LISTENER_SET)
    live = [holder for kind in holders for holder in snapshot.all(kind) if plan.owns(holder)]
    planned = [holder for holder in plan.objects if holder.api_kind in holders]
    if not live or _outline(live) == _outline(planned):
        return
    routes = [other for other in snapshot.routes() if helper_routes.LABEL not in other.labels and not other.controller]
    kept = [*snapshot.all(kinds.GATEWAY_CLASS), *snapshot.all(kinds.LISTENER_SET)]
    kept = [manifest for manifest in kept if manifest not in live]
    namespaces = {namespace.name: namespace for namespace in snapshot.all(kinds.NAMESPACE, only_metadata=True)}
    before = judge([*kept, *live, *routes, *namespaces.values()], cilium=plan.cilium_version)
    classes = [manifest for manifest in plan.objects if manifest.api_kind == kinds.GATEWAY_CLASS]
    labelled = namespaces | {made.name: made for made in plan.objects if made.api_kind == kinds.NAMESPACE}
    after = judge([*kept, *classes, *planned, *routes, *labelled.values()], cilium=plan.cilium_version)
    teams = {name: namespace.labels.get(TEAM_LABEL) for name, namespace in namespaces.items()}
    was, will_be = _served(before), _served(after)
    for route in before.backend_faults:
        lost = {
            place: listener
            for place, listener in was[route.manifest].items()
            if place not in will_be[route.manifest] and (gateways is None or place[0] in gateways)
        }
        if lost:
            yield route, teams.get(route.namespace), lost


def keep_attached(cluster: ApiClient, plan: Plan) -> None:
    """Make the stack's live routes name both places of a listener that is about to move. Traffic is unchanged."""
    for planned in (route for app in plan.apps.values() for route in (*app.routes, *app.companions)):
        live = cluster.get(planned.api_kind, planned.name, planned.namespace)
        if live and (added := _twins(live, planned)):
            cluster.patch(live, {"spec": {"parentRefs": [*live.spec["parentRefs"], *added]}})


def _twins(live: Manifest, planned: Manifest) -> list[dict[str, object]]:
    """Return the planned parentRefs that name a listener of the live route in its other home."""
    had, refs = read_route(live).parents, planned.spec.get("parentRefs") or []
    both = read_route(Manifest(live.body | {"spec": {"parentRefs": [*refs, *live.spec.get("parentRefs", ())]}}))
    return [
        ref for ref, parent in zip(refs, both.parents, strict=False) if parent not in had and both.twin(parent) in had
    ]


def _outline(holders: Iterable[Manifest]) -> set[object]:
    """Return the listener settings that decide which routes attach, without the API server's defaults."""
    outline: set[object] = set()
    for holder in holders:
        outline.add(holder.identity)
        for listener in read_owner(holder).listeners:
            settings = listener.name, listener.port, listener.protocol, listener.hostname, listener.namespaces
            outline.add((holder.identity, settings))
    return outline


def _served(verdicts: Verdicts) -> dict[Manifest, _Served]:
    served: dict[Manifest, _Served] = collections.defaultdict(dict)
    for gateway, placements in verdicts.placements.items():
        for route, listener, names, _ in placements:
            served[route.manifest] |= {(gateway.manifest.name, name): listener.hostname for name in names}
    return served


def _teams_route(plan: Plan, route: Route, team: str | None, lost: _Served) -> Iterator[Finding]:
    whose = f"{route} of the team {team}" if team else str(route)
    owners = {listener.host: name for name, owned in plan.teams.items() for listener in owned.contract.listeners}
    staying = sorted({name for (_, name), listener in lost.items() if name in owners or listener in owners})
    place = plan.stack.place("teams", *filter(None, [team]))
    if removed := sorted({name for _, name in lost}.difference(staying)):
        message = f"the live {whose} serves {some_of(removed, 5)}, which this run removes"
        yield warning(Code.ROUTE_DETACHED, message, "Tell the team, and have it delete the route.", place, route.key)
    if staying:
        message = f"this change would detach the live {whose} from {some_of(staying, 5)}"
        yield error(Code.ROUTE_DETACHED, message, _way_forward(plan, team, staying, owners), place, route.key)


def _way_forward(plan: Plan, team: str | None, hosts: Sequence[str], owners: dict[str, str]) -> str:
    heir = hostnames.most_specific(owners, hosts[0])
    if heir is None or heir != team:
        return f"Have the route stop naming it first. Or remove the host in one run, and give it to {heir} in the next."
    refs = (listener.parent_ref() for host in hosts for listener in plan.teams[heir].contract.listeners_for(host))
    shown = "; ".join(dict.fromkeys(str(ref).replace("'", "") for ref in refs))
    return (
        f"First have the team add this beside its parentRefs, or set bothParents on its AppRoutes: {shown}. "
        "If its namespace or its Gateway is what changes, keep the old one beside the new until the route has moved."
    )


def _moved(plan: Plan, route: Route, lost: _Served) -> list[tuple[str, str]]:
    """Return the Gateway and the name of each host that one of the stack's routes loses to an app."""
    planned = {manifest.identity: manifest for app in plan.apps.values() for manifest in app.objects}
    if TEAM_LABEL not in route.manifest.labels or (
        (new := planned.get(route.manifest.identity)) and _twins(route.manifest, new)
    ):
        return []
    served = {(host.listener.gateway, host.host) for app in plan.apps.values() for host in app.hosts}
    return sorted(served.intersection(lost))
