import pulumi

from bordure.plan.model import PoolPlan

from .._connection import Connection
from .._planned import Planned
from .._resources import fingerprint
from .base import Component


class PoolPart(Component[PoolPlan]):
    fingerprint: pulumi.Output[str]
    """This changes whenever the pool or its announcement does."""

    def __init__(
        self, name: str, planned: Planned[PoolPlan], connection: Connection, opts: pulumi.ResourceOptions | None
    ) -> None:
        super().__init__("LbIpamPool", name, planned, connection, opts)
        self.fingerprint = fingerprint(made.fingerprint for made in self._objects(planned.outline.objects))
        self.register_outputs({})
