"""Mends a stack's state and Helm's records after a killed run, or after the cluster was rebuilt."""

import dataclasses
import os
import re
import socket
from collections.abc import Iterator

from ..findings import Finding, FindingsError, error, warning
from ..objects import Json
from ..plan.model import Plan
from ..steps import ReclaimRelease
from . import identity, releases
from .cluster import Cluster
from .preflight import leftovers, ownership
from .state import COMMAND, DESTROY_GUARD, IDENTITY, RELEASE, Backend, PulumiFailed, Resource, State

# As a backend of files or buckets says it, and as Pulumi Cloud does.
_LOCKED = re.compile(r"currently locked|update is currently in progress")
_LOCK_HOLDER = re.compile(r"created by .*@(\S+) \(pid (\d+)\)")
_PROVIDER = "::pulumi:providers:kubernetes::"
# The edge's connection is named `cluster`. A program may have others, to other clusters.
_OUR_PROVIDER = f"{_PROVIDER}cluster::"
_OUR_STEP = re.compile(r"sh \.bordure/steps/.+\.cluster \w+")
_REPEAT = "bordure recover: the run that was updating this was killed"


@dataclasses.dataclass(frozen=True)
class Outcome:
    done: list[str]
    findings: list[Finding]
    """What is left to the user."""


def recover(backend: Backend, cluster: Cluster, plan: Plan) -> Outcome:
    """Afterwards `up` can go on. No running object is touched."""
    state, done = _read_mended(backend)
    if wrong := identity.mismatch(cluster, plan, state):
        raise FindingsError(wrong)
    done += ["removed the stack's lock"] if _unlock(backend, state) else []
    stuck = list(_free_releases(cluster, plan, state))
    done += (f"marked the Helm release {chart} as failed, so that Helm takes it up again" for chart in stuck)
    done += (f"cleared the unfinished operation: {action} {each.name}" for action, each in state.unfinished)

    half_done = {each.urn for action, each in state.unfinished if action == "updating" and _is_ours(each)}
    half_done |= {each.urn for each in state.of_type(RELEASE) if each.name in stuck}
    if done:
        # A resource with an error is updated by the next run, even if its config has been put back meanwhile.
        marked = (each.body | ({"initErrors": [_REPEAT]} if each.urn in half_done else {}) for each in state.resources)
        backend.write(state.holding(list(marked)))
    if in_doubt := [each.urn for action, each in state.unfinished if action == "deleting" and _is_ours(each)]:
        backend.run("refresh", "--yes", "--skip-preview", *(f"--target={urn}" for urn in in_doubt))
    return Outcome(done, list(_not_ours_to_settle(state)))


def rebind(backend: Backend, cluster: Cluster, plan: Plan) -> Outcome:
    """Forgets what lived in the old cluster and every step that ran against it. Writes to no cluster."""
    state, done = _read_mended(backend)
    uid = identity.read_uid(cluster)
    place = plan.stack.place("cluster", "context")
    if state.cluster_uid is None:
        raise FindingsError(error("not-bound", "this stack is bound to no cluster yet", "Run `pulumi up`.", place))
    if state.cluster_uid == uid:
        message = f"the context {cluster.context} leads to the cluster that this stack is bound to"
        fix = "Run `pulumi up`, with --refresh to make again what was deleted."
        raise FindingsError(error("same-cluster", message, fix, place))
    done += ["removed the stack's lock"] if _unlock(backend, state) else []
    after = rebound(state, uid)
    backend.write(after)
    done.append(f"forgot {len(state.resources) - len(after.resources)} resources of the cluster {state.cluster_uid}")
    done.append(f"bound the stack to the cluster {uid}")
    findings = list(_not_ours_to_settle(state))
    if others := [each.name for each in after.resources if _PROVIDER in each.body.get("provider", "")]:
        message = f"these have a Kubernetes provider of their own, and stay in the state: {', '.join(others)}"
        findings.append(warning("resource-in-doubt", message, "If they lived in this cluster, add --refresh to `up`."))
    return Outcome(done, findings)


def rebound(state: State, uid: str) -> State:
    """Whatever else the program made stays, without its references to what goes."""
    record = state.find(COMMAND, IDENTITY)
    assert record
    gone = {each.urn: each for each in state.resources if each != record and _is_ours(each)}
    kept = (each for each in state.resources if each.urn not in gone)
    rebound_record = Resource(record.body | {"outputs": record.outputs | {"stdout": uid}})
    return state.holding([_without(rebound_record if each == record else each, gone) for each in kept])


def _is_ours(resource: Resource) -> bool:
    """One of the edge's steps, or anything that was made through its provider, by whichever part of the program."""
    if resource.type != COMMAND:
        return _OUR_PROVIDER in resource.body.get("provider", "")
    is_step = _OUR_STEP.fullmatch(str(resource.inputs.get("create"))) is not None
    return resource.is_in_component and (is_step or resource.name.startswith((DESTROY_GUARD, "service-gone/")))


def _without(resource: Resource, gone: dict[str, Resource]) -> Json:
    def left(urns: list[str] | None) -> list[str]:
        return [urn for urn in urns or () if urn not in gone]

    body = dict(resource.body)
    while body.get("parent") in gone:
        body["parent"] = gone[body["parent"]].body.get("parent")
    if body.get("deletedWith") in gone:
        del body["deletedWith"]
    for key in body.keys() & {"dependencies", "replaceWith"}:
        body[key] = left(body[key])
    if "propertyDependencies" in body:
        body["propertyDependencies"] = {key: left(urns) for key, urns in body["propertyDependencies"].items()}
    return body


def _read_mended(backend: Backend) -> tuple[State, list[str]]:
    try:
        return backend.read(), []
    except PulumiFailed:
        if not backend.mend_files():
            raise
    return backend.read(), ["removed the empty .attrs file that kept Pulumi from loading the state"]


def _unlock(backend: Backend, state: State) -> bool:
    """Whether there was a lock. Pulumi shows one only to a command that would write, such as this import."""
    try:
        backend.write(state)
    except PulumiFailed as refusal:
        if not _LOCKED.search(refusal.reason):
            raise
        for host, pid in _LOCK_HOLDER.findall(refusal.reason):
            if host == socket.gethostname() and _is_running(int(pid)):
                message = f"the process {pid} of this machine holds the stack's lock, and still runs"
                raise FindingsError(error("run-under-way", message, "Let it end, or end it.")) from None
        backend.run("cancel", "--yes")
        return True
    return False


def _is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as problem:
        return isinstance(problem, PermissionError)
    return True


def _free_releases(cluster: Cluster, plan: Plan, state: State) -> Iterator[str]:
    """Gives the charts of those that were stuck."""
    for release in plan.releases:
        live = releases.latest(cluster, release.namespace, release.name)
        if live is None or not ownership.owns(plan, release, live):
            continue
        if state.find(RELEASE, release.chart) is None:
            if live.is_under_way or leftovers.is_lost(state, release, live):
                releases.reclaim(cluster, ReclaimRelease(namespace=release.namespace, name=release.name))
                yield release.chart
        elif live.is_under_way:
            releases.give_up(cluster, live)
            yield release.chart


def _not_ours_to_settle(state: State) -> Iterator[Finding]:
    for action, resource in state.unfinished:
        if not _is_ours(resource) and not resource.type.startswith("pulumi:providers:"):
            message = f"the killed run was {action} {resource.type} {resource.name}, and may have finished that"
            fix = "Look at it. Use `pulumi import` if it was created, and `pulumi refresh` otherwise."
            yield warning("resource-in-doubt", message, fix, object=resource.name)
