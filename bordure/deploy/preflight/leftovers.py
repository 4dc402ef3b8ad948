"""Finds what a killed run has left behind, which `bordure recover` clears."""

from collections.abc import Iterator

from ...cluster.helm import Revision
from ...findings import Code, Finding, error, warning
from ...plan.model import Plan, Release
from .. import identity
from ..state import COMMAND, RELEASE, State


def check(plan: Plan, state: State) -> Iterator[Finding]:
    """Warn of unfinished operations. Pulumi goes on despite them, but never clears them from the state."""
    if names := [resource.name for _, resource in state.unfinished if resource.is_in_component]:
        message = f"an earlier run was killed while it worked on {', '.join(names)}"
        fix = f"Run {identity.repair_command('recover', plan, state)} after this run."
        yield warning(Code.RUN_KILLED, message, fix)


def stuck_release(plan: Plan, state: State, release: Release, live: Revision) -> Finding | None:
    """Return why Pulumi could neither install nor upgrade one of this stack's releases, or None if it can."""
    name, recover = f"{release.namespace}/{release.name}", identity.repair_command("recover", plan, state)
    if live.is_under_way:
        message = f"the Helm release {name} is {live.status}: a run was killed, or someone is running Helm"
        return error(Code.RELEASE_PENDING, message, f"If nobody is, run {recover}.", release.origin(()), name)
    if is_lost(state, release, live):
        message = f"the Helm release {name} is installed, and missing from the state"
        return error(Code.RELEASE_NOT_IN_STATE, message, f"Run {recover}.", release.origin(()), name)
    return None


def is_lost(state: State, release: Release, live: Revision) -> bool:
    """Tell whether an installed release is missing from the state, and beyond Pulumi's reach.

    Helm installs over a release only if it failed, and the step that marks it as failed runs only once.
    """
    was_reclaimed = state.find(COMMAND, f"reclaim/{release.chart}") is not None
    return was_reclaimed and state.find(RELEASE, release.chart) is None and live.status != "failed"
