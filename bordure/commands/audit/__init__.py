"""Finds what drifted from the stack, and what is exposed around the Gateway. An audit only reads."""

from collections.abc import Iterator

from ...cluster.snapshot import Snapshot
from ...findings import Finding
from ...plan.model import Plan
from . import certificates, contracts, drift, exposure, installed, rights, team_routes

_CHECKS = (drift, contracts, installed, team_routes, exposure, rights, certificates)


def audit_stack(snapshot: Snapshot, plan: Plan) -> Iterator[Finding]:
    """Yield each finding as it comes, so that none is lost if the cluster stops answering."""
    for module in _CHECKS:
        yield from module.check(snapshot, plan)
