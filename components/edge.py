"""A whole stack: every component of a plan, in the order that works."""

import pulumi

from bordure.contract import Reach
from bordure.plan.model import AppPlan, Plan, TeamPlan

from . import resources
from .app_routes import AppRoutes
from .certificate_issuers import CertificateIssuers
from .cilium_release import CiliumRelease
from .cluster import Cluster
from .cluster_identity import ClusterIdentity
from .lb_ipam_pool import LbIpamPool
from .platform_gateway import PlatformGateway
from .team_access import TeamAccess


def _after(*earlier: pulumi.Resource | None) -> pulumi.ResourceOptions:
    return pulumi.ResourceOptions(depends_on=list(dict.fromkeys(filter(None, earlier))))


class Edge:
    """Holds the components, for the rest of a program to depend on. `destroy` takes them in reverse."""

    def __init__(self, plan: Plan) -> None:
        # The preflight has made sure that whatever exists under a planned name is this stack's.
        self.cluster = cluster = Cluster(**plan.vantage.model_dump(by_alias=False), upsert=True)
        self.identity = ClusterIdentity("cluster", cluster)
        self._namespaces = [resources.namespace(cluster, each, after=[self.identity]) for each in plan.namespaces]
        self.cilium = CiliumRelease("cilium", plan.cilium, cluster, _after(self.identity))
        self.pool = LbIpamPool("pool", plan.pool, cluster, _after(self.cilium)) if plan.pool else None
        self.issuers = None
        if plan.issuers:
            opts = _after(self.cilium, self.pool, *self._namespaces)
            self.issuers = CertificateIssuers("issuers", plan.issuers, cluster, opts)

        beneath = _after(self.cilium, self.pool, self.issuers, *self._namespaces)
        rests_on: list[pulumi.Input[object]] = [self.cilium.fingerprint]
        rests_on += [self.pool.fingerprint] if self.pool else []
        rests_on += [self.issuers.ca_certificate] if self.issuers else []
        # Cilium rebuilds a Gateway for each route that attaches. Routes that are there first attach all at once.
        routes = resources.Milestone()
        self.gateways = {
            name: PlatformGateway(name, gateway, cluster, beneath, rests_on=rests_on, listener_sets_after=routes)
            for name, gateway in plan.gateways.items()
        }
        self.teams = {name: self._team(name, team) for name, team in plan.teams.items()}
        self.apps = {name: self._app(name, app) for name, app in plan.apps.items()}
        routes.follows([route for app in self.apps.values() for route in app.routes])
        parts = (self.cilium, self.pool, self.issuers, *self.gateways.values(), *self.teams.values())
        self.identity.guard_destroy([*filter(None, parts), *self.apps.values()])

    def export(self) -> None:
        pulumi.export("urls", {name: app.urls for name, app in self.apps.items()})
        pulumi.export("addresses", {name: gateway.addresses for name, gateway in self.gateways.items()})
        pulumi.export("caCertificate", self.issuers.ca_certificate if self.issuers else None)

    def _team(self, name: str, team: TeamPlan) -> TeamAccess:
        found: list[pulumi.Output[Reach]] = [self.gateways[gateway].reach for gateway in team.reach.entrances]
        found += [self.issuers.roots] if self.issuers else []
        return TeamAccess(name, team, self.cluster, _after(self.cilium, *self._namespaces), found=found)

    def _app(self, name: str, app: AppPlan) -> AppRoutes:
        gateways = [self.gateways[key] for key in sorted({visit.listener.gateway for visit in app.visits})]
        listeners = (visit.listener for visit in app.visits if visit.listener.listener_set)
        listener_sets = dict.fromkeys(self.gateways[each.gateway].parents[each.parent] for each in listeners)
        opts = _after(*self.teams[app.team].before_routes, *(each.gateway for each in gateways))
        rests_on = [self.cilium.fingerprint, *(each.fingerprint for each in gateways)]
        rests_on += (each.identity for each in listener_sets)
        return AppRoutes(name, app, self.cluster, opts, rests_on=rests_on)
