"""Reads each Envoy's counters for each backend, through the API server, so that no store of metrics is needed."""

import collections
import re
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor

from ....cluster.api import ApiClient, Forbidden, Refused, Unreachable
from ....cluster.tally import Tally
from ....cluster.waiting import Pending
from ....findings import Code, error
from ....kube import kinds
from ....kube.fields import at, items_at
from ....plan.contract import ClientSettings
from ..installation import service_of

FLUSH_SECONDS = 5
"""Envoy shows a request in its counters at once, and in its histograms only after up to this long."""

_PORT_NAME = "envoy-metrics"
_PATIENCE_SECONDS = 3
_SAMPLE = re.compile(r"^envoy_cluster_upstream_rq_(completed|xx|time_bucket|time_sum)\{(.*)\} (\S+)$", re.MULTILINE)
_BACKEND = re.compile(r"(.*)/(?:grpc_)?([^_/]+)_([^_/]+)_(\d+)")

Reading = dict[tuple[str, str, str], Tally]
"""The counters by Envoy's pod, by Envoy's name for the backend, and by the backend's NAMESPACE/NAME:PORT."""


def read(cluster: ApiClient, client: ClientSettings, backends: Collection[str]) -> Reading:
    """Return what these Gateways have sent to these backends. Raise Pending unless every Envoy answers."""
    gateways = {f"{frontend.namespace}/{service_of(name)}" for name, frontend in client.frontends.items()}
    names = "|".join(sorted(re.sub("[/:]", "_", backend) for backend in backends))
    # Refused connections count as completed and as 5xx, whereas `upstream_rq_total` leaves them out.
    query = {"usedonly": "", "filter": rf"({names})\.upstream_rq_(completed|5xx|time)$"}
    namespace = client.cilium_namespace

    def page(pod: str) -> str:
        return cluster.from_pod(namespace, pod, "metrics", query, _PATIENCE_SECONDS)

    try:
        if client.foreign:
            raise _unreadable(f"bordure does not know the controller of the Gateway {client.foreign[0]}")
        pods = _envoys(cluster, namespace)
        with ThreadPoolExecutor(16) as pool:
            pages = dict(zip(pods, pool.map(page, pods), strict=True))
    except Forbidden:
        raise _unreadable("these credentials may not", "Have the platform set teams.NAME.metrics to true.") from None
    except (Refused, Unreachable) as failure:
        raise _unreadable(failure.first_problem) from None
    reading: Reading = {}
    for pod, text in pages.items():
        for name, tally in tallies(text).items():
            parts = _BACKEND.fullmatch(name)
            if parts and parts[1] in gateways and (backend := parts.expand(r"\2/\3:\4")) in backends:
                reading[pod, name, backend] = tally
    return reading


def tallies(page: str) -> dict[str, Tally]:
    """Read a page in Prometheus's text format. The keys are Envoy's names for its backends."""
    found: dict[str, Tally] = collections.defaultdict(Tally)
    for metric, pairs, text in _SAMPLE.findall(page):
        labels, value = dict(re.findall(r'(\w+)="([^"]*)"', pairs)), float(text)
        name = labels["envoy_cluster_name"]
        if metric == "completed":
            found[name] += Tally(requests=int(value))
        elif metric == "time_bucket":
            found[name] += Tally(within=collections.Counter({float(labels["le"]): int(value)}))
        elif metric == "time_sum":
            found[name] += Tally(milliseconds=value)
        elif labels["envoy_response_code_class"] == "5":
            found[name] += Tally(errors=int(value))
    return found


def _envoys(cluster: ApiClient, namespace: str) -> list[str]:
    """Return POD:PORT for each Envoy. Its Service's endpoints tell a team less than a list of all pods would."""
    found: set[str] = set()
    for piece in cluster.list(kinds.ENDPOINT_SLICE, namespace):
        ports = (port["port"] for port in items_at(piece.body, "ports") if port.get("name") == _PORT_NAME)
        ready: Iterable[object] = [end for end in items_at(piece.body, "endpoints") if at(end, "conditions", "ready")]
        found.update(f"{at(end, 'targetRef', 'name')}:{port}" for port in ports for end in ready)
    if not found:
        raise _unreadable(f"no Service in {namespace} has a ready pod on a port named {_PORT_NAME}")
    return sorted(found)


def _unreadable(reason: str, fix: str = "") -> Pending:
    fix = (
        fix or "Keep Cilium's Helm value envoy.prometheus.enabled on, and let the API server reach that port of nodes."
    )
    return Pending(error(Code.NO_COUNTERS, f"the proxy's counters cannot be read: {reason}", fix))
