"""Finds routes that no listener takes, or that land somewhere else than their author thinks."""

import collections
import itertools
from collections.abc import Iterator, Sequence

from ..controllers.cilium import stalls, versions
from ..controllers.traits import Controller
from ..findings import Code, Finding, error, warning
from ..kube import hostnames
from ..kube.route_kinds import HTTP_KINDS
from ..routing import RouteVerdict, flaws
from ..routing.gateways import Gateway
from ..routing.listeners import Listener
from ..routing.proxies import repeats
from ..routing.requests import DEFAULT_PORTS
from ..routing.routes import Route
from ..routing.tables import Placement
from .subject import Subject


def check(subject: Subject) -> Iterator[Finding]:
    verdicts = subject.verdicts
    placements = collections.defaultdict(list)
    for gateway, placed in verdicts.placements.items():
        for placement in (placement for placement in placed if not _is_hidden(placement, gateway)):
            placements[placement.route].append(placement)
    refused_apart = verdicts.controllers(lambda controller: controller.refuses_rules_apart)
    for route, controller in refused_apart.items():
        yield from _refused_rules(route, controller)
    by_route = collections.defaultdict(list)
    for verdict in (verdict for verdict in verdicts.routes if not verdict.is_redundant):
        by_route[verdict.route].append(verdict)
        if verdict.conditions["Accepted"].status == "False":
            if verdict.route not in refused_apart or not _served_by(verdict, placements[verdict.route]):
                yield _refusal(verdict)
        elif verdict.is_accepted:
            yield from _idle(subject, verdict, placements[verdict.route])
            yield from _in_clear(verdict, placements[verdict.route])
    for route, own in by_route.items():
        yield from _dead_hostnames(route, own, placements[route])
    for route in verdicts.backend_faults:
        if not route.parents:
            message, fix = f"{route} names no parent, so it gets no traffic", "Add parentRefs."
            yield warning(Code.ROUTE_WITHOUT_PARENT, message, fix, route.manifest.place("spec"), route)
    yield from _hidden_wildcards(subject)
    yield from refused_ports(subject)


def refused_ports(subject: Subject) -> Iterator[Finding]:
    """Yield what a controller hands on and Envoy then refuses. Of Cilium's stalls, a header's value is one here too."""
    for route in subject.verdicts.routes_of(lambda controller: controller.has_table_per_socket):
        for _, rule, at, cause, fix in stalls.route_stalls(route):
            if at[-1:] == ("value",) and not flaws.of_rule(rule):
                message = f"{route} makes Envoy refuse every change to its port: {cause}"
                yield error(Code.ROUTE_STALLS_GATEWAY, message, fix, route.place(rule, *at), route)
    for culprit, cause in dict.fromkeys(itertools.chain(*map(repeats, subject.verdicts.proxies.values()))):
        message = f"{culprit} makes Envoy refuse every change to its port: {cause}"
        if isinstance(culprit, Listener):
            fix = "Attach a TLSRoute to it, remove it, or give the other listener a hostname."
            yield error(Code.LISTENER_CONFLICT, message, fix, culprit.place(), culprit)
        else:
            fix = "Serve the hostname through one listener of that port, which sectionName names, and one TLSRoute."
            yield error(Code.ROUTE_STALLS_GATEWAY, message, fix, culprit.manifest.place("spec"), culprit)


def _is_hidden(placement: Placement, gateway: Gateway) -> bool:
    """Tell whether a route is in a listener's table, while each of its TLS names leads to a closer listener."""
    listener = placement.listener
    rivals = (hostnames.rival(name, listener.hostname, gateway.rivals[listener]) for name in placement.hostnames)
    return gateway.controller.rivals_take_own_name_only and listener.protocol == "HTTPS" and all(rivals)


def _refused_rules(route: Route, controller: Controller) -> Iterator[Finding]:
    for rule in route.rules:
        if flaw := flaws.of_rule(rule):
            effect = "leaves it out" if flaws.bad_regex(rule) else "answers its requests with 500"
            message = f"rule {rule.index} of {route} {flaw.problem}, so {controller.name} {effect}"
            yield error(Code.ROUTE_UNSUPPORTED_VALUE, message, flaw.fix, route.place(rule), route)


def _refusal(verdict: RouteVerdict) -> Finding:
    route, accepted = verdict.route, verdict.conditions["Accepted"]
    message = f"{route} is not accepted: {accepted.message}"
    place = route.manifest.place("spec", "parentRefs", verdict.index)
    if accepted.reason == "NotAllowedByListeners":
        fix = "Name a listener that admits this namespace and kind, or widen the listener's allowedRoutes."
        return error(Code.ROUTE_NOT_ADMITTED, message, fix, place, route)
    if accepted.reason == "NoMatchingListenerHostname":
        fix = "Use a hostname that a listener serves, or add a listener for this one."
        return error(Code.ROUTE_NO_COMMON_HOSTNAME, message, fix, route.manifest.place("spec", "hostnames"), route)
    if accepted.reason == "UnsupportedValue":
        changes = itertools.chain.from_iterable(rule.header_changes for rule in route.rules)
        sets_host = any(change.sets_host for change in changes)
        fix = "Change Host with the hostname of a URLRewrite filter." if sets_host else "Write it in RE2's syntax."
        if route.kind not in HTTP_KINDS:
            fix = "Expose the port with a Service, or use a recent Cilium behind a load balancer."
        return error(Code.ROUTE_UNSUPPORTED_VALUE, message, fix, route.manifest.place("spec", "rules"), route)
    fix = "Correct the parentRef. Without a namespace, it means the route's own."
    if verdict.gateway and verdict.is_reported:
        fix = "Correct sectionName or port: a stack names each HTTPS listener after its host."
    return error(Code.ROUTE_NO_SUCH_PARENT, message, fix, place, route)


def _served_by(verdict: RouteVerdict, placements: Sequence[Placement]) -> list[Listener]:
    parent = verdict.parent
    listeners = [placement.listener for placement in placements if placement.listener.is_named_by(parent)]
    return [listener for listener in listeners if (listener.manifest.kind, listener.key) == parent.owner]


def _idle(subject: Subject, verdict: RouteVerdict, placements: Sequence[Placement]) -> Iterator[Finding]:
    route, parent, gateway = verdict.route, verdict.parent, verdict.gateway
    if not gateway or not parent.owner or _served_by(verdict, placements):
        return
    owner = subject.verdicts.owners[parent.owner]
    named = [listener for listener in owner.sharing(route.hostnames) if listener.is_named_by(parent)]
    if any(listener not in gateway.rivals for listener in named):
        return  # The invalid listener has its own finding.
    cause = f"no listener that it names on {owner.manifest} serves its kind and hostnames"
    fix = "Name the listener that serves its hostname."
    for listener in named:
        for hostname in route.hostnames:
            if taken := hostnames.rival(hostname, listener.hostname, gateway.rivals[listener]):
                rival = gateway.rivals[listener][taken]
                cause = f"{hostname} belongs to the more specific {rival}"
                fix = f"Attach it to listener {rival.name}, which admits {rival.namespaces}."
                if gateway.controller.rivals_span_protocols and rival.protocol != listener.protocol:
                    cause = f"Cilium {subject.cilium} gives {hostname} to the {rival}, whatever its protocol"
                    fix = f"Upgrade Cilium to {versions.Since.HTTP01} or later."
    place = route.manifest.place("spec", "parentRefs", verdict.index)
    if placements:
        message = f"{route} serves nothing through this parentRef: {cause}"
        yield warning(Code.ROUTE_HOSTNAME_NOT_SERVED, message, fix, place, route)
    else:
        message = f"{route} is accepted and serves nothing: {cause}"
        yield error(Code.ROUTE_SERVES_NOTHING, message, fix, place, route)


def _dead_hostnames(route: Route, own: Sequence[RouteVerdict], placements: Sequence[Placement]) -> Iterator[Finding]:
    """Warn of a route's hostnames that no listener serves. If it serves others, its status does not show that."""
    if not placements or len(route.hostnames) < 2 or not all(verdict.is_accepted for verdict in own):
        return
    served = set().union(*(placement.hostnames for placement in placements))
    for index, hostname in enumerate(route.hostnames):
        if hostname not in served and not any(hostnames.overlap(hostname, name) for name in served):
            message = f"{route} is accepted, but no listener that takes it serves {hostname}"
            fix = "Attach the route to a listener for this hostname, or remove the hostname."
            place = route.manifest.place("spec", "hostnames", index)
            yield warning(Code.ROUTE_HOSTNAME_NOT_SERVED, message, fix, place, route)


def _in_clear(verdict: RouteVerdict, placements: Sequence[Placement]) -> Iterator[Finding]:
    route, parent, gateway = verdict.route, verdict.parent, verdict.gateway
    if not gateway or not parent.owner or route.kind not in HTTP_KINDS:
        return
    if all(rule.redirect or rule.is_gate_rule for rule in route.rules):
        return
    plain = [listener for listener in _served_by(verdict, placements) if listener.protocol != "HTTPS"]
    if not plain:
        return
    place = route.manifest.place("spec", "parentRefs", verdict.index)
    passing = next((listener for listener in plain if listener.protocol == "TLS"), None)
    is_unnamed = parent.section is None and parent.port is None
    if passing and gateway.manifest.is_planned:
        message = f"Cilium takes the passthrough {passing} for a plain HTTP one, and serves {route} in clear"
        yield error(Code.ROUTE_SERVED_IN_CLEAR, message, "Name an HTTPS listener in sectionName.", place, route)
    elif is_unnamed and any(listener.protocol == "HTTPS" for listener in gateway.conditions):
        message = f"{route} has no sectionName, so {plain[0]} serves it over plain HTTP"
        fix = "Name the HTTPS listener in sectionName, or the HTTP one if that is what you want."
        yield warning(Code.ROUTE_SERVED_IN_CLEAR, message, fix, place, route)


def _hidden_wildcards(subject: Subject) -> Iterator[Finding]:
    for gateway, placements in subject.verdicts.placements.items():
        for route, listener, names, _ in placements if gateway.controller.port_hides_wildcards else ():
            if listener.port in DEFAULT_PORTS.values() or route.kind not in HTTP_KINDS:
                continue
            if wildcard := next((name for name in names if name.startswith("*.")), None):
                message = (
                    f"{route} serves {wildcard} on port {listener.port}, and Cilium does not match a wildcard"
                    " to a Host header that carries a port"
                )
                fix = "Name each host, or have clients reach the listener through port 80 or 443."
                yield warning(Code.WILDCARD_ON_OTHER_PORT, message, fix, route.manifest.place("spec"), route)
