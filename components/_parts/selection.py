from bordure.plan.model import SelectionPlan

from .._connection import Connection
from .._planned import Planned
from .._resources import Options
from .base import Component


class SelectionPart(Component[SelectionPlan]):
    """Binds the namespaces that teams select by a label. Gateways wait for it, since their listeners admit those."""

    def __init__(self, name: str, planned: Planned[SelectionPlan], connection: Connection, opts: Options) -> None:
        super().__init__("NamespaceSelection", name, planned, connection, opts)
        bounds = self._objects(planned.outline.bounds)
        made = [*bounds, *self._objects(planned.outline.last, bounds)]
        self._step("select-namespaces", lambda plan: plan.step, made, reruns_on=[each.fingerprint for each in made])
        self.register_outputs({})
