"""Puts back all that a failed change has written for an app, proves the old state, and says what users get now."""

import contextlib
from collections.abc import Callable

from ..cluster import workloads
from ..cluster.waiting import cancelled, require_none, say, wait_for
from ..findings import FindingsError, faults, some_of
from ..health import rollouts
from ..kube import kinds
from ..probe.checks import Prediction
from . import twins
from .app_gate import AppGate
from .edits import Edits, free_stuck_pods
from .rehearsal import Rehearsal
from .switch import PATIENCE_SECONDS, Switch
from .users import Experience

_SECONDS = 30

Outcome = tuple[str, Experience | None]
"""A sentence on what the run has left in the cluster, and what users get where that is in doubt."""


def untouched(gate: AppGate, switch: Switch) -> Outcome:
    # Something that Pulumi made before this step may have harmed the old version.
    if (now := gate.experience(switch.old_routes)) and now.is_outage:
        return f"no route was changed{switch.old_rules()}", now
    return f"nothing was changed for users{switch.old_rules()}", None


def everything(
    gate: AppGate, switch: Switch, edits: Edits, rehearsal: Rehearsal, end_trial: Callable[[], None]
) -> Outcome:
    cancelled.set(None)
    names = [str(entry.after) for entry in edits.written if entry.previous]
    what = " and ".join(filter(None, ["the old rules" * switch.has_begun, some_of(names, 5)])) or "nothing"
    say(f"putting back {what}")
    try:
        with faults.as_finding():
            # The change may have failed since the API server was away for a moment.
            restored = wait_for(edits.put_back, _SECONDS)
            for service in (made for made in restored if made.api_kind == kinds.SERVICE):
                twins.follow(gate.cluster, service.namespace, service.name)
            patience = _SECONDS if restored else PATIENCE_SECONDS
            if switch.has_begun and (restored or rehearsal.has_ended):
                # Users may be on trial pods, which serve them until the old ones answer again.
                _await_workloads(gate, edits)
                with contextlib.suppress(FindingsError):
                    rehearsal.load_old(patience)
            wait_for(switch.put_back, _SECONDS)
            switch.await_old(_SECONDS)
            end_trial()
            _await_workloads(gate, edits)
            old = Prediction(switch.old_routes, gate.client).of_rules() if gate.app.needs_backend else []
            gate.await_answers((), old, patience, samples=bool(restored))
    except FindingsError as doubt:
        return f"putting back {what} is not proven: {doubt.findings[0].message}", gate.experience(switch.old_routes)
    verb = "were" if switch.has_begun or len(names) > 1 else "was"
    now = gate.experience(switch.old_routes) if names else None
    return f"{what} {verb} put back, and proven{switch.old_rules()}", now


def _await_workloads(gate: AppGate, edits: Edits) -> None:
    """Wait for the workloads that were put back, unless they were not ready before the change either."""
    before = (entry.live for entry in edits.written if entry.live and entry.live.api_kind in kinds.ROLLING)
    running = [live for live in before if workloads.is_rolled_out(live)]

    def attempt() -> None:
        for live in filter(None, (gate.cluster.get(made.api_kind, made.name, made.namespace) for made in running)):
            free_stuck_pods(gate.cluster, live)
            require_none([rollouts.problem(gate.cluster, live)])

    wait_for(attempt, max(gate.timeout, _SECONDS))
