"""What the components of one cluster share: the connection, and the parts of the platform that are made so far."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import pulumi

from bordure.config.stack import EdgeConfig
from bordure.controllers.envoy_gateway.plan.access import key_of
from bordure.deploy.state import DEFAULT_CLUSTER
from bordure.plan.model import AppPlan, Plan, TeamPlan
from bordure.plan.steps import StepOptions

from ._connection import Connection
from ._in_use import Declared
from ._inputs import Arguments
from ._parts.app import Beneath
from ._parts.foundation import CiliumPart, EnvoyGatewayPart, IssuersPart, PoolPart
from ._parts.gateway import GatewayPart
from ._parts.identity import IdentityPart
from ._parts.selection import SelectionPart
from ._parts.team import TeamPart
from ._planned import Planned
from ._resources import Options, after, namespace
from ._secrecy import ConfigPath


class Cluster:
    """A Kubernetes provider that follows only what it is given, and the way to run steps against it."""

    def __init__(
        self,
        context: str | None = None,
        *,
        kubeconfig: pulumi.Input[str] | pulumi.Input[Mapping[str, Any]] | None = None,
        name: str = DEFAULT_CLUSTER,
        timeout: int = 300,
        probe_namespace: str | None = None,
        probe_image: str | None = None,
        upsert: bool = False,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        """
        Args:
            context: Of `kubeconfig`, or else of the file that KUBECONFIG names.
            kubeconfig: Its text, its content as a mapping, or an Output of either. It is kept as a secret.
            name: Tells apart the clusters of one program.
            timeout: Seconds for which each gate waits.
            probe_namespace: Send the gates' requests from a pod in this namespace, not from this machine.
            probe_image: That pod's image.
            upsert: Take over an object that exists, where providers from 4.29 on would stop.
            opts: For the provider.
        """
        if context is None and kubeconfig is None:
            raise pulumi.RunError("Cluster needs a context or a kubeconfig, so that it never follows the current one.")
        options = StepOptions(
            context=context, timeout=timeout, probe_namespace=probe_namespace, probe_image=probe_image
        )
        self.connection = Connection(name, options, kubeconfig, opts, upsert=upsert)
        self.name, self.provider = name, self.connection.provider
        self.declared = Declared(self.connection)
        # Components that are made one at a time find here what came before them.
        self.platform = Platform()
        self.arguments = Arguments(EdgeConfig)
        self.sections: dict[ConfigPath, tuple[str, str]] = {}
        """The kind and the name of the component that was made for each section of the config."""


@dataclasses.dataclass
class Platform:
    """The parts that a program has made on one cluster, and what each further part waits for."""

    planned: Planned[Plan] | None = None
    """The plan of the latest part, which includes those before it."""
    identity: IdentityPart | None = None
    namespaces: dict[str, pulumi.Resource] = dataclasses.field(default_factory=dict)
    cilium: CiliumPart | None = None
    envoy_gateway: EnvoyGatewayPart | None = None
    selection: SelectionPart | None = None
    pool: PoolPart | None = None
    issuers: IssuersPart | None = None
    gateways: dict[str, GatewayPart] = dataclasses.field(default_factory=dict)
    teams: dict[str, TeamPart] = dataclasses.field(default_factory=dict)

    def make_namespaces(self, plan: Plan, connection: Connection, opts: pulumi.ResourceOptions) -> None:
        for manifest in plan.namespaces:
            if manifest.name not in self.namespaces:
                self.namespaces[manifest.name] = namespace(manifest, connection, after(opts, [self.selection]))

    def options(self, kind: str, opts: Options) -> pulumi.ResourceOptions:
        """Add to `opts` the parts that one of this kind waits for."""
        earlier: dict[str, list[pulumi.Resource | None]] = {
            "CiliumRelease": [],
            "EnvoyGatewayRelease": [self.cilium],
            "LbIpamPool": [self.cilium],
            "NamespaceSelection": [self.cilium, self.envoy_gateway],
            "CertificateIssuers": [self.cilium or self.envoy_gateway, self.pool, *self.namespaces.values()],
            "PlatformGateway": [self.cilium, self.envoy_gateway, self.pool, self.issuers, *self.namespaces.values()],
            "Monitoring": [*self.namespaces.values(), *self.teams.values()],
            "TeamAccess": [self.cilium, self.envoy_gateway, *self.namespaces.values()],
        }
        return after(opts, [*earlier[kind], self.selection if kind in ("PlatformGateway", "TeamAccess") else None])

    def gateway_gate_triggers(self) -> list[pulumi.Input[object]]:
        """Return the values whose change calls for a new proof of every Gateway."""
        parts = (self.cilium, self.envoy_gateway, self.pool)
        values: list[pulumi.Input[object]] = [part.fingerprint for part in parts if part]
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
        fingerprints: list[pulumi.Input[object]] = [part.fingerprint for part in (self.cilium, *gateways) if part]
        own = set(map(key_of, listeners))
        guards = [guard for gateway in gateways for made, guard in gateway.guards.items() if made.key in own]
        fingerprints += [*(listener_set.identity for listener_set in sets), *(guard.fingerprint for guard in guards)]
        return Beneath([*team, *(gateway.gateway for gateway in gateways), *guards], sets, fingerprints)


def part_of(plan: Plan, kind: str, name: str) -> Any:
    """Return the plan of a component, or None if the edge has no such part."""
    controllers = {"CiliumRelease": plan.cilium, "EnvoyGatewayRelease": plan.envoy_gateway}
    single = {
        **controllers,
        "LbIpamPool": plan.pool,
        "CertificateIssuers": plan.issuers,
        "NamespaceSelection": plan.selection,
        "Monitoring": plan.monitoring,
    }
    named: dict[str, Any] = {"PlatformGateway": plan.gateways, "TeamAccess": plan.teams, "AppRoutes": plan.apps}
    return single[kind] if kind in single else named[kind].get(name)
