"""Repairs a stack's state and Helm's records after a killed run, or after the cluster was rebuilt."""

import functools
import json
import shlex
from collections.abc import Iterator

from .. import upstream
from ..cluster import helm
from ..cluster.api import FIELD_MANAGER, ApiClient, if_allowed
from ..config.load import from_values
from ..config.parse import Locator
from ..controllers.cilium import versions
from ..controllers.envoy_gateway import installation as envoy_gateway
from ..findings import NOWHERE, CannotTell, Code, Finding, FindingsError, error, warning
from ..kube.objects import Json, Manifest
from ..plan.build import make_plan
from ..plan.model import Plan, Release
from ..plan.steps import ReclaimRelease
from . import claims, identity, pinning
from .editing import Operation, Repair, disturbed
from .preflight import ownership
from .state import COMMAND, PROVIDER, RELEASE, PulumiFailed, Resource, State, StateBackend

_REPEAT = "bordure recover: the run that was updating this was killed"


def plan_of(backend: StateBackend, context: str, state: State) -> Plan:
    """Return a plan that holds just the state's Helm releases, for a program without stack config."""
    steps = {chart: state.find(COMMAND, f"reclaim/{chart}") for chart in upstream.CHARTS}
    releases = {chart: json.loads(step.inputs["stdin"]) for chart, step in steps.items() if step}
    cilium, cert_manager = releases.get("cilium", {}), releases.get("cert-manager", {})
    values: Json = {
        "cluster": {"context": context},
        "cilium": {"version": versions.CILIUM, "namespace": cilium.get("namespace"), "releaseName": cilium.get("name")},
        "tls": {"certManager": {"namespace": cert_manager.get("namespace")}},
    }
    if found := releases.get(envoy_gateway.CHART):
        named = {"namespace": found["namespace"], "releaseName": found["name"]}
        values[envoy_gateway.KEY] = {"version": envoy_gateway.VERSION, **named}
    return make_plan(from_values(backend.stack, backend.folder, values, Locator(lambda _: NOWHERE), (), ()))


def recover(backend: StateBackend, cluster: ApiClient, plan: Plan, state: State) -> Repair:
    """Return the repair after which `up` can go on. It touches no running object."""
    if wrong := identity.mismatch(cluster, plan, state):
        raise FindingsError(wrong)
    afterwards = []
    half_done = {resource.urn for resource in _unfinished_of_ours(state, "updating")}
    edits = [
        Operation("clear", "cleared", f"the unfinished operation: {act} {resource.name}")
        for act, resource in state.unfinished
    ]
    if state.is_interrupted and not edits:
        edits.append(Operation("clear", "cleared", "the unfinished operations of components"))
    unrecorded = list(_made_but_unrecorded(cluster, state))
    edits += [Operation("record", "recorded", f"{made.name}, which the killed run made") for made in unrecorded]
    stuck = list(_stuck_releases(cluster, plan, state))
    # A release bears only the stack's name, so it may be one that a namesake is installing.
    if stuck and (conflicts := list(claims.check(cluster, plan, state, only_releases=True))):
        raise FindingsError(*conflicts)
    for release, live in stuck:
        if recorded := state.find(RELEASE, release.chart):
            half_done.add(recorded.urn)
            edits.append(Operation("tell", "told", f"the next run to upgrade the Helm release {release.chart}"))
        what = f"the Helm release {release.chart} as failed, so that Helm takes it up again"
        free = functools.partial(_free, cluster, release, live, is_recorded=bool(recorded))
        afterwards.append((Operation("mark", "marked", what), free))
    if in_doubt := _unfinished_of_ours(state, "deleting"):
        what = f"what may have been deleted: {', '.join(resource.name for resource in in_doubt)}"
        afterwards.insert(0, (Operation("refresh", "refreshed", what), functools.partial(_refresh, backend, in_doubt)))

    # A resource with an error is updated by the next run, even if its config has been put back meanwhile.
    marked = [entry.body | ({"initErrors": [_REPEAT]} if entry.urn in half_done else {}) for entry in state.resources]
    marked += [made.body for made in unrecorded]
    return Repair(state.holding(marked) if edits else None, edits, afterwards, list(_not_ours_to_settle(state)))


def rebind(cluster: ApiClient, plan: Plan, state: State) -> Repair:
    """Return the repair that forgets the old cluster's objects and steps. It writes to no cluster.

    For the same cluster at another address, the repair only points the provider there.
    """
    is_same, place = identity.is_same(cluster, state), plan.stack.place("cluster", "context")
    if is_same is None:
        raise FindingsError(error(Code.NOT_BOUND, "this stack is bound to no cluster yet", "Run `pulumi up`.", place))
    uid = if_allowed(lambda: identity.read_uid(cluster))
    after = pinning.repinned(state, pinning.read_target(str(cluster.context)), uid)
    if is_same and after == state:
        message = f"the context {cluster.context} leads to the cluster that this stack is bound to"
        fix = "Run `pulumi up`, with --refresh to make again what was deleted."
        raise FindingsError(error(Code.SAME_CLUSTER, message, fix, place))
    if is_same and state.is_interrupted:  # An import would drop what the killed run was doing.
        fix = f"Run {identity.repair_command('recover', plan, state)} first."
        raise FindingsError(error(Code.RUN_KILLED, "an earlier run was killed", fix, place))
    if is_same:
        return Repair(after, [Operation("bind", "bound", f"the stack to its cluster at {cluster.server}")])
    after = after.rebound(uid)
    count = len(state.resources) - len(after.resources)
    edits = [
        Operation("forget", "forgot", f"{count} resources of the cluster {state.cluster_uid or 'that it last ran on'}"),
        Operation("bind", "bound", f"the stack to the cluster {uid or cluster.server}"),
    ]
    findings = list(_not_ours_to_settle(state))
    if others := [resource.name for resource in after.resources if PROVIDER in resource.body.get("provider", "")]:
        message = f"these have a Kubernetes provider of their own, and stay in the state: {', '.join(others)}"
        fix = "If they lived in this cluster, add --refresh to `up`."
        findings.append(warning(Code.RESOURCE_IN_DOUBT, message, fix))
    return Repair(after, edits, findings=findings)


def _unfinished_of_ours(state: State, action: str) -> list[Resource]:
    return [entry for its_action, entry in state.unfinished if its_action == action and entry.is_on(state.cluster)]


def _made_but_unrecorded(cluster: ApiClient, state: State) -> Iterator[Resource]:
    """Yield the objects that a killed run made and did not record. Pulumi would otherwise never delete them."""
    recorded = {resource.urn for resource in state.resources}
    for resource in _unfinished_of_ours(state, "creating"):
        is_object = "kind" in resource.inputs and not resource.type.endswith("Patch")
        if not (is_object and resource.is_in_component) or resource.urn in recorded:
            continue
        planned = Manifest(resource.inputs)
        live = cluster.get(planned.api_kind, planned.name, planned.namespace)
        if live and any(entry["manager"] == FIELD_MANAGER for entry in live.metadata.get("managedFields") or ()):
            outputs = resource.inputs | {"__inputs": resource.inputs, "__fieldManager": FIELD_MANAGER}
            yield Resource(resource.body | {"id": live.key, "outputs": outputs, "initErrors": [_REPEAT]})


def _stuck_releases(cluster: ApiClient, plan: Plan, state: State) -> Iterator[tuple[Release, helm.Revision]]:
    for release in plan.releases:
        live = helm.latest(cluster, release.namespace, release.name)
        if live and ownership.owns(plan, release, live) and ownership.stuck_release(plan, state, release, live):
            yield release, live


def _free(cluster: ApiClient, release: Release, seen: helm.Revision, *, is_recorded: bool) -> None:
    # Pulumi's lock stops neither Helm itself nor a provider that has outlived its engine.
    if helm.latest(cluster, release.namespace, release.name) != seen:
        raise disturbed(f"the Helm release {release.chart} changed")
    if is_recorded:
        helm.give_up(cluster, seen)
    else:
        helm.reclaim(cluster, ReclaimRelease(namespace=release.namespace, name=release.name))


def _refresh(backend: StateBackend, resources: list[Resource]) -> None:
    """Refresh these resources. A failure names the command, since a second `recover` would no longer find them."""
    arguments = ["refresh", "--yes", "--skip-preview", *(f"--target={resource.urn}" for resource in resources)]
    try:
        backend.run(*arguments)
    except PulumiFailed as failure:
        again = shlex.join(["pulumi", *arguments, "--stack", backend.stack])
        message = f"cannot refresh what the killed run was deleting: {failure.output}"
        raise CannotTell(error(Code.PULUMI_FAILED, message, f"Run `{again}`, then this command again.")) from failure


def _not_ours_to_settle(state: State) -> Iterator[Finding]:
    for action, resource in state.unfinished:
        if not resource.is_on(state.cluster) and not resource.type.startswith("pulumi:providers:"):
            message = f"the killed run was {action} {resource.type} {resource.name}, and may have finished that"
            fix = "Look at it. Use `pulumi import` if it was created, and `pulumi refresh` otherwise."
            yield warning(Code.RESOURCE_IN_DOUBT, message, fix, subject=resource.name)
