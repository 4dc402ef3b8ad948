"""Finds Services, ports and grants that a run would take from a route that goes on serving."""

from collections.abc import Iterable, Iterator

from ...cluster.snapshot import Snapshot
from ...findings import Code, Finding, Place, error
from ...kube import kinds
from ...kube.objects import GATEWAY_GROUP, TEAM_LABEL, Manifest, condition
from ...kube.version import Version
from ...routing import judge
from ...routing.inventory import SERVICE, Fault, Inventory
from ...routing.routes import Reference, Route, read_route
from .. import helper_routes
from ..state import Resource

_Identity = tuple[str, str, str]
_GRANT = (GATEWAY_GROUP, "ReferenceGrant")
_PARENTS = (kinds.GATEWAY_CLASS, kinds.GATEWAY, kinds.LISTENER_SET)


def check(
    snapshot: Snapshot, recorded: Iterable[Resource], planned: Iterable[Manifest], cilium: Version, place: Place
) -> Iterator[Finding]:
    """Report routes that lose a backend as `planned` replaces `recorded`. Ask the cluster only if one might."""
    new = {manifest.identity: manifest for manifest in planned}
    old = {identity_of(resource): resource for resource in recorded}
    gone = {key for key in old.keys() - new.keys() if not old[key].body.get("retainOnDelete")}
    narrowed = {key: new[key] for key in old.keys() & new.keys() if _may_narrow(old[key], new[key])}
    lost = {key for key in gone if key[:2] in (SERVICE, _GRANT)} | narrowed.keys()
    if not lost:
        return
    backends: list[Manifest] = []
    for namespace in sorted({key.partition("/")[0] for *_, key in lost}):
        backends += snapshot.all(kinds.SERVICE, namespace) + snapshot.all(kinds.REFERENCE_GRANT, namespace)
    grants = {key: manifest for key, manifest in new.items() if key[:2] == _GRANT}
    before = Inventory(backends, complete=True)
    after = Inventory(_changed(backends, narrowed | grants, gone), complete=True)
    labelled = [*backends, *snapshot.all(kinds.NAMESPACE, only_metadata=True)]
    teams = {manifest.namespace or manifest.name: manifest.labels.get(TEAM_LABEL) for manifest in labelled}
    for route in _staying(snapshot, new, gone, cilium):
        found = []
        for _, reference in route.references():
            was, will_be = (side.fault(route.kind, route.namespace, reference, SERVICE) for side in (before, after))
            if will_be and not was:
                found.append(_in_use(route, teams.get(route.namespace), reference, will_be, place))
        yield from {finding.message: finding for finding in found}.values()


def identity_of(resource: Resource) -> _Identity:
    """Return the identity of the resource's object. A resource's type reads `kubernetes:GROUP/VERSION:KIND`."""
    api_version, _, kind = resource.type.removeprefix("kubernetes:").rpartition(":")
    group = api_version.partition("/")[0]
    return "" if group == "core" else group, kind, resource.name


def _may_narrow(recorded: Resource, planned: Manifest) -> bool:
    """Tell whether a Service may lose a port, or a grant changes. An encrypted spec counts, as it shows no ports."""
    spec = recorded.inputs.get("spec") or {}
    if planned.identity[:2] == SERVICE:
        had, kept = ([port.get("port") for port in side.get("ports") or ()] for side in (spec, planned.spec))
        return not had or any(port not in kept for port in had)
    return planned.identity[:2] == _GRANT and spec != planned.spec


def _changed(live: Iterable[Manifest], new: dict[_Identity, Manifest], gone: set[_Identity]) -> list[Manifest]:
    kept = {manifest.identity: manifest for manifest in live if manifest.identity not in gone}
    return list((kept | new).values())


def _staying(
    snapshot: Snapshot, new: dict[_Identity, Manifest], gone: set[_Identity], cilium: Version
) -> Iterator[Route]:
    """Yield the routes that will serve after the run, as they will be then. The others need no backend."""
    live = [route for route in snapshot.routes() if helper_routes.LABEL not in route.labels]
    for kind in _PARENTS:
        live += snapshot.all(kind)
    future = _changed(live, {key: manifest for key, manifest in new.items() if key[0] == GATEWAY_GROUP}, gone)
    was_placed, is_placed = _placed(live, cilium), _placed(future, cilium)
    for route in (manifest for manifest in future if manifest.is_route):
        # A team may read no Gateway, so there only the status tells.
        only_by_status = route.identity not in was_placed and _is_accepted(route)
        if route.identity in new or route.identity in is_placed or only_by_status:
            yield read_route(route)


def _placed(objects: list[Manifest], cilium: Version) -> set[_Identity]:
    placed: set[_Identity] = set()
    for placements in judge(objects, cilium=cilium).placements.values():
        placed.update(route.manifest.identity for route, *_ in placements)
    return placed


def _is_accepted(route: Manifest) -> bool:
    return any(condition(parent, "Accepted").get("status") == "True" for parent in route.status.get("parents") or ())


def _in_use(route: Route, team: str | None, to: Reference, fault: Fault, place: Place) -> Finding:
    act, thing = {
        Fault.MISSING: (f"delete the Service {to.key}", "Service"),
        Fault.NO_SUCH_PORT: (f"remove port {to.port} of the Service {to.key}", "port"),
        Fault.NO_GRANT: (f"stop sharing the Service {to.key}", "share or ReferenceGrant"),
    }[fault]
    role = "for its login" if "externalAuth" in to.at else "as a mirror" if "requestMirror" in to.at else "as a backend"
    whose = f"{route} of the team {team}" if team else str(route)
    message = f"this run would {act}, which {whose} uses {role}"
    fix = f"Keep the {thing} until that route has been changed or deleted."
    return error(Code.SERVICE_IN_USE, message, fix, place, route.key)
