"""The whole edge by host: whose each is, and where each of its rules leads. `map` and `status` both show this."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from ..cluster.edge import LiveEdge
from ..diff.answers import answer
from ..diff.trials import starred
from ..kube import hostnames
from ..kube.objects import Json
from ..kube.route_kinds import TRANSPORTS
from ..probe.calls import front_page
from ..routing import Explanation, Request, Verdicts, examples, explanations, gate_rule
from ..routing.listeners import Listener
from ..routing.protection import Protection
from ..routing.proxies import Proxy, dispatch
from ..routing.routes import ROOT, Compare, Match, Route

_SCHEMES = {"HTTP": ("http", 80), "HTTPS": ("https", 443), "TLS": ("TLS passthrough", 443)}
_UNREACHED = "no request was found that reaches it"
_Test = Callable[[object], bool]


class Way(NamedTuple):
    """One match of a rule, as it is served on a host."""

    when: str
    route: Route
    rule: int
    ends: tuple[tuple[str, str], ...]
    """Each place where a request ends, with its percentage."""
    backends: tuple[str, ...]
    """The NAMESPACE/NAME:PORT of each Service that gets a share."""
    access: Protection
    notes: tuple[str, ...]

    @property
    def is_reached(self) -> bool:
        return _UNREACHED not in self.notes


@dataclasses.dataclass
class ShownHost:
    name: str
    gateway: str
    teams: list[str] = dataclasses.field(default_factory=list)
    listeners: dict[Listener, None] = dataclasses.field(default_factory=dict)
    ways: dict[Way, dict[str, None]] = dataclasses.field(default_factory=dict)
    """The matches in the order in which they are tried, each with the schemes on which it is served."""

    @property
    def title(self) -> str:
        return "any other host" if self.name == hostnames.ANY else self.name

    @property
    def team(self) -> str | None:
        return ", ".join(self.teams) or None

    @property
    def schemes(self) -> list[str]:
        return list(dict.fromkeys(map(_scheme, self.listeners)))

    @property
    def backends(self) -> list[str]:
        return list(dict.fromkeys(backend for way in self._own_ways for backend in way.backends))

    @property
    def is_routed(self) -> bool:
        return bool(self._own_ways)

    @property
    def lock(self) -> Protection | None:
        """Return what every request must pass before it reaches a backend, if there is such a protection."""
        asked = [way.access for way in self._own_ways if way.backends]
        return next((widest for widest in asked if widest and all(own.is_within(widest) for own in asked)), None)

    @property
    def _own_ways(self) -> list[Way]:
        """Return the ways apart from the platform's own for this host, such as those to a login's pages."""
        home = self.gateway.partition("/")[0]
        return [way for way in self.ways if (way.route.namespace, way.route.revision) != (home, gate_rule.RESERVED)]

    def condition(self, way: Way) -> str:
        """Return the way's match, with its schemes where the host has others too."""
        return way.when + (f" (on {', '.join(self.ways[way])})" if len(self.ways[way]) < len(self.schemes) else "")

    def exception(self, way: Way) -> str | None:
        """Say who can reach the way's backends, if the host's lock does not say it."""
        if not way.backends or way.access == (self.lock or Protection()):
            return None
        return f"only for {way.access}" if way.access else "open to anyone"

    def as_json(self) -> Json:
        rules = [
            {"when": way.when, "on": list(on), "kind": way.route.kind, "route": way.route.key, "rule": way.rule}
            | {"to": dict(way.ends), "access": str(way.access), "notes": list(way.notes)}
            for way, on in self.ways.items()
        ]
        named = {"host": self.name, "gateway": self.gateway, "team": self.team, "on": self.schemes}
        return named | {"backends": self.backends, "protection": self.lock and str(self.lock), "rules": rules}


def hosts(
    verdicts: Verdicts, teams: Mapping[str, str], *, is_secret: _Test | None = None, shows_values: bool = True
) -> list[ShownHost]:
    """Return every host of every Gateway. `teams` gives the team of each namespace.

    `is_secret` finds the placeholders of a stack's secrets. Without `shows_values`, a match only names its headers and
    query parameters.
    """
    found: dict[tuple[str, str], ShownHost] = {}

    def on(gateway: str, listener: Listener, hostname: str) -> ShownHost:
        name = name_of(listener, hostname)
        host = found.setdefault((gateway, name), ShownHost(name, gateway))
        host.listeners[listener] = None
        return host

    for key, proxy in verdicts.proxies.items():
        for hostname, listener, match, request, explanation in _served(verdicts, proxy):
            way = _way(_when(match, shows_values) if match else "every connection", request, explanation)
            way = _without_placeholders(way, is_secret) if is_secret else way
            on(key, listener, hostname).ways.setdefault(way, {})[_scheme(listener)] = None
    for judged in verdicts.listeners:
        if name_of(judged.listener, judged.listener.hostname) != hostnames.ANY or not judged.attached_routes:
            on(judged.gateway.manifest.key, judged.listener, judged.listener.hostname)
    for host in found.values():
        host.teams = _teams(host, verdicts, teams)
    return sorted(found.values(), key=lambda host: (host.gateway, not host.teams, host.teams, host.name))


def of_cluster(edge: LiveEdge) -> list[ShownHost]:
    """Return the running hosts. A cluster does not tell which header values are secret, so none is shown."""
    teams = edge.running.teams | (dict.fromkeys(edge.team.namespaces, edge.team.team) if edge.team else {})
    found = hosts(edge.running.verdicts, teams, shows_values=False)
    if terms := edge.team:
        found = [host for host in found if any(map(edge.promise, host.listeners)) or terms.team in host.teams]
        return [dataclasses.replace(host, teams=[terms.team]) for host in found]
    return found


def name_of(listener: Listener | None, hostname: str) -> str:
    """Return a host's name. A TCP or UDP listener has no hostname, and goes by its port."""
    return f"{listener.protocol} port {listener.port}" if listener and listener.protocol in TRANSPORTS else hostname


def not_served(verdicts: Verdicts, concerns: Callable[[Route], bool] = bool) -> Iterator[str]:
    """Yield a sentence for each route and listener that serves nobody, and so has no way in the overview."""
    placed = {placement.route for placements in verdicts.placements.values() for placement in placements}
    for route, verdict in {verdict.route: verdict for verdict in verdicts.routes}.items():
        if route not in placed and concerns(route):
            yield f"{route} serves nobody: {verdict.conditions['Accepted'].message or 'no listener takes its hosts'}."
    for gateway in verdicts.gateways.values():
        if reason := gateway.refusal or gateway.rejection:
            yield f"{gateway.manifest} serves nobody: {reason}."
        else:
            yield from (f"The {idle} is not valid." for idle in gateway.conditions if idle not in gateway.valid)


def _served(verdicts: Verdicts, proxy: Proxy) -> Iterator[tuple[str, Listener, Match | None, Request, Explanation]]:
    for hostname, entry in examples.entries(proxy):
        reaching = examples.find_request(proxy, hostname, entry)
        request = reaching or front_page(proxy.gateway, entry.source.placement.listener, hostname)
        request = dataclasses.replace(request, target=request.path)  # A redirect would repeat the query.
        explanation = explanations.of_entry(verdicts, proxy, entry, request)
        explanation = dataclasses.replace(explanation, notes=() if reaching else (_UNREACHED,))
        for source in entry.sources:
            yield hostname, source.placement.listener, entry.match, request, explanation
    for stream in proxy.streams:
        listener, explanation = stream.placement.listener, explanations.of_stream(verdicts, proxy, stream)
        for hostname in stream.placement.hostnames:
            request = front_page(proxy.gateway, listener, hostname)
            is_by_port = listener.protocol in TRANSPORTS
            is_taken = proxy.oldest(listener) is stream if is_by_port else dispatch(proxy, request).rule is stream.rule
            notes = () if is_taken else (_UNREACHED,)
            yield hostname, listener, None, request, dataclasses.replace(explanation, notes=notes)


def _way(when: str, request: Request, explanation: Explanation) -> Way:
    """Describe what a rule does. What it sets in headers may be a credential, and is left out."""
    assert explanation.route and explanation.rule
    said = answer(request, explanation, {})
    ends = tuple((starred(end), share) for end, share in said.destinations.items())
    rewrite = [f"rewritten to {starred(said.rewritten)}"] if said.rewritten else []
    notes = (*explanation.notes, *rewrite, *explanation.demands.limits)
    backends = tuple(str(backend) for backend in explanation.backends if backend.weight)
    return Way(when, explanation.route, explanation.rule.index, ends, backends, explanation.access, notes)


def _without_placeholders(way: Way, is_secret: _Test) -> Way:
    """Say that a part is secret, where its placeholder would pass for the real value."""
    if is_secret(list(map(str, way.access.clients))):
        credentials = (*way.access.credentials, "an address on a secret list")
        way = way._replace(access=way.access._replace(clients=(), credentials=credentials))
    if is_secret([way.ends, way.route.rules[way.rule].body.get("backendRefs")]):
        way = way._replace(ends=(("a secret destination", "100%"),), backends=("a secret destination",))
    notes = tuple(note for note in way.notes if not is_secret(note))
    return way._replace(when="a secret match" if is_secret(way.when) else way.when, notes=notes)


def _when(match: Match, shows_values: bool) -> str:
    compare, path = match.path or ROOT
    parts = [match.method, {Compare.PREFIX: path, Compare.EXACT: f"exactly {path}"}.get(compare, f"like {path}")]
    named = (*match.headers, *((f"?{name}", pattern) for name, pattern in match.query))
    conditions = (
        f"{name}{' like' if compare is Compare.REGEX else ':'} {value if shows_values else '…'}"
        for name, (compare, value) in named
    )
    return ", ".join([" ".join(filter(None, parts)), *conditions])


def _scheme(listener: Listener) -> str:
    name, usual = _SCHEMES.get(listener.protocol, (listener.protocol, listener.port))
    return name if listener.port == usual else f"{name}:{listener.port}"


def _teams(host: ShownHost, verdicts: Verdicts, teams: Mapping[str, str]) -> list[str]:
    """Return the teams that route the host, or else the one team that may."""
    if routing := {teams[way.route.namespace] for way in host.ways if way.route.namespace in teams}:
        return sorted(routing)
    selecting = [listener.namespaces for listener in host.listeners if listener.namespaces.mode == "Selector"]
    admitted = {team for own, team in teams.items() for rule in selecting if verdicts.inventory.admits(rule, own)}
    return list(admitted) if len(admitted) == 1 else []
