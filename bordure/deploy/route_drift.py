"""Finds and mends live routes that someone has edited or deleted outside the stack."""

import contextlib
import json
import secrets
import threading
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ..cluster.api import FIELD_MANAGER, ApiClient, Refused
from ..cluster.snapshot import Snapshot
from ..findings import Code, Finding, warning
from ..kube.objects import GATEWAY_GROUP, Json, Manifest
from ..plan.metadata import CHANGING, as_pulumi_writes
from ..routing.routes import read_route
from . import bridges, helper_routes
from .state import SECRET, State

_PATH = {"type": "PathPrefix", "value": "/"}
_SERVICE = {"group": "", "kind": "Service"}
_DEFAULTS: dict[str, Json] = {
    "parentRefs": {"group": GATEWAY_GROUP, "kind": "Gateway"},
    "rules": {"matches": [{"path": _PATH}]},
    "matches": {"path": _PATH},
    "path": _PATH,
    "method": {"type": "Exact"},
    "headers": {"type": "Exact"},
    "queryParams": {"type": "Exact"},
    "backendRefs": {**_SERVICE, "weight": 1},
    "backendRef": _SERVICE,
    "requestRedirect": {"statusCode": 302},
}
"""The defaults that the API server adds under each field. A default missing here only costs a request."""
_sweeping = threading.Lock()


class RouteDrift(NamedTuple):
    """How the cluster differs from some declared routes."""

    has_new: bool
    """True if a route that Pulumi has never written is missing from the cluster, or differs there."""
    drifted: tuple[Json, ...]
    """The routes that Pulumi has written and that differ, with the annotations that it would write."""
    edited: tuple[Manifest, ...]
    """The drifted routes that someone has edited or deleted by hand."""
    is_half_changed: bool
    """True if a run that failed or was killed has left one of the routes unproven."""
    warnings: list[Finding]


class LiveRoutes:
    """The cluster's routes as they were before this run's first change. Pulumi sees them only in a refresh."""

    def __init__(self, cluster: ApiClient, last: State, owner: str) -> None:
        self.leftovers: list[Manifest] = []
        """The helper routes that a killed run of this stack has left."""
        self.bridges: dict[str, Manifest] = {}
        """The bridges that stand or that this run builds, by name, until an app has taken each on."""
        self._cluster, self._last, self._owner = cluster, last, owner
        self._routes: dict[tuple[str, str, str], Manifest] = {}
        self._listed: set[str | None] = set()

    def read(self, namespace: str | None) -> None:
        """List the routes of one namespace, or of all, unless that has been done."""
        if not self._listed.isdisjoint((None, namespace)):
            return
        self._listed.add(namespace)
        for kind in Snapshot(self._cluster).route_kinds():
            for route in self._cluster.list(kind, namespace):
                self._routes[route.identity] = route
                if route.labels.get(helper_routes.LABEL) == self._owner:
                    self.leftovers.append(route)
                elif bridges.MARK.items() <= route.labels.items() and namespace is None:
                    self.bridges[route.name] = route

    def compare(self, routes: Sequence[Manifest], namespaces: Iterable[str]) -> RouteDrift:
        for namespace in namespaces:
            self.read(namespace)
        has_new, is_half_changed, drifted, edited, warnings = False, False, [], [], []
        for route in routes:
            live = self._routes.get(route.identity)
            recorded = self._last.recorded(route)
            is_half_changed |= live is not None and live.labels.get(CHANGING) == self._owner
            if not has_drifted(self._cluster, route, live):
                continue
            if recorded is None:
                has_new = True
                continue
            drifted.append(written := as_pulumi_writes(route))
            if _is_by_hand(route, recorded, live):
                edited.append(written)
                warnings.append(_warning(route, live))
        return RouteDrift(has_new, tuple(route.body for route in drifted), tuple(edited), is_half_changed, warnings)


def sweep(cluster: ApiClient, leftovers: list[Manifest]) -> None:
    """Delete the leftovers. No step goes on before all are gone, since it may make a helper of the same name."""
    with _sweeping:
        while leftovers:
            cluster.delete(leftovers.pop())


def _is_by_hand(declared: Manifest, recorded: Manifest, live: Manifest | None) -> bool:
    """Tell whether the route was changed outside the stack. For an encrypted spec, its managedFields decide."""
    spec = recorded.spec
    if live is None:
        return True
    if SECRET not in spec:
        return spec == declared.spec and CHANGING not in live.labels
    writes = live.metadata.get("managedFields") or ()
    return any("f:spec" in write.get("fieldsV1", ()) and write.get("manager") != FIELD_MANAGER for write in writes)


def _warning(route: Manifest, live: Manifest | None) -> Finding:
    code, what = (Code.DRIFT_CHANGED, "edited") if live else (Code.DRIFT_MISSING, "deleted")
    message = f"{route} was {what} outside this stack, so this run writes it again"
    return warning(code, message, "To keep such a change, make it in the stack.")


def has_drifted(cluster: ApiClient, declared: Manifest, live: Manifest | None) -> bool:
    """Tell whether the route is gone, or writing it would change it. An untouched route costs no request."""
    if live is None or lacks_metadata(declared, live):
        return True
    if _is_same(declared.spec, live.spec, "spec"):
        return False
    with contextlib.suppress(Refused):
        return would_change(cluster, declared, live)
    return True


def would_change(cluster: ApiClient, declared: Manifest, live: Manifest) -> bool:
    return cluster.patch(live, {"spec": replacing(declared.spec)}, dry_run=True).spec != live.spec


def lacks_metadata(declared: Manifest, live: Manifest) -> bool:
    """Tell whether the live route lacks a declared label or annotation. Those that others added do not count."""
    has_labels = declared.labels.items() <= live.labels.items()
    return not (has_labels and declared.annotations.items() <= live.annotations.items())


def replacing(spec: Json) -> Json:
    """Make a merge patch that leaves nothing of the spec that was there."""
    return dict.fromkeys(("parentRefs", "hostnames", "rules", "useDefaultGateways")) | spec


def restore(cluster: ApiClient, declared: Manifest) -> None:
    """Write the declared route over the live one. An apply alone would keep fields that someone else added."""
    cluster.patch(declared, {"spec": replacing(declared.spec)})
    cluster.apply(declared)


def give_other_revision(cluster: ApiClient, live: Manifest) -> bool:
    """Give the route a revision that no stack declares, which changes no traffic. Return False if that is refused."""
    rules = json.dumps(live.spec["rules"]).replace(str(read_route(live).revision), secrets.token_hex(6))
    with contextlib.suppress(Refused):  # A policy that is newer than the edit may admit only the mended route.
        cluster.patch(live, {"spec": {"rules": json.loads(rules)}})
        return True
    return False


def _is_same(declared: Any, live: Any, field: str) -> bool:
    if isinstance(declared, list) and isinstance(live, list) and len(declared) == len(live):
        return all(_is_same(own, other, field) for own, other in zip(declared, live, strict=True))
    if isinstance(declared, dict) and isinstance(live, dict):
        defaults = _DEFAULTS.get(field, {})
        whole = {key: defaults[key] for key in live.keys() & defaults.keys()} | declared
        return whole.keys() == live.keys() and all(_is_same(whole[key], live[key], key) for key in whole)
    return bool(declared == live)
