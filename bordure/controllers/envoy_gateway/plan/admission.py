"""The CEL by which admission keeps a team's policies from opening its protected hosts, or from hurting other teams.

A policy for a route replaces that of the listener. Admission cannot see which hosts that route serves, so each policy
of a team must leave all the team's protections whole.
"""

from collections.abc import Iterator

from ....kube import hostnames
from ....kube.cel import every, literal, optional, owns
from ....kube.objects import Json
from ....plan.contract import Contract, TeamListener
from ..installation import BACKEND_POLICY, EXTENSION_POLICY, GROUP, OF_ROUTING, ROUTE_FILTER, SECURITY_POLICY

Check = tuple[str, str]
"""An expression that must hold, and the message for when it does not."""

_WRITTEN = (SECURITY_POLICY, BACKEND_POLICY, ROUTE_FILTER)
RESOURCES = [kind.plural for kind in (*_WRITTEN, EXTENSION_POLICY)]
_PLAIN_TEXT = r"r'^([^%]|%%)*$'"


def role_rules(verbs: list[str]) -> list[Json]:
    """Return a team's rights. It may not write extensions, which run in the Envoy that all teams share."""
    read = [kind.plural for kind in OF_ROUTING if kind not in _WRITTEN]
    return [
        {"apiGroups": [GROUP], "resources": [kind.plural for kind in _WRITTEN], "verbs": verbs},
        {"apiGroups": [GROUP], "resources": read, "verbs": ["get", "list"]},
    ]


def protected_listeners(contract: Contract) -> list[TeamListener]:
    return [listener for listener in contract.listeners if listener.has_policies and contract.access_for(listener.host)]


def policy_checks(contract: Contract, *, shares_closed_port: bool) -> Iterator[Check]:
    """Yield the checks of a team's policies. `shares_closed_port` says that some protected host has plain HTTP."""
    yield (
        every("object.spec.targetSelectors", "s", "!has(s.namespaces) || s.namespaces.from == 'Same'"),
        "A policy may target only routes of its own namespace.",
    )
    has_plain_body = "!has(r.body) || has(r.body.inline) && r.body.inline.matches(" + _PLAIN_TEXT + ")"
    overrides = f"{optional('object.spec.responseOverride')}.map(o, has(o.response), o.response)"
    yield (
        f"(!has(object.spec.directResponse) || [object.spec.directResponse].all(r, {has_plain_body}))"
        f" && {overrides}.all(r, {has_plain_body})",
        "Write the body inline, with each % as %%. Envoy reads it as a format, and a bad one stalls the Gateway.",
    )
    yield from security_checks(contract)
    if shares_closed_port:
        by_login = "has(object.spec.extAuth) && " + optional("object.spec.extAuth.recomputeRoute", "false")
        by_token = (
            "has(object.spec.jwt) && object.spec.jwt.providers.exists(p, has(p.recomputeRoute) && p.recomputeRoute)"
        )
        yield (
            f"object.kind != {literal(EXTENSION_POLICY.kind)} && !({by_login}) && !({by_token})",
            "A protected host shares the port for plain HTTP, so no extension or recomputeRoute may lead a request to "
            "another route after its checks.",
        )


def security_checks(contract: Contract) -> Iterator[Check]:
    hosts = list(dict.fromkeys(listener.host for listener in protected_listeners(contract)))
    if not hosts:
        return
    used = {"authorization"}
    for access in map(contract.access_for, hosts):
        used |= {
            key
            for key, is_set in (("basicAuth", access.basic), ("jwt", access.jwt), ("extAuth", access.login))
            if is_set
        }
    is_other, protects = f"object.kind != {literal(SECURITY_POLICY.kind)}", f"The platform protects {', '.join(hosts)}"
    yield (
        f"{is_other} || has(object.spec.mergeType) && object.spec.mergeType != 'Replace'",
        f"{protects}, and this policy would replace the platform's. Give it mergeType: StrategicMerge.",
    )
    yield (
        f"{is_other} || {' && '.join(f'!has(object.spec.{key})' for key in sorted(used))}",
        f"{protects} with {', '.join(sorted(used))}, which the team's policies may not set. "
        f"Ask the platform for teams.{contract.team}.hosts[].access.",
    )


def route_checks(contract: Contract) -> Iterator[Check]:
    """Keep a host that has its own listener off those of a wildcard above it, wherever that would do harm."""
    served = [listener for listener in contract.listeners if listener.has_policies]
    for host in dict.fromkeys(listener.host for listener in served):
        above = [listener for listener in served if listener.host != host and hostnames.covers(listener.host, host)]
        # A host's policy does not reach a wildcard's listener on another port.
        own = {(listener.gateway, listener.port) for listener in served if listener.host == host}
        unguarded = [it for it in above if contract.access_for(host) and (it.gateway, it.port) not in own]
        if unguarded:
            yield _keeps_off(contract, host, unguarded, f"The platform protects {host} on its own listener.")
        # These listeners share one table for each port, and Envoy refuses a port that has a name twice.
        if sharing := [listener for listener in above if listener.protocol != "HTTPS" and listener not in unguarded]:
            reason = f"{host} has its own listener, and on two it would stall the port for every team."
            yield _keeps_off(contract, host, sharing, reason)


def _keeps_off(contract: Contract, host: str, listeners: list[TeamListener], reason: str) -> Check:
    holders = sorted({home.parent[2] for listener in listeners for home in (listener, listener.moved(contract.team))})
    names = sorted({listener.name for listener in listeners})
    is_its = owns([host], [other for other in contract.hosts if other != host])
    is_there = f"p.name in {literal(holders)} && (!has(p.sectionName) || p.sectionName in {literal(names)})"
    return (
        f"!variables.hostnames.exists(h, {is_its}) || !variables.parents.exists(p, {is_there})",
        f"{reason} Attach to that, and not to {', '.join(names)}.",
    )
