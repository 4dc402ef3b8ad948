"""Explains where a request goes, and why not elsewhere."""

import dataclasses
import enum
import functools
import ipaddress
from collections.abc import Iterator
from typing import NamedTuple

from ..controllers.traits import Controller, Demands
from ..kube import hostnames
from ..kube.objects import Json
from ..kube.route_kinds import HTTP_KINDS
from . import actions, headers
from .headers import Changes
from .listeners import Listener
from .protection import Protection, of_rule
from .proxies import Arrival, Proxy, consulted_hosts, dispatch
from .requests import Request, describe_path
from .routes import Route, Rule
from .tables import Backend, Entry, Source
from .verdicts import Verdicts, scopes


class Outcome(enum.StrEnum):
    FORWARD = "forward"
    REDIRECT = "redirect"
    RESPOND = "respond"
    UNREACHABLE = "unreachable"
    UNKNOWN = "unknown"


class Loser(NamedTuple):
    route: Route
    rule: Rule | None
    """The rule that lost, or None if the whole route is out."""
    reason: str

    def as_json(self) -> Json:
        index = self.rule.index if self.rule else None
        return {"kind": self.route.kind, "route": self.route.key, "rule": index, "reason": self.reason}


@dataclasses.dataclass(frozen=True)
class Explanation:
    outcome: Outcome
    status: int | None = None
    """The status of a redirect, or of an answer of the Gateway's own."""
    reason: str | None = None
    """The reason why no backend answers, if none does."""
    location: str | None = None
    gateway: str | None = None
    listener: Listener | None = None
    route: Route | None = None
    rule: Rule | None = None
    backends: tuple[Backend, ...] = ()
    forwarded: tuple[str, str] | None = None
    """The Host header and the target that the backend receives, or None for a connection that is passed on whole."""
    lost: tuple[Loser, ...] = ()
    notes: tuple[str, ...] = ()
    request_headers: Changes = dataclasses.field(default_factory=dict)
    response_headers: Changes = dataclasses.field(default_factory=dict)
    answerer: str = "the Gateway"
    demands: Demands = dataclasses.field(default_factory=Demands)
    is_fixed: bool = False
    """True if the rule is meant to answer by itself, as with a maintenance page."""

    @property
    def access(self) -> Protection:
        return of_rule(self.route, self.rule, self.demands) if self.route and self.rule else Protection()

    def as_json(self) -> Json:
        access, limit = self.access, self.demands.rate_limit
        credentials = {"credentials": list(access.credentials)} if access.credentials else {}
        return {
            "outcome": self.outcome.value,
            "status": self.status,
            "location": self.location,
            "gateway": self.gateway,
            "listener": self.listener.name if self.listener else None,
            "route": self.route.key if self.route else None,
            "rule": self.rule.index if self.rule else None,
            "backends": [backend.as_json() for backend in self.backends],
            "forwarded": dict(zip(("host", "path"), self.forwarded, strict=True)) if self.forwarded else None,
            "access": {"auth": access.auth, "from": list(map(str, access.clients)), **credentials},
            "policies": [{"kind": policy.kind, "policy": policy.key} for policy in self.demands.policies],
            "rateLimit": limit and {"requests": limit.requests, "per": limit.per, "perClient": limit.is_per_client},
            "maxBodySize": self.demands.max_body_size,
            "requestHeaders": self.request_headers,
            "responseHeaders": self.response_headers,
            "reason": self.reason,
            "lost": [loser.as_json() for loser in self.lost],
            "notes": list(self.notes),
        }

    def __str__(self) -> str:
        """Say what happens to the request, as the rest of a sentence about it."""
        if self.outcome is Outcome.FORWARD:
            total = sum(backend.weight for backend in self.backends)
            shares = [_share(backend, total) for backend in self.backends]
            return f"goes to {', '.join(shares)}"
        if self.outcome is Outcome.REDIRECT:
            return f"gets a {self.status} redirect to {self.location}"
        if self.outcome is Outcome.UNKNOWN:
            return f"cannot be predicted: {self.reason}"
        answer = f"gets {self.status} from {self.answerer}" if self.status else "gets no answer"
        return f"{answer}: {self.reason}"


def _share(backend: Backend, total: int) -> str:
    failure = f", which gets {backend.failure}" if backend.failure else ""
    return str(backend) if backend.weight == total else f"{backend} ({backend.weight / total:.0%}{failure})"


def route_connection(verdicts: Verdicts, protocol: str, port: int, gateway: str | None) -> Explanation:
    """Predict where a TCP or UDP connection goes, which only its port decides."""
    for key, proxy in verdicts.proxies.items():
        on_port = (listener for listener in proxy.gateway.serving if listener.port == port)
        listener = next((listener for listener in on_port if listener.protocol == protocol), None)
        if listener and gateway in (None, key):
            oldest = proxy.oldest(listener)
            unserved = Explanation(Outcome.UNREACHABLE, reason=f"no route is on {listener}", listener=listener)
            return dataclasses.replace(of_stream(verdicts, proxy, oldest) if oldest else unserved, gateway=key)
    return Explanation(Outcome.UNREACHABLE, reason=f"no listener takes {protocol} on port {port}")


def of_stream(verdicts: Verdicts, proxy: Proxy, stream: Source) -> Explanation:
    """Predict what a rule does with a connection that it is given whole."""
    return _by_policies(verdicts, proxy, _passed_on(proxy, stream.placement.listener, stream), None)


def of_entry(verdicts: Verdicts, proxy: Proxy, entry: Entry, request: Request) -> Explanation:
    """Predict what an entry does with a request that it is given, whether or not another would take that first."""
    return _by_policies(verdicts, proxy, _apply(entry, request), None)


def _passed_on(proxy: Proxy, listener: Listener | None, stream: Source) -> Explanation:
    backends = Entry(stream.rule.matches[0], [stream], proxy.gateway.controller).backends()
    decided = functools.partial(Explanation, listener=listener, route=stream.route, rule=stream.rule)
    if _is_served(backends):
        return decided(Outcome.FORWARD, backends=backends)
    return decided(Outcome.UNREACHABLE, reason=f"{stream} has no backend")


def route_request(verdicts: Verdicts, request: Request, *, losers: bool = True) -> Explanation:
    """Predict the answer. Finding the `losers` takes a pass over all routes, so bulk callers turn it off."""
    proxies = [proxy for key, proxy in verdicts.proxies.items() if request.gateway in (None, key)]
    if not proxies:
        return Explanation(Outcome.UNREACHABLE, reason=f"the input has no Gateway {request.gateway or ''}".strip())
    arrivals = [(proxy, dispatch(proxy, request)) for proxy in proxies]
    proxy, arrival = min(arrivals, key=lambda pair: _distance(pair[0], pair[1], request))
    seen = arrival.seen or request
    explanation = _by_policies(verdicts, proxy, _answer(proxy, arrival, seen), request.client)
    notes = [*explanation.notes, *_notes(arrival, request)]
    for other, elsewhere in arrivals:
        if other is not proxy and elsewhere.rule:
            notes.append(f"{other.gateway.manifest} also has a route for it; DNS decides which one is asked.")
    lost = tuple(dict.fromkeys(_losers(verdicts, proxy, arrival, seen))) if losers and not arrival.refusal else ()
    return dataclasses.replace(explanation, gateway=proxy.gateway.manifest.key, lost=lost, notes=tuple(notes))


def _by_policies(verdicts: Verdicts, proxy: Proxy, found: Explanation, client: str | None) -> Explanation:
    """Add what the controller's policies ask of the request, and the answer of a filter that has its own."""
    listener, route, rule = found.listener, found.route, found.rule
    if not (proxy.gateway.controller.has_policies and listener and route and rule):
        return found
    demands = verdicts.demands(proxy.gateway, listener, route, rule)
    notes = list(verdicts.inventory.policies.notes(scopes(proxy.gateway, listener, route, rule)))
    decided = functools.partial(Explanation, listener=listener, route=route, rule=rule)
    is_outsider = client and demands.clients and not any(ipaddress.ip_address(client) in own for own in demands.clients)
    if is_outsider and found.status != 200:  # CORS answers a preflight before anyone is turned away.
        outcome, status = (Outcome.RESPOND, 403) if route.kind in HTTP_KINDS else (Outcome.UNREACHABLE, None)
        found = decided(outcome, status, f"{demands.policies[0]} admits only {Protection(clients=demands.clients)}")
    elif status := verdicts.fixed_status(route, rule):
        found = decided(Outcome.RESPOND, status, "its rule has a fixed answer", is_fixed=True)
    elif rule.settings("ExtensionRef"):
        notes.append("The effect of the rule's ExtensionRef filter is not predicted.")
    return dataclasses.replace(found, demands=demands, notes=tuple(notes))


def _distance(proxy: Proxy, arrival: Arrival, request: Request) -> tuple[bool, bool, bool, int]:
    """Order Gateways by how likely it is that the host's DNS points at them."""
    listener = _intended_listener(proxy, request)
    names = list(hostnames.covering(request.bare_authority.lower()))
    hostname = listener.hostname if listener else hostnames.ANY
    return not arrival.rule, not arrival.chain, not listener, names.index(hostname)


def _intended_listener(proxy: Proxy, request: Request) -> Listener | None:
    """Return the listener that the request is meant for, whether or not it works."""
    on_port = {listener.hostname: listener for listener in proxy.gateway.conditions if listener.port == request.port}
    return hostnames.most_specific(on_port, request.bare_authority.lower())


def _answer(proxy: Proxy, arrival: Arrival, request: Request) -> Explanation:
    chain = arrival.chain
    if arrival.entry:
        return _apply(arrival.entry, request)
    if chain and chain.stream:
        return _passed_on(proxy, chain.listener, chain.stream)
    listener = _intended_listener(proxy, request)
    if not chain or chain.table is None:
        return Explanation(Outcome.UNREACHABLE, reason=_why_closed(proxy, listener, request), listener=listener)
    if refusal := arrival.refusal:
        outcome = Outcome.REDIRECT if refusal.location else Outcome.RESPOND
        return Explanation(outcome, *refusal, listener=chain.listener or listener)
    if arrival.is_misdirected:
        return Explanation(Outcome.RESPOND, 421, "its Host belongs to another listener", listener=chain.listener)
    return Explanation(Outcome.RESPOND, 404, "no rule matches it", listener=listener or chain.listener)


def _why_closed(proxy: Proxy, listener: Listener | None, request: Request) -> str:
    gateway = proxy.gateway
    if gateway.refusal:
        return f"{gateway.manifest} is not accepted: {gateway.refusal}"
    if gateway.rejection:
        return gateway.rejection
    if listener and listener not in gateway.valid:
        problem = next(condition.message for condition in gateway.conditions[listener].values() if condition.message)
        return f"{listener} is not valid: {problem}"
    if not gateway.serving:
        return f"{gateway.manifest} has no valid listener of its own"
    if listener and listener.protocol in ("TLS", "TCP"):
        return f"no route with a working backend takes it on {listener}"
    return f"no listener takes {request.scheme} for {request.host} on port {request.port}"


def _is_served(backends: tuple[Backend, ...]) -> bool:
    return any(backend.weight > 0 and not backend.failure for backend in backends)


def _apply(entry: Entry, request: Request) -> Explanation:
    source, is_envoy = entry.source, entry.controller.is_envoy
    listeners = [acting.placement.listener for acting in entry.acting]
    listener = next((listener for listener in listeners if listener.port == request.port), listeners[0])
    decided = functools.partial(Explanation, listener=listener, route=source.route, rule=source.rule)
    granted = headers.of_cors(source.rule, request) if is_envoy else {}
    is_written = entry.match in source.rule.matches  # An entry that is added for preflights has no filter but CORS.
    edits = headers.of_filters(source.rule, on_request=False) if is_envoy and is_written else {}
    changes, backends = granted | edits, entry.backends()
    defect, redirect = source.defect(entry.controller), source.rule.redirect if is_written else None
    if entry.controller.refuses_rules_apart and (defect or not (redirect or _is_served(backends))):
        return decided(Outcome.RESPOND, 500, defect or f"{source} has no working backend", response_headers=edits)
    if redirect:
        location = actions.location(entry, redirect, request)
        return decided(Outcome.REDIRECT, redirect.status, location=location, response_headers=changes)
    if source.rule.cors_origins is not None and request.is_preflight and backends:
        return decided(Outcome.RESPOND, 200, "the CORS filter answers preflights itself", response_headers=granted)
    if not _is_served(backends):
        status = next((backend.failure for backend in backends if backend.weight), None) or 500
        # Envoy's 503 for a cluster without endpoints passes the rule's filters.
        changes = changes if status == 503 else {}
        return decided(Outcome.RESPOND, status, f"{source} has no working backend", response_headers=changes)
    target = actions.rewritten(entry, request)
    sent = headers.of_filters(source.rule, on_request=True) if is_envoy else {}
    return decided(Outcome.FORWARD, backends=backends, forwarded=target, request_headers=sent, response_headers=changes)


def _notes(arrival: Arrival, request: Request) -> Iterator[str]:
    if arrival.seen and arrival.seen.path != request.path:
        yield f"The path is normalised to {arrival.seen.path} before any rule sees it."
    if entry := arrival.entry:
        if entry.source.rule.has_auth and request.is_preflight:
            yield "The login comes before CORS, and a browser sends a preflight without cookies."
        others = {source.rule: source for source in entry.acting if source.rule is not entry.source.rule}
        for source in others.values():
            yield f"{entry.controller.name} adds the backends of {source}, which has the same match."
        if all(source.placement.listener.port != request.port for source in entry.acting):
            yield "The route is attached on another port, whose route table Cilium shares with this one."


def _losers(verdicts: Verdicts, proxy: Proxy, arrival: Arrival, request: Request) -> Iterator[Loser]:
    """Yield every rule, or whole route, that names the request's host and does not get the request."""
    name = request.bare_authority.lower()
    table = (arrival.chain and arrival.chain.table) or {}
    consulted = list(consulted_hosts(table, request, proxy.gateway.controller))
    winners = {source.rule for source in arrival.entry.acting} if arrival.entry else set()
    reasons: dict[Rule, Loser] = {}
    seen = {arrival.chain.stream.route} if arrival.chain and arrival.chain.stream else set()
    for host in (table[hostname] for hostname in hostnames.covering(name) if hostname in table):
        for entry in host.entries:
            missed = entry.mismatch(request)
            if host in consulted:
                reason = missed or _why_outranked(entry, arrival.entry)
            else:
                reason = missed or _why_not_consulted(host.hostname, request, entry.controller)
            for source in entry.sources:
                seen.add(source.route)
                if not source.rule.is_gate_rule and (source.rule not in reasons or not missed):
                    reasons[source.rule] = Loser(source.route, source.rule, reason)
    yield from (loser for rule, loser in reasons.items() if rule not in winners)
    yield from _absent_routes(verdicts, proxy, name, seen)


def _absent_routes(verdicts: Verdicts, proxy: Proxy, name: str, seen: set[Route]) -> Iterator[Loser]:
    for verdict in verdicts.routes:
        route = verdict.route
        if route in seen or verdict.gateway not in (None, proxy.gateway):
            continue
        if any(hostnames.covers(hostname, name) for hostname in route.hostnames):
            refusal = f"is not accepted: {verdict.conditions['Accepted'].message}"
            yield Loser(route, None, "is not served on this listener" if verdict.is_accepted else refusal)


def _why_not_consulted(hostname: str, request: Request, controller: Controller) -> str:
    if controller.port_hides_wildcards and request.authority != request.bare_authority and hostname != hostnames.ANY:
        return f"is for {hostname}, which {controller.name} does not match to a Host header with a port"
    return f"is for {hostname}, and {controller.name} tries only the routes of the most specific hostname"


def _why_outranked(entry: Entry, winner: Entry | None) -> str:
    if winner is None:
        return "is on another listener than the one that the Host header names"
    ours, theirs = entry.rank, winner.rank
    if ours < theirs:
        return "matches, but the winner's hostname is more specific"
    path = f"{describe_path(winner.match)} comes before {describe_path(entry.match)}"
    counted = ", of which a method is one" * entry.controller.ranks_by_conditions
    more = (f"headers{counted}", "headers exactly", "query parameters", "query parameters exactly")
    merits = (path, path, "the winner names the method", *(f"the winner matches more {what}" for what in more))
    for index, merit in enumerate(merits):
        if ours[index] != theirs[index]:
            return f"matches, but {merit}"
    if entry.sources[-1].route is winner.source.route:
        return "matches as well, but the winner comes first in the route"
    return "matches as well, but the winner's route comes first, by hostname, age and then name"
