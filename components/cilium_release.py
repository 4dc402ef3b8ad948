import pulumi

from bordure.plan.model import CiliumPlan

from . import resources
from .cluster import Cluster


class CiliumRelease(resources.Component):
    """The Gateway API's CRDs, Cilium's Helm release and its GatewayClass, ready for use.

    The CRDs outlive `destroy`, and by default so does Cilium.
    """

    fingerprint: pulumi.Output[str]
    """Changes whenever Cilium does."""

    def __init__(
        self, name: str, plan: CiliumPlan, cluster: Cluster, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        super().__init__("CiliumRelease", name, cluster, opts)
        done: list[pulumi.Resource] = []
        changes: list[pulumi.Input[object]] = [plan.crds.version if plan.crds else None]
        if plan.crds:
            done.append(self._step("gateway-api-crds", plan.crds))
        if plan.release:
            release = self._release(plan.release, list(done), keep=plan.keep, wait=False)
            done.append(release)
            changes.append(release.status.revision)
        ready = self._step("cilium-ready", plan.ready, done, reruns_on=changes)
        self.fingerprint = resources.fingerprint([*changes, ready.id])
        self.register_outputs({})
