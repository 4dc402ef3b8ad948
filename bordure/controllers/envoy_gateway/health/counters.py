"""Where the Envoys of one of Envoy Gateway's Gateways show their counters, and what they call a backend."""

import re
from collections.abc import Collection

from ....health.counters import Envoys
from ....kube import kinds
from ....plan.contract import Frontend
from ..installation import METRICS_PATH, METRICS_PORT

_SERVICE = re.compile(r"service/([^/]+)/([^/]+)/(\d+)/.*")
_RULE = re.compile(r"(?:http|grpc)route/([^/]+/[^/]+)/rule/.*")


def source(frontend: Frontend, backends: Collection[str]) -> Envoys:
    """A rule with settings of its own for its backends, as with `sticky`, is counted under its route's key."""
    service, namespace = frontend.service
    names = [f"{backend.replace(':', '/')}/.*" for backend in backends]
    fix = f"Let the API server reach port {METRICS_PORT} of the pods {namespace}/{service}."
    return Envoys(namespace, f"{kinds.SERVICE_LABEL}={service}", METRICS_PORT, METRICS_PATH, names, _backend_of, fix)


def _backend_of(name: str) -> str | None:
    if parts := _SERVICE.fullmatch(name):
        return parts.expand(r"\1/\2:\3")
    return parts[1] if (parts := _RULE.fullmatch(name)) else None
