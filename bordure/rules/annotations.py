"""Finds annotations that stand on a Gateway or a route, where the program that they are meant for does not look."""

import re
from collections.abc import Iterable, Iterator

from ..findings import Code, Finding, some_of, warning
from ..kube.fields import mapping_at
from ..kube.objects import DNS_PREFIXES, DNS_TARGET_KEYS, Manifest
from ..routing.inventory import ISSUER_ANNOTATIONS
from ..routing.routes import Route
from .subject import Subject

_OF_INGRESSES = re.compile(r"([\w-]+\.)?ingress\.(kubernetes|cilium)\.io/.*")
_GUARD = re.compile(r".*/(auth-.*|(white|allow|deny)list-source-range|enable-modsecurity)")
_OF_SERVICES = re.compile(
    r"(lbipam\.cilium\.io/|io\.cilium/lb-ipam-)(ips|sharing-.*)|(networking\.gke\.io|cloud\.google\.com)/load-balancer-type"
    r"|(service\.(beta\.)?kubernetes\.io|service\.cilium\.io|metallb\.(io|universe\.tf)|kube-vip\.io"
    r"|load-balancer\.hetzner\.cloud|loadbalancer\.openstack\.org)/.*"
)
_MOVE = "Move that to spec.infrastructure.annotations, or in a stack to the Gateway's service.annotations."


def check(subject: Subject) -> Iterator[Finding]:
    verdicts = subject.verdicts
    for gateway in verdicts.gateways_of(lambda controller: controller.ignores_annotations):
        yield from _of_ingresses(gateway.manifest)
        yield from _of_gateway(gateway.manifest, gateway.controller.name)
    for route in verdicts.routes_of(lambda controller: controller.ignores_annotations):
        yield from _of_ingresses(route.manifest)
    for route in verdicts.backend_faults:
        yield from _dns_target(subject, route)
        issuers = (key for key in ISSUER_ANNOTATIONS if key in route.manifest.annotations)
        fix = "Annotate the Gateway, or write a Certificate."
        yield from _unread(route.manifest, issuers, "cert-manager does not look at routes", fix)


def _unread(holder: Manifest, keys: Iterable[str], why: str, fix: str) -> Iterator[Finding]:
    if listed := list(keys):
        message = f"nothing reads {some_of(listed, 3)} on {holder}: {why}"
        place = holder.place("metadata", "annotations", listed[0])
        yield warning(Code.ANNOTATION_NOT_READ, message, fix, place, holder)


def _of_ingresses(holder: Manifest) -> Iterator[Finding]:
    keys = list(filter(_OF_INGRESSES.fullmatch, holder.annotations))
    guards = list(filter(_GUARD.fullmatch, keys))
    fix = "Protect the host with `access`, or with a policy or filter of the Gateway's controller."
    yield from _unread(holder, guards, "that works only on an Ingress, so it keeps nobody out here", fix)
    fix = "Remove it, and use a filter or a field of the route. `bordure import` translates an Ingress."
    yield from _unread(holder, (key for key in keys if key not in guards), "that works only on an Ingress", fix)


def _of_gateway(gateway: Manifest, controller: str) -> Iterator[Finding]:
    passed_on = mapping_at(gateway.spec, "infrastructure", "annotations")
    stray = [key for key in gateway.annotations if key not in passed_on]
    why = f"{controller} does not copy a Gateway's own annotations to its Service"
    yield from _unread(gateway, filter(_OF_SERVICES.fullmatch, stray), why, _MOVE)
    of_dns = (key for key in stray if key.startswith(DNS_PREFIXES) and not key.endswith(("/target", "/controller")))
    fix = "Put that on the routes. For a record of the Gateway's Service, use spec.infrastructure.annotations."
    yield from _unread(gateway, of_dns, "ExternalDNS takes only its target from a Gateway", fix)


def _dns_target(subject: Subject, route: Route) -> Iterator[Finding]:
    for key in (name for name in DNS_TARGET_KEYS if name in route.manifest.annotations):
        gateways = filter(None, (subject.verdicts.gateways.get(parent.key) for parent in route.parents))
        if route.manifest.annotations[key] not in (gateway.manifest.annotations.get(key) for gateway in gateways):
            message = f"ExternalDNS reads its target from the Gateway alone, and passes over that of {route}"
            place = route.manifest.place("metadata", "annotations", key)
            yield warning(Code.SETTING_UNUSED, message, "Move the annotation to the Gateway.", place, route)
