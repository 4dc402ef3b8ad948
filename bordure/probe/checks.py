"""Chooses the requests that prove an app's routes, each with what its answer must show."""

import dataclasses
from collections.abc import Iterator, Sequence

from ..controllers.cilium.versions import CILIUM
from ..controllers.traits import Demands
from ..findings import Code, Finding, error
from ..kube import hostnames
from ..kube.objects import Manifest
from ..kube.version import Version
from ..plan.contract import ClientSettings, TeamListener
from ..plan.steps import Assertion, GatedRoute, Probe, ServedHost
from ..routing import Explanation, Outcome, Request, Witness, assumed, judge, logins, route_request, witnesses
from ..routing.examples import deeper
from ..routing.routes import Rule, read_route
from ..rules import expectations
from . import calls
from .answers import UPSTREAM_HEADER, Expected

_CONNECTIONS = 8


@dataclasses.dataclass(frozen=True, eq=False)
class Check:
    listener: TeamListener
    request: Request
    expected: Expected
    about: str = ""
    """The words by which a message names what this check proves."""
    predicted: Explanation | None = None
    repeats: int = 1
    backend: str | None = None
    """The Service and port that the request leads to, if it goes to a helper route."""
    like: "Check | None" = None
    """The users' request that this one stands for, if it goes to a helper route."""
    counted: str | None = None
    """The Service and port that the helper route names, which may stand in for `backend`."""

    @property
    def services(self) -> frozenset[str]:
        """Return the backends that may get the request, each as NAMESPACE/NAME:PORT."""
        return frozenset([self.backend]) if self.backend else services_of(self.predicted)

    @property
    def is_made_up(self) -> bool:
        """Tell whether the request's path is invented, so that no user would ask for it."""
        return (self.expected.target or self.request.target).partition("?")[0].endswith(hostnames.SAMPLE_LABEL)

    @property
    def rule(self) -> Rule | None:
        return self.predicted.rule if self.predicted else None

    @property
    def demands(self) -> Demands:
        return self.predicted.demands if self.predicted else Demands()

    @property
    def costs_users(self) -> bool:
        """Tell whether the request would come out of an allowance that all users share. A helper's has none."""
        limit = self.demands.rate_limit
        return bool(limit and not limit.is_per_client) and not (self.is_revision or self.expected.is_anonymous)

    @property
    def is_revision(self) -> bool:
        return self.rule is not None and self.rule.is_gate_rule


class Prediction:
    """Predicts how routes answer on their listeners. `others` are further routes and policies, where those matter."""

    def __init__(self, routes: Sequence[GatedRoute], client: ClientSettings, others: Sequence[Manifest] = ()) -> None:
        self.hosts = list(dict.fromkeys(served for route in routes for served in route.hosts))
        self._ports = [(route.manifest, port) for route in routes for port in route.ports]
        own = {route.manifest.identity: route.manifest for route in routes}
        given = ({other.identity: other for other in others} | own).values()
        read = [read_route(route) for route in given if route.is_route]
        grants = [assumed.grant(route.manifest, to) for route in read for _, to in route.references()]
        parents = assumed.parents(dict.fromkeys(served.listener.assumed for served in self.hosts), client.foreign)
        self._verdicts = judge([*given, *grants, *parents], cilium=Version.parse(CILIUM))
        self.routes = [route for route in self._verdicts.backend_faults if route.manifest.identity in own]

    def of_rules(self) -> list[Check]:
        """Return checks of the gate's rule on every host, and of each safe match on each Gateway and scheme."""
        listeners = {_site(front_page(served)): served.listener for served in self.hosts}
        chosen: dict[object, Check] = {}
        for (route, rule, request), witness in calls.to_every_rule(self._verdicts):
            listener = listeners.get(_site(request))
            if not (listener and route in self.routes and witness.is_safe):
                continue
            if rule.is_gate_rule:
                is_passed_on = request.is_grpc and not listener.has_policies
                expected = Expected("backend" if is_passed_on else None, revision=rule.revision)
                chosen[rule, _site(request)] = Check(listener, request, expected, str(route), witness.predicted)
            elif witness.predicted.outcome in (Outcome.FORWARD, Outcome.REDIRECT) or witness.predicted.is_fixed:
                is_passed_on, about = listener.protocol == "TLS", f"rule {rule.index} of {route}"
                where = _site(request) if is_passed_on else (listener.gateway, listener.protocol)
                further = [] if is_passed_on else [*self._further(witness), *self._past_login(witness)]
                for call in (witness, *further):
                    check = Check(listener, call.request, call.expected, about, call.predicted)
                    chosen.setdefault((rule, where, call.request.target), check)
        return [*chosen.values(), *self.of_ports()]

    def redrawn(self, check: Check) -> Check | None:
        """Return the check, or a new one for its rule if another route takes its request, or None if none is left."""
        now = self.explain(check.request)
        own = {backend.service for backend in check.predicted.backends} if check.predicted else set()
        # Routes with equal matches share the requests, and a dead backend of this one would still hurt.
        if now.route in (None, *self.routes) or not own.isdisjoint(backend.service for backend in now.backends):
            return check
        alike = (other for other in self.of_rules() if (other.about, other.listener) == (check.about, check.listener))
        return next(alike, None)

    def of_every_rule(self) -> Iterator[Witness]:
        """Yield requests that reach the routes' own rules, whether or not they are safe to send."""
        return (witness for witness in witnesses(self._verdicts) if witness.route in self.routes)

    def explain(self, request: Request) -> Explanation:
        return route_request(self._verdicts, request, losers=False)

    def services_for(self, request: Request) -> frozenset[str]:
        return services_of(self.explain(request))

    def of_ports(self) -> list[Check]:
        """Return a check of each TCP port, which connects often enough to meet each backend with a fair share."""
        tcp = ((route, listener) for route, listener in self._ports if listener.protocol == "TCP")
        requests = ((route, port, Request("http", port.name, port.port, method="HEAD")) for route, port in tcp)
        return [Check(port, request, Expected(), str(route), repeats=_CONNECTIONS) for route, port, request in requests]

    def of_forgeries(self, checks: Sequence[Check]) -> list[Check]:
        """Return checks that forge each header that a login passes on. The proxy itself must refuse them."""
        chosen: dict[tuple[TeamListener, str], Check] = {}
        for check in checks:
            for name in check.rule.auth_headers if check.rule and check.expected.is_anonymous else ():
                request = dataclasses.replace(check.request, headers=(*check.request.headers, (name, "forged")))
                expected = Expected("proxy", 500, is_listed=check.expected.is_listed)
                forgery = Check(check.listener, request, expected, f"a client's {name}")
                chosen.setdefault((check.listener, name), forgery)
        return list(chosen.values())

    def of_hosts(self) -> list[Check]:
        """Return checks that each host answers at all, with its certificate."""
        return [any_answer(served.listener, served.host) for served in self.hosts if served.listener.protocol != "TLS"]

    def of_probe(self, probe: Probe) -> Iterator[Check]:
        """Yield the probe's check for each Gateway and scheme, at the first host that has a rule for it."""
        chosen: dict[tuple[str, str], Check] = {}
        for served in (candidate for candidate in self.hosts if candidate.listener.protocol != "TLS"):
            request = dataclasses.replace(front_page(served), target=probe.path, headers=tuple(probe.headers.items()))
            predicted = self.explain(request)
            expected = calls.guarded(predicted)._replace(answerer="backend", status=probe.status)
            where = served.listener.gateway, served.listener.protocol
            if where not in chosen or (predicted.rule and not chosen[where].rule):
                chosen[where] = Check(served.listener, request, expected, "the app's probe", predicted)
        yield from chosen.values()

    def of_assertion(self, assertion: Assertion) -> Iterator[Check | Finding]:
        """Yield an assertion's checks, or findings if the routes contradict it. Skip unsafe or foreign requests."""
        request = expectations.request_of(assertion)
        for served in self._serving(request.host, assertion.gateway):
            sent = dataclasses.replace(request, gateway=front_page(served).gateway)
            call = calls.predict(self._verdicts, sent)
            if call and (wish := expectations.unmet(assertion, call.predicted)) and call.predicted.rule:
                message = f"{request.method} {assertion.url} should {wish}, but by the routes it {call.predicted}"
                yield error(Code.EXPECTATION_FAILED, message, "Change the routes or the assertion.")
            elif call.is_safe if call else request.method in calls.SAFE_METHODS:
                plain = {"protocol": "HTTP", "trust": None} if request.scheme == "http" else {}
                listener = served.listener.model_copy(update={"port": request.port, **plain})
                expected = calls.guarded(call.predicted if call else None)._replace(
                    answerer="backend" if assertion.to else None,
                    status=assertion.status,
                    location=assertion.location,
                    asserted=True,
                )
                yield Check(listener, sent, expected, "the app's `expect`", call.predicted if call else None)

    def _serving(self, host: str, gateway: str | None) -> list[ServedHost]:
        """Return where the host is served on each Gateway, preferring HTTPS to HTTP."""
        by_gateway = {}
        for served in sorted(self.hosts, key=lambda served: served.listener.protocol):
            if hostnames.covers(served.host, host) and served.listener.protocol != "TLS":
                by_gateway[served.listener.gateway] = served
        return [served for name, served in by_gateway.items() if gateway in (None, name)]

    def _past_login(self, call: calls.Call) -> Iterator[calls.Call]:
        """Yield anonymous requests to the same rule, for the paths that an auth Service may answer by itself."""
        for path in logins.OWN_PATHS if call.expected.is_anonymous else ():
            other = calls.predict(self._verdicts, dataclasses.replace(call.request, target=path))
            if other and other.predicted.rule is call.predicted.rule:
                yield other

    def _further(self, call: calls.Call) -> list[calls.Call]:
        """Return another call to the same rule, if it takes one: a path beneath a prefix, or gRPC's health check.

        Another app may have a more specific rule for a prefix itself, and hardly for a path beneath it.
        """
        health_check = dataclasses.replace(call.request, target=calls.HEALTH_CHECK)
        further = calls.predict(self._verdicts, health_check if call.request.is_grpc else deeper(call.request))
        rule = call.predicted.rule
        # Without that header, a backend's 404 could not be told from Envoy's.
        is_marked = rule and all(change.name.lower() != UPSTREAM_HEADER for change in rule.header_changes)
        return [further] if further and is_marked and further.predicted.rule is rule and further.is_safe else []


def services_of(predicted: Explanation | None) -> frozenset[str]:
    return frozenset(str(backend) for backend in (predicted.backends if predicted else ()) if backend.weight)


def any_answer(listener: TeamListener, host: str) -> Check:
    request = front_page(ServedHost(listener=listener, host=host))
    return Check(listener, dataclasses.replace(request, target="/.well-known/bordure"), Expected())


def front_page(served: ServedHost) -> Request:
    listener = served.listener
    scheme = "http" if listener.protocol == "HTTP" else "https"
    gateway = f"{listener.namespace}/{listener.gateway}"
    return Request(scheme, hostnames.sample(served.host), listener.port, gateway=gateway)


def _site(request: Request) -> tuple[str | None, str, int]:
    return request.gateway, request.host, request.port
