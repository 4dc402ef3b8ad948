"""Finds backends that a route cannot use."""

import collections
import contextlib
import itertools
from collections.abc import Iterator, Sequence

from ..controllers.traits import Controller
from ..findings import Code, Finding, error, nearest, warning
from ..kube import kinds
from ..kube.fields import Malformed, at, items_at, mapping_at
from ..kube.objects import TEAM_LABEL, Json, Manifest
from ..kube.route_kinds import HTTP_KINDS
from ..routing.inventory import SERVICE, Fault, Inventory
from ..routing.routes import Reference, Route, RouteRule, Rule, read_route
from .subject import Subject

_H2C = "kubernetes.io/h2c"


def check(subject: Subject) -> Iterator[Finding]:
    verdicts = subject.verdicts
    if not verdicts.inventory.complete:
        faulty = {to.key for to in itertools.chain(*verdicts.backend_faults.values())}
        yield from (finding for to, finding in left_to_the_cluster(subject.objects) if to.key not in faulty)
    only_services = set(verdicts.routes_of(lambda controller: not controller.has_extensions))
    needing_h2c = set(verdicts.routes_of(lambda controller: controller.needs_h2c_declared))
    only_endpoints = verdicts.controllers(lambda controller: not controller.resolves_external_names)
    for route, faults in verdicts.backend_faults.items():
        for rule, reference in route.references():
            if rule.is_gate_rule:
                continue
            fault = faults.get(reference)
            if fault and (fault is not Fault.WRONG_KIND or route in only_services):
                yield _unusable(route, rule, reference, fault, verdicts.inventory)
            if not fault and route in needing_h2c:
                yield from _without_h2c(route, rule, reference, verdicts.inventory)
            if not fault and route in only_endpoints:
                yield from _external_name(route, rule, reference, verdicts.inventory, only_endpoints[route])
    yield from _in_clear(subject)
    if not verdicts.inventory.complete:
        yield from _mistyped(subject)


def left_to_the_cluster(objects: Sequence[Manifest]) -> Iterator[tuple[Reference, Finding]]:
    """Yield each backend, perhaps a typo, that is not among the Services which the stack holds in its namespace."""
    own = [manifest for manifest in objects if TEAM_LABEL in manifest.labels]
    services = {manifest.key for manifest in objects if manifest.api_kind == kinds.SERVICE}
    namespaces = {made.namespace for made in own if made.api_kind == kinds.SERVICE and not made.is_planned}
    for manifest in (manifest for manifest in own if manifest.is_route and namespaces):
        with contextlib.suppress(Malformed):
            for rule, to in (route := read_route(manifest)).references():
                is_absent = to.kind == "Service" and to.namespace in namespaces and to.key not in services
                if is_absent and not rule.is_gate_rule:
                    message = f"{route}: Service {to.key} is not in the apps' manifests"
                    fix = "Correct the name, or add the Service. If the team deploys it itself, `up` finds it."
                    place = route.place(rule, *to.at)
                    yield to, warning(Code.BACKEND_MISSING, message, fix, place, RouteRule(route, rule))


def _mistyped(subject: Subject) -> Iterator[Finding]:
    """Warn of Services that are assumed to exist, although the input has one of almost that name."""
    services, names = subject.verdicts.inventory.declared(*SERVICE), collections.defaultdict(list)
    for service in services.values():
        if not service.is_planned and TEAM_LABEL not in service.labels:
            names[service.namespace].append(service.name)
    for route, faults in subject.verdicts.backend_faults.items() if names else ():
        for rule, to in route.references():
            is_assumed = to.key not in services and to not in faults and to.namespace not in subject.files.unrendered
            if is_assumed and (near := nearest(to.name, names[to.namespace][:200], cutoff=0.85)):
                message = f"{route}: Service {to.key} is not in the input"
                fix = f"Write {near}, unless something makes it."
                yield warning(Code.BACKEND_MISSING, message, fix, route.place(rule, *to.at), RouteRule(route, rule))


def _in_clear(subject: Subject) -> Iterator[Finding]:
    """Warn of backends that look as if they speak TLS, and would be sent plain HTTP."""
    inventory, secured = subject.verdicts.inventory, set[str]()
    for policy in subject.of_kind(kinds.BACKEND_TLS_POLICY):
        secured.update(f"{policy.namespace}/{at(to, 'name')}" for to in items_at(policy.body, "spec", "targetRefs"))
    for route, controller in subject.verdicts.controllers(lambda each: each.needs_tls_declared).items():
        for rule, to in route.references() if route.kind in HTTP_KINDS else ():
            service = inventory.declared(to.group, to.kind).get(to.key)
            is_known = to.key not in secured and not inventory.may_gain(to.namespace) and not rule.is_gate_rule
            if service and is_known and _is_for_tls(items_at(service.body, "spec", "ports"), to.port):
                message = f"{route}: {to.backend} is a port for HTTPS, and {controller.name} sends it plain HTTP"
                fix = "Add a BackendTLSPolicy, or in a stack the backend's `tls`. If it is not, set appProtocol: http."
                yield warning(Code.BACKEND_EXPECTS_TLS, message, fix, route.place(rule, *to.at), RouteRule(route, rule))


def _is_for_tls(ports: Sequence[Json], number: int | None) -> bool:
    """Tell whether a port says that it takes TLS. Its name says nothing if another port leads to the same target."""
    own = next((port for port in map(mapping_at, ports) if port.get("port") == number), {})
    if own.get("appProtocol"):
        return own["appProtocol"] in ("https", "HTTPS", "kubernetes.io/wss")
    targets = [at(port, "targetPort") or at(port, "port") for port in ports]
    return own.get("name") == "https" and targets.count(own.get("targetPort") or number) == 1


def _external_name(
    route: Route, rule: Rule, reference: Reference, inventory: Inventory, controller: Controller
) -> Iterator[Finding]:
    service = inventory.declared(reference.group, reference.kind).get(reference.key)
    if service and at(service.body, "spec", "type") == "ExternalName" and reference.weight:
        effect = (
            f"{controller.name} has no endpoints, so requests get {503 if controller.drops_broken_backends else 500}"
        )
        message = f"{route}: {service} is an ExternalName, for which {effect}"
        fix = "Make it a Service with no selector, and give it an EndpointSlice with the addresses."
        yield error(Code.BACKEND_EXTERNAL_NAME, message, fix, route.place(rule, *reference.at), RouteRule(route, rule))


def _unusable(route: Route, rule: Rule, reference: Reference, fault: Fault, inventory: Inventory) -> Finding:
    message = f"{route}: {fault.condition(reference).message}"
    place, subject = route.place(rule, *reference.at), RouteRule(route, rule)
    if fault is Fault.NO_GRANT:
        fix = (
            f"In namespace {reference.namespace}, grant {route.kind}s of {route.namespace} the use of"
            f" {reference.name}: a ReferenceGrant, or in a stack `shares`, the owning team's or the platform's."
        )
        return error(Code.BACKEND_NOT_GRANTED, message, fix, place, subject)
    if fault is Fault.WRONG_KIND:
        return error(Code.BACKEND_UNSUPPORTED_KIND, message, "Point the route at a Service.", place, subject)
    if fault is Fault.NO_SUCH_PORT:
        ports = ", ".join(map(str, inventory.ports(reference.key) or ())) or "it has none"
        fix = f"Use one of the Service's ports ({ports}), not the pod's targetPort."
        return error(Code.BACKEND_PORT_MISSING, message, fix, route.place(rule, *reference.at, "port"), subject)
    if not inventory.complete:  # Something that the files do not show may make it.
        message = f"{route}: {reference.kind} {reference.key} is not in the input, which has others of that namespace"
        return warning(Code.BACKEND_MISSING, message, f"Correct the name, or add the {reference.kind}.", place, subject)
    return error(Code.BACKEND_MISSING, message, f"Correct the name, or deploy the {reference.kind}.", place, subject)


def _without_h2c(route: Route, rule: Rule, reference: Reference, inventory: Inventory) -> Iterator[Finding]:
    ports = inventory.ports(reference.key)
    if ports is None or reference.port not in ports:
        return
    protocol = ports[reference.port]
    if protocol != _H2C and (route.kind == "GRPCRoute" or (route.kind, protocol) == ("HTTPRoute", "grpc")):
        message = f"{route} sends gRPC to {reference.key}:{reference.port}, which does not declare HTTP/2"
        fix = f"Set appProtocol: {_H2C} on that port."
        place = route.place(rule, *reference.at)
        yield warning(Code.GRPC_BACKEND_WITHOUT_H2C, message, fix, place, RouteRule(route, rule))
