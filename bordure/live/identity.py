"""Which cluster a context leads to, and whether it is the one that the stack was made on."""

import shlex

from ..findings import CannotTell, Finding, error
from ..plan.model import Plan
from . import kinds
from .cluster import Cluster
from .state import State


def read_uid(cluster: Cluster) -> str:
    """That of the namespace kube-system, which lives exactly as long as the cluster's database."""
    namespace = cluster.get(kinds.NAMESPACE, "kube-system")
    if namespace is None:
        message = f"the context {cluster.context} leads to a server that has no namespace kube-system"
        raise CannotTell(error("no-cluster", message, "Check its address in the kubeconfig."))
    return str(namespace["metadata"]["uid"])


def mismatch(cluster: Cluster, plan: Plan, state: State) -> Finding | None:
    if state.cluster_uid is None or state.cluster_uid == (found := read_uid(cluster)):
        return None
    message = (
        f"the context {cluster.context} leads to another cluster than the one that this stack was made on: "
        f"kube-system has the UID {found}, and had {state.cluster_uid}"
    )
    fix = (
        "Correct KUBECONFIG or cluster.context. "
        f"If the cluster was rebuilt, run `bordure rebind --stack {shlex.quote(plan.stack.name)}`."
    )
    return error("wrong-cluster", message, fix, plan.stack.place("cluster", "context"))
