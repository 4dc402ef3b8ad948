"""Finds fields that someone else added to the objects that decide who gets in.

A server-side apply leaves the fields of other writers, so `up` would pass and keep them, even with --refresh.
"""

import json
from collections.abc import Iterator
from typing import Any

from ...cluster.api import FIELD_MANAGER, ApiClient
from ...findings import Code, Finding, error, some_of
from ...kube import selectors
from ...kube.objects import Json, Manifest
from ...plan import metadata
from ...plan.model import Plan
from ..state import State

_GUARDED = ("Gateway", "ListenerSet", "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding")


def check(cluster: ApiClient, plan: Plan, state: State) -> Iterator[Finding]:
    """Report foreign fields on recorded objects. One being handed over keeps its listeners while routes move."""
    recorded = {(resource.type.rpartition(":")[2], resource.name) for resource in state.ours}
    planned = {made.identity: made for made in plan.objects if made.kind in _GUARDED}
    mark = selectors.as_text(metadata.stack_mark(plan.stack.name))
    for kind in dict.fromkeys(made.api_kind for made in planned.values() if (made.kind, made.key) in recorded):
        for live in cluster.list(kind, labels=mark, only_metadata=True):
            if (made := planned.get(live.identity)) and (made.kind, made.key) in recorded:
                yield from _of_object(made, live)


def _of_object(planned: Manifest, live: Manifest) -> Iterator[Finding]:
    for entry in live.metadata.get("managedFields") or ():
        written = (entry.get("fieldsV1") or {}).get("f:spec") or {}
        if entry.get("manager") != FIELD_MANAGER and (added := list(_added(written, planned.spec, "spec"))):
            message = f"{entry.get('manager')} added {some_of(added, 5)} to {planned}, and `up` would leave that there"
            fix = f"Once nothing needs it, remove it with `{planned.kubectl('edit')}`. Or declare it in the stack."
            if any("listeners[" in path for path in added):
                fix += " The stack takes over a listener that has the name that `bordure render` gives it."
            yield error(Code.DRIFT_CHANGED, message, fix, planned.place(), planned.key)


def _added(written: Json, planned: Any, path: str) -> Iterator[str]:
    """Yield the written paths that the plan lacks. In FieldsV1, `f:NAME` is a field and `k:{...}` a list item."""
    for step, beneath in written.items():
        if step.startswith("f:"):
            at, found = f"{path}.{step[2:]}", planned.get(step[2:])
        elif step.startswith("k:"):
            keys = json.loads(step[2:])
            at = f"{path}[{', '.join(map(str, keys.values()))}]"
            found = next((item for item in planned if keys.items() <= item.items()), None)
        else:
            continue
        if found is not None:
            yield from _added(beneath, found, at)
        elif step.startswith("f:") or "." in beneath:  # An item that they only edited goes with the stack's own.
            yield at
