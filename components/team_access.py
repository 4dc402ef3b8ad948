import functools
from collections.abc import Sequence

import pulumi

from bordure import contract
from bordure.contract import Reach
from bordure.plan.model import TeamPlan

from . import resources
from .cluster import Cluster


class TeamAccess(resources.Component):
    """A team's namespaces, admission policy, rights, grants and contract. Its namespaces outlive `destroy`."""

    before_routes: resources.Resources
    """What the team's routes wait for: its namespaces, with the policy in force and the grants made."""
    contract: pulumi.Output[str]
    """NAMESPACE/NAME of the ConfigMap, once it is there."""

    def __init__(
        self,
        name: str,
        plan: TeamPlan,
        cluster: Cluster,
        opts: pulumi.ResourceOptions | None = None,
        *,
        found: Sequence[pulumi.Output[Reach]] = (),
    ) -> None:
        """`found` are the addresses of the team's Gateways and the private roots, for its contract."""
        super().__init__("TeamAccess", name, cluster, opts)
        namespaces = [resources.namespace(cluster, manifest, self) for manifest in plan.namespaces]
        policy = self._objects(plan.policy)
        proves = [made.fingerprint for made in policy]
        enforced = self._step(f"policy/{name}", plan.policy_check, [*namespaces, *policy], reruns_on=proves)
        # Nobody gets a right before the policy that bounds it holds.
        self._objects(plan.rights, [enforced])
        self.before_routes = [enforced, *self._objects(plan.grants, namespaces)]

        reach = pulumi.Output.all(*found).apply(lambda parts: functools.reduce(Reach.updated, parts, plan.reach))
        data = reach.apply(lambda settled: plan.contract_map.body["data"] | contract.reach_data(settled))
        self.contract = resources.once_passed(self._object(plan.contract_map, data=data), plan.contract_map.key)
        self.register_outputs({"contract": self.contract})
