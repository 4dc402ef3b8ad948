"""All that `up` must ask of the cluster before it writes anything. It only reads."""

from ...findings import Finding, in_order
from ...plan.model import Plan
from ...rules.review import apply_ignores
from ..cluster import Cluster
from . import existing, ownership

_CHECKS = (ownership, existing)


def preflight(cluster: Cluster, plan: Plan) -> list[Finding]:
    return in_order(apply_ignores(plan, (finding for module in _CHECKS for finding in module.check(cluster, plan))))
