"""What the platform's components share: one of them can be made from arguments, or from a part of a plan."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec

import pulumi

from bordure.kube.objects import Manifest
from bordure.plan.model import Plan

from . import preview, resources
from .cluster import Cluster
from .cluster_identity import ClusterIdentity

P = ParamSpec("P")


def formerly(keyword: str) -> Callable[[Callable[P, None]], Callable[P, None]]:
    """Also takes `args` under the keyword that the first release gave it."""

    def decorate(init: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(init)
        def renamed(*given: Any, **named: Any) -> None:
            init(*given, **{"args" if key == keyword else key: value for key, value in named.items()})

        return renamed

    return decorate


class PlatformComponent(resources.Component):
    _is_declared = False

    def _declare(self, kind: str, name: str, args: Any, cluster: Cluster) -> Plan:
        """For a component that is made from arguments. It sees to what an Edge would have made before it."""
        self._is_declared, platform = True, cluster.platform
        plan = platform.declare(kind, name, args)
        (platform.identity or ClusterIdentity("cluster", cluster)).claim(plan, kind, name)
        if kind in ("PlatformGateway", "TeamAccess"):
            make_namespaces(plan, cluster, pulumi.ResourceOptions(provider=cluster.provider))
        return plan

    def _finish(self, name: str, outputs: pulumi.Inputs, objects: Sequence[Manifest] = ()) -> None:
        if self._is_declared and (identity := self._cluster.platform.identity):
            identity.guard_destroy([self], f"{self._type.rpartition(':')[2]}/{name}")
            preview.of_component(objects, self._cluster.name, self)
        self.register_outputs(outputs)


def make_namespaces(plan: Plan, cluster: Cluster, opts: pulumi.ResourceOptions) -> None:
    """The platform's own, each once."""
    platform = cluster.platform
    for manifest in plan.namespaces:
        if manifest.name not in platform.namespaces:
            beneath = resources.after(opts, [platform.identity] if platform.identity else [])
            platform.namespaces[manifest.name] = resources.namespace(cluster, manifest, beneath)
