"""Checks the Services that routes name against the cluster."""

import dataclasses
from collections.abc import Iterator

from ...cluster.api import ApiClient
from ...cluster.snapshot import Snapshot
from ...findings import Finding, Severity
from ...kube import kinds
from ...kube.helm_values import value_at
from ...plan import metadata
from ...plan.model import Plan
from ...rules import route_backends
from ..state import State
from . import in_use


def missing(cluster: ApiClient, plan: Plan) -> Iterator[Finding]:
    for reference, finding in route_backends.left_to_the_cluster(plan.objects):
        if cluster.get(kinds.SERVICE, reference.name, reference.namespace) is None:
            message = f"{finding.message}, and does not exist in the cluster either"
            yield dataclasses.replace(finding, severity=Severity.ERROR, message=message)


def taken_from_routes(cluster: ApiClient, plan: Plan, state: State) -> Iterator[Finding]:
    """Report backends that a whole plan takes from routes. AppRoutes lack the stack's label, and check their own."""
    recorded = [
        resource
        for resource in state.ours
        if metadata.STACK_LABEL in (value_at(resource.inputs, "metadata.labels") or ())
    ]
    return in_use.check(Snapshot(cluster), recorded, plan.objects, plan.cilium_version, plan.stack.place("apps"))
