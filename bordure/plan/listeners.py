"""Plans one listener for each host on each of its Gateways."""

import collections
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Literal

from ..config.load import Stack
from ..kube import hostnames
from .contract import TeamListener
from .hosts import OwnedHost, port_of

LISTENERS_PER_OBJECT = 64
PLAIN_LISTENER = "http"
"""The name of the listener that takes every host on the HTTP port, and admits only the platform's routes."""


@dataclasses.dataclass(frozen=True)
class HostListener:
    listener: TeamListener
    host: OwnedHost


def plan_listeners(stack: Stack, hosts: Sequence[OwnedHost]) -> list[HostListener]:
    planned: dict[tuple[str, str], HostListener] = {}
    filled: collections.Counter[tuple[str, str]] = collections.Counter()
    for host in hosts:
        for gateway in host.gateways:
            listener_set = None
            if stack.config.teams[host.team].listener_set:
                room = 1 + (stack.config.gateways[gateway].http == "serve" or host.settings.http == "serve")
                is_split = room > LISTENERS_PER_OBJECT - filled[gateway, host.team] % LISTENERS_PER_OBJECT
                filled[gateway, host.team] += room + is_split  # A host's two listeners stay in one set.
                number = (filled[gateway, host.team] - 1) // LISTENERS_PER_OBJECT + 1
                listener_set = f"{gateway}.{host.team}" + (f".{number}" if number > 1 else "")
            for made in _listeners(stack, gateway, host, listener_set):
                planned.setdefault((gateway, made.name), HostListener(made, host))
    return [planned[key] for key in sorted(planned)]


def plain_listener(stack: Stack, gateway: str) -> TeamListener:
    settings = stack.config.gateways[gateway]
    where = {"gateway": gateway, "namespace": settings.namespace, "port": settings.ports.http}
    has_policies = stack.config.controller(gateway).has_policies
    return TeamListener(name=PLAIN_LISTENER, host=hostnames.ANY, protocol="HTTP", has_policies=has_policies, **where)


def _listeners(stack: Stack, gateway: str, host: OwnedHost, listener_set: str | None) -> Iterator[TeamListener]:
    settings, port = stack.config.gateways[gateway], port_of(stack, host, gateway)

    def listener(protocol: Literal["HTTPS", "HTTP", "TLS"], port: int, trust: str | None = None) -> TeamListener:
        scheme, usual = ("-http", settings.ports.http) if protocol == "HTTP" else ("", settings.ports.https)
        return TeamListener(
            name=hostnames.as_object_name(host.name) + scheme + ("" if port == usual else f"-{port}"),
            host=host.name,
            protocol=protocol,
            port=port,
            gateway=gateway,
            namespace=settings.namespace,
            listener_set=listener_set,
            trust=trust,
            has_policies=stack.config.controller(gateway).has_policies,
        )

    if host.certificate is None:
        yield listener("HTTP" if host.settings.tls == "none" else "TLS", port)
        return
    yield listener("HTTPS", port, host.certificate.trust)
    if "serve" in (settings.http, host.settings.http):
        yield listener("HTTP", settings.ports.http)
