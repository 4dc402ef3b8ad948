import pulumi

from bordure.plan.model import PoolPlan

from . import resources
from .cluster import Cluster


class LbIpamPool(resources.Component):
    """The address pool, for the platform's Services only, and its L2 announcement."""

    fingerprint: pulumi.Output[str]
    """Changes whenever either does."""

    def __init__(self, name: str, plan: PoolPlan, cluster: Cluster, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("LbIpamPool", name, cluster, opts)
        self.fingerprint = resources.fingerprint(made.fingerprint for made in self._objects(plan.objects))
        self.register_outputs({})
