"""Finds certificates that cert-manager would never make, or an ACME server never issue through HTTP-01."""

import contextlib
import ipaddress
from collections.abc import Iterator

from ..controllers.cilium import versions
from ..findings import Code, Finding, error, warning
from ..kube import hostnames, kinds
from ..kube.fields import Malformed, at, mappings, required, section, texts
from ..kube.objects import Json, Manifest, make
from ..routing.gateways import Gateway
from ..routing.inventory import ISSUER_ANNOTATIONS, SECRET
from ..routing.listeners import Listener
from ..routing.routes import read_parent
from ..sources.manifests import beneath
from .subject import Subject

_USE_DNS01 = "Give the issuer a dns01 solver, or use another issuer for this host."


def check(subject: Subject) -> Iterator[Finding]:
    yield from _passed_over(subject)
    for certificate in every_certificate(subject):
        with contextlib.suppress(Malformed):
            issuer = issuer_of(subject, certificate)
            if issuer and section(issuer.body, "spec", "acme") and subject.is_whole("tls", "issuers", issuer.name):
                yield from _challenge(subject, certificate, issuer)


def every_certificate(subject: Subject) -> list[Manifest]:
    """Return the declared Certificates, and those that cert-manager makes for an annotated Gateway's listeners."""
    made: dict[str, Manifest] = {}
    for listener, issuer in _annotated_listeners(subject):
        for secret in () if _why_passed_over(listener) else listener.certificates:
            spec = {"secretName": secret.name, "dnsNames": [], "issuerRef": issuer}
            origin = beneath(listener.manifest.origin, "spec", "listeners", listener.index)
            made.setdefault(secret.key, make(kinds.CERTIFICATE, secret.key, origin, spec=spec))
            made[secret.key].spec["dnsNames"].append(listener.hostname)
    declared = subject.of_kind(kinds.CERTIFICATE)
    secrets = {f"{cert.namespace}/{at(cert.body, 'spec', 'secretName')}" for cert in declared}
    return [*declared, *(cert for key, cert in made.items() if key not in secrets)]


def _annotated_listeners(subject: Subject) -> Iterator[tuple[Listener, Json]]:
    """Yield each listener with a certificate on an annotated Gateway, with the issuer that the annotation names."""
    for owner in subject.verdicts.owners.values():
        for key, kind in zip(ISSUER_ANNOTATIONS, ("Issuer", "ClusterIssuer"), strict=True):
            if name := owner.manifest.annotations.get(key):
                issuer = {"name": name, "kind": owner.manifest.annotations.get("cert-manager.io/issuer-kind", kind)}
                yield from ((listener, issuer) for listener in owner.listeners if listener.certificates)


def _why_passed_over(listener: Listener) -> str | None:
    if listener.hostname == hostnames.ANY:
        return "it has no hostname"
    is_foreign = any(ref.namespace != listener.manifest.namespace for ref in listener.certificates)
    return "its Secret is in another namespace" if is_foreign else None


def _passed_over(subject: Subject) -> Iterator[Finding]:
    passed = [(found, why) for found, _ in _annotated_listeners(subject) if (why := _why_passed_over(found))]
    certificates = every_certificate(subject) if passed else ()
    made = {f"{cert.namespace}/{at(cert.body, 'spec', 'secretName')}" for cert in certificates}
    for listener, why in passed:
        if (secret := listener.certificates[0].key) not in made.union(subject.verdicts.inventory.declared(*SECRET)):
            message = f"cert-manager makes no Certificate for {listener}, whatever its annotation: {why}"
            fix = f"Change that, or write a Certificate that makes the Secret {secret}."
            yield warning(Code.CERTIFICATE_NOT_MADE, message, fix, listener.place(), listener)


def issuer_of(subject: Subject, certificate: Manifest) -> Manifest | None:
    ref = section(certificate.body, "spec", "issuerRef")
    kind, name = ref.get("kind") or "Issuer", required(ref, "name", str)
    issuers = subject.verdicts.inventory.declared(kinds.CERTIFICATE.group, str(kind))
    return issuers.get(name if kind == "ClusterIssuer" else f"{certificate.namespace}/{name}")


def _challenge(subject: Subject, certificate: Manifest, issuer: Manifest) -> Iterator[Finding]:
    solvers, names = mappings(issuer.spec["acme"], "solvers"), texts(certificate.spec, "dnsNames")
    if not names or any("dns01" in solver for solver in solvers):
        return
    place = certificate.place()
    for name in (name for name in names if name.startswith("*")):
        message = f"ACME never issues {name} through HTTP-01"
        yield error(Code.WILDCARD_NEEDS_DNS01, message, _USE_DNS01, place, certificate)
    if not issuer.is_planned:
        yield from _misdirected(subject, certificate, solvers)
    gateways = _challenged_gateways(subject, certificate, issuer)
    open_gateways = [gateway for gateway in gateways if _http_ports(gateway)]
    if gateways and not open_gateways:
        message = f"HTTP-01 needs port 80, which is closed on {', '.join(closed.manifest.name for closed in gateways)}"
        fix = f"Give it an HTTP listener; in a stack, set http to redirect. Or: {_USE_DNS01}"
        yield error(Code.HTTP01_IMPOSSIBLE, message, fix, place, certificate)
    elif gateways and all(gateway.controller.rivals_span_protocols for gateway in open_gateways):
        message = f"before {versions.Since.HTTP01}, Cilium answers ACME challenges with 404"
        yield error(Code.HTTP01_IMPOSSIBLE, message, f"Upgrade Cilium. Or: {_USE_DNS01}", place, certificate)
    elif gateways and all(obstacles := [_obstacle(subject, gateway) for gateway in open_gateways]):
        message = f"the ACME server must reach {names[0]} on port 80, and its Gateway {obstacles[0]}"
        yield warning(Code.HTTP01_UNREACHABLE, message, _USE_DNS01, place, certificate)


def _misdirected(subject: Subject, certificate: Manifest, solvers: list[Json]) -> Iterator[Finding]:
    verdicts, place = subject.verdicts, certificate.place()
    secret = f"{certificate.namespace}/{certificate.spec.get('secretName')}"
    is_served = any(ref.key == secret for verdict in verdicts.listeners for ref in verdict.listener.certificates)
    if solvers and is_served and all("ingress" in section(solver, "http01") for solver in solvers):
        message = f"the challenges for {certificate} go to an Ingress, and its names lead to a Gateway"
        fix = (
            "Give the issuer a gatewayHTTPRoute solver, unless an Ingress controller answers on port 80 of these names."
        )
        yield warning(Code.HTTP01_UNREACHABLE, message, fix, place, certificate)
    routes = [section(solver, "http01", "gatewayHTTPRoute") for solver in solvers]
    parents = [read_parent(ref, certificate.namespace) for route in routes for ref in mappings(route, "parentRefs")]
    owners = [verdicts.owners.get(parent.owner) if parent.owner else None for parent in parents]
    named = (
        listener for parent, owner in zip(parents, owners, strict=True) if owner for listener in owner.named_by(parent)
    )
    plain = [listener for listener in named if listener.protocol == "HTTP"]
    is_admitted = any(verdicts.inventory.admits(listener.namespaces, certificate.namespace) for listener in plain)
    if plain and all(routes) and all(owners) and not is_admitted:
        message = (
            f"the challenge's route is made in {certificate.namespace}, and {plain[0]} admits {plain[0].namespaces}"
        )
        yield error(Code.HTTP01_IMPOSSIBLE, message, "Admit that namespace in its allowedRoutes.", place, certificate)


def _challenged_gateways(subject: Subject, certificate: Manifest, issuer: Manifest) -> list[Gateway]:
    """Return the Gateways that take the challenges, or none if something outside the input may, as an Ingress."""
    gateways, secret = subject.verdicts.gateways, certificate.spec.get("secretName")
    if issuer.is_planned:  # A stack's solvers follow its listeners, and a closed Gateway gets none.
        served = (
            (gateway, ref)
            for gateway in gateways.values()
            for listener in gateway.conditions
            for ref in listener.certificates
        )
        return list(dict.fromkeys(gateway for gateway, ref in served if ref.name == secret))
    routes = [section(solver, "http01", "gatewayHTTPRoute") for solver in issuer.spec["acme"].get("solvers") or ()]
    keys = [read_parent(ref, certificate.namespace).key for route in routes for ref in mappings(route, "parentRefs")]
    return [gateways[key] for key in dict.fromkeys(keys)] if all(routes) and set(keys) <= gateways.keys() else []


def _http_ports(gateway: Gateway) -> list[int]:
    return [listener.port for listener in gateway.conditions if listener.protocol == "HTTP"]


def _obstacle(subject: Subject, gateway: Gateway) -> str | None:
    service = subject.verdicts.inventory.service_settings(gateway.manifest)
    with contextlib.suppress(ValueError):
        ranges = [ipaddress.ip_network(text) for text in texts(service, "loadBalancerSourceRanges")]
        if ranges and all(network.is_private and network.prefixlen for network in ranges):
            return "admits only private sources"
    return None if 80 in (ports := _http_ports(gateway)) else f"listens on {ports[0]}"
