"""The plan: every object, Helm release and step of a stack, grouped by the component that holds it."""

import dataclasses
import functools
import itertools
from collections.abc import Mapping

from ..config.fields import split_host_port
from ..config.load import Stack
from ..config.rollout import RolloutConfig
from ..config.stack import EdgeConfig
from ..findings import Finding, Place
from ..kube.objects import TEAM_LABEL, Json, Manifest, Origin
from ..kube.version import Version
from . import metadata, steps
from .contract import ClientSettings, Contract, HostAccess, TeamListener


@dataclasses.dataclass(frozen=True)
class Release:
    chart: str
    version: str
    name: str
    namespace: str
    values: Json
    origin: Origin
    """Finds the place in the config of a path in `values`."""
    mark_path: str
    """The path of the value that holds the stack's label, by which the stack knows the release as its own."""
    adopt: bool
    section: tuple[str, ...] = ()
    """The path of its section in the config."""
    written: Json = dataclasses.field(default_factory=dict)
    """The values that the user gave."""


@dataclasses.dataclass(frozen=True)
class CiliumPlan:
    crds: steps.InstallCrds | None
    release: Release | None
    keep: bool
    ready: steps.AwaitCilium
    host_network: bool
    objects: tuple[Manifest, ...] = ()


@dataclasses.dataclass(frozen=True)
class EnvoyGatewayPlan:
    gateway_api: steps.InstallCrds | None
    """The step for the Gateway API's CRDs, where there is no Cilium to run it."""
    crds: steps.InstallChartCrds | None
    release: Release | None
    ready: steps.AwaitEnvoyGateway
    objects: tuple[Manifest, ...] = ()


@dataclasses.dataclass(frozen=True)
class PoolPlan:
    pool: Manifest
    announcement: Manifest | None
    bgp: tuple[Manifest, ...] = ()

    @property
    def objects(self) -> list[Manifest]:
        return [self.pool, *([self.announcement] if self.announcement else []), *self.bgp]


@dataclasses.dataclass(frozen=True)
class IssuersPlan:
    release: Release | None
    restore: steps.RestoreCertificates | None
    objects: tuple[Manifest, ...]
    roots: steps.FindClientSettings | None
    """The step that reads the private CAs, the default issuer's first."""


@dataclasses.dataclass(frozen=True)
class GatewayPlan:
    own_class: tuple[Manifest, ...]
    gateway: Manifest
    listener_sets: tuple[Manifest, ...]
    routes: tuple[Manifest, ...]
    certificates: tuple[Manifest, ...]
    proof: steps.ProveGateway
    logins: steps.KeepLogins | None
    """The step that keeps logins loaded. It is set wherever one is possible, since removed ones are kept too."""
    reservations: tuple[Manifest, ...]
    reissue: steps.ReissueCertificates | None
    needs_dns: bool
    """True if the Gateway's gate can pass only once DNS leads to it, as with HTTP-01."""
    policies: tuple[Manifest, ...]
    """The admission policies and bindings that all the Gateway's teams share."""
    placeholder: tuple[Manifest, ...] = ()
    """The Service and TLSRoute that keep a passthrough port from becoming empty."""
    guards: tuple[Manifest, ...] = ()
    """The controller's policies, with what they need. They come before the listeners that they are for."""
    dns: steps.ProveDns | None = None

    @property
    def objects(self) -> list[Manifest]:
        parents = [*self.own_class, *self.policies, *self.guards, self.gateway, *self.listener_sets]
        return [*parents, *self.routes, *self.reservations, *self.placeholder, *self.certificates]


@dataclasses.dataclass(frozen=True)
class TeamPlan:
    contract: Contract
    client: ClientSettings
    namespaces: tuple[Manifest, ...]
    further_policies: tuple[Manifest, ...]
    """What bounds the rights to the proxy's counters and to the controller's policies. It comes before `policy`."""
    policy: tuple[Manifest, ...]
    quotas: tuple[Manifest, ...]
    policy_check: steps.AwaitPolicy
    rights: tuple[Manifest, ...]
    grants: tuple[Manifest, ...]
    contract_map: Manifest
    """The contract's ConfigMap, still without the addresses and roots that only the cluster knows."""
    closure: steps.ProveClosed | None

    @property
    def objects(self) -> list[Manifest]:
        bounds = [*self.further_policies, *self.policy, *self.quotas]
        return [*self.namespaces, *bounds, *self.rights, *self.grants, self.contract_map]


@dataclasses.dataclass(frozen=True)
class SelectionPlan:
    bounds: tuple[Manifest, ...]
    """The admission policies for the namespaces that teams select, and for those teams' labels."""
    last: tuple[Manifest, ...]
    """The policy for the platform's own label. It is written after the others, so that it vouches for them."""
    step: steps.SelectNamespaces

    @property
    def objects(self) -> list[Manifest]:
        return [*self.bounds, *self.last]


@dataclasses.dataclass(frozen=True)
class NodePortPlan:
    service: Manifest
    """The NodePort Service, still without the selector and target port, which `lookup` reads."""
    lookup: steps.ReadBackend
    proof: steps.ProveNodePort

    def spec(self, backend: Json) -> Json:
        """Return the Service's spec, completed with what `lookup` found."""
        port = self.service.spec["ports"][0] | {"targetPort": backend["targetPort"]}
        return self.service.spec | {"selector": backend["selector"], "ports": [port]}


@dataclasses.dataclass(frozen=True)
class AppPlan:
    name: str
    team: str
    support: tuple[Manifest, ...] = ()
    """The objects in the app's manifests that are not routes."""
    routes: tuple[Manifest, ...] = ()
    companions: tuple[Manifest, ...] = ()
    """The routes that carry the gate's rule for routes with no room for it. They are written after those."""
    proof: steps.ProveApp | None = None
    node_port: NodePortPlan | None = None
    listeners: tuple[TeamListener, ...] = ()
    """All the listeners of the app's team."""
    access: HostAccess = dataclasses.field(default_factory=HostAccess)
    """The protection that the app's own `access` asks for."""
    bound: tuple[str, ...] = ()
    """All the protected hosts of the app's team."""
    client: ClientSettings | None = None
    """How clients reach all the team's listeners, or None in a team's own program."""
    rollout: RolloutConfig | None = None

    @property
    def objects(self) -> list[Manifest]:
        node_port = [self.node_port.service] if self.node_port else []
        return [*self.support, *self.routes, *self.companions, *node_port]

    @property
    def hosts(self) -> list[steps.ServedHost]:
        routes = self.proof.routes if self.proof else ()
        return list(dict.fromkeys(served for route in routes for served in route.hosts))

    @property
    def ports(self) -> list[TeamListener]:
        return [port for route in (self.proof.routes if self.proof else ()) for port in route.ports]

    @property
    def urls(self) -> list[str]:
        """Return the app's URLs, HTTPS first. A wildcard is left as it is written."""
        hosts = sorted(self.hosts, key=lambda served: (served.listener.protocol == "HTTP", "*" in served.host))
        return list(dict.fromkeys(served.listener.url(served.host) for served in hosts))


@dataclasses.dataclass(frozen=True)
class MonitoringPlan:
    shared: tuple[Manifest, ...]
    """The monitors, the alerts and the dashboard."""
    of_teams: Mapping[str, Manifest]
    """The rules that name the backends of each team's apps."""

    @property
    def objects(self) -> list[Manifest]:
        return [*self.shared, *self.of_teams.values()]


@dataclasses.dataclass(frozen=True)
class Expectation:
    url: str
    method: str
    headers: Mapping[str, str]
    gateway: str | None
    """The NAMESPACE/NAME of the Gateway that gets the request."""
    to: str | None
    """The NAMESPACE/NAME of the Service that must answer, perhaps with :PORT."""
    status: int | None
    location: str | None
    place: Place


@dataclasses.dataclass(frozen=True)
class Plan:
    stack: Stack
    gateway_api: str
    step_options: steps.StepOptions
    client: ClientSettings
    listeners: tuple[TeamListener, ...]
    """The listeners of the hosts, on every Gateway."""
    namespaces: tuple[Manifest, ...]
    """The platform's own namespaces."""
    cilium: CiliumPlan
    envoy_gateway: EnvoyGatewayPlan | None
    pool: PoolPlan | None
    issuers: IssuersPlan | None
    gateways: Mapping[str, GatewayPlan]
    teams: Mapping[str, TeamPlan]
    apps: Mapping[str, AppPlan]
    brought_secrets: tuple[Manifest, ...]
    """Stand-ins for the TLS Secrets that the user supplies. They are never written."""
    assumed: tuple[Manifest, ...]
    """What the plan relies on and no resource writes: those Secrets, and the grants for auth Services.

    A step makes the grants, since they outlive their logins.
    """
    expectations: tuple[Expectation, ...]
    findings: tuple[Finding, ...]
    """The reasons why parts of the config are not in the plan."""
    selection: SelectionPlan | None = None
    monitoring: MonitoringPlan | None = None

    @property
    def config(self) -> EdgeConfig:
        return self.stack.config

    @property
    def cilium_version(self) -> Version:
        return Version.parse(self.config.cilium.version)

    @property
    def api_server(self) -> tuple[str, int] | None:
        given = self.config.cluster.api_server
        return None if given == "auto" else split_host_port(given)

    @property
    def known_addresses(self) -> dict[str, str]:
        """Map each address in the config's `cluster` to its owner: the API server or a node."""
        api_server = {self.api_server[0]: "the API server"} if self.api_server else {}
        return api_server | dict.fromkeys(self.config.cluster.nodes, "a node")

    @property
    def releases(self) -> list[Release]:
        return [part.release for part in (self.cilium, self.envoy_gateway, self.issuers) if part and part.release]

    @functools.cached_property
    def objects(self) -> tuple[Manifest, ...]:
        """Return every planned object, in the order in which they are made."""
        parts = (self.pool, self.issuers, *self.gateways.values(), *self.teams.values(), *self.apps.values())
        first = self.selection.objects if self.selection else ()
        made = (part.objects for part in (*parts, self.monitoring) if part)
        return tuple(itertools.chain(first, self.namespaces, *made))

    def owns(self, manifest: Manifest) -> bool:
        """Tell whether a live or recorded object has this stack's label."""
        return metadata.stack_mark(self.stack.name).items() <= manifest.labels.items()

    def for_team(self, name: str) -> list[Manifest]:
        """Return the objects that a check of this team's own routes needs."""
        team = self.teams[name]
        parents: list[Manifest] = []
        shared: list[Manifest] = []
        for plan in self.gateways.values():
            parents += (*plan.own_class, plan.gateway, *plan.listener_sets)
            shared += (*plan.policies, *plan.placeholder)
            shared += (made for made in plan.guards if made.labels.get(TEAM_LABEL) == name)
        shared += (
            made for made in (self.selection.bounds if self.selection else ()) if made.labels[TEAM_LABEL] == name
        )
        grants = (grant for other in self.teams.values() for grant in other.grants)
        given = [grant for grant in grants if grant.spec["from"][0]["namespace"] in team.contract.namespaces]
        return [
            team.contract_map,
            *team.namespaces,
            *team.further_policies,
            *team.policy,
            *shared,
            *team.quotas,
            *parents,
            *given,
        ]
