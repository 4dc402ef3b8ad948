"""Follows the proxy's counters through a change, and fails a switch after which users get clearly more errors."""

import collections
import contextlib
import time
import weakref
from collections.abc import Collection, Iterator

from ..cluster import tally
from ..cluster.api import ApiClient
from ..cluster.tally import Tally
from ..cluster.waiting import Pending, pause, say
from ..controllers.cilium.health import counters as cilium
from ..controllers.envoy_gateway.health import counters as envoy_gateway
from ..findings import Code, FindingsError, error
from ..health import counters
from ..plan.contract import ClientSettings
from .app_gate import AppGate

_DOUBT_SECONDS = 5
"""How long a switch is watched further while users get more errors than before, but too few to be sure."""
_told: weakref.WeakSet[ApiClient] = weakref.WeakSet()
"""The clusters of which this run has said that their counters cannot be read."""


def read_counters(cluster: ApiClient, client: ClientSettings, backends: Collection[str]) -> counters.Reading:
    """Return what these Gateways have sent to these backends. Raise Pending unless every Envoy answers."""
    if client.foreign:
        reason = f"bordure does not know the controller of the Gateway {client.foreign[0]}"
        raise counters.unreadable(reason, "Use a Gateway of Cilium's or of Envoy Gateway's.")
    sources = [envoy_gateway.source(frontend, backends) for frontend in client.frontends.values() if frontend.proxy]
    shared = [frontend for frontend in client.frontends.values() if not frontend.proxy]
    if shared or not sources:
        sources.append(cilium.source(client.cilium_namespace, shared, backends))
    return {key: count for source in sources for key, count in counters.read(cluster, source, backends).items()}


class Watch:
    """Adds up what each backend has been sent since the watch began, over every Envoy and across their resets."""

    def __init__(self, gate: AppGate, backends: Collection[str]) -> None:
        """Raise Pending if the counters cannot be read."""
        self._gate, self._backends = gate, backends
        self._own_before = self._own()
        self._last = read_counters(gate.cluster, gate.client, backends)
        self._totals: dict[str, Tally] = collections.defaultdict(Tally)

    @property
    def in_use(self) -> set[str]:
        """Return the backends that the proxy has loaded, and has sent requests to."""
        return {backend for *_, backend in self._last}

    def read(self) -> dict[str, Tally]:
        for key, now in read_counters(self._gate.cluster, self._gate.client, self._backends).items():
            self._totals[key[2]] += now.since(self._last.get(key, Tally()))
            self._last[key] = now
        return collections.defaultdict(Tally, self._totals)

    def of_users(self) -> Tally:
        return tally.total(self.read().values()) - (self._own() - self._own_before)

    def _own(self) -> Tally:
        return tally.total(sent for to, sent in self._gate.sent.items() if not to.isdisjoint(self._backends))


class BeforeAndAfter:
    """Compares all that users get from an app's backends after a switch with what they got before it.

    Other routes to the same Services count on both sides alike, so they cannot make a good change look bad.
    """

    def __init__(self, gate: AppGate, backends: Collection[str], margin: float) -> None:
        self._gate, self._margin = gate, margin
        self._watch: Watch | None = None
        self._before: Tally | None = None
        self._start = Tally()
        with self._if_readable():
            self._watch = Watch(gate, backends) if backends and gate.cluster not in _told else None

    def begin(self) -> None:
        """Note that users get something new from now on. What they got before the first such moment is the measure."""
        with self._if_readable():
            self._start = self._watch.of_users() if self._watch else Tally()
            self._before = self._before or self._start

    def require_no_worse(self) -> None:
        end = time.monotonic() + _DOUBT_SECONDS
        with self._if_readable():
            while self._watch and (before := self._before):
                after = self._watch.of_users() - self._start
                if after.fails_more_than(before.highest_rate + self._margin):
                    message = f"{after} of users failed after the switch, and {before} before it"
                    fix = "Fix the application. An `expect` for the requests that fail lets the rehearsal find it."
                    raise FindingsError(error(Code.USERS_GET_ERRORS, message, fix))
                if after.rate <= before.highest_rate + self._margin or time.monotonic() > end:
                    return
                pause(0.5)

    @contextlib.contextmanager
    def _if_readable(self) -> Iterator[None]:
        try:
            yield
        except Pending as unreadable:
            self._watch = None
            if self._gate.cluster not in _told:
                _told.add(self._gate.cluster)
                say(f"users' requests are not compared, since {unreadable.findings[0].message}")
