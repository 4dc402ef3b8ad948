"""Finds parts of the Gateway API that this Cilium ignores, or gets wrong, without a word."""

import contextlib
from collections.abc import Iterator

from ....findings import Code, Finding, KeyPath, error, warning
from ....kube.fields import Malformed, mappings, section
from ....kube.objects import GATEWAY_GROUP, Manifest
from ....kube.version import Version
from ....routing import actions, filters
from ....routing.routes import Route
from ....rules.subject import Subject
from ..traits import is_cilium
from ..versions import NEVER, Since, short

_Gap = tuple[Manifest | Route, KeyPath, str, str]
"""A use of a missing feature: the object, the field below its spec, the feature, and the fix."""


def check(subject: Subject) -> Iterator[Finding]:
    gaps = [*_listener_sets(subject), *_backend_policies(subject)]
    for gateway in subject.verdicts.gateways_of(is_cilium):
        if subject.cilium < Since.CLIENT_CERTIFICATES:
            with contextlib.suppress(Malformed):
                gaps.extend(_client_certificates(gateway.manifest))
    for route in subject.verdicts.routes_of(is_cilium):
        gaps.extend(_route_gaps(route, subject.cilium))
        yield from _mangled_redirects(route)
    for user, path, feature, fix in gaps:
        message = f"{user} uses {feature}, which Cilium {subject.cilium} does not implement"
        place = (user.manifest if isinstance(user, Route) else user).place("spec", *path)
        yield error(Code.FEATURE_UNSUPPORTED, message, fix, place, user)


def _upgrade(since: Version) -> str:
    return "Do this in the backend." if since == NEVER else f"Upgrade Cilium to {short(since)}, or do without it."


def _client_certificates(gateway: Manifest) -> Iterator[_Gap]:
    frontend = section(gateway.spec, "tls", "frontend")
    settings = [section(frontend, "default"), *(section(port, "tls") for port in mappings(frontend, "perPort"))]
    if any(section(tls, "validation") for tls in settings):
        fix = "Any client would get in. Pass TLS through, and validate clients in the backend."
        yield gateway, ("tls", "frontend"), "client-certificate validation", fix
    if section(gateway.spec, "tls", "backend", "clientCertificateRef"):
        fix = "Remove it, and do not have the backends demand a certificate from the Gateway."
        yield gateway, ("tls", "backend"), "a client certificate for backends", fix


def _listener_sets(subject: Subject) -> Iterator[_Gap]:
    for (kind, _), owner in subject.verdicts.owners.items():
        gateway = subject.verdicts.gateways.get(owner.gateway_key)
        controller = gateway.controller if gateway else subject.verdicts.assumed
        if kind == "ListenerSet" and not controller.has_listener_sets:
            yield owner.manifest, (), "the kind ListenerSet", _upgrade(Since.LISTENER_SETS)


def _backend_policies(subject: Subject) -> Iterator[_Gap]:
    policies = subject.verdicts.inventory.declared(GATEWAY_GROUP, "BackendTLSPolicy")
    backends: set[str] = set()
    for route in subject.verdicts.routes_of(is_cilium) if policies else ():
        backends.update(reference.key for _, reference in route.references())
    for policy in policies.values():
        with contextlib.suppress(Malformed):
            spec = section(policy.body, "spec")
            if backends.isdisjoint(f"{policy.namespace}/{to.get('name')}" for to in mappings(spec, "targetRefs")):
                continue
            if subject.cilium < Since.BACKEND_TLS:
                yield policy, (), "the kind BackendTLSPolicy", _upgrade(Since.BACKEND_TLS)
                continue
            validation = section(spec, "validation")
            if subject.cilium < Since.BACKEND_SYSTEM_ROOTS and validation.get("wellKnownCACertificates"):
                fix = "Cilium accepts it, and sends plain text. Name a ConfigMap of roots in caCertificateRefs."
                yield policy, ("validation", "wellKnownCACertificates"), "wellKnownCACertificates", fix
            elif subject.cilium < Since.BACKEND_ALT_NAMES and mappings(validation, "subjectAltNames"):
                fix = "Remove it, and name the backend in validation.hostname."
                yield policy, ("validation", "subjectAltNames"), "subjectAltNames", fix


def _route_gaps(route: Route, cilium: Version) -> Iterator[_Gap]:
    for rule in route.rules:
        if rule.body.get("sessionPersistence") and cilium < Since.SESSION_PERSISTENCE:
            at: KeyPath = ("rules", rule.index, "sessionPersistence")
            yield route, at, "session persistence", "Remove it, and keep sessions where every pod finds them."
        for entry in rule.filters:
            at, type_ = ("rules", rule.index, *entry.at), filters.of_type(entry.type)
            if cilium < type_.since:
                yield route, at, f"the {entry.type} filter", _upgrade(type_.since)
            elif entry.on_backend and (route.kind == "GRPCRoute" or not type_.changes_headers):
                yield route, at, f"a {entry.type} filter on one backend", "Move the filter to the rule."
        if rule.redirect and rule.redirect.status > 302 and cilium < Since.REDIRECT_CODES:
            at = ("rules", rule.index, "filters")
            yield route, at, f"a {rule.redirect.status} redirect", _upgrade(Since.REDIRECT_CODES)


def _mangled_redirects(route: Route) -> Iterator[Finding]:
    for rule in route.rules:
        change, match = rule.redirect and rule.redirect.path, rule.matches[0]
        if change and change.is_prefix:
            path = f"{match.prefix}/page"
            meant = actions.specified_path(match, change, path)
            made = actions.textual_redirect_path(match, change, path)
            if made != meant:
                message = f"{route} should redirect {path} to {meant}, and Cilium redirects it to {made}"
                fix = "End replacePrefixMatch with / only if the matched prefix is /, or use ReplaceFullPath."
                yield warning(Code.REDIRECT_MANGLES_PATH, message, fix, route.place(rule, "filters"), route)
