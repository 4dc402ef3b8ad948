"""What a program has declared on one cluster, and whether the rest of the state can go without harm."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pulumi

from bordure.controllers.cilium import versions
from bordure.deploy import state
from bordure.findings import Finding, Place
from bordure.kube.objects import Manifest
from bordure.kube.route_kinds import ROUTE_KINDS
from bordure.kube.version import Version

from . import _checks
from ._connection import Connection
from ._parts.base import P
from ._planned import Planned


class Declared:
    """A component that has left the program runs no code, so the last check comes when the program's body ends."""

    def __init__(self, connection: Connection) -> None:
        self.cilium = Version.parse(versions.CILIUM)
        self._connection = connection
        self._objects: list[Manifest] = []
        self._awaited: list[pulumi.Input[Any]] = [connection.ready]
        if connection.run.is_live:
            self._check_at_the_end()

    def add(self, planned: Planned[P]) -> None:
        self._awaited.append(planned.apply(lambda plan: self._objects.extend(plan.objects)))

    def before_app(self, name: str, planned: Sequence[Manifest], namespaces: Sequence[str]) -> Iterator[Finding]:
        """Yield what the first write of an AppRoutes would take from a live route."""
        recorded = self._recorded()
        parent = f"bordure:index:AppRoutes::{self._connection.qualified(name)}"
        own = [resource for resource in recorded if resource.body["parent"].endswith(parent)]
        routes = [resource for resource in recorded if _is_route(resource)]
        # A later component may move its routes in time for a deletion, which comes last. A port goes at once.
        keys = {manifest.key for manifest in planned}
        rewritten = [resource for resource in own if resource.name in keys or _is_route(resource)]
        found = [*self._in_use([*own, *routes], planned, namespaces, Place(path=name))]
        yield from found or self._in_use(rewritten, planned, namespaces, Place(path=name))

    def _check_at_the_end(self) -> None:
        """The SDK registers the stack's outputs as the body ends, even by an exception. It has no hook for that."""
        stack: Any = pulumi.runtime.get_root_resource()
        register = stack.register_outputs

        def register_and_check(outputs: Any) -> None:
            register(outputs)
            if sys.exception() is None:
                pulumi.Output.all(*self._awaited).apply(lambda _: self._check_deletions())

        stack.register_outputs = register_and_check

    def _check_deletions(self) -> None:
        recorded = self._recorded()
        namespaces = [resource.name.partition("/")[0] for resource in recorded if "/" in resource.name]
        with _checks.stopping("deleted anything"):
            _checks.report(self._in_use(recorded, (), namespaces, Place()))

    def _recorded(self) -> list[state.Resource]:
        return [resource for resource in self._connection.last.ours if resource.type.startswith("kubernetes:")]

    def _in_use(
        self, recorded: Sequence[state.Resource], planned: Iterable[Manifest], namespaces: Sequence[str], place: Place
    ) -> Iterator[Finding]:
        if recorded and (api := self._connection.live_client()):
            from bordure.cluster.snapshot import Snapshot  # A preview needs no Kubernetes client.
            from bordure.deploy.preflight import in_use

            yield from in_use.check(Snapshot(api, namespaces), recorded, [*self._objects, *planned], self.cilium, place)


def _is_route(resource: state.Resource) -> bool:
    return resource.type.rpartition(":")[2] in ROUTE_KINDS
