"""Identifies the cluster that a context leads to, and compares it with the one that the stack was made on."""

import shlex

from ..cluster.api import ApiClient, if_allowed
from ..findings import CannotTell, Code, Finding, error
from ..kube import kinds
from ..kube.helm_values import value_at
from ..kube.objects import Json, Manifest
from ..plan.model import Plan
from .state import DEFAULT_CLUSTER, State


def read_uid(cluster: ApiClient) -> str:
    """Return the UID of the namespace kube-system, which lives exactly as long as the cluster's database."""
    namespace = cluster.get(kinds.NAMESPACE, "kube-system")
    if namespace is None:
        message = f"the context {cluster.context} leads to a server that has no namespace kube-system"
        raise CannotTell(error(Code.NO_CLUSTER, message, "Check its address in the kubeconfig."))
    return namespace.uid


def is_same(cluster: ApiClient, state: State) -> bool | None:
    """Tell whether the stack was made on this cluster, or return None if it has made nothing.

    A team may not read kube-system, so its stack is recognised by the UIDs of its own objects.
    """
    if state.cluster_uid:
        return state.cluster_uid == read_uid(cluster)
    made = [resource.outputs for resource in state.ours if value_at(resource.outputs, "metadata.uid")]
    return any(_is_there(cluster, body) for body in made) if made else None


def _is_there(cluster: ApiClient, body: Json) -> bool:
    recorded = Manifest(body)
    live = if_allowed(lambda: cluster.get(recorded.api_kind, recorded.name, recorded.namespace))
    return live is not None and live.uid == recorded.uid


def mismatch(cluster: ApiClient, plan: Plan, state: State) -> Finding | None:
    if state.cluster_uid is None or state.cluster_uid == (found := read_uid(cluster)):
        return None
    message = (
        f"{cluster.context or 'the kubeconfig'} leads to another cluster than the one that this stack was made on: "
        f"kube-system has the UID {found}, and had {state.cluster_uid}"
    )
    fix = (
        "Correct KUBECONFIG or cluster.context. "
        f"If the cluster was rebuilt, run {repair_command('rebind', plan, state)}."
    )
    return error(Code.WRONG_CLUSTER, message, fix, plan.stack.place("cluster", "context"))


def repair_command(name: str, plan: Plan, state: State) -> str:
    """Return the repair command to suggest. Without stack config, it must name the cluster's context."""
    words = ["bordure", name, "--stack", plan.stack.name]
    words += [] if plan.stack.place().file else ["--context", plan.config.cluster.context]
    return f"`{shlex.join(words + ['--cluster', state.cluster] * (state.cluster != DEFAULT_CLUSTER))}`"
