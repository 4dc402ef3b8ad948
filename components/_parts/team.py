import functools
from collections.abc import Sequence
from typing import Any

import pulumi

from bordure.plan import contract
from bordure.plan.contract import ClientSettings
from bordure.plan.model import TeamPlan

from .._connection import Connection
from .._planned import Planned
from .._resources import Options, Resources, namespace, once_passed
from .base import Component
from .foundation import IssuersPart
from .gateway import GatewayPart


class TeamPart(Component[TeamPlan]):
    before_routes: Resources
    """The team's routes wait for these: its namespaces, with the policy in force and the grants made."""
    contract: pulumi.Output[str]
    """NAMESPACE/NAME of the contract's ConfigMap, once it is there."""

    def __init__(
        self,
        name: str,
        planned: Planned[TeamPlan],
        connection: Connection,
        opts: Options,
        gateways: Sequence[GatewayPart],
        issuers: IssuersPart | None,
    ) -> None:
        super().__init__("TeamAccess", name, planned, connection, opts)
        outline = planned.outline
        namespaces = [namespace(manifest, connection, self._child()) for manifest in outline.namespaces]
        logins: list[pulumi.Resource] = []
        reservations: list[pulumi.Resource] = []
        for gateway in gateways:
            logins += gateway.logins
            reservations += gateway.reservations
        # The policy admits a route with a login, so all that the login rests on comes first.
        for_logins = [*logins, *reservations] if outline.closure else []
        # The step below sees only the policy for routes, which is written last so that it vouches for these.
        further = self._objects(outline.further_policies)
        policy = self._objects(outline.policy, [*for_logins, *further])
        policy += self._objects(outline.quotas, namespaces)
        proves = [made.fingerprint for made in policy]
        enforced = self._step(
            f"policy/{name}", lambda plan: plan.policy_check, [*namespaces, *policy], reruns_on=proves
        )
        # Nobody gets a right before the policy that bounds it holds, or keeps it once that is gone.
        self._objects(outline.rights, [enforced, *further])
        self.before_routes = [enforced, *logins, *self._objects(outline.grants, namespaces)]

        found = pulumi.Output.all(*(gateway.client for gateway in gateways), *([issuers.roots] if issuers else []))
        data = planned.apply(lambda plan: found.apply(functools.partial(_contract_data, plan)))
        published = self._object(outline.contract_map, [enforced] if outline.closure else (), data=data)
        self.contract = once_passed(published, outline.contract_map.key)
        if outline.closure:
            self._step(f"closed/{name}", lambda plan: plan.closure, [published], reruns_on=proves)
        self.register_outputs({"contract": self.contract})


def _contract_data(plan: TeamPlan, found: Sequence[ClientSettings]) -> Any:
    """Complete the contract with what only the cluster knows: addresses and roots."""
    client = functools.reduce(ClientSettings.updated, found, plan.client)
    return plan.contract_map.body["data"] | contract.client_data(client)
