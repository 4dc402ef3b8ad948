"""The further kinds that an audit reads, and how objects are told apart."""

import shlex
from collections.abc import Callable

from ...findings import Finding
from ...objects import Json, Manifest
from ..cluster import Kind

Report = Callable[..., Finding]
"""`error` or `warning`."""

_RBAC_API = "rbac.authorization.k8s.io/v1"
ROLE = Kind(_RBAC_API, "Role")
ROLE_BINDING = Kind(_RBAC_API, "RoleBinding")
CLUSTER_ROLE = Kind(_RBAC_API, "ClusterRole")
CLUSTER_ROLE_BINDING = Kind(_RBAC_API, "ClusterRoleBinding")
INGRESS = Kind("networking.k8s.io/v1", "Ingress")


def identity(manifest: Manifest) -> tuple[str, str, str]:
    return manifest.group, manifest.kind, manifest.key


def uid(manifest: Manifest) -> str:
    return str(manifest.body["metadata"]["uid"])


def controller(manifest: Manifest) -> Json:
    """The reference to what made it; empty if nothing did."""
    owners: list[Json] = manifest.body["metadata"].get("ownerReferences") or []
    return next((owner for owner in owners if owner.get("controller")), {})


def kubectl(verb: str, manifest: Manifest) -> str:
    """Quoted, since a Role's name may hold anything."""
    resource = ".".join(filter(None, (manifest.kind.lower(), manifest.group)))
    return shlex.join(
        ["kubectl", verb, resource, manifest.name, *(["-n", manifest.namespace] * bool(manifest.namespace))]
    )
