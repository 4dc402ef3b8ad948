"""Judges a set of objects as their controllers would."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from ..controllers.envoy_gateway.policies import Scope
from ..controllers.installed import Installed
from ..controllers.traits import Controller, Demands
from ..kube.fields import mapping_at, seniority, text_at
from ..kube.objects import GATEWAY_GROUP, Json, Manifest
from ..kube.route_kinds import ROUTE_KINDS
from ..kube.version import Version
from .attachment import Attachment, resolved_refs, served_hostnames, unsupported_value
from .conditions import Condition, Conditions, conditions_json, false, pending
from .gateways import Gateway, judge_gateway
from .inventory import Fault, Inventory
from .listeners import Listener, Owner, read_owner
from .proxies import Proxy, build_proxy
from .routes import ParentRef, Reference, Route, Rule, read_route
from .tables import Placement


@dataclasses.dataclass(frozen=True, slots=True)
class RouteVerdict:
    """What a controller says of one parentRef of one route."""

    route: Route
    index: int
    conditions: Conditions
    gateway: Gateway | None
    """The parent's Gateway, or None if the parent is missing, assumed, or neither a Gateway nor a ListenerSet."""
    is_reported: bool
    """True if a controller writes `conditions` into the route's status, and they are not only bordure's account."""
    is_redundant: bool = False
    """True if the parentRef is not accepted, but another one reaches the same listener."""

    @property
    def parent(self) -> ParentRef:
        return self.route.parents[self.index]

    @property
    def is_accepted(self) -> bool:
        return self.conditions["Accepted"].status == "True"

    def as_json(self) -> Json:
        parent = self.parent
        named = {"kind": parent.kind, "namespace": parent.namespace, "name": parent.name, "sectionName": parent.section}
        return {**_identity(self.route.manifest), "parent": named, "conditions": conditions_json(self.conditions)}


@dataclasses.dataclass(frozen=True)
class ListenerVerdict:
    listener: Listener
    gateway: Gateway
    conditions: Conditions
    attached_routes: int

    @property
    def is_reported(self) -> bool:
        """Tell whether the controller gets as far as writing this listener's status."""
        gateway = self.gateway
        is_own = self.listener.manifest is gateway.manifest
        return not gateway.refusal and (is_own or not gateway.controller.needs_own_listener or bool(gateway.serving))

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
    """The Gateways, by `namespace/name`."""
    owners: Mapping[tuple[str, str], Owner]
    """The Gateways and ListenerSets, by kind and `namespace/name`."""
    backend_faults: Mapping[Route, Mapping[Reference, Fault]]
    """The faults of each route's backends. Every route that could be read is a key, even if it has no fault."""
    placements: Mapping[Gateway, Sequence[Placement]]
    inventory: Inventory
    assumed: Controller
    """The controller that a Gateway outside the input is taken to have."""

    @functools.cached_property
    def proxies(self) -> dict[str, Proxy]:
        """Return what each Gateway does with a connection, by its `namespace/name`."""
        return {key: build_proxy(own, self.placements[own], self.inventory) for key, own in self.gateways.items()}

    @property
    def lone_routes(self) -> list[Route]:
        """Return the routes that name a Gateway or a ListenerSet that is not in the input."""
        lone = (verdict.route for verdict in self.routes if verdict.parent.owner and not verdict.gateway)
        return list(dict.fromkeys(lone))

    def demands(self, gateway: Gateway, listener: Listener, route: Route, rule: Rule) -> Demands:
        """Return what the policies of the Gateway's controller ask of a rule's requests on this listener."""
        has_policies = gateway.controller.has_policies
        return self.inventory.policies.demands(scopes(gateway, listener, route, rule)) if has_policies else Demands()

    def fixed_status(self, route: Route, rule: Rule) -> int | None:
        """Return the status of the answer that one of the rule's filters gives by itself, if one does."""
        named = (rule.body["filters"][each.at[1]] for each in rule.filters if not each.on_backend)
        found = (
            self.inventory.policies.direct_status(route.namespace, mapping_at(each, "extensionRef")) for each in named
        )
        return next(filter(None, found), None)

    def serving(self) -> Iterator[tuple[str, Listener]]:
        """Yield each listener that serves, after its Gateway's `namespace/name`."""
        for key, gateway in self.gateways.items():
            yield from ((key, listener) for listener in gateway.serving)

    def gateways_of(self, is_meant: Callable[[Controller], bool]) -> list[Gateway]:
        """Return the Gateways whose controller passes this test."""
        return [gateway for gateway in self.gateways.values() if is_meant(gateway.controller)]

    def routes_of(self, is_meant: Callable[[Controller], bool]) -> list[Route]:
        """Return the routes that name a Gateway, in the input or not, whose controller passes this test."""
        return list(self.controllers(is_meant))

    def controllers(self, is_meant: Callable[[Controller], bool]) -> dict[Route, Controller]:
        """Return the routes of `routes_of`, each with a controller of its own that passes the test."""
        named = (
            (own.route, own.gateway.controller if own.gateway else self.assumed)
            for own in self.routes
            if own.parent.owner
        )
        return {route: controller for route, controller in named if is_meant(controller)}

    def as_json(self) -> Json:
        return {
            "routes": [verdict.as_json() for verdict in self.routes],
            "listeners": [verdict.as_json() for verdict in self.listeners],
            "assumptions": list(self.assumptions),
        }


def scopes(gateway: Gateway, listener: Listener, route: Route, rule: Rule) -> list[Scope]:
    """Return what a policy can target to reach a rule on a listener, the narrowest first."""
    return [
        Scope(route.manifest, text_at(rule.body, "name")),
        Scope(route.manifest),
        *listener.scopes(gateway.manifest),
    ]


def judge(
    objects: Sequence[Manifest],
    *,
    cilium: Version,
    complete: bool = False,
    host_network: bool = False,
    unrendered: Collection[str] = (),
) -> Verdicts:
    """Predict the status of every listener and route. Objects that break their schema may be left out.

    `complete` says that what is not among the objects does not exist, as when they come from a cluster.
    `host_network` says that Cilium's Gateways listen on the nodes, where they have no TCP or UDP.
    `unrendered` are the namespaces in which a chart or the like makes further objects; an empty name stands for any.
    """
    inventory = Inventory(objects, complete=complete, unrendered=unrendered)
    judgement = _Judgement(inventory, Installed(cilium, host_network))
    for kind in ROUTE_KINDS:
        for manifest in sorted(inventory.declared(GATEWAY_GROUP, kind).values(), key=seniority):
            with inventory.leaving_out(manifest):
                judgement.attach(read_route(manifest))
    return judgement.verdicts()


class _Judgement:
    """Takes routes in order of precedence, and tallies what each listener gets."""

    def __init__(self, inventory: Inventory, installed: Installed) -> None:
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
                self.gateways[key] = judge_gateway(read_owner(manifest), sets[key], inventory, installed)
                self.owners["Gateway", key] = self.gateways[key].owner
        # A Gateway outside the input is like those in it, or with none, one that reads the input's policies.
        signs = [gateway.controller.has_policies for gateway in self.gateways.values()] or [bool(inventory.policies)]
        self.assumed = installed.guessed("", has_policies=True) if all(signs) else installed.default
        self.placements: dict[Gateway, list[Placement]] = {gateway: [] for gateway in self.gateways.values()}
        self.attached: collections.Counter[Listener] = collections.Counter()
        self.routes: list[RouteVerdict] = []
        self.faults: dict[Route, dict[Reference, Fault]] = {}

    def attach(self, route: Route) -> None:
        parents = [(parent, *self._find(parent)) for parent in route.parents]
        controllers = (gateway.controller if gateway else self.assumed for _, _, gateway, _ in parents)
        further_kinds = (kind for controller in controllers for kind in controller.backend_kinds)
        faults = self.faults[route] = self.inventory.backend_faults(route, *further_kinds)
        # A controller that pools parentRefs judges all once it has loaded the route for one.
        visited = [gateway for _, _, gateway, obstacle in parents if gateway and not obstacle]
        is_loaded = any(gateway.controller.pools_parent_refs for gateway in visited)
        verdicts, reached = [], []
        for index, (parent, owner, gateway, obstacle) in enumerate(parents):
            if owner and gateway and (not obstacle or (is_loaded and gateway.controller.pools_parent_refs)):
                attachment = Attachment(route, parent, owner, gateway, self.inventory)
                verdicts.append(RouteVerdict(route, index, attachment.conditions(faults), gateway, is_reported=True))
                if not obstacle:
                    reached.append((attachment, gateway, verdicts[-1].is_accepted))
            elif obstacle:
                is_assumed = parent.owner and not gateway and obstacle.status != "False"
                # Such a route is refused whatever its Gateway is like.
                refusal = unsupported_value(route, self.assumed) if is_assumed else None
                conditions = {"Accepted": refusal or obstacle, "ResolvedRefs": resolved_refs(faults, self.assumed)}
                verdicts.append(RouteVerdict(route, index, conditions, gateway, is_reported=False))
        self._place(route, reached)
        accepted = {verdict.parent for verdict in verdicts if verdict.is_accepted}
        for verdict in verdicts:
            is_redundant = not verdict.is_accepted and route.twin(verdict.parent) in accepted
            self.routes.append(dataclasses.replace(verdict, is_redundant=True) if is_redundant else verdict)

    def _find(self, parent: ParentRef) -> tuple[Owner | None, Gateway | None, Condition | None]:
        owner = self.owners.get(parent.owner) if parent.owner else None
        gateway = self.gateways.get(owner.gateway_key) if owner else None
        return owner, gateway, self._obstacle(parent, owner, gateway)

    def _obstacle(self, parent: ParentRef, owner: Owner | None, gateway: Gateway | None) -> Condition | None:
        """Return why no controller looks at this parentRef, or None if one does."""
        if not parent.owner:
            return pending(f"its parent {parent.kind} {parent.key} is not a Gateway, and was not judged")
        if not owner or not gateway:
            kind, key = ("Gateway", owner.gateway_key) if owner else parent.owner
            if self.inventory.lacks_parent(kind, key):
                return false("NoMatchingParent", f"{kind} {key} does not exist")
            claim = f"These {kind}s exist, are {self.assumed.name}'s and accept the routes that name them"
            self.inventory.assume(claim, key)
            return pending(f"{kind} {key} is not in the input, or cannot be read")
        if gateway.refusal:
            return pending(f"{gateway.manifest} is not accepted: {gateway.refusal}")
        if owner is not gateway.owner and owner not in gateway.sets:
            return false("NoMatchingParent", f"{gateway.manifest} does not admit {owner.manifest}")
        return None

    def _place(self, route: Route, reached: list[tuple[Attachment, Gateway, bool]]) -> None:
        accepting = {attachment.owner for attachment, _, is_accepted in reached if is_accepted}
        counting: set[Listener] = set()
        serving: dict[Listener, Gateway] = {}
        for attachment, gateway, is_accepted in reached:
            owner, is_pooled = attachment.owner, gateway.controller.pools_parent_refs
            attached = list(attachment.attached_listeners())
            if is_accepted or not is_pooled or not accepting.isdisjoint((owner, gateway.owner)):
                counting.update(attached)
            if not is_pooled:
                serving.update(dict.fromkeys(attached, gateway))
            elif any(other.gateway_key == owner.gateway_key for other in accepting):
                serving.update(dict.fromkeys(attachment.pooled_listeners(), gateway))
        self.attached.update(counting)
        for listener, gateway in serving.items():
            if names := served_hostnames(route, listener, gateway):
                self.placements[gateway].append(Placement(route, listener, tuple(names), self.faults[route]))

    def verdicts(self) -> Verdicts:
        listeners = []
        for gateway in self.gateways.values():
            for listener, conditions in gateway.conditions.items():
                listeners.append(ListenerVerdict(listener, gateway, conditions, self.attached[listener]))
        return Verdicts(
            tuple(self.routes),
            tuple(listeners),
            self.inventory.assumptions(),
            self.gateways,
            self.owners,
            self.faults,
            self.placements,
            self.inventory,
            self.assumed,
        )


def _identity(manifest: Manifest) -> Json:
    return {"kind": manifest.kind, "namespace": manifest.namespace, "name": manifest.name}
