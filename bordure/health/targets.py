"""What is diagnosed: one URL, or one hostname on one listener."""

import collections
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

from ..cluster.edge import LiveEdge
from ..kube import hostnames
from ..kube.objects import Manifest
from ..kube.route_kinds import HOSTNAME_KINDS, TRANSPORTS
from ..plan import contract
from ..probe import calls
from ..probe.calls import Call
from ..routing import Request, Verdicts, route_request
from ..routing.gateways import Gateway
from ..routing.listeners import Listener
from ..routing.routes import Route, Rule


class NotVisible(Exception):
    """Raised to end the check of a link that these credentials cannot see in full."""


@dataclasses.dataclass(frozen=True, eq=False)
class Target:
    request: Request
    hostname: str
    """The hostname as it is written, which may be a wildcard."""
    gateway: Gateway | None = None
    listener: Listener | None = None
    routes: Sequence[Route] = ()
    """The routes that should answer."""
    rule: Rule | None = None
    """The rule that takes the request, if the target is a URL."""
    bystanders: Sequence[Route] = ()
    """The other routes that name the host, if the target is a URL that a route takes."""
    calls: Sequence[Call] = ()
    absent: Manifest | contract.TeamListener | None = None
    """The route or listener that was declared for the target, and is not in the cluster."""
    is_url: bool = False

    @property
    def url(self) -> str:
        if self.listener and self.listener.protocol in TRANSPORTS:
            return f"{self.listener.protocol.lower()}://{self.hostname}:{self.listener.port}"
        return self.request.url if self.is_url else self.request.url.replace(self.request.host, self.hostname, 1)

    def rules(self) -> Iterator[tuple[Route, Rule]]:
        for route in self.routes:
            yield from ((route, rule) for rule in route.rules if self.rule in (None, rule) and not rule.is_gate_rule)


def for_url(edge: LiveEdge, request: Request) -> Target:
    verdicts, host = edge.running.verdicts, request.bare_authority.lower()
    predicted = route_request(verdicts, request, losers=False)
    gateway, listener = verdicts.gateways.get(predicted.gateway or ""), predicted.listener
    promises = (lost for lost in _absent_listeners(edge) if hostnames.covers(lost.host, host))
    if promise := next((lost for lost in promises if lost.port == request.port), None):
        return dataclasses.replace(_for_promise(verdicts, promise), request=request, is_url=True)
    claiming = _Claims(verdicts).on(gateway, listener, host)
    sent = list(filter(None, [calls.predict(verdicts, request)]))
    if not predicted.route:
        absent = next((lost for lost in _absent_routes(edge) if _names(lost, host)), None)
        return Target(request, host, gateway, listener, claiming, calls=sent, absent=absent, is_url=True)
    own = (call for witness, call in calls.to_every_rule(verdicts) if witness.route is predicted.route)
    sent += (
        call for call in own if call.is_gate_rule and call.listener is listener and call.request.host == request.host
    )
    others = [route for route in claiming if route is not predicted.route]
    return Target(request, host, gateway, listener, [predicted.route], predicted.rule, others, sent, is_url=True)


def for_every_host(edge: LiveEdge) -> list[Target]:
    verdicts = edge.running.verdicts
    targets = list(_listener_targets(edge))
    claimed = {route for target in targets for route in target.routes}
    for verdict in verdicts.routes:
        route = verdict.route
        has_hosts = route.kind in HOSTNAME_KINDS
        if route not in claimed and has_hosts and verdict.parent.owner and edge.concerns(route):
            claimed.add(route)
            targets.append(_nowhere(route.hostnames, gateway=verdict.gateway, routes=[route]))
    targets += (_for_promise(verdicts, promise) for promise in _absent_listeners(edge))
    targets += (_nowhere(route.spec.get("hostnames"), absent=route) for route in _absent_routes(edge))
    return targets


def _listener_targets(edge: LiveEdge) -> Iterator[Target]:
    verdicts, claims = edge.running.verdicts, _Claims(edge.running.verdicts)
    served: dict[Listener, dict[str, None]] = collections.defaultdict(dict)
    for placement in (entry for placed in verdicts.placements.values() for entry in placed):
        if edge.concerns(placement.route):
            served[placement.listener].update(dict.fromkeys(placement.hostnames))
    samples = _sample_calls(edge)
    for verdict in verdicts.listeners:
        gateway, listener = verdict.gateway, verdict.listener
        names = list(served[listener]) or ([listener.hostname] if edge.concerns_listener(listener) else [])
        if names and listener.protocol == "UDP":
            edge.snapshot.skip(f"the packets of {listener}", "nothing shows that one has arrived")
        for hostname in names:
            request = calls.front_page(gateway, listener, hostname)
            routes = list(filter(edge.concerns, claims.on(gateway, listener, hostname)))
            sent = samples[listener, request.host] or list(filter(None, [calls.predict(verdicts, request)]))
            is_silent = listener.protocol == "UDP" or (listener.protocol == "TCP" and not served[listener])
            yield Target(request, hostname, gateway, listener, routes, calls=[] if is_silent else sent)


def _sample_calls(edge: LiveEdge) -> dict[tuple[Listener, str], list[Call]]:
    """Return, by listener and host, one safe request for each route and the one that shows its revision."""
    verdicts = edge.running.verdicts
    chosen: dict[tuple[Listener, str, Route, bool], Call] = {}
    for _, call in sorted(calls.to_every_rule(verdicts), key=lambda pair: pair[1].is_gate_rule):
        if call.is_safe and call.predicted.route and edge.concerns(call.predicted.route):
            chosen.setdefault((call.listener, call.request.host, call.predicted.route, call.is_gate_rule), call)
    grouped = collections.defaultdict(list)
    for (listener, host, _, _), call in chosen.items():
        grouped[listener, host].append(call)
    return grouped


class _Claims:
    """Finds the routes that mean to serve a hostname, whether or not they do."""

    def __init__(self, verdicts: Verdicts) -> None:
        self._placed: dict[Route, set[Listener]] = collections.defaultdict(set)
        self._served: dict[tuple[Listener, str], list[Route]] = collections.defaultdict(list)
        for placement in (entry for placed in verdicts.placements.values() for entry in placed):
            self._placed[placement.route].add(placement.listener)
            for hostname in placement.hostnames:
                self._served[placement.listener, hostname].append(placement.route)
        self._idle = [judged for judged in verdicts.routes if judged.parent.owner and not self._placed[judged.route]]

    def on(self, gateway: Gateway | None, listener: Listener | None, hostname: str) -> list[Route]:
        if listener is None:
            return []
        routes = hostnames.most_specific(
            {name: found for name in hostnames.covering(hostname) if (found := self._served.get((listener, name)))},
            hostname,
        )
        routes = list(routes or ())
        for verdict in self._idle:
            route = verdict.route
            is_named = verdict.gateway is gateway and listener.is_named_by(verdict.parent)
            names_host = any(hostnames.covers(name, hostname) for name in route.hostnames)
            if (names_host and verdict.gateway in (None, gateway)) or (is_named and not route.hostnames):
                routes.append(route)
        return list(dict.fromkeys(routes))


def _absent_listeners(edge: LiveEdge) -> Iterator[contract.TeamListener]:
    for promise in edge.promised:
        kind, namespace, name = promise.parent
        owner = edge.running.verdicts.owners.get((kind, f"{namespace}/{name}"))
        if owner is None or promise.name not in owner.by_name:
            yield promise


def _absent_routes(edge: LiveEdge) -> Iterator[Manifest]:
    present = {(manifest.kind, manifest.key) for manifest in edge.running.objects}
    for manifest in edge.declared:
        is_ours = not edge.team or manifest.namespace in edge.team.namespaces
        if manifest.is_route and is_ours and (manifest.kind, manifest.key) not in present:
            yield manifest


def _names(route: Manifest, host: str) -> bool:
    return any(hostnames.covers(str(name), host) for name in route.spec.get("hostnames") or ())


def _for_promise(verdicts: Verdicts, promise: contract.TeamListener) -> Target:
    request = Request.from_url(promise.url(hostnames.sample(promise.host)))
    gateway = verdicts.gateways.get(f"{promise.namespace}/{promise.gateway}")
    return Target(request, promise.host, gateway, absent=promise)


def _nowhere(names: Sequence[str] | None, **known: Any) -> Target:
    """Return the target for a route that is on no listener."""
    hostname = str(names[0]) if names else hostnames.ANY
    return Target(Request("https", hostnames.sample(hostname), 443), hostname, **known)
