"""An app's short form -> HTTPRoutes, and TLSRoutes for its passthrough hosts."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence

from ..config.apps import App, Backend, Redirect, Rewrite, Rule
from ..contract import Listener
from ..findings import KeyPath, Place
from ..objects import Json, Manifest, Origin
from . import metadata

_MOST_HOSTNAMES = 16
_MOST_PARENTS = 32

Locate = Callable[..., Place]
"""The place of a path within the app's config."""


@dataclasses.dataclass
class _Batch:
    """Hosts that one route can serve."""

    shape: tuple[bool, frozenset[str]]
    """Whether they are passthrough, and their Gateways. Mixed, one could leak through another's wildcard."""
    hosts: list[str] = dataclasses.field(default_factory=list)
    parents: dict[Listener, str] = dataclasses.field(default_factory=dict)
    """Each with the first host that needs it."""

    def has_room(self, listeners: Sequence[Listener]) -> bool:
        return len(self.hosts) < _MOST_HOSTNAMES and len({*self.parents, *listeners}) <= _MOST_PARENTS


def short_routes(
    key: str, app: App, served: Mapping[str, Sequence[Listener]], locate: Locate, labels: dict[str, str]
) -> Iterator[Manifest]:
    """The first route is named `key`. `served` gives each host's listeners."""
    for number, batch in enumerate(_batches(served), start=1):
        passthrough = batch.shape[0]
        rules = [_rule(rule) for rule in app.rules] or [{"backendRefs": _backend_refs(app.to or ())}]
        spec = {
            "parentRefs": [listener.parent_ref() for listener in batch.parents],
            "hostnames": batch.hosts,
            "rules": rules,
        }
        kind, numbered = (
            "TLSRoute" if passthrough else "HTTPRoute",
            key + (f".{number}" if number > 1 else ""),
        )
        yield metadata.make(metadata.GATEWAY_API, kind, numbered, _origin(app, batch, locate), labels, spec=spec)


def _batches(served: Mapping[str, Sequence[Listener]]) -> list[_Batch]:
    batches: list[_Batch] = []
    for host, listeners in served.items():
        shape = listeners[0].protocol == "TLS", frozenset(listener.gateway for listener in listeners)
        batch = next((batch for batch in batches if batch.shape == shape and batch.has_room(listeners)), None)
        if batch is None:
            batches.append(batch := _Batch(shape))
        batch.hosts.append(host)
        for listener in listeners:
            batch.parents.setdefault(listener, host)
    return batches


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
