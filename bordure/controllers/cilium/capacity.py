"""Estimates how large a Gateway's CiliumEnvoyConfig gets. It is one object, and etcd has a limit for those."""

import collections
import itertools
import json

from ...routing.proxies import Proxy
from ...routing.routes import Route
from ...routing.tables import Entry, Source

ETCD_LIMIT = 1_572_864
"""The largest object in bytes, which is the default of etcd's `--max-request-bytes`."""

# These are the bytes of JSON that each part adds, besides the names and values in it.
_BASE = 2400
_SOCKET = 760
_CERTIFICATE = 1550
_PASSTHROUGH = 290
_CLUSTER = 490
_HOST = 45
ENTRY = 103
_PATTERN = 48
_WEIGHTED_BACKEND = 35
HEADER_CHANGE = 100
FILTER = 65
CORS = 290
_CORS_IN_CHAIN = 120
_AUTH_IN_CHAIN = 300
_AUTH_OFF = 260


def envoy_config_size(proxy: Proxy) -> int:
    """Estimate the bytes of the Gateway's CiliumEnvoyConfig."""
    sockets = {port for port in proxy.ports.values() if port.is_proxied}
    size, chain = _BASE + _SOCKET * len(sockets), _CERTIFICATE
    secrets: set[tuple[int, str]] = set()
    clusters: set[str] = set()
    for listener in proxy.gateway.serving:
        secrets.update((listener.port, certificate.key) for certificate in listener.certificates)
        size += len(listener.hostname) + 3
    for table in proxy.tables:
        size += sum(_HOST + 3 * len(hostname) for hostname in table)
    entries = [entry for _, entry in proxy.entries()]
    for entry in entries:
        clusters.update(map(str, entry.listed_backends()))
        if entry.source.rule.cors_origins is not None:
            chain = _CERTIFICATE + _CORS_IN_CHAIN  # One such rule adds a filter for every certificate.
    for stream in proxy.streams:
        if stream.route.kind == "TLSRoute" and (passed := stream.backends(proxy.gateway.controller)):
            size += _PASSTHROUGH + 2 * sum(map(len, stream.placement.hostnames))
            clusters.update(map(str, passed))
    logins = {str(entry.source.rule.settings("ExternalAuth")) for entry in entries if entry.source.rule.has_auth}
    # Each login adds a filter for every certificate, which every other rule must turn off.
    size += sum((_AUTH_IN_CHAIN + 2 * len(login)) * (len(secrets) + 1) + _AUTH_OFF * len(entries) for login in logins)
    size += route_sizes(proxy).total()
    return size + chain * len(secrets) + sum(_CLUSTER + 3 * len(name) for name in clusters)


def route_sizes(proxy: Proxy) -> collections.Counter[Route]:
    """Estimate the bytes that each route's rules add to the CiliumEnvoyConfig."""
    sizes: collections.Counter[Route] = collections.Counter()
    for _, entry in proxy.entries():
        for source in entry.acting:
            backends = [str(backend) for backend in source.backends(proxy.gateway.controller)]
            sizes[source.route] += _source_size(entry, source, backends)
    return sizes


def _source_size(entry: Entry, source: Source, backends: list[str]) -> int:
    """Estimate a source's bytes: its backends and their header changes, and the match too if it is the first."""
    match, rule, is_split = entry.match, source.rule, len(entry.acting) > 1 or len(backends) > 1
    size = sum(map(len, backends)) + _WEIGHTED_BACKEND * len(backends) * is_split
    changes = [change for change in rule.header_changes if change.on_backend or source is entry.source]
    size += sum(HEADER_CHANGE + len(change.name) + _json_size(change.value) for change in changes)
    if source is not entry.source:
        return size
    size += ENTRY + len(match.path.value if match.path else "")
    size += _PATTERN + len(match.method) + 20 if match.method else 0
    size += sum(_PATTERN + len(name) + _json_size(pattern.value) for name, pattern in match.headers + match.query)
    size += _PATTERN + 15 + _json_size(match.allow_list) if match.allow_list else 0
    size += FILTER * (bool(rule.redirect) + bool(rule.rewrite) + len(rule.helpers))
    size += sum(len(action.path.value) for action in (rule.redirect, rule.rewrite) if action and action.path)
    if rule.cors_origins is not None:
        size += CORS + sum(len(origin) + 13 for origin in rule.cors_origins)
        for written, key in itertools.product(rule.body["filters"], ("allowHeaders", "exposeHeaders")):
            size += sum(len(str(header)) + 1 for header in (written.get("cors") or {}).get(key) or ())
    return size


def _json_size(text: str) -> int:
    """Return a text's bytes in Go's JSON, which writes each of <, > and & as six."""
    return len(json.dumps(text, ensure_ascii=False).encode(errors="replace")) - 2 + 5 * sum(map(text.count, "<>&"))
