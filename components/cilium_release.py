from collections.abc import Mapping
from typing import Any

import pulumi

from bordure.plan.model import CiliumPlan

from . import resources
from .args import CiliumReleaseArgs
from .cluster import Cluster
from .part import PlatformComponent, formerly


class CiliumRelease(PlatformComponent):
    """The Gateway API's CRDs, Cilium's Helm release and its GatewayClass, ready for use.

    The CRDs outlive `destroy`, and by default so does Cilium.
    """

    fingerprint: pulumi.Output[str]
    """Changes whenever Cilium does."""

    @formerly("plan")
    def __init__(
        self,
        name: str,
        args: CiliumReleaseArgs | Mapping[str, Any] | CiliumPlan,
        cluster: Cluster,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        plan = args if isinstance(args, CiliumPlan) else self._declare("CiliumRelease", name, args, cluster).cilium
        platform = cluster.platform
        super().__init__("CiliumRelease", name, cluster, resources.after(opts, platform.under()))
        done: list[pulumi.Resource] = []
        changes: list[pulumi.Input[object]] = [plan.crds.version if plan.crds else None]
        if plan.crds:
            changes += ["experimental"] * plan.crds.experimental
            done.append(self._step("gateway-api-crds", plan.crds))
        if plan.release:
            release = self._release(plan.release, list(done), keep=plan.keep)
            done.append(release)
            changes.append(release.status.revision)
        elif platform.plan and not platform.plan.config.exposition.host_network:
            changes.append("loadBalancer")  # The step must also see a move through that Cilium's owner has begun.
        ready = self._step("cilium-ready", plan.ready, done, reruns_on=changes)
        self.fingerprint = resources.fingerprint([*changes, ready.id])
        platform.cilium = self
        self._finish(name, {})
