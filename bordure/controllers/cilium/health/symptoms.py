"""Causes that are only suspicions until a real request has failed."""

import dataclasses
from collections.abc import Container, Iterator

from ....cluster.edge import LiveEdge
from ....findings import Code, Finding, Severity
from ....health import gateway, rule_findings
from ....health.targets import Target
from . import announcement, envoy_log, links, policies

_NO_CONNECTION = (Code.NOTHING_LISTENING, Code.NO_ANSWER)
_OTHER_CONFIGURATION = (
    Code.STALE_CONFIGURATION,
    Code.UNEXPECTED_ANSWER,
    Code.WRONG_BACKEND,
    Code.PLAIN_HTTP_WRONG,
    Code.HANDSHAKE_FAILED,
)
_OF_THE_PROXY = (*_NO_CONNECTION, *_OTHER_CONFIGURATION, Code.WRONG_CERTIFICATE, Code.NO_READY_BACKEND)

Cause = tuple[str, list[Finding]]
"""A link, and what is wrong with it."""


def candidates(edge: LiveEdge, target: Target, code: Code) -> Iterator[Cause]:
    """What may lie behind a symptom of this code, the likeliest first. Those that do not hold are empty."""
    found = target.gateway
    if not (found and found.cilium):
        return
    if code in (Code.DENIED_BY_POLICY, Code.NO_READY_BACKEND):
        closing = policies.network_policy(edge, target)
        yield "network policy", [dataclasses.replace(each, severity=Severity.ERROR) for each in closing]
    if code in _NO_CONNECTION:
        yield "pool", list(announcement.unannounced(edge, found))
        yield "pool", list(announcement.without_lease(edge, found))
        yield "pool", list(announcement.without_session(edge, found))
        yield "operator", list(links.down_on_its_nodes(edge, Code.ENVOY_NOT_READY))
    if code is Code.WRONG_CERTIFICATE:
        yield "certificate", list(gateway.renewal(edge, target))
    if code in _OF_THE_PROXY:
        yield "gateway", list(gateway.port_holders(edge, found))
        yield "route", list(rule_findings.stalls(edge, found))
        if code in _OTHER_CONFIGURATION:  # One Envoy serves all Gateways, and stops at a route table that it rejects.
            yield (
                "route",
                [each for other in edge.running.verdicts.placements for each in rule_findings.stalls(edge, other)],
            )
        yield "gateway", list(gateway.port_rivals(edge, found, older_only=False))
        yield "gateway", list(envoy_log.complaints(edge, found))
        yield "operator", list(links.down_on_its_nodes(edge, Code.AGENT_NOT_READY))


def refined(symptom: Finding, sound: Container[str]) -> Finding:
    """The same symptom, named for what the `sound` links have ruled out."""
    if symptom.code == Code.UNEXPECTED_ANSWER and "route" in sound:
        fix = "The route is in order, and the proxy has not taken it: see the logs of Cilium's agent and of Envoy."
        return dataclasses.replace(symptom, code=Code.STALE_CONFIGURATION, fix=fix)
    if symptom.code == Code.NO_READY_BACKEND and "endpoints" in sound:
        fix = "Its pods are ready: check that they listen on the Service's targetPort, and its appProtocol. "
        fix += "If only pods on Envoy's own node fail, see cilium/cilium#47591 and #48045."
        return dataclasses.replace(symptom, code=Code.BACKEND_UNREACHABLE, fix=fix)
    return symptom
