"""One path of an Ingress, with what its annotations and the controller's settings make of it."""

import contextlib
import dataclasses
import functools
import ipaddress
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..findings import KeyPath, Place
from ..kube.fields import items_at, text_at
from ..kube.objects import Manifest
from ..routing import regexes
from ..routing.headers import Changes
from .controller import NginxController, switch
from .installations import as_text
from .snippets import Snippet, read_snippet

Network = ipaddress.IPv4Network | ipaddress.IPv6Network
_ALSO_GLOBAL = ("ssl-redirect", "force-ssl-redirect", "whitelist-source-range", "denylist-source-range")
_GLOBAL_AUTH = ("auth-url", "auth-signin", "auth-response-headers")


class Upstream(NamedTuple):
    service: str
    """The Service's NAMESPACE/NAME."""
    port: int | str
    """The port's number, or its name if the input does not have the Service."""

    def __str__(self) -> str:
        return f"{self.service}:{self.port}"


def read_upstream(controller: NginxController, namespace: str, backend: Any) -> Upstream | None:
    name = text_at(backend, "service", "name") or text_at(backend, "serviceName")
    port = text_at(backend, "service", "port", "number") or text_at(backend, "service", "port", "name")
    port = port or text_at(backend, "servicePort")
    return numbered(controller, f"{namespace}/{name}", port, ("port", "targetPort", "name")) if name else None


def is_listed(address: str, networks: list[Network]) -> bool:
    return any(ipaddress.ip_address(address) in network for network in networks)


def numbered(controller: NginxController, key: str, port: str, fields: Sequence[str] = ("name",)) -> Upstream:
    """Return the first of the Service's ports that has `port` in one of these fields, as ingress-nginx chooses it."""
    service = controller.objects.get(("Service", key))
    ports = items_at(service and service.body, "spec", "ports")
    named = (entry for entry in ports if port and any(text_at(entry, field) == port for field in fields))
    port = text_at(next(named, None), "port") or port
    return Upstream(key, int(port) if port.isdecimal() else port)


@dataclasses.dataclass(frozen=True, eq=False)
class Location:
    controller: NginxController
    ingress: Manifest
    at: KeyPath
    path: str
    is_exact: bool
    upstream: Upstream | None
    """The backend, or None if the controller answers with its own 404."""
    server_snippet: str = ""

    @property
    def place(self) -> Place:
        return self.ingress.place(*self.at)

    def get(self, name: str) -> str:
        """Return the value of an annotation, or else of the controller's setting that stands in for it."""
        own = as_text(self.ingress.annotations.get(self.controller.prefix + name)).strip()
        if own or name == "enable-global-auth":
            return own
        if name in _GLOBAL_AUTH and self.is_on("enable-global-auth", default=True):
            return self.controller.settings.get(f"global-{name}", "")
        return self.controller.settings.get(name, "") if name in _ALSO_GLOBAL else ""

    def source(self, name: str) -> str:
        """Return the name of the annotation or setting from which `get` takes its value."""
        if (key := self.controller.prefix + name) in self.ingress.annotations:
            return key
        return f"global-{name}" if name in _GLOBAL_AUTH else name

    def is_on(self, name: str, *, default: bool = False) -> bool:
        return switch(self.get(name), default)

    def listed(self, name: str, default: str = "") -> list[str]:
        return [item.strip() for item in (self.get(name) or default).split(",") if item.strip()]

    @property
    def rewrite(self) -> str | None:
        return target if (target := self.get("rewrite-target")) not in ("", self.path) else None

    @property
    def asks_regex(self) -> bool:
        return self.rewrite is not None or self.is_on("use-regex")

    @functools.cached_property
    def snippet(self) -> Snippet:
        own = (self.controller.settings.get(key, "") for key in ("server-snippet", "location-snippet"))
        return read_snippet("\n".join([*own, self.server_snippet, self.get("configuration-snippet")]))

    @property
    def redirect(self) -> tuple[int, str] | None:
        """The status and URL of its redirect. The URL may hold nginx's variables."""
        for name, usual in (("temporal-redirect", 302), ("permanent-redirect", 301)):
            if (url := self.get(name)) and not self.snippet.redirect:
                code = self.get(f"{name}-code")
                return int(code) if re.fullmatch("30[0-8]", code) else usual, url
        return self.snippet.redirect

    @property
    def clients(self) -> list[Network] | None:
        """The networks on its allow-list, or None if any client may connect. A list that cannot be read is empty."""
        written = self.listed("allowlist-source-range") or self.listed("whitelist-source-range")
        with contextlib.suppress(ValueError):
            return sorted({ipaddress.ip_network(cidr, strict=False) for cidr in written}, key=str) or None
        return []

    @property
    def cors_origins(self) -> list[str]:
        return self.listed("cors-allow-origin", "*") if self.is_on("enable-cors") else []

    @property
    def request_headers(self) -> Changes:
        written = self.controller.headers("proxy-set-headers", "proxySetHeaders")
        given = {name.lower(): value for name, value in written.items()}
        if self.rewrite and (prefix := self.get("x-forwarded-prefix")):
            given["x-forwarded-prefix"] = prefix
        return {name: value or None for name, value in given.items() if "$" not in value} | self.snippet.request_headers

    @property
    def response_headers(self) -> Changes:
        custom = self.controller.data_of(self.get("custom-headers"))
        given = {**self.controller.headers("add-headers", "addHeaders"), **custom}
        hidden = (name.strip().lower() for name in self.controller.settings.get("hide-headers", "").split(","))
        added = {name.lower(): value for name, value in given.items() if value and "$" not in value}
        return {**dict.fromkeys(filter(None, hidden)), **added, **self.snippet.response_headers}


@functools.cache
def pattern(text: str) -> Any:
    """Compile a regular expression, or return None if it is invalid.

    nginx uses PCRE, so Python's engine stands in for syntax that RE2 lacks.
    """
    if not regexes.syntax_error(text):
        return regexes.compiled(text)
    with contextlib.suppress(re.error, RecursionError, OverflowError):
        return re.compile(text)
    return None
