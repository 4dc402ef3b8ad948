"""What these credentials can see of a cluster, and a record of what they cannot."""

import collections
import dataclasses
import itertools
from collections.abc import Iterable

from ..controllers.envoy_gateway.installation import OF_ROUTING
from ..kube import kinds
from ..kube.objects import CLUSTER_SCOPED, GATEWAY_GROUP, Json, Kind, Manifest
from ..kube.route_kinds import ROUTE_KINDS
from ..routing import logins
from .api import ApiClient, Forbidden, if_allowed

FORBIDDEN = "these credentials may not read it"


@dataclasses.dataclass(frozen=True)
class NotChecked:
    """Something that is neither known to be fine nor known to be wrong."""

    what: str
    reason: str

    def __str__(self) -> str:
        return f"not checked: {self.what}: {self.reason}"

    def as_json(self) -> Json:
        return {"what": self.what, "reason": self.reason}


class Snapshot:
    """Reads each thing once, when it is first asked for. What is forbidden reads as absent, and is remembered.

    So before concluding that something does not exist, ask `sees`.
    """

    def __init__(self, cluster: ApiClient, namespaces: Iterable[str] = ()) -> None:
        """Start with nothing read. `namespaces` are tried one by one if a kind may not be listed cluster-wide."""
        self.cluster = cluster
        self._namespaces = tuple(dict.fromkeys(namespaces))
        self._lists: dict[tuple[Kind, str | None, str, bool], list[Manifest]] = {}
        self._objects: dict[tuple[Kind, str | None, str], Manifest | None] = {}
        self._closed: dict[Kind, set[str | None]] = collections.defaultdict(set)
        self._open: dict[Kind, set[str]] = collections.defaultdict(set)
        self._refused: set[tuple[Kind, str | None, str]] = set()
        self._skipped: dict[NotChecked, None] = {}

    def all(
        self, kind: Kind, namespace: str | None = None, *, labels: str = "", only_metadata: bool = False
    ) -> list[Manifest]:
        """List a kind's objects in one namespace, or in all that these credentials can read."""
        question = (kind, namespace, labels, only_metadata)
        if question not in self._lists:
            self._lists[question] = self._list(*question)
        return self._lists[question]

    def get(self, kind: Kind, name: str, namespace: str | None = None) -> Manifest | None:
        question = (kind, namespace, name)
        if question not in self._objects:
            try:
                self._objects[question] = self.cluster.get(kind, name, namespace)
            except Forbidden:
                self._objects[question] = None
                self._refused.add(question)
        return self._objects[question]

    def route_kinds(self) -> list[Kind]:
        """Return each kind of route that the cluster serves, at one version."""
        found: list[Kind] = []
        for name in ROUTE_KINDS:
            versions = (Kind(f"{GATEWAY_GROUP}/{version}", name) for version in ("v1", "v1alpha2"))
            found += filter(None, [next(filter(self.cluster.serves, versions), None)])
        return found

    def routes(self, namespace: str | None = None) -> list[Manifest]:
        """List the routes, except those that only hold a login's filter in Envoy and serve nobody."""
        routes = itertools.chain.from_iterable(self.all(kind, namespace) for kind in self.route_kinds())
        return [route for route in routes if not logins.is_holder(route)]

    def policies(self, namespace: str | None = None) -> list[Manifest]:
        """List Envoy Gateway's policies and filters, if the cluster has their kinds."""
        served = OF_ROUTING if self.cluster.serves(OF_ROUTING[0]) else ()
        return [policy for kind in served for policy in self.all(kind, namespace)]

    def sees(self, kind: Kind, namespace: str | None = None, name: str | None = None) -> bool:
        """Tell whether an earlier `get` of this name, or an earlier `all` if there is none, was answered in full."""
        if name:
            return (kind, namespace, name) not in self._refused
        return namespace in self._open[kind] or self._closed[kind].isdisjoint((None, namespace))

    def skip(self, what: str, reason: str) -> None:
        """Record that something went unchecked, and why."""
        self._skipped[NotChecked(what, reason)] = None

    @property
    def not_checked(self) -> list[NotChecked]:
        unread = [self._scope(kind) for kind, closed in self._closed.items() if closed]
        unread += (f"{kind.kind} {'/'.join(filter(None, key))}" for kind, *key in self._refused)
        return [*(NotChecked(what, FORBIDDEN) for what in sorted(unread)), *self._skipped]

    def _scope(self, kind: Kind) -> str:
        if None not in self._closed[kind]:
            return f"{kind.kind} in {', '.join(sorted(filter(None, self._closed[kind])))}"
        return f"{kind.kind} outside {', '.join(sorted(self._open[kind]))}" if self._open[kind] else kind.kind

    def _list(self, kind: Kind, namespace: str | None, labels: str, only_metadata: bool) -> list[Manifest]:
        objects = if_allowed(lambda: self.cluster.list(kind, namespace, labels=labels, only_metadata=only_metadata))
        if objects is not None:
            self._open[kind].update([namespace] if namespace else ())
            return objects
        self._closed[kind].add(namespace)
        if namespace or kind.kind in CLUSTER_SCOPED:
            return []
        listed = (manifest.name for manifest in self.all(kinds.NAMESPACE, only_metadata=True))
        found: list[Manifest] = []
        for home in dict.fromkeys((*self._namespaces, *listed)):
            found += self.all(kind, home, labels=labels, only_metadata=only_metadata)
        return found
