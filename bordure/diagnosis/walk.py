"""Takes each target through the links in order, and stops at the first that breaks users' requests."""

import contextlib
import dataclasses
import enum
import itertools
from collections.abc import Callable, Container, Iterator, Sequence

from ..cluster.api import Forbidden
from ..cluster.edge import LiveEdge
from ..controllers.cilium.health import diagnose as cilium
from ..controllers.envoy_gateway.health import diagnose as envoy_gateway
from ..findings import NOWHERE, Code, Finding, Severity, has_errors, warning
from ..health import cluster_dns, gateway, route, rule_findings, targets
from ..health.targets import NotVisible, Target
from ..kube import hostnames, kinds
from ..kube.addresses import is_ip
from ..kube.objects import Json
from ..probe import answers, comparison
from ..probe.pods import Pods
from ..probe.sending import Exchange, Sender
from ..routing import Request
from ..routing.gateways import Gateway


def _operator(edge: LiveEdge, found: Gateway | None) -> Iterator[Finding]:
    if found and found.controller.has_policies:
        return envoy_gateway.operator(edge, found)
    # With no Gateway to go by, a stack without Cilium must not be blamed for lacking it.
    return iter(()) if edge.plan and not edge.plan.config.has_cilium else cilium.operator(edge, found)


_SHARED_LINKS: dict[str, Callable[[LiveEdge, Gateway | None], Iterator[Finding]]] = {
    "CRDs": cilium.crds,
    "operator": _operator,
    "class": gateway.gateway_class,
    "pool": cilium.pool,
}
_HOST_LINKS = {"gateway": gateway.gateway, "listener": gateway.listener, "certificate": gateway.certificate}
_ROUTE_LINKS = {
    "route": route.route,
    "grant": route.grant,
    "service": route.service,
    "endpoints": route.endpoints,
    "policy": envoy_gateway.policy,
    "network policy": cilium.network_policy,
}
_REQUEST = "request"
_ABOUT_ROUTES = (
    Code.ROUTE_REJECTED,
    Code.ROUTE_NOT_JUDGED,
    Code.NO_READY_BACKEND,
    Code.DENIED_BY_POLICY,
    Code.AUTH_UNREACHABLE,
    Code.UNEXPECTED_ANSWER,
    Code.NOT_REFUSED,
)
_STOP_ONLY_CHANGES = (Code.OPERATOR_NOT_READY, Code.OPERATOR_STARTED_EARLY, Code.AGENT_NOT_READY)


class LinkState(enum.StrEnum):
    OK = "ok"
    BROKEN = "broken"
    STOPS_CHANGES = "stops changes"
    """Envoy goes on serving what it has, so the walk goes on."""
    NOT_CHECKED = "not checked"
    NOT_REACHED = "not reached"


_Result = tuple[LinkState, list[Finding]]


@dataclasses.dataclass(frozen=True, eq=False)
class Diagnosis:
    target: Target
    links: dict[str, LinkState]
    findings: Sequence[Finding]
    """What is wrong, with each cause before its symptom."""
    exchanges: Sequence[Exchange] = ()

    @property
    def broken_link(self) -> str | None:
        return self._first(LinkState.BROKEN)

    @property
    def changes_stop_at(self) -> str | None:
        return self._first(LinkState.STOPS_CHANGES)

    def _first(self, wanted: LinkState) -> str | None:
        return next((link for link, state in self.links.items() if state is wanted), None)

    def as_json(self) -> Json:
        return {
            "url": self.target.url,
            "gateway": self.target.gateway.manifest.key if self.target.gateway else None,
            "brokenLink": self.broken_link,
            "changesStopAt": self.changes_stop_at,
            "links": {link: state.value for link, state in self.links.items()},
            "codes": list(dict.fromkeys(finding.code for finding in self.findings)),
        }


def diagnose(edge: LiveEdge, sender: Sender, request: Request | None = None) -> list[Diagnosis]:
    """Diagnose the way of one request, or else that of every host."""
    chosen = [targets.for_url(edge, request)] if request else targets.for_every_host(edge)
    if not chosen and not edge.is_narrowed and not (edge.plan and not edge.plan.gateways):
        chosen = [Target(Request("https", hostnames.ANY, 443), hostnames.ANY)]
    walker = _Walker(edge)
    walked = [walker.walk(target, with_routes=True) for target in chosen]
    calls = itertools.chain.from_iterable(walk.target.calls for walk in walked if not walk.broken_link)
    by_call: dict[object, list[Exchange]] = {}
    for exchange in sender.send(list(calls)):
        by_call.setdefault(exchange.call, []).append(exchange)
    pods, diagnoses = Pods(edge.snapshot.all(kinds.ENDPOINT_SLICE)), []
    for walk in walked:
        own = list(itertools.chain.from_iterable(by_call.get(call, ()) for call in walk.target.calls))
        diagnoses.append(walk if walk.broken_link else _with_answers(edge, walk, own, pods))
    return [_with_stalls(edge, diagnosis) for diagnosis in diagnoses] if request else diagnoses


def with_dns(edge: LiveEdge, sender: Sender, diagnoses: Sequence[Diagnosis], resolver: str | None) -> list[Diagnosis]:
    """Put a further link before all others: whether each name leads to a Gateway that has its listener."""
    from ..probe import names  # Slow to import, and needed only here.

    edges: dict[str, set[str]] = {}
    for target in (diagnosis.target for diagnosis in diagnoses):
        if target.listener and target.hostname != hostnames.ANY and not is_ip(target.hostname):
            for found in edge.running.verdicts.gateways.values():
                serves = any(listener.hostname == target.listener.hostname for listener in found.serving)
                if (serves or found is target.gateway) and (frontend := sender.frontend(found)):
                    edges.setdefault(target.hostname, set()).update(frontend.addresses)
    problems = names.problems(edges, resolver)

    def judged(diagnosis: Diagnosis) -> Diagnosis:
        host = diagnosis.target.hostname
        found = [problems[host]] if host in problems else []
        state = LinkState.BROKEN if found else LinkState.OK if host in edges else LinkState.NOT_CHECKED
        links, findings = {"DNS": state} | diagnosis.links, [*found, *diagnosis.findings]
        return dataclasses.replace(diagnosis, links=links, findings=findings)

    return list(map(judged, diagnoses))


def behind_symptoms(edge: LiveEdge, seen: Sequence[Finding]) -> list[Finding]:
    """Return the errors on the way to the hosts that a gate promised, once its own requests have failed."""
    named = {symptom.object for symptom in seen}
    hosts = named.intersection(listener.host for listener in edge.promised)
    codes = list(dict.fromkeys(symptom.code for symptom in seen))
    walker = _Walker(edge)
    findings = list(cluster_dns.check(edge.snapshot))
    for target in targets.for_every_host(edge):
        promise = edge.promise(target.listener) if target.listener else target.absent
        is_named = any(serving.key in named for serving in target.routes)
        if is_named or (promise in edge.promised and (not hosts or getattr(promise, "host", None) in hosts)):
            diagnosis = walker.walk(target, with_routes=any(code in _ABOUT_ROUTES for code in codes))
            findings += diagnosis.findings
            for code in () if diagnosis.broken_link else codes:
                findings += _cause(edge, target, code)[1]
    return [finding for finding in dict.fromkeys(findings) if finding.severity is Severity.ERROR]


class _Walker:
    def __init__(self, edge: LiveEdge) -> None:
        self._edge = edge
        self._shared: dict[tuple[str, Gateway | None], _Result] = {}

    def walk(self, target: Target, *, with_routes: bool) -> Diagnosis:
        links = dict.fromkeys((*_SHARED_LINKS, *_HOST_LINKS, *_ROUTE_LINKS, _REQUEST), LinkState.NOT_REACHED)
        findings: list[Finding] = []
        for name, (state, found) in self._results(target, with_routes):
            links[name] = state
            findings += found
            if state is LinkState.BROKEN:
                break
        return Diagnosis(target, links, findings)

    def _results(self, target: Target, with_routes: bool) -> Iterator[tuple[str, _Result]]:
        for name, shared in _SHARED_LINKS.items():
            if (name, target.gateway) not in self._shared:
                self._shared[name, target.gateway] = self._result(name, shared(self._edge, target.gateway))
            yield name, self._shared[name, target.gateway]
        is_lost = False
        for name, link in (_HOST_LINKS | _ROUTE_LINKS if with_routes else _HOST_LINKS).items():
            state, found = self._result(name, link(self._edge, target))
            yield name, (LinkState.NOT_CHECKED if is_lost and state is LinkState.OK else state, found)
            # Beyond a listener or route that could not be found, there is nothing to call fine.
            sought = {"listener": target.listener, "route": target.routes}.get(name, True)
            is_lost = is_lost or (state is LinkState.NOT_CHECKED and not sought)

    def _result(self, name: str, link: Iterator[Finding]) -> _Result:
        state, findings = LinkState.OK, []
        try:
            for finding in link:
                findings.append(finding if finding.place.file else dataclasses.replace(finding, place=NOWHERE))
        except NotVisible:
            state = LinkState.NOT_CHECKED
        except Forbidden as refusal:
            state = LinkState.NOT_CHECKED
            self._edge.snapshot.skip(f"the link {name}", refusal.reason)
        if has_errors([finding for finding in findings if finding.code not in _STOP_ONLY_CHANGES]):
            return LinkState.BROKEN, findings
        return LinkState.STOPS_CHANGES if has_errors(findings) else state, findings


def _with_answers(edge: LiveEdge, walked: Diagnosis, exchanges: Sequence[Exchange], pods: Pods) -> Diagnosis:
    target, seen = walked.target, list[Finding]()
    for exchange in exchanges:
        seen += _symptoms(edge, exchange, pods)
    failure = next((finding for finding in seen if finding.severity is Severity.ERROR), None)
    links = walked.links | {
        _REQUEST: LinkState.BROKEN if failure else LinkState.OK if exchanges else LinkState.NOT_CHECKED
    }
    link, causes = _cause(edge, target, failure.code) if failure else (_REQUEST, [])
    if causes:
        links[link] = LinkState.BROKEN
    else:
        sound = [name for name, state in links.items() if state is LinkState.OK]
        seen = [_refined(finding, sound) for finding in seen]
    said = {(cause.code, cause.object) for cause in causes}
    earlier = [finding for finding in walked.findings if (finding.code, finding.object) not in said]
    return Diagnosis(target, links, [*causes, *seen, *earlier], exchanges)


def _with_stalls(edge: LiveEdge, diagnosis: Diagnosis) -> Diagnosis:
    """Add what stalls the Gateway of a request that works, since it stops working when its node restarts."""
    if diagnosis.broken_link or diagnosis.target.gateway is None:
        return diagnosis
    found = [
        dataclasses.replace(stall, place=NOWHERE) for stall in rule_findings.stalls(edge, diagnosis.target.gateway)
    ]
    links = diagnosis.links | ({"gateway": LinkState.STOPS_CHANGES} if found else {})
    return dataclasses.replace(diagnosis, links=links, findings=[*found, *diagnosis.findings])


def _symptoms(edge: LiveEdge, exchange: Exchange, pods: Pods) -> Iterator[Finding]:
    if exchange.problem:
        yield exchange.problem
    if not exchange.is_answered or not edge.can_predict(exchange.call.predicted):
        return
    if difference := comparison.mismatch(exchange, pods):
        yield difference
    elif exchange.call.predicted.access.clients and answers.is_turned_away(exchange.reply):
        status, access = exchange.reply.status, exchange.call.predicted.access
        message = f"{exchange}: it gets {status}, since this machine is not among the {access}"
        yield warning(Code.NO_ROUTE, message, "Ask from an address of the app's access.from.")
    elif failure := comparison.application_error(exchange):
        yield failure


def _cause(edge: LiveEdge, target: Target, code: Code) -> tuple[str, list[Finding]]:
    """Return the link that lies behind a symptom of this code, and what is wrong with it."""
    with contextlib.suppress(NotVisible):
        for link, check in cilium.causes(edge, target, code):
            if findings := [dataclasses.replace(finding, place=NOWHERE) for finding in check]:
                return link, findings
    return _REQUEST, []


def _refined(symptom: Finding, sound: Container[str]) -> Finding:
    """Rename a symptom for what the `sound` links have ruled out."""
    if symptom.code == Code.UNEXPECTED_ANSWER and "route" in sound:
        fix = "The route is in order, and the proxy has not taken it: see the logs of its controller and of Envoy."
        return dataclasses.replace(symptom, code=Code.STALE_CONFIGURATION, fix=fix)
    if symptom.code == Code.NO_READY_BACKEND and "endpoints" in sound:
        fix = "Its pods are ready: check that they listen on the Service's targetPort, and its appProtocol. "
        fix += "If only pods on Envoy's own node fail, see cilium/cilium#47591 and #48045."
        return dataclasses.replace(symptom, code=Code.BACKEND_UNREACHABLE, fix=fix)
    return symptom
