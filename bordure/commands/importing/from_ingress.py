"""Turns the Ingresses of one ingress-nginx into a stack."""

import collections
import functools
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

import pydantic

from ...config import fields
from ...controllers.cilium.versions import Since
from ...diff.answers import Answer
from ...findings import NOWHERE, some_of
from ...ingress import annotations, answers
from ...ingress.annotations import Fate
from ...ingress.controller import NginxController, class_of, every_ingress
from ...ingress.installations import as_text
from ...ingress.locations import Upstream, numbered
from ...ingress.servers import CATCH_ALL, Nginx, Server
from ...ingress.trials import Trial, trials
from ...kube import hostnames
from ...kube.objects import Json, Manifest
from ...plan.clients import is_behind_proxy
from ...plan.metadata import without_empty
from ...routing import Request
from ...routing.requests import DEFAULT_PORTS
from ...sources.inputs import ANYWHERE
from . import changes, envoy_gateway, nginx_obstacles, nginx_policies
from .draft import Draft, Imported
from .nginx_apps import NginxApps, backend_obstacle
from .nginx_guards import HostGuard
from .nginx_policies import HostCredentials
from .nginx_rules import HostRules, ImportedRule
from .nginx_service import Front, front

_GATEWAY = "shared"
_BEHIND_PROXY = ("use-forwarded-headers", "use-proxy-protocol", "enable-real-ip")
_DEFAULT_LIMITS = (
    "By default nginx refuses a body over 1 MB, and tries another pod after a failed connection. "
    "The Gateway does neither by default."
)
_NOT_KEPT = (Fate.LOST, Fate.PROTECTION)


class _Stream(NamedTuple):
    """A TCP or UDP port that nginx forwards to a Service."""

    protocol: str
    port: int
    namespace: str
    upstream: Upstream


class _Host(NamedTuple):
    guard: HostGuard
    rules: HostRules
    credentials: HostCredentials


def from_ingresses(draft: Draft, controller: NginxController) -> Imported:
    """Import the controller's Ingresses and ports."""
    nginx, policies = Nginx(controller), draft.policies
    streams = dict(_streams(draft, controller))
    if (streams or draft.has_policies) and "lbIpam" not in draft.config["exposition"]:
        draft.config["exposition"] = {"via": "loadBalancer"}
    way_in = front(controller, policies, draft.config["exposition"])
    _platform(draft, controller, way_in)
    is_proxied = any(map(controller.is_on, _BEHIND_PROXY))
    if draft.has_policies:
        _use_envoy_gateway(draft, controller, is_direct=way_in.keeps_addresses and not is_proxied)
    hosts = _hosts(draft, nginx)
    shared = [*nginx_obstacles.of_controller(controller, policies), *way_in.obstacles]
    found = nginx_obstacles.of_hosts(
        controller, policies, {server: host.credentials.fates for server, host in hosts.items()}
    )
    for server, (guard, rules, credentials) in hosts.items():
        proxied = () if server.is_passthrough or server.redirects_to else rules.locations
        found[server.host] += (*guard.obstacles, *credentials.obstacles, *rules.obstacles())
        found[server.host] += (*filter(None, (backend_obstacle(draft, location) for location in proxied)), *shared)
    admitted = draft.screening.admit(found | dict.fromkeys(streams, shared))
    kept = {server: host for server, host in hosts.items() if server.host in admitted}
    ports = [stream for name, stream in streams.items() if name in admitted]
    draft.tell_of_charts(nginx.servers)
    draft.form_teams([*_claims(kept), *((stream, stream.namespace) for stream in ports)], {})
    apps = NginxApps(draft, forwarded_headers=not is_proxied)
    for server, host in kept.items():
        _add_host(draft, nginx, server, host, apps)
    for protocol, port, namespace, upstream in ports:
        name = f"{protocol.lower()}-{port}"
        draft.add_port(namespace, name, port=port, protocol=protocol)
        to = f"{draft.backend(upstream.service, namespace)}:{upstream.port}"
        draft.add_app(name, namespace, {"port": name, "to": to})
    draft.settle_hosts()
    apps.write()
    ledger = list(_ledger(draft, nginx, kept))
    # The model of nginx takes every Service to exist, so the model of the Gateway must do the same.
    verdicts = draft.judged(frozenset([ANYWHERE]))

    def old(request: Request) -> Answer:
        explanation, location = answers.answer(nginx, request)
        has_login = bool(location and location.get("auth-url") and explanation.forwarded)
        return changes.comparable(request, explanation, has_login=has_login)

    new = functools.partial(changes.gateway_answer, verdicts, apps.originals)
    # The hosts that were left out keep their DNS, so their requests stay with nginx.
    moved = {*kept, None, nginx.servers.get(CATCH_ALL)}
    asked = (trial for trial in (*trials(nginx), *_login_pages(kept)) if nginx.server(trial.request.host) in moved)
    names = {
        "imported": [server.host for server in kept],
        "leftOut": [name for name, server in nginx.servers.items() if server not in kept],
    }
    assumption = None if controller.config_map or controller.serving else "the controller has its default settings"
    report = {"hosts": names, "annotations": ledger}
    return Imported(list(changes.changed(asked, old, new)), report, _DEFAULT_LIMITS, assumption)


def _platform(draft: Draft, controller: NginxController, way_in: Front) -> None:
    status, used = answers.redirect_status(controller), {ingress.namespace for ingress in controller.ingresses}
    draft.config["gateways"][_GATEWAY] = without_empty(
        namespace="bordure-gateway" if "gateway" in used else None,
        redirectStatus=status if status != 301 and (status == 302 or draft.cilium >= Since.REDIRECT_CODES) else None,
        service=way_in.service,
    )
    if way_in.exposition and "lbIpam" not in draft.config["exposition"]:
        draft.config["exposition"] = way_in.exposition
    if hsts := answers.hsts(controller):
        age = hsts.removeprefix("max-age=").partition(";")[0]
        flags = without_empty(includeSubdomains="includeSub" in hsts or None, preload="preload" in hsts or None)
        draft.config["tls"]["hsts"] = {"maxAge": "365d" if age == "31536000" else age} | flags
    if not (controller.config_map or controller.serving):
        message = "the controller's ConfigMap is not in the input, so its defaults were assumed"
        draft.ask(message, "If it has an allow-list or a login for all hosts, add it and import again.")
    others = [ingress for ingress in every_ingress(controller.files.objects) if ingress not in controller.ingresses]
    if names := some_of([f"{ingress.key} ({class_of(ingress) or 'no class'})" for ingress in others], 5):
        fix = "For another nginx, give --ingress-class."
        draft.lose(f"Ingresses of other controllers were passed over: {names}", fix)


def _use_envoy_gateway(draft: Draft, controller: NginxController, *, is_direct: bool) -> None:
    """`is_direct` says that nginx sees its clients' own addresses, through a load balancer like the Gateway's."""
    gateway, proxies = draft.config["gateways"][_GATEWAY], nginx_policies.trusted_proxies(draft, controller)
    gateway["controller"] = draft.controller
    if proxies or (is_direct and "lbIpam" not in draft.config["exposition"]):
        gateway["trustedProxies"] = proxies or []
    envoy_gateway.add_section(draft)


def _hides_clients(draft: Draft, controller: NginxController) -> bool:
    """Tell whether a proxy stands before nginx, and the Gateway will not take its word on the clients' addresses."""
    return any(map(controller.is_on, _BEHIND_PROXY)) and not draft.config["gateways"][_GATEWAY].get("trustedProxies")


def _streams(draft: Draft, controller: NginxController) -> Iterator[tuple[str, _Stream]]:
    for protocol in ("TCP", "UDP"):
        for port, text in controller.streams(protocol).items():
            found = re.fullmatch(r"([^/:]+/[^/:]+):([^:]+)", text)
            upstream = numbered(controller, found[1], found[2]) if found else None
            if upstream and isinstance(upstream.port, int) and port.isdecimal() and draft.cilium >= Since.TCP_AND_UDP:
                yield f"{protocol} port {int(port)}", _Stream(protocol, int(port), text.partition("/")[0], upstream)
            else:
                fix = "A port needs Cilium 1.20, the number of its Service's port, and no PROXY protocol."
                draft.lose(f"{protocol} port {port}, to {text}, is left out", fix)


def _hosts(draft: Draft, nginx: Nginx) -> dict[Server, _Host]:
    """Work out each host's protection and rules, whether or not it is admitted later."""
    with draft.planned() as plan:
        is_direct = _GATEWAY in plan.config.gateways and not is_behind_proxy(plan.stack, _GATEWAY)
    sees_clients = is_direct and not _hides_clients(draft, nginx.controller)
    hosts = {}
    for name, server in sorted(nginx.servers.items(), key=lambda pair: hostnames.is_wildcard(pair[0])):
        if _is_hostname(name):
            rules = HostRules(draft.cilium, nginx, server)
            is_secure = rules.has_tls and not rules.has_both_schemes
            guards_headers = is_secure or not draft.has_policies
            guard = HostGuard(nginx, server, draft.cilium, sees_clients=sees_clients, guards_headers=guards_headers)
            hosts[server] = _Host(guard, rules, HostCredentials(draft, nginx, server, is_secure=is_secure))
        else:
            what = "paths with no host are" if name == CATCH_ALL else f"{name}, which is no plain host name, is"
            draft.lose(f"{what} left out, since a team owns its hosts by name", "Give them a host.", server.root.place)
    return hosts


def _claims(kept: Mapping[Server, _Host]) -> Iterator[tuple[str, str]]:
    """Pair each host with each namespace that has a rule for it."""
    for server, host in kept.items():
        yield from ((server.host, location.ingress.namespace) for location in (server.root, *host.rules.locations))


def _login_pages(kept: Mapping[Server, _Host]) -> Iterator[Trial]:
    """Yield a request beneath /oauth2 for each login that has no path.

    The stack sends that prefix to the login's Service, whether or not nginx did.
    """
    for server, host in kept.items():
        if (login := host.guard.guard.login) and not login.path:
            scheme, path = "https" if host.rules.has_tls else "http", f"/oauth2/{hostnames.SAMPLE_LABEL}"
            yield Trial(Request(scheme, hostnames.sample(server.host), DEFAULT_PORTS[scheme], path))


def _is_hostname(host: str) -> bool:
    try:
        return bool(pydantic.TypeAdapter(fields.Hostname).validate_python(host) == host)
    except pydantic.ValidationError:
        return False


def _add_host(draft: Draft, nginx: Nginx, server: Server, imported: _Host, apps: NginxApps) -> None:
    host, namespace, (access, rules, credentials) = server.host, server.root.ingress.namespace, imported
    draft.dropped.update((location.ingress, name) for location, name in access.dropped)
    for location, message, fix, names in rules.losses:
        draft.dropped.update((location.ingress, nginx.controller.prefix + name) for name in names)
        draft.lose(message, fix, location.place, location.ingress.key)
    if server.is_passthrough and (upstream := server.root.upstream):
        if names := ", ".join(sorted({name for _, name in access.dropped})):
            message = f"{names} does not hold for {host}, whose TLS is passed through"
            draft.lose(message, "Have the backend keep strangers out.", server.root.place, host)
        if draft.cilium < Since.LISTENER_SETS:
            draft.use_experimental_channel()
        draft.add_host(namespace, host, tls="passthrough")
        to = f"{draft.backend(upstream.service, namespace)}:{upstream.port}"
        draft.add_app(server.root.ingress.name, namespace, {"hosts": [host], "to": to})
        return
    passthrough = f"{nginx.controller.prefix}ssl-passthrough"
    draft.dropped.update((location.ingress, passthrough) for location in server.ingresses)
    draft.fates.update(credentials.fates.items())
    asked = credentials.access(namespace)
    if rules.has_tls:
        issuer = draft.certify(host, server.secret, server.with_tls, _GATEWAY)
        draft.add_host(namespace, host, issuer=issuer, http="serve" if rules.has_both_schemes else None, access=asked)
    else:
        draft.add_host(namespace, host, tls="none", access=asked)
    located = {location: made for location, made in rules.by_location.items() if location not in access.pages}
    if credentials.roots:
        located = {location: list(map(_without_forged_certificate, made)) for location, made in located.items()}
    limited = (location for location in located if draft.has_policies and location.upstream and not location.redirect)
    is_hidden = _hides_clients(draft, nginx.controller)
    limits = {location: nginx_policies.limits(draft, location, hides_clients=is_hidden) for location in limited}
    apps.add(host, (rules.has_tls, rules.has_both_schemes, asked), access.guard, located, limits)
    if login := access.guard.login:
        asks = f"the Gateway asks {login.service} with each request's own path after that of auth-url"
        fix = "Set the Service up for Envoy's external authorization, and see that it refuses a stranger."
        draft.ask(f"{asks}, and only 200 lets it in", fix)


def _without_forged_certificate(rule: ImportedRule) -> ImportedRule:
    changed = rule.short.get("requestHeaders", {})
    removed = sorted({*changed.get("remove", ()), *annotations.CERTIFICATE_HEADERS} - set(changed.get("set", ())))
    return (
        rule._replace(short=rule.short | {"requestHeaders": changed | {"remove": removed}}) if rule.upstreams else rule
    )


def _ingresses(servers: Iterable[Server]) -> set[Manifest]:
    return {location.ingress for server in servers for location in server.ingresses}


def _ledger(draft: Draft, nginx: Nginx, kept: Collection[Server]) -> Iterator[Json]:
    """Yield the fate of every annotation and setting, and report the lost ones, with one finding for each name."""
    left_out = _ingresses(nginx.servers.values()) - _ingresses(kept)
    written: list[tuple[Manifest | None, str, annotations.Judgement]] = [
        (None, name, annotations.of_setting(name, value)) for name, value in nginx.controller.settings.items()
    ]
    controller = nginx.controller
    flags = {f"--{name}": annotations.of_flag(name, value) for name, value in controller.flags.items()}
    written += ((None, name, judgement) for name, judgement in flags.items() if judgement.fate in _NOT_KEPT)
    for own in controller.ingresses:
        for key, value in own.annotations.items():
            written.append((own, key, annotations.of_annotation(key, as_text(value), controller.prefix)))
    dropped = draft.dropped | {(None, name) for _, name in draft.dropped}
    lost = collections.defaultdict(list)
    for ingress, name, judgement in written:
        fate, reason = draft.fates.get((ingress, name), judgement)
        if fate is Fate.CARRIED and (ingress in left_out or (ingress, name) in dropped):
            fate, reason = Fate.LOST, "its host is left out" if ingress in left_out else "the stack does not say it"
        elif fate is Fate.LOST and ingress not in left_out:
            lost[name, reason].append(ingress)
        yield {"ingress": ingress and ingress.key, "name": name, "fate": fate.value, "reason": reason or None}
    for (name, reason), holders in lost.items():
        first, where = holders[0], some_of([holder.key if holder else "the controller" for holder in holders], 3)
        place = first.place("metadata", "annotations", name) if first else NOWHERE
        fix = "Do without it, or keep these hosts on ingress-nginx."
        if first and not draft.has_policies and name.removeprefix(controller.prefix) in nginx_policies.LIMITS:
            fix = f"--controller envoyGateway carries it over. {fix}"
        draft.lose(f"{name} is lost, on {where}: {reason}", fix, place)
