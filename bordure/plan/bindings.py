"""Decides which protection binds each of a team's hosts: that of its own entry, and that of the apps on it."""

import functools
import ipaddress
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ..config.access import AccessConfig, AuthConfig
from ..config.apps import AppConfig
from ..config.load import Stack
from ..config.teams import HostConfig
from ..controllers.cilium import settings
from ..findings import Code, Finding, FindingsError, Place, error
from ..kube import kinds
from ..kube.objects import GATEWAY_GROUP, Manifest
from ..routing import logins
from ..routing.routes import read_route
from . import access, credentials, metadata
from .contract import Contract, HostAccess, Login, TeamListener
from .hosts import OwnedHost
from .model import AppPlan
from .routes import Locate

_Contracts = dict[str, Contract]

_FORWARDED = ("accept", "cookie", "user-agent", "x-forwarded-for", "x-forwarded-proto")
_OAUTH2_PROXYS_PAGES = "/oauth2"


class _Claim(NamedTuple):
    team: str
    host: str
    access: HostAccess
    place: Place


def read(config: AccessConfig, namespace: str, folder: Path, locate: Locate) -> HostAccess:
    """Return the protection that an `access` asks for, or raise FindingsError. Names are relative to `namespace`."""
    clients = ipaddress.collapse_addresses(map(ipaddress.IPv4Network, config.from_ or ()))
    roots = config.client_certificates
    return HostAccess(
        clients=tuple(map(str, clients)),
        login=config.auth and _login(config.auth, namespace),
        basic=config.basic and f"{namespace}/{config.basic.secret}",
        jwt=config.jwt and credentials.read_jwt(config.jwt, folder, locate("jwt", "jwks")),
        client_ca=roots and credentials.read_roots(roots.ca_bundle, folder, locate("clientCertificates", "caBundle")),
    )


def _login(auth: AuthConfig, namespace: str) -> Login:
    pages = auth.pages or (None if auth.path else _OAUTH2_PROXYS_PAGES)
    return Login(
        namespace=auth.to.namespace or namespace,
        service=auth.to.service,
        port=auth.to.port,
        path=auth.path or logins.CHECK_PREFIX,
        headers=tuple(sorted({name.lower() for name in auth.headers})),
        forward=tuple(sorted({*_FORWARDED, *(name.lower() for name in auth.forward)})),
        pages=pages and pages.removesuffix("/"),
    )


def joined(bound: HostAccess, added: HostAccess, host: str, place: Place) -> HostAccess:
    """Merge two protections. Raise FindingsError if they clash, since a request passes one check of each kind."""
    for field, key in HostAccess.KEYS.items():
        first, second = getattr(bound, field), getattr(added, field)
        if first and second and first != second:
            message = f"{host} is already bound to another `{key}`, and a host has one protection for all its routes"
            fix = f"Give the same `{key}` in both places, or use a host for each."
            raise FindingsError(error(Code.PROTECTION_BYPASSED, message, fix, place))
    both = HostAccess(**{field: getattr(bound, field) or getattr(added, field) for field in HostAccess.KEYS})
    if both.basic and both.jwt:
        message = f"{host} would ask for a password and for a token, and a request has a single Authorization header"
        raise FindingsError(error(Code.ACCESS_IMPOSSIBLE, message, "Keep one of basic and jwt.", place))
    return both


def of_hosts(stack: Stack, contracts: _Contracts, hosts: Sequence[OwnedHost], findings: list[Finding]) -> _Contracts:
    """Add the `access` of the teams' own entries to their contracts."""
    claims: list[_Claim] = []
    for host in hosts:
        if given := host.settings.access:
            terms, index = contracts[host.team], stack.config.teams[host.team].hosts.index(host.settings)
            locate = functools.partial(stack.place, "teams", host.team, "hosts", index, "access")
            try:
                protection = read(given, terms.namespaces[0], stack.folder, locate)
            except FindingsError as unreadable:
                findings += unreadable.findings
                continue
            listeners = terms.listeners_for(host.name)
            refusals = list(access.mistakes(protection, host.name, listeners, terms, locate))
            refusals += _mistakes(stack, given, listeners, locate)
            findings += [*refusals, *_unshared(stack, terms, protection, locate)]
            if not refusals:
                claims.append(_Claim(host.team, host.name, protection, locate()))
    return _bound(contracts, claims, findings)


def of_apps(stack: Stack, contracts: _Contracts, apps: Mapping[str, AppPlan], findings: list[Finding]) -> _Contracts:
    """Add the apps' `access`. A host beneath a bound wildcard is listed too, since it needs the login's pages."""
    claims: list[_Claim] = []
    found: list[Finding] = []
    for name, app in apps.items():
        locate = functools.partial(stack.place, "apps", name, "access")
        claims += (_Claim(app.team, served.host, app.access, locate()) for served in app.hosts)
        if given := stack.config.apps[name].access:
            found += _mistakes(stack, given, [served.listener for served in app.hosts], locate)
    bound = _bound(contracts, claims, found)
    for app in apps.values():
        found += _opened_by_pages(stack, app, bound[app.team])
        found += _closed_unasked(stack, app, contracts[app.team], bound[app.team])
    findings += dict.fromkeys(found)
    return bound


def longest_drain(stack: Stack) -> int:
    """Return the longest `drainSeconds` that the config asks for."""
    entries: list[AppConfig | HostConfig] = list(stack.config.apps.values())
    for team in stack.config.teams.values():
        entries += team.hosts
    return max(
        (entry.access.auth.drain_seconds or 0 for entry in entries if entry.access and entry.access.auth), default=0
    )


def grant(namespace: str, gateway: str, service: str) -> Manifest:
    """Let a Gateway's own routes name an auth Service and its twin. `service` is NAMESPACE/NAME."""
    name = service.partition("/")[2]
    spec = {
        "from": [{"group": GATEWAY_GROUP, "kind": "HTTPRoute", "namespace": namespace}],
        "to": [{"group": "", "kind": "Service", "name": named} for named in (name, name + logins.TWIN_SUFFIX)],
    }
    key = f"{service}.login.{gateway}"
    return metadata.make(*kinds.REFERENCE_GRANT, key, Place(), {logins.LABEL: gateway}, spec=spec)


def _bound(contracts: _Contracts, claims: Sequence[_Claim], conflicts: list[Finding]) -> _Contracts:
    """Add the claims to the contracts. A wildcard comes first, so that the names beneath it get its protection too."""
    bound = dict(contracts)
    for team, host, added, place in sorted(claims, key=lambda claim: (claim.host.count("."), claim.host)):
        try:
            if both := joined(bound[team].access_for(host), added, host, place):
                protections = dict(sorted((bound[team].access | {host: both}).items()))
                bound[team] = bound[team].model_copy(update={"access": protections})
        except FindingsError as conflict:
            conflicts += conflict.findings
    return bound


def _unshared(stack: Stack, terms: Contract, protection: HostAccess, locate: Locate) -> Iterator[Finding]:
    """Report a host's auth Service that is not shared with its team, since no route may show that yet."""
    if (login := protection.login) and login.namespace not in terms.namespaces:
        service = f"{login.namespace}/{login.service}"
        if not any(share.service == service and terms.team in share.with_ for _, _, share in stack.config.all_shares()):
            message = f"the auth Service {service} is not shared with the team {terms.team}"
            yield error(Code.BACKEND_NOT_GRANTED, message, "Add it under shares.", locate("auth", "to"))


def _opened_by_pages(stack: Stack, app: AppPlan, terms: Contract) -> Iterator[Finding]:
    """Report an app that is its own auth Service. Envoy does not normalise paths, so /oauth2/../admin would get in."""
    for login in {terms.access_for(served.host).login for served in app.hosts if not served.listener.has_policies}:
        for route in app.routes if login and login.pages else ():
            backends = {to.key for rule, to in read_route(route).references() if rule.has_auth and to in rule.backends}
            if login and f"{login.namespace}/{login.service}" in backends:
                message = f"{route} leads to its own auth Service, which serves {login.pages} to anyone"
                fix = "Run the auth Service apart from the app, or give auth.path and no auth.pages."
                yield error(Code.PROTECTION_BYPASSED, message, fix, stack.place("apps", app.name), route)


def _closed_unasked(stack: Stack, app: AppPlan, by_hosts: Contract, by_apps: Contract) -> Iterator[Finding]:
    """Report an app that another app's `access` would close. Where routes carry the protection, a rule finds that."""
    for host in dict.fromkeys(served.host for served in app.hosts if served.listener.has_policies):
        wanted = by_apps.access_for(host)
        for field, key in HostAccess.KEYS.items():
            if getattr(wanted, field) and not (getattr(app.access, field) or getattr(by_hosts.access_for(host), field)):
                message = f"another app's access.{key} protects {host}, and so would close this app too"
                fix = "Give both the same protection, or a host each."
                yield error(Code.PROTECTION_BYPASSED, message, fix, stack.place("apps", app.name), host)


def _mistakes(
    stack: Stack, config: AccessConfig, listeners: Sequence[TeamListener], locate: Locate
) -> Iterator[Finding]:
    """Yield the mistakes in a login that only the platform's config can show."""
    listeners = [listener for listener in listeners if not listener.has_policies]
    if config.auth and not all(stack.config.controller(listener.gateway).has_logins for listener in listeners):
        message = "a login rests on how Cilium orders rules and loads filters, and this Gateway has another controller"
        yield error(Code.ACCESS_IMPOSSIBLE, message, "Use that controller's own means.", locate("auth"))
    # Where someone else installs Cilium, only the cluster tells, and `up` waits as long as that says.
    cilium, given = stack.config.cilium, config.auth.drain_seconds if config.auth else None
    if given is None or not (cilium.install and listeners):
        return
    real = settings.drain_seconds_of_values({} if cilium.envoy == "embedded" else cilium.values)
    if given < real:
        message = f"Envoy keeps older connections for {real} s, so after {given} s they would still go past the login"
        fix = "Remove drainSeconds, and the wait follows Envoy."
        if cilium.envoy == "standalone":
            fix += f' To shorten both, add "{settings.DRAIN_FLAG} {given}" to envoy.extraArgs in cilium.values.'
        yield error(Code.ACCESS_IMPOSSIBLE, message, fix, locate("auth", "drainSeconds"))
