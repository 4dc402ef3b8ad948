"""The distributions of Kubernetes on which Cilium needs more than its defaults, and what manages objects on them."""

import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from ...kube.fields import text_at
from ...kube.objects import Manifest
from . import settings


class Distribution(NamedTuple):
    name: str
    is_node: Callable[[Manifest], bool]
    without_plugin: str
    """The advice on how to stop the distribution's own network plugin."""
    values: Mapping[str, Any] = {}
    """The Helm values of Cilium's that suit the distribution, by path."""
    api_server: str | None = None
    """The address of the proxy to the API server, if every node has one."""


FORBIDDEN_ON_TALOS = "SYS_MODULE"
TALOS = Distribution(
    "Talos",
    lambda node: text_at(node.status, "nodeInfo", "osImage").startswith("Talos"),
    "Set cluster.network.cni.name to none in the machine config, delete the plugin's DaemonSet, and reset each node",
    {
        settings.CAPABILITIES_PATH["embedded"]: [
            name for name in settings.DEFAULT_CAPABILITIES["embedded"] if name != FORBIDDEN_ON_TALOS
        ],
        "securityContext.capabilities.cleanCiliumState": ["NET_ADMIN", "SYS_ADMIN", "SYS_RESOURCE"],
        "cgroup.autoMount.enabled": False,
        "cgroup.hostRoot": "/sys/fs/cgroup",
    },
    api_server="localhost:7445",
)
K3S = Distribution(
    "k3s",
    lambda node: "+k3s" in text_at(node.status, "nodeInfo", "kubeletVersion"),
    "Start k3s with --flannel-backend=none --disable-network-policy, and delete its CNI config on each node",
)
EKS = Distribution(
    "EKS",
    lambda node: "-eks-" in text_at(node.status, "nodeInfo", "kubeletVersion"),
    "Stop it with `kubectl -n kube-system patch daemonset aws-node -p "
    """'{"spec":{"template":{"spec":{"nodeSelector":{"io.cilium/aws-node-enabled":"true"}}}}}'`""",
    {"eni.enabled": True, "ipam.mode": "eni", "routingMode": "native"},
)
KIND = Distribution(
    "kind",
    lambda node: str(node.spec.get("providerID")).startswith("kind://"),
    "Make the cluster anew with networking.disableDefaultCNI: true",
)
OTHER = Distribution(
    "kubeadm, or another that needs nothing special",
    lambda node: True,
    "Uninstall it, and delete its file in /etc/cni/net.d on each node",
)

_MANAGERS = {
    "addonmanager.kubernetes.io/mode": "the distribution's addon manager",
    "kubernetes.azure.com/managedby": "AKS",
    "doks.digitalocean.com/managed": "DigitalOcean",
    "objectset.rio.cattle.io/hash": "k3s or Rancher",
    "helm.toolkit.fluxcd.io/name": "Flux",
    "kustomize.toolkit.fluxcd.io/name": "Flux",
    "argocd.argoproj.io/tracking-id": "Argo CD",
    "argocd.argoproj.io/instance": "Argo CD",
}


def of(nodes: Iterable[Manifest]) -> Distribution:
    pairs = itertools.product(nodes, (TALOS, K3S, EKS, KIND))
    return next((distribution for node, distribution in pairs if distribution.is_node(node)), OTHER)


def manager(manifest: Manifest) -> str | None:
    """Return the controller that would undo a change of this object, going by its labels and annotations."""
    marks = manifest.labels | manifest.annotations
    return next((name for key, name in _MANAGERS.items() if key in marks), None)
