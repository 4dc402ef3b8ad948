"""Checks the cluster before `up` writes anything. The preflight only reads."""

import dataclasses
import shutil
from collections.abc import Collection, Iterator

from ...cluster.api import ApiClient
from ...cluster.snapshot import Snapshot
from ...controllers.cilium.health import changes
from ...diagnosis import prerequisites
from ...findings import Code, Finding, Severity, error, has_errors, in_order, warning
from ...kube import kinds
from ...kube.helm_values import value_at
from ...plan.metadata import STACK_LABEL
from ...plan.model import Plan
from ...review import apply_ignores
from ...rules import route_backends
from .. import claims, identity, transitions
from ..state import GATEWAY, State
from . import in_use, live_routes, ownership, unjudged


def preflight(cluster: ApiClient, plan: Plan, state: State, gateways: Collection[str] | None = None) -> list[Finding]:
    """Return what is wrong. If components are made one by one, `gateways` names those that are fully planned."""
    return in_order(apply_ignores(plan, _findings(cluster, plan, state, gateways)))


def _findings(cluster: ApiClient, plan: Plan, state: State, gateways: Collection[str] | None) -> Iterator[Finding]:
    # If either of the first two checks fails, the rest would judge the wrong cluster or the wrong release.
    if wrong := identity.mismatch(cluster, plan, state):
        yield wrong
        return
    yield from (planned := list(transitions.check(plan, state)))
    if has_errors(planned):
        return
    # Pulumi goes on despite unfinished operations, but never clears them from the state.
    if names := [resource.name for _, resource in state.unfinished if resource.is_in_component]:
        fix = f"Run {identity.repair_command('recover', plan, state)} after this run."
        yield warning(Code.RUN_KILLED, f"an earlier run was killed while it worked on {', '.join(names)}", fix)
    yield from transitions.secrets_left(plan, state, gateways)
    yield from _kubectl(plan, state)
    yield from claims.check(cluster, plan, state)
    yield from ownership.check(cluster, plan, state)
    yield from transitions.back_to_staging(plan, lambda name: cluster.get(kinds.CLUSTER_ISSUER, name))
    yield from prerequisites.check(cluster, plan)
    yield from changes.check(cluster, plan)
    yield from live_routes.check(cluster, plan, gateways)
    yield from unjudged.check(Snapshot(cluster), plan)
    for reference, finding in route_backends.left_to_the_cluster(plan.objects):
        if cluster.get(kinds.SERVICE, reference.name, reference.namespace) is None:
            message = f"{finding.message}, and does not exist in the cluster either"
            yield dataclasses.replace(finding, severity=Severity.ERROR, message=message)
    if gateways is None:  # AppRoutes lack the stack's label, and check their own backends.
        ours = [made for made in state.ours if STACK_LABEL in (value_at(made.inputs, "metadata.labels") or ())]
        yield from in_use.check(Snapshot(cluster), ours, plan.objects, plan.cilium_version, plan.stack.place("apps"))


def _kubectl(plan: Plan, state: State) -> Iterator[Finding]:
    """Report a missing kubectl. Pulumi deletes after the program has ended, so those steps are shell scripts."""
    if not shutil.which("kubectl"):
        planned = {gateway_plan.gateway.key for gateway_plan in plan.gateways.values()}
        removed = {resource.name for resource in state.of_type(GATEWAY)} - planned
        need = "this run needs it to remove a Gateway" if removed else "`destroy` will need it"
        message = f"kubectl is not on PATH, and {need}"
        yield (error if removed else warning)(Code.NO_KUBECTL, message, "Install it.")
