"""Where Cilium's Envoys show their counters, and what they call a backend."""

import re
from collections.abc import Collection, Sequence

from ....health.counters import Envoys
from ....plan.contract import Frontend
from ..installation import service_of

_PORT_NAME = "envoy-metrics"
_BACKEND = re.compile(r"(.*)/(?:grpc_)?([^_/]+)_([^_/]+)_(\d+)")


def source(namespace: str, frontends: Sequence[Frontend], backends: Collection[str]) -> Envoys:
    """One Envoy on each node serves all Gateways."""
    gateways = {f"{frontend.namespace}/{service_of(frontend.name)}" for frontend in frontends}

    def backend_of(name: str) -> str | None:
        parts = _BACKEND.fullmatch(name)
        return parts.expand(r"\2/\3:\4") if parts and parts[1] in gateways else None

    names = [re.sub("[/:]", "_", backend) for backend in backends]
    fix = "Keep Cilium's Helm value envoy.prometheus.enabled on, and let the API server reach that port of nodes."
    return Envoys(namespace, "", _PORT_NAME, "metrics", names, backend_of, fix)
