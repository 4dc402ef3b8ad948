"""Checks that Cilium runs, with its CRDs, its operator and its agents."""

import datetime
import re
from collections.abc import Iterator

from ....cluster import workloads
from ....cluster.api import ApiClient
from ....findings import NOWHERE, CannotTell, Code, Finding, Place, error
from ....kube.objects import Manifest
from ....kube.version import Version
from .. import installation, versions
from ..installation import GatewayApiSetup

_GAVE_UP = "Required GatewayAPI resources are not found"
_LOADING, _LOADED = "Regenerating restored endpoints", "Finished regenerating restored endpoints"
_RELOADED, _FAILED = "Reloaded endpoint BPF program", "Failed to initialize datapath"
_HOST_IDENTITY = re.compile(r'\bidentity(=|":)1\b')
_RECENT_LINES = 200
_LONGEST_LOADING = datetime.timedelta(minutes=15)
_MOST_AGENTS_ASKED = 10


def missing(namespace: str, fix: str, place: Place = NOWHERE) -> Finding:
    message = f"Cilium, with its operator, does not run in the namespace {namespace}"
    return error(Code.CILIUM_MISSING, message, fix, place)


def crd_problems(found: GatewayApiSetup, cilium: Version, fix: str, place: Place = NOWHERE) -> Iterator[Finding]:
    if problem := found.mismatch(cilium):
        yield error(Code.GATEWAY_API_MISMATCH, problem, fix, place)
    else:
        yield from (crd_missing(name, fix, place) for name in found.missing(cilium))


def crd_missing(name: str, fix: str, place: Place = NOWHERE) -> Finding:
    return error(Code.CRD_MISSING, f"the CRD {name} is not installed", fix, place, name)


def started_before(cluster: ApiClient, operator: Manifest, moment: str) -> list[Manifest]:
    """Return the operator's pods that may have missed a CRD made at that moment. They look only as they start."""
    return [
        pod for pod in workloads.pods(cluster, operator) if pod.holds("Ready") and workloads.started_at(pod) < moment
    ]


def early_start(cluster: ApiClient, operator: Manifest, found: GatewayApiSetup, cilium: Version) -> Finding | None:
    """Report an operator that started before the CRDs were there. Times raise the suspicion, and its log decides."""
    last = max(
        (found.crds[name].last_written for name in versions.minor(cilium).crds if name in found.crds), default=""
    )
    suspects = started_before(cluster, operator, f"{last}+")  # Times are in whole seconds, so an equal one counts.
    if not any(_GAVE_UP in cluster.log(pod) for pod in suspects):
        return None
    message = "Cilium's operator started while a CRD of the Gateway API was missing, and does not look again"
    fix = f"To start its controller, {restart(operator.namespace)}."
    return error(Code.OPERATOR_STARTED_EARLY, message, fix, subject=operator)


def restart(namespace: str) -> str:
    return f"run `kubectl rollout restart -n {namespace} deployment/{installation.OPERATOR}`"


def without_datapath(cluster: ApiClient, agents: Manifest) -> Iterator[Finding]:
    """Report agents that are ready before their eBPF programs are loaded. Their nodes have none, or the old ones.

    Only its log tells. A rollout goes node by node, so the agents that started last are those to ask.
    """
    since = f"{cluster.now() - _LONGEST_LOADING:%Y-%m-%dT%H:%M:%SZ}"
    ready = (pod for pod in workloads.pods(cluster, agents) if pod.holds("Ready"))
    for pod in sorted(ready, key=workloads.started_at)[-_MOST_AGENTS_ASKED:]:
        try:
            log = cluster.log(pod, tail=None if workloads.started_at(pod) > since else _RECENT_LINES)
        except CannotTell:
            return  # The edge works without a way from the API server to the kubelets.
        if state := _datapath_state(log):
            message = f"Cilium's agent on the node {pod.spec['nodeName']} {state}"
            fix = f"See `kubectl logs -n {pod.namespace} {pod.name}`. Compiling them takes processor time."
            yield error(Code.AGENT_NOT_READY, message, fix, subject=pod)


def _datapath_state(log: str) -> str | None:
    """Say what is wrong by an agent's log. A new agent restores no endpoint, so the node's own must be loaded too."""
    lines = log.splitlines()
    loaded = [number for number, line in enumerate(lines) if _RELOADED in line and _HOST_IDENTITY.search(line)]
    if any(_FAILED in line for line in lines[max(loaded, default=0) :]):
        return "has failed to load its eBPF programs, and has no datapath"
    if _LOADING in log and not (loaded and _LOADED in log):
        return "is still loading its eBPF programs"
    return None
