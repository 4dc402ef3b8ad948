"""Judges a set of objects as their controllers would."""

import collections
import dataclasses
import functools
from collections.abc import Collection, Iterator, Mapping, Sequence

from ..kube.fields import seniority
from ..kube.objects import GATEWAY_GROUP, Json, Manifest
from ..kube.route_kinds import HOSTNAME_KINDS, ROUTE_KINDS
from ..kube.version import Version
from . import attachment
from .conditions import Condition, Conditions, conditions_json, false, pending
from .gateways import TRANSPORT_LIMITS, CiliumMode, Gateway, judge_gateway
from .inventory import Fault, Inventory
from .listeners import Listener, Owner, read_owner
from .proxies import Proxy, build_proxy
from .routes import ParentRef, Reference, Route, read_route
from .tables import Placement


@dataclasses.dataclass(frozen=True, slots=True)
class RouteVerdict:
    """One parentRef of one route."""

    route: Route
    index: int
    conditions: Conditions
    gateway: Gateway | None
    """None where the parent is missing, assumed, or neither a Gateway nor a ListenerSet."""
    is_reported: bool
    """False where no controller writes a status, so that `conditions` are only our account."""
    is_spare: bool = False
    """Whether it is not accepted, and its twin is."""

    @property
    def parent(self) -> ParentRef:
        return self.route.parents[self.index]

    @property
    def is_accepted(self) -> bool:
        return self.conditions["Accepted"].status == "True"

    def as_json(self) -> Json:
        parent = self.parent
        return {
            **_identity(self.route.manifest),
            "parent": {
                "kind": parent.kind,
                "namespace": parent.namespace,
                "name": parent.name,
                "sectionName": parent.section,
            },
            "conditions": conditions_json(self.conditions),
        }


@dataclasses.dataclass(frozen=True)
class ListenerVerdict:
    listener: Listener
    gateway: Gateway
    conditions: Conditions
    attached_routes: int

    @property
    def is_reported(self) -> bool:
        """False where the controller stops before it writes this listener's status."""
        gateway = self.gateway
        is_own = self.listener.manifest is gateway.manifest
        return not gateway.refusal and (is_own or not gateway.cilium or bool(gateway.serving))

    def as_json(self) -> Json:
        return {
            "parent": _identity(self.listener.manifest),
            "name": self.listener.name,
            "attachedRoutes": self.attached_routes,
            "conditions": conditions_json(self.conditions),
        }


@dataclasses.dataclass(frozen=True, eq=False)
class Verdicts:
    routes: tuple[RouteVerdict, ...]
    listeners: tuple[ListenerVerdict, ...]
    assumptions: tuple[str, ...]
    gateways: Mapping[str, Gateway]
    """By `namespace/name`."""
    owners: Mapping[tuple[str, str], Owner]
    """Gateways and ListenerSets, by kind and `namespace/name`."""
    backend_faults: Mapping[Route, Mapping[Reference, Fault]]
    """Has every route that could be read."""
    placements: Mapping[Gateway, Sequence[Placement]]
    inventory: Inventory

    @functools.cached_property
    def proxies(self) -> dict[str, Proxy]:
        """What each Gateway does with a connection, by `namespace/name`."""
        return {key: build_proxy(gateway, self.placements[gateway]) for key, gateway in self.gateways.items()}

    @functools.cached_property
    def cilium_routes(self) -> tuple[Route, ...]:
        """The routes that Cilium would serve, those for a Gateway outside the input included."""
        routes = []
        for verdict in self.routes:
            if verdict.gateway.cilium if verdict.gateway else verdict.parent.owner:
                routes.append(verdict.route)
        return tuple(dict.fromkeys(routes))

    def as_json(self) -> Json:
        return {
            "routes": [verdict.as_json() for verdict in self.routes],
            "listeners": [verdict.as_json() for verdict in self.listeners],
            "assumptions": list(self.assumptions),
        }


def judge(
    objects: Sequence[Manifest],
    *,
    cilium: Version,
    complete: bool = False,
    host_network: bool = False,
    unrendered: Collection[str] = (),
) -> Verdicts:
    """Predicts the status of every listener and route. Objects that break their schema may be left out.

    `complete` says that what is not among the objects does not exist, as when they come from a cluster.
    `host_network` says that Cilium's Gateways listen on the nodes, where they have no TCP or UDP.
    `unrendered` are the namespaces in which a chart or the like makes further objects; an empty name stands for any.
    """
    inventory = Inventory(objects, complete=complete, unrendered=unrendered)
    judgement = _Judgement(inventory, CiliumMode(cilium, host_network))
    verdicts, faults = [], {}
    for route in _read_routes(inventory):
        faults[route] = attachment.backend_faults(route, inventory)
        verdicts.extend(judgement.attach(route, faults[route]))
    listeners = tuple(judgement.listener_verdicts())
    return Verdicts(
        tuple(verdicts),
        listeners,
        inventory.assumptions(),
        judgement.gateways,
        judgement.owners,
        faults,
        judgement.placements,
        inventory,
    )


def _read_routes(inventory: Inventory) -> list[Route]:
    routes = []
    for kind in ROUTE_KINDS:
        for manifest in sorted(inventory.declared(GATEWAY_GROUP, kind).values(), key=seniority):
            with inventory.leaving_out(manifest):
                routes.append(read_route(manifest))
    return routes


class _Judgement:
    """Takes routes in order of precedence, and tallies what each listener gets."""

    def __init__(self, inventory: Inventory, cilium: CiliumMode) -> None:
        self.inventory = inventory
        self.owners: dict[tuple[str, str], Owner] = {}
        self.gateways: dict[str, Gateway] = {}
        sets = collections.defaultdict(list)
        for manifest in sorted(inventory.declared(GATEWAY_GROUP, "ListenerSet").values(), key=seniority):
            with inventory.leaving_out(manifest):
                owner = self.owners["ListenerSet", manifest.key] = read_owner(manifest)
                sets[owner.gateway_key].append(owner)
        for key, manifest in sorted(inventory.declared(GATEWAY_GROUP, "Gateway").items()):
            with inventory.leaving_out(manifest):
                self.gateways[key] = judge_gateway(read_owner(manifest), sets[key], inventory, cilium)
                self.owners["Gateway", key] = self.gateways[key].owner
        self.placements: dict[Gateway, list[Placement]] = {gateway: [] for gateway in self.gateways.values()}
        self.attached: collections.Counter[Listener] = collections.Counter()

    def attach(self, route: Route, faults: dict[Reference, Fault]) -> list[RouteVerdict]:
        resolved = attachment.resolved_refs(faults)
        parents = [(parent, *self._find(parent)) for parent in route.parents]
        # Once Cilium has loaded a route for one parent it judges all, even those that it would not visit.
        is_loaded = any(gateway and gateway.cilium and not obstacle for _, _, gateway, obstacle in parents)
        verdicts, reached = [], []
        for index, (parent, owner, gateway, obstacle) in enumerate(parents):
            if owner and gateway and (not obstacle or (is_loaded and gateway.cilium)):
                conditions = self._conditions(route, parent, owner, gateway, resolved)
                verdicts.append(RouteVerdict(route, index, conditions, gateway, is_reported=True))
                if not obstacle:
                    reached.append((parent, owner, gateway, verdicts[-1].is_accepted))
            elif obstacle:
                is_assumed = parent.owner and not gateway and obstacle.status != "False"
                # Cilium refuses such a route whatever its Gateway is like.
                unsupported = attachment.unsupported_value(route) if is_assumed else None
                refusal = false("UnsupportedValue", unsupported) if unsupported else obstacle
                conditions = {"Accepted": refusal, "ResolvedRefs": resolved}
                verdicts.append(RouteVerdict(route, index, conditions, gateway, is_reported=False))
        self._place(route, faults, reached)
        accepted = {each.parent for each in verdicts if each.is_accepted}
        spare = (not each.is_accepted and route.twin(each.parent) in accepted for each in verdicts)
        return [
            dataclasses.replace(v, is_spare=True) if is_spare else v
            for v, is_spare in zip(verdicts, spare, strict=True)
        ]

    def _find(self, parent: ParentRef) -> tuple[Owner | None, Gateway | None, Condition | None]:
        owner = self.owners.get(parent.owner) if parent.owner else None
        gateway = self.gateways.get(owner.gateway_key) if owner else None
        return owner, gateway, self._obstacle(parent, owner, gateway)

    def _conditions(
        self, route: Route, parent: ParentRef, owner: Owner, gateway: Gateway, resolved: Condition
    ) -> Conditions:
        if gateway.cilium and route.kind not in HOSTNAME_KINDS and not gateway.cilium.has_transport_listeners:
            message = f"Cilium serves a {route.kind} {TRANSPORT_LIMITS}"
            return {"Accepted": false("UnsupportedValue", message), "ResolvedRefs": pending(message)}
        acceptance = attachment.cilium_acceptance if gateway.cilium else attachment.specified_acceptance
        return {"Accepted": acceptance(route, parent, owner, self.inventory), "ResolvedRefs": resolved}

    def _obstacle(self, parent: ParentRef, owner: Owner | None, gateway: Gateway | None) -> Condition | None:
        """Why no controller looks at this parentRef, if none does."""
        if not parent.owner:
            return pending(f"its parent {parent.kind} {parent.key} is not a Gateway, and was not judged")
        if not owner or not gateway:
            kind, key = ("Gateway", owner.gateway_key) if owner else parent.owner
            if self.inventory.lacks_parent(kind, key):
                return false("NoMatchingParent", f"{kind} {key} does not exist")
            self.inventory.assume(f"These {kind}s exist, are Cilium's and accept the routes that name them", key)
            return pending(f"{kind} {key} is not in the input, or cannot be read")
        if gateway.refusal:
            return pending(f"{gateway.manifest} is not accepted: {gateway.refusal}")
        if owner is not gateway.owner and owner not in gateway.sets:
            return false("NoMatchingParent", f"{gateway.manifest} does not admit {owner.manifest}")
        return None

    def _place(
        self, route: Route, faults: dict[Reference, Fault], reached: list[tuple[ParentRef, Owner, Gateway, bool]]
    ) -> None:
        accepting = {owner for _, owner, _, is_accepted in reached if is_accepted}
        counting: set[Listener] = set()
        serving: dict[Listener, Gateway] = {}
        for parent, owner, gateway, is_accepted in reached:
            by_cilium = gateway.cilium is not None
            attached = list(attachment.attached_listeners(route, parent, owner, self.inventory, by_cilium=by_cilium))
            # For Cilium, one accepted parentRef lets in the route's others to the same Gateway.
            if is_accepted or (by_cilium and not accepting.isdisjoint((owner, gateway.owner))):
                counting.update(attached)
            if not by_cilium:
                serving.update(dict.fromkeys(attached, gateway))
            elif any(other.gateway_key == owner.gateway_key for other in accepting):
                chosen = attachment.cilium_listeners(route, parent, owner, gateway, self.inventory)
                serving.update(dict.fromkeys(chosen, gateway))
        self.attached.update(counting)
        for listener, gateway in serving.items():
            if names := attachment.served_hostnames(route, listener, gateway):
                self.placements[gateway].append(Placement(route, listener, tuple(names), faults))

    def listener_verdicts(self) -> Iterator[ListenerVerdict]:
        for gateway in self.gateways.values():
            for listener, conditions in gateway.conditions.items():
                yield ListenerVerdict(listener, gateway, conditions, self.attached[listener])


def _identity(manifest: Manifest) -> Json:
    return {"kind": manifest.kind, "namespace": manifest.namespace, "name": manifest.name}
