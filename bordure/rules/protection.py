"""Finds ways around a login or an allow-list, and routes without the platform's HSTS."""

import collections
import dataclasses
import itertools
from collections.abc import Iterator, Sequence

from ..findings import Code, Finding, error, warning
from ..kube import hostnames
from ..routing import headers, protection
from ..routing.protection import Opening
from ..routing.routes import Route
from .subject import Subject


def check(subject: Subject) -> Iterator[Finding]:
    yield from _bypasses(list(protection.openings(subject.verdicts)))
    yield from _failing_open(subject)
    yield from _without_hsts(subject)


def _bypasses(openings: Sequence[Opening]) -> Iterator[Finding]:
    closed: dict[str, dict[object, Opening]] = collections.defaultdict(dict)
    for opening in (opening for opening in openings if opening.protection):
        closed[opening.hostname].setdefault((opening.placement.route, opening.protection), opening)
    reported: set[object] = set()
    for other in openings:
        above = (closed.get(name, {}).values() for name in hostnames.covering(other.hostname))
        for guarded in itertools.chain(*above):
            if (other.rule, guarded.placement.route) not in reported and _goes_around(other, guarded):
                reported.add((other.rule, guarded.placement.route))
                yield _bypass(other, guarded)


def _goes_around(other: Opening, guarded: Opening) -> bool:
    """Tell whether `other` bypasses `guarded`. A name with its own listener is not part of the wildcard above it."""
    listener, above = other.placement.listener, guarded.placement.listener
    is_same_host = other.hostname == guarded.hostname or listener.hostname == above.hostname
    reached = {f"{to.key}:{to.port}" for to in other.rule.shares}
    behind = {f"{to.key}:{to.port}" for to in guarded.rule.shares}
    # An app that is its own auth Service serves more there than the login's pages.
    is_login_page = reached == {guarded.protection.auth} and reached.isdisjoint(behind)
    is_marked, wall = _is_marked(guarded.placement.route), guarded.protection
    if guarded.of_listener is not None and (is_marked or listener is above):
        wall = guarded.of_listener
    if not is_same_host or other.protection.is_within(wall) or is_login_page:
        return False
    return is_marked or not reached.isdisjoint(behind)


def _is_marked(route: Route) -> bool:
    return protection.MARK in route.manifest.annotations


def _bypass(other: Opening, guarded: Opening) -> Finding:
    route, closed = other.placement.route, guarded.placement.route
    message = (
        f"{closed} keeps {guarded.hostname} for {guarded.protection}, and rule {other.rule.index} of {route} "
        f"opens {other.hostname} to {other.protection}"
    )
    fix = "Give both the same protection, or a host each."
    if guarded.of_listener is None:
        fix += " Paths are no wall: //admin goes past a rule for /admin."
    report = error if _is_marked(closed) else warning
    return report(Code.PROTECTION_BYPASSED, message, fix, route.place(other.rule), route)


def _failing_open(subject: Subject) -> Iterator[Finding]:
    for route in subject.verdicts.routes_of(lambda controller: controller.login_fails_open):
        if rule := next((rule for rule in route.rules if rule.has_auth), None):
            from ..plan.access import fails_open  # It brings pydantic, for which plain files should not wait.

            yield dataclasses.replace(fails_open(subject.cilium, route.place(rule, "filters")), subject=route)


def _without_hsts(subject: Subject) -> Iterator[Finding]:
    """Report routes without HSTS. Only a route can send it, so a team that ships its own must write the filter."""
    wanted: dict[str, str] = {}
    for terms in subject.contracts:
        wanted |= dict.fromkeys(terms.namespaces, terms.hsts) if terms.hsts else {}
    placements = itertools.chain(*subject.verdicts.placements.values()) if wanted else ()
    for route in dict.fromkeys(placed.route for placed in placements if placed.listener.protocol == "HTTPS"):
        for rule in route.rules if route.namespace in wanted and route.kind == "HTTPRoute" else ():
            if rule.backends and not headers.has_hsts(rule):
                message = f"the platform asks for HSTS, and rule {rule.index} of {route} does not send it"
                fix = f"Add a ResponseHeaderModifier that sets {headers.HSTS} to: {wanted[route.namespace]}"
                yield warning(Code.HSTS_MISSING, message, fix, route.place(rule), route)
                break
