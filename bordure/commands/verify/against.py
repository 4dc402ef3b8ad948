"""Sends the same requests to the controller that the Gateway is to replace, and compares the answers."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

from ...cluster.edge import LiveEdge
from ...findings import CannotTell, Code, Finding, Severity, error
from ...ingress.controller import NginxController, class_of, every_ingress
from ...ingress.servers import Nginx
from ...ingress.trials import Variant, trials
from ...kube import kinds
from ...kube.hostnames import ANY
from ...probe import answers, comparison, curl
from ...probe.calls import NOBODYS_HOST, Call, predict
from ...probe.pods import Pods
from ...probe.sending import Exchange, Sender
from ...routing.requests import Request, same_url
from ...sources.inputs import ClusterInput

_MINOR = (Variant.UNCLEAN, Variant.CASE, Variant.SUFFIX, Variant.DEEPER_NAME, Variant.CORS, Variant.SCHEME)
_FIX = "Make the route do as the old controller does, or accept the change before you move DNS."


@dataclasses.dataclass(frozen=True)
class OldController:
    address: str
    ports: Mapping[int, int] = dataclasses.field(default_factory=dict)
    """The old controller's port for a listener's port, where the two differ."""


def differences(
    old: OldController, edge: LiveEdge, exchanges: Sequence[Exchange], sender: Sender, pods: Pods
) -> Iterator[Finding]:
    """Yield where the old controller answers otherwise. Its certificate is not judged, since it is on its way out."""
    sent = {exchange.call.request for exchange in exchanges}
    drawn = {call: variant for call, variant in _from_old_rules(edge) if call.request not in sent}
    exchanges = [*exchanges, *(sender.send(list(drawn)) if drawn else ())]
    worthy: dict[Request, Exchange] = {}
    for exchange in exchanges:
        if exchange.is_answered and not exchange.call.is_gate_rule and exchange.call.request.host != NOBODYS_HOST:
            worthy[exchange.call.request] = exchange
    answered = list(worthy.values())
    requests = [_redirected(old, exchange) for exchange in answered]
    replies = sender.transfer(requests)
    if replies and not any(reply.status for reply in replies):
        message = f"nothing answers at {requests[0].endpoint}: {replies[0].error}"
        raise CannotTell(error(Code.NO_OLD_CONTROLLER, message, "Correct --against, or give --against-port."))
    for new, request, reply in zip(answered, requests, replies, strict=True):
        before = dataclasses.replace(new, attempt=dataclasses.replace(new.attempt, transfer=request), reply=reply)
        if found := _difference(before, new, pods):
            route = new.call.predicted.route
            message = f"{new.call}: at {request.endpoint} {found[1]}; through the Gateway {found[2]}"
            # No route can cure how nginx cleans a path or reads a prefix, and few clients send such a request.
            severity = Severity.WARNING if drawn.get(new.call) in _MINOR else found[0]
            subject = route.key if route else new.call.request.host
            yield Finding(Code.DIFFERS_FROM_OLD, severity, message, _FIX, subject=subject)


def _from_old_rules(edge: LiveEdge) -> Iterator[tuple[Call, Variant]]:
    """Yield calls drawn from the Ingresses of the Gateway's hosts, which reach paths that the routes forgot."""
    objects = {made.identity: made for made in (*edge.snapshot.all(kinds.INGRESS), *edge.files)}
    given, seen = ClusterInput(objects=list(objects.values())), set()
    for name in sorted({class_of(ingress) for ingress in every_ingress(given.objects)}):
        for request, variant in trials(Nginx(NginxController(given, name))):
            call = None if request.client or request in seen else predict(edge.intended.verdicts, request)
            seen.add(request)
            if call and call.is_safe:
                listener = call.listener
                is_moved = call.predicted.route if listener.hostname == ANY else edge.concerns_listener(listener)
                if is_moved:
                    yield call, variant


def _redirected(old: OldController, exchange: Exchange) -> curl.Transfer:
    port = old.ports.get(exchange.call.request.port, exchange.call.request.port)
    return dataclasses.replace(exchange.attempt.transfer, address=old.address, port=port, verify=False)


def _difference(old: Exchange, new: Exchange, pods: Pods) -> tuple[Severity, str, str] | None:
    """Return a difference's severity, what happened before and what happens now, or None if there is none."""
    told = answers.summary(old.reply), answers.summary(new.reply)
    places = [exchange.reply.headers.get("location", "") for exchange in (old, new)]
    if not same_url(*places):
        return Severity.ERROR, *told
    if old.reply.status != new.reply.status:
        # A redirect's status, such as ingress-nginx's 308 for a 301, matters little: browsers end at the same place.
        return Severity.WARNING if places[0] else Severity.ERROR, *told
    before, now = comparison.backends_seen(old, pods), comparison.backends_seen(new, pods)
    if before and now and before.isdisjoint(now.union(comparison.shares(new.call))):
        return Severity.ERROR, f"{' or '.join(sorted(before))} answers", f"{' or '.join(sorted(now))} does"
    if old.reply.http_version == "2" and new.reply.http_version != "2":
        return Severity.WARNING, "it gets HTTP/2", f"HTTP/{new.reply.http_version}"
    return None
