"""Finds what keeps every later change to a Gateway from going live, whichever team makes it."""

from collections.abc import Iterator

from ....findings import Code, Finding, error, warning
from ....routing.proxies import Proxy
from ....routing.routes import Route
from ....rules.subject import Subject
from ..capacity import ETCD_LIMIT, envoy_config_size, route_sizes
from ..stalls import Stall, proxy_stalls, route_stalls
from ..traits import is_cilium

_NEAR = 0.8


def check(subject: Subject) -> Iterator[Finding]:
    stalls: list[Stall] = []
    for route in subject.verdicts.routes_of(is_cilium):
        stalls.extend(route_stalls(route))
    for proxy in subject.verdicts.proxies.values():
        if is_cilium(proxy.gateway.controller):
            stalls.extend(proxy_stalls(proxy))
            yield from _contested_ports(proxy)
            yield from _size(subject, proxy)
    for route, rule, at, cause, fix in dict.fromkeys(stalls):
        message = f"{_with_team(subject, route)} keeps every later change to its Gateway from going live: {cause}"
        yield error(Code.ROUTE_STALLS_GATEWAY, message, fix, route.place(rule, *at), route)


def _contested_ports(proxy: Proxy) -> Iterator[Finding]:
    serving, contested = proxy.gateway.serving, set(proxy.contested_ports)
    passing = {listener.port for listener in serving if listener.protocol == "TLS"}
    if len(passing) > 1 and proxy.gateway.manifest.is_planned:  # A team may attach a TLSRoute to each at any time.
        contested.update(listener.port for listener in serving if listener.certificates and listener.port in passing)
    for listener in serving:
        if listener.port in contested and listener.protocol in ("HTTP", "TLS"):
            message = f"{listener} shares port {listener.port} with HTTPS, and Cilium gives each its own socket"
            fix = "Give it a port of its own, or keep all HTTPS and passthrough listeners on one port."
            yield error(Code.LISTENER_CONFLICT, message, fix, listener.place("port"), listener)


def _size(subject: Subject, proxy: Proxy) -> Iterator[Finding]:
    manifest, size = proxy.gateway.manifest, envoy_config_size(proxy)
    if size <= _NEAR * ETCD_LIMIT:
        return
    sizes = route_sizes(proxy).most_common(3)
    largest = (f"{_with_team(subject, route)} ({own / ETCD_LIMIT:.0%})" for route, own in sizes)
    message = (
        f"the Envoy configuration of {manifest} takes about {size / ETCD_LIMIT:.0%} of the 1.5 MiB that etcd"
        " stores in one object; past that, changes stop going live."
        f" Its largest routes: {', '.join(largest) or 'none'}"
    )
    fix = "Shrink those routes, move hosts to another Gateway, or serve many hosts with one wildcard certificate."
    if size > ETCD_LIMIT:
        yield error(Code.GATEWAY_FULL, message, fix, manifest.place(), manifest)
    else:
        yield warning(Code.GATEWAY_NEARLY_FULL, message, fix, manifest.place(), manifest)


def _with_team(subject: Subject, route: Route) -> str:
    team = subject.teams.get(route.namespace)
    return f"{route} of the team {team}" if team else str(route)
