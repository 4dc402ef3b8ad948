"""How large a Gateway's CiliumEnvoyConfig gets. It is one object, and etcd has a limit for those."""

from .proxies import Proxy
from .tables import Entry

ETCD_LIMIT = 1_572_864
"""Bytes: etcd's default `--max-request-bytes`."""

# The bytes of JSON that each part adds, besides the names and values in it.
_BASE = 2400
_SOCKET = 760
_CERTIFICATE = 1550
_PASSTHROUGH = 290
_CLUSTER = 490
_HOST = 45
_ENTRY = 103
_PATTERN = 48
_WEIGHTED_BACKEND = 35
_HEADER_CHANGE = 100
_FILTER = 65
_CORS = 290
_CORS_IN_CHAIN = 120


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
                backends = [str(backend) for backend in entry.listed_backends()]
                size += _entry_size(entry, backends)
                clusters.update(backends)
                if entry.source.rule.cors_origins is not None:
                    chain = _CERTIFICATE + _CORS_IN_CHAIN  # One such rule adds a filter for every certificate.
    for stream in proxy.streams:
        if stream.route.kind == "TLSRoute" and (passed := stream.backends(by_cilium=True)):
            size += _PASSTHROUGH + 2 * sum(map(len, stream.placement.hostnames))
            clusters.update(map(str, passed))
    return size + chain * len(secrets) + sum(_CLUSTER + 3 * len(name) for name in clusters)


def _entry_size(entry: Entry, backends: list[str]) -> int:
    match, rule = entry.match, entry.source.rule
    size = _ENTRY + len(match.path.value if match.path else "") + sum(map(len, backends))
    size += _WEIGHTED_BACKEND * len(backends) if len(backends) > 1 else 0
    size += _PATTERN + len(match.method) + 20 if match.method else 0
    size += sum(_PATTERN + len(name) + len(pattern.value) for name, pattern in match.headers + match.query)
    size += sum(_HEADER_CHANGE + len(change.name) + len(change.value) for change in rule.header_changes)
    size += _FILTER * (bool(rule.redirect) + bool(rule.rewrite) + len(rule.helpers))
    if rule.cors_origins is not None:
        size += _CORS + sum(len(origin) + 13 for origin in rule.cors_origins)
    return size
