"""Runs `bordure verify`: sends the cases, and judges answers, splits and nodePorts."""

import collections
import dataclasses
from collections.abc import Iterator, Mapping, Sequence

from ...cluster.api import Forbidden
from ...cluster.edge import LiveEdge
from ...cluster.waiting import Pending
from ...controllers.cilium.rules import envoy_limits
from ...deploy import gates
from ...findings import NOWHERE, Code, Finding, Severity, error, has_errors
from ...kube import kinds
from ...kube.objects import Json
from ...plan.model import Expectation
from ...probe import answers, comparison, proofs
from ...probe.calls import Call
from ...probe.checks import Check, Prediction
from ...probe.comparison import Split
from ...probe.failures import Standard
from ...probe.pods import Pods
from ...probe.sending import Exchange, Sender
from ...routing import Outcome
from ...rules import gateway_listeners, protection, route_attachment, route_backends
from . import against, cases


@dataclasses.dataclass(frozen=True)
class Options:
    unsafe: bool = False
    samples: int = 200
    """How many requests go to each address for each rule that splits its traffic."""
    old: against.OldController | None = None


@dataclasses.dataclass(frozen=True)
class Checked:
    exchange: Exchange
    findings: Sequence[Finding]
    backends: Sequence[str]
    """The Services of the pod that answered, if the answer shows it."""

    def as_json(self) -> Json:
        call, reply = self.exchange.call, self.exchange.reply
        return {
            "method": call.request.method,
            "url": call.request.url,
            "headers": dict(call.request.headers),
            "address": self.exchange.attempt.transfer.endpoint,
            "route": call.predicted.route.key if call.predicted.route else None,
            "rule": call.predicted.rule.index if call.predicted.rule else None,
            "predicted": call.predicted.outcome.value,
            "status": reply.status or None,
            "location": reply.headers.get("location"),
            "httpVersion": reply.http_version if reply.status else None,
            "backends": list(self.backends),
            "ok": not has_errors(self.findings),
        }


@dataclasses.dataclass(frozen=True)
class Result:
    findings: Sequence[Finding]
    checked: Sequence[Checked]
    splits: Sequence[Split]
    node_ports: Sequence[str]
    """The URLs of the nodePorts that answered."""


def verify(edge: LiveEdge, sender: Sender, options: Options) -> Result:
    findings = list(_unservable(edge))
    derived = cases.derived(edge, unsafe=options.unsafe)
    asserted, contradictions = cases.asserted(edge, unsafe=options.unsafe)
    findings += contradictions
    covered = {(call.gateway, str(call)) for call in asserted}
    exchanges = sender.send([*(call for call in derived if (call.gateway, str(call)) not in covered), *asserted])
    pods, meant = Pods(edge.snapshot.all(kinds.ENDPOINT_SLICE)), _meant_statuses(edge)
    checked = [_check(edge, exchange, asserted.get(exchange.call), pods, meant) for exchange in exchanges]
    findings += (finding for obstacles in sender.obstacles.values() for finding in obstacles)
    findings += (finding for result in checked for finding in result.findings)
    answered = ((exchange.attempt, exchange.reply, exchange.call.predicted) for exchange in exchanges)
    findings += proofs.of_forgeries(answered, sender.transfer)
    measured = []
    for repeats in _repeated(edge, sender, checked, options.samples):
        failures = (_check(edge, repeat, asserted.get(repeat.call), pods, meant).findings for repeat in repeats)
        if failure := next(filter(has_errors, failures), None):
            findings += failure
        else:
            measured.append(comparison.measure(repeats, pods))
    findings += filter(None, (split.finding for split in measured))
    _note_unshown(edge, checked, measured)
    if options.old:
        findings += against.differences(options.old, edge, exchanges, sender, pods)
    node_ports = list(_node_ports(edge))
    findings += (result for result in node_ports if isinstance(result, Finding))
    return Result(findings, checked, measured, [result for result in node_ports if isinstance(result, str)])


def _node_ports(edge: LiveEdge) -> Iterator[str | Finding]:
    """Yield each nodePort's URLs or findings. It passes no Gateway, so only its gate's probe can be sent."""
    if edge.plan is None:
        return
    at_once = edge.plan.step_options.model_copy(update={"timeout": 0})
    for app in edge.plan.apps.values():
        if not app.node_port or (edge.team and app.team != edge.team.team):
            continue
        if not app.node_port.proof.probe:
            edge.snapshot.skip(f"the nodePort of {app.name}", "it has probe: false")
            continue
        try:
            yield from gates.prove_node_port(edge.snapshot.cluster, at_once, app.node_port.proof)
        except Pending as failure:
            yield from failure.findings
        except Forbidden as refusal:
            edge.snapshot.skip(f"the nodePort of {app.name}", refusal.reason)


def _unservable(edge: LiveEdge) -> Iterator[Finding]:
    """Yield errors that no request shows: a rejected route gets none, and a missing backend fails as predicted."""
    verdicts = edge.intended.verdicts
    ours = {route.key for route in verdicts.backend_faults if edge.concerns(route)}
    ours |= {verdict.listener.key for verdict in verdicts.listeners if edge.concerns_listener(verdict.listener)}
    for rule in (gateway_listeners, route_attachment, route_backends, envoy_limits, protection):
        for finding in rule.check(edge.intended):
            if finding.severity is Severity.ERROR and finding.object in ours:
                yield finding if finding.place.file else dataclasses.replace(finding, place=NOWHERE)


def _meant_statuses(edge: LiveEdge) -> dict[str, Standard]:
    """Return a standard for each route of an app whose `probe.status` is a 5xx, as a maintenance page's is."""
    standards: dict[str, Standard] = {}
    for app in edge.plan.apps.values() if edge.plan else ():
        if (proof := app.proof) and proof.client and proof.probe and (proof.probe.status or 0) >= 500:
            asked = list(Prediction(proof.routes, proof.client).of_probe(proof.probe))
            standards |= dict.fromkeys(map(str, app.routes), Standard(asked))
    return standards


def _check(
    edge: LiveEdge, exchange: Exchange, expectation: Expectation | None, pods: Pods, meant: Mapping[str, Standard]
) -> Checked:
    call, found = exchange.call, [exchange.problem]
    if exchange.is_answered:
        difference = comparison.mismatch(exchange, pods) if edge.can_predict(call.predicted) else None
        found.append(difference)
        if expectation and expectation.status:  # The prediction has covered an assertion's backend and location.
            if expectation.status != exchange.reply.status:
                message = f"{exchange} should get {expectation.status}, but {answers.summary(exchange.reply)}"
                found.append(error(Code.EXPECTATION_FAILED, message, cases.ASSERTION_FIX, expectation.place))
        elif not difference:
            check = Check(exchange.attempt.listener, call.request, call.expected, predicted=call.predicted)
            if not meant.get(str(call.predicted.route), Standard()).is_meant(check, exchange.reply.status):
                found.append(comparison.application_error(exchange))
    return Checked(exchange, list(filter(None, found)), sorted(comparison.backends_seen(exchange, pods)))


def _repeated(edge: LiveEdge, sender: Sender, checked: Sequence[Checked], samples: int) -> Iterator[list[Exchange]]:
    """Yield the repeats of each split, once per Gateway. Even answers that name no pod show an unserved share."""
    failed = {result.exchange.call for result in checked if has_errors(result.findings)}
    calls = {(call.gateway, call.predicted.rule): call for call in (result.exchange.call for result in checked)}
    for call in calls.values():
        if len(comparison.shares(call)) < 2 or call in failed:
            continue
        if not call.is_safe or not call.predicted.forwarded or call.predicted.access or not samples:
            reason = "only safe, unprotected HTTP and gRPC requests are repeated" if samples else "--samples is 0"
            edge.snapshot.skip(f"the split of {_rule(call)}", reason)
            continue
        by_address = collections.defaultdict(list)
        for exchange in sender.send([call] * samples):
            by_address[exchange.attempt.transfer.endpoint].append(exchange)
        yield from by_address.values()


def _note_unshown(edge: LiveEdge, checked: Sequence[Checked], measured: Sequence[Split]) -> None:
    forwarded = [result for result in checked if result.exchange.call.predicted.outcome is Outcome.FORWARD]
    shown = {
        result.exchange.call.predicted.rule for result in forwarded if result.backends or has_errors(result.findings)
    }
    for result in forwarded:
        call = result.exchange.call
        if call.predicted.rule in shown or call.is_gate_rule:
            continue
        is_vouched = answers.UPSTREAM_HEADER in result.exchange.reply.headers or call.listener.is_passthrough
        what = "which backend answers" if is_vouched else "whether a backend answers, and which,"
        edge.snapshot.skip(f"{what} for {_rule(call)}", "the answer names no pod that these credentials can see")
    for split in measured:
        if split.counts is None:
            edge.snapshot.skip(f"the split of {_rule(split.first.call)}", "not every answer shows its Service")


def _rule(call: Call) -> str:
    rule = call.predicted.rule
    return f"rule {rule.index} of {call.predicted.route}" if rule else str(call)
