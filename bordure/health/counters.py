"""Reads each Envoy's counters for each backend, through the API server, so that no store of metrics is needed."""

import collections
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from ..cluster.api import ApiClient, Forbidden, Refused, Unreachable
from ..cluster.tally import Tally
from ..cluster.waiting import Pending
from ..findings import Code, error
from ..kube import kinds
from ..kube.fields import at, items_at

FLUSH_SECONDS = 5
"""Envoy shows a request in its counters at once, and in its histograms only after up to this long."""

_PATIENCE_SECONDS = 3
_MOST_NAMES = 100
"""For more backends than this, Envoy is asked for all, since their names might not fit a URL."""
_SAMPLE = re.compile(r"^envoy_cluster_upstream_rq_(completed|xx|time_bucket|time_sum)\{(.*)\} (\S+)$", re.MULTILINE)

Reading = dict[tuple[str, str, str], Tally]
"""The counters by Envoy's pod, by Envoy's name for the backend, and by the backend's NAMESPACE/NAME:PORT."""


class Envoys(NamedTuple):
    """The Envoys that one controller runs for some Gateways."""

    namespace: str
    labels: str
    """The selector of the EndpointSlices that list them."""
    port: int | str
    """The number of the port with the counters, or its name in those slices."""
    path: str
    names: Sequence[str]
    """Patterns for the ends of Envoy's names for the wanted backends."""
    backend_of: Callable[[str], str | None]
    fix: str


def read(cluster: ApiClient, source: Envoys, backends: Collection[str]) -> Reading:
    """Return what these Envoys have sent to these backends. Raise Pending unless every one answers."""
    # Refused connections count as completed and as 5xx, whereas `upstream_rq_total` leaves them out.
    names = "|".join(sorted(source.names)) if len(source.names) <= _MOST_NAMES else ""
    query = {"usedonly": "", "filter": rf"({names})\.upstream_rq_(completed|5xx|time)$"}

    def page(pod: str) -> str:
        return cluster.from_pod(source.namespace, pod, source.path, query, _PATIENCE_SECONDS)

    try:
        pods = _envoys(cluster, source)
        with ThreadPoolExecutor(16) as pool:
            pages = dict(zip(pods, pool.map(page, pods), strict=True))
    except Forbidden:
        raise unreadable("these credentials may not", "Have the platform set teams.NAME.metrics to true.") from None
    except (Refused, Unreachable) as failure:
        raise unreadable(failure.first_problem, source.fix) from None
    reading: Reading = {}
    for pod, text in pages.items():
        for name, tally in tallies(text).items():
            if (backend := source.backend_of(name)) and backend in backends:
                reading[pod, name, backend] = tally
    return reading


def renamed(templates: Mapping[str, str], name: str) -> str | None:
    """Return bordure's name for one of Envoy's backends, by the template of the first pattern that fits."""
    return next((parts.expand(text) for own, text in templates.items() if (parts := re.fullmatch(own, name))), None)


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


def _envoys(cluster: ApiClient, source: Envoys) -> list[str]:
    """Return POD:PORT for each Envoy. Its Service's endpoints tell a team less than a list of all pods would."""
    found: set[str] = set()
    for piece in cluster.list(kinds.ENDPOINT_SLICE, source.namespace, labels=source.labels):
        named = (port["port"] for port in items_at(piece.body, "ports") if port.get("name") == source.port)
        ports = [source.port] if isinstance(source.port, int) else named
        ready: Iterable[object] = [end for end in items_at(piece.body, "endpoints") if at(end, "conditions", "ready")]
        found.update(f"{at(end, 'targetRef', 'name')}:{port}" for port in ports for end in ready)
    if not found:
        raise unreadable(f"no Service in {source.namespace} has a ready pod on the port {source.port}", source.fix)
    return sorted(found)


def unreadable(reason: str, fix: str) -> Pending:
    return Pending(error(Code.NO_COUNTERS, f"the proxy's counters cannot be read: {reason}", fix))
