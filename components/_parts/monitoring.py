from collections.abc import Mapping

from bordure.plan.model import MonitoringPlan

from .._connection import Connection
from .._planned import Planned
from .._resources import Options, Resources
from .base import Component


class MonitoringPart(Component[MonitoringPlan]):
    def __init__(
        self,
        name: str,
        planned: Planned[MonitoringPlan],
        connection: Connection,
        opts: Options,
        apps: Mapping[str, Resources],
    ) -> None:
        """`apps` are those of each team. A release that fails is put back, and its backends must not be expected."""
        super().__init__("Monitoring", name, planned, connection, opts)
        self._objects(planned.outline.shared)
        for team, rules in planned.outline.of_teams.items():
            self._object(rules, apps.get(team, ()))
        self.register_outputs({})
