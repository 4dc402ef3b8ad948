"""How the gate proves a route: where it is served, the rule that dates it, and safe requests to send."""

import dataclasses
import urllib.parse
from collections.abc import Iterator, Sequence

from .. import hostnames
from ..config import apps as config
from ..contract import Contract, Listener
from ..objects import GATEWAY_GROUP, Json, Manifest
from ..steps import BackendRef, Probe, RouteProof, Visit
from . import marker, metadata

_MOST_RULES = 16
_MOST_MATCHES = 128
_PROTOCOLS = {"HTTPRoute": ("HTTPS", "HTTP"), "GRPCRoute": ("HTTPS", "HTTP"), "TLSRoute": ("TLS",)}
_GATE_HEADERS = {marker.HEADER: marker.HEADER_VALUE}


@dataclasses.dataclass(frozen=True)
class ProvableRoute:
    route: Manifest
    """With the marker, if it has room."""
    companion: Manifest | None
    proof: RouteProof


def make_provable(route: Manifest, contract: Contract, probe: config.Probe | None) -> ProvableRoute:
    """`probe` is None where no backend is needed. The route must have the shape of its kind."""
    visits = tuple(dict.fromkeys(_visits(route, contract)))
    rules: list[Json] = route.spec.get("rules") or ([{}] if route.kind == "HTTPRoute" else [])
    backends = tuple(dict.fromkeys(ref for rule in rules for ref in _backends(rule, route.namespace)))
    marking = _marker(route, rules, needs_backend=probe is not None) if visits else None
    probes = [marking[1]] if marking else []
    if visits and probe is not None:
        probes += _traffic_probes(route, rules, probe)
    proof = RouteProof(
        api_version=route.body["apiVersion"],
        kind=route.kind,
        namespace=route.namespace,
        name=route.name,
        visits=visits,
        probes=tuple(probes),
        backends=backends if probe is not None else (),
    )
    if not marking:
        return ProvableRoute(route, None, proof)
    if len(rules) < _MOST_RULES and sum(len(rule.get("matches") or [{}]) for rule in rules) < _MOST_MATCHES:
        return ProvableRoute(_with_rules(route, route.name, [*rules, marking[0]]), None, proof)
    return ProvableRoute(route, _with_rules(route, f"{route.name}.gate", [marking[0]]), proof)


def explicit_probe(probe: config.Probe) -> Probe:
    return Probe(shows="backend", path=probe.path, headers=probe.headers, status=probe.status)


def takes_path(route: Manifest, target: str) -> bool:
    """Whether some rule of an HTTPRoute is about this path."""
    path = target.partition("?")[0]
    rules = route.spec.get("rules") or [{}]
    matches = [match for rule in rules for match in rule.get("matches") or [{}]]
    return any(f"{path}/".startswith(_path(match)["value"].rstrip("/") + "/") for match in matches)


def _with_rules(route: Manifest, name: str, rules: list[Json]) -> Manifest:
    body = {**route.body, "metadata": {**route.body["metadata"], "name": name}, "spec": {**route.spec, "rules": rules}}
    return Manifest(body, route.origin)


def _visits(route: Manifest, contract: Contract) -> Iterator[Visit]:
    for parent in route.spec.get("parentRefs") or ():
        for listener in contract.listeners:
            if listener.protocol in _PROTOCOLS.get(route.kind, ()) and _selects(parent, route.namespace, listener):
                for named in route.spec.get("hostnames") or [listener.host]:
                    host = listener.host if hostnames.covers(named, listener.host) else named
                    if listener in contract.listeners_for(host):
                        yield Visit(listener=listener, host=host)


def _selects(parent: Json, namespace: str, listener: Listener) -> bool:
    return (
        parent.get("sectionName", listener.name) == listener.name
        and parent.get("port", listener.port) == listener.port
        and parent.get("group", GATEWAY_GROUP) == GATEWAY_GROUP
        and (parent.get("kind", "Gateway"), parent.get("namespace", namespace), parent["name"]) == listener.parent
    )


def _backends(rule: Json, namespace: str) -> Iterator[BackendRef]:
    for ref in rule.get("backendRefs") or ():
        if ref.get("weight", 1) != 0 and ref.get("kind", "Service") == "Service" and not ref.get("group"):
            yield BackendRef(namespace=ref.get("namespace", namespace), name=ref["name"], port=ref["port"])


def _marker(route: Manifest, rules: Sequence[Json], *, needs_backend: bool) -> tuple[Json, Probe] | None:
    revision = metadata.digest(route.spec)
    if route.kind == "HTTPRoute":
        probe = Probe(shows="revision", path=marker.http_path(route.key), headers=_GATE_HEADERS, revision=revision)
        return marker.http_rule(route.key, revision), probe
    backend = next((ref for rule in rules for ref in _backends(rule, route.namespace)), None)
    if route.kind != "GRPCRoute" or backend is None or not needs_backend:
        return None
    method = f"Route{metadata.digest(route.key)}"
    path = f"/{marker.GRPC_SERVICE}/{method}"
    probe = Probe(shows="grpc", method="POST", path=path, headers=_GATE_HEADERS, revision=revision)
    return marker.grpc_rule(method, revision, [backend.model_dump()]), probe


def _traffic_probes(route: Manifest, rules: Sequence[Json], probe: config.Probe) -> list[Probe]:
    if route.kind == "TLSRoute":
        return [Probe(shows="passthrough")]
    if route.kind != "HTTPRoute" or probe.model_fields_set:
        return []
    by_backends: dict[frozenset[BackendRef], Probe] = {}
    redirects: list[Probe] = []
    for rule in rules:
        request = next(filter(None, map(_safe_request, rule.get("matches") or [{}])), None)
        redirect = next((f["requestRedirect"] for f in rule.get("filters") or () if "requestRedirect" in f), None)
        if request and redirect is not None:
            update = {"shows": "redirect", "status": redirect.get("statusCode", 302)}
            redirects.append(request.model_copy(update=update))
        elif request and (backends := frozenset(_backends(rule, route.namespace))):
            by_backends.setdefault(backends, request)
    return list(by_backends.values()) or redirects[:1]


def _path(match: Json) -> Json:
    return {"type": "PathPrefix", "value": "/", **(match.get("path") or {})}


def _safe_request(match: Json) -> Probe | None:
    """A GET or HEAD that the match takes, unless it needs another method or a regular expression."""
    path, headers, query = _path(match), match.get("headers") or [], match.get("queryParams") or []
    method = match.get("method", "GET")
    if method not in ("GET", "HEAD") or any(p.get("type") == "RegularExpression" for p in (path, *headers, *query)):
        return None
    suffix = "?" + urllib.parse.urlencode({p["name"]: p["value"] for p in query}) if query else ""
    return Probe(
        shows="backend",
        method=method,
        path=path["value"] + suffix,
        headers={header["name"]: header["value"] for header in headers},
        spare_path=f"{path['value'].rstrip('/')}/bordure-probe{suffix}" if path["type"] == "PathPrefix" else None,
    )
