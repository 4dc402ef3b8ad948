"""Finds issuers and Certificates that fit their schemas, and that cert-manager or Let's Encrypt would refuse."""

import contextlib
import functools
import re
from collections.abc import Iterator
from typing import Any

from ..findings import Code, Finding, error
from ..kube import kinds
from ..kube.fields import Malformed, mappings, section, texts
from ..kube.objects import Json, Manifest
from ..sources.variables import holds_placeholder
from .certificates import every_certificate, issuer_of
from .subject import Subject

_LETS_ENCRYPT = re.compile(r"https://acme(-staging)?-v02\.api\.letsencrypt\.org/")
_EXAMPLE_DOMAINS = ("example.com", "example.net", "example.org")
_PROVIDERS = (
    "akamai",
    "azureDNS",
    "cloudDNS",
    "cloudflare",
    "route53",
    "acmeDNS",
    "digitalocean",
    "rfc2136",
    "webhook",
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
    for issuer in (*subject.of_kind(kinds.ISSUER), *subject.of_kind(kinds.CLUSTER_ISSUER)):
        with contextlib.suppress(Malformed):
            yield from _issuer(subject, issuer, section(issuer.body, "spec", "acme"))
    for certificate in every_certificate(subject):
        with contextlib.suppress(Malformed):
            yield from _certificate(subject, certificate)


def _issuer(subject: Subject, issuer: Manifest, acme: Json) -> Iterator[Finding]:
    email = str(acme.get("email")).lower().rpartition("@")[2]
    if acme.get("email") and _is_lets_encrypt(issuer) and (email in _EXAMPLE_DOMAINS or not _is_public(email)):
        message = f"Let's Encrypt refuses an email address at {email}"
        yield error(
            Code.ACME_REFUSES, message, "Write your own, or remove it.", issuer.place("spec", "acme", "email"), issuer
        )
    for index, solver in enumerate(mappings(acme, "solvers")):
        if "dns01" in solver and not (subject.plan and subject.plan.stack.hides(solver)):
            for problem in _solver_problems(section(solver, "dns01")):
                message = f"cert-manager would refuse the {issuer}: its DNS-01 solver {problem}"
                fix = "See https://cert-manager.io/docs/configuration/acme/dns01/."
                yield error(
                    Code.INVALID_OBJECT, message, fix, issuer.place("spec", "acme", "solvers", index, "dns01"), issuer
                )


def _solver_problems(solver: Json) -> Iterator[str]:
    named = [name for name in _PROVIDERS if solver.get(name) is not None]
    if len(named) != 1:
        yield f"must name one provider, of {', '.join(named or _PROVIDERS)}"
        return
    provider, given = named[0], section(solver, named[0])
    if provider == "rfc2136" and not (given.get("tsigKeyName") or section(given, "tsigSecretSecretRef").get("key")):
        return  # The webhook takes half a reference as none.
    yield from (
        f"needs {second} beside {first}"
        for first, second in _TOGETHER.get(provider, ())
        if given.get(first) and not given.get(second)
    )
    present = {key for key, value in given.items() if value not in (None, "")}
    yield from (
        f"cannot have both {first} and {second}"
        for first, second in _APART.get(provider, ())
        if {first, second} <= present
    )
    if provider == "cloudflare" and not any(map(given.get, _APART[provider][0])):
        yield "needs apiTokenSecretRef or apiKeySecretRef"
    for key in (name for name in given if name.endswith("SecretRef") and name not in _WHOLE_SECRET_BY_DEFAULT):
        if given[key] is not None and not all(map(section(given, key).get, ("name", "key"))):
            yield f"needs a name and a key in {key}"


def _certificate(subject: Subject, certificate: Manifest) -> Iterator[Finding]:
    ref = section(certificate.body, "spec", "issuerRef")
    if ref.get("group") in (None, "", "cert-manager.io") and ref.get("kind") not in (
        None,
        "",
        "Issuer",
        "ClusterIssuer",
    ):
        message = f"cert-manager has no issuer of the kind {ref['kind']}, and would refuse the {certificate}"
        fix = "Give the issuer its API group, as `group`."
        yield error(Code.INVALID_OBJECT, message, fix, certificate.place("spec", "issuerRef", "kind"), certificate)
    issuer = issuer_of(subject, certificate)
    for name in texts(certificate.spec, "dnsNames") if issuer and _is_lets_encrypt(issuer) else ():
        if not _is_public(name):
            message = f"Let's Encrypt issues nothing for {name}, which is under no public domain"
            yield error(
                Code.ACME_REFUSES,
                message,
                "Give this host a private CA as its issuer.",
                certificate.place(),
                certificate,
            )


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
