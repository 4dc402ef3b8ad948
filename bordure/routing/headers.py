"""What a rule does to the headers of a request, and of its answer."""

import fnmatch

from ..kube.fields import texts
from .requests import Request
from .routes import Rule

Changes = dict[str, str | None]
"""Maps a header's lower-case name to a value that it has afterwards, or to None if it is removed."""
HSTS = "strict-transport-security"
ALLOW_ORIGIN = "access-control-allow-origin"
_CLIENT = "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%"
FORWARDED = {"x-real-ip": _CLIENT, "x-forwarded-for": _CLIENT, "x-forwarded-host": "%REQ(:AUTHORITY)%"}
"""The headers that ingress-nginx replaces, with Envoy's commands for their values. Envoy would pass a client's on."""
FORGEABLE = ("x-real-ip", "x-forwarded-host")
"""The headers that backends trust as the proxy's word, and that Envoy neither sets nor adds to."""


def escaped(value: str) -> str:
    """Double each % in a header's value, since Envoy reads a single one as the start of a command."""
    return value.replace("%", "%%")


def has_hsts(rule: Rule) -> bool:
    """Tell whether the rule sets, adds or removes the HSTS header of its answers."""
    return any(change.name.lower() == HSTS and not change.on_request for change in rule.header_changes)


def of_filters(rule: Rule, *, on_request: bool) -> Changes:
    """Return the rule's header changes, without per-backend or computed ones. Envoy removes before it sets."""
    own = [change for change in rule.header_changes if change.on_request == on_request and not change.on_backend]
    changes: Changes = {change.name.lower(): None for change in own if change.verb == "remove"}
    for change in (entry for entry in own if entry.verb != "remove"):
        changes[change.name.lower()] = change.value.replace("%%", "%")
        if "%" in change.value.replace("%%", ""):
            del changes[change.name.lower()]
    return changes


def of_cors(rule: Rule, request: Request) -> Changes:
    origin = next(iter(request.received_headers.get("origin", ())), None)
    if rule.cors_origins is None or origin is None or rule.redirect:
        return {}
    if not any(fnmatch.fnmatchcase(origin, pattern) for pattern in rule.cors_origins):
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
