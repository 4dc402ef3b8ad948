"""Records which stack makes which part of a cluster's edge, before the first write.

Labels tell whose an object is only once it exists, and only by the stack's name. So each stack enters its parts into
one ConfigMap, under a key that only its state has. Stacks with different parts can share a cluster.
"""

import json
import shlex
from collections.abc import Iterator, Mapping

from ..cluster.api import ApiClient, Refused
from ..findings import Code, Finding, FindingsError, Place, error, some_of
from ..kube import kinds, objects
from ..kube.objects import Json, Manifest
from ..plan import metadata
from ..plan.model import Plan
from ..plan.parts import Part, parts_of
from .state import CLAIMS, COMMAND, IDENTITY, State

NAMESPACE = "kube-system"


def holder_of(state: State) -> str | None:
    """Return the key of the stack's claim: a digest of its first step's random id, which moves with the state."""
    identity = state.find(COMMAND, IDENTITY)
    return metadata.digest(identity.body.get("id")) if identity else None


def check(cluster: ApiClient, plan: Plan, state: State, *, only_releases: bool = False) -> Iterator[Finding]:
    entries = _entries(cluster.get(kinds.CONFIG_MAP, CLAIMS, NAMESPACE))
    parts = [part for part in parts_of(plan) if not (only_releases and part.manifest)]
    return _conflicts(cluster, plan, parts, entries, holder_of(state))


def is_entered(cluster: ApiClient, state: State) -> bool:
    return holder_of(state) in _entries(cluster.get(kinds.CONFIG_MAP, CLAIMS, NAMESPACE))


def take(cluster: ApiClient, plan: Plan, holder: str, project: str, section: tuple[str, ...] = ()) -> None:
    """Claim the plan's parts, or raise without writing. With a `section`, add only that section's parts."""
    parts = parts_of(plan, section)
    while True:
        live = cluster.get(kinds.CONFIG_MAP, CLAIMS, NAMESPACE)
        entries = _entries(live)
        if conflicts := list(_conflicts(cluster, plan, parts, entries, holder)):
            raise FindingsError(*conflicts)
        kept = entries[holder]["parts"] if section and holder in entries else ()
        names = sorted({*kept, *(part.name for part in parts)})
        entry = {"project": project, "stack": plan.stack.name, "parts": names}
        if entry == entries.get(holder) or _write(cluster, live, {holder: json.dumps(entry)}):
            return


def _write(cluster: ApiClient, seen: Manifest | None, data: dict[str, str]) -> bool:
    """Write the claims. Return False if another stack has written them since `seen` was read."""
    try:
        if seen is None:
            cluster.create(objects.make(kinds.CONFIG_MAP, f"{NAMESPACE}/{CLAIMS}", data=data))
            return True
        changes = {"metadata": {"resourceVersion": seen.metadata["resourceVersion"]}, "data": data}
        return cluster.patch(seen, changes) is not seen
    except Refused as refusal:
        if refusal.status != 409:
            raise
        return False


def _entries(live: Manifest | None) -> dict[str, Json]:
    entries = {}
    for holder, text in ((live and live.body.get("data")) or {}).items():
        try:
            entry = json.loads(text)
            entries[holder] = {"project": entry["project"], "stack": entry["stack"], "parts": list(entry["parts"])}
        except (ValueError, KeyError, TypeError):
            message = f"the entry {holder} of the ConfigMap {NAMESPACE}/{CLAIMS} is no claim that bordure can read"
            raise FindingsError(error(Code.CLUSTER_CLAIMED, message, f"Run `{_removal(holder)}`.", Place())) from None
    return entries


def _conflicts(
    cluster: ApiClient, plan: Plan, parts: list[Part], entries: Mapping[str, Json], holder: str | None
) -> Iterator[Finding]:
    own = entries[holder]["parts"] if holder and holder in entries else ()
    for other, entry in entries.items():
        both = [part for part in parts if part.name in entry["parts"] and part.name not in own]
        is_namesake = entry["stack"] == plan.stack.name
        if taken := [part for part in both if is_namesake or not _is_handed_over(cluster, plan, part)]:
            message = (
                f"{'another' if is_namesake else 'the'} stack {entry['stack']}, of the project {entry['project']}, "
                f"has claimed {some_of([part.name for part in taken], 4)}"
            )
            fix = (
                "Leave them to it, or destroy it first. "
                f"If its state is lost, or it no longer makes them, run `{_removal(other)}`."
            )
            yield error(Code.CLUSTER_CLAIMED, message, fix, plan.stack.place(*taken[0].section))


def _is_handed_over(cluster: ApiClient, plan: Plan, part: Part) -> bool:
    if part.manifest is None:
        return part.is_adopted
    live = cluster.get(part.manifest.api_kind, part.manifest.name, part.manifest.namespace)
    return live is not None and plan.owns(live)


def _removal(holder: str) -> str:
    changes = json.dumps({"data": {holder: None}})
    return shlex.join(["kubectl", "patch", "configmap", CLAIMS, "-n", NAMESPACE, "--type=merge", "-p", changes])
