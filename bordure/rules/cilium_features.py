"""Parts of the Gateway API that this Cilium ignores, or gets wrong, without a word."""

import contextlib
from collections.abc import Iterator

from ..findings import Finding, KeyPath, error, warning
from ..objects import GATEWAY_GROUP, Manifest
from ..routing import actions
from ..routing.fields import Malformed, mappings, section
from ..routing.routes import Route
from ..routing.tables import path_prefix
from .subject import Subject

_NEWER_SERIES = (1, 20)
_UPGRADE = "Upgrade Cilium to 1.20, or do without it."

_Gap = tuple[Manifest, KeyPath, str, str]
"""The object, the field below its spec, the feature, and the fix."""


def check(subject: Subject) -> Iterator[Finding]:
    is_older = subject.cilium.series < _NEWER_SERIES
    gaps = [*_listener_sets(subject, is_older), *_backend_policies(subject, is_older)]
    for gateway in subject.verdicts.gateways.values():
        if gateway.cilium:
            with contextlib.suppress(Malformed):
                gaps.extend(_client_certificates(gateway.manifest))
    for route in subject.verdicts.cilium_routes:
        gaps.extend(_route_gaps(route, is_older))
        yield from _mangled_redirects(route)
    for manifest, path, feature, fix in gaps:
        message = f"{manifest} uses {feature}, which Cilium {subject.cilium} does not implement"
        yield error("feature-unsupported", message, fix, manifest.place("spec", *path), manifest.key)


def _client_certificates(gateway: Manifest) -> Iterator[_Gap]:
    frontend = section(gateway.spec, "tls", "frontend")
    settings = [section(frontend, "default"), *(section(each, "tls") for each in mappings(frontend, "perPort"))]
    if any(section(each, "validation") for each in settings):
        fix = "Any client would get in. Pass TLS through, and validate clients in the backend."
        yield gateway, ("tls", "frontend"), "client-certificate validation", fix
    if section(gateway.spec, "tls", "backend", "clientCertificateRef"):
        fix = "Remove it, and do not have the backends demand a certificate from the Gateway."
        yield gateway, ("tls", "backend"), "a client certificate for backends", fix


def _listener_sets(subject: Subject, is_older: bool) -> Iterator[_Gap]:
    for (kind, _), owner in subject.verdicts.owners.items():
        gateway = subject.verdicts.gateways.get(owner.gateway_key)
        if is_older and kind == "ListenerSet" and (gateway is None or gateway.cilium):
            yield owner.manifest, (), "the kind ListenerSet", _UPGRADE


def _backend_policies(subject: Subject, is_older: bool) -> Iterator[_Gap]:
    policies = subject.verdicts.inventory.declared(GATEWAY_GROUP, "BackendTLSPolicy")
    backends: set[str] = set()
    for route in subject.verdicts.cilium_routes if policies else ():
        backends.update(reference.key for _, reference in route.references())
    for policy in policies.values():
        with contextlib.suppress(Malformed):
            spec = section(policy.body, "spec")
            if backends.isdisjoint(f"{policy.namespace}/{to.get('name')}" for to in mappings(spec, "targetRefs")):
                continue
            if is_older:
                yield policy, (), "the kind BackendTLSPolicy", _UPGRADE
            elif mappings(section(spec, "validation"), "subjectAltNames"):
                fix = "Remove it, and name the backend in validation.hostname."
                yield policy, ("validation", "subjectAltNames"), "subjectAltNames", fix


def _route_gaps(route: Route, is_older: bool) -> Iterator[_Gap]:
    manifest = route.manifest
    for rule in route.rules:
        if rule.body.get("sessionPersistence"):
            at: KeyPath = ("rules", rule.index, "sessionPersistence")
            yield (manifest, at, "session persistence", "Remove it, and keep sessions where every pod finds them.")
        for entry in rule.filters:
            at = ("rules", rule.index, *entry.at)
            if entry.type == "ExtensionRef":
                yield manifest, at, "an ExtensionRef filter", "Do what the filter did in the backend."
            elif entry.on_backend and (route.kind == "GRPCRoute" or not entry.type.endswith("HeaderModifier")):
                yield manifest, at, f"a {entry.type} filter on one backend", "Move the filter to the rule."
            elif is_older and entry.type in ("CORS", "ExternalAuth"):
                yield manifest, at, f"the {entry.type} filter", _UPGRADE
            elif is_older and entry.type == "RequestRedirect" and rule.redirect and rule.redirect.status > 302:
                yield manifest, at, f"a {rule.redirect.status} redirect", _UPGRADE


def _mangled_redirects(route: Route) -> Iterator[Finding]:
    for rule in route.rules:
        change, match = rule.redirect and rule.redirect.path, rule.matches[0]
        if change and change.is_prefix:
            path = f"{path_prefix(match)}/page"
            meant, made = (
                actions.specified_path(match, change, path),
                actions.cilium_redirect_path(match, change, path),
            )
            if made != meant:
                message = f"{route} should redirect {path} to {meant}, and Cilium redirects it to {made}"
                fix = "End replacePrefixMatch with / only if the matched prefix is /, or use ReplaceFullPath."
                yield warning("redirect-mangles-path", message, fix, route.place(rule, "filters"), route.key)
