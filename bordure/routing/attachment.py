"""What a controller says of a route's parentRef, and on which listeners it serves the route.

The two differ for Cilium, whose status and Envoy configuration come from separate code.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..controllers.traits import Controller
from ..kube import hostnames
from ..kube.route_kinds import HOSTNAME_KINDS, HTTP_KINDS, ROUTE_KINDS
from . import flaws
from .conditions import ACCEPTED, RESOLVED, Condition, Conditions, false, pending
from .gateways import Gateway
from .inventory import Fault, Inventory
from .listeners import Listener, Owner
from .routes import ParentRef, Reference, Route


class Attachment(NamedTuple):
    """A route's parentRef, with the Gateway or ListenerSet that it names, and the Gateway that would serve it."""

    route: Route
    parent: ParentRef
    owner: Owner
    gateway: Gateway
    inventory: Inventory

    @property
    def controller(self) -> Controller:
        return self.gateway.controller

    def conditions(self, faults: dict[Reference, Fault]) -> Conditions:
        """Return the conditions that the controller writes for this parentRef."""
        route, controller = self.route, self.controller
        if controller.transport_limits and route.kind not in HOSTNAME_KINDS:
            message = f"{controller.name} serves a {route.kind} {controller.transport_limits}"
            return {"Accepted": false("UnsupportedValue", message), "ResolvedRefs": pending(message)}
        acceptance = self._piecemeal_acceptance if controller.tests_listeners_apart else self._specified_acceptance
        accepted = unsupported_value(route, controller) or acceptance()
        if faults and controller.refuses_rules_apart:  # The backends of a rule that is left out are not looked at.
            faults = {to: faults[to] for rule, to in route.references() if to in faults and not flaws.bad_regex(rule)}
        conditions = {"Accepted": accepted, "ResolvedRefs": resolved_refs(faults, controller)}
        return (
            conditions | _refused_rules(route)
            if controller.refuses_rules_apart and accepted == ACCEPTED
            else conditions
        )

    def attached_listeners(self) -> Iterator[Listener]:
        """Yield the listeners, valid or not, that count an accepted route in `attachedRoutes`."""
        for listener in self.owner.sharing(self.route.hostnames):
            if listener.is_named_by(self.parent):
                listed = listener.listed_kinds or listener.kinds
                kinds = listed if self.controller.tests_listeners_apart else listener.specified_kinds
                is_left = not self.controller.rivals_take_own_name_only or _unclaimed(
                    self.route, listener, self.gateway
                )
                if self.route.kind in kinds and is_left and self._admits(listener):
                    yield listener

    def pooled_listeners(self) -> Iterator[Listener]:
        """Yield the listeners to which a controller that pools parentRefs adds a route, once it has accepted any.

        It disregards `allowedRoutes.kinds`, takes the port from any parentRef of the route, and treats a
        passthrough listener as a plain HTTP one too.
        """
        route, section = self.route, self.parent.section
        leaks = self.controller.leaks_routes and section is None
        protocols = ("HTTP", "HTTPS", "TLS") if route.kind in HTTP_KINDS else ROUTE_KINDS[route.kind].protocols
        for listener in self.owner.sharing(route.hostnames):
            is_named = section in (None, listener.name) and any(map(listener.is_named_by, route.parents))
            if is_named and listener.protocol in protocols and (leaks or self._admits(listener)):
                yield listener

    def _specified_acceptance(self) -> Condition:
        named = self.owner.named_by(self.parent)
        if not named:
            return self._no_such_listener()
        if any(self.attached_listeners()):
            return ACCEPTED
        carrying = [listener for listener in named if self.route.kind in listener.specified_kinds]
        if not carrying:
            return self._wrong_kind()
        return self._no_hostname() if any(map(self._admits, carrying)) else self._not_admitted(carrying)

    def _piecemeal_acceptance(self) -> Condition:
        """Test kind, port, hostname and name one by one, so that each test may be passed by another listener."""
        route, parent, owner = self.route, self.parent, self.owner
        named = owner.named_by(parent)
        allows_kind = any(not entry.listed_kinds or route.kind in entry.listed_kinds for entry in named)
        if route.kind not in owner.carried_kinds or (named and not allows_kind):
            return self._wrong_kind()
        if parent.port is not None and not owner.named_by(parent._replace(section=None)):
            return self._no_such_listener()
        sharing = owner.sharing(route.hostnames)
        if not sharing:
            return self._no_hostname()
        if parent.section is not None and parent.section not in owner.by_name:
            return self._no_such_listener()
        asked = [listener for listener in sharing if listener.is_named_by(parent) and self._is_asked(listener)]
        # Where no listener was even asked, the route stays Accepted and serves nothing.
        return ACCEPTED if not asked or any(map(self._admits, asked)) else self._not_admitted(asked)

    def _is_asked(self, listener: Listener) -> bool:
        host = listener.hostname
        return host == hostnames.ANY or bool(hostnames.shared(self.route.hostnames, host, self.owner.by_hostname))

    def _admits(self, listener: Listener) -> bool:
        return self.inventory.admits(listener.namespaces, self.route.namespace)

    def _no_such_listener(self) -> Condition:
        name = f" named {self.parent.section}" if self.parent.section is not None else ""
        port = f" on port {self.parent.port}" if self.parent.port is not None else ""
        return false("NoMatchingParent", f"{self.owner.manifest} has no listener{name}{port}")

    def _wrong_kind(self) -> Condition:
        message = f"no listener that it names on {self.owner.manifest} takes a {self.route.kind}"
        return false("NotAllowedByListeners", message)

    def _not_admitted(self, listeners: Sequence[Listener]) -> Condition:
        closest = max(listeners, key=lambda entry: (not hostnames.is_wildcard(entry.hostname), len(entry.hostname)))
        return false("NotAllowedByListeners", f"{closest} admits {closest.namespaces}, not {self.route.namespace}")

    def _no_hostname(self) -> Condition:
        message = f"no listener of {self.owner.manifest} that could take it serves {' or '.join(self.route.hostnames)}"
        return false("NoMatchingListenerHostname", message)


def resolved_refs(faults: dict[Reference, Fault], controller: Controller) -> Condition:
    if not faults:
        return RESOLVED
    reference = min(faults, key=lambda reference: list(Fault).index(faults[reference]))
    condition = faults[reference].condition(reference)
    reasons = {"PortNotFound" if fault is Fault.NO_SUCH_PORT else fault.value[0] for fault in faults.values()}
    return condition._replace(reason=",".join(sorted(reasons))) if controller.lists_every_fault else condition


def _refused_rules(route: Route) -> dict[str, Condition]:
    found = {rule.index: flaw for rule in route.rules if (flaw := flaws.of_rule(rule))}
    if not found:
        return {}
    reason = ",".join(sorted({flaw.reason for flaw in found.values()}))
    message = "; ".join(f"rule {index} {flaw.problem}" for index, flaw in found.items())
    if len(found) == len(route.rules):
        return {"Accepted": false(reason, message)}
    return {"PartiallyInvalid": Condition("True", reason, message)}


def unsupported_value(route: Route, controller: Controller) -> Condition | None:
    """Return the controller's refusal of something in the route's rules, if it refuses anything."""
    for rule in route.rules if controller.vets_rules else ():
        if any(change.sets_host for change in rule.header_changes):
            return false("UnsupportedValue", f"rule {rule.index} sets the header Host")
        if flaw := flaws.bad_regex(rule):
            return false(flaw.reason, f"rule {rule.index} {flaw.problem}")
    return None


def _unclaimed(route: Route, listener: Listener, gateway: Gateway) -> list[str]:
    """Return the hostnames that a route shares with a listener, less those that another one on its port names."""
    common = list(dict.fromkeys(hostnames.shared(route.hostnames, listener.hostname)))
    others = {name: gateway.claims[listener.port, name] - (name == listener.hostname) for name in common}
    return [name for name in common if not (route.hostnames and others[name])]


def served_hostnames(route: Route, listener: Listener, gateway: Gateway) -> Sequence[str]:
    if listener not in gateway.rivals:
        return ()
    if gateway.controller.rivals_take_own_name_only:
        return _unclaimed(route, listener, gateway)
    if gateway.controller.rivals_span_ports:
        return hostnames.shared(route.hostnames, listener.hostname, gateway.rivals[listener])
    common = hostnames.shared(route.hostnames, listener.hostname)
    return [name for name in common if not hostnames.rival(name, listener.hostname, gateway.rivals[listener])]
