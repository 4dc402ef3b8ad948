"""Decides whether a stack can keep an nginx host as closed as it is now, and with which `access`."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ...controllers.cilium.versions import Since
from ...ingress import answers
from ...ingress.locations import Location, Upstream
from ...ingress.servers import Nginx, Server
from ...kube.version import Version
from .obstacles import Obstacle

_IN_CLUSTER = re.compile(r"([a-z0-9-]+)\.([a-z0-9-]+)(\.svc(\.cluster\.local\.?)?)?")
_URL = re.compile(r"(https?|\$scheme)://([^/:?]+)(?::(\d{1,5}))?(/[^?$]*)?(\?.*)?")
_PAGES = re.compile(r"(/[\w~-][\w.~-]*)+/?")
_ALIKE = "Give every path the same protection, or each its own host."


class NginxLogin(NamedTuple):
    service: Upstream
    path: str | None
    headers: tuple[str, ...]
    pages: str | None = None


class Guard(NamedTuple):
    """A host's allow-list and login. They must cover every path, since on Envoy //a goes past a rule for /a."""

    clients: tuple[str, ...] = ()
    login: NginxLogin | None = None


class HostGuard:
    """Reads a host's protections into `guard`, and reports those that a stack cannot keep as obstacles.

    The host is then left out, unless the user waives the obstacle and does without that protection.
    """

    def __init__(
        self, nginx: Nginx, server: Server, cilium: Version, *, sees_clients: bool, guards_headers: bool
    ) -> None:
        """`guards_headers` says that the Gateway can keep a client from forging a login's headers on this host."""
        self._nginx = nginx
        self._server = server
        self.obstacles: list[Obstacle] = []
        self.pages: list[Location] = []
        """The locations of the login's own pages, which the stack routes by itself."""
        self.dropped: list[tuple[Location, str]] = []
        """The annotations and settings that `guard` does not hold."""
        paths = [location for location in server.locations if location.upstream]
        # Files seldom tell which Ingress is the older, so one that lost a path to another counts too.
        paths += (location for location in server.hidden if _login_source(location) or _list_source(location))
        self._paths = [] if server.redirects_to else [location for location in paths if not location.redirect]
        if server.is_passthrough:
            self._pass_through()
            self.guard = Guard()
        else:
            login = self._login(cilium, guards_headers=guards_headers)
            self.guard = Guard(self._clients(sees_clients=sees_clients), login)

    def _drop(self, location: Location, name: str, reason: str, fix: str) -> None:
        self.obstacles.append(Obstacle(name, reason, location.place, fix))
        self.dropped += ((path, name) for path in self._paths)

    def _pass_through(self) -> None:
        """Account for the protections of a passthrough host.

        nginx ignores its login and allow-list while passthrough is enabled, and applies both otherwise.
        """
        for location in self._paths:
            for name in filter(None, (_login_source(location), _list_source(location))):
                if self._nginx.controller.serving:
                    self.dropped.append((location, name))
                else:
                    reason = f"{name} holds unless the controller has --enable-ssl-passthrough, which is not known"
                    self._drop(location, name, reason, "Add the controller's Deployment or Helm values to the input.")

    def _login(self, cilium: Version, *, guards_headers: bool) -> NginxLogin | None:
        logins = {location: self._read_login(location) for location in self._paths if _login_source(location)}
        first, login = next(iter(logins.items()), (None, None))
        if first is None or login is None or None in logins.values():
            return None
        name = _login_source(first)
        pages = _own_pages(login, self._server.locations)
        if other := next((path for path in self._paths if logins.get(path) != login and path not in pages), None):
            self._drop(first, name, _differing("login", first, other), _ALIKE)
        elif any(location.upstream == login.service for location in logins):
            reason = f"its login is asked of its own backend, {login.service}, which a login's pages would open"
            self._drop(first, name, reason, "Point auth-url at a Service that only logs users in.")
        elif login.headers and not guards_headers:
            reason = "it is served over plain HTTP, where a client could forge the headers of its login"
            self._drop(first, name, reason, "Serve it over HTTPS alone.")
        elif cilium < Since.AUTH_FAILS_CLOSED:
            fix = f"Upgrade Cilium to {Since.AUTH_FAILS_CLOSED} or later."
            self._drop(first, name, f"Cilium {cilium} has no login that fails closed", fix)
        else:
            self.pages = pages
            return login._replace(pages=_prefix(pages)) if pages else login
        return None

    def _read_login(self, location: Location) -> NginxLogin | None:
        url, name = location.get("auth-url"), _login_source(location)
        found = _URL.fullmatch(url)
        if not found or not (service := self._login_service(found)) or isinstance(service.port, str):
            fix = "A Gateway asks only a Service of the cluster, over plain HTTP. Point auth-url at one."
            self._drop(location, name, f"its login at {url} is no Service that the input shows", fix)
        elif re.search(r"[?&](?!rd=)", found[5] or ""):
            fix = "Have the login's Service decide that by itself."
            self._drop(location, name, f"the query of its auth-url, {found[5]}, would be lost", fix)
        else:
            path = (found[4] or "").removesuffix("/") or None
            return NginxLogin(service, path, tuple(location.listed("auth-response-headers")))
        return None

    def _login_service(self, url: re.Match[str]) -> Upstream | None:
        """Find the Service behind a login's URL, by its name in the cluster or through the Ingress that serves it."""
        nginx = self._nginx
        host = self._server.host if url[2] in ("$host", "$http_host") else url[2].lower()
        if host in nginx.servers:
            location = answers.find(nginx.servers[host], url[4] or "/")
            return location.upstream if location and _is_plain(location) else None
        named = _IN_CLUSTER.fullmatch(host)
        if not named or url[1] != "http":
            return None
        is_known = named[3] or ("Service", f"{named[2]}/{named[1]}") in nginx.controller.objects
        return Upstream(f"{named[2]}/{named[1]}", int(url[3] or 80)) if is_known else None

    def _clients(self, *, sees_clients: bool) -> tuple[str, ...]:
        """Return the host's allow-list. It also covers the login's pages, which may have been open to more clients."""
        lists = {path: _ipv4_ranges(path) for path in self._paths if path not in self.pages or _list_source(path)}
        first = next((location for location, ranges in lists.items() if ranges is not None), None)
        if first is None:
            return ()
        name, ranges = _list_source(first), lists[first]
        if not ranges:
            self._drop(first, name, "its allow-list has no IPv4 range that can be read", "Correct it.")
        elif other := next((location for location in lists if lists[location] != ranges), None):
            self._drop(first, name, _differing("allow-list", first, other), _ALIKE)
        elif not sees_clients:
            reason = "its allow-list needs the clients' own addresses, which this Gateway may not see"
            self._drop(first, name, reason, "Give --pool. Behind a proxy, name that in proxy-real-ip-cidr.")
        else:
            return ranges
        return ()


def _login_source(location: Location) -> str:
    """Return the annotation or setting that gives the location a login, or "" if it has none."""
    return location.source("auth-url") if location.get("auth-url") else ""


def _list_source(location: Location) -> str:
    names = ("allowlist-source-range", "whitelist-source-range")
    return next((location.source(name) for name in names if location.get(name)), "")


def _ipv4_ranges(location: Location) -> tuple[str, ...] | None:
    """Return the IPv4 ranges of the location's allow-list, or None if any client may connect."""
    ranges = tuple(str(network) for network in location.clients or () if network.version == 4)
    return None if not _list_source(location) or "0.0.0.0/0" in ranges else ranges


def _is_plain(location: Location) -> bool:
    return not location.rewrite and location.get("backend-protocol").upper() in ("", "HTTP")


def _own_pages(login: NginxLogin, locations: Sequence[Location]) -> list[Location]:
    """Return the open paths that lead to the login's Service, if they alone fill one prefix other than /."""
    pages = [found for found in locations if found.upstream == login.service and not _login_source(found)]
    if not all(_PAGES.fullmatch(found.path) and _is_plain(found) for found in pages):
        return []
    prefix = f"{_prefix(pages)}/"
    beneath = [found for found in locations if found.upstream and f"{found.path}/".startswith(prefix)]
    is_whole = any(not found.is_exact and f"{found.path.removesuffix('/')}/" == prefix for found in pages)
    return pages if is_whole and beneath == pages else []


def _prefix(pages: Sequence[Location]) -> str:
    return min((location.path.removesuffix("/") for location in pages), key=len, default="")


def _differing(what: str, first: Location, other: Location) -> str:
    return (
        f"{other.path} of {other.ingress} lacks the {what} that {first.path} of {first.ingress} has, "
        f"and on Envoy a path such as /{first.path} would go past its rule"
    )
