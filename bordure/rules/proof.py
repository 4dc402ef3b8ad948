"""Drops the findings that rest on a placeholder, and softens those about objects that were not built exactly."""

import dataclasses
from collections.abc import Iterable, Iterator

from ..findings import Code, Finding, Place, Severity
from ..routing.routes import Route
from .subject import Subject

_OF_HOSTNAMES = (Code.ROUTE_NO_COMMON_HOSTNAME, Code.ROUTE_HOSTNAME_NOT_SERVED, Code.ROUTE_SERVES_NOTHING)
_OF_ADDRESSES = (Code.ADDRESS_OUTSIDE_POOL, Code.ADDRESS_NOT_PINNED, Code.POOL_TOO_SMALL, Code.POOL_MISSES_GATEWAY)


def provable(subject: Subject, findings: Iterable[Finding]) -> Iterator[Finding]:
    unknowns, inexact = subject.files.unknowns, {manifest.key for manifest in subject.files.inexact}
    if not (unknowns.places or inexact):
        yield from findings
        return
    for finding in findings:
        if not _rests_on_placeholder(subject, finding):
            severity = Severity.WARNING if finding.object in inexact else finding.severity
            message, fix = unknowns.shown(finding.message), unknowns.shown(finding.fix)
            yield dataclasses.replace(finding, severity=severity, message=message, fix=fix)


def _rests_on_placeholder(subject: Subject, finding: Finding) -> bool:
    unknowns = subject.files.unknowns
    if finding.code in _OF_HOSTNAMES and isinstance(route := finding.subject, Route):
        # Names under one unknown domain can be compared, whatever it is.
        owners = (subject.verdicts.owners.get(parent.owner) for parent in route.parents if parent.owner)
        names = list(route.hostnames)
        for owner in filter(None, owners):
            names += (listener.hostname for listener in owner.listeners if listener.hostname != "*")
        return len({frozenset(unknowns.named_in(name)) for name in names}) > 1
    if finding.code is Code.VARIABLE_UNKNOWN:
        return False
    if finding.code in _OF_ADDRESSES and unknowns.hide_addresses:
        return True
    is_about_name = finding.code in (Code.ROUTE_NO_SUCH_PARENT, Code.ROUTE_NOT_ADMITTED, Code.BACKEND_PORT_MISSING)
    if is_about_name and _is_named_by_placeholder(subject, finding):
        return True
    return any(_is_at(finding.place, field) for field in unknowns.fields)


def _is_named_by_placeholder(subject: Subject, finding: Finding) -> bool:
    """Return whether a placeholder may be what breaks a reference, in the route or in its Gateway or Service."""
    unknowns = subject.files.unknowns
    wanted = "spec.ports[" if finding.code is Code.BACKEND_PORT_MISSING else "spec.listeners["
    at_target = (field.path or "" for field in unknowns.fields)
    ends = (".port", "].name")
    is_listed = any(path.startswith(wanted) and path.endswith(ends) and ".tls." not in path for path in at_target)
    is_renamed = any(map(unknowns.named_in, subject.verdicts.gateways))
    return is_listed or is_renamed or bool(unknowns.named_in(finding.message.partition(": ")[2]))


def _is_at(place: Place, field: Place) -> bool:
    """Return whether the place is that of the field, or of the entry that holds the field."""
    is_holder = (field.path or "").rpartition(".")[0] == place.path != "spec" and "listeners" not in (place.path or "")
    return place == field or (place.file == field.file and is_holder)
