"""Turns an app's short form into HTTPRoutes, and into TLSRoutes for its passthrough hosts."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any

from ..config.apps import AppConfig, RedirectConfig, RespondConfig, RewriteConfig, RuleConfig
from ..config.backends import BackendConfig
from ..config.headers import HeaderChangesConfig
from ..config.limits import RetryConfig
from ..findings import KeyPath, Place
from ..kube import hostnames
from ..kube.objects import GATEWAY_GROUP, Json, Manifest, Origin
from ..kube.version import Version
from ..routing import filters
from ..routing.headers import FORGEABLE, FORWARDED, HSTS, escaped, has_hsts
from ..routing.requests import DEFAULT_PORTS
from ..routing.routes import Rule, read_route
from . import metadata
from .contract import Contract, TeamListener

_ON_REQUEST, _ON_RESPONSE = "RequestHeaderModifier", "ResponseHeaderModifier"
MOST_HOSTNAMES = 16

Locate = Callable[..., Place]
"""A function that finds the place of a path within the app's config."""


def short_routes(
    key: str,
    app: AppConfig,
    contract: Contract,
    served: Mapping[str, Sequence[TeamListener]],
    locate: Locate,
    labels: dict[str, str],
    responses: Mapping[RespondConfig, Json] = MappingProxyType({}),
) -> Iterator[Manifest]:
    """Yield the routes of the app's short form. `served` gives each host's listeners, and `responses` their filters.

    No route spans Gateways: a host could leak onto the other through a wildcard there, and two controllers
    overwrite each other's status without end. Nor does one span hosts with different protections.
    """
    groups: dict[tuple[str, str], dict[str, list[TeamListener]]] = {}
    for host, listeners in served.items():
        for listener in listeners:
            kind = "TLSRoute" if listener.protocol == "TLS" else "HTTPRoute"
            groups.setdefault((listener.gateway, kind), {}).setdefault(host, []).append(listener)
    spans_gateways = len({gateway for gateway, _ in groups}) > 1
    bare = metadata.without_empty(
        filters=list(_header_filters(app, None)), backendRefs=_backend_refs(app.to or ()), retry=_retry(app.retry)
    )
    for (gateway, kind), group in groups.items():
        rules = [_long_form(app, _unskipped(rule, group), responses) for rule in app.rules] or [bare]
        # Before v1.5, only the experimental channel has TLSRoutes.
        is_early = kind == "TLSRoute" and contract.experimental and Version.parse(contract.gateway_api) < (1, 5)
        api_version = f"{GATEWAY_GROUP}/v1alpha2" if is_early else metadata.GATEWAY_API
        is_mixed = len({contract.access_for(host) for host in group}) > 1
        for name, hosts in _shared_out(f"{key}.{gateway}" if spans_gateways else key, list(group), is_mixed).items():
            parents = {listener: host for host in hosts for listener in group[host]}
            parents |= {parent.moved(app.team): host for parent, host in parents.items() if app.both_parents}
            spec = {"parentRefs": [parent.parent_ref() for parent in parents], "hostnames": hosts, "rules": rules}
            origin = _origin(app, hosts, list(parents.values()), locate)
            yield metadata.make(api_version, kind, name, origin, labels, spec=spec)


def port_routes(
    key: str, app: AppConfig, ports: Sequence[TeamListener], locate: Locate, labels: dict[str, str]
) -> Iterator[Manifest]:
    """Yield the app's TCPRoutes or UDPRoutes. `ports` are the app's one port, on each of its Gateways."""

    def origin(path: KeyPath) -> Place:
        return locate("to" if "rules" in path else "port")

    for port in ports:
        spec = {"parentRefs": [port.parent_ref()], "rules": [{"backendRefs": _backend_refs(app.to or ())}]}
        name = f"{key}.{port.gateway}" if len(ports) > 1 else key
        yield metadata.make(metadata.GATEWAY_API, f"{port.protocol}Route", name, origin, labels, spec=spec)


def with_hsts(route: Manifest, value: str) -> Manifest:
    """Return the route with HSTS on each rule that does not set or remove that header itself."""
    header = {"name": HSTS, "value": value}
    rules = [
        _changing(rule, _ON_RESPONSE, "set", [] if has_hsts(rule) else [header]) for rule in read_route(route).rules
    ]
    return Manifest(route.body | {"spec": route.spec | {"rules": rules}}, route.origin)


def without_forgeries(route: Manifest, spared: Collection[str]) -> Manifest:
    """Make each rule remove the headers that a client could forge, unless the rule changes them itself."""
    rules = []
    for rule in read_route(route).rules:
        own = {change.name.lower() for change in rule.header_changes if change.on_request}
        names = [name for name in FORGEABLE if rule.backends and name not in (*own, *spared)]
        rules.append(_changing(rule, _ON_REQUEST, "remove", names))
    return Manifest(route.body | {"spec": route.spec | {"rules": rules}}, route.origin)


def _changing(rule: Rule, modifier: str, verb: str, entries: Sequence[object]) -> Json:
    """Return the rule with these entries added to its header filter, which keeps its place among the others."""
    if not entries:
        return rule.body
    own = rule.settings(modifier)
    changed = {"type": modifier, filters.of_type(modifier).key: own | {verb: [*(own.get(verb) or ()), *entries]}}
    by_type = [changed if entry["type"] == modifier else entry for entry in rule.body.get("filters") or ()]
    return rule.body | {"filters": by_type if changed in by_type else [*by_type, changed]}


def _shared_out(name: str, hosts: list[str], is_mixed: bool) -> dict[str, list[str]]:
    """Share the hosts out among route names: one route for all, or else one for each host.

    Batches would not do, since removing one host would move another, and drop requests.
    """
    if len(hosts) <= MOST_HOSTNAMES and not is_mixed:
        return {name: hosts}
    return {f"{name}.{hostnames.as_object_name(host)}": [host] for host in hosts}


def _origin(app: AppConfig, hosts: Sequence[str], parents_hosts: Sequence[str], locate: Locate) -> Origin:
    def place(path: KeyPath) -> Place:
        match tuple(path):
            case ("spec", "hostnames", int(index), *_):
                return locate("hosts", app.hosts.index(hosts[index]))
            case ("spec", "parentRefs", int(index), *_):
                return locate("hosts", app.hosts.index(parents_hosts[index]))
            case ("spec", "rules", int(index), *rest) if index < len(app.rules):
                return locate("rules", index, *(["to"] if "backendRefs" in rest else []))
            case ("spec", "rules", *_) if app.to:
                return locate("to")
        return locate()

    return place


def _unskipped(rule: RuleConfig, served: Mapping[str, Sequence[TeamListener]]) -> RuleConfig:
    """Return the rule without a redirect's scheme if that is the request's own, since Cilium would skip it."""
    redirect, listeners = rule.redirect, [listener for own in served.values() for listener in own]
    if not redirect or not redirect.scheme or any(entry.protocol.lower() != redirect.scheme for entry in listeners):
        return rule
    port = redirect.port or DEFAULT_PORTS[redirect.scheme]
    is_same_port = [listener.port == port for listener in listeners]
    is_same_host = redirect.host is None or hostnames.governing(served, redirect.host) is not None
    if is_same_host and any(is_same_port) and not redirect.path:
        return rule  # The redirect would loop.
    bare = redirect.model_copy(update={"scheme": None, "port": redirect.port if all(is_same_port) else port})
    return rule.model_copy(update={"redirect": bare})


def _long_form(app: AppConfig, rule: RuleConfig, responses: Mapping[RespondConfig, Json]) -> Json:
    path = {"type": "Exact" if rule.exact_path else "PathPrefix", "value": rule.exact_path or rule.path or "/"}
    headers = [{"type": "Exact", "name": name, "value": value} for name, value in rule.headers.items()]
    return metadata.without_empty(
        matches=[metadata.without_empty(path=path, method=rule.method, headers=headers)],
        filters=[*([responses[rule.respond]] if rule.respond else _filters(rule)), *_header_filters(app, rule)],
        backendRefs=_backend_refs(rule.to or ()),
        timeouts=metadata.without_empty(request=rule.timeout),
        retry=_retry(rule.retry or app.retry) if rule.to else None,
    )


def _retry(config: RetryConfig | None) -> Json | None:
    return metadata.without_empty(attempts=config.attempts, codes=sorted(set(config.codes))) if config else None


def _filters(rule: RuleConfig) -> Iterator[Json]:
    if redirect := rule.redirect:
        settings = metadata.without_empty(
            scheme=redirect.scheme,
            hostname=redirect.host,
            port=redirect.port,
            path=_new_path(rule, redirect),
            statusCode=redirect.status,
        )
        yield {"type": "RequestRedirect", "requestRedirect": settings}
    if rewrite := rule.rewrite:
        settings = metadata.without_empty(hostname=rewrite.host, path=_new_path(rule, rewrite))
        yield {"type": "URLRewrite", "urlRewrite": settings}


def _header_filters(app: AppConfig, rule: RuleConfig | None) -> Iterator[Json]:
    forwards = not rule or rule.to
    computed = FORWARDED if app.forwarded_headers else {}
    if forwards and (changes := _header_changes(computed, app.request_headers, rule.request_headers if rule else None)):
        yield {"type": _ON_REQUEST, "requestHeaderModifier": changes}
    if changes := _header_changes({}, app.response_headers, rule.response_headers if rule else None):
        yield {"type": _ON_RESPONSE, "responseHeaderModifier": changes}
    if forwards and (cors := (rule and rule.cors) or app.cors):
        settings = metadata.without_empty(
            allowOrigins=list(cors.origins),
            allowMethods=list(cors.methods),
            allowHeaders=list(cors.headers),
            exposeHeaders=list(cors.expose_headers),
            allowCredentials=cors.credentials or None,
            maxAge=cors.max_age,
        )
        yield {"type": "CORS", "cors": settings}


def _header_changes(computed: Mapping[str, str], *layers: HeaderChangesConfig | None) -> Json:
    """Merge the layers of header changes. A later layer's change of a header replaces an earlier one's."""
    changes: dict[str, tuple[str, Any]] = {key: ("set", {"name": key, "value": text}) for key, text in computed.items()}
    for layer in filter(None, layers):
        changes |= {name.lower(): ("remove", name) for name in layer.remove}
        for verb, values in (("set", layer.set), ("add", layer.add)):
            changes |= {name.lower(): (verb, {"name": name, "value": escaped(text)}) for name, text in values.items()}
    by_verb = {verb: [entry for own, entry in changes.values() if own == verb] for verb in ("set", "add", "remove")}
    return metadata.without_empty(**by_verb)


def _new_path(rule: RuleConfig, change: RedirectConfig | RewriteConfig) -> Json | None:
    if change.path is None:
        return None
    if rule.exact_path:
        return {"type": "ReplaceFullPath", "replaceFullPath": change.path}
    return {"type": "ReplacePrefixMatch", "replacePrefixMatch": change.path}


def _backend_refs(backends: Sequence[BackendConfig]) -> list[Json]:
    return [
        metadata.without_empty(name=to.service, namespace=to.namespace, port=to.port, weight=to.weight)
        for to in backends
    ]
