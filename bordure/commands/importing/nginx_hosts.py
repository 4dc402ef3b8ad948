"""Finds the obstacles of single nginx hosts, in their Ingresses and in rules for them that are not imported."""

import collections
import functools
from collections.abc import Iterator

from ...ingress import annotations
from ...ingress.annotations import Fate
from ...ingress.controller import NginxController, class_of, every_ingress, hosts_of, switch
from ...ingress.installations import as_text
from ...ingress.servers import Server
from ...kube import hostnames
from ...kube.fields import items_at
from ...kube.objects import Manifest
from ...plan.metadata import STACK_LABEL
from . import charts
from .nginx_controller import of_headers
from .obstacles import Obstacle
from .policies import Policies


class HostObstacles:
    def __init__(self, controller: NginxController, policies: Policies) -> None:
        self._controller = controller
        self._policies = policies
        self._by_host = collections.defaultdict(list)
        for ingress in controller.ingresses:
            for host in hosts_of(ingress):
                self._by_host[host].append(ingress)

    def of(self, server: Server) -> Iterator[Obstacle]:
        """Yield a host's obstacles, including those of its canaries and, for an alias, those of its main name."""
        own = (location.ingress for location in server.ingresses)
        for ingress in dict.fromkeys([*own, *self._by_host[server.host]]):
            yield from self._of_ingress(ingress)
        names = [server.host]
        for location in server.ingresses:
            names += hosts_of(location.ingress) if server.host in location.listed("server-alias") else ()
        for host, obstacle in self._passed_over:
            if any(hostnames.covers(name, host) for name in names):
                yield obstacle

    def _of_ingress(self, ingress: Manifest) -> Iterator[Obstacle]:
        prefix = self._controller.prefix
        for key, written in ingress.annotations.items():
            value, place = as_text(written), ingress.place("metadata", "annotations", key)
            if (found := annotations.of_annotation(key, value, prefix)).fate is Fate.PROTECTION:
                yield Obstacle(key, f"{key} of {ingress} would be lost, and {found.reason}", place)
            elif key == f"{prefix}custom-headers":
                yield from of_headers(self._controller, key, value)
        yield from self._policies.on(ingress)
        if not class_of(ingress) and not self._takes_classless:
            reason = f"{ingress} has no class, so another controller may serve it, or none"
            yield Obstacle("no-class", reason, ingress.place("spec"), "Give it an ingressClassName.")

    @functools.cached_property
    def _takes_classless(self) -> bool:
        """Whether this controller is known to serve the Ingresses that have no class.

        The API server gives the default class only to a new Ingress. If the input shows no controller and no other
        class, nothing else could serve them.
        """
        controller = self._controller
        if switch(controller.flags.get("watch-ingress-without-class")):
            return True
        if controller.is_live or controller.default_class:
            return not controller.is_live
        classes = {class_of(ingress) for ingress in every_ingress(controller.files.objects)}
        classes |= {name for kind, name in controller.objects if kind == "IngressClass"}
        return not controller.installed and classes <= {"", controller.ingress_class}

    @functools.cached_property
    def _passed_over(self) -> list[tuple[str, Obstacle]]:
        """The hosts that also have rules outside this controller's Ingresses, each with its obstacle.

        Without such a rule, a path that it protects would fall to one that is open.
        """
        files, own = self._controller.files, set(self._controller.ingresses)
        named = {ingress: hosts_of(ingress) for ingress in every_ingress(files.objects) if ingress not in own}
        for route in files.objects:
            if route.is_route and STACK_LABEL not in route.labels:
                named[route] = list(map(str, items_at(route.body, "spec", "hostnames")))
        found = list(charts.hosts(files))
        for other, hosts in named.items():
            for host in hosts:
                reason = f"{other} also has rules for {host}, and was passed over"
                fix = "Put all of the host's rules in Ingresses of one class."
                found.append((host, Obstacle(f"{other.kind}/{other.key}", reason, other.place(), fix)))
        return found
