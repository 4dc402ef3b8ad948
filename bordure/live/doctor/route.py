"""The links from the route to the pods."""

import dataclasses
from collections.abc import Iterator

from ...findings import Finding, Severity, error, has_errors
from ...hostnames import is_wildcard
from ...objects import Json, Manifest
from ...routing.routes import Reference, Route
from ...routing.selectors import selects
from .. import backends, kinds
from ..route_status import parent_identity
from ..traffic.edge import Edge
from ..traffic.gathering import is_live
from . import ruled
from .targets import Target, Unseen

_NO_GRANT = "backend-not-granted"


def route(edge: Edge, target: Target) -> Iterator[Finding]:
    if isinstance(absent := target.absent, Manifest):
        fix = "Apply it; for a stack's, run `pulumi up --refresh`."
        yield error("route-missing", f"{absent} is not in the cluster", fix, absent.place(), absent.key)
        return
    findings = [finding for each in target.routes for finding in _attachment(edge, target, each)]
    yield from findings
    for other in target.bystanders:
        yield from (dataclasses.replace(each, severity=Severity.WARNING) for each in _attachment(edge, target, other))
    if not all(is_live(each.manifest) for each in target.routes):
        raise Unseen
    if not has_errors(findings) and (target.rule is None if target.is_url else not target.routes):
        yield from _no_route(edge, target)


def grant(edge: Edge, target: Target) -> Iterator[Finding]:
    yield from (finding for finding in _backend_findings(edge, target) if finding.code == _NO_GRANT)
    foreign = [(source, to) for source, to in references(target) if to.namespace != source.namespace]
    if unseen := [source for source, to in foreign if not edge.snapshot.sees(kinds.REFERENCE_GRANT, to.namespace)]:
        fix = "Ask the Service's owner for a ReferenceGrant; in a stack, for `shares`."
        yield from _unresolved(unseen, "RefNotPermitted", _NO_GRANT, fix)
        raise Unseen


def service(edge: Edge, target: Target) -> Iterator[Finding]:
    yield from (finding for finding in _backend_findings(edge, target) if finding.code != _NO_GRANT)
    if unseen := [source for source, to in references(target) if not edge.snapshot.sees(kinds.SERVICE, to.namespace)]:
        yield from _unresolved(
            unseen, "BackendNotFound", "backend-missing", "Deploy that Service, or correct its name."
        )
        raise Unseen


def endpoints(edge: Edge, target: Target) -> Iterator[Finding]:
    is_whole = True
    for _, reference in references(target):
        found, pieces = service_of(edge, reference), edge.slices.get(reference.key, ())
        is_seen = edge.snapshot.sees(kinds.ENDPOINT_SLICE, reference.namespace)
        if found is None or not is_seen or found.spec.get("type") == "ExternalName":
            is_whole = False
        else:
            port = next((port for port in found.spec.get("ports") or () if port["port"] == reference.port), None)
            if port and not backends.has_ready_endpoint(pieces, port):
                yield _why_no_endpoint(edge, found, port)
    if not is_whole:
        raise Unseen


def references(target: Target) -> Iterator[tuple[Route, Reference]]:
    """The Services that get a share of the target's requests."""
    for source, rule in target.rules():
        yield from ((source, to) for to in rule.backends if to.weight and (to.group, to.kind) == ("", "Service"))


def service_of(edge: Edge, reference: Reference) -> Manifest | None:
    return edge.running.verdicts.inventory.declared("", "Service").get(reference.key)


def pods_of(edge: Edge, found: Manifest) -> list[Manifest]:
    selector = found.spec.get("selector")
    pods = edge.snapshot.all(kinds.POD, found.namespace) if selector else []
    return [pod for pod in pods if selects({"matchLabels": selector}, kinds.labels(pod.body))]


def _attachment(edge: Edge, target: Target, source: Route) -> list[Finding]:
    """The controller's own word counts only where the rules find nothing."""
    findings = [each for each in ruled.about_route(edge, source) if not ruled.is_about_backend(each)]
    if target.gateway and not is_live(target.gateway.manifest) and not (edge.team or edge.plan):
        findings = [each for each in findings if each.code == ruled.STALL]  # Only some listeners are known.
    return findings if has_errors(findings) else [*findings, *_status(edge, target, source)]


def _status(edge: Edge, target: Target, source: Route) -> Iterator[Finding]:
    manifest = source.manifest
    statuses = {parent_identity(entry["parentRef"], source.namespace): entry for entry in _parent_statuses(source)}
    for parent in source.parents if is_live(manifest) else ():
        owner = edge.running.verdicts.owners.get(parent.owner) if parent.owner else None
        if not parent.owner or (owner and target.gateway and owner.gateway_key != target.gateway.manifest.key):
            continue
        accepted = kinds.condition(statuses.get(parent), "Accepted")
        if accepted.get("observedGeneration") != manifest.body["metadata"]["generation"]:
            message = f"the controller of {parent.kind} {parent.key} has not judged this generation of {source}"
            yield error("route-not-judged", message, "If that lasts, see the controller's log.", object=source.key)
        elif accepted["status"] == "False":
            message = f"{parent.kind} {parent.key} rejects {source}: {accepted['reason']}, {accepted['message']}"
            yield error("route-rejected", message, "Mend what the message names.", object=source.key)


def _parent_statuses(source: Route) -> list[Json]:
    return source.manifest.body.get("status", {}).get("parents") or []


def _unresolved(sources: list[Route], reason: str, code: str, fix: str) -> Iterator[Finding]:
    for source in dict.fromkeys(sources):
        for status in _parent_statuses(source):
            if (resolved := kinds.condition(status, "ResolvedRefs")).get("reason") == reason:
                yield error(code, f"{source}: {resolved['message']}", fix, object=source.key)


def _no_route(edge: Edge, target: Target) -> Iterator[Finding]:
    if target.listener is None or not edge.sees_routes:
        raise Unseen
    if not target.is_url and is_wildcard(target.hostname):
        return
    if target.routes:
        message = f"no rule of {', '.join(map(str, target.routes))} matches {target.request.method} {target.url}"
        fix = "Add a rule for it. `bordure explain` with this URL shows why each one misses."
    else:
        message, fix = f"no route serves {target.hostname}", f"Attach one to {target.listener}."
    # A host that its team has not yet used is no fault, unless someone asks for it.
    yield Finding(
        "no-route", Severity.ERROR if target.is_url else Severity.WARNING, message, fix, object=target.hostname
    )


def _backend_findings(edge: Edge, target: Target) -> Iterator[Finding]:
    for source in target.routes:
        yield from filter(ruled.is_about_backend, ruled.about_route(edge, source, target.rule))


def _why_no_endpoint(edge: Edge, found: Manifest, port: Json) -> Finding:
    selector, pods = kinds.selector(found.spec.get("selector") or {}), pods_of(edge, found)
    if selector and not pods and edge.snapshot.sees(kinds.POD, found.namespace):
        fix = "Start its pods, or correct the Service's selector."
        return error("service-selects-no-pod", f"no pod has the labels {selector} of {found}", fix, object=found.key)
    ready = [pod for pod in pods if kinds.holds(pod.body, "Ready")]
    if ready and isinstance(name := port.get("targetPort"), str):
        ports = (each for container in ready[0].spec["containers"] for each in container.get("ports") or ())
        if name not in (each.get("name") for each in ports):
            message = f"{found} has the targetPort {name}, and {ready[0]} has no port of that name"
            return error("target-port-missing", message, "Name a port of the container.", object=found.key)
    see = f"pods -l '{selector}'" if selector else f"endpointslices -l {kinds.SERVICE_LABEL}={found.name}"
    message = f"no endpoint of {found} is ready on its port {port['port']}"
    return error("no-ready-backend", message, f"See `kubectl describe {see} -n {found.namespace}`.", object=found.key)
