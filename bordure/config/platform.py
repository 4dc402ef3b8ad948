"""The sections that describe the cluster, the controllers and the Gateways."""

from typing import Annotated, Any, Literal

import pydantic
from pydantic import AfterValidator, Field

from ..controllers.cilium import versions
from ..controllers.envoy_gateway import installation as envoy_gateway
from ..findings import Code
from ..kube import addresses
from ..kube.objects import Json
from ..kube.version import Version
from . import fields
from .fields import Address, Annotations, Labels, Mistake, Name, ObjectName, Port, Section, Text

Sha256 = Annotated[str, fields.matching("[0-9a-f]{64}", "a SHA-256", "Write the 64 digits of `sha256sum`.")]
Asn = Annotated[fields.Integer, Field(ge=1, le=2**32 - 1)]
FileSuffix = Annotated[str, fields.matching("[a-z_]+", "the end of a file's name", "Write one such as httproutes.")]


def _api_server(text: str) -> str:
    if text != "auto":
        fields.split_host_port(text)
    return text


def _supported(version: str) -> str:
    if not versions.is_supported(version):
        fix = f"Use {versions.short(min(versions.MINORS))} or later."
        raise Mistake(f"bordure does not support Cilium {version}", fix, Code.BAD_VERSION)
    return version


def _pod_range(cidr: str) -> str:
    if addresses.is_ipv6(cidr) or int(cidr.partition("/")[2]) > 24:
        raise Mistake(f"{cidr} holds no IPv4 /24, which each node needs", "Write one such as 172.20.0.0/16.")
    return cidr


class ClusterConfig(Section):
    context: Text
    """The kubeconfig context. Required, so that a stack never follows the current one."""
    api_server: Annotated[str, AfterValidator(_api_server)] = "auto"
    """HOST:PORT at which Cilium reaches the API server; `auto` works only on kubeadm and kind. `init` finds it."""
    nodes: tuple[Address, ...] = ()
    """Where clients reach the nodes that serve. By default the gate asks the cluster."""


class CiliumConfig(Section):
    version: Annotated[fields.BareVersion, AfterValidator(_supported)]
    """All three numbers. Required, so that upgrading bordure never upgrades the network."""
    install: bool = True
    """False where someone else installs it; bordure then checks how it is set up."""
    adopt: bool = False
    """Take over a Helm release that this stack did not install."""
    namespace: Name = "kube-system"
    """Where Cilium runs."""
    release_name: Name = "cilium"
    """The name of its Helm release."""
    on_destroy: Literal["keep", "remove"] = "keep"
    """Cilium is the cluster's network, so `destroy` keeps it by default."""
    envoy: Literal["standalone", "embedded"] = "standalone"
    """Whether Envoy has a DaemonSet of its own or runs in the agent's pod."""
    pod_cidr: Annotated[fields.Cidr, AfterValidator(_pod_range)] | None = None
    """The pods' range, of which each node takes a /24. It cannot be changed later. By default, 10.0.0.0/8."""
    replace_cni: bool = False
    """Install although another network plugin runs. Its pods stay on the old network until they restart."""
    values: Json = Field(default_factory=dict)
    """Helm values, merged over bordure's as Helm merges (a list replaces); the result is checked."""


def _supported_envoy_gateway(version: str) -> str:
    if Version.parse(version).series not in envoy_gateway.MINORS:
        fix = f"Use {' or '.join(f'v{versions.short(minor)}' for minor in envoy_gateway.MINORS)}."
        raise Mistake(f"bordure does not support Envoy Gateway {version}", fix, Code.BAD_VERSION)
    return version


class EnvoyGatewayConfig(Section):
    version: Annotated[fields.TagVersion, AfterValidator(_supported_envoy_gateway)]
    """All three numbers. Required, so that upgrading bordure never restarts its Envoys."""
    install: bool = True
    """False where someone else installs it; bordure then checks how it is set up."""
    adopt: bool = False
    """Take over a Helm release that this stack did not install."""
    namespace: Name = envoy_gateway.NAMESPACE
    """Where it runs, with each Gateway's Envoys."""
    release_name: Name = "eg"
    """The name of its Helm release."""
    values: Json = Field(default_factory=dict)
    """Helm values, merged over bordure's as Helm merges (a list replaces); the result is checked."""


class GatewayApiConfig(Section):
    version: fields.TagVersion | None = None
    """By default, the one that this Cilium needs, or with no Cilium the newest that bordure knows."""
    channel: Literal["standard", "experimental"] = "standard"
    """Retries, Cilium's logins, and passthrough on Cilium 1.19 need `experimental`. There is no way back from it."""
    install: bool = True
    """False where someone else installs the CRDs."""
    sha256: dict[FileSuffix, Sha256] = Field(default_factory=dict)
    """For a version that bordure does not pin: each file's checksum, by the end of its name."""


class RequirementConfig(Section):
    key: fields.MetadataKey
    """The label."""
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    """As in Kubernetes."""
    values: tuple[fields.LabelValue, ...] = ()
    """For `In` and `NotIn`."""

    def check(self) -> None:
        if bool(self.values) != self.operator.endswith("In"):
            raise Mistake("values go with In and NotIn, and with nothing else", "Add or remove values.")


class SelectorConfig(Section):
    match_labels: Labels = Field(default_factory=dict)
    """Labels that must have these values. The selector may also be this mapping alone."""
    match_expressions: tuple[RequirementConfig, ...] = ()
    """Further requirements."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        own = cls.keys()
        if not isinstance(value, dict) or any(k in own or isinstance(v, dict | list) for k, v in value.items()):
            return value
        return {"matchLabels": pydantic.TypeAdapter(Labels).validate_python(value)} if value else value

    def __bool__(self) -> bool:
        return bool(self.match_labels or self.match_expressions)

    def as_json(self) -> Json:
        return self.model_dump(mode="json", by_alias=True, exclude_defaults=True)


class BgpPeerConfig(Section):
    address: fields.IpText
    """The router's."""
    asn: Asn
    """Its autonomous system."""


class BgpConfig(Section):
    asn: Asn
    """The nodes' autonomous system."""
    peers: Annotated[tuple[BgpPeerConfig, ...], Field(min_length=1)]
    """The routers that each announcing node connects to."""
    password_secret: ObjectName | None = None
    """A Secret in Cilium's namespace, whose key `password` signs the sessions."""
    hold_seconds: Annotated[fields.Integer, Field(ge=3, le=65535)] = 9
    """After this much silence a session counts as dead. A node sends three keepalives in that time."""
    restart_seconds: Annotated[fields.Integer, Field(ge=1, le=4095)] = 30
    """For how long after that a router keeps a node's routes, so that its agent can restart."""
    retry_seconds: Annotated[fields.Integer, Field(ge=1, le=65535)] = 5
    """The least time between a node's attempts to connect."""


class LbIpamConfig(Section):
    blocks: Annotated[tuple[fields.PoolBlock, ...], Field(min_length=1)]
    """CIDRs, or ranges such as 192.0.2.100-192.0.2.110."""
    announce: Literal["l2", "bgp", "none"] = "l2"
    """`none` where something else leads to the addresses."""
    bgp: BgpConfig | None = None
    """For `announce: bgp`."""
    services: SelectorConfig | None = None
    """Other LoadBalancer Services that may draw from the pool. The Gateways' own get labels that match."""
    interfaces: tuple[Text, ...] = ()
    """Regular expressions for the interfaces that answer ARP. By default, all."""

    def check(self) -> None:
        if (self.announce == "bgp") != (self.bgp is not None):
            raise Mistake("announce: bgp and bgp go together", "Give both, or neither.", Code.CONFLICTING_KEYS)


class KnownExposureConfig(Section):
    namespace: Name
    """The namespace of the workload, Service, Ingress or Gateway."""
    name: ObjectName
    """Its name."""
    port: Port | None = None
    """By default, every port."""
    reason: Text
    """Why it is wanted."""


class ExpositionConfig(Section):
    mode: Literal["gateway", "none", "lb-ipam", "hostport"] = "gateway"
    """`none` makes no Gateway and no route. `lb-ipam` and `hostport` are deprecated aliases of `gateway`."""
    via: Literal["hostNetwork", "loadBalancer"] | None = None
    """`hostNetwork` (the nodes' own addresses) by default, and `loadBalancer` once there is a pool."""
    node_selector: SelectorConfig = Field(default_factory=SelectorConfig)
    """The nodes that listen (hostNetwork, by labels alone) or announce (L2 or BGP)."""
    lb_ipam: LbIpamConfig | None = None
    """An address pool for this stack's Gateways."""
    exceptions: tuple[KnownExposureConfig, ...] = ()
    """Exposure outside the Gateway that is known and wanted."""

    @property
    def has_gateway(self) -> bool:
        return self.mode != "none"

    @property
    def host_network(self) -> bool:
        return self.via == "hostNetwork" or (self.via is None and self.lb_ipam is None)

    @property
    def pool(self) -> LbIpamConfig | None:
        """The address pool, or None if there is none or no Gateway uses it."""
        return self.lb_ipam if self.has_gateway and not self.host_network else None


class PortsConfig(Section):
    http: Port = 80
    """The port of plain HTTP."""
    https: Port = 443
    """The port of HTTPS and of TLS passthrough."""

    def check(self) -> None:
        if self.http == self.https:
            raise Mistake(f"http and https are both {self.http}", "Give each a port of its own.")


class GatewayServiceConfig(Section):
    type: Literal["LoadBalancer", "NodePort"] = "LoadBalancer"
    """The type of the Gateway's Service."""
    source_ranges: tuple[fields.Cidr, ...] = ()
    """The clients that may connect from outside the cluster, to its address or its node ports. By default, all."""
    load_balancer_class: fields.MetadataKey | None = None
    """The load balancer that should serve it."""
    labels: Labels = Field(default_factory=dict)
    """Labels of the Service."""
    annotations: Annotations = Field(default_factory=dict)
    """Annotations of the Service, as a cloud's load balancer reads them."""

    @property
    def needs_own_class(self) -> bool:
        """Whether it has settings that Cilium reads from a GatewayClass, and not from the Gateway."""
        return self.type != "LoadBalancer" or bool(self.source_ranges or self.load_balancer_class)


class GatewayConfig(Section):
    namespace: Name = "gateway"
    """Its Certificates and Secrets live there too."""
    controller: Literal["cilium", "envoyGateway"] = "cilium"
    """Which one serves it. Envoy Gateway's are always reached through a Service, whatever `exposition.via` says."""
    class_name: ObjectName = "cilium"
    """In place of `controller`: the class of a controller that bordure does not know."""
    address: Address | None = None
    """An IP address to pin, or the host name by which clients reach its load balancer."""
    ports: PortsConfig = Field(default_factory=PortsConfig)
    """Where it listens."""
    http: Literal["redirect", "serve", "closed"] = "redirect"
    """What plain HTTP gets: a redirect, the routes (behind a TLS proxy), or no answer."""
    redirect_status: Literal[301, 302, 307, 308] = 301
    """Of that redirect. 307 and 308 keep a POST a POST, and need Cilium 1.20."""
    labels: Labels = Field(default_factory=dict)
    """Labels of the Gateway."""
    annotations: Annotations = Field(default_factory=dict)
    """Annotations of the Gateway."""
    service: GatewayServiceConfig = Field(default_factory=GatewayServiceConfig)
    """The Service in front of it, with `via: loadBalancer` or on Envoy Gateway."""
    access_log: Literal["json", "text"] | None = None
    """Has Envoy write a line for each request to its pod's log."""
    trusted_proxies: tuple[fields.Cidr, ...] | None = None
    """The proxies whose X-Forwarded-For counts. `[]` says that clients come directly. It needs Envoy Gateway."""

    def check(self) -> None:
        self.refuse_together("controller", "class_name", fix="Remove className: bordure makes the class.")

    @property
    def pin(self) -> str | None:
        return self.address if self.address and addresses.is_ip(self.address) else None


class DnsConfig(Section):
    resolver: fields.NameServer | None = None
    """HOST or HOST:PORT of the name server to ask. By default, this machine's."""


class GateConfig(Section):
    from_: Literal["here", "cluster"] = Field("here", alias="from")
    """`cluster` probes from a pod, where this machine cannot reach the edge."""
    timeout: Annotated[fields.Integer, Field(ge=1, le=86400)] = 300
    """Seconds for which each gate waits."""
    image: Text | None = None
    """The probe pod's image, which needs sh, tar, base64 and curl. By default, curl's own."""
    dns: Annotated[DnsConfig | None, fields.switch(DnsConfig)] = None
    """Proves that each host's name leads to the edge. `doctor` then asks DNS too."""
