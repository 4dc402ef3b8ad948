"""The plan: every object, Helm release and step of a stack, grouped by the component that holds it."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping

from ..config.fields import split_host_port
from ..config.load import Stack
from ..config.stack import EdgeConfig
from ..findings import Finding, Place
from ..kube.objects import Json, Manifest, Origin
from ..kube.version import Version
from . import steps
from .contract import ClientSettings, Contract, HostAccess, TeamListener


@dataclasses.dataclass(frozen=True)
class Release:
    chart: str
    version: str
    name: str
    namespace: str
    values: Json
    origin: Origin
    """The place of a path in `values`."""
    mark_path: str
    """The value that holds the stack's label, by which the stack knows the release as its own."""
    adopt: bool


@dataclasses.dataclass(frozen=True)
class CiliumPlan:
    crds: steps.InstallCrds | None
    release: Release | None
    keep: bool
    ready: steps.AwaitCilium
    host_network: bool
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
    """Reads the private CAs, the default issuer's first."""


@dataclasses.dataclass(frozen=True)
class GatewayPlan:
    own_class: tuple[Manifest, ...]
    gateway: Manifest
    listener_sets: tuple[Manifest, ...]
    routes: tuple[Manifest, ...]
    certificates: tuple[Manifest, ...]
    proof: steps.ProveGateway
    logins: steps.KeepLogins | None
    """Set wherever the Gateway can have a login, since one that the config has lost must be kept too."""
    reservations: tuple[Manifest, ...]
    reissue: steps.ReissueCertificates | None = None
    needs_dns: bool = False
    """Whether its gate can pass only once DNS leads to it, as with HTTP-01."""
    policies: tuple[Manifest, ...] = ()
    """The admission policies and bindings that all its teams share."""
    placeholder: tuple[Manifest, ...] = ()
    """The Service and TLSRoute that keep a passthrough port from becoming empty."""

    @property
    def objects(self) -> list[Manifest]:
        parents = [*self.own_class, *self.policies, self.gateway, *self.listener_sets]
        return [*parents, *self.routes, *self.reservations, *self.placeholder, *self.certificates]


@dataclasses.dataclass(frozen=True)
class TeamPlan:
    contract: Contract
    client: ClientSettings
    namespaces: tuple[Manifest, ...]
    policy: tuple[Manifest, ...]
    """The admission policy and its binding."""
    quotas: tuple[Manifest, ...]
    policy_check: steps.AwaitPolicy
    rights: tuple[Manifest, ...]
    grants: tuple[Manifest, ...]
    contract_map: Manifest
    """Still without what only the cluster knows: addresses and roots."""
    closure: steps.ProveClosed | None

    @property
    def objects(self) -> list[Manifest]:
        return [*self.namespaces, *self.policy, *self.quotas, *self.rights, *self.grants, self.contract_map]


@dataclasses.dataclass(frozen=True)
class NodePortPlan:
    service: Manifest
    """Still without the selector and target port, which `lookup` reads."""
    lookup: steps.ReadBackend
    proof: steps.ProveNodePort

    def spec(self, backend: Json) -> Json:
        """The Service's, completed with what `lookup` found."""
        port = self.service.spec["ports"][0] | {"targetPort": backend["targetPort"]}
        return self.service.spec | {"selector": backend["selector"], "ports": [port]}


@dataclasses.dataclass(frozen=True)
class AppPlan:
    name: str
    team: str
    support: tuple[Manifest, ...] = ()
    """What its manifests hold besides routes."""
    routes: tuple[Manifest, ...] = ()
    companions: tuple[Manifest, ...] = ()
    """Carry the gate's rule for routes that have no room for it, and are written after those."""
    proof: steps.ProveApp | None = None
    node_port: NodePortPlan | None = None
    listeners: tuple[TeamListener, ...] = ()
    """All of its team's."""
    access: HostAccess = dataclasses.field(default_factory=HostAccess)
    """What its own `access` asks for."""
    bound: tuple[str, ...] = ()
    """All of its team's protected hosts."""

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
        """HTTPS first. A wildcard is left as it is written."""
        hosts = sorted(self.hosts, key=lambda served: (served.listener.protocol == "HTTP", "*" in served.host))
        return list(dict.fromkeys(served.listener.url(served.host) for served in hosts))


@dataclasses.dataclass(frozen=True)
class Expectation:
    url: str
    method: str
    headers: Mapping[str, str]
    gateway: str | None
    """NAMESPACE/NAME."""
    to: str | None
    """NAMESPACE/NAME of a Service, perhaps with :PORT."""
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
    """Those of hosts, on every Gateway."""
    namespaces: tuple[Manifest, ...]
    """The platform's own."""
    cilium: CiliumPlan
    pool: PoolPlan | None
    issuers: IssuersPlan | None
    gateways: Mapping[str, GatewayPlan]
    teams: Mapping[str, TeamPlan]
    apps: Mapping[str, AppPlan]
    brought_secrets: tuple[Manifest, ...]
    """Stand for the TLS Secrets that the user supplies. They are never written."""
    login_grants: tuple[Manifest, ...]
    """A step makes these, since they outlive their logins."""
    expectations: tuple[Expectation, ...]
    findings: tuple[Finding, ...]
    """Why parts of the config are not in the plan."""

    @property
    def config(self) -> EdgeConfig:
        return self.stack.config

    @property
    def assumed(self) -> list[Manifest]:
        """What the planned objects rest on, and no resource writes."""
        return [*self.brought_secrets, *self.login_grants]

    @property
    def cilium_version(self) -> Version:
        return Version.parse(self.config.cilium.version)

    @property
    def api_server(self) -> tuple[str, int] | None:
        given = self.config.cluster.api_server
        return None if given == "auto" else split_host_port(given)

    @property
    def known_addresses(self) -> dict[str, str]:
        """Whose each address of the config's `cluster` is."""
        api_server = {self.api_server[0]: "the API server"} if self.api_server else {}
        return api_server | dict.fromkeys(self.config.cluster.nodes, "a node")

    @property
    def releases(self) -> list[Release]:
        found = (self.cilium.release, self.issuers.release if self.issuers else None)
        return [release for release in found if release]

    @functools.cached_property
    def objects(self) -> tuple[Manifest, ...]:
        """In the order in which they are made."""
        return tuple(self._objects())

    def for_team(self, name: str) -> list[Manifest]:
        """The objects that a check of this team's own routes needs."""
        team = self.teams[name]
        parents = [
            made for each in self.gateways.values() for made in (*each.own_class, each.gateway, *each.listener_sets)
        ]
        grants = (grant for other in self.teams.values() for grant in other.grants)
        given = [grant for grant in grants if grant.spec["from"][0]["namespace"] in team.contract.namespaces]
        shared = [made for gateway in self.gateways.values() for made in (*gateway.policies, *gateway.placeholder)]
        return [team.contract_map, *team.namespaces, *team.policy, *shared, *team.quotas, *parents, *given]

    def _objects(self) -> Iterator[Manifest]:
        yield from self.namespaces
        for part in (self.pool, self.issuers, *self.gateways.values(), *self.teams.values(), *self.apps.values()):
            yield from part.objects if part else ()
