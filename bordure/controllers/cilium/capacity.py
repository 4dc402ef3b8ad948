"""How large a Gateway's CiliumEnvoyConfig gets. It is one object, and etcd has a limit for those."""

import collections
import json

from ...routing.proxies import Proxy
from ...routing.routes import Route
from ...routing.tables import Entry, Source

ETCD_LIMIT = 1_572_864
"""Bytes: etcd's default `--max-request-bytes`."""

# The bytes of JSON that each part adds, besides the names and values in it.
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
    """An estimate in bytes, for a Gateway of Cilium's."""
    sockets = {port for port in proxy.ports.values() if port.is_proxied}
    size, chain = _BASE + _SOCKET * len(sockets), _CERTIFICATE
    secrets: set[tuple[int, str]] = set()
    clusters: set[str] = set()
    for listener in proxy.gateway.serving:
        secrets.update((listener.port, certificate.key) for certificate in listener.certificates)
        size += len(listener.hostname) + 3
    for table in proxy.tables:
        for hostname, host in table.items():
            size += _HOST + 3 * len(hostname)
            for entry in host.entries:
                clusters.update(map(str, entry.listed_backends()))
                if entry.source.rule.cors_origins is not None:
                    chain = _CERTIFICATE + _CORS_IN_CHAIN  # One such rule adds a filter for every certificate.
    for stream in proxy.streams:
        if stream.route.kind == "TLSRoute" and (passed := stream.backends(proxy.gateway.controller)):
            size += _PASSTHROUGH + 2 * sum(map(len, stream.placement.hostnames))
            clusters.update(map(str, passed))
    entries = [entry for table in proxy.tables for host in table.values() for entry in host.entries]
    logins = {str(entry.source.rule.settings("ExternalAuth")) for entry in entries if entry.source.rule.has_auth}
    # Each adds a filter for every certificate, which every other rule must turn off.
    size += sum((_AUTH_IN_CHAIN + 2 * len(each)) * (len(secrets) + 1) + _AUTH_OFF * len(entries) for each in logins)
    size += route_sizes(proxy).total()
    return size + chain * len(secrets) + sum(_CLUSTER + 3 * len(name) for name in clusters)


def route_sizes(proxy: Proxy) -> collections.Counter[Route]:
    """What each route's rules add to it."""
    sizes: collections.Counter[Route] = collections.Counter()
    for entry in (entry for table in proxy.tables for host in table.values() for entry in host.entries):
        for source in entry.acting:
            backends = [str(backend) for backend in source.backends(proxy.gateway.controller)]
            sizes[source.route] += _source_size(entry, source, backends)
    return sizes


def _source_size(entry: Entry, source: Source, backends: list[str]) -> int:
    """The first source has the match. Each adds its backends, and with each of those the changes of its headers."""
    match, rule, is_split = entry.match, source.rule, len(entry.acting) > 1 or len(backends) > 1
    size = sum(map(len, backends)) + _WEIGHTED_BACKEND * len(backends) * is_split
    changes = [each for each in rule.header_changes if each.on_backend or source is entry.source]
    size += sum(HEADER_CHANGE + len(change.name) + _json_size(change.value) for change in changes)
    if source is not entry.source:
        return size
    size += (
        ENTRY + len(match.path.value if match.path else "") + (_PATTERN + len(match.method) + 20 if match.method else 0)
    )
    size += sum(_PATTERN + len(name) + _json_size(pattern.value) for name, pattern in match.headers + match.query)
    size += _PATTERN + 15 + _json_size(match.allow_list) if match.allow_list else 0
    size += FILTER * (bool(rule.redirect) + bool(rule.rewrite) + len(rule.helpers))
    size += sum(len(each.path.value) for each in (rule.redirect, rule.rewrite) if each and each.path)
    if rule.cors_origins is not None:
        settings = [each.get("cors") or {} for each in rule.body["filters"]]
        listed = (
            text for each in settings for key in ("allowHeaders", "exposeHeaders") for text in each.get(key) or ()
        )
        size += (
            CORS + sum(len(origin) + 13 for origin in rule.cors_origins) + sum(len(str(text)) + 1 for text in listed)
        )
    return size


def _json_size(text: str) -> int:
    """Go writes each of <, > and & as six bytes."""
    return len(json.dumps(text, ensure_ascii=False).encode(errors="replace")) - 2 + 5 * sum(map(text.count, "<>&"))
