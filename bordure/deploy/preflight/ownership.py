"""Finds objects and releases that the stack is about to write, and that someone else has made or added to."""

import collections
import json
from collections.abc import Iterator
from typing import Any

from ...cluster import helm
from ...cluster.api import FIELD_MANAGER, ApiClient
from ...cluster.snapshot import Snapshot
from ...controllers.cilium import distributions, install, installation, settings
from ...controllers.cilium.health import network
from ...controllers.cilium.rules import pools
from ...controllers.cilium.settings import OPERATOR_REPLICAS
from ...controllers.envoy_gateway import installation as envoy_gateway
from ...controllers.envoy_gateway.health.diagnose import controllers
from ...controllers.envoy_gateway.install import OWN_CRDS_PATH
from ...findings import Code, Finding, Place, error, some_of, warning
from ...health import cert_manager
from ...kube import kinds, selectors
from ...kube.helm_values import value_at
from ...kube.objects import Json, Kind, Manifest
from ...plan import metadata
from ...plan.model import Plan, Release
from .. import identity, transitions
from ..state import COMMAND, RELEASE, State

_GUARDED = (
    *("Gateway", "ListenerSet", "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"),
    *(kind.kind for kind in (envoy_gateway.SECURITY_POLICY, envoy_gateway.CLIENT_POLICY)),
)
"""These kinds decide who gets in."""


def check(cluster: ApiClient, plan: Plan, state: State) -> Iterator[Finding]:
    for release in plan.releases:
        yield from _release(cluster, plan, state, release)
    yield from _objects(cluster, plan)
    if plan.pool:
        yield from pools.holding_nodes([plan.pool.pool], pools.node_addresses(cluster.list(kinds.NODE)))
    yield from foreign_fields(cluster, plan, state)


def owns(plan: Plan, release: Release, live: helm.Revision) -> bool:
    return _owner(release, live) == metadata.stack_mark(plan.stack.name)[metadata.STACK_LABEL]


def stuck_release(plan: Plan, state: State, release: Release, live: helm.Revision) -> Finding | None:
    """Return why Pulumi could neither install nor upgrade one of this stack's releases, or None if it can."""
    name, recover = f"{release.namespace}/{release.name}", identity.repair_command("recover", plan, state)
    if live.is_under_way:
        message = f"the Helm release {name} is {live.status}: a run was killed, or someone is running Helm"
        return error(Code.RELEASE_PENDING, message, f"If nobody is, run {recover}.", release.origin(()), name)
    # Helm installs over a release only if it failed, and the step that marks it as failed runs only once.
    was_reclaimed = state.find(COMMAND, f"reclaim/{release.chart}") is not None
    if was_reclaimed and state.find(RELEASE, release.chart) is None and live.status != "failed":
        message = f"the Helm release {name} is installed, and missing from the state"
        return error(Code.RELEASE_NOT_IN_STATE, message, f"Run {recover}.", release.origin(()), name)
    return None


def _owner(release: Release, live: helm.Revision) -> str | None:
    return (value_at(live.values, release.mark_path) or {}).get(metadata.STACK_LABEL)


def _release(cluster: ApiClient, plan: Plan, state: State, release: Release) -> Iterator[Finding]:
    section = release.section
    name, key, place = f"{release.namespace}/{release.name}", ".".join(section), plan.stack.place(*section)
    live = helm.latest(cluster, release.namespace, release.name)
    if live is None:
        yield from _installed_otherwise(cluster, release, key, place)
        return
    owner = _owner(release, live)
    if owns(plan, release, live):
        yield from filter(None, [stuck_release(plan, state, release, live)])
    elif live.is_under_way:
        message = f"the Helm release {name} is {live.status}: a run is under way, or was killed"
        fix = f"If none is, run `helm rollback {release.name} -n {release.namespace}`, or uninstall a first revision."
        yield error(Code.RELEASE_PENDING, message, fix, place, name)
    elif not release.adopt:
        whose = f"belongs to the stack {owner}" if owner else "was not installed by this stack"
        fix = f"Set {key}.install to false to leave it to its owner, or {key}.adopt to true to take it over."
        yield error(Code.RELEASE_NOT_OURS, f"the Helm release {name} {whose}", fix, place, name)
    elif lost := list(_lost_values(plan, release, live.values)):
        # Only the keys are shown: values may be private keys.
        message = f"adopting {name} would lose or change its values: {', '.join(lost)}"
        fix = f"Copy them from `helm get values {release.name} -n {release.namespace}` into {key}.values."
        yield error(Code.ADOPTION_LOSES_VALUES, message, fix, plan.stack.place(*section, "values"), name)
    if release.adopt and release.chart == "cilium" and not owns(plan, release, live):
        yield from transitions.of_release(plan, live.chart_version, live.values)
        yield from _adopted_cilium(cluster, plan, release)


def _installed_otherwise(cluster: ApiClient, release: Release, key: str, place: Place) -> Iterator[Finding]:
    name, is_cilium = f"{release.namespace}/{release.name}", release.chart == "cilium"
    running = {"cilium": network.cilium_agents, envoy_gateway.CHART: controllers}.get(release.chart)
    found = next(iter(running(Snapshot(cluster))), None) if running else cert_manager.controller(cluster)
    if found and is_cilium and found.name != installation.AGENT:
        yield network.renamed_cilium(found, place)
    elif found:
        manager = distributions.manager(found)
        origin = f"managed by {manager}" if manager else f"and not as the Helm release {name}"
        adopt = "" if manager else " If it is a release of another name or namespace, name it and adopt it."
        message = f"{release.chart} already runs as {found.key}, {origin}"
        yield error(Code.RELEASE_NOT_OURS, message, f"Set {key}.install to false.{adopt}", place, name)


def _adopted_cilium(cluster: ApiClient, plan: Plan, release: Release) -> Iterator[Finding]:
    if (operator := cluster.get(kinds.DEPLOYMENT, installation.OPERATOR, release.namespace)) is None:
        return
    path, replicas, place = OPERATOR_REPLICAS, operator.spec["replicas"], plan.stack.place("cilium", "values")
    # The release may have these from the chart's default, so its values do not show them.
    if value_at(plan.config.cilium.values, path) is None and (planned := value_at(release.values, path)) < replicas:
        message = f"adopting the release would take its operator from {replicas} replicas to {planned}"
        fix = f"Add operator: {{replicas: {replicas}}} to cilium.values."
        yield error(Code.ADOPTION_LOSES_VALUES, message, fix, place)
    if manager := distributions.manager(operator):
        message = f"{manager} has managed this release, and would undo what the stack changes"
        fix = "Have it let go of the release first."
        yield warning(Code.CILIUM_MANAGED, message, fix, plan.stack.place("cilium", "adopt"))


def _lost_values(plan: Plan, release: Release, live: Json) -> Iterator[str]:
    """Yield the Helm values that adoption would change, except those that the user set or that the edge needs."""
    needed = {need.path for need in install.requirements(plan.config)}
    needed |= {settings.CREATE_CLASS, "startupapicheck.enabled", OWN_CRDS_PATH}
    needed |= {f"{path}.bordure/gateway-api" for path in ("operator.podAnnotations", "deployment.pod.annotations")}
    needed.add(f"{release.mark_path}.{metadata.STACK_LABEL}")
    planned, chosen = dict(_leaves(release.values)), dict(_leaves(release.written))
    for path, value in _leaves(live):
        grows = isinstance(value, list) and path in settings.CAPABILITIES_PATH.values()
        is_kept = set(value) <= set(planned.get(path) or ()) if grows else str(planned.get(path)) == str(value)
        if not is_kept and path not in chosen and path not in needed:
            yield path


def _leaves(values: Json, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _objects(cluster: ApiClient, plan: Plan) -> Iterator[Finding]:
    """Report planned objects that exist without the stack's label, since the provider would take them over."""
    mark = selectors.as_text(metadata.stack_mark(plan.stack.name))
    planned: dict[Kind, dict[str, Manifest]] = collections.defaultdict(dict)
    for made in plan.objects:
        if made.kind != "Namespace":
            planned[made.api_kind][made.key] = made
    for kind, by_key in planned.items():
        for live in cluster.list(kind, labels=mark.replace("=", "!="), only_metadata=True):
            if manifest := by_key.get(live.key):
                owner = live.labels.get(metadata.STACK_LABEL)
                whose = f"belongs to the stack {owner}" if owner else "no stack made it"
                message = f"{manifest} exists, and {whose}"
                fix = f"Rename ours, or hand it over: `{manifest.kubectl('label', '--overwrite')} {mark}`."
                yield error(Code.OBJECT_NOT_OURS, message, fix, manifest.place(), manifest.key)


def foreign_fields(cluster: ApiClient, plan: Plan, state: State) -> Iterator[Finding]:
    """Report foreign fields on recorded objects. One being handed over keeps its listeners while routes move.

    A server-side apply leaves the fields of other writers, so `up` would pass and keep them, even with --refresh.
    """
    recorded = {(resource.type.rpartition(":")[2], resource.name) for resource in state.ours}
    planned = {made.identity: made for made in plan.objects if made.kind in _GUARDED}
    mark = selectors.as_text(metadata.stack_mark(plan.stack.name))
    for kind in dict.fromkeys(made.api_kind for made in planned.values() if (made.kind, made.key) in recorded):
        for live in cluster.list(kind, labels=mark, only_metadata=True):
            if (made := planned.get(live.identity)) and (made.kind, made.key) in recorded:
                yield from _added_to(made, live)


def _added_to(planned: Manifest, live: Manifest) -> Iterator[Finding]:
    for entry in live.metadata.get("managedFields") or ():
        written = (entry.get("fieldsV1") or {}).get("f:spec") or {}
        if entry.get("manager") != FIELD_MANAGER and (added := list(_added(written, planned.spec, "spec"))):
            message = f"{entry.get('manager')} added {some_of(added, 5)} to {planned}, and `up` would leave that there"
            fix = f"Once nothing needs it, remove it with `{planned.kubectl('edit')}`. Or declare it in the stack."
            if any("listeners[" in path for path in added):
                fix += " The stack takes over a listener that has the name that `bordure render` gives it."
            yield error(Code.DRIFT_CHANGED, message, fix, planned.place(), planned.key)


def _added(written: Json, planned: Any, path: str) -> Iterator[str]:
    """Yield the written paths that the plan lacks. In FieldsV1, `f:NAME` is a field and `k:{...}` a list item."""
    for step, beneath in written.items():
        if step.startswith("f:"):
            at, found = f"{path}.{step[2:]}", planned.get(step[2:])
        elif step.startswith("k:"):
            keys = json.loads(step[2:])
            at = f"{path}[{', '.join(map(str, keys.values()))}]"
            found = next((item for item in planned if keys.items() <= item.items()), None)
        else:
            continue
        if found is not None:
            yield from _added(beneath, found, at)
        elif step.startswith("f:") or "." in beneath:  # An item that they only edited goes with the stack's own.
            yield at
