"""Reads from a cluster all that an import needs. It writes nothing."""

import functools

from ...cluster import helm
from ...cluster.api import ApiClient, Refused, Unreachable, if_allowed
from ...cluster.snapshot import Snapshot
from ...findings import Code
from ...kube import kinds
from ...kube.fields import text_at
from ...kube.objects import Manifest
from ...review import assemble
from ...sources.manifests import applicable
from ..survey import survey
from .draft import OldEdge
from .obstacles import Obstacle
from .policies import WITHOUT_POLICIES

_KINDS = (
    *(kinds.INGRESS, kinds.INGRESS_CLASS, kinds.SERVICE, kinds.NAMESPACE, kinds.CONFIG_MAP, *kinds.ROLLING),
    *(kinds.GATEWAY_CLASS, kinds.GATEWAY, kinds.LISTENER_SET, kinds.REFERENCE_GRANT, *kinds.NETWORK_POLICIES),
    *(kinds.CLASS_CONFIG, kinds.POOL, kinds.L2_POLICY, kinds.BGP_CLUSTER, kinds.CERTIFICATE, kinds.CLUSTER_ISSUER),
)


def read(context: str) -> OldEdge:
    cluster = ApiClient(context)
    sections = {key: value for key, value in survey(cluster).sections.items() if key != "gateways"}
    # Without its release, or the right to read that, the stack leaves Cilium to its owner.
    namespace = text_at(sections, "cilium", "namespace") or "kube-system"
    release = if_allowed(lambda: helm.latest(cluster, namespace, "cilium"))
    objects, unlisted = _objects(cluster)
    given, values = assemble(None, objects, None), release.values if release else None
    return OldEdge(given, sections, functools.partial(_secret, cluster), values, unlisted, is_live=True)


def _objects(cluster: ApiClient) -> tuple[list[Manifest], list[Obstacle]]:
    """Read the edge's objects and every kind that may be a policy.

    A kind that cannot be listed may hold a protection, so it becomes an obstacle.
    """
    wanted = {(kind.group, kind.kind): kind for kind in (*_KINDS, *Snapshot(cluster).route_kinds())}
    objects: list[Manifest] = []
    obstacles = []
    for api_version in cluster.api_versions():
        if not WITHOUT_POLICIES.fullmatch(group := api_version.partition("/")[0]):
            try:
                wanted = {(group, kind.kind): kind for kind in cluster.listable_kinds(api_version)} | wanted
            except (Refused, Unreachable) as problem:
                obstacles.append(_unlisted(group, problem))
    for kind in wanted.values():
        try:
            objects += (Manifest(applicable(found.body, found.namespace)) for found in cluster.list(kind))
        except (Refused, Unreachable) as problem:
            obstacles.append(_unlisted(".".join(filter(None, (kind.kind, kind.group))), problem))
    return objects, obstacles


def _unlisted(name: str, problem: Refused | Unreachable) -> Obstacle:
    """Return the obstacle for a kind that could not be listed. Raise the problem if the API server itself is gone."""
    said = problem.reason if isinstance(problem, Refused) else problem.said
    if said is None:
        raise problem
    reason = f"{name} could not be listed, and may hold a protection: {said}"
    return Obstacle(name, reason, fix="Use credentials that may list it in all namespaces.", code=Code.CLUSTER_REFUSED)


def _secret(cluster: ApiClient, key: str) -> Manifest | None:
    namespace, _, name = key.rpartition("/")
    return if_allowed(lambda: cluster.get(kinds.SECRET, name, namespace)) if namespace and name else None
