"""The parts of the platform that a program has made on one cluster, and what each further part waits for."""

import dataclasses
from typing import Any

import pulumi

from bordure.plan.model import AppPlan, Plan, TeamPlan

from ._connection import Connection
from ._parts.app import Beneath
from ._parts.foundation import CiliumPart, IssuersPart, PoolPart
from ._parts.gateway import GatewayPart
from ._parts.identity import IdentityPart
from ._parts.team import TeamPart
from ._planned import Planned
from ._resources import after, namespace


@dataclasses.dataclass
class Platform:
    planned: Planned[Plan] | None = None
    """The plan of the latest part, which includes those before it."""
    identity: IdentityPart | None = None
    namespaces: dict[str, pulumi.Resource] = dataclasses.field(default_factory=dict)
    cilium: CiliumPart | None = None
    pool: PoolPart | None = None
    issuers: IssuersPart | None = None
    gateways: dict[str, GatewayPart] = dataclasses.field(default_factory=dict)
    teams: dict[str, TeamPart] = dataclasses.field(default_factory=dict)

    def make_namespaces(self, plan: Plan, connection: Connection, opts: pulumi.ResourceOptions) -> None:
        for manifest in plan.namespaces:
            if manifest.name not in self.namespaces:
                self.namespaces[manifest.name] = namespace(manifest, connection, opts)

    def options(self, kind: str, opts: pulumi.ResourceOptions | None) -> pulumi.ResourceOptions:
        """Add to `opts` the parts that one of this kind waits for."""
        earlier: dict[str, list[pulumi.Resource | None]] = {
            "CiliumRelease": [],
            "LbIpamPool": [self.cilium],
            "CertificateIssuers": [self.cilium, self.pool, *self.namespaces.values()],
            "PlatformGateway": [self.cilium, self.pool, self.issuers, *self.namespaces.values()],
            "TeamAccess": [self.cilium, *self.namespaces.values()],
        }
        return after(opts, earlier[kind])

    def gateway_gate_triggers(self) -> list[pulumi.Input[object]]:
        """Return the values whose change calls for a new proof of every Gateway."""
        values: list[pulumi.Input[object]] = [part.fingerprint for part in (self.cilium, self.pool) if part]
        return [*values, self.issuers.ca_certificate] if self.issuers else values

    def gateways_of(self, team: TeamPlan) -> list[GatewayPart]:
        return [self.gateways[name] for name in team.client.frontends if name in self.gateways]

    def beneath(self, app: AppPlan) -> Beneath:
        listeners = [*(served.listener for served in app.hosts), *app.ports]
        listeners = [listener for listener in listeners if listener.gateway in self.gateways]
        gateways = [self.gateways[name] for name in sorted({listener.gateway for listener in listeners})]
        in_sets = (listener for listener in listeners if listener.listener_set)
        sets = list(dict.fromkeys(self.gateways[listener.gateway].parents[listener.parent] for listener in in_sets))
        team = self.teams[app.team].before_routes if app.team in self.teams else ()
        fingerprints = [part.fingerprint for part in (self.cilium, *gateways) if part]
        ready = [*team, *(gateway.gateway for gateway in gateways)]
        return Beneath(ready, sets, [*fingerprints, *(listener_set.identity for listener_set in sets)])


def part_of(plan: Plan, kind: str, name: str) -> Any:
    """Return the plan of a component, or None if the edge has no such part."""
    single = {"CiliumRelease": plan.cilium, "LbIpamPool": plan.pool, "CertificateIssuers": plan.issuers}
    named: dict[str, Any] = {"PlatformGateway": plan.gateways, "TeamAccess": plan.teams, "AppRoutes": plan.apps}
    return single[kind] if kind in single else named[kind].get(name)
