"""Writes an app's live routes, proves that each form is live, and puts the old ones back."""

import itertools
import json
import time
from collections.abc import Sequence
from typing import NamedTuple

from ..cluster.waiting import pause
from ..findings import some_of
from ..health import route_status
from ..kube.objects import Json, Manifest
from ..kube.route_kinds import HTTP_KINDS
from ..plan import probes
from ..plan.contract import TeamListener
from ..plan.metadata import CHANGING, STAGE
from ..plan.steps import GatedRoute
from ..probe.checks import Check, Prediction
from ..routing.routes import Rule, read_route
from . import helper_routes, route_drift
from .app_gate import AppGate

_PREVIOUS = "bordure/previous-spec"
"""The annotation with the old spec of an unproven route, from which a later run can undo a killed one's change."""
PATIENCE_SECONDS = 5
"""How long new rules may fail once users get them. Their backends are loaded, so waiting cures little."""


class RouteChange(NamedTuple):
    new: GatedRoute
    live: Manifest | None
    old: GatedRoute | None
    """The route with the last spec that users are known to have had."""
    differs: bool

    @property
    def is_whole(self) -> bool:
        """Tell whether the route is live, and all its backends exist."""
        return self.live is not None and not any(route_status.unresolved(read_route(self.live)))

    @property
    def is_unproven(self) -> bool:
        return self.live is not None and _PREVIOUS in self.live.annotations


class Switch:
    """The routes of one app, in whichever form they have reached."""

    def __init__(self, gate: AppGate, listeners: Sequence[TeamListener], routes: Sequence[GatedRoute]) -> None:
        self._gate, self._app, self._cluster, self._listeners = gate, gate.app, gate.cluster, listeners
        self.routes = list(routes)
        self.changes = [self._change_of(route) for route in routes]
        self.switched = [change for change in self.changes if change.is_unproven]
        self._unmade = {change.new.manifest.identity: change.new for change in self.changes if not change.live}
        self._specs = {
            change.new.manifest.identity: change.new.manifest.spec for change in self.changes if not change.differs
        }
        self._copies: list[GatedRoute] = []

    @property
    def has_begun(self) -> bool:
        return bool(self.switched or self._copies)

    @property
    def old_routes(self) -> list[GatedRoute]:
        return [change.old for change in self.changes if change.old]

    def date_edits(self) -> bool:
        """Give each route that was edited by hand another revision, and return whether there was one.

        An edit by hand keeps the route's revision, which then could not show when the mended route is live.
        """
        changed = {change.new.manifest.key for change in self.changes if change.live and change.differs}
        redated = []
        for route, live, *_ in self.changes:
            key = route.manifest.key
            is_undated = live and read_route(live).revision == (read_route(route.manifest).revision or "")
            is_due = is_undated and not changed.isdisjoint((key, key.removesuffix(".gate")))
            if live and is_due and route_drift.give_other_revision(self._cluster, live):
                redated.append(route)
        if redated:
            with self._gate.explained():
                self._gate.await_gone(redated, self._gate.timeout)
        return bool(redated)

    def is_live(self, routes: Sequence[GatedRoute]) -> bool:
        """Tell whether a killed run has left the routes in this form."""
        pairs = [(change.live, route) for change, route in zip(self.changes, routes, strict=True) if change.live]
        return all(read_route(live).revision == read_route(route.manifest).revision for live, route in pairs if live)

    def write(self, routes: Sequence[GatedRoute], stage: str) -> None:
        """Write a form of the routes. `stage` ends the sentence "users get ...", which `doctor` shows after a kill."""
        pause(0)
        renamable = (route for route in routes if route.manifest.identity in self._unmade)
        self._copies = [helper_routes.copy_of(self._app, it) for it in renamable if self._gate.may_rename(it.manifest)]
        self._gate.apply_helpers(self._copies)
        for change, route in zip(self.changes, routes, strict=True):
            identity, spec = route.manifest.identity, route.manifest.spec
            if change.live and change.old and self._specs.get(identity) != spec:
                if change not in self.switched:
                    self.switched.append(change)
                notes = {_PREVIOUS: json.dumps(change.old.manifest.spec), STAGE: stage}
                self._cluster.patch(change.live, _as_patch(spec, self._app.owner, notes))
                self._specs[identity] = spec

    def prove(self, routes: Sequence[GatedRoute], checks: Sequence[Check], *, samples: bool = True) -> None:
        """Wait until every address serves this form, and passes the checks of the routes that exist by now."""
        gate, patience = self._gate, min(self._gate.timeout, PATIENCE_SECONDS)
        made = [route for route in routes if route.manifest.identity not in self._unmade]
        gate.await_revisions([*made, *self._copies], gate.revisions_of([*made, *self._copies]), gate.timeout)
        served = self._served(checks)
        # A stream shows no revision, so its first answers may still come from the old backend.
        is_undated = any(change.new.manifest.kind not in HTTP_KINDS for change in self.switched)
        end = time.monotonic() + (PATIENCE_SECONDS if is_undated and served else 0)
        gate.await_answers((), served, patience, samples=samples)
        while time.monotonic() < end:
            pause(0.5)
            gate.await_answers((), served, patience, samples=samples)

    def keep(self) -> None:
        """Mark the routes as proven. The copies stay until the routes themselves are."""
        for change in self.switched:
            self._cluster.patch(change.new.manifest, {"metadata": {"annotations": dict.fromkeys((_PREVIOUS, STAGE))}})

    def put_back(self) -> None:
        for route in (change.old for change in self.switched if change.old):
            self._cluster.patch(route.manifest, _as_patch(route.manifest.spec, None, dict.fromkeys((_PREVIOUS, STAGE))))
        self._gate.remove_helpers([copy.manifest for copy in self._copies])

    def await_old(self, timeout: float) -> None:
        """Wait until every address serves the old rules again."""
        old = [change.old for change in self.switched if change.old]
        self._gate.await_revisions(old, self._gate.revisions_of(old), timeout)
        self._gate.await_gone(self._copies, timeout)

    def old_rules(self) -> str:
        """Return the end of a sentence that says where the old rules of the changed routes send requests."""
        changed = [change.old for change in self.changes if change.old and (change.differs or change in self.switched)]
        old = Prediction(changed, self._gate.client).of_rules() if changed else ()
        said = dict.fromkeys(f"{check.about} {check.predicted or ''}".strip() for check in old if not check.is_revision)
        return f": {some_of(list(said), 3, '; ')}" if said else ""

    def _served(self, checks: Sequence[Check]) -> list[Check]:
        """Leave out the checks of a route that Pulumi has yet to make, and that no copy stands in for."""
        later: set[Rule | None] = set()
        for route in self._gate.prediction.routes:
            if route.manifest.identity in self._unmade and not self._gate.may_rename(route.manifest):
                later.update(route.rules)
        idle = set(itertools.chain.from_iterable(route.ports for route in self._unmade.values()))
        return [check for check in checks if check.rule not in later and check.listener not in idle]

    def _change_of(self, new: GatedRoute) -> RouteChange:
        declared = new.manifest
        live = self._cluster.get(declared.api_kind, declared.name, declared.namespace)
        if live is None:
            self._cluster.create(declared, dry_run=True)  # A refusal comes now, and not after a copy has served.
            return RouteChange(new, None, None, differs=True)
        previous = live.annotations.get(_PREVIOUS)
        old = Manifest(declared.body | {"spec": json.loads(previous) if previous else live.spec})
        located = probes.located(old, self._listeners).model_copy(update={"ports": new.ports})
        return RouteChange(
            new, live, located, bool(previous) or route_drift.would_change(self._cluster, declared, live)
        )


def _as_patch(spec: Json, owner: str | None, notes: Json) -> Json:
    return {"metadata": {"labels": {CHANGING: owner}, "annotations": notes}, "spec": route_drift.replacing(spec)}
