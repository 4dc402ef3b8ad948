"""Finds, writes and puts back the edits of an app's objects other than routes."""

import contextlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..cluster import workloads
from ..cluster.api import FIELD_MANAGER, ApiClient, Refused, if_allowed
from ..cluster.snapshot import Snapshot
from ..findings import Code, FindingsError, error
from ..kube import kinds, managed_fields
from ..kube.objects import TRIAL_LABEL, Json, Manifest
from ..plan import metadata
from ..plan.metadata import CHANGING
from ..plan.steps import Edit
from . import edit_order
from .state import State

_UNPROVEN = "bordure/unproven"
"""The label of an object that a step has written and not yet proven. After a kill, the state has what came before."""
_INVALID = 422


class LiveObjects:
    """Compares apps' objects with the cluster. Only a Secret, or one that differs from the state, costs a request."""

    def __init__(self, cluster: ApiClient, last: State, owner: str) -> None:
        self._cluster, self._last, self._owner = cluster, last, owner
        self._snapshot = Snapshot(cluster)

    def edits(self, objects: Iterable[Manifest]) -> tuple[Edit, ...]:
        """Return the edits that the step has to make, and those that an earlier run made and did not record."""
        found = []
        for declared in objects:
            is_secret = declared.api_kind == kinds.SECRET
            differs = is_secret or edit_order.is_edited(declared, self._last)
            is_marked = any(live.name == declared.name for live in self._marked(declared))
            if not (is_marked or differs):
                continue
            recorded, written = self._last.recorded(declared), metadata.as_pulumi_writes(declared)
            if is_marked or self._would_change(written):
                readable = recorded.body if recorded and not is_secret else None
                found.append(Edit(body=written.body, recorded=readable, is_new=recorded is None))
        return tuple(found)

    def has_trial_left(self, objects: Iterable[Manifest], app: str) -> bool:
        marked = (live for declared in objects for live in self._marked(declared))
        return any(TRIAL_LABEL in live.labels and live.labels.get(metadata.APP_LABEL) == app for live in marked)

    def _marked(self, like: Manifest) -> list[Manifest]:
        labels = f"{CHANGING}={self._owner}"
        return self._snapshot.all(like.api_kind, like.namespace, labels=labels, only_metadata=True)

    def _would_change(self, written: Manifest) -> bool:
        live = self._cluster.get(written.api_kind, written.name, written.namespace)
        if live and written.api_kind == kinds.SECRET:
            # A value that someone else has filled in is no edit of the stack's.
            own = managed_fields.applied_by(FIELD_MANAGER, live).body.get("data") or {}
            foreign = (live.body.get("data") or {}).keys() - own.keys()
            return own != {key: value for key, value in written.body["data"].items() if key not in foreign}
        with contextlib.suppress(Refused):
            return live is None or self._cluster.apply(written, dry_run=True).content != live.content
        return True


class Prepared(NamedTuple):
    """An edit that the API server would accept."""

    edit: Edit
    live: Manifest | None
    after: Manifest
    """The object as it will be, with its defaults."""

    @property
    def previous(self) -> Manifest | None:
        """Return what puts the edit back when it is applied, if that is known."""
        if self.live and _UNPROVEN not in self.live.labels:
            return managed_fields.applied_by(FIELD_MANAGER, self.live, self.after)
        return Manifest(self.edit.recorded) if self.live and self.edit.recorded else None


class Edits:
    """The edits of one app in one run."""

    def __init__(self, cluster: ApiClient, owner: str, edits: Sequence[Edit]) -> None:
        self._cluster, self._owner = cluster, owner
        self.all = list(filter(None, map(self._prepared, edits)))
        self.written = [entry for entry in self.all if entry.live and _UNPROVEN in entry.live.labels]

    def write(self, chosen: Iterable[Prepared]) -> None:
        for entry in _config_first(chosen):
            if entry not in self.written:
                self.written.append(entry)
            self._apply(entry.edit.body, {CHANGING: self._owner, _UNPROVEN: "true"})

    def keep(self) -> None:
        """Mark the edits as proven. Pulumi's own write of one that differs from the state removes the last label."""
        for edit in (entry.edit for entry in self.written):
            is_unrecorded = edit.recorded and Manifest(edit.recorded).content != Manifest(edit.body).content
            self._apply(edit.body, {CHANGING: self._owner} if is_unrecorded else {})

    def put_back(self) -> list[Manifest]:
        """Apply what was there before, and return the objects as they are now."""
        previous = filter(None, (entry.previous for entry in _config_first(self.written)))
        return [self._cluster.apply(manifest) for manifest in previous]

    def _apply(self, body: Json, labels: dict[str, str]) -> None:
        marked = body["metadata"] | {"labels": Manifest(body).labels | labels}
        self._cluster.apply(Manifest(body | {"metadata": marked}))

    def _prepared(self, edit: Edit) -> Prepared | None:
        """Return None for an edit that Pulumi can make only by replacing the object, which it does after the step."""
        declared = Manifest(edit.body)
        live = self._cluster.get(declared.api_kind, declared.name, declared.namespace)
        try:
            return Prepared(edit, live, self._cluster.apply(declared, dry_run=True))
        except Refused as refusal:
            if refusal.status != _INVALID:
                raise
            if declared.api_kind not in (kinds.DEPLOYMENT, kinds.SERVICE):
                return None
            message = f"the {declared} cannot be changed so: {refusal.reason}"
            fix = (
                "Correct it. To change a field that is immutable, also give it a new name, so that the old one serves."
            )
            raise FindingsError(error(Code.EDIT_IMPOSSIBLE, message, fix, subject=declared)) from None


def free_stuck_pods(cluster: ApiClient, workload: Manifest) -> None:
    """Delete a StatefulSet's unready pods of another template, for which its controller would wait for ever."""
    if workload.api_kind == kinds.STATEFUL_SET and workload.is_current(workload.status):
        for pod in if_allowed(lambda: workloads.unready_pods(cluster, workload)) or ():
            if pod.labels.get("controller-revision-hash") != workload.status["updateRevision"]:
                cluster.delete(pod)


def _config_first(edits: Iterable[Prepared]) -> list[Prepared]:
    return sorted(edits, key=lambda entry: entry.after.api_kind in kinds.ROLLING)
