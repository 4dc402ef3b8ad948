"""Reads what the controllers have written into a route's status."""

from collections.abc import Iterator

from ..controllers.installed import Installed
from ..controllers.traits import SPECIFICATION
from ..findings import Code, Finding, error
from ..kube.objects import Json, condition
from ..routing.routes import ParentRef, Route, read_parent


def refusal(route: Route, parent: ParentRef) -> Finding | None:
    """Return why this parent has not accepted the present generation of the route, or None if it has."""
    twin = route.twin(parent)
    return None if twin and not _refusal(route, twin) else _refusal(route, parent)


def _refusal(route: Route, parent: ParentRef) -> Finding | None:
    accepted, name = condition(_entries(route).get(parent), "Accepted"), f"{parent.kind} {parent.key}"
    if not route.manifest.is_current(accepted) or accepted["status"] == "Unknown":
        message = f"the controller of {name} has not judged this generation of {route}"
        fix = "Check that this parent exists, and that its controller runs."
        return error(Code.ROUTE_NOT_JUDGED, message, fix, subject=route)
    if accepted["status"] == "False":
        message = f"{name} rejects {route}: {accepted['reason']}, {accepted['message']}"
        return error(Code.ROUTE_REJECTED, message, "`bordure check` says why, and how to fix it.", subject=route)
    return None


def unresolved(route: Route) -> Iterator[tuple[str, str]]:
    """Yield the reason and the message of each parent that cannot use one of the route's backends."""
    for parent, entry in _entries(route).items():
        if parent in route.parents and (resolved := condition(entry, "ResolvedRefs")).get("status") == "False":
            yield resolved["reason"], resolved["message"]


def _entries(route: Route) -> dict[ParentRef, Json]:
    """Return the status entries by parent. Traefik also writes one for Cilium's, so a known controller's wins."""
    written = route.manifest.status.get("parents") or ()
    entries = sorted(written, key=lambda entry: Installed().named(entry["controllerName"]) is not SPECIFICATION)
    return {read_parent(entry["parentRef"], route.namespace): entry for entry in entries}
