"""Whether the controller has accepted the current generation of a route."""

import time
from collections.abc import Iterator

from ..findings import Finding, FindingsError, error
from ..objects import CILIUM_CONTROLLER, GATEWAY_GROUP, Json
from ..steps import RouteProof
from . import kinds
from .cluster import Cluster, Kind, if_allowed

_GRACE_SECONDS = 3
"""A controller may have judged a route before the listener that came with it, and write the parent's status first."""
_PARENT_KINDS = {"Gateway": kinds.GATEWAY, "ListenerSet": kinds.LISTENER_SET}


def parent_identity(ref: Json, namespace: str) -> tuple[str, str, str, str, str | None, int | None]:
    group, kind = ref.get("group", GATEWAY_GROUP), ref.get("kind", "Gateway")
    return group, kind, ref.get("namespace", namespace), ref["name"], ref.get("sectionName"), ref.get("port")


def _is_ciliums(entry: Json) -> bool:
    return bool(entry["controllerName"] == CILIUM_CONTROLLER)


class Acceptance:
    """Remembers since when each rejection has stood, so that a lasting one fails at once."""

    def __init__(self, cluster: Cluster, *, needs_backend: bool) -> None:
        self._cluster = cluster
        self._needs_backend = needs_backend
        self._first_seen: dict[Finding, float] = {}

    def obstacles(self, proof: RouteProof) -> Iterator[Finding]:
        """What waiting may cure. Raises FindingsError for what it cannot."""
        key = f"{proof.namespace}/{proof.name}"
        route = self._cluster.get(Kind(proof.api_version, proof.kind), proof.name, proof.namespace)
        if route is None:
            message = f"{proof.kind} {key} is not in the cluster"
            raise FindingsError(error("route-missing", message, "Run `pulumi up --refresh`.", object=key))
        # Traefik also writes an entry for a parent that is Cilium's, so Cilium's own goes last and wins.
        entries = sorted(route.get("status", {}).get("parents") or (), key=_is_ciliums)
        statuses = {parent_identity(entry["parentRef"], proof.namespace): entry for entry in entries}
        for ref in route["spec"].get("parentRefs") or ():
            identity = parent_identity(ref, proof.namespace)
            if identity[1] in _PARENT_KINDS:
                yield from self._at_parent(route, identity[1:4], statuses.get(identity))

    def _at_parent(self, route: Json, parent: tuple[str, str, str], status: Json | None) -> Iterator[Finding]:
        key, parent_name = kinds.key(route), "{} {}/{}".format(*parent)
        name, see = f"{route['kind']} {key}", "`bordure check` says why, and how to mend it."
        accepted, resolved = (kinds.condition(status, type_) for type_ in ("Accepted", "ResolvedRefs"))
        if accepted.get("observedGeneration") != route["metadata"]["generation"] or accepted["status"] == "Unknown":
            message = f"the controller of {parent_name} has not judged this generation of {name}"
            yield error(
                "route-not-judged", message, "Check that this parent exists, and its controller runs.", object=key
            )
        elif accepted["status"] == "False":
            message = f"{parent_name} rejects {name}: {accepted['reason']}, {accepted['message']}"
            rejection = error("route-rejected", message, see, object=key)
            if not self._has_caught_up(*parent):
                self._first_seen.pop(rejection, None)
            elif time.monotonic() - self._first_seen.setdefault(rejection, time.monotonic()) >= _GRACE_SECONDS:
                raise FindingsError(rejection)
            yield rejection
        elif resolved.get("status") == "False" and (self._needs_backend or resolved["reason"] != "BackendNotFound"):
            message = f"{name} has a backend that cannot be used: {resolved['reason']}, {resolved['message']}"
            fix = "Deploy that Service, or get it shared. An app that runs nothing yet can set probe: false."
            yield error("no-ready-backend", message, fix, object=key)

    def _has_caught_up(self, kind: str, namespace: str, name: str) -> bool:
        parent = if_allowed(lambda: self._cluster.get(_PARENT_KINDS[kind], name, namespace))
        if parent is None:
            return True
        seen = kinds.condition(parent.get("status"), "Accepted").get("observedGeneration")
        return bool(seen == parent["metadata"]["generation"])
