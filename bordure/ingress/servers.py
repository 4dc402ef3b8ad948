"""Ingresses, merged by host as the controller merges them."""

import dataclasses
import functools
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
    """In the order in which regular expressions are tried."""
    ingresses: list[Location] = dataclasses.field(default_factory=list)
    """One location for each Ingress that names the host, oldest first. Some annotations hold for the whole host."""
    hidden: list[Location] = dataclasses.field(default_factory=list)
    """Those whose path an older Ingress has too."""
    redirects_to: str | None = None
    """For the other half of `from-to-www-redirect`."""

    @property
    def is_regex(self) -> bool:
        """One such path makes a regular expression of every path of the host."""
        return any(each.asks_regex for each in self.locations)

    @property
    def is_passthrough(self) -> bool:
        """It is off by default, and assumed to be on where the input does not show the controller."""
        controller = self.locations[0].controller
        is_enabled = switch(controller.flags.get("enable-ssl-passthrough"), default=not controller.serving)
        return (
            is_enabled
            and any(each.is_on("ssl-passthrough") for each in self.ingresses)
            and self.root.upstream is not None
        )

    @property
    def root(self) -> Location:
        return next(each for each in self.locations if each.path == "/" and not each.is_exact)

    @property
    def app_root(self) -> str | None:
        return next((root for each in self.locations if (root := each.get("app-root")).startswith("/")), None)

    @property
    def with_tls(self) -> Manifest | None:
        """The Ingress that gives it a certificate, if only the controller's default one."""
        return next((each.ingress for each in self.ingresses if items_at(each.ingress.body, "spec", "tls")), None)

    @property
    def secret(self) -> str | None:
        """NAMESPACE/NAME of its certificate."""
        for entry in items_at(self.with_tls and self.with_tls.body, "spec", "tls"):
            names = [str(each).lower() for each in items_at(entry, "hosts")]
            if text_at(entry, "secretName") and (not names or any(hostnames.certifies(n, self.host) for n in names)):
                return f"{self.with_tls and self.with_tls.namespace}/{entry['secretName']}"
        return self.locations[0].controller.flags.get("default-ssl-certificate")

    def redirects_plain_http(self, location: Location) -> bool:
        return location.is_on("force-ssl-redirect") or (
            bool(self.with_tls) and location.is_on("ssl-redirect", default=True)
        )


@dataclasses.dataclass(frozen=True, eq=False)
class Nginx:
    controller: NginxController

    @functools.cached_property
    def _by_age(self) -> list[Manifest]:
        """Of two of one age, the one whose name comes last wins."""
        by_name = sorted(self.controller.ingresses, key=lambda each: each.key, reverse=True)
        return sorted(by_name, key=lambda each: text_at(each.body, "metadata", "creationTimestamp") or "later")

    @functools.cached_property
    def servers(self) -> dict[str, Server]:
        servers: dict[str, Server] = {}
        for ingress in self._by_age:
            for host, default, paths in self._rules(ingress):
                if not default.is_on("canary"):
                    server = servers.setdefault(host, Server(host, [default]))
                    server.ingresses.append(default)
                    for each in paths:
                        _add(server, each)
        for server in list(servers.values()):
            snippet = next(filter(None, (each.get("server-snippet") for each in server.ingresses)), "")
            ordered = sorted(server.locations, key=lambda each: (len(each.path), each.path), reverse=True)
            server.locations = [dataclasses.replace(each, server_snippet=snippet) for each in ordered]
            for other in _further_names(server):
                servers.setdefault(other.host, other)
        return servers

    @functools.cached_property
    def canaries(self) -> dict[Upstream | None, Location]:
        """A canary belongs to the main backend, and so to every path that leads to it."""
        found: dict[Upstream | None, Location] = {}
        for host, _, paths in (rule for ingress in self._by_age for rule in self._rules(ingress)):
            for canary in (each for each in paths if each.is_on("canary") and host in self.servers):
                for main in self.servers[host].locations:
                    is_twin = (main.path, main.is_exact) == (canary.path, canary.is_exact)
                    if is_twin and main.upstream not in (None, canary.upstream):
                        found.setdefault(main.upstream, canary)
        return found

    def server(self, host: str) -> Server | None:
        """A wildcard covers one label."""
        names = (host, re.sub(r"^[\w-]+\.", "*.", host), CATCH_ALL)
        return next((self.servers[each] for each in names if each in self.servers), None)

    def _rules(self, ingress: Manifest) -> Iterator[tuple[str, Location, list[Location]]]:
        """Each host, with the location of its unmatched paths, and its own."""
        key = "defaultBackend" if at(ingress.body, "spec", "defaultBackend") else "backend"
        fallback = read_upstream(self.controller, ingress.namespace, at(ingress.body, "spec", key))
        rules = items_at(ingress.body, "spec", "rules")
        for number, rule in enumerate(rules or [{}] * bool(fallback)):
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
    """The oldest Ingress keeps a path."""
    for index, each in enumerate(server.locations):
        if (each.path, each.is_exact) == (location.path, location.is_exact):
            if each is server.ingresses[0]:
                server.locations[index] = location
            else:
                server.hidden.append(location)
            return
    server.locations.append(location)


def _further_names(server: Server) -> Iterator[Server]:
    aliases = next(filter(None, (each.listed("server-alias") for each in server.ingresses)), [])
    yield from (dataclasses.replace(server, host=each.lower()) for each in aliases)
    if any(each.is_on("from-to-www-redirect") for each in server.locations):
        other = server.host.removeprefix("www.") if server.host.startswith("www.") else f"www.{server.host}"
        yield dataclasses.replace(server, host=other, redirects_to=server.host)
