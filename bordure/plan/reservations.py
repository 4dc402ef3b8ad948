"""The platform's own route for a host. It keeps a wildcard's routes off the host, and holds the parts of its login.

All listeners of a protocol share one route table, in which Envoy consults only the most specific hostname that has a
route. So a host with no route of its own falls to the wildcard above it, whichever server name the client asked for.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ..controllers.envoy_gateway.plan.access import PAGES_RULE
from ..findings import Place
from ..kube import hostnames
from ..kube.objects import Json, Manifest
from ..routing import gate_rule, logins
from ..routing.headers import HSTS
from . import access, metadata
from .contract import Contract, HostAccess, Login, TeamListener
from .listeners import HostListener


class Reservation(NamedTuple):
    listener: TeamListener
    host: str
    place: Place
    access: HostAccess | None = None
    """The host's protection if the listener serves the host, or None if it only keeps the host out."""
    hsts: str | None = None

    def route(self, further_rules: Sequence[Json], labels: dict[str, str]) -> Manifest:
        listener = self.listener
        key = f"{listener.namespace}/{listener.gateway}.{listener.name}"
        if self.host != listener.host:
            key += f".{hostnames.as_object_name(self.host)}"
        rules = [*further_rules, gate_rule.http_rule(key, gate_rule.RESERVED)]
        if self.access and self.access.login:
            rules[:0] = _login_rules(self.access.login, self.access.clients, self.hsts, listener.has_policies)
        spec = {"parentRefs": [listener.parent_ref()], "hostnames": [self.host], "rules": rules}
        return metadata.make(metadata.GATEWAY_API, "HTTPRoute", key, self.place, labels, spec=spec)


def plan(gateway: str, listeners: Sequence[HostListener], contracts: Mapping[str, Contract]) -> list[Reservation]:
    """Return the reservations of one Gateway. `listeners` are those of every Gateway."""
    here = [entry for entry in listeners if entry.listener.gateway == gateway]
    terminated = [entry for entry in here if entry.listener.protocol != "TLS"]
    wildcards = [entry for entry in here if hostnames.is_wildcard(entry.host.name)]
    found: list[Reservation] = []
    for entry in terminated:
        found += _on_own_listener(entry, wildcards, contracts[entry.host.team])
        if hostnames.is_wildcard(entry.host.name):
            found += _kept_out(entry, here, listeners, contracts)
    return found


def _on_own_listener(entry: HostListener, wildcards: Sequence[HostListener], terms: Contract) -> Iterator[Reservation]:
    own = entry.host
    bound = [host for host in terms.access if entry.listener in terms.listeners_for(host)]
    for host in dict.fromkeys([own.name, *bound]):
        above = [wide.host for wide in wildcards if wide.host.name != host and hostnames.covers(wide.host.name, host)]
        protection = terms.access_for(host)
        # Where a policy protects the host, the Gateway's gate needs a route to be refused at.
        is_needed = protection.login or (protection and (above or entry.listener.has_policies))
        if is_needed or any(other.team != own.team for other in above):
            hsts = terms.hsts if entry.listener.protocol == "HTTPS" else None
            yield Reservation(entry.listener, host, own.place, protection, hsts)


def _kept_out(
    wildcard: HostListener,
    here: Sequence[HostListener],
    listeners: Sequence[HostListener],
    contracts: Mapping[str, Contract],
) -> Iterator[Reservation]:
    """Reserve the hosts beneath a wildcard that live on another Gateway, or here with another protocol only."""
    alike = {entry.host.name for entry in here if entry.listener.protocol == wildcard.listener.protocol}
    served_here = {entry.host.name for entry in here}
    for name, host in {entry.host.name: entry.host for entry in listeners}.items():
        if name in alike or hostnames.governing(alike, name) != wildcard.host.name:
            continue
        if name not in served_here or host.team != wildcard.host.team or contracts[host.team].access_for(name):
            yield Reservation(wildcard.listener, name, host.place)


def _login_rules(login: Login, clients: Sequence[str], hsts: str | None, has_policies: bool) -> Iterator[Json]:
    if login.pages:
        backend = {"namespace": login.namespace, "name": login.service, "port": login.port}
        pages = {"path": {"type": "PathPrefix", "value": login.pages}}
        secure = {"type": "ResponseHeaderModifier", "responseHeaderModifier": {"set": [{"name": HSTS, "value": hsts}]}}
        guarded = (
            {"name": PAGES_RULE, "matches": [pages]}
            if has_policies
            else {"matches": access.only_from([pages], clients)}
        )
        rule = guarded | {"backendRefs": [backend]}
        yield rule | {"filters": [secure]} if hsts else rule
    if login.path == logins.CHECK_PREFIX:
        # The auth Service sends a user back to the path that it was asked about. Envoy swaps the prefix as text, so
        # "/" would give //admin, whereas every client reads /./admin as /admin.
        back = {"path": {"type": "ReplacePrefixMatch", "replacePrefixMatch": "/."}, "statusCode": 302}
        yield {
            "matches": [{"path": {"type": "PathPrefix", "value": login.path}}],
            "filters": [{"type": "RequestRedirect", "requestRedirect": back}],
        }
    if login.headers and not has_policies:
        # An expression outranks every prefix. A rule with no backend answers 500.
        anywhere = {"path": {"type": "RegularExpression", "value": logins.ANY_PATH}}
        yield {"matches": [logins.bringing(anywhere, name) for name in login.headers]}
