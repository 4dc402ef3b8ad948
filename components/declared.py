"""What a program has declared on one cluster, and whether the rest of the state can go without harm."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import pulumi
from pulumi.runtime import settings

from bordure.controllers.cilium import versions
from bordure.deploy import state
from bordure.findings import Finding, Place
from bordure.kube.objects import Manifest
from bordure.kube.route_kinds import ROUTE_KINDS
from bordure.kube.version import Version

from . import engine, program

if TYPE_CHECKING:
    from .cluster import Cluster


class Declared:
    """A component that has left the program runs no code, so the last check comes when the program's body ends."""

    def __init__(self, cluster: "Cluster") -> None:
        self.objects: list[Manifest] = []
        self._cluster = cluster
        self._is_live = not (pulumi.runtime.is_dry_run() or engine.current().is_mocked)
        if self._is_live:
            self._check_at_the_end()

    def before_app(self, name: str, planned: Sequence[Manifest], namespaces: Sequence[str]) -> Iterator[Finding]:
        """For an AppRoutes, before its first write."""
        if not self._is_live:
            return
        recorded = self._recorded()
        parent = f"bordure:index:AppRoutes::{self._cluster.qualified(name)}"
        own = [resource for resource in recorded if resource.body["parent"].endswith(parent)]
        routes = [resource for resource in recorded if _is_route(resource)]
        # A later component may move its routes in time for a deletion, which comes last. A port goes at once.
        keys = {manifest.key for manifest in planned}
        rewritten = [resource for resource in own if resource.name in keys or _is_route(resource)]
        found = [*self._in_use([*own, *routes], planned, namespaces, Place(path=name))]
        yield from found or self._in_use(rewritten, planned, namespaces, Place(path=name))

    def _check_at_the_end(self) -> None:
        """The SDK registers the stack's outputs as the body ends, even by an exception. It has no hook for that."""
        root: Any = settings.get_root_resource()
        register = root.register_outputs

        def register_and_check(outputs: Any) -> None:
            register(outputs)
            if sys.exception() is None and (recorded := self._recorded()):
                namespaces = [resource.name.partition("/")[0] for resource in recorded if "/" in resource.name]
                with program.stopping("deleted anything"):
                    program.report(self._in_use(recorded, (), namespaces, Place()))

        root.register_outputs = register_and_check

    def _recorded(self) -> list[state.Resource]:
        last = engine.current().last_state(self._cluster.name)
        return [resource for resource in last.ours if resource.type.startswith("kubernetes:")]

    def _in_use(
        self, recorded: Iterable[state.Resource], planned: Iterable[Manifest], namespaces: Sequence[str], place: Place
    ) -> Iterator[Finding]:
        from bordure.cluster.snapshot import Snapshot  # A preview needs no Kubernetes client.
        from bordure.deploy.preflight import in_use

        if api := self._cluster.client():
            plan = self._cluster.platform.plan
            cilium = plan.cilium_version if plan else Version.parse(versions.CILIUM)
            yield from in_use.check(Snapshot(api, namespaces), recorded, [*self.objects, *planned], cilium, place)


def _is_route(resource: state.Resource) -> bool:
    return resource.type.rpartition(":")[2] in ROUTE_KINDS
