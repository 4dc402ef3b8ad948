"""What a change to the input does to traffic."""

import dataclasses
from collections.abc import Iterator

from ..controllers.traits import Controller
from ..findings import has_errors, some_of
from ..kube import kinds
from ..kube.objects import GATEWAY_GROUP, Json, Manifest
from ..kube.route_kinds import ROUTE_KINDS
from ..plan import metadata
from ..routing import assumed
from ..rules.subject import Subject
from . import policies
from .certificates import compare_certificates
from .changes import LOSES, Action, Change, Difference, Topic
from .platform import SETTINGS, compare_platform
from .rights import compare_access, compare_rights
from .routes import compare_routes
from .services import compare_services
from .traffic import Side, compare_traffic

__all__ = ["Action", "Change", "Difference", "Topic", "compare"]

_COMPARED = {
    *((kind.group, kind.kind) for kind in (*SETTINGS, *policies.KINDS, kinds.SERVICE)),
    *((kind.group, kind.kind) for kind in (kinds.CERTIFICATE, kinds.ISSUER, kinds.CLUSTER_ISSUER)),
    *((GATEWAY_GROUP, kind) for kind in (*ROUTE_KINDS, "Gateway", "ListenerSet", "ReferenceGrant")),
}


def compare(old: Subject, new: Subject) -> Difference:
    has_gateways = any(side.verdicts.gateways or side.plan for side in (old, new))
    # A Gateway that is not in the input keeps its controller when the first policy comes or the last one goes.
    controller = (old if old.verdicts.assumed.has_policies else new).verdicts.assumed
    before, after = (_side(side, has_gateways, controller) for side in (old, new))
    traffic = compare_traffic(before, after, real_listeners=has_gateways)
    by_host = list(compare_access(before.verdicts, after.verdicts))
    opened = {change.subject for change in by_host if change.action is Action.REMOVED}
    changes = [
        *by_host,
        *(each for each in traffic.changes if each.topic is not Topic.ACCESS or each.details["host"] not in opened),
        *policies.compare_policies(old, new),
        *compare_services(old, new),
        *compare_routes(old.verdicts, new.verdicts, traffic.shown_rules),
        *compare_rights(old, new),
        *compare_certificates(old, new),
        *compare_platform(old, new),
    ]
    notes = [*traffic.notes, *_caveats(old, new)]
    if not has_gateways and any(side.verdicts.lone_routes for side in (old, new)):
        notes.append(assumed.ASSUMPTION)
    changes.sort(key=lambda change: (list(Topic).index(change.topic), change.effect != LOSES))
    return Difference(changes, notes, is_partial=bool(old.files.unrendered or new.files.unrendered))


def _side(side: Subject, has_gateways: bool, controller: Controller) -> Side:
    if has_gateways:
        return Side(side.verdicts, side.teams)
    alone = dataclasses.replace(side.verdicts, assumed=controller)
    return Side(assumed.judge_lone_routes(side.objects, alone, side.cilium), side.teams)


def _caveats(old: Subject, new: Subject) -> Iterator[str]:
    if old.plan and has_errors(old.plan.findings):
        yield "The old stack has errors, so it may never have been applied. Its faulty parts count as absent."
    before, after = _uncompared(old), _uncompared(new)
    if names := sorted(name for name in before.keys() | after.keys() if before.get(name) != after.get(name)):
        yield f"These objects differ too, with an effect that was not judged: {some_of(names, 10)}."


def _uncompared(side: Subject) -> dict[str, Json]:
    """Return the user's own objects of the kinds that are not compared, without their metadata."""
    return {
        str(manifest): {key: value for key, value in manifest.body.items() if key != "metadata"}
        for manifest in side.objects
        if (manifest.group, manifest.kind) not in _COMPARED and not _is_derived(manifest)
    }


def _is_derived(manifest: Manifest) -> bool:
    """Tell whether a stack makes the object from its config, whose changes the other topics show."""
    return manifest.is_planned or (manifest.kind == "Namespace" and metadata.STACK_LABEL in manifest.labels)
