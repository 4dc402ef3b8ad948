"""Finds each host's requests by Envoy's counters, its health as `doctor` sees it, and its certificate's end."""

import collections
import dataclasses
import datetime
import time
from collections.abc import Iterator, Sequence

from ..cluster import lookup, tally
from ..cluster.edge import LiveEdge
from ..cluster.tally import Tally
from ..cluster.waiting import Pending
from ..deploy.watch import read_counters
from ..diagnosis.walk import Diagnosis, diagnose
from ..findings import Code, Finding, Severity, error
from ..health import counters
from ..kube import hostnames
from ..kube.objects import Json
from ..kube.route_kinds import HTTP_KINDS
from ..probe import certificates
from ..probe.sending import Sender
from . import overview
from .overview import ShownHost


@dataclasses.dataclass
class HostStatus:
    host: ShownHost
    rate: float | None = None
    """The requests a second, or None if they could not be counted."""
    errors: float | None = None
    """The share of those that got a 5xx or no connection, or None if there was no request."""
    is_shared: bool = False
    """True if the counts include another host's, since Envoy counts by backend."""
    diagnoses: list[Diagnosis] = dataclasses.field(default_factory=list)
    chains: list[str] = dataclasses.field(default_factory=list)
    """The host's certificates, as PEM."""

    @property
    def certificate_end(self) -> datetime.datetime | None:
        return min(filter(None, map(certificates.end_of, self.chains)), default=None)

    @property
    def broken_link(self) -> str | None:
        return next(filter(None, (diagnosis.broken_link for diagnosis in self.diagnoses)), None)

    @property
    def health(self) -> str:
        if self.broken_link:
            return f"BROKEN at {self.broken_link}"
        if stop := next(filter(None, (diagnosis.changes_stop_at for diagnosis in self.diagnoses)), None):
            return f"CHANGES STOP at {stop}"
        if not self.host.is_routed:
            return "no route"
        return "answers" if any(diagnosis.exchanges for diagnosis in self.diagnoses) else "not checked"

    def as_json(self) -> Json:
        end = self.certificate_end
        counts = {"requestsPerSecond": self.rate, "errorRate": self.errors, "countsShared": self.is_shared}
        state = {"certificateEnd": end and end.isoformat(), "health": self.health, "brokenLink": self.broken_link}
        return self.host.as_json() | counts | state


def status(edge: LiveEdge, sender: Sender, seconds: float) -> tuple[list[HostStatus], list[Finding]]:
    """Count users' requests for some seconds, and only then send those that show each host's health."""
    rows = {(host.gateway, host.name): HostStatus(host) for host in overview.of_cluster(edge)}
    _count(edge, [row for row in rows.values() if _counted_as(row.host)], seconds)
    findings: list[Finding] = []
    for diagnosis in diagnose(edge, sender):
        target = diagnosis.target
        key = target.gateway.manifest.key if target.gateway else "", overview.name_of(target.listener, target.hostname)
        row = rows.setdefault(key, HostStatus(ShownHost(key[1], key[0])))
        row.diagnoses.append(diagnosis)
        # The table itself shows a host that has no route, or that admits only some addresses.
        findings += (own for own in diagnosis.findings if (own.code, own.severity) != (Code.NO_ROUTE, Severity.WARNING))
        if target.listener and target.listener.certificates:
            shown = [exchange.reply.certificate for exchange in diagnosis.exchanges]
            row.chains += filter(None, shown if any(shown) else [edge.secret_text(target.listener, "tls.crt")])
    for row in rows.values():
        findings += _near_its_end(row)
        if row.broken_link and not row.rate:  # No backend's counter shows what the Gateway answers by itself.
            row.rate = None
    return [row for row in rows.values() if row.broken_link or _is_a_site(row.host)], findings


def _is_a_site(host: ShownHost) -> bool:
    """Tell whether the host is more than the Gateway's answer to any name, such as its redirect to HTTPS."""
    return host.name != hostnames.ANY or bool(host.backends)


def _near_its_end(row: HostStatus) -> Iterator[Finding]:
    for pem in dict.fromkeys(row.chains):
        for code, what in certificates.problems(pem, None):
            if code is Code.CERTIFICATE_EXPIRING:
                fix = "Have the platform renew it. `bordure audit --stack NAME` names its Secret."
                yield error(code, f"the certificate of {row.host.name} {what}", fix, subject=row.host.name)


def _counted_as(host: ShownHost) -> set[str]:
    """Return the host's backends and routes, since a controller may count a rule under either."""
    ways = (way for way in host.ways if way.backends and way.route.kind in HTTP_KINDS)
    return {name for way in ways for name in (*way.backends, way.route.key)}


def _count(edge: LiveEdge, rows: Sequence[HostStatus], seconds: float) -> None:
    gateways: dict[str, list[HostStatus]] = collections.defaultdict(list)
    for row in rows:
        gateways[row.host.gateway].append(row)
    before = dict(_readings(edge, gateways))
    time.sleep(seconds if before else 0)
    for gateway, (moment, reading) in _readings(edge, {key: gateways[key] for key in before}):
        start, earlier = before[gateway]
        grown: dict[str, Tally] = collections.defaultdict(Tally)
        for key, now in reading.items():
            grown[key[2]] += now.since(earlier.get(key, Tally()))
        users = collections.Counter(name for row in gateways[gateway] for name in _counted_as(row.host))
        for row in gateways[gateway]:
            sent = tally.total(grown[name] for name in _counted_as(row.host))
            row.rate, row.errors = sent.requests / (moment - start), sent.rate if sent.requests else None
            row.is_shared = any(users[name] > 1 and grown[name].requests for name in _counted_as(row.host))


def _readings(
    edge: LiveEdge, gateways: dict[str, list[HostStatus]]
) -> Iterator[tuple[str, tuple[float, counters.Reading]]]:
    """Yield each Gateway's counters with the moment of their reading, or note them as not checked."""
    client = edge.client if edge.promised else lookup.published(edge.snapshot.cluster, set(edge.running.teams.values()))
    for key, rows in gateways.items():
        own = {name: known for name, known in client.frontends.items() if f"{known.namespace}/{name}" == key}
        settings = client.model_copy(update={"frontends": own, "cilium_namespace": edge.cilium_namespace})
        wanted = {name for row in rows for name in _counted_as(row.host)}
        try:
            if not own:
                raise counters.unreadable("no stack says where its Envoys run", "Give the --stack that has it.")
            reading = read_counters(edge.snapshot.cluster, settings, wanted)
        except Pending as unread:
            cause = unread.findings[0]
            edge.snapshot.skip(f"the requests through the Gateway {key}", f"{cause.message}. {cause.fix}")
        else:
            yield key, (time.monotonic(), reading)
