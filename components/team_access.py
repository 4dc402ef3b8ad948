import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import pulumi

from bordure.plan import contract
from bordure.plan.contract import ClientSettings
from bordure.plan.model import TeamPlan

from . import resources
from .args import TeamAccessArgs
from .cluster import Cluster
from .part import PlatformComponent, formerly


class TeamAccess(PlatformComponent):
    """A team's namespaces, admission policy, rights, grants and contract. Its namespaces outlive `destroy`."""

    before_routes: resources.Resources
    """What the team's routes wait for: its namespaces, with the policy in force and the grants made."""
    contract: pulumi.Output[str]
    """NAMESPACE/NAME of the ConfigMap, once it is there."""

    @formerly("plan")
    def __init__(
        self,
        name: str,
        args: TeamAccessArgs | Mapping[str, Any] | TeamPlan,
        cluster: Cluster,
        opts: pulumi.ResourceOptions | None = None,
        *,
        found: Sequence[pulumi.Output[ClientSettings]] = (),
    ) -> None:
        """`found` are further addresses and roots for its contract, besides those of the components beneath it."""
        plan = args if isinstance(args, TeamPlan) else self._declare("TeamAccess", name, args, cluster).teams[name]
        platform = cluster.platform
        super().__init__(
            "TeamAccess", name, cluster, resources.after(opts, platform.under(*platform.namespaces.values()))
        )
        namespaces = [resources.namespace(cluster, manifest, self._child()) for manifest in plan.namespaces]
        fronts = [platform.gateways[each] for each in plan.client.frontends if each in platform.gateways]
        logins = list(itertools.chain.from_iterable(gateway.logins for gateway in fronts))
        # The policy admits a route with a login, so all that the login rests on comes first.
        reserved = itertools.chain.from_iterable(gateway.reservations for gateway in fronts)
        policy = [
            *self._objects(plan.policy, [*logins, *reserved] if plan.closure else ()),
            *self._objects(plan.quotas, namespaces),
        ]
        proves = [made.fingerprint for made in policy]
        enforced = self._step(f"policy/{name}", plan.policy_check, [*namespaces, *policy], reruns_on=proves)
        # Nobody gets a right before the policy that bounds it holds.
        self._objects(plan.rights, [enforced])
        self.before_routes = [enforced, *logins, *self._objects(plan.grants, namespaces)]

        gateways = (gateway.reach for gateway in fronts)
        roots = [platform.issuers.roots] if platform.issuers else []
        client = pulumi.Output.all(*gateways, *roots, *found).apply(
            lambda parts: functools.reduce(ClientSettings.updated, parts, plan.client)
        )
        data = client.apply(lambda settled: plan.contract_map.body["data"] | contract.client_data(settled))
        published = self._object(plan.contract_map, [enforced] if plan.closure else (), data=data)
        self.contract = resources.once_passed(published, plan.contract_map.key)
        if plan.closure:
            self._step(f"closed/{name}", plan.closure, [published], reruns_on=proves)
        platform.teams[plan.contract.team] = self
        self._finish(name, {"contract": self.contract}, plan.objects)
