"""What a killed run leaves behind, which `bordure recover` clears."""

import shlex
from collections.abc import Iterator

from ...findings import Finding, error, warning
from ...plan.model import Plan, Release
from ..releases import Revision
from ..state import COMMAND, RELEASE, State


def check(plan: Plan, state: State) -> Iterator[Finding]:
    """Pulumi goes on after these, since an object that exists is taken over, but it never forgets them."""
    if names := [resource.name for _, resource in state.unfinished]:
        message = f"an earlier run was killed while it worked on {', '.join(names)}"
        yield warning("run-killed", message, f"Run {_recover(plan)} after this run.")


def stuck_release(plan: Plan, state: State, release: Release, live: Revision) -> Finding | None:
    """Why Pulumi could neither install nor upgrade a release of this stack's own."""
    name = f"{release.namespace}/{release.name}"
    if live.is_under_way:
        message = f"the Helm release {name} is {live.status}: a run was killed, or someone is running Helm"
        return error("release-pending", message, f"If nobody is, run {_recover(plan)}.", object=name)
    if is_lost(state, release, live):
        message = f"the Helm release {name} is installed, and missing from the state"
        return error("release-not-in-state", message, f"Run {_recover(plan)}.", object=name)
    return None


def is_lost(state: State, release: Release, live: Revision) -> bool:
    """Helm installs over a release only if it failed, and the step that sees to that runs once."""
    was_reclaimed = state.find(COMMAND, f"reclaim/{release.chart}") is not None
    return was_reclaimed and state.find(RELEASE, release.chart) is None and live.status != "failed"


def _recover(plan: Plan) -> str:
    return f"`bordure recover --stack {shlex.quote(plan.stack.name)}`"
