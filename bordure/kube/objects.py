"""A Kubernetes object together with where it came from."""

import dataclasses
import shlex
from collections.abc import Callable
from typing import Any, NamedTuple

from ..findings import KeyPath, Place, dotted
from .route_kinds import ROUTE_KINDS

Json = dict[str, Any]

GATEWAY_GROUP = "gateway.networking.k8s.io"
MANAGED_BY = {"app.kubernetes.io/managed-by": "bordure"}
TEAM_LABEL = "bordure/team"
TRIAL_LABEL = "bordure/trial"
"""The label of trial pods, and of the other objects that stand in for an app's own while a change is tried."""
NAMESPACE_LABEL = "kubernetes.io/metadata.name"
GATEWAY_NAME_LABEL = "gateway.networking.k8s.io/gateway-name"
"""The label that names the Gateway on what its controller makes for it, above all its Service."""
DNS_PREFIXES = ("external-dns.alpha.kubernetes.io/", "external-dns.kubernetes.io/")
"""The prefix of ExternalDNS's annotations before v0.22, and from then on."""
DNS_TARGET_KEYS = tuple(f"{prefix}target" for prefix in DNS_PREFIXES)
CLUSTER_SCOPED = frozenset(
    """APIService CSIDriver CSINode CertificateSigningRequest CiliumBGPAdvertisement CiliumBGPClusterConfig
    CiliumBGPNodeConfig CiliumBGPPeerConfig CiliumCIDRGroup
    CiliumClusterwideEnvoyConfig CiliumClusterwideNetworkPolicy
    CiliumEgressGatewayPolicy CiliumL2AnnouncementPolicy CiliumLoadBalancerIPPool CiliumNode ClusterIssuer
    ClusterRole ClusterRoleBinding CustomResourceDefinition FlowSchema GatewayClass IngressClass
    MutatingAdmissionPolicy MutatingAdmissionPolicyBinding MutatingWebhookConfiguration Namespace Node
    PersistentVolume PriorityClass PriorityLevelConfiguration RuntimeClass StorageClass
    ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration""".split()  # noqa: SIM905
)

Origin = Callable[[KeyPath], Place]
"""A function that finds the place of a field. It is called only for findings, so it may be slow."""


class Kind(NamedTuple):
    api_version: str
    kind: str

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def plural(self) -> str:
        """Return the resource name of a route, a filter or a policy. Other kinds may form theirs otherwise."""
        name = self.kind.lower()
        return f"{name[:-1]}ies" if name.endswith("cy") else f"{name}s"


def no_file(path: KeyPath) -> Place:
    """Return a place with no file. This is the origin of objects that were read from the cluster."""
    return Place(path=dotted(path) or None)


@dataclasses.dataclass(frozen=True, eq=False)
class Manifest:
    """An object, never modified. `body` has apiVersion, kind, metadata.name and, if its kind has one, a namespace."""

    body: Json
    origin: Origin = no_file

    @property
    def kind(self) -> str:
        return str(self.body["kind"])

    @property
    def api_kind(self) -> Kind:
        return Kind(self.body["apiVersion"], self.kind)

    @property
    def group(self) -> str:
        return str(self.body["apiVersion"]).rpartition("/")[0]

    @property
    def name(self) -> str:
        return str(self.body["metadata"]["name"])

    @property
    def namespace(self) -> str:
        """Return the namespace, which is empty for a cluster-scoped object."""
        return str(self.body["metadata"].get("namespace", ""))

    @property
    def key(self) -> str:
        """Return `namespace/name`, or the name alone for a cluster-scoped object."""
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    @property
    def spec(self) -> Json:
        spec: Json = self.body.get("spec") or {}
        return spec

    @property
    def content(self) -> Json:
        """Return what the object asks for: its spec, its data or the like."""
        return {
            key: value for key, value in self.body.items() if key not in ("apiVersion", "kind", "metadata", "status")
        }

    @property
    def identity(self) -> tuple[str, str, str]:
        return self.group, self.kind, self.key

    @property
    def status(self) -> Json:
        return self.body.get("status") or {}

    @property
    def metadata(self) -> Json:
        return dict(self.body["metadata"])

    @property
    def labels(self) -> dict[str, str]:
        return labels if isinstance(labels := self.body["metadata"].get("labels"), dict) else {}

    @property
    def annotations(self) -> dict[str, str]:
        return found if isinstance(found := self.body["metadata"].get("annotations"), dict) else {}

    @property
    def uid(self) -> str:
        """Return the UID, which is empty for an object that was not read from the cluster."""
        return str(self.body["metadata"].get("uid", ""))

    @property
    def controller(self) -> Json:
        """Return the ownerReference of the object's controller, or an empty dict if it has none."""
        return next((owner for owner in self.metadata.get("ownerReferences") or () if owner.get("controller")), {})

    @property
    def last_written(self) -> str:
        """Return when anything but the object's status last changed, in RFC 3339."""
        writes = (entry for entry in self.metadata.get("managedFields") or () if not entry.get("subresource"))
        return str(max([self.metadata["creationTimestamp"], *(entry.get("time", "") for entry in writes)]))

    @property
    def is_route(self) -> bool:
        return self.group == GATEWAY_GROUP and self.kind in ROUTE_KINDS

    @property
    def is_planned(self) -> bool:
        """Tell whether a stack made the object, in this run or for a team's file."""
        return MANAGED_BY.items() <= self.labels.items()

    def is_current(self, written: Json) -> bool:
        """Tell whether a controller wrote this condition or status about the present spec."""
        return bool(written.get("observedGeneration") == self.body["metadata"]["generation"])

    def holds(self, type_: str) -> bool:
        """Tell whether the condition of this type in the object's status is true."""
        return condition(self.status, type_).get("status") == "True"

    def kubectl(self, *verb: str) -> str:
        """Return a kubectl command on this object. It is quoted, since a Role's name may hold anything."""
        resource = ".".join(filter(None, (self.kind.lower(), self.group)))
        return shlex.join(["kubectl", *verb, resource, self.name, *(["-n", self.namespace] * bool(self.namespace))])

    def place(self, *path: str | int) -> Place:
        return self.origin(path)

    def __str__(self) -> str:
        return f"{self.kind} {self.key}"


def condition(holder: Json | None, type_: str) -> Json:
    """Return the condition of this type in a status or a part of one, or an empty dict if it is not there."""
    return next((entry for entry in (holder or {}).get("conditions") or () if entry.get("type") == type_), {})


def without_nulls(value: Any) -> Any:
    """Return a copy without null fields, which the API server and Pulumi both drop."""
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return list(map(without_nulls, value)) if isinstance(value, list) else value


def make(kind: Kind, key: str, origin: Origin = no_file, **content: Any) -> Manifest:
    """Build an object. `key` is `namespace/name` or a cluster-scoped name, and `content` may add `metadata`."""
    namespace, _, name = key.rpartition("/")
    metadata = {"name": name, **({"namespace": namespace} if namespace else {}), **content.pop("metadata", {})}
    return Manifest({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata, **content}, origin)
