"""Compares who may do what: which clients reach a host, what teams may do, grants, and which routes are admitted."""

import collections
import contextlib
import itertools
from collections.abc import Iterator

from ..kube import hostnames, selectors
from ..kube.fields import Malformed, mappings, section
from ..kube.kinds import REFERENCE_GRANT, ROLE_BINDING
from ..kube.objects import TEAM_LABEL
from ..plan.metrics import is_for_metrics
from ..routing import Verdicts, protection
from ..routing.protection import Protection
from ..rules.subject import Subject
from .changes import LOSES, Action, Change, Effects, Facts, Topic, differences

_RIGHT = Effects("is given", "is taken away", "changes hands")
_ADMISSION = Effects("admits routes", None, "admits other routes")


def compare_access(old: Verdicts, new: Verdicts) -> Iterator[Change]:
    """Yield the hosts whose protection changes."""
    if not any(next(protection.openings(side), None) for side in (old, new)):
        return
    before, after = _by_host(old), _by_host(new)
    for host in sorted(before.keys() | after.keys()):
        # Where a host has no rule of its own, those of a wildcard serve it.
        was, now = (hostnames.most_specific(side, host) or set() for side in (before, after))
        earlier, later = ("; or ".join(sorted(map(str, ways))) for ways in (was, now))
        if was and now and not _all_within(now, was):
            yield Change(Topic.ACCESS, Action.REMOVED, host, LOSES, earlier, later)
        elif was and now and not _all_within(was, now):
            yield Change(Topic.ACCESS, Action.ADDED, host, "gains protection", earlier, later)


def _by_host(verdicts: Verdicts) -> dict[str, set[Protection]]:
    found = collections.defaultdict(set)
    for opening in protection.openings(verdicts, always=True):
        found[opening.hostname].add(opening.protection)
    return dict(found)


def _all_within(inner: set[Protection], outer: set[Protection]) -> bool:
    """Tell whether `inner` is as closed as `outer`. It is not if the strictest of `outer` has no counterpart."""
    stays_closed = all(any(own.is_within(other) for own in inner) for other in outer)
    return stays_closed and all(any(own.is_within(other) for other in outer) for own in inner)


def compare_rights(old: Subject, new: Subject) -> Iterator[Change]:
    yield from differences(Topic.RIGHTS, _teams_rights(old), _teams_rights(new), _RIGHT)
    yield from differences(Topic.RIGHTS, _grants(old), _grants(new), _RIGHT._replace(changed="covers other kinds"))
    yield from differences(Topic.RIGHTS, _admission(old), _admission(new), _ADMISSION)


def _teams_rights(side: Subject) -> Facts:
    """Yield the teams' rights, from the contracts and the bindings, which the state holds too."""
    for terms in side.contracts:
        owner = f"team {terms.team}"
        yield from ((f"the namespace {namespace}", owner) for namespace in terms.namespaces)
        if terms.namespace_selector:
            yield f"each namespace with the label {selectors.as_text(terms.namespace_selector)}", owner
        for listener in terms.listeners:
            yield f"the host {listener.host} on {listener.namespace}/{listener.gateway}", owner
        for port in terms.ports:
            yield f"the port {port.port}/{port.protocol} on {port.namespace}/{port.gateway}", owner
        if terms.regex:
            yield f"the right of {owner} to use regular expressions", ""
        if terms.max_routes:
            yield f"the right of {owner} to no more than {terms.max_routes} routes", ""
    for binding in (bound for bound in side.of_kind(ROLE_BINDING) if bound.is_planned and TEAM_LABEL in bound.labels):
        team = f"team {binding.labels[TEAM_LABEL]}"
        act = f"read the proxy's counters for {team}" if is_for_metrics(binding) else f"change the routes of {team}"
        with contextlib.suppress(Malformed):
            for entry in mappings(binding.body, "subjects"):
                kind = str(entry.get("kind"))
                name = "/".join(str(entry[key]) for key in ("namespace", "name") if key in entry)
                who = f"{kind[:1].lower()}{kind[1:]} {name}"
                yield f"the right of {who} to {act}", ""


def _grants(side: Subject) -> Facts:
    """Return the rights that ReferenceGrants give, which include a stack's shares."""
    kinds = collections.defaultdict(set)
    for grant in side.of_kind(REFERENCE_GRANT):
        with contextlib.suppress(Malformed):
            spec = section(grant.body, "spec")
            for source, target in itertools.product(mappings(spec, "from"), mappings(spec, "to")):
                used = f"{target.get('kind')} {grant.namespace}/{target.get('name') or '*'}"
                kinds[f"the right of namespace {source.get('namespace')} to use {used}"].add(str(source.get("kind")))
    return ((right, ", ".join(sorted(names))) for right, names in kinds.items())


def _admission(side: Subject) -> Facts:
    """Yield what the listeners of plain files admit. Those of a stack admit what its teams' rights say."""
    for key, listener in side.verdicts.serving():
        if not listener.manifest.is_planned:
            subject = f"{listener.protocol} {listener.hostname}:{listener.port} on {key}"
            yield subject, f"{', '.join(listener.kinds)} of {listener.namespaces}"
