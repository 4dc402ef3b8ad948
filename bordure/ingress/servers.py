"""Ingresses, merged by host as the controller merges them."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Iterator

from ..kube import hostnames
from ..kube.fields import at, items_at, text_at
from ..kube.objects import Manifest
from .controller import NginxController, switch
from .locations import Location, Upstream, read_upstream

CATCH_ALL = "_"


@dataclasses.dataclass(eq=False)
class Server:
    host: str
    locations: list[Location]
    """Its locations, in the order in which nginx tries regular expressions."""
    ingresses: list[Location] = dataclasses.field(default_factory=list)
    """One location for each Ingress that names the host, oldest first. Some annotations hold for the whole host."""
    hidden: list[Location] = dataclasses.field(default_factory=list)
    """The locations that nginx ignores, because an older Ingress has the same path."""
    redirects_to: str | None = None
    """The host to which this one redirects, if `from-to-www-redirect` made it."""

    @property
    def is_regex(self) -> bool:
        """Whether nginx reads all the host's paths as regular expressions, which it does if one path asks for it."""
        return any(location.asks_regex for location in self.locations)

    @property
    def is_passthrough(self) -> bool:
        """Whether nginx passes the host's TLS through.

        The controller's flag for that is off by default, but is assumed to be on if the input does not show the
        controller.
        """
        controller = self.locations[0].controller
        is_enabled = switch(controller.flags.get("enable-ssl-passthrough"), default=not controller.serving)
        is_asked = any(location.is_on("ssl-passthrough") for location in self.ingresses)
        return is_enabled and is_asked and self.root.upstream is not None

    @property
    def root(self) -> Location:
        return next(location for location in self.locations if location.path == "/" and not location.is_exact)

    @property
    def app_root(self) -> str | None:
        return next((root for location in self.locations if (root := location.get("app-root")).startswith("/")), None)

    @property
    def with_tls(self) -> Manifest | None:
        """The oldest Ingress with a `tls` section. With one, the host has at least the default certificate."""
        ingresses = (location.ingress for location in self.ingresses)
        return next((ingress for ingress in ingresses if items_at(ingress.body, "spec", "tls")), None)

    @property
    def secret(self) -> str | None:
        """The NAMESPACE/NAME of the Secret with its certificate."""
        for entry in items_at(self.with_tls and self.with_tls.body, "spec", "tls"):
            names = [str(name).lower() for name in items_at(entry, "hosts")]
            is_for_host = not names or any(hostnames.certifies(name, self.host) for name in names)
            if is_for_host and text_at(entry, "secretName"):
                return f"{self.with_tls and self.with_tls.namespace}/{entry['secretName']}"
        return self.locations[0].controller.flags.get("default-ssl-certificate")

    def redirects_plain_http(self, location: Location) -> bool:
        by_tls = bool(self.with_tls) and location.is_on("ssl-redirect", default=True)
        return by_tls or location.is_on("force-ssl-redirect")


@dataclasses.dataclass(frozen=True, eq=False)
class Nginx:
    controller: NginxController

    @functools.cached_property
    def _rules(self) -> list[tuple[str, Location, list[Location]]]:
        """The rules, the oldest Ingress's first. Of two of the same age, the one whose name sorts last comes first."""
        by_name = sorted(self.controller.ingresses, key=lambda ingress: ingress.key, reverse=True)
        by_age = sorted(by_name, key=lambda ingress: text_at(ingress.body, "metadata", "creationTimestamp") or "later")
        return list(itertools.chain.from_iterable(map(self._rules_of, by_age)))

    @functools.cached_property
    def servers(self) -> dict[str, Server]:
        servers: dict[str, Server] = {}
        for host, default, paths in self._rules:
            if not default.is_on("canary"):
                server = servers.setdefault(host, Server(host, [default]))
                server.ingresses.append(default)
                for location in paths:
                    _add(server, location)
        for server in list(servers.values()):
            snippet = next(filter(None, (location.get("server-snippet") for location in server.ingresses)), "")
            ordered = sorted(server.locations, key=lambda location: (len(location.path), location.path), reverse=True)
            server.locations = [dataclasses.replace(location, server_snippet=snippet) for location in ordered]
            for other in _further_names(server):
                servers.setdefault(other.host, other)
        return servers

    @functools.cached_property
    def canaries(self) -> dict[Upstream | None, Location]:
        """The canary of each main backend. It applies to every path that leads to that backend."""
        found: dict[Upstream | None, Location] = {}
        for host, _, paths in self._rules:
            for canary in (path for path in paths if path.is_on("canary") and host in self.servers):
                for main in self.servers[host].locations:
                    is_twin = (main.path, main.is_exact) == (canary.path, canary.is_exact)
                    if is_twin and main.upstream not in (None, canary.upstream):
                        found.setdefault(main.upstream, canary)
        return found

    def server(self, host: str) -> Server | None:
        """Return the server that answers for this host. In nginx, a wildcard covers only one label."""
        names = (host, re.sub(r"^[\w-]+\.", "*.", host), CATCH_ALL)
        return next((self.servers[name] for name in names if name in self.servers), None)

    def _rules_of(self, ingress: Manifest) -> Iterator[tuple[str, Location, list[Location]]]:
        """Yield each rule's host, the location for requests that match none of its paths, and its paths."""
        key = "defaultBackend" if at(ingress.body, "spec", "defaultBackend") else "backend"
        fallback = read_upstream(self.controller, ingress.namespace, at(ingress.body, "spec", key))
        rules = items_at(ingress.body, "spec", "rules")
        for number, rule in enumerate([{}] if fallback and not rules else rules):
            paths = []
            for index, entry in enumerate(items_at(rule, "http", "paths")):
                # The controller reads ImplementationSpecific as Prefix.
                path, is_exact = text_at(entry, "path") or "/", at(entry, "pathType") == "Exact"
                if upstream := read_upstream(self.controller, ingress.namespace, at(entry, "backend")):
                    place = ("spec", "rules", number, "http", "paths", index)
                    paths.append(Location(self.controller, ingress, place, path, is_exact, upstream))
            default = Location(self.controller, ingress, ("spec", key), "/", False, fallback)
            yield text_at(rule, "host").lower() or CATCH_ALL, default, paths


def _add(server: Server, location: Location) -> None:
    """Add a location to the server, unless an older Ingress has its path."""
    for index, existing in enumerate(server.locations):
        if (existing.path, existing.is_exact) == (location.path, location.is_exact):
            if existing is server.ingresses[0]:
                server.locations[index] = location
            else:
                server.hidden.append(location)
            return
    server.locations.append(location)


def _further_names(server: Server) -> Iterator[Server]:
    aliases = next(filter(None, (location.listed("server-alias") for location in server.ingresses)), [])
    yield from (dataclasses.replace(server, host=alias.lower()) for alias in aliases)
    if any(location.is_on("from-to-www-redirect") for location in server.locations):
        other = server.host.removeprefix("www.") if server.host.startswith("www.") else f"www.{server.host}"
        yield dataclasses.replace(server, host=other, redirects_to=server.host)
