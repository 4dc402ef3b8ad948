"""Checks the links of a diagnosis from the route to the pods."""

import dataclasses
import itertools
from collections.abc import Iterator

from ..cluster.edge import LiveEdge
from ..findings import Code, Finding, Severity, error, has_errors, warning
from ..kube import kinds
from ..kube.hostnames import is_wildcard
from ..kube.objects import Manifest
from ..plan.metadata import STAGE
from ..routing.routes import Reference, Route, RouteRule
from . import backends, route_status, rule_findings
from .targets import NotVisible, Target


def route(edge: LiveEdge, target: Target) -> Iterator[Finding]:
    if isinstance(absent := target.absent, Manifest):
        fix = "Apply it; for a stack's, run `pulumi up --refresh`."
        yield error(Code.ROUTE_MISSING, f"{absent} is not in the cluster", fix, absent.place(), absent.key)
        return
    findings = [finding for source in target.routes for finding in _attachment(edge, target, source)]
    yield from findings
    for source in target.routes:
        if stage := source.manifest.annotations.get(STAGE):
            message = f"{source} is in the middle of a change, and users get {stage}"
            fix = "If no `up` is running, run one: with this config it goes on, and with the old config it goes back."
            yield warning(Code.CHANGE_UNFINISHED, message, fix, subject=source)
    for other in target.bystanders:
        yield from (dataclasses.replace(found, severity=Severity.WARNING) for found in _attachment(edge, target, other))
    if not all(source.manifest.uid for source in target.routes):
        raise NotVisible
    if not has_errors(findings) and (target.rule is None if target.is_url else not target.routes):
        yield from _no_route(edge, target)


def grant(edge: LiveEdge, target: Target) -> Iterator[Finding]:
    yield from (finding for finding in _backend_findings(edge, target) if finding.code == Code.BACKEND_NOT_GRANTED)
    foreign = [(source, to) for source, to in references(target) if to.namespace != source.namespace]
    if unseen := [source for source, to in foreign if not edge.snapshot.sees(kinds.REFERENCE_GRANT, to.namespace)]:
        fix = "Ask the Service's owner for a ReferenceGrant; in a stack, for `shares`."
        yield from _unresolved(unseen, "RefNotPermitted", Code.BACKEND_NOT_GRANTED, fix)
        raise NotVisible


def service(edge: LiveEdge, target: Target) -> Iterator[Finding]:
    yield from (finding for finding in _backend_findings(edge, target) if finding.code != Code.BACKEND_NOT_GRANTED)
    if unseen := [source for source, to in references(target) if not edge.snapshot.sees(kinds.SERVICE, to.namespace)]:
        yield from _unresolved(
            unseen, "BackendNotFound", Code.BACKEND_MISSING, "Deploy that Service, or correct its name."
        )
        raise NotVisible


def endpoints(edge: LiveEdge, target: Target) -> Iterator[Finding]:
    is_whole = True
    for _, reference in references(target):
        found = service_of(edge, reference)
        if found is None or found.spec.get("type") == "ExternalName":
            is_whole = False
        elif port := backends.port_of(found, reference.port):
            yield from itertools.islice(backends.endpoint_problems(edge.snapshot, found, port), 1)
            is_whole &= edge.snapshot.sees(kinds.ENDPOINT_SLICE, found.namespace)
    if not is_whole:
        raise NotVisible


def references(target: Target) -> Iterator[tuple[Route, Reference]]:
    """Yield each Service that gets a share of the target's requests or authorises them, with its route."""
    for source, rule in target.rules():
        yield from ((source, to) for to in (*rule.shares, *filter(None, [rule.auth])))


def service_of(edge: LiveEdge, reference: Reference) -> Manifest | None:
    return edge.running.verdicts.inventory.declared("", "Service").get(reference.key)


def _attachment(edge: LiveEdge, target: Target, source: Route) -> list[Finding]:
    """Return why the route does not attach. Its status is consulted only if the rules find no error."""
    findings = rule_findings.about(edge, source)
    if target.gateway and not target.gateway.manifest.uid and not (edge.team or edge.plan):
        # Only some listeners are known.
        findings = [finding for finding in findings if finding.code == Code.ROUTE_STALLS_GATEWAY]
    return findings if has_errors(findings) else [*findings, *_status(edge, target, source)]


def _status(edge: LiveEdge, target: Target, source: Route) -> Iterator[Finding]:
    for parent in source.parents if source.manifest.uid else ():
        owner = edge.running.verdicts.owners.get(parent.owner) if parent.owner else None
        if parent.owner and not (owner and target.gateway and owner.gateway_key != target.gateway.manifest.key):
            yield from filter(None, [route_status.refusal(source, parent)])


def _unresolved(sources: list[Route], reason: str, code: Code, fix: str) -> Iterator[Finding]:
    for source in dict.fromkeys(sources):
        messages = (message for found, message in route_status.unresolved(source) if found == reason)
        yield from (error(code, f"{source}: {message}", fix, subject=source) for message in messages)


def _no_route(edge: LiveEdge, target: Target) -> Iterator[Finding]:
    if target.listener is None or not edge.sees_routes:
        raise NotVisible
    if not target.is_url and is_wildcard(target.hostname):
        return
    if target.routes:
        message = f"no rule of {', '.join(map(str, target.routes))} matches {target.request.method} {target.url}"
        fix = "Add a rule for it. `bordure explain` with this URL shows why each one misses."
    else:
        message, fix = f"no route serves {target.hostname}", f"Attach one to {target.listener}."
    # A host that its team has not yet used is no fault, unless someone asks for it.
    yield (error if target.is_url else warning)(Code.NO_ROUTE, message, fix, subject=target.hostname)


def _backend_findings(edge: LiveEdge, target: Target) -> Iterator[Finding]:
    for source in target.routes:
        for rule in [target.rule] if target.rule else source.rules:
            yield from rule_findings.about(edge, RouteRule(source, rule))
