"""A whole edge: every part of a plan, in the order that works."""

import itertools
import operator
import re
from collections.abc import Mapping
from typing import Any

import pulumi

from bordure.deploy import recorded, state
from bordure.plan.model import Plan

from . import _checks, _inputs, _run
from ._connection import Connection
from ._parts.app import AppPart, serve
from ._parts.base import Component
from ._parts.foundation import CiliumPart, EnvoyGatewayPart, IssuersPart, PoolPart
from ._parts.gateway import GatewayPart
from ._parts.identity import DestroyGuard, IdentityPart, Preparation
from ._parts.monitoring import MonitoringPart
from ._parts.selection import SelectionPart
from ._parts.team import TeamPart
from ._planned import Planned, done
from ._resources import after
from ._secrecy import ConfigPath, Secrecy
from .args import EdgeArgs
from .cluster import Cluster, part_of

_NAME = "edge"


class Edge(Component[Plan]):
    """All that a stack's config describes: `Edge("edge", EdgeArgs(...), cluster)`, or `Edge(read_plan())`.

    Its attributes are the components, for the rest of a program to depend on. `destroy` takes them in reverse.
    """

    urls: pulumi.Output[Any]
    """The URLs of each app."""
    addresses: pulumi.Output[Any]
    """The addresses of each Gateway."""
    dns_records: pulumi.Output[list[dict[str, Any]]]
    """The `name`, `type`, `values` and `gateway` of each record that the hosts need. They wait for no gate."""
    hosts: list[str]
    """The names of those hosts. They are plain, so that a program can name a resource after each."""

    def __init__(
        self,
        name: str | Plan = _NAME,
        args: EdgeArgs | Mapping[str, Any] | Plan | None = None,
        cluster: Cluster | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        """Without `cluster`, the context is that of the config's `cluster`."""
        name, given = (_NAME, name) if isinstance(name, Plan) else (name, args or {})
        self.cluster = cluster = cluster or _cluster_of(given)
        platform, whole = _plans(name, given, cluster)
        super().__init__("Edge", name, platform, cluster.connection, opts)
        cluster.platform.planned, cluster.declared.cilium = platform, platform.outline.cilium_version
        cluster.declared.add(whole)
        # A stack's components were released with no parent, and an alias for each resource would slow every run.
        inside = self._within(as_parent=not isinstance(given, Plan) or opts is not None)
        self.apps: dict[str, AppPart] = {}
        self._has_users = any(self._connection.last.of_type(state.GATEWAY))
        # Cilium rebuilds a Gateway for each route that attaches. Routes that are there first attach all at once.
        written: pulumi.Output[Any]
        written, set_written = pulumi.deferred_output()
        sets_after = None if self._has_users or whole is not platform else done(written)
        routes: list[pulumi.Resource] = []
        try:
            identity = self._make_platform(inside, sets_after)
            routes = self._make_apps(whole, inside)
        finally:
            set_written(pulumi.Output.all(*(route.urn for route in routes)))

        self.monitoring = self._make_monitoring(whole, inside) if whole.outline.monitoring else None
        foundation = [
            self.cilium,
            self.envoy_gateway,
            self.pool,
            self.issuers,
            cluster.platform.selection,
            self.monitoring,
        ]
        platform_parts = [*foundation, *self.gateways.values(), *self.teams.values()]
        parts: list[Component[Any]] = [*filter(None, platform_parts), *self.apps.values()]
        whole.apply(lambda plan: self._compare(plan, whole.secrecy, parts))
        # Whatever depends on the Edge depends on its guard, and so on every part.
        DestroyGuard("", identity, parts, self._within(as_parent=True))
        self.urls = pulumi.Output.from_input({key: app.urls for key, app in self.apps.items()})
        self.addresses = pulumi.Output.from_input({key: gateway.addresses for key, gateway in self.gateways.items()})
        self.ca_certificate = pulumi.Output.from_input(self.issuers.ca_certificate if self.issuers else None)
        records = pulumi.Output.all(*(gateway.dns_records for gateway in self.gateways.values()))
        self.dns_records = records.apply(lambda lists: list(itertools.chain(*lists)))
        self.hosts = sorted({listener.host for listener in platform.outline.listeners})
        self.register_outputs({})
        # With no registration under way when the program ends, the SDK polls all Outputs each time that one resolves.
        _run.wait_for()

    def export(self) -> None:
        """Give the stack its outputs. All but `urls` are stored even if a gate fails."""
        addresses = {name: gateway.early_addresses for name, gateway in self.gateways.items()}
        early = {"addresses": addresses, "caCertificate": self.ca_certificate, "dnsRecords": self.dns_records}
        _run.export(early, {"urls": {name: app.urls for name, app in self.apps.items()}})

    def _make_platform(self, inside: pulumi.ResourceOptions, sets_after: pulumi.Output[Any] | None) -> IdentityPart:
        planned, outline, connection, made = self.planned, self.planned.outline, self._connection, self.cluster.platform
        made.identity = IdentityPart(planned, connection, inside)
        prepared = after(inside, [Preparation("prepare", planned, connection, inside, made.identity)])

        def part(kind: str, name: str) -> tuple[str, Planned[Any], Connection, pulumi.ResourceOptions]:
            return name, planned.map(lambda plan: part_of(plan, kind, name)), connection, made.options(kind, inside)

        if outline.config.has_cilium:
            made.cilium = CiliumPart("cilium", planned.map(lambda plan: plan.cilium), connection, prepared)
        if outline.envoy_gateway:
            name, own, _, opts = part("EnvoyGatewayRelease", "envoy-gateway")
            made.envoy_gateway = EnvoyGatewayPart(name, own, connection, opts.merge(prepared))
        made.selection = SelectionPart(*part("NamespaceSelection", "selection")) if outline.selection else None
        made.make_namespaces(outline, connection, prepared.merge(pulumi.ResourceOptions(provider=self._kubernetes)))
        made.pool = PoolPart(*part("LbIpamPool", "pool")) if outline.pool else None
        made.issuers = IssuersPart(*part("CertificateIssuers", "issuers")) if outline.issuers else None
        for name in outline.gateways:
            made.gateways[name] = GatewayPart(*part("PlatformGateway", name), made.gateway_gate_triggers(), sets_after)
        for name, team in outline.teams.items():
            made.teams[name] = TeamPart(*part("TeamAccess", name), made.gateways_of(team), made.issuers)
        self.cilium, self.envoy_gateway = made.cilium, made.envoy_gateway
        self.pool, self.issuers = made.pool, made.issuers
        self.gateways, self.teams = dict(made.gateways), dict(made.teams)
        return made.identity

    def _make_apps(self, whole: Planned[Plan], inside: pulumi.ResourceOptions) -> list[pulumi.Resource]:
        """Return their routes."""
        # In a later run, a backend may change after another app's gate has tried it.
        has_users = self._has_users or bool(self._connection.last.cluster_uid and not self.gateways)  # At node ports.
        tried: dict[object, Any] | None = None if has_users else {}
        apps = whole.map(lambda plan: plan.apps)
        for name, outline in apps.outline.items():
            app, beneath = apps.map(operator.itemgetter(name)), self.cluster.platform.beneath(outline)
            self.apps[name] = AppPart(name, app, self._connection, inside, beneath, tried=tried)
        parents = (parent.id for gateway in self.gateways.values() for parent in gateway.parents.values())
        opened = None if has_users else done(pulumi.Output.all(*parents))
        for team in self.teams:
            members = [app for app in self.apps.values() if app.planned.outline.team == team]
            serve(self, f"team/{team}", members, opened)
        return [route for app in self.apps.values() for route in app.routes]

    def _make_monitoring(self, whole: Planned[Plan], inside: pulumi.ResourceOptions) -> MonitoringPart:
        apps = {team: [app for app in self.apps.values() if app.planned.outline.team == team] for team in self.teams}
        opts = self.cluster.platform.options("Monitoring", inside)
        return MonitoringPart("monitoring", whole.map(operator.attrgetter("monitoring")), self._connection, opts, apps)

    @_checks.stopping("compared the traffic")
    def _compare(self, plan: Plan, secrecy: Secrecy, parts: list[Component[Any]]) -> None:
        withheld = set()
        for kind, name in (part._named for part in parts):
            withheld |= secrecy.withheld(kind, name, part_of(plan, kind, name).objects)
        _checks.report_traffic(recorded.stack_difference(plan, self._connection.last, withheld), self)

    def _within(self, *, as_parent: bool) -> pulumi.ResourceOptions:
        """Return the options of its parts. With the aliases, a stack can move between config and arguments."""
        if as_parent:
            return pulumi.ResourceOptions(parent=self, aliases=[pulumi.Alias(parent=None)])
        urns = (resource.urn for resource in self._connection.last.resources)
        was_parent = any(re.search(r"::bordure:index:Edge\$bordure:index:\w+Release::", urn) for urn in urns)
        return pulumi.ResourceOptions(aliases=[pulumi.Alias(parent=self)] if was_parent else None)


def _cluster_of(given: Any) -> Cluster:
    """It may take over objects, since the preflight makes sure that whatever has a planned name is this stack's."""
    if isinstance(given, Plan):
        return Cluster(**given.step_options.model_dump(by_alias=False), upsert=True)
    section = _inputs.as_mapping(_inputs.as_mapping(given).get("cluster"))
    return Cluster(section.get("context") if isinstance(section, Mapping) else None, upsert=True)


def _plans(name: str, given: Any, cluster: Cluster) -> tuple[Planned[Plan], Planned[Plan]]:
    """Return the plan for the platform, and that for the apps, whose Outputs may need the platform's network."""
    connection = cluster.connection
    if isinstance(given, Plan):
        planned = Planned(given, connection.run.stack_secrecy).after(connection.ready)
        planned.secrecy.teams = {key: app.team for key, app in given.apps.items()}
        return planned, planned
    with _checks.stopping(f"wrote Edge {name}"):
        cluster.arguments.give((), _inputs.as_mapping(given), name)
    platform = _inputs.plan(cluster.arguments.planned(_shapes_the_platform), connection, f"Edge {name}")
    platform = _inputs.preflight(platform, connection, f"Edge {name}")
    if all(map(_shapes_the_platform, cluster.arguments.outputs)):
        return platform, platform
    whole = _inputs.plan(cluster.arguments.planned(), connection, f"the apps of Edge {name}")
    return platform, whole.after(platform.final)


def _shapes_the_platform(path: ConfigPath) -> bool:
    """An app's `access` goes into its team's contract and policy, which are made before the apps."""
    return path[0] not in ("apps", "expect") or (path[0], *path[2:3]) == ("apps", "access")
