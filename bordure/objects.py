"""A Kubernetes object together with where it came from."""

import dataclasses
from collections.abc import Callable
from typing import Any

from .findings import KeyPath, Place, dotted

Json = dict[str, Any]

GATEWAY_GROUP = "gateway.networking.k8s.io"
ROUTE_KINDS = ("HTTPRoute", "GRPCRoute", "TLSRoute", "TCPRoute", "UDPRoute")
CILIUM_CONTROLLER = "io.cilium/gateway-controller"
MANAGED_BY = {"app.kubernetes.io/managed-by": "bordure"}
NAMESPACE_LABEL = "kubernetes.io/metadata.name"
GATEWAY_NAME_LABEL = "gateway.networking.k8s.io/gateway-name"
"""On what a controller makes for a Gateway, its Service above all."""
CLUSTER_SCOPED = frozenset(
    """APIService CSIDriver CSINode CertificateSigningRequest CiliumBGPAdvertisement CiliumBGPClusterConfig
    CiliumBGPPeerConfig CiliumCIDRGroup CiliumClusterwideEnvoyConfig CiliumClusterwideNetworkPolicy
    CiliumEgressGatewayPolicy CiliumL2AnnouncementPolicy CiliumLoadBalancerIPPool CiliumNode ClusterIssuer
    ClusterRole ClusterRoleBinding CustomResourceDefinition FlowSchema GatewayClass IngressClass
    MutatingAdmissionPolicy MutatingAdmissionPolicyBinding MutatingWebhookConfiguration Namespace Node
    PersistentVolume PriorityClass PriorityLevelConfiguration RuntimeClass StorageClass
    ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration""".split()  # noqa: SIM905
)

Origin = Callable[[KeyPath], Place]
"""Gives the place of a field. Called only for findings, so it may be slow."""


def no_file(path: KeyPath) -> Place:
    """The origin of what was read from the cluster."""
    return Place(path=dotted(path) or None)


@dataclasses.dataclass(frozen=True, eq=False)
class Manifest:
    """`body` has apiVersion, kind, metadata.name and, if its kind has one, a namespace. Nobody changes it."""

    body: Json
    origin: Origin = no_file

    @property
    def kind(self) -> str:
        return str(self.body["kind"])

    @property
    def group(self) -> str:
        return str(self.body["apiVersion"]).rpartition("/")[0]

    @property
    def name(self) -> str:
        return str(self.body["metadata"]["name"])

    @property
    def namespace(self) -> str:
        """Empty for a cluster-scoped object."""
        return str(self.body["metadata"].get("namespace", ""))

    @property
    def key(self) -> str:
        """`namespace/name`, or the name alone."""
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    @property
    def spec(self) -> Json:
        spec: Json = self.body.get("spec") or {}
        return spec

    @property
    def is_route(self) -> bool:
        return self.group == GATEWAY_GROUP and self.kind in ROUTE_KINDS

    @property
    def is_planned(self) -> bool:
        """Whether a stack made it, in this run or for a team's file."""
        labels = self.body["metadata"].get("labels")
        return isinstance(labels, dict) and MANAGED_BY.items() <= labels.items()

    def place(self, *path: str | int) -> Place:
        return self.origin(path)

    def __str__(self) -> str:
        return f"{self.kind} {self.key}"
