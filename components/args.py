"""The arguments of the components. `make generate` writes this file from the models in bordure/config/.

A field is a key of the config in snake_case. One that is left out has the default that docs/reference/config.md gives.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from pulumi import Input


@dataclasses.dataclass(frozen=True, kw_only=True)
class AccessArgs:
    from_: Input[Sequence[Input[str]]] | None = None
    """The clients that may connect. Others get 404 from Cilium, and 403 from Envoy Gateway."""
    auth: AuthArgs | Mapping[str, Any] | None = None
    """The Service that logs users in. On Cilium it needs `gatewayApi.channel: experimental`."""
    basic: BasicAuthArgs | Mapping[str, Any] | None = None
    """Asks for a password. It needs Envoy Gateway."""
    jwt: JwtArgs | Mapping[str, Any] | None = None
    """Asks for a bearer token. It needs Envoy Gateway."""
    client_certificates: ClientCertificatesArgs | Mapping[str, Any] | None = None
    """Asks for a client certificate. It needs Envoy Gateway."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class AcmeArgs:
    email: Input[str] | None = None
    """The contact of the ACME account."""
    server: Input[str]
    """Let's Encrypt's `staging` or `production`, or the URL of a directory."""
    server_ca_bundle: str | None = None
    """A PEM file that verifies the ACME server's own HTTPS, where the system's roots do not."""
    dns01: Input[Mapping[str, Any]] | None = None
    """A cert-manager DNS-01 solver, as it is. Without it, challenges go through port 80."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class AppRoutesArgs:
    team: str
    """The team that owns it."""
    namespace: str | None = None
    """By default, the team's first."""
    hosts: Sequence[str] | None = None
    """The hosts that `to` or `rules` serve."""
    port: str | None = None
    """In place of `hosts`: the name of one of the team's TCP or UDP ports, which `to` serves."""
    to: Input[Sequence[_Backend]] | _Backend | None = None
    """Sends every request to `SERVICE:PORT`, or to a list of backends with weights."""
    rules: Sequence[RuleArgs | Mapping[str, Any]] | None = None
    """The Gateway API's precedence decides between them, not their order."""
    access: AccessArgs | Mapping[str, Any] | None = None
    """Who may reach its hosts. In the platform's stack, that binds every other route on them too."""
    request_headers: HeaderChangesArgs | Mapping[str, Any] | None = None
    """Changes on the way to the backend, for every rule."""
    response_headers: HeaderChangesArgs | Mapping[str, Any] | None = None
    """Changes on the way back, for every rule."""
    cors: CorsArgs | Mapping[str, Any] | None = None
    """The other sites whose scripts may call it."""
    retry: RetryArgs | Mapping[str, Any] | None = None
    """Tries a failed request again. It needs `gatewayApi.channel: experimental`."""
    rate_limit: RateLimitArgs | Mapping[str, Any] | None = None
    """Limits the requests to its routes. It needs Envoy Gateway."""
    max_body_size: str | None = None
    """A larger request gets 413, give or take an HTTP/2 frame. Streams then do not work. It needs Envoy Gateway."""
    sticky: bool | None = None
    """A cookie keeps each client with one pod. It needs Envoy Gateway."""
    forwarded_headers: bool | None = None
    """A client's X-Real-IP and X-Forwarded-Host are removed. `true` sets them, and `false` passes them on."""
    manifests: Sequence[str] | None = None
    """Plain YAML, files or folders: HTTP, gRPC and TLS routes, and what they need."""
    probe: ProbeArgs | Mapping[str, Any] | bool | None = None
    """A request for the gate, besides those that it draws from the rules. `false` needs no backend."""
    node_port: bool | int | None = None
    """`true` or a port: serves `to` on http://NODE:PORT, with no DNS and no Gateway."""
    both_parents: bool | None = None
    """Names each listener in its Gateway and in the team's ListenerSet, so that the platform can move it."""
    expect: Sequence[ExpectationArgs | Mapping[str, Any]] | None = None
    """Assertions, for its gate, `check` and `verify`."""
    rollout: RolloutArgs | Mapping[str, Any] | bool | None = None
    """Moves users to a changed backend or pod template in steps, which are judged by their requests."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class AuthArgs:
    to: BackendArgs | Mapping[str, Any] | str
    """`SERVICE:PORT` or `NAMESPACE/SERVICE:PORT`, which is asked about each request. Only 200 lets it through."""
    path: str | None = None
    """Goes in front of the request's path in that question. By default, a prefix beneath which it has no page."""
    pages: str | None = None
    """The prefix of its own pages, which it serves on the host to anyone. With no `path`, `/oauth2`."""
    headers: Sequence[str] | None = None
    """The headers of its answer that are passed on to the backend. A request that brings one itself is refused."""
    forward: Sequence[str] | None = None
    """The request's headers that it gets, besides cookies, Authorization, Accept, User-Agent and X-Forwarded-*."""
    drain_seconds: int | None = None
    """A longer wait for a new login than Envoy's `--drain-time-s`, after which no older connection is left."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class BackendArgs:
    service: Input[str]
    """The Service's name, or NAMESPACE/NAME."""
    namespace: Input[str] | None = None
    """By default, the app's. Another team's needs a share."""
    port: Input[int]
    """The Service's port."""
    weight: Input[int] | None = None
    """Its part of the rule's requests."""
    tls: BackendTlsArgs | Mapping[str, Any] | None = None
    """Speak TLS to it. That then holds for every port of the Service, and for every route to it."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class BackendTlsArgs:
    hostname: Input[str]
    """The name that the backend's certificate must have."""
    ca_bundle: str
    """A PEM file with the roots that it chains to."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class BasicAuthArgs:
    secret: str
    """A Secret in the app's namespace, or for a host in its team's first. Its key `.htpasswd` holds `{SHA}` hashes."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class BgpArgs:
    asn: int
    """The nodes' autonomous system."""
    peers: Sequence[BgpPeerArgs | Mapping[str, Any]]
    """The routers that each announcing node connects to."""
    password_secret: str | None = None
    """A Secret in Cilium's namespace, whose key `password` signs the sessions."""
    hold_seconds: int | None = None
    """After this much silence a session counts as dead. A node sends three keepalives in that time."""
    restart_seconds: int | None = None
    """For how long after that a router keeps a node's routes, so that its agent can restart."""
    retry_seconds: int | None = None
    """The least time between a node's attempts to connect."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class BgpPeerArgs:
    address: Input[str]
    """The router's."""
    asn: int
    """Its autonomous system."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class CertManagerArgs:
    install: bool | None = None
    """False where someone else installs it."""
    adopt: bool | None = None
    """Take over a Helm release that this stack did not install."""
    version: str | None = None
    """The chart's version."""
    namespace: str | None = None
    """Where it runs, and keeps the Secrets of ClusterIssuers."""
    values: Input[Mapping[str, Any]] | None = None
    """Helm values, merged over bordure's."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class CertificateIssuersArgs:
    cert_manager: CertManagerArgs | Mapping[str, Any] | None = None
    """cert-manager itself."""
    issuers: Mapping[str, IssuerArgs | Mapping[str, Any]] | None = None
    """By default, one private CA named `bordure-ca`."""
    default_issuer: str | None = None
    """Required with several issuers."""
    certificates: Mapping[str, SharedCertificateArgs | Mapping[str, Any]] | None = None
    """Certificates that several hosts use, or that you bring."""
    backup: str | None = None
    """The file that `bordure certs save` writes, and from which `up` restores a new cluster."""
    hsts: HstsArgs | Mapping[str, Any] | bool | None = None
    """`true` or a section: apps' routes send Strict-Transport-Security."""

    # Other sections of the config that it depends on. Later components keep them.
    gateways: Mapping[str, PlatformGatewayArgs | Mapping[str, Any]] | None = None
    """By default, one named `shared`."""
    teams: Mapping[str, TeamAccessArgs | Mapping[str, Any]] | None = None
    """Who owns which namespaces and hosts."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class CiliumReleaseArgs:
    version: str
    """All three numbers. Required, so that upgrading bordure never upgrades the network."""
    install: bool | None = None
    """False where someone else installs it; bordure then checks how it is set up."""
    adopt: bool | None = None
    """Take over a Helm release that this stack did not install."""
    namespace: str | None = None
    """Where Cilium runs."""
    release_name: str | None = None
    """The name of its Helm release."""
    on_destroy: Literal["keep", "remove"] | None = None
    """Cilium is the cluster's network, so `destroy` keeps it by default."""
    envoy: Literal["standalone", "embedded"] | None = None
    """Whether Envoy has a DaemonSet of its own or runs in the agent's pod."""
    pod_cidr: str | None = None
    """The pods' range, of which each node takes a /24. It cannot be changed later. By default, 10.0.0.0/8."""
    replace_cni: bool | None = None
    """Install although another network plugin runs. Its pods stay on the old network until they restart."""
    values: Input[Mapping[str, Any]] | None = None
    """Helm values, merged over bordure's as Helm merges (a list replaces); the result is checked."""

    # Other sections of the config that it depends on. Later components keep them.
    cluster: ClusterArgs | Mapping[str, Any] | None = None
    """Which cluster, and how it is reached."""
    gateway_api: GatewayApiArgs | Mapping[str, Any] | None = None
    """The Gateway API's CRDs."""
    exposition: ExpositionArgs | Mapping[str, Any] | None = None
    """How clients reach the Gateways."""
    envoy_gateway: EnvoyGatewayReleaseArgs | Mapping[str, Any] | None = None
    """Envoy Gateway's version and installation, for the Gateways that name it as their `controller`."""
    gateways: Mapping[str, PlatformGatewayArgs | Mapping[str, Any]] | None = None
    """By default, one named `shared`."""
    gate: GateArgs | Mapping[str, Any] | None = None
    """How `up` proves the edge."""
    ignore: Sequence[IgnoreArgs | Mapping[str, Any]] | None = None
    """Warnings to silence."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ClientCertificatesArgs:
    ca_bundle: str
    """A PEM file with the roots that a client's certificate must chain to."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ClusterArgs:
    context: str | None = None
    """The kubeconfig context. Required, so that a stack never follows the current one."""
    api_server: Input[str] | None = None
    """HOST:PORT at which Cilium reaches the API server; `auto` works only on kubeadm and kind. `init` finds it."""
    nodes: Input[Sequence[Input[str]]] | None = None
    """Where clients reach the nodes that serve. By default the gate asks the cluster."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class CorsArgs:
    origins: Input[Sequence[Input[str]]]
    """Such as `https://app.example.org`, `https://*.example.org`, or `*`."""
    methods: Sequence[str] | None = None
    """Those that scripts may use."""
    headers: Sequence[str] | None = None
    """Those that scripts may send."""
    expose_headers: Sequence[str] | None = None
    """Those of the answer that scripts may read."""
    credentials: bool | None = None
    """Whether scripts may send the user's cookies."""
    max_age: int | None = None
    """Seconds for which a browser keeps the answer to a preflight. By default, 5."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class DeployerArgs:
    user: Input[str] | None = None
    """A user name, such as an AWS ARN."""
    group: Input[str] | None = None
    """A group name."""
    service_account: Input[str] | None = None
    """NAMESPACE/NAME of a service account."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class DnsArgs:
    resolver: str | None = None
    """HOST or HOST:PORT of the name server to ask. By default, this machine's."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class EdgeArgs:
    cluster: ClusterArgs | Mapping[str, Any] | None = None
    """Which cluster, and how it is reached."""
    cilium: CiliumReleaseArgs | Mapping[str, Any] | None = None
    """Cilium's version and installation. Required, unless Envoy Gateway serves alone and there is no pool."""
    envoy_gateway: EnvoyGatewayReleaseArgs | Mapping[str, Any] | None = None
    """Envoy Gateway's version and installation, for the Gateways that name it as their `controller`."""
    gateway_api: GatewayApiArgs | Mapping[str, Any] | None = None
    """The Gateway API's CRDs."""
    exposition: ExpositionArgs | Mapping[str, Any] | None = None
    """How clients reach the Gateways."""
    gateways: Mapping[str, PlatformGatewayArgs | Mapping[str, Any]] | None = None
    """By default, one named `shared`."""
    tls: CertificateIssuersArgs | Mapping[str, Any] | None = None
    """Issuers and certificates."""
    gate: GateArgs | Mapping[str, Any] | None = None
    """How `up` proves the edge."""
    monitoring: MonitoringArgs | Mapping[str, Any] | bool | None = None
    """`true` or a section: monitors and alerts for the Prometheus Operator, and a dashboard."""
    shares: Sequence[ShareArgs | Mapping[str, Any]] | None = None
    """Services in namespaces that no team owns, to which teams may route."""
    teams: Mapping[str, TeamAccessArgs | Mapping[str, Any]] | None = None
    """Who owns which namespaces and hosts."""
    apps: Mapping[str, AppRoutesArgs | Mapping[str, Any]] | None = None
    """Routes that this stack ships for its teams."""
    expect: Sequence[ExpectationArgs | Mapping[str, Any]] | None = None
    """Assertions, for `check` and `verify`."""
    ignore: Sequence[IgnoreArgs | Mapping[str, Any]] | None = None
    """Warnings to silence."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class EnvoyGatewayReleaseArgs:
    version: str
    """All three numbers. Required, so that upgrading bordure never restarts its Envoys."""
    install: bool | None = None
    """False where someone else installs it; bordure then checks how it is set up."""
    adopt: bool | None = None
    """Take over a Helm release that this stack did not install."""
    namespace: str | None = None
    """Where it runs, with each Gateway's Envoys."""
    release_name: str | None = None
    """The name of its Helm release."""
    values: Input[Mapping[str, Any]] | None = None
    """Helm values, merged over bordure's as Helm merges (a list replaces); the result is checked."""

    # Other sections of the config that it depends on. Later components keep them.
    cluster: ClusterArgs | Mapping[str, Any] | None = None
    """Which cluster, and how it is reached."""
    gateway_api: GatewayApiArgs | Mapping[str, Any] | None = None
    """The Gateway API's CRDs."""
    gateways: Mapping[str, PlatformGatewayArgs | Mapping[str, Any]] | None = None
    """By default, one named `shared`."""
    gate: GateArgs | Mapping[str, Any] | None = None
    """How `up` proves the edge."""
    ignore: Sequence[IgnoreArgs | Mapping[str, Any]] | None = None
    """Warnings to silence."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExistingIssuerArgs:
    name: Input[str]
    """Its name."""
    kind: str | None = None
    """An `Issuer` must be in the Gateway's namespace."""
    group: str | None = None
    """The API group of an external issuer."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExpectationArgs:
    url: str
    """The request."""
    method: Literal["GET", "HEAD", "POST", "PUT", "DELETE", "CONNECT", "OPTIONS", "TRACE", "PATCH"] | None = None
    """Its method."""
    headers: Input[Mapping[str, Input[str]]] | None = None
    """Its headers."""
    gateway: str | None = None
    """Which Gateway gets it, where several serve its host."""
    to: Input[str] | None = None
    """NAMESPACE/NAME of the Service that it must reach, with :PORT if that matters."""
    status: int | None = None
    """The status that it must get."""
    location: Input[str] | None = None
    """Where its redirect must lead."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExpositionArgs:
    mode: Literal["gateway", "none", "lb-ipam", "hostport"] | None = None
    """`none` makes no Gateway and no route. `lb-ipam` and `hostport` are deprecated aliases of `gateway`."""
    via: Literal["hostNetwork", "loadBalancer"] | None = None
    """`hostNetwork` (the nodes' own addresses) by default, and `loadBalancer` once there is a pool."""
    node_selector: SelectorArgs | Mapping[str, Any] | None = None
    """The nodes that listen (hostNetwork, by labels alone) or announce (L2 or BGP)."""
    lb_ipam: LbIpamPoolArgs | Mapping[str, Any] | None = None
    """An address pool for this stack's Gateways."""
    exceptions: Sequence[KnownExposureArgs | Mapping[str, Any]] | None = None
    """Exposure outside the Gateway that is known and wanted."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class GateArgs:
    from_: Literal["here", "cluster"] | None = None
    """`cluster` probes from a pod, where this machine cannot reach the edge."""
    timeout: int | None = None
    """Seconds for which each gate waits."""
    image: Input[str] | None = None
    """The probe pod's image, which needs sh, tar, base64 and curl. By default, curl's own."""
    dns: DnsArgs | Mapping[str, Any] | None = None
    """Proves that each host's name leads to the edge. `doctor` then asks DNS too."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class GatewayApiArgs:
    version: str | None = None
    """By default, the one that this Cilium needs, or with no Cilium the newest that bordure knows."""
    channel: Literal["standard", "experimental"] | None = None
    """Retries, Cilium's logins, and passthrough on Cilium 1.19 need `experimental`. There is no way back from it."""
    install: bool | None = None
    """False where someone else installs the CRDs."""
    sha256: Mapping[str, str] | None = None
    """For a version that bordure does not pin: each file's checksum, by the end of its name."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class GatewayServiceArgs:
    type: Literal["LoadBalancer", "NodePort"] | None = None
    """The type of the Gateway's Service."""
    source_ranges: Input[Sequence[Input[str]]] | None = None
    """The clients that may connect from outside the cluster, to its address or its node ports. By default, all."""
    load_balancer_class: Input[str] | None = None
    """The load balancer that should serve it."""
    labels: Input[Mapping[str, Input[str]]] | None = None
    """Labels of the Service."""
    annotations: Input[Mapping[str, Input[str]]] | None = None
    """Annotations of the Service, as a cloud's load balancer reads them."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class HeaderChangesArgs:
    set: Input[Mapping[str, Input[str]]] | None = None
    """Headers that get this value, as it is typed, in place of any that they had."""
    add: Input[Mapping[str, Input[str]]] | None = None
    """Headers that get this value besides."""
    remove: Sequence[str] | None = None
    """Headers that are taken out."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class HostArgs:
    name: str
    """A host name, or a wildcard such as `*.shop.example.org`."""
    gateways: Sequence[str] | None = None
    """By default, the team's."""
    issuer: str | None = None
    """Gives the host a certificate of its own from this issuer."""
    tls: Literal["terminate", "passthrough", "none"] | None = None
    """With `passthrough` the backend shows its own certificate. `none` serves plain HTTP alone."""
    port: int | None = None
    """By default, the Gateway's. List a host again for each further port."""
    http: Literal["serve"] | None = None
    """Serves its routes over plain HTTP too, in place of the Gateway's redirect."""
    access: AccessArgs | Mapping[str, Any] | None = None
    """Who may reach it. That binds every route on the host, whoever applies it."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class HstsArgs:
    max_age: str | None = None
    """How long browsers refuse plain HTTP for a host: seconds, or a number with m, h or d."""
    include_subdomains: bool | None = None
    """Also for every name beneath the host, whoever serves it."""
    preload: bool | None = None
    """Allows browsers to ship with that rule."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class IgnoreArgs:
    code: str
    """The code of a warning."""
    object: str | None = None
    """NAMESPACE/NAME of what it is about. By default, every object."""
    reason: str
    """Why it is fine."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class IssuerArgs:
    private_ca: PrivateCaArgs | Mapping[str, Any] | None = None
    """A root that is made in the cluster, and exported as `caCertificate`."""
    acme: AcmeArgs | Mapping[str, Any] | None = None
    """Let's Encrypt, or another ACME server."""
    existing: ExistingIssuerArgs | Mapping[str, Any] | None = None
    """An issuer that the cluster already has."""
    ca_bundle: str | None = None
    """A PEM file with the roots that its certificates chain to. By default, the system's."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class JwtArgs:
    issuer: str
    """The `iss` that a token must have."""
    audiences: Sequence[str]
    """It must have one of these as its `aud`."""
    jwks: str
    """The issuer's public keys: a file, or an https URL that Envoy fetches."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class KnownExposureArgs:
    namespace: str
    """The namespace of the workload, Service, Ingress or Gateway."""
    name: str
    """Its name."""
    port: int | None = None
    """By default, every port."""
    reason: str
    """Why it is wanted."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class LbIpamPoolArgs:
    blocks: Input[Sequence[Input[str]]]
    """CIDRs, or ranges such as 192.0.2.100-192.0.2.110."""
    announce: Literal["l2", "bgp", "none"] | None = None
    """`none` where something else leads to the addresses."""
    bgp: BgpArgs | Mapping[str, Any] | None = None
    """For `announce: bgp`."""
    services: SelectorArgs | Mapping[str, Any] | None = None
    """Other LoadBalancer Services that may draw from the pool. The Gateways' own get labels that match."""
    interfaces: Input[Sequence[Input[str]]] | None = None
    """Regular expressions for the interfaces that answer ARP. By default, all."""

    # Other sections of the config that it depends on. Later components keep them.
    gateways: Mapping[str, PlatformGatewayArgs | Mapping[str, Any]] | None = None
    """By default, one named `shared`."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class MonitoringArgs:
    namespace: str | None = None
    """Where the monitors, the rules and the dashboard go. Any other than the default must exist."""
    labels: Mapping[str, str] | None = None
    """Labels for all of those, by which your Prometheus selects them."""
    dashboard: bool | None = None
    """Make a ConfigMap with the dashboard, for Grafana's sidecar."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class NamespaceSelectorArgs:
    match_labels: Mapping[str, str]
    """One label that names the team, such as `team: shop`. The team's `namespaces` get it too."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class PlatformGatewayArgs:
    namespace: str | None = None
    """Its Certificates and Secrets live there too."""
    controller: Literal["cilium", "envoyGateway"] | None = None
    """Which one serves it. Envoy Gateway's are always reached through a Service, whatever `exposition.via` says."""
    class_name: str | None = None
    """In place of `controller`: the class of a controller that bordure does not know."""
    address: Input[str] | None = None
    """An IP address to pin, or the host name by which clients reach its load balancer."""
    ports: PortsArgs | Mapping[str, Any] | None = None
    """Where it listens."""
    http: Literal["redirect", "serve", "closed"] | None = None
    """What plain HTTP gets: a redirect, the routes (behind a TLS proxy), or no answer."""
    redirect_status: Literal[301, 302, 307, 308] | None = None
    """Of that redirect. 307 and 308 keep a POST a POST, and need Cilium 1.20."""
    labels: Input[Mapping[str, Input[str]]] | None = None
    """Labels of the Gateway."""
    annotations: Input[Mapping[str, Input[str]]] | None = None
    """Annotations of the Gateway."""
    service: GatewayServiceArgs | Mapping[str, Any] | None = None
    """The Service in front of it, with `via: loadBalancer` or on Envoy Gateway."""
    access_log: Literal["json", "text"] | None = None
    """Has Envoy write a line for each request to its pod's log."""
    trusted_proxies: Input[Sequence[Input[str]]] | None = None
    """The proxies whose X-Forwarded-For counts. `[]` says that clients come directly. It needs Envoy Gateway."""

    # Other sections of the config that it depends on. Later components keep them.
    teams: Mapping[str, TeamAccessArgs | Mapping[str, Any]] | None = None
    """Who owns which namespaces and hosts."""
    shares: Sequence[ShareArgs | Mapping[str, Any]] | None = None
    """Services in namespaces that no team owns, to which teams may route."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class PortsArgs:
    http: Input[int] | None = None
    """The port of plain HTTP."""
    https: Input[int] | None = None
    """The port of HTTPS and of TLS passthrough."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class PrivateCaArgs:
    pass


@dataclasses.dataclass(frozen=True, kw_only=True)
class ProbeArgs:
    path: Input[str] | None = None
    """What the gate requests, with GET."""
    headers: Input[Mapping[str, Input[str]]] | None = None
    """Headers of that request."""
    status: int | None = None
    """The status that it must get. By default, any but a 5xx. A 404 or 5xx here says that it is meant."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class RateLimitArgs:
    requests: int
    """How many pass. Each Envoy counts each rule apart, and further requests get 429."""
    per: Literal["second", "minute", "hour", "day"]
    """The time in which they do."""
    by: Literal["client", "all"] | None = None
    """Whether each client's address has that many, or all have them together."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class RedirectArgs:
    path: Input[str] | None = None
    """Replaces what the rule matched: the prefix, or the exact path."""
    host: Input[str] | None = None
    """By default, the request's."""
    scheme: Literal["http", "https"] | None = None
    """By default, the request's."""
    port: Input[int] | None = None
    """By default, the listener's or the scheme's."""
    status: Literal[301, 302, 303, 307, 308] | None = None
    """303, 307 and 308 need Cilium 1.20."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class RequirementArgs:
    key: str
    """The label."""
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    """As in Kubernetes."""
    values: Sequence[str] | None = None
    """For `In` and `NotIn`."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class RespondArgs:
    status: int
    """The answer's status."""
    body: str | None = None
    """Its text. By default it has none."""
    body_file: str | None = None
    """A file with that text, in UTF-8."""
    content_type: str | None = None
    """Give `text/html` for a page."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class RetryArgs:
    attempts: int | None = None
    """The most further tries. Every method is repeated, POST too."""
    codes: Sequence[int] | None = None
    """The statuses after which it tries again, besides a failed connection."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class RewriteArgs:
    path: Input[str] | None = None
    """Replaces what the rule matched: the prefix, or the exact path."""
    host: Input[str] | None = None
    """The Host header that the backend gets."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class RolloutArgs:
    steps: Sequence[int] | None = None
    """The percent of requests that the new version gets in each step. After the last step it gets all."""
    hold: str | None = None
    """How long each step lasts."""
    max_errors: str | None = None
    """How far the new version's rate of 5xx answers and failed connections may lie above the old version's."""
    max_latency: str | None = None
    """The limit of the new version's 99th percentile. By default, it must not be several times slower than the old."""
    min_requests: int | None = None
    """How many requests the new version must have answered in each step. The gate adds its own if users send fewer."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class RuleArgs:
    path: Input[str] | None = None
    """A prefix, by whole segments. By default, /."""
    exact_path: Input[str] | None = None
    """The whole path."""
    method: Literal["GET", "HEAD", "POST", "PUT", "DELETE", "CONNECT", "OPTIONS", "TRACE", "PATCH"] | None = None
    """By default, any."""
    headers: Input[Mapping[str, Input[str]]] | None = None
    """Headers that must have these exact values."""
    to: Input[Sequence[_Backend]] | _Backend | None = None
    """`SERVICE:PORT`, or a list of backends with weights."""
    redirect: RedirectArgs | Mapping[str, Any] | None = None
    """Answer with a redirect, in place of `to`."""
    respond: RespondArgs | Mapping[str, Any] | None = None
    """Answer with a fixed page, in place of `to`. It needs Envoy Gateway."""
    rewrite: RewriteArgs | Mapping[str, Any] | None = None
    """Change the request on its way to the backend."""
    timeout: Input[str] | None = None
    """The longest that a request may take."""
    retry: RetryArgs | Mapping[str, Any] | None = None
    """In place of the app's."""
    request_headers: HeaderChangesArgs | Mapping[str, Any] | None = None
    """Changes on the way to the backend, over the app's."""
    response_headers: HeaderChangesArgs | Mapping[str, Any] | None = None
    """Changes on the way back, over the app's."""
    cors: CorsArgs | Mapping[str, Any] | None = None
    """In place of the app's."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class SelectorArgs:
    match_labels: Input[Mapping[str, Input[str]]] | None = None
    """Labels that must have these values. The selector may also be this mapping alone."""
    match_expressions: Sequence[RequirementArgs | Mapping[str, Any]] | None = None
    """Further requirements."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ShareArgs:
    service: str
    """NAMESPACE/NAME of the Service."""
    with_: Sequence[str]
    """The teams whose routes may send traffic to it."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class SharedCertificateArgs:
    names: Sequence[str]
    """It serves every host that these names cover, whatever the team."""
    issuer: str | None = None
    """By default, `defaultIssuer`."""
    secret: str | None = None
    """A TLS Secret that you put in the Gateway's namespace, in place of an issuer."""
    ca_bundle: str | None = None
    """With `secret`: a PEM file with the roots that it chains to. By default, the system's."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class TeamAccessArgs:
    namespaces: Sequence[str] | None = None
    """By default, the team's name. A namespace has one team."""
    namespace_selector: NamespaceSelectorArgs | Mapping[str, Any] | None = None
    """Further namespaces, as for each pull request: those that are made with this label."""
    gateways: Sequence[str] | None = None
    """Required, here or on each host, once there are several Gateways."""
    hosts: Sequence[HostArgs | Mapping[str, Any] | str] | None = None
    """The hosts that it owns: names, or mappings."""
    ports: Sequence[TeamPortArgs | Mapping[str, Any]] | None = None
    """The TCP and UDP ports that it owns."""
    deployers: Sequence[DeployerArgs | Mapping[str, Any]] | None = None
    """Who may change its routes."""
    shares: Sequence[ShareArgs | Mapping[str, Any]] | None = None
    """Services that other teams may route to."""
    listener_set: bool | None = None
    """Moves its listeners to a ListenerSet, past the Gateway's limit of 64."""
    max_routes: int | None = None
    """Its part of the Gateway's capacity: the most routes of one kind that each of its namespaces may hold."""
    regex: bool | None = None
    """Lets it use regular expressions, of which a bad one stalls the whole Gateway."""
    metrics: bool | None = None
    """Its deployers may read the proxy's counters, which show all teams' traffic."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class TeamPortArgs:
    name: str
    """What apps call it, and the name of its listener."""
    port: int
    """Where clients connect, at the Gateway's address."""
    protocol: Literal["TCP", "UDP"] | None = None
    """Either needs a load balancer, and Cilium 1.20."""
    gateways: Sequence[str] | None = None
    """By default, the team's."""


_Backend = BackendArgs | Mapping[str, Any] | Input[str]
