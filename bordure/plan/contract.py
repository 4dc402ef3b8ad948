"""What the platform promises a team. Teams' programs read this format, so fields are only ever added."""

from collections.abc import Iterable, Sequence
from typing import ClassVar, Literal, TypeVar

import pydantic
from pydantic.alias_generators import to_camel

from ..controllers.cilium.installation import service_of
from ..controllers.envoy_gateway.traits import OF_A_STACK
from ..controllers.installed import Installed
from ..controllers.traits import SPECIFICATION, Controller
from ..kube import hostnames
from ..kube.objects import GATEWAY_GROUP, Json, Manifest
from ..kube.route_kinds import TRANSPORTS
from ..kube.version import PATTERN, Version
from ..routing import logins
from ..routing.assumed import AssumedListener

NAMESPACE = "bordure"
"""The namespace with one ConfigMap for each team, named after it. In its own namespace a team could rewrite it."""
CONTRACT_KEY = "contract.json"
CLIENT_KEY = "reach.json"
CA_KEY = "ca.crt"


class Record(pydantic.BaseModel):
    """A frozen model that is stored as camelCase JSON. Fields that a later release added are ignored."""

    model_config = pydantic.ConfigDict(
        frozen=True, alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True, defer_build=True
    )

    def as_text(self) -> str:
        # Without defaults, a new field changes no stored input and so reruns no gate.
        return self.model_dump_json(exclude_defaults=True)


R = TypeVar("R", bound=Record)


class TeamListener(Record):
    name: str
    host: str
    protocol: Literal["HTTPS", "HTTP", "TLS", "TCP", "UDP"]
    port: int
    gateway: str
    namespace: str
    listener_set: str | None = None
    trust: str | None = None
    """The key in `ClientSettings.trust` of what verifies an HTTPS listener's certificate."""
    has_policies: bool = False
    """True on a Gateway of Envoy Gateway's, where policies protect and limit, and not parts of each route."""

    @property
    def parent(self) -> tuple[str, str, str]:
        """Return the kind, namespace and name of the object that holds the listener."""
        if self.listener_set:
            return "ListenerSet", self.namespace, self.listener_set
        return "Gateway", self.namespace, self.gateway

    @property
    def assumed(self) -> AssumedListener:
        where = self.namespace, self.gateway, self.listener_set
        host = None if self.host == hostnames.ANY else self.host
        return AssumedListener(*where, self.name, self.protocol, self.port, host, self.has_policies)

    def moved(self, team: str) -> "TeamListener":
        """Return the listener as it would be once the team's `listenerSet` is switched."""
        return self.model_copy(update={"listener_set": None if self.listener_set else f"{self.gateway}.{team}"})

    def parent_ref(self) -> Json:
        kind, namespace, name = self.parent
        return {"group": GATEWAY_GROUP, "kind": kind, "namespace": namespace, "name": name, "sectionName": self.name}

    def url(self, host: str) -> str:
        if self.protocol in TRANSPORTS:
            return f"{self.protocol.lower()}://{host}:{self.port}"
        scheme, usual_port = ("http", 80) if self.protocol == "HTTP" else ("https", 443)
        return f"{scheme}://{host}" + ("" if self.port == usual_port else f":{self.port}")


class Login(Record):
    """An `access.auth`, with its defaults filled in."""

    namespace: str
    service: str
    port: int
    path: str
    forward: tuple[str, ...]
    headers: tuple[str, ...] = ()
    pages: str | None = None

    @property
    def twin(self) -> str:
        """Return the name of the Service that the filter asks."""
        return self.service + logins.TWIN_SUFFIX

    @property
    def filter(self) -> Json:
        service = {"name": self.twin, "namespace": self.namespace, "port": self.port}
        passed_on = list(self.headers) or [logins.NO_HEADER]
        http = {"path": self.path, "allowedHeaders": list(self.forward), "allowedResponseHeaders": passed_on}
        return {"type": "ExternalAuth", "externalAuth": {"protocol": "HTTP", "backendRef": service, "http": http}}


class Jwt(Record):
    issuer: str
    audiences: tuple[str, ...]
    url: str | None = None
    keys: str | None = None
    """The public keys as JSON, where no `url` serves them."""


class HostAccess(Record):
    """Who may reach a host. An instance is falsy if anyone may."""

    clients: tuple[str, ...] = ()
    login: Login | None = None
    basic: str | None = None
    """The NAMESPACE/NAME of the Secret with the passwords."""
    jwt: Jwt | None = None
    client_ca: str | None = None
    """The roots of the clients' certificates, as PEM."""

    KEYS: ClassVar = {
        "clients": "from",
        "login": "auth",
        "basic": "basic",
        "jwt": "jwt",
        "client_ca": "clientCertificates",
    }
    """The key under `access` that each field comes from."""

    def __bool__(self) -> bool:
        return any(getattr(self, field) for field in self.KEYS)


class Contract(Record):
    team: str
    namespaces: tuple[str, ...] = pydantic.Field(min_length=1)
    namespace_selector: dict[str, str] = pydantic.Field(default_factory=dict)
    """The label of the team's further namespaces."""
    listeners: tuple[TeamListener, ...] = ()
    ports: tuple[TeamListener, ...] = ()
    """The listeners for TCP and UDP. They are kept apart, since the first release cannot read such a listener."""
    foreign_hosts: tuple[str, ...] = ()
    """Names beneath the team's wildcards that belong to other teams."""
    regex: bool = False
    max_routes: int | None = None
    cilium: str = pydantic.Field(pattern=f"^{PATTERN}$")
    gateway_api: str
    experimental: bool = False
    """True if the Gateway API's CRDs are of the experimental channel."""
    hsts: str | None = None
    """The value of Strict-Transport-Security that the platform asks of every route."""
    behind_proxy: tuple[str, ...] = ()
    """The Gateways that may not see a client's own address, and so can have no allow-list."""
    behind_http_proxy: tuple[str, ...] = ()
    """The Gateways on which a proxy may have set X-Real-IP and the like, so that those headers are passed on."""
    access: dict[str, HostAccess] = pydantic.Field(default_factory=dict)
    """The protection that binds every route on a host, by host."""

    @property
    def cilium_version(self) -> Version:
        return Version.parse(self.cilium)

    @property
    def hosts(self) -> list[str]:
        return sorted({listener.host for listener in self.listeners})

    def including(self, namespaces: Iterable[str]) -> "Contract":
        """Return the contract as if it named these namespaces too, which its selector takes."""
        return self.model_copy(update={"namespaces": tuple(dict.fromkeys((*self.namespaces, *namespaces)))})

    def listeners_for(self, host: str) -> list[TeamListener]:
        """Return the listeners on which the team may serve `host`: none if the host is not the team's."""
        governing = hostnames.governing([*self.hosts, *self.foreign_hosts], host)
        return [listener for listener in self.listeners if listener.host == governing]

    @property
    def access_in_routes(self) -> dict[str, HostAccess]:
        """Return the protections that routes must carry themselves, since some listener of their host has no policy."""
        guarded = {listener.host for listener in self.listeners if listener.has_policies}
        guarded -= {listener.host for listener in self.listeners if not listener.has_policies}
        return {host: access for host, access in self.access.items() if host not in guarded}

    def access_for(self, host: str) -> HostAccess:
        """Return a host's protection. A wildcard's binds each name beneath it that has no listener of its own."""
        governing = hostnames.governing([*self.hosts, *self.foreign_hosts, *self.access], host) if self.access else None
        return self.access.get(governing or "") or HostAccess()


class Frontend(Record):
    """How clients get to one Gateway, or to one NodePort."""

    namespace: str
    name: str
    via: Literal["hostNetwork", "loadBalancer", "nodePort", "controller"]
    addresses: tuple[str, ...] = ()
    """The addresses that clients connect to. If there are none, the cluster is asked."""
    node_selector: dict[str, str] = pydantic.Field(default_factory=dict)
    ports: dict[int, int] = pydantic.Field(default_factory=dict)
    """The port that clients use for a listener's port, where the two differ."""
    settled: bool = False
    """True if `addresses` and `ports` are what the cluster answered."""
    proxy: str | None = None
    """The NAMESPACE/NAME of the Envoys that Envoy Gateway runs for this Gateway, and of their Service."""

    @property
    def controller(self) -> Controller:
        """Return the controller, which a contract does not name."""
        return OF_A_STACK if self.proxy else SPECIFICATION if self.via == "controller" else Installed().default

    @property
    def service(self) -> tuple[str, str]:
        """Return the name and the namespace of the Gateway's Service."""
        namespace, _, name = (self.proxy or f"{self.namespace}/{service_of(self.name)}").partition("/")
        return name, namespace


class Trust(Record):
    """The roots that verify a certificate. With nothing set, those are the system's."""

    pem: str | None = None
    secret: str | None = None
    """The NAMESPACE/NAME of a private CA's Secret, from which `pem` is still to be read."""
    staging: bool = False
    """True for Let's Encrypt's staging, whose roots nothing trusts. Only the name and the issuer are checked then."""

    @property
    def can_verify(self) -> bool:
        return self.pem is not None or not self.staging


class ClientSettings(Record):
    """What a client needs in order to make a verified request with no DNS."""

    frontends: dict[str, Frontend] = pydantic.Field(default_factory=dict, alias="entrances")
    """Each Gateway's frontend, by the Gateway's name."""
    trust: dict[str, Trust] = pydantic.Field(default_factory=dict)
    cilium_namespace: str = "kube-system"

    @property
    def foreign(self) -> list[str]:
        """Return the names of the Gateways whose controller bordure does not know."""
        return [name for name, frontend in self.frontends.items() if frontend.controller is SPECIFICATION]

    def of(self, listeners: Sequence[TeamListener]) -> "ClientSettings":
        """Return only the settings that these listeners need."""
        gateways = {listener.gateway for listener in listeners}
        trusts = {listener.trust for listener in listeners}
        return ClientSettings(
            frontends={name: frontend for name, frontend in self.frontends.items() if name in gateways},
            trust={name: trust for name, trust in self.trust.items() if name in trusts},
            cilium_namespace=self.cilium_namespace,
        )

    def completed(self, known: "ClientSettings") -> "ClientSettings":
        """Return the frontends and roots of these settings, plus those that only `known` has."""
        return ClientSettings(frontends=known.frontends | self.frontends, trust=known.trust | self.trust)

    def updated(self, found: "ClientSettings") -> "ClientSettings":
        """Return the settings with each frontend and root replaced by that of `found`, where it has one."""
        frontends = {name: found.frontends.get(name, frontend) for name, frontend in self.frontends.items()}
        trust = {name: found.trust.get(name, trust) for name, trust in self.trust.items()}
        return self.model_copy(update={"frontends": frontends, "trust": trust})

    @property
    def ca_certificate(self) -> str:
        return "".join(dict.fromkeys(trust.pem for trust in self.trust.values() if trust.pem))


def secure_ports(listeners: Iterable[TeamListener]) -> dict[str, int]:
    """Return for each host the port to which plain HTTP is redirected: 443 if it has that, else its lowest."""
    secure = sorted(
        (listener for listener in listeners if listener.protocol != "HTTP"),
        key=lambda listener: (listener.port == 443, -listener.port),
    )
    return {listener.host: listener.port for listener in secure}


def client_data(client: ClientSettings) -> dict[str, str]:
    """Return the entries of a contract's ConfigMap that only the cluster can fill in."""
    return {CLIENT_KEY: client.as_text(), CA_KEY: client.ca_certificate}


def read(config_map: Manifest) -> Contract | None:
    """Return the contract in a ConfigMap, or None if it holds none or a damaged one."""
    return _record(config_map, CONTRACT_KEY, Contract)


def read_client(config_map: Manifest) -> ClientSettings | None:
    return _record(config_map, CLIENT_KEY, ClientSettings)


def _record(config_map: Manifest, key: str, kind: type[R]) -> R | None:
    try:
        is_ours = (config_map.kind, config_map.namespace) == ("ConfigMap", NAMESPACE)
        return kind.model_validate_json(config_map.body["data"][key]) if is_ours else None
    except (KeyError, TypeError, ValueError):
        return None
