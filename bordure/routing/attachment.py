"""What a controller says of a route's parentRef, and on which listeners it serves the route.

The two differ for Cilium, whose status and Envoy configuration come from separate code.
"""

from collections.abc import Iterator, Sequence

from ..controllers.traits import Controller
from ..kube import hostnames
from ..kube.route_kinds import HTTP_KINDS, ROUTE_KINDS
from . import regexes
from .conditions import ACCEPTED, RESOLVED, Condition, false
from .gateways import Gateway
from .inventory import SERVICE, SERVICE_IMPORT, Fault, Inventory
from .listeners import Listener, Owner
from .routes import ParentRef, Reference, Route

_REASONS = {
    Fault.NO_GRANT: "RefNotPermitted",
    Fault.WRONG_KIND: "InvalidKind",
    Fault.MISSING: "BackendNotFound",
    Fault.NO_SUCH_PORT: "BackendNotFound",
}


def backend_faults(route: Route, inventory: Inventory) -> dict[Reference, Fault]:
    faults = {}
    for _, reference in route.references():
        if fault := inventory.fault(route.kind, route.namespace, reference, SERVICE, SERVICE_IMPORT):
            faults[reference] = fault
    return faults


def describe_fault(reference: Reference, fault: Fault) -> str:
    name = f"{reference.kind} {reference.key}"
    return {
        Fault.NO_GRANT: f"no ReferenceGrant lets it use {name}",
        Fault.WRONG_KIND: f"backend {name} is not a Service of the core group",
        Fault.MISSING: f"{name} does not exist",
        Fault.NO_SUCH_PORT: f"{name} has no port {reference.port}",
    }[fault]


def resolved_refs(faults: dict[Reference, Fault]) -> Condition:
    if not faults:
        return RESOLVED
    reference = min(faults, key=lambda reference: faults[reference].value)
    return false(_REASONS[faults[reference]], describe_fault(reference, faults[reference]))


def acceptance(
    route: Route, parent: ParentRef, owner: Owner, inventory: Inventory, controller: Controller
) -> Condition:
    """Return the condition `Accepted` that the controller writes for this parentRef."""
    if unsupported := unsupported_value(route, controller):
        return unsupported
    if controller.tests_listeners_apart:
        return _piecemeal_acceptance(route, parent, owner, inventory)
    named = owner.named_by(parent)
    if not named:
        return _no_such_listener(parent, owner)
    if any(attached_listeners(route, parent, owner, inventory, controller)):
        return ACCEPTED
    carrying = [listener for listener in named if route.kind in listener.specified_kinds]
    if not carrying:
        return _wrong_kind(route, owner)
    if not any(inventory.admits(listener.namespaces, route.namespace) for listener in carrying):
        return _not_admitted(route, carrying)
    return _no_hostname(route, owner)


def _piecemeal_acceptance(route: Route, parent: ParentRef, owner: Owner, inventory: Inventory) -> Condition:
    """Test kind, port, hostname and name one by one, so that each test may be passed by another listener."""
    named = owner.named_by(parent)
    allows_kind = any(not entry.listed_kinds or route.kind in entry.listed_kinds for entry in named)
    if route.kind not in owner.carried_kinds or (named and not allows_kind):
        return _wrong_kind(route, owner)
    if parent.port is not None and not owner.named_by(parent._replace(section=None)):
        return _no_such_listener(parent, owner)
    sharing = owner.sharing(route.hostnames)
    if not sharing:
        return _no_hostname(route, owner)
    if parent.section is not None and parent.section not in owner.by_name:
        return _no_such_listener(parent, owner)
    refusing = []
    for listener in sharing:
        if listener.is_named_by(parent) and _is_asked(listener, route, owner):
            if inventory.admits(listener.namespaces, route.namespace):
                return ACCEPTED
            refusing.append(listener)
    # Where no listener was even asked, the route stays Accepted and serves nothing.
    return _not_admitted(route, refusing) if refusing else ACCEPTED


def _is_asked(listener: Listener, route: Route, owner: Owner) -> bool:
    if listener.hostname == hostnames.ANY:
        return True
    return bool(hostnames.shared(route.hostnames, listener.hostname, owner.by_hostname))


def unsupported_value(route: Route, controller: Controller) -> Condition | None:
    """Return the controller's refusal of something in the route's rules, if it refuses anything."""
    for rule in route.rules if controller.vets_rules else ():
        if any(change.sets_host for change in rule.header_changes):
            return false("UnsupportedValue", f"rule {rule.index} sets the header Host")
        for match in rule.matches:
            if problem := next(filter(None, map(regexes.syntax_error, match.regexes)), None):
                return false("UnsupportedValue", f"rule {rule.index} has a regular expression outside RE2: {problem}")
    return None


def attached_listeners(
    route: Route, parent: ParentRef, owner: Owner, inventory: Inventory, controller: Controller
) -> Iterator[Listener]:
    """Yield the listeners, valid or not, that count an accepted route in `attachedRoutes`."""
    for listener in owner.sharing(route.hostnames):
        if listener.is_named_by(parent):
            kinds = listener.listed_kinds or listener.kinds
            is_carried = route.kind in (kinds if controller.tests_listeners_apart else listener.specified_kinds)
            if is_carried and inventory.admits(listener.namespaces, route.namespace):
                yield listener


def pooled_listeners(
    route: Route, parent: ParentRef, owner: Owner, inventory: Inventory, controller: Controller
) -> Iterator[Listener]:
    """Yield the listeners to which a controller that pools parentRefs adds a route, once it has accepted any of them.

    It disregards `allowedRoutes.kinds`, takes the port from any parentRef of the route, and treats a
    passthrough listener as a plain HTTP one too.
    """
    leaks = controller.leaks_routes and parent.section is None
    for listener in owner.sharing(route.hostnames):
        if parent.section not in (None, listener.name):
            continue
        if route.kind in HTTP_KINDS:
            fits = listener.protocol in ("HTTP", "HTTPS", "TLS")
        else:
            fits = listener.protocol in ROUTE_KINDS[route.kind].protocols
        is_named = any(listener.is_named_by(other) for other in route.parents)
        if fits and is_named and (leaks or inventory.admits(listener.namespaces, route.namespace)):
            yield listener


def served_hostnames(route: Route, listener: Listener, gateway: Gateway) -> Sequence[str]:
    if listener not in gateway.rivals:
        return ()
    if gateway.controller.rivals_span_ports:
        return hostnames.shared(route.hostnames, listener.hostname, gateway.rivals[listener])
    common = hostnames.shared(route.hostnames, listener.hostname)
    return [name for name in common if not hostnames.rival(name, listener.hostname, gateway.rivals[listener])]


def _no_such_listener(parent: ParentRef, owner: Owner) -> Condition:
    name = f" named {parent.section}" if parent.section is not None else ""
    port = f" on port {parent.port}" if parent.port is not None else ""
    return false("NoMatchingParent", f"{owner.manifest} has no listener{name}{port}")


def _wrong_kind(route: Route, owner: Owner) -> Condition:
    return false("NotAllowedByListeners", f"no listener that it names on {owner.manifest} takes a {route.kind}")


def _not_admitted(route: Route, listeners: Sequence[Listener]) -> Condition:
    closest = max(listeners, key=lambda entry: (not hostnames.is_wildcard(entry.hostname), len(entry.hostname)))
    return false("NotAllowedByListeners", f"{closest} admits {closest.namespaces}, not {route.namespace}")


def _no_hostname(route: Route, owner: Owner) -> Condition:
    message = f"no listener of {owner.manifest} that could take it serves {' or '.join(route.hostnames)}"
    return false("NoMatchingListenerHostname", message)
