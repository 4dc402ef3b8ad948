"""Checks the cluster before `up` writes anything. The preflight only reads."""

import shutil
from collections.abc import Collection, Iterator

from ...cluster.api import ApiClient
from ...controllers.cilium.health import changes
from ...diagnosis import prerequisites
from ...findings import Code, Finding, error, has_errors, in_order, warning
from ...kube import kinds
from ...plan.model import Plan
from ...review import apply_ignores
from .. import claims, identity, transitions
from ..state import GATEWAY, State
from . import additions, leftovers, live_routes, ownership, services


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
    yield from leftovers.check(plan, state)
    yield from _kubectl(plan, state)
    yield from claims.check(cluster, plan, state)
    yield from ownership.check(cluster, plan, state)
    yield from additions.check(cluster, plan, state)
    yield from transitions.back_to_staging(plan, lambda name: cluster.get(kinds.CLUSTER_ISSUER, name))
    yield from prerequisites.check(cluster, plan)
    yield from changes.check(cluster, plan)
    yield from live_routes.check(cluster, plan, gateways)
    yield from services.missing(cluster, plan)
    if gateways is None:
        yield from services.taken_from_routes(cluster, plan, state)


def _kubectl(plan: Plan, state: State) -> Iterator[Finding]:
    """Report a missing kubectl. Pulumi deletes after the program has ended, so those steps are shell scripts."""
    if not shutil.which("kubectl"):
        removed = {resource.name for resource in state.of_type(GATEWAY)} - {
            gateway_plan.gateway.key for gateway_plan in plan.gateways.values()
        }
        need = "this run needs it to remove a Gateway" if removed else "`destroy` will need it"
        message = f"kubectl is not on PATH, and {need}"
        yield (error if removed else warning)(Code.NO_KUBECTL, message, "Install it.")
