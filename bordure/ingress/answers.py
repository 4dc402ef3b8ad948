"""What ingress-nginx answers to a request."""

import dataclasses
import posixpath
import re
import urllib.parse
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ..routing import Explanation, Outcome, Request
from ..routing.headers import ALLOW_ORIGIN, HSTS, Changes
from ..routing.tables import Backend
from .controller import NginxController
from .locations import Location, Upstream, is_listed, pattern
from .servers import Nginx, Server

_NO_REDIRECT = "/.well-known/acme-challenge"


class NginxAnswer(NamedTuple):
    explanation: Explanation
    location: Location | None = None


def answer(nginx: Nginx, request: Request) -> NginxAnswer:
    """Predict nginx's answer to a request. The checks come in the order of nginx's own phases."""
    server, path = nginx.server(request.bare_authority.lower()), normalised(request.path)
    here = f"{request.scheme}://{request.authority}"
    if server and server.is_passthrough and request.scheme == "https":
        return NginxAnswer(Explanation(Outcome.FORWARD, backends=_shares({server.root.upstream: 1})), server.root)
    if path is None or server is None:
        status, reason = (400, "its path is not valid") if path is None else (404, "no Ingress has its host")
        return NginxAnswer(Explanation(Outcome.RESPOND, status, reason))
    if server.redirects_to:
        url = f"{request.scheme}://{server.redirects_to}{request.target.removesuffix('/')}"
        return NginxAnswer(_redirect(redirect_status(nginx.controller), url))
    if path == "/" and server.app_root:
        return NginxAnswer(_redirect(302, here + server.app_root))
    if (location := find(server, path)) is None:
        return NginxAnswer(_redirect(301, f"{here}{_escaped(path)}/{request.target.removeprefix(request.path)}"))
    explanation = _early(server, location, request, path) or _proxied(nginx, location, request, path)
    unread = ", ".join(dict.fromkeys([*location.snippet.unread, *location.snippet.lost]))
    notes = (f"Its snippet has directives whose effect is not predicted: {unread}.",) if unread else ()
    return NginxAnswer(dataclasses.replace(explanation, notes=notes), location)


def normalised(path: str) -> str | None:
    """Decode a path, merge its slashes and resolve its dots. Return None if nginx refuses the path."""
    if re.search("%(?![0-9a-fA-F]{2})|%00", path):
        return None
    decoded = urllib.parse.unquote(path, "latin-1")
    clean = posixpath.normpath(f"./{decoded.partition('/')[2]}")
    if f"{clean}/".startswith("../"):
        return None
    last_slash = "/" if decoded.endswith(("/", "/.", "/..")) else ""
    return "/" if clean == "." else f"/{clean}{last_slash}"


def find(server: Server, path: str) -> Location | None:
    """Return the location that takes this path, or None if nginx redirects to the path with a slash after it."""
    blocks = list(_blocks(server))
    if server.is_regex:
        compiled = ((pattern(f"(?i)^{text}"), location) for text, _, location in blocks)
        return next((location for regex, location in compiled if regex and regex.search(path)), server.root)
    if same := [(is_exact, location) for text, is_exact, location in blocks if text == path]:
        return max(same, key=lambda pair: pair[0])[1]
    if any(text == f"{path}/" for text, _, _ in blocks):
        return None
    above = ((text, location) for text, is_exact, location in blocks if not is_exact and path.startswith(text))
    return max(above, key=lambda pair: len(pair[0]))[1]


def _blocks(server: Server) -> Iterator[tuple[str, bool, Location]]:
    """Yield the path, exactness and location of each `location` block in nginx's config.

    A Prefix path makes two blocks, so that it matches whole segments.
    """
    exact = {location.path for location in server.locations if location.is_exact}
    for location in server.locations:
        if location.path == "/" or location.is_exact or location.asks_regex:
            yield location.path, location.is_exact, location
            continue
        yield location.path.removesuffix("/") + "/", False, location
        if location.path not in exact:
            yield location.path, True, location


def redirect_status(controller: NginxController) -> int:
    written = controller.settings.get("http-redirect-code")
    return int(written) if written in ("301", "302", "307") else 308


def hsts(controller: NginxController) -> str | None:
    age = controller.settings.get("hsts-max-age") or "31536000"
    flags = "; includeSubDomains" if controller.is_on("hsts-include-subdomains", default=True) else ""
    flags += "; preload" if controller.is_on("hsts-preload") else ""
    return f"max-age={age}{flags}" if controller.is_on("hsts", default=True) else None


def _redirect(status: int, url: str) -> Explanation:
    return Explanation(Outcome.REDIRECT, status, location=url)


def _early(server: Server, location: Location, request: Request, path: str) -> Explanation | None:
    if request.method == "OPTIONS" and (granted := _cors(location, request)):
        return Explanation(Outcome.RESPOND, 204, "it answers preflights itself", response_headers=granted)
    if location.redirect:
        url = _expanded(location.redirect[1], request, path)
        origin = f"{request.scheme}://{request.authority}" if url.startswith("/") else ""
        return _redirect(location.redirect[0], origin + url)
    is_exempt = location.path.startswith(_NO_REDIRECT)
    if request.scheme == "http" and server.redirects_plain_http(location) and not is_exempt:
        target = request.target if location.is_on("preserve-trailing-slash") else request.target.removesuffix("/")
        return _redirect(redirect_status(location.controller), f"https://{request.bare_authority}{target}")
    return None


def _proxied(nginx: Nginx, location: Location, request: Request, path: str) -> Explanation:
    target = _rewritten(location, request, path)
    if target.startswith(("http://", "https://")):
        return _redirect(302, target)
    if not target.partition("?")[0]:
        return Explanation(Outcome.RESPOND, 500, "its rewritten path is empty")
    client, listed = request.client, location.clients
    if client and listed is not None and not is_listed(client, listed):
        return Explanation(Outcome.RESPOND, 403, "its client is not on the allow-list")
    if location.upstream is None:
        return Explanation(Outcome.RESPOND, 404, "no path of an Ingress matches it")
    secure: Changes = {HSTS: value} if request.scheme == "https" and (value := hsts(nginx.controller)) else {}
    return Explanation(
        Outcome.FORWARD,
        backends=_shares(_with_canary(location.upstream, nginx.canaries.get(location.upstream), request)),
        forwarded=(location.get("upstream-vhost") or request.authority, target),
        request_headers=location.request_headers,
        response_headers=secure | _cors(location, request) | location.response_headers,
    )


def _rewritten(location: Location, request: Request, path: str) -> str:
    """Return the path and query after `rewrite-target`, which replaces the whole path.

    Its captures come from the decoded path.
    """
    compiled = pattern(f"(?i){location.path}") if location.rewrite else None
    if not location.rewrite or not (found := compiled and compiled.search(path)):
        return request.target
    new_path, _, query = location.rewrite.partition("?")
    kept = "" if location.rewrite.endswith("?") else request.target.partition("?")[2]
    query = "&".join(filter(None, (_expanded(query.removesuffix("?"), request, path, found), kept)))
    return _escaped(_expanded(new_path, request, path, found)) + (f"?{query}" if query else "")


def _expanded(text: str, request: Request, path: str, found: Any = None) -> str:
    query = request.target.partition("?")[2]
    values = {str(number): group or "" for number, group in enumerate(found.groups() if found else (), 1)}
    values |= {"request_uri": request.target, "uri": path, "args": query, "is_args": "?" if query else ""}
    values |= {"host": request.bare_authority, "http_host": request.authority, "scheme": request.scheme}
    return re.sub(r"\$\{?(\d|[a-z_]+)\}?", lambda name: values.get(name[1], "" if name[1].isdigit() else name[0]), text)


def _escaped(path: str) -> str:
    return urllib.parse.quote(path, "/!$&'()*+,;=:@[]", "latin-1", "replace")


def canary_weights(main: Upstream, canary: Location) -> dict[Upstream | None, int]:
    written = canary.get("canary-weight"), canary.get("canary-weight-total")
    weight, total = (int(text) if text.isdecimal() else 0 for text in written)
    total = max(total, 100)
    shares = (main, total - weight), (canary.upstream, min(weight, total))
    return {upstream: share for upstream, share in shares if share > 0}


def _with_canary(main: Upstream, canary: Location | None, request: Request) -> Mapping[Upstream | None, int]:
    """Return the weight of each backend for this request.

    The header decides first, then the cookie, then the weight.
    """
    if canary is None:
        return {main: 1}
    word = next(iter(request.received_headers.get(canary.get("canary-by-header").lower(), ())), None)
    if word is not None and (value := canary.get("canary-by-header-value")):
        word = "always" if word == value else None
    elif word is not None and (text := canary.get("canary-by-header-pattern")):
        word = "always" if (compiled := pattern(text)) and compiled.search(word) else None
    pairs = ";".join(request.received_headers.get("cookie", ())).split(";")
    cookies = (pair.strip().partition("=") for pair in pairs)
    cookie = next((value for name, _, value in cookies if name and name == canary.get("canary-by-cookie")), None)
    decided = next((choice for choice in (word, cookie) if choice in ("always", "never")), None)
    return {canary.upstream if decided == "always" else main: 1} if decided else canary_weights(main, canary)


def _shares(weights: Mapping[Upstream | None, int]) -> tuple[Backend, ...]:
    return tuple(Backend(*upstream, weight) for upstream, weight in weights.items() if upstream)


def _cors(location: Location, request: Request) -> Changes:
    origins, origin = location.cors_origins, next(iter(request.received_headers.get("origin", ())), "")
    forms = (re.escape(allowed).replace(r"\*", r"[A-Za-z0-9\-]+") for allowed in origins)
    if origins != ["*"] and not any(re.search(f"{form}$", origin, re.IGNORECASE) for form in forms):
        return {}
    granted: Changes = {ALLOW_ORIGIN: "*" if origins == ["*"] else origin}
    if location.is_on("cors-allow-credentials", default=True):
        granted["access-control-allow-credentials"] = "true"
    return granted
