"""What a change to the input does to traffic."""

from collections.abc import Iterator

from ..findings import has_errors, some_of
from ..kube import kinds
from ..kube.objects import GATEWAY_GROUP, Json, Manifest
from ..kube.route_kinds import ROUTE_KINDS
from ..plan import metadata
from ..routing import assumed
from ..rules.subject import Subject
from .certificates import compare_certificates
from .changes import Action, Change, Difference, Topic
from .platform import SETTINGS, compare_platform
from .rights import compare_access, compare_rights
from .routes import compare_routes
from .services import compare_services
from .traffic import Side, compare_traffic

__all__ = ["Action", "Change", "Difference", "Topic", "compare"]

_COMPARED = {
    *((kind.group, kind.kind) for kind in (*SETTINGS, kinds.SERVICE)),
    *((kind.group, kind.kind) for kind in (kinds.CERTIFICATE, kinds.ISSUER, kinds.CLUSTER_ISSUER)),
    *((GATEWAY_GROUP, kind) for kind in (*ROUTE_KINDS, "Gateway", "ListenerSet", "ReferenceGrant")),
}


def compare(old: Subject, new: Subject) -> Difference:
    has_gateways = any(side.verdicts.gateways or side.plan for side in (old, new))
    before, after = _side(old, has_gateways), _side(new, has_gateways)
    traffic = compare_traffic(before, after, real_listeners=has_gateways)
    changes = [
        *compare_access(before.verdicts, after.verdicts),
        *traffic.changes,
        *compare_services(old, new),
        *compare_routes(old.verdicts, new.verdicts, traffic.shown_rules),
        *compare_rights(old, new),
        *compare_certificates(old, new),
        *compare_platform(old, new),
    ]
    notes = [*traffic.notes, *_caveats(old, new)]
    if not has_gateways and any(side.verdicts.lone_routes for side in (old, new)):
        notes.append(assumed.ASSUMPTION)
    return Difference(sorted(changes, key=lambda change: list(Topic).index(change.topic)), notes)


def _side(side: Subject, has_gateways: bool) -> Side:
    verdicts = side.verdicts if has_gateways else assumed.judge_lone_routes(side.objects, side.verdicts, side.cilium)
    return Side(verdicts, side.teams)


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
