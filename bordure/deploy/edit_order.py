"""Decides from the last state which of an app's objects Pulumi writes itself, and which the change step writes first.

Pulumi cannot take a write back. So an edit of a live object is left to the step, and recorded only once it is proven.
"""

from collections.abc import Sequence

from ..kube import kinds, pod_config, selectors, templates
from ..kube.objects import Manifest, without_nulls
from ..plan.model import AppPlan
from ..routing.routes import read_route
from .state import SECRET, State

_DEPLOYMENT = "kubernetes:apps/v1:Deployment"


def before_the_step(plan: AppPlan, last: State) -> set[tuple[str, str, str]]:
    """Return the identities of the objects that are new and serve nobody yet, or that could never be put back."""
    if not (plan.proof and plan.proof.needs_backend):
        return {made.identity for made in plan.support}
    first = set()
    for made in plan.support:
        recorded = last.recorded(made)
        runs_once = made.api_kind in (kinds.JOB, kinds.POD)
        if runs_once or (recorded.body.get("immutable") if recorded else not _joins_service(made, plan.support, last)):
            first.add(made.identity)
        if runs_once and is_edited(made, last):  # A migration must get the config that it comes with.
            first |= pod_config.read_by(made)
    return first


def is_edited(declared: Manifest, last: State) -> bool:
    """Tell whether the state has the object with other content, or lacks it. A Secret's content is not readable."""
    recorded = last.recorded(declared)
    return recorded is None or recorded.content != without_nulls(declared.content)


def moves_users(plan: AppPlan, last: State) -> bool:
    """Tell whether a live app gets other backends, weights or pods, which is what a rollout moves."""
    for declared in (*plan.routes, *plan.support):
        recorded = last.recorded(declared)
        if recorded and SECRET not in recorded.spec and _destination(recorded) != _destination(declared):
            return True
    return False


def _destination(made: Manifest) -> object:
    if made.is_route:
        return [[(to.key, to.port, to.weight) for to in rule.shares] for rule in read_route(made).rules if rule.shares]
    fields = {kinds.DEPLOYMENT: ("template",), kinds.SERVICE: ("selector", "ports")}.get(made.api_kind, ())
    return [without_nulls(made.spec.get(field)) for field in fields]


def _joins_service(made: Manifest, support: Sequence[Manifest], last: State) -> bool:
    """Tell whether a new Deployment's pods would get users' requests at once, as after a change of its name."""
    if made.api_kind != kinds.DEPLOYMENT:
        return False
    services = (other for other in support if other.api_kind == kinds.SERVICE and other.namespace == made.namespace)
    selecting = [service for service in services if selectors.leads_to(service, templates.pod_labels(made))]
    earlier = (Manifest(recorded.inputs) for recorded in last.of_type(_DEPLOYMENT))
    serving = [templates.pod_labels(other) for other in earlier if other.namespace == made.namespace]
    has_users = any(selectors.leads_to(service, labels) for service in selecting for labels in serving)
    return has_users and not any(is_edited(service, last) for service in selecting)
