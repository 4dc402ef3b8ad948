"""Live routes that someone has edited or deleted behind the stack's back."""

import contextlib
import json
import secrets
from typing import Any

from ..cluster.api import ApiClient, Refused
from ..kube.objects import GATEWAY_GROUP, Json, Manifest
from ..routing.routes import read_route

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
"""What the API server adds to the entries of each field. One that is missing here only costs a request."""


def has_drifted(cluster: ApiClient, declared: Manifest, live: Manifest | None) -> bool:
    """Whether the route is gone, or writing it would change it. An untouched route costs no request."""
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
    """Labels and annotations that others have added are theirs."""
    return not (
        declared.labels.items() <= live.labels.items() and declared.annotations.items() <= live.annotations.items()
    )


def replacing(spec: Json) -> Json:
    """Make a merge patch that leaves nothing of the spec that was there."""
    return dict.fromkeys(("parentRefs", "hostnames", "rules", "useDefaultGateways")) | spec


def restore(cluster: ApiClient, declared: Manifest) -> None:
    """An apply alone would keep the fields that someone else has added."""
    cluster.patch(declared, {"spec": replacing(declared.spec)})
    cluster.apply(declared)


def give_other_revision(cluster: ApiClient, live: Manifest) -> bool:
    """Make the route show a revision that no stack declares. That changes no traffic. False if it is refused."""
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
