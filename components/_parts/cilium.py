import pulumi

from bordure.plan.model import CiliumPlan

from .._connection import Connection
from .._planned import Planned
from .._resources import fingerprint
from .base import Component, revision


class CiliumPart(Component[CiliumPlan]):
    fingerprint: pulumi.Output[str]
    """This changes whenever Cilium does."""

    def __init__(
        self, name: str, planned: Planned[CiliumPlan], connection: Connection, opts: pulumi.ResourceOptions | None
    ) -> None:
        super().__init__("CiliumRelease", name, planned, connection, opts)
        outline = planned.outline
        done: list[pulumi.Resource] = []
        changes: list[pulumi.Input[object]] = [outline.crds.version if outline.crds else None]
        if outline.crds:
            if outline.crds.experimental:
                changes.append("experimental")
            done.append(self._step("gateway-api-crds", lambda plan: plan.crds))
        if outline.release:
            release = self._release(lambda plan: plan.release, list(done), keep=outline.keep)
            done.append(release)
            changes.append(revision(release))
        elif not outline.host_network:
            changes.append("loadBalancer")  # The step must also see a move through that Cilium's owner has begun.
        ready = self._step("cilium-ready", lambda plan: plan.ready, done, reruns_on=changes)
        self.fingerprint = fingerprint([*changes, ready.id])
        self.register_outputs({})
