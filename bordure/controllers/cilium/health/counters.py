"""Where Cilium's Envoys show their counters, and what they call a backend."""

import re
from collections.abc import Collection, Sequence

from ....health.counters import Envoys, renamed
from ....plan.contract import Frontend
from ..installation import BACKEND_NAMES, METRICS_PORT_NAME, service_of


def source(namespace: str, frontends: Sequence[Frontend], backends: Collection[str]) -> Envoys:
    """One Envoy on each node serves all Gateways."""
    gateways = {f"{frontend.namespace}/{service_of(frontend.name)}" for frontend in frontends}

    def backend_of(name: str) -> str | None:
        return renamed(BACKEND_NAMES, name) if name.rpartition("/")[0] in gateways else None

    names = [re.sub("[/:]", "_", backend) for backend in backends]
    fix = "Keep Cilium's Helm value envoy.prometheus.enabled on, and let the API server reach that port of nodes."
    return Envoys(namespace, "", METRICS_PORT_NAME, "metrics", names, backend_of, fix)
