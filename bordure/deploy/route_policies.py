"""Finds other controllers' policies that target a route by name, and so would miss a renamed copy."""

from collections.abc import Iterator

from ..cluster.api import ApiClient, if_allowed
from ..kube.fields import at, items_at
from ..kube.objects import Kind, Manifest

_WITHOUT_ROUTE_POLICIES = ("k8s.io", "cilium.io")


def names_route(cluster: ApiClient, route: Manifest) -> bool:
    """Tell whether a policy targets the route by name. Assume so if these credentials may not list a policy kind."""
    for kind in _policy_kinds(cluster):
        policies = _listed(cluster, kind, route.namespace)
        if policies is None or any(_targets(policy, route) for policy in policies):
            return True
    return False


def _policy_kinds(cluster: ApiClient) -> Iterator[Kind]:
    """Yield the served kinds that may be route policies. The Gateway API asks that their names end in Policy."""
    for api_version in cluster.api_versions():
        group = api_version.partition("/")[0]
        if "." in group and not group.endswith(_WITHOUT_ROUTE_POLICIES):
            yield from (kind for kind in cluster.listable_kinds(api_version) if kind.kind.endswith("Policy"))


def _listed(cluster: ApiClient, kind: Kind, namespace: str) -> list[Manifest] | None:
    everywhere = if_allowed(lambda: cluster.list(kind))
    return if_allowed(lambda: cluster.list(kind, namespace)) if everywhere is None else everywhere


def _targets(policy: Manifest, route: Manifest) -> bool:
    for target in (at(policy.body, "spec", "targetRef"), *items_at(policy.body, "spec", "targetRefs")):
        namespace = at(target, "namespace") or policy.namespace
        if (at(target, "kind"), namespace, at(target, "name")) == (route.kind, route.namespace, route.name):
            return True
    return False
