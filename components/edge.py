"""A whole edge: every component of a plan, in the order that works."""

from collections.abc import Mapping
from typing import Any

import pulumi

from bordure.deploy import state
from bordure.plan.apps import plan_removal
from bordure.plan.model import Plan

from . import engine, preview, program, resources
from .app_routes import AppRoutes
from .args import EdgeArgs
from .arguments import as_mapping, resolve
from .certificate_issuers import CertificateIssuers
from .cilium_release import CiliumRelease
from .cluster import Cluster
from .cluster_identity import ClusterIdentity
from .lb_ipam_pool import LbIpamPool
from .part import make_namespaces
from .platform_gateway import PlatformGateway
from .team_access import TeamAccess

_NAME = "edge"


class Edge(resources.Component):
    """All that a stack's config describes: `Edge("edge", EdgeArgs(...), cluster)`, or `Edge(read_plan())`.

    Its attributes are the components, for the rest of a program to depend on. `destroy` takes them in reverse.
    """

    def __init__(
        self,
        name: str | Plan = _NAME,
        args: EdgeArgs | Mapping[str, Any] | Plan | None = None,
        cluster: Cluster | None = None,
        opts: pulumi.ResourceOptions | None = None,
        *,
        plan: Plan | None = None,
    ) -> None:
        """Without `cluster`, the context is that of the config's `cluster`."""
        name, given = (_NAME, name) if isinstance(name, Plan) else (name, plan or args or {})
        # The preflight makes sure that whatever exists under a planned name is this stack's.
        if isinstance(given, Plan):
            cluster = cluster or Cluster(**given.step_options.model_dump(by_alias=False), upsert=True)
            plan = cluster.platform.plan = given
        else:
            section = as_mapping(as_mapping(given).get("cluster"))
            cluster = cluster or Cluster(section.get("context") if isinstance(section, Mapping) else None, upsert=True)
            plan = cluster.platform.declare_all(name, given)
        super().__init__("Edge", name, cluster, opts)
        self.cluster = cluster
        # A stack's components were released with no parent, and an alias for each resource would slow every run.
        inside = self._within(as_parent=not isinstance(given, Plan) or opts is not None)
        self.identity = ClusterIdentity("cluster", cluster, inside)
        self.identity.claim(plan)
        _keep_routes_attached(plan, cluster)
        make_namespaces(plan, cluster, inside.merge(pulumi.ResourceOptions(provider=self._kubernetes)))
        self.cilium = CiliumRelease("cilium", plan.cilium, cluster, inside)
        self.pool = LbIpamPool("pool", plan.pool, cluster, inside) if plan.pool else None
        self.issuers = CertificateIssuers("issuers", plan.issuers, cluster, inside) if plan.issuers else None

        # Cilium rebuilds a Gateway for each route that attaches. Routes that are there first attach all at once.
        routes = resources.Milestone()
        self.gateways = {
            key: PlatformGateway(key, gateway, cluster, inside, listener_sets_after=routes)
            for key, gateway in plan.gateways.items()
        }
        self.teams = {key: TeamAccess(key, team, cluster, inside) for key, team in plan.teams.items()}
        self.apps: dict[str, AppRoutes] = {}
        # Pulumi takes resources in turn. A rehearsal that goes first runs while the unchanged routes are checked.
        rehearsals = resources.Milestone()
        try:
            plan = cluster.platform.with_apps(name, plan)
            preview.of_stack(plan, cluster.name, self)
            cluster.live_routes([None])
            removals = {team: self._removals(team, plan, rehearsals) for team in plan.teams}
            after_sources = resources.after(inside, list(cluster.platform.arguments.resources))
            for key, app in plan.apps.items():
                self.apps[key] = AppRoutes(key, app, cluster, after_sources, removal=removals[app.team])
        finally:
            routes.follows([route for app in self.apps.values() if not app.is_staged for route in app.routes])
            rehearsals.follows([each for app in self.apps.values() if app.is_staged for each in app.support])

        parts = (self.cilium, self.pool, self.issuers, *self.gateways.values(), *self.teams.values())
        # Whatever depends on the Edge depends on its guard, and so on every part.
        self.identity.guard_destroy([*filter(None, parts), *self.apps.values()], opts=self._within(as_parent=True))
        self.urls = pulumi.Output.from_input({key: app.urls for key, app in self.apps.items()})
        """By app."""
        self.addresses = pulumi.Output.from_input({key: each.addresses for key, each in self.gateways.items()})
        """By Gateway."""
        self.ca_certificate = pulumi.Output.from_input(self.issuers.ca_certificate if self.issuers else None)
        self.register_outputs({})
        # With no registration under way when the program ends, the SDK polls all Outputs each time that one resolves.
        resolve(pulumi.Output.from_input(None))

    def export(self) -> None:
        pulumi.export("urls", {name: app.urls for name, app in self.apps.items()})
        pulumi.export("addresses", {name: gateway.addresses for name, gateway in self.gateways.items()})
        pulumi.export("caCertificate", self.issuers.ca_certificate if self.issuers else None)

    def _removals(self, team: str, plan: Plan, rehearsals: resources.Milestone) -> resources.Resources:
        """The team's routes wait for it, and so for all that it waits for."""
        step = plan_removal([app for app in plan.apps.values() if app.team == team])
        earlier = [*self.teams[team].before_routes, *(each.gateway for each in self.gateways.values())]
        return [self._removal_gate(f"team/{team}", step, rehearsals.delay(earlier))] if step else []

    def _within(self, *, as_parent: bool) -> pulumi.ResourceOptions:
        """The options of its parts. With the aliases, a stack can move between config and arguments."""
        if as_parent:
            return pulumi.ResourceOptions(parent=self, aliases=[pulumi.Alias(parent=None)])
        last = engine.current().last_state(self._cluster.name).resources
        was_parent = any("::bordure:index:Edge$bordure:index:CiliumRelease::" in each.urn for each in last)
        return pulumi.ResourceOptions(aliases=[pulumi.Alias(parent=self)] if was_parent else None)


def _keep_routes_attached(plan: Plan, cluster: Cluster) -> None:
    last = engine.current().last_state(cluster.name)
    sets = {each.key for gateway in plan.gateways.values() for each in gateway.listener_sets}
    moves = any(last.of_type(state.GATEWAY)) and sets != {each.name for each in last.of_type(state.LISTENER_SET)}
    if moves and not pulumi.runtime.is_dry_run() and (api := cluster.client()):
        from bordure.deploy.preflight import live_routes  # A preview needs no Kubernetes client.

        with program.stopping("moved a listener"):
            live_routes.keep_attached(api, plan)
