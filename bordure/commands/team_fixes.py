"""Rewrites a finding's fix for a team, which has neither the platform's stack nor its rights."""

import dataclasses
import re

from ..findings import Code, Finding

_THE_PLATFORMS = frozenset(
    {
        *(Code.CRD_MISSING, Code.CILIUM_MISSING, Code.ENVOY_GATEWAY_MISSING, Code.CLUSTER_DNS_DOWN),
        *(Code.OPERATOR_NOT_READY, Code.OPERATOR_STARTED_EARLY, Code.AGENT_NOT_READY, Code.ENVOY_NOT_READY),
        *(Code.CLASS_MISSING, Code.CLASS_NOT_ACCEPTED, Code.NO_POOL, Code.NO_ADDRESS, Code.NO_NODE_SELECTED),
        *(Code.ADDRESS_NOT_ANNOUNCED, Code.L2_LEASE_MISSING, Code.BGP_SESSION_DOWN, Code.NOTHING_LISTENING),
        *(Code.GATEWAY_MISSING, Code.GATEWAY_NOT_JUDGED, Code.GATEWAY_NOT_ACCEPTED, Code.GATEWAY_PORT_TAKEN),
        *(Code.ENVOY_CANNOT_BIND, Code.LISTENER_MISSING, Code.NO_LISTENER, Code.LISTENER_INVALID),
        *(Code.LISTENER_CONFLICT, Code.CERTIFICATE_NOT_READY, Code.CERTIFICATE_EXPIRING, Code.CERTIFICATE_EXPIRED),
        *(Code.HANDSHAKE_FAILED, Code.WRONG_CERTIFICATE, Code.NO_HTTP2, Code.PLAIN_HTTP_WRONG),
        *(Code.ROUTE_NOT_JUDGED, Code.STALE_CONFIGURATION, Code.DNS_RECORD_MISSING, Code.DNS_RECORD_WRONG),
    }
)
"""The faults in what the platform runs."""
_ONLY_IN_A_STACK = re.compile(r"probe: false|probe\.status|gate\.from")
_OF_A_TEAM = {
    Code.ROUTE_MISSING: "Apply it.",
    Code.BACKEND_NOT_GRANTED: "Use a Service of the route's own namespace, or ask the platform for `shares`.",
    Code.ROUTE_OUTSIDE_POLICY: "Change it or delete it, or ask the platform to widen the team's contract.",
}


def for_team(finding: Finding) -> Finding:
    sentences = re.split(r"(?<=\.) (?=[A-Z])", finding.fix)
    fix = " ".join(sentence for sentence in sentences if not _ONLY_IN_A_STACK.search(sentence))
    if finding.code in _THE_PLATFORMS:
        fix = f"If this lasts, pass it on to the platform, with this advice: {fix}"
    return dataclasses.replace(finding, fix=_OF_A_TEAM.get(finding.code, fix))
