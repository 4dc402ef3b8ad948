"""Where the Envoys of one of Envoy Gateway's Gateways show their counters, and what they call a backend."""

import functools
from collections.abc import Collection

from ....health.counters import Envoys, renamed
from ....kube import kinds
from ....plan.contract import Frontend
from ..installation import BACKEND_NAMES, METRICS_PATH, METRICS_PORT


def source(frontend: Frontend, backends: Collection[str]) -> Envoys:
    """A rule with settings of its own for its backends, as with `sticky`, is counted under its route's key."""
    service, namespace = frontend.service
    names = [f"{backend.replace(':', '/')}/.*" for backend in backends]
    fix = f"Let the API server reach port {METRICS_PORT} of the pods {namespace}/{service}."
    backend_of = functools.partial(renamed, BACKEND_NAMES)
    return Envoys(namespace, f"{kinds.SERVICE_LABEL}={service}", METRICS_PORT, METRICS_PATH, names, backend_of, fix)
