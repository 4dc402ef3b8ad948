"""Finds issuers and certificates that cert-manager would refuse or never make, or an ACME server never issue."""

import collections
import contextlib
import functools
import ipaddress
import re
from collections.abc import Iterator
from typing import Any

from ..controllers.cilium import versions
from ..findings import Code, Finding, error, some_of, warning
from ..kube import hostnames, kinds
from ..kube.fields import Malformed, at, items_at, mappings, required, section, texts
from ..kube.objects import Json, Manifest, make
from ..routing.gateways import Gateway
from ..routing.inventory import ISSUER_ANNOTATIONS, SECRET
from ..routing.listeners import Listener
from ..routing.routes import ParentRef, read_parent
from ..sources.manifests import beneath
from ..sources.variables import holds_placeholder
from .subject import Subject

_USE_DNS01 = "Give the issuer a dns01 solver, or use another issuer for this host."
_LETS_ENCRYPT = re.compile(r"https://acme(-staging)?-v02\.api\.letsencrypt\.org/")
_EXAMPLE_DOMAINS = ("example.com", "example.net", "example.org")
_PROVIDERS = (
    *("akamai", "azureDNS", "cloudDNS", "cloudflare", "route53"),
    *("acmeDNS", "digitalocean", "rfc2136", "webhook"),
)
_AZURE_SECRET = ("clientID", "clientSecretSecretRef", "tenantID")
_TOGETHER = {
    "azureDNS": [(key, other) for key in _AZURE_SECRET for other in _AZURE_SECRET if key != other],
    "cloudflare": [("apiKeySecretRef", "email")],
    "rfc2136": [("tsigKeyName", "tsigSecretSecretRef"), ("tsigSecretSecretRef", "tsigKeyName")],
}
_APART = {
    "azureDNS": [("managedIdentity", key) for key in _AZURE_SECRET],
    "cloudflare": [("apiKeySecretRef", "apiTokenSecretRef")],
    "route53": [("accessKeyID", "accessKeyIDSecretRef")],
}
_WHOLE_SECRET_BY_DEFAULT = ("secretAccessKeySecretRef",)


def check(subject: Subject) -> Iterator[Finding]:
    certificates = _every_certificate(subject)
    yield from _passed_over(subject, certificates)
    yield from _uncovered(subject, certificates)
    for certificate in certificates:
        with contextlib.suppress(Malformed):
            issuer = issuer_of(subject, certificate)
            if issuer and section(issuer.body, "spec", "acme") and subject.is_whole("tls", "issuers", issuer.name):
                yield from _challenge(subject, certificate, issuer)
    for issuer in subject.of_kind(kinds.ISSUER, kinds.CLUSTER_ISSUER):
        with contextlib.suppress(Malformed):
            yield from _issuer(subject, issuer, section(issuer.body, "spec", "acme"))
    for certificate in certificates:
        with contextlib.suppress(Malformed):
            yield from _certificate(subject, certificate)


def _every_certificate(subject: Subject) -> list[Manifest]:
    """Return the declared Certificates, and those that cert-manager makes for an annotated Gateway's listeners."""
    made: dict[str, Manifest] = {}
    for listener, issuer in _annotated_listeners(subject):
        for secret in () if _why_passed_over(listener) else listener.certificates:
            spec = {"secretName": secret.name, "dnsNames": [], "issuerRef": issuer}
            origin = beneath(listener.manifest.origin, "spec", "listeners", listener.index)
            made.setdefault(secret.key, make(kinds.CERTIFICATE, secret.key, origin, spec=spec))
            made[secret.key].spec["dnsNames"].append(listener.hostname)
    declared = subject.of_kind(kinds.CERTIFICATE)
    secrets = set(map(_secret_of, declared))
    return [*declared, *(cert for key, cert in made.items() if key not in secrets)]


def _secret_of(certificate: Manifest) -> str:
    return f"{certificate.namespace}/{at(certificate.body, 'spec', 'secretName')}"


def _annotated_listeners(subject: Subject) -> Iterator[tuple[Listener, Json]]:
    """Yield each listener with a certificate on an annotated Gateway, with the issuer that the annotation names."""
    for owner in subject.verdicts.owners.values():
        for key, kind in zip(ISSUER_ANNOTATIONS, ("Issuer", "ClusterIssuer"), strict=True):
            if name := owner.manifest.annotations.get(key):
                issuer = {"name": name, "kind": owner.manifest.annotations.get("cert-manager.io/issuer-kind", kind)}
                yield from ((listener, issuer) for listener in owner.listeners if listener.certificates)


def relying_on_annotation(subject: Subject) -> Iterator[Listener]:
    """Yield each listener whose Secret nothing in the input makes, apart from the annotation of its owner."""
    declared = {*map(_secret_of, subject.of_kind(kinds.CERTIFICATE)), *subject.verdicts.inventory.declared(*SECRET)}
    return (listener for listener, _ in _annotated_listeners(subject) if listener.certificates[0].key not in declared)


def _why_passed_over(listener: Listener) -> str | None:
    if listener.hostname == hostnames.ANY:
        return "it has no hostname"
    is_foreign = any(ref.namespace != listener.manifest.namespace for ref in listener.certificates)
    return "its Secret is in another namespace" if is_foreign else None


def _passed_over(subject: Subject, certificates: list[Manifest]) -> Iterator[Finding]:
    secrets = {*map(_secret_of, certificates), *subject.verdicts.inventory.declared(*SECRET)}
    for listener, _ in _annotated_listeners(subject):
        if (why := _why_passed_over(listener)) and (secret := listener.certificates[0].key) not in secrets:
            message = f"cert-manager makes no Certificate for {listener}, whatever its annotation: {why}"
            fix = f"Change that, or write a Certificate that makes the Secret {secret}."
            yield warning(Code.CERTIFICATE_NOT_MADE, message, fix, listener.place(), listener)


def _uncovered(subject: Subject, certificates: list[Manifest]) -> Iterator[Finding]:
    """Warn of hosts that get a certificate for other names. That may do behind a CDN or a tunnel, which has its own."""
    names: dict[str, list[str]] = collections.defaultdict(list)
    for certificate in certificates:
        listed = (*items_at(certificate.body, "spec", "dnsNames"), at(certificate.body, "spec", "commonName"))
        names[_secret_of(certificate)] += (str(name).lower() for name in listed if name)
    for gateway, placements in subject.verdicts.placements.items():
        takers: dict[int, dict[str, Listener]] = collections.defaultdict(dict)
        for listener in gateway.serving:
            takers[listener.port][listener.hostname] = listener
        for route, listener, hosts, _ in placements:
            for host in (host for host in hosts if host != hostnames.ANY and listener.protocol == "HTTPS"):
                taker = hostnames.most_specific(takers[listener.port], host) or listener
                shown = [names.get(secret.key, []) for secret in taker.certificates]
                if shown and all(own and not _may_certify(subject, own, host) for own in shown):
                    message = f"{taker} takes {host}, and its certificate is only for {some_of(shown[0], 3)}"
                    fix = "Add the host to the Certificate's dnsNames. In a certificate, * stands for one label only."
                    place = route.manifest.place("spec", "hostnames")
                    yield warning(Code.CERTIFICATE_MISSES_HOST, message, fix, place, route)


def _may_certify(subject: Subject, names: list[str], host: str) -> bool:
    """Tell whether a certificate may be good for the host. Names with different unknown variables may be the same."""
    variables = subject.files.unknowns.named_in
    return any(hostnames.certifies(name, host) or "$" in name or variables(name) != variables(host) for name in names)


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
    verdicts, place, secret = subject.verdicts, certificate.place(), _secret_of(certificate)
    is_served = any(ref.key == secret for verdict in verdicts.listeners for ref in verdict.listener.certificates)
    if solvers and is_served and all("ingress" in section(solver, "http01") for solver in solvers):
        message = f"the challenges for {certificate} go to an Ingress, and its names lead to a Gateway"
        fix = (
            "Give the issuer a gatewayHTTPRoute solver, unless an Ingress controller answers on port 80 of these names."
        )
        yield warning(Code.HTTP01_UNREACHABLE, message, fix, place, certificate)
    plain: list[Listener] = []
    for parent in _solver_parents(certificate, solvers):
        if not parent.owner or parent.owner not in verdicts.owners:
            return
        plain += (
            listener for listener in verdicts.owners[parent.owner].named_by(parent) if listener.protocol == "HTTP"
        )
    namespace = certificate.namespace
    if plain and not any(verdicts.inventory.admits(listener.namespaces, namespace) for listener in plain):
        message = f"the challenge's route is made in {namespace}, and {plain[0]} admits {plain[0].namespaces}"
        yield error(Code.HTTP01_IMPOSSIBLE, message, "Admit that namespace in its allowedRoutes.", place, certificate)


def _solver_parents(certificate: Manifest, solvers: list[Json]) -> list[ParentRef]:
    """Return the parents of the challenges' routes, or none if some solver makes no route."""
    routes = [section(solver, "http01", "gatewayHTTPRoute") for solver in solvers]
    parents = [read_parent(ref, certificate.namespace) for route in routes for ref in mappings(route, "parentRefs")]
    return parents if all(routes) else []


def _challenged_gateways(subject: Subject, certificate: Manifest, issuer: Manifest) -> list[Gateway]:
    """Return the Gateways that take the challenges, or none if something outside the input may, as an Ingress."""
    gateways, secret = subject.verdicts.gateways, certificate.spec.get("secretName")
    if issuer.is_planned:  # A stack's solvers follow its listeners, and a closed Gateway gets none.
        served = ((verdict.gateway, verdict.listener.certificates) for verdict in subject.verdicts.listeners)
        return list(dict.fromkeys(gateway for gateway, refs in served if any(ref.name == secret for ref in refs)))
    keys = dict.fromkeys(
        parent.key for parent in _solver_parents(certificate, mappings(issuer.spec["acme"], "solvers"))
    )
    return [gateways[key] for key in keys] if keys.keys() <= gateways.keys() else []


def _http_ports(gateway: Gateway) -> list[int]:
    return [listener.port for listener in gateway.conditions if listener.protocol == "HTTP"]


def _obstacle(subject: Subject, gateway: Gateway) -> str | None:
    service = subject.verdicts.inventory.service_settings(gateway.manifest)
    with contextlib.suppress(ValueError):
        ranges = [ipaddress.ip_network(text) for text in texts(service, "loadBalancerSourceRanges")]
        if ranges and all(network.is_private and network.prefixlen for network in ranges):
            return "admits only private sources"
    return None if 80 in (ports := _http_ports(gateway)) else f"listens on {ports[0]}"


def _issuer(subject: Subject, issuer: Manifest, acme: Json) -> Iterator[Finding]:
    email = str(acme.get("email")).lower().rpartition("@")[2]
    if acme.get("email") and _is_lets_encrypt(issuer) and (email in _EXAMPLE_DOMAINS or not _is_public(email)):
        message, place = f"Let's Encrypt refuses an email address at {email}", issuer.place("spec", "acme", "email")
        yield error(Code.ACME_REFUSES, message, "Write your own, or remove it.", place, issuer)
    for index, solver in enumerate(mappings(acme, "solvers")):
        if "dns01" in solver and not (subject.plan and subject.plan.stack.hides(solver)):
            for problem in _solver_problems(section(solver, "dns01")):
                message = f"cert-manager would refuse the {issuer}: its DNS-01 solver {problem}"
                fix = "See https://cert-manager.io/docs/configuration/acme/dns01/."
                place = issuer.place("spec", "acme", "solvers", index, "dns01")
                yield error(Code.INVALID_OBJECT, message, fix, place, issuer)


def _solver_problems(solver: Json) -> Iterator[str]:
    named = [name for name in _PROVIDERS if solver.get(name) is not None]
    if len(named) != 1:
        yield f"must name one provider, of {', '.join(named or _PROVIDERS)}"
        return
    provider, given = named[0], section(solver, named[0])
    if provider == "rfc2136" and not (given.get("tsigKeyName") or section(given, "tsigSecretSecretRef").get("key")):
        return  # The webhook takes half a reference as none.
    for first, second in _TOGETHER.get(provider, ()):
        if given.get(first) and not given.get(second):
            yield f"needs {second} beside {first}"
    for first, second in _APART.get(provider, ()):
        if given.get(first) not in (None, "") and given.get(second) not in (None, ""):
            yield f"cannot have both {first} and {second}"
    if provider == "cloudflare" and not any(map(given.get, _APART[provider][0])):
        yield "needs apiTokenSecretRef or apiKeySecretRef"
    for key in (name for name in given if name.endswith("SecretRef") and name not in _WHOLE_SECRET_BY_DEFAULT):
        if given[key] is not None and not all(map(section(given, key).get, ("name", "key"))):
            yield f"needs a name and a key in {key}"


def _certificate(subject: Subject, certificate: Manifest) -> Iterator[Finding]:
    ref = section(certificate.body, "spec", "issuerRef")
    is_built_in = ref.get("group") in (None, "", "cert-manager.io")
    if is_built_in and ref.get("kind") not in (None, "", "Issuer", "ClusterIssuer"):
        message = f"cert-manager has no issuer of the kind {ref['kind']}, and would refuse the {certificate}"
        fix = "Give the issuer its API group, as `group`."
        yield error(Code.INVALID_OBJECT, message, fix, certificate.place("spec", "issuerRef", "kind"), certificate)
    issuer = issuer_of(subject, certificate)
    for name in texts(certificate.spec, "dnsNames") if issuer and _is_lets_encrypt(issuer) else ():
        if not _is_public(name):
            message = f"Let's Encrypt issues nothing for {name}, which is under no public domain"
            fix = "Give this host a private CA as its issuer."
            yield error(Code.ACME_REFUSES, message, fix, certificate.place(), certificate)


def _is_lets_encrypt(issuer: Manifest) -> bool:
    return _LETS_ENCRYPT.match(str(section(issuer.body, "spec", "acme").get("server"))) is not None


def _is_public(name: str) -> bool:
    """Tell whether a name is under a public domain. One with a variable that is yet to be filled in counts."""
    is_listed = _suffixes().privatesuffix(name.removeprefix("*.")) is not None and not name.endswith(".arpa")
    return is_listed or "$" in name or holds_placeholder(name)


@functools.cache
def _suffixes() -> Any:
    from publicsuffixlist import PublicSuffixList  # Slow to load, and few inputs need it.

    return PublicSuffixList(accept_unknown=False, only_icann=True)
