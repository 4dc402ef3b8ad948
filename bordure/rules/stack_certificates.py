"""Certificates that would never be issued, or would be issued too often."""

import ipaddress
from collections.abc import Iterator

from .. import hostnames, versions
from ..config.platform import Gateway
from ..findings import Finding, error, warning
from ..objects import Manifest
from ..plan.model import Plan
from ..plan.references import unknown_name
from ..plan.trust import LETS_ENCRYPT

_USE_DNS01 = "Give the issuer a dns01 solver, or use another issuer for this host."


def check(plan: Plan) -> Iterator[Finding]:
    tls = plan.config.tls
    if tls.default_issuer and tls.default_issuer not in tls.issuers:
        unknown = unknown_name(
            plan.stack, ("tls", "issuers"), tls.default_issuer, tls.issuers, ("tls", "defaultIssuer")
        )
        yield from filter(None, [unknown])
    for gateway in plan.gateways.values():
        for certificate in gateway.certificates:
            yield from _challenge(plan, certificate)
    if plan.gateways and not plan.findings:
        yield from _unused(plan)
    for name, issuer in tls.issuers.items():
        if issuer.acme and issuer.acme.server in ("production", LETS_ENCRYPT["production"]) and not tls.backup:
            message = (
                "a rebuilt cluster would order its certificates anew, and Let's Encrypt gives five alike in a week"
            )
            fix = "Set tls.backup to a file, and run `bordure certs save` after `up`."
            yield warning("certificates-not-kept", message, fix, plan.stack.place("tls", "issuers", name), name)


def _challenge(plan: Plan, certificate: Manifest) -> Iterator[Finding]:
    reference, names = certificate.spec["issuerRef"], certificate.spec["dnsNames"]
    issuer = plan.config.tls.issuers.get(reference["name"])
    if not issuer or not issuer.uses_http01 or not plan.stack.is_whole("tls", "issuers", reference["name"]):
        return
    place, key = certificate.place(), certificate.key
    for name in (name for name in names if name.startswith("*")):
        yield error("wildcard-needs-dns01", f"ACME never issues {name} through HTTP-01", _USE_DNS01, place, key)
    serving = {
        listener.gateway: plan.config.gateways[listener.gateway]
        for listener in plan.listeners
        if listener.trust == reference["name"] and any(hostnames.certifies(name, listener.host) for name in names)
    }
    open_gateways = [gateway for gateway in serving.values() if gateway.http != "closed"]
    if not open_gateways:
        message = f"HTTP-01 needs port 80, which is closed on {', '.join(serving)}"
        yield error("http01-impossible", message, f"Set http to redirect. Or: {_USE_DNS01}", place, key)
    elif plan.cilium_version < versions.CILIUM_HTTP01 and all(gateway.is_cilium for gateway in open_gateways):
        message = f"before {versions.CILIUM_HTTP01}, Cilium answers ACME challenges with 404"
        yield error("http01-impossible", message, f"Upgrade Cilium. Or: {_USE_DNS01}", place, key)
    elif all(obstacles := [_obstacle(gateway) for gateway in open_gateways]):
        message = f"the ACME server must reach {names[0]} on port 80, and its Gateway {obstacles[0]}"
        yield warning("http01-unreachable", message, _USE_DNS01, place, key)


def _obstacle(gateway: Gateway) -> str | None:
    ranges = [ipaddress.ip_network(text) for text in gateway.service.source_ranges]
    if ranges and all(network.is_private and network.prefixlen for network in ranges):
        return "admits only private sources"
    return None if gateway.ports.http == 80 else f"listens on {gateway.ports.http}"


def _unused(plan: Plan) -> Iterator[Finding]:
    served = [listener.host for listener in plan.listeners if listener.protocol == "HTTPS"]
    for name, certificate in plan.config.tls.certificates.items():
        if not any(hostnames.certifies(subject, host) for subject in certificate.names for host in served):
            message = f"the certificate {name} covers no host, and is not made (its wildcard spans one label)"
            fix = "Correct its names, or remove it."
            yield warning("setting-unused", message, fix, plan.stack.place("tls", "certificates", name), name)
