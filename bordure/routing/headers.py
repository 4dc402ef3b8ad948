"""What a rule does to the headers of a request, and of its answer."""

import fnmatch

from ..kube.fields import texts
from .requests import Request
from .routes import Rule

Changes = dict[str, str | None]
"""By lower-case name, a value that the header then has among its values; None where it is gone."""
HSTS = "strict-transport-security"
ALLOW_ORIGIN = "access-control-allow-origin"
_CLIENT = "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%"
FORWARDED = {"x-real-ip": _CLIENT, "x-forwarded-for": _CLIENT, "x-forwarded-host": "%REQ(:AUTHORITY)%"}
"""Envoy passes on what a client sends in these, and ingress-nginx replaces it."""
FORGEABLE = ("x-real-ip", "x-forwarded-host")
"""Backends take these for the proxy's word, and Envoy neither sets them nor adds to them."""


def escaped(value: str) -> str:
    """Envoy reads a single % as the start of one of its commands."""
    return value.replace("%", "%%")


def has_hsts(rule: Rule) -> bool:
    """Whether the rule has its own say on that header."""
    return any(each.name.lower() == HSTS and not each.on_request for each in rule.header_changes)


def of_request(rule: Rule) -> Changes:
    return _changes(rule, on_request=True)


def of_response(rule: Rule, request: Request) -> Changes:
    return of_cors(rule, request) | _changes(rule, on_request=False)


def _changes(rule: Rule, *, on_request: bool) -> Changes:
    """Without those for one backend alone, and values that Envoy computes. It removes before it sets."""
    own = [each for each in rule.header_changes if each.on_request == on_request and not each.on_backend]
    changes: Changes = {each.name.lower(): None for each in own if each.verb == "remove"}
    for each in (each for each in own if each.verb != "remove"):
        changes[each.name.lower()] = each.value.replace("%%", "%")
        if "%" in each.value.replace("%%", ""):
            del changes[each.name.lower()]
    return changes


def of_cors(rule: Rule, request: Request) -> Changes:
    origin = next(iter(request.received_headers.get("origin", ())), None)
    if rule.cors_origins is None or origin is None or rule.redirect:
        return {}
    if not any(fnmatch.fnmatchcase(origin, each) for each in rule.cors_origins):
        return {}
    settings = rule.settings("CORS")
    changes: Changes = {ALLOW_ORIGIN: origin}
    if settings.get("allowCredentials"):
        changes["access-control-allow-credentials"] = "true"
    for key, name in (("allowMethods", "method"), ("allowHeaders", "headers")) if request.is_preflight else ():
        asked = request.received_headers.get(f"access-control-request-{name}", [])
        if allowed := asked if (listed := texts(settings, key)) == ("*",) else listed:
            changes[f"access-control-allow-{name.removesuffix('s')}s"] = allowed[0]
    return changes
