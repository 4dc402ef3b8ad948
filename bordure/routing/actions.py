"""What a redirect or a rewrite makes of a request's URL."""

import re

from ..controllers.traits import Controller
from .requests import DEFAULT_PORTS, Request
from .routes import ROOT, Compare, Match, PathChange, Redirect
from .tables import Entry


def location(entry: Entry, redirect: Redirect, request: Request) -> str:
    """Return the Location header with which a redirect answers a request."""
    scheme = redirect.scheme or request.scheme
    port = redirect.port or DEFAULT_PORTS.get(redirect.scheme or "") or entry.source.placement.listener.port
    host = redirect.hostname or request.bare_authority
    is_implied = port == DEFAULT_PORTS.get(scheme) and not entry.controller.spells_out_default_port
    authority = host if is_implied else f"{host}:{port}"
    if entry.controller.forgets_default_ports and port in DEFAULT_PORTS.values():
        former = f":{DEFAULT_PORTS[request.scheme]}" if scheme != request.scheme else ""
        authority = redirect.hostname or request.authority.removesuffix(former)
    path, query = request.path, request.target.removeprefix(request.path)
    if change := redirect.path:
        path = new_path(entry.controller, entry.match, change, path, is_redirect=True)
        query = "" if "?" in change.value and not change.is_prefix else query
    return f"{scheme}://{authority}{'' if path.startswith('/') else '/'}{path}{query}"


def rewritten(entry: Entry, request: Request) -> tuple[str, str]:
    """Return the Host header and the target that the backend receives."""
    rewrite = entry.source.rule.rewrite
    host = (rewrite and rewrite.hostname) or request.authority
    if not rewrite or not rewrite.path:
        return host, request.target
    path = new_path(entry.controller, entry.match, rewrite.path, request.path, is_redirect=False)
    return host, path + request.target.removeprefix(request.path)


def new_path(controller: Controller, match: Match, change: PathChange, path: str, *, is_redirect: bool) -> str:
    if controller.strips_prefix_by_pattern:
        if change.is_prefix and change.value in ("", "/"):
            return re.sub(f"^{re.escape((match.path or ROOT).value)}/*", "/", path)
        value = change.value.removesuffix("/") if change.is_prefix and not is_redirect else change.value
        return textual_redirect_path(match, change._replace(value=value), path)
    if controller.replaces_prefix_as_text:
        return (textual_redirect_path if is_redirect else _textual_rewrite_path)(match, change, path)
    return specified_path(match, change, path)


def specified_path(match: Match, change: PathChange, path: str) -> str:
    if not change.is_prefix:
        return change.value or "/"
    return change.value.removesuffix("/") + path.removeprefix(match.prefix) or "/"


def textual_redirect_path(match: Match, change: PathChange, path: str) -> str:
    """Return a redirect's path as Envoy makes it, by swapping text: from `/` to `/new`, `/a` becomes `/newa`."""
    if not change.value:
        return path
    return change.value + path.removeprefix(match.prefix or "/") if change.is_prefix else change.value


def _textual_rewrite_path(match: Match, change: PathChange, path: str) -> str:
    if change.value not in (("", "/", "//") if change.is_prefix else ("",)):
        return specified_path(match, change, path)
    compare, written = match.path or ROOT
    prefix = written if compare is Compare.PREFIX else ""
    # The prefix is stripped as written: `/a/` matches the path `/a`, and is not found in it.
    return "/" + path.removeprefix(prefix).removeprefix("/") if path.startswith(prefix) else path
