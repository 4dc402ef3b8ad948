"""What a redirect or a rewrite makes of a request's URL."""

from .requests import DEFAULT_PORTS, Request
from .routes import ROOT, Compare, Match, PathChange, Redirect
from .tables import Entry, path_prefix


def location(entry: Entry, redirect: Redirect, request: Request) -> str:
    """Cilium always spells out the port."""
    scheme = redirect.scheme or request.scheme
    port = redirect.port or DEFAULT_PORTS.get(redirect.scheme or "") or entry.source.placement.listener.port
    host = redirect.hostname or request.bare_authority
    authority = host if port == DEFAULT_PORTS.get(scheme) and not entry.by_cilium else f"{host}:{port}"
    path, query = request.path, request.target.removeprefix(request.path)
    if change := redirect.path:
        path = (cilium_redirect_path if entry.by_cilium else specified_path)(entry.match, change, path)
        query = "" if "?" in change.value and not change.is_prefix else query
    return f"{scheme}://{authority}{'' if path.startswith('/') else '/'}{path}{query}"


def rewritten(entry: Entry, request: Request) -> tuple[str, str]:
    """The Host header and the target that the backend receives."""
    rewrite = entry.source.rule.rewrite
    host = (rewrite and rewrite.hostname) or request.authority
    if not rewrite or not rewrite.path:
        return host, request.target
    path = (_cilium_rewrite_path if entry.by_cilium else specified_path)(entry.match, rewrite.path, request.path)
    return host, path + request.target.removeprefix(request.path)


def specified_path(match: Match, change: PathChange, path: str) -> str:
    if not change.is_prefix:
        return change.value or "/"
    return change.value.removesuffix("/") + path.removeprefix(path_prefix(match)) or "/"


def cilium_redirect_path(match: Match, change: PathChange, path: str) -> str:
    """Envoy swaps text, not segments: from `/` to `/new`, the path `/a` becomes `/newa`."""
    if not change.value:
        return path
    return change.value + path.removeprefix(path_prefix(match) or "/") if change.is_prefix else change.value


def _cilium_rewrite_path(match: Match, change: PathChange, path: str) -> str:
    if change.value not in (("", "/", "//") if change.is_prefix else ("",)):
        return specified_path(match, change, path)
    compare, written = match.path or ROOT
    prefix = written if compare is Compare.PREFIX else ""
    # The prefix is stripped as written: `/a/` matches the path `/a`, and is not found in it.
    return "/" + path.removeprefix(prefix).removeprefix("/") if path.startswith(prefix) else path
