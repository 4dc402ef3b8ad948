"""An app's short form -> HTTPRoutes, and TLSRoutes for its passthrough hosts."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence

from ..config.apps import App, Backend, Redirect, Rewrite, Rule
from ..contract import Listener
from ..findings import KeyPath, Place
from ..objects import Json, Manifest, Origin
from . import metadata

_MOST_HOSTNAMES = 16

Locate = Callable[..., Place]
"""The place of a path within the app's config."""


@dataclasses.dataclass
class _Batch:
    """Hosts that one route can serve."""

    hosts: list[str] = dataclasses.field(default_factory=list)
    parents: dict[Listener, str] = dataclasses.field(default_factory=dict)
    """Each with the first host that needs it. A host has at most two, so they stay within a route's 32."""


def short_routes(
    key: str, app: App, served: Mapping[str, Sequence[Listener]], locate: Locate, labels: dict[str, str]
) -> Iterator[Manifest]:
    """`served` gives each host's listeners.

    No route spans Gateways: a host could leak onto the other through a wildcard there, and two controllers
    overwrite each other's status without end.
    """
    grouped = _batches(served)
    spans_gateways = len({gateway for gateway, _ in grouped}) > 1
    rules = [_rule(rule) for rule in app.rules] or [{"backendRefs": _backend_refs(app.to or ())}]
    for (gateway, kind), batches in grouped.items():
        for number, batch in enumerate(batches, start=1):
            name = key + (f".{gateway}" if spans_gateways else "") + (f".{number}" if number > 1 else "")
            parents = [listener.parent_ref() for listener in batch.parents]
            spec = {"parentRefs": parents, "hostnames": batch.hosts, "rules": rules}
            yield metadata.make(metadata.GATEWAY_API, kind, name, _origin(app, batch, locate), labels, spec=spec)


def _batches(served: Mapping[str, Sequence[Listener]]) -> dict[tuple[str, str], list[_Batch]]:
    """By Gateway and kind of route."""
    grouped: dict[tuple[str, str], list[_Batch]] = {}
    for host, listeners in served.items():
        for listener in listeners:
            kind = "TLSRoute" if listener.protocol == "TLS" else "HTTPRoute"
            batches = grouped.setdefault((listener.gateway, kind), [_Batch()])
            if host not in batches[-1].hosts:
                if len(batches[-1].hosts) == _MOST_HOSTNAMES:
                    batches.append(_Batch())
                batches[-1].hosts.append(host)
            batches[-1].parents.setdefault(listener, host)
    return grouped


def _origin(app: App, batch: _Batch, locate: Locate) -> Origin:
    def place(path: KeyPath) -> Place:
        match tuple(path):
            case ("spec", "hostnames", int(index), *_):
                return locate("hosts", app.hosts.index(batch.hosts[index]))
            case ("spec", "parentRefs", int(index), *_):
                return locate("hosts", app.hosts.index(list(batch.parents.values())[index]))
            case ("spec", "rules", int(index), *rest) if index < len(app.rules):
                return locate("rules", index, *(["to"] if "backendRefs" in rest else []))
            case ("spec", "rules", *_) if app.to:
                return locate("to")
        return locate()

    return place


def _rule(rule: Rule) -> Json:
    path = {
        "type": "Exact" if rule.exact_path else "PathPrefix",
        "value": rule.exact_path or rule.path or "/",
    }
    headers = [{"type": "Exact", "name": name, "value": value} for name, value in rule.headers.items()]
    return metadata.without_empty(
        matches=[metadata.without_empty(path=path, method=rule.method, headers=headers)],
        filters=list(_filters(rule)),
        backendRefs=_backend_refs(rule.to or ()),
        timeouts=metadata.without_empty(request=rule.timeout),
    )


def _filters(rule: Rule) -> Iterator[Json]:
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


def _new_path(rule: Rule, change: Redirect | Rewrite) -> Json | None:
    if change.path is None:
        return None
    if rule.exact_path:
        return {"type": "ReplaceFullPath", "replaceFullPath": change.path}
    return {"type": "ReplacePrefixMatch", "replacePrefixMatch": change.path}


def _backend_refs(backends: Sequence[Backend]) -> list[Json]:
    return [
        metadata.without_empty(name=to.service, namespace=to.namespace, port=to.port, weight=to.weight)
        for to in backends
    ]
