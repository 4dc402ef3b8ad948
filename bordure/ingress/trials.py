"""Draws requests from Ingresses: one for each path, and variants that nginx and a Gateway may answer differently."""

import dataclasses
import enum
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from ..kube import hostnames
from ..routing import Request
from ..routing.regexes import samples
from ..routing.requests import DEFAULT_PORTS
from .locations import Location, is_listed
from .servers import CATCH_ALL, Nginx, Server

_STRANGERS = ("203.0.113.9", "198.51.100.9")


class Variant(enum.StrEnum):
    """How a request differs from a plain one for a rule."""

    PLAIN = "as the rule has it"
    QUERY = "with a query"
    SLASH = "with or without a last slash"
    SUFFIX = "with more letters in the last segment"
    CASE = "in another case"
    UNCLEAN = "with a path that nginx cleans before it matches"
    SCHEME = "over the other scheme"
    CANARY = "with a canary's header or cookie"
    CORS = "from another site's script"
    CLIENT = "from a client that is not on the allow-list"
    DEEPER_NAME = "for a name two labels beneath a wildcard"


class Trial(NamedTuple):
    request: Request
    variant: Variant = Variant.PLAIN


def trials(nginx: Nginx) -> Iterator[Trial]:
    """Yield the requests for every host. If a request comes twice, its first variant is the plainer one."""
    for server in nginx.servers.values():
        host = hostnames.sample(hostnames.ANY if server.host == CATCH_ALL else server.host)
        scheme = "https" if server.with_tls or server.is_passthrough else "http"
        front = Request(scheme, host, DEFAULT_PORTS[scheme])
        yield from [Trial(front)] if server.is_passthrough else _for_paths(nginx, server, front)
        if hostnames.is_wildcard(server.host):
            yield Trial(dataclasses.replace(front, host=f"deep.{host}"), Variant.DEEPER_NAME)


def _for_paths(nginx: Nginx, server: Server, front: Request) -> Iterator[Trial]:
    other = "http" if front.scheme == "https" else "https"
    paths: dict[str, Location] = {}
    for location in server.locations:
        paths |= dict.fromkeys(sample_paths(server, location), location)
    for path in paths:
        yield Trial(dataclasses.replace(front, target=path))
    for path, location in paths.items():
        request = dataclasses.replace(front, target=path)
        for target, variant in _beside(location, path):
            yield Trial(dataclasses.replace(request, target=target), variant)
        yield from _with_conditions(nginx, location, request)
        if other == "http" or path == "/":
            yield Trial(dataclasses.replace(request, scheme=other, port=DEFAULT_PORTS[other]), Variant.SCHEME)


def sample_paths(server: Server, location: Location) -> list[str]:
    found = [location.path]
    if server.is_regex:
        found = samples(location.path) or [re.split(r"[^-\w/.~]", location.path)[0]]
    if server.is_regex or not location.is_exact:
        found.append(f"{found[0].removesuffix('/')}/{hostnames.SAMPLE_LABEL}")
    return [path for path in dict.fromkeys(found) if re.fullmatch(r"/[!$-;=@-Z_a-z~]*", path)]


def _beside(location: Location, path: str) -> Iterator[tuple[str, Variant]]:
    yield f"{path}?q=1", Variant.QUERY
    if path.endswith(hostnames.SAMPLE_LABEL):
        if location.rewrite:
            yield f"{path}%2Fb", Variant.UNCLEAN
    elif path != "/":
        yield path.removesuffix("/") if path.endswith("/") else f"{path}/", Variant.SLASH
        yield f"{path.removesuffix('/')}x", Variant.SUFFIX
        yield path.swapcase(), Variant.CASE
        for odd in (f"/{path}", f"/x/..{path}", f"{path.removesuffix('/')}/../x", f"/%{ord(path[1]):02x}{path[2:]}"):
            yield odd, Variant.UNCLEAN


def _with_conditions(nginx: Nginx, location: Location, request: Request) -> Iterator[Trial]:
    if canary := nginx.canaries.get(location.upstream):
        header, cookie, words = canary.get("canary-by-header"), canary.get("canary-by-cookie"), ("always", "never")
        values = [canary.get("canary-by-header-value"), *samples(canary.get("canary-by-header-pattern")), *words]
        headers = [(header, value) for value in values if header and value]
        cookies = [("cookie", f"a=b; {cookie}={word}") for word in words if cookie]
        alone = [(single,) for single in (*headers, *cookies)]
        for sent in (*alone, *itertools.product(headers, cookies)):
            yield Trial(dataclasses.replace(request, headers=sent), Variant.CANARY)
    for written in location.cors_origins:
        origin = ("origin", "https://other.invalid" if written == "*" else hostnames.sample(written))
        yield Trial(dataclasses.replace(request, headers=(origin,)), Variant.CORS)
        asked = (origin, ("access-control-request-method", "PUT"))
        yield Trial(dataclasses.replace(request, method="OPTIONS", headers=asked), Variant.CORS)
    if (listed := location.clients) is not None:
        strangers = (address for address in _STRANGERS if not is_listed(address, listed))
        yield Trial(dataclasses.replace(request, client=next(strangers, None)), Variant.CLIENT)
