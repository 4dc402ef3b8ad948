"""Finds what routes bring along from an Ingress, and has no such meaning in the Gateway API."""

import re
from collections.abc import Iterator

from ..findings import Code, Finding, error, warning
from ..kube.objects import DNS_TARGET_KEYS
from ..routing.routes import Route
from .subject import Subject

_CAPTURE = re.compile(r"\$(\{?\d|(request_uri|uri|host|scheme|args|is_args)\b)")


def check(subject: Subject) -> Iterator[Finding]:
    for route in subject.verdicts.backend_faults:
        yield from _captures(route)
        yield from _dns_target(subject, route)


def _captures(route: Route) -> Iterator[Finding]:
    for rule in route.rules:
        for change in (action.path for action in (rule.rewrite, rule.redirect) if action and action.path):
            if _CAPTURE.search(change.value):
                message = f"{route}: {change.value} holds a variable of nginx's, which the Gateway sends as it is"
                fix = "To strip a prefix, match that prefix and replace it with /. For a real $, write %24."
                yield error(Code.CAPTURE_IN_PATH, message, fix, route.place(rule, "filters"), route)


def _dns_target(subject: Subject, route: Route) -> Iterator[Finding]:
    for key in (name for name in DNS_TARGET_KEYS if name in route.manifest.annotations):
        gateways = filter(None, (subject.verdicts.gateways.get(parent.key) for parent in route.parents))
        if route.manifest.annotations[key] not in (gateway.manifest.annotations.get(key) for gateway in gateways):
            message = f"ExternalDNS reads its target from the Gateway alone, and passes over that of {route}"
            place = route.manifest.place("metadata", "annotations", key)
            yield warning(Code.SETTING_UNUSED, message, "Move the annotation to the Gateway.", place, route)
