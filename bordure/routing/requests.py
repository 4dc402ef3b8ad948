"""A request, and whether a match takes it."""

import dataclasses
import functools
import urllib.parse

from . import regexes
from .routes import ROOT, Compare, Match, Pattern

DEFAULT_PORTS = {"http": 80, "https": 443}


@dataclasses.dataclass(frozen=True)
class Request:
    scheme: str
    host: str
    """The URL's host, which is also the server name for TLS."""
    port: int
    target: str = "/"
    """The path with the query."""
    method: str = "GET"
    headers: tuple[tuple[str, str], ...] = ()
    gateway: str | None = None
    """The `namespace/name` of the Gateway that gets the request, or None for the one that serves the host best."""
    client: str | None = None
    """The address that the request comes from, or None for one that every allow-list admits."""

    @classmethod
    def from_url(
        cls, url: str, method: str = "GET", headers: tuple[tuple[str, str], ...] = (), gateway: str | None = None
    ) -> "Request":
        """Return the request for a URL. Raise ValueError, saying what is wrong with the URL."""
        parts = urllib.parse.urlsplit(url)
        if parts.scheme not in DEFAULT_PORTS or not parts.hostname:
            raise ValueError("it must start with http:// or https://, and name a host")
        target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        host = parts.hostname.encode("idna").decode()
        return cls(parts.scheme, host, parts.port or DEFAULT_PORTS[parts.scheme], target, method, headers, gateway)

    @property
    def url(self) -> str:
        return f"{self.scheme}://{self._url_authority}{self.target}"

    @property
    def _url_authority(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port == DEFAULT_PORTS[self.scheme] else f"{host}:{self.port}"

    @property
    def authority(self) -> str:
        """Return the Host header, which may carry a port."""
        return self.received_headers["host"][0]

    @property
    def bare_authority(self) -> str:
        name, colon, port = self.authority.rpartition(":")
        return name if colon and port.isdigit() else self.authority

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]

    @functools.cached_property
    def received_headers(self) -> dict[str, list[str]]:
        """Return the headers' values by lower-case name. A proxy at the edge sets X-Forwarded-Proto itself."""
        headers: dict[str, list[str]] = {}
        for name, value in self.headers:
            headers.setdefault(name.lower(), []).append(value)
        return {"host": [self._url_authority], **headers, "x-forwarded-proto": [self.scheme]}

    @property
    def query(self) -> dict[str, str]:
        """Return the first value of each query parameter, without decoding it."""
        pairs = [pair.partition("=") for pair in self.target.partition("?")[2].split("&")]
        return {name: value for name, _, value in reversed(pairs)}

    @property
    def is_grpc(self) -> bool:
        return any(value.startswith("application/grpc") for value in self.received_headers.get("content-type", ()))

    @property
    def is_preflight(self) -> bool:
        headers = self.received_headers
        return self.method == "OPTIONS" and all(map(headers.get, ("origin", "access-control-request-method")))


def same_url(first: str, second: str) -> bool:
    """Compare two URLs, whether or not they spell out the default port."""
    return plain_url(first) == plain_url(second)


def plain_url(url: str) -> str:
    """Return the URL without a default port, and with at least / as its path."""
    try:
        parts = urllib.parse.urlsplit(url)
    except ValueError:
        return url
    host = parts.netloc.removesuffix(f":{DEFAULT_PORTS.get(parts.scheme)}")
    return parts._replace(netloc=host, path=parts.path or ("/" if host else "")).geturl()


def mismatch(match: Match, request: Request) -> str | None:
    """Return why the match does not take the request, or None if it does."""
    if not takes_path(match, request.path):
        return f"needs {describe_path(match)}"
    if match.method not in (None, request.method):
        return f"needs the method {match.method}"
    for name, pattern in match.headers:
        if not any(_takes(pattern, value) for value in request.received_headers.get(name.lower(), ())):
            return f"needs the header {_describe(name, pattern)}"
    for name, pattern in match.query:
        if not _takes(pattern, request.query.get(name)):
            return f"needs the query parameter {_describe(name, pattern)}"
    if match.allow_list and request.client and not regexes.matches(match.allow_list, request.client):
        return f"needs a client in {', '.join(map(str, match.clients))}"
    return None


def describe_path(match: Match) -> str:
    compare, value = match.path or ROOT
    wording = {Compare.EXACT: "the path", Compare.PREFIX: "a path under", Compare.REGEX: "a path that matches"}
    return f"{wording[compare]} {value}"


def takes_path(match: Match, path: str) -> bool:
    if match.path and match.path.compare is not Compare.PREFIX:
        return _takes(match.path, path)
    return f"{path}/".startswith(f"{match.prefix}/")


def _takes(pattern: Pattern, text: str | None) -> bool:
    if text is None:
        return False
    return regexes.matches(pattern.value, text) if pattern.compare is Compare.REGEX else text == pattern.value


def _describe(name: str, pattern: Pattern) -> str:
    return f"{name} to {'match' if pattern.compare is Compare.REGEX else 'be'} {pattern.value}"
