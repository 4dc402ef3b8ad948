"""Finds what affects the hosts of a Gateway, and would not be carried into the stack."""

import dataclasses
import re
from collections.abc import Callable, Iterator, Sequence

from ...controllers.cilium.rules.pools import PINS, selects_gateway
from ...ingress.annotations import CARRIED, OF_TOOLS, Fate, Judgement, Table, look_up
from ...kube import hostnames, kinds
from ...kube.fields import at, items_at, mapping_at, text_at
from ...kube.objects import GATEWAY_GROUP, GATEWAY_NAME_LABEL, Json, Manifest
from ...routing import filters
from ...routing.gateways import Gateway
from ...routing.listeners import Listener
from ...routing.routes import Route
from ...rules.subject import Subject
from .draft import ENVOY_GATEWAY, Draft
from .envoy_gateway import envoy_labels, namespace_of, read_proxy
from .obstacles import Obstacle, lost, unread

_GATEWAY_FIELDS = ("gatewayClassName", "listeners", "allowedListeners", "addresses", "infrastructure")
_LISTENER_FIELDS = ("name", "hostname", "port", "protocol", "allowedRoutes", "tls")
_HARMLESS_ANNOTATIONS = re.compile(
    rf"(cert-manager\.io|external-dns\.(alpha\.)?kubernetes\.io)/.*|alb\.networking\.azure\.io/alb-name(space)?"
    rf"|{OF_TOOLS.pattern}"
)
_TLS_TUNING = re.compile(
    r"(.*/)?(alpn(-protocols)?|m(in|ax)-tls-version|cipher-suites|ecdh-curves|ssl-(protocols|(prefer-server-)?ciphers))"
)
"""These options of a listener choose how a connection is made, and not who may make one."""
_CLASS_CONFIG: Table = (
    (r"service\.(type|loadBalancerClass|loadBalancerSourceRanges)|description", CARRIED),
    (r"service\.(externalTrafficPolicy|ipFamilies|ipFamilyPolicy|trafficDistribution)|telemetry", Judgement(Fate.LOST)),
)
_CLASS_DEFAULTS = {
    "service.loadBalancerSourceRangesPolicy": "Allow",
    "service.externalTrafficPolicy": "Cluster",
    "service.allocateLoadBalancerNodePorts": True,
}


@dataclasses.dataclass(frozen=True)
class Served:
    """A host on one listener, for one namespace."""

    gateway: str
    old: Manifest
    """The Gateway of the input."""
    keeps_policies: bool
    """Whether Envoy Gateway's policies hold for its requests, both now and in the stack."""
    listener: Listener
    host: str
    namespace: str
    route: Route | None = None

    @property
    def name(self) -> str:
        """The name under which it is imported or left out: its host, or its port if it has no host."""
        return f"{self.listener.protocol} port {self.listener.port}" if self.host == hostnames.ANY else self.host


def controller_of(gateway: Gateway, asked: str | None = None) -> str | None:
    """Return a Gateway's `controller` in the stack, or None if it keeps a class that bordure does not know."""
    own = gateway.controller
    return asked or (ENVOY_GATEWAY if own.has_policies else "cilium" if own.follows_exposition else None)


def allowed_ranges(service: Json) -> list[str]:
    """Return the source ranges that a CiliumGatewayClassConfig's Service admits.

    Under any policy but Allow, its ranges are the clients to keep out, so none are returned.
    """
    is_allow_list = service.get("loadBalancerSourceRangesPolicy") in (None, "Allow")
    return items_at(service, "loadBalancerSourceRanges") if is_allow_list else []


def of_gateway(draft: Draft, gateway: Gateway, *, moves: bool) -> Iterator[Obstacle]:
    """Yield the obstacles that hold for all its hosts. `moves` says that the stack puts it in another namespace."""
    manifest = gateway.manifest
    yield from _unknown_fields(manifest, _GATEWAY_FIELDS, "spec")
    read = ("labels", "annotations", *(["parametersRef"] if gateway.controller.has_policies else []))
    yield from _unknown_fields(manifest, read, "spec", "infrastructure")
    if text_at(manifest.spec, "addresses", 0, "type") not in ("", "IPAddress"):
        yield lost("addresses", f"addresses of {manifest}", manifest.place("spec", "addresses"))
    if controller_of(gateway, draft.controller):
        yield from _of_pools(draft.given, manifest)
        yield from _of_leaving_class(draft, gateway)
    if gateway.controller.follows_exposition:
        return
    labels = mapping_at(manifest.spec, "infrastructure", "labels") | {GATEWAY_NAME_LABEL: manifest.name}
    yield from draft.policies.around(manifest.namespace, labels)
    yield from _annotations(manifest) if moves else ()


def _of_leaving_class(draft: Draft, gateway: Gateway) -> Iterator[Obstacle]:
    """Yield what the Gateway would lose with its class, since the stack gives it one of its own."""
    manifest, name = gateway.manifest, gateway.manifest.spec["gatewayClassName"]
    if declared := draft.given.verdicts.inventory.declared(GATEWAY_GROUP, "GatewayClass").get(name):
        yield from draft.policies.on(declared) if not gateway.controller.follows_exposition else ()
    if gateway.controller.has_policies:
        yield from read_proxy(draft, manifest).obstacles
        yield from draft.policies.around(namespace_of(draft), envoy_labels(manifest))
    elif gateway.controller.follows_exposition:
        yield from _of_class(draft, manifest)
    else:
        yield lost(
            f"GatewayClass/{name}", f"the class {name} of {manifest}", manifest.place("spec", "gatewayClassName")
        )
    if gateway.controller.listens_on_nodes and draft.has_policies:
        reason = f"{manifest} listens only on its nodes, which may be private, and would get a load balancer"
        yield Obstacle("hostNetwork", reason, manifest.place())


def of_move(entry: Served) -> Iterator[Obstacle]:
    """Yield an obstacle for each protection in a route that only the Gateway's old controller is known to keep."""
    for rule in entry.route.rules if entry.route else ():
        if entry.route and (rule.clients or (rule.auth_headers and entry.listener.protocol == "HTTP")):
            reason = f"{entry.route} has an allow-list, or a login's headers over plain HTTP, for its own controller"
            yield Obstacle(None, reason, entry.route.place(rule), "Import it without --controller.")


def of_listener(draft: Draft, listener: Listener) -> Iterator[Obstacle]:
    owner = listener.manifest
    for index, body in enumerate(items_at(owner.spec, "listeners")):
        if at(body, "name") == listener.name:
            yield from _unknown_fields(owner, _LISTENER_FIELDS, "spec", "listeners", index)
            tls = ("spec", "listeners", index, "tls")
            yield from _unknown_fields(owner, ("mode", "certificateRefs", "options"), *tls)
            for key in mapping_at(body, "tls", "options"):
                what, place = f"the TLS option {key} of {owner}", owner.place(*tls, "options", key)
                if _TLS_TUNING.fullmatch(key):
                    draft.lose(f"{what} is lost", "See that your clients can do without it.", place, owner.key)
                else:
                    yield lost("tls.options", what, place)
    if owner.kind != "Gateway":
        yield from _annotations(owner)


def of_route(
    draft: Draft, route: Route, gateway: Gateway, is_carried: Callable[[Json], object] = lambda _: False
) -> Iterator[Obstacle]:
    """Yield the obstacles in a route's annotations and filters. `is_carried` judges an extensionRef."""
    if not gateway.controller.follows_exposition and draft.home(route.namespace) != route.namespace:
        yield from _annotations(route.manifest)
    for rule in route.rules:
        for used in rule.filters:
            if used.type == "ExtensionRef" or filters.of_type(used.type).key == used.type:
                target = mapping_at(rule.body, *used.at, "extensionRef")
                name = "/".join(filter(None, (text_at(target, "kind"), text_at(target, "name")))) or used.type
                reason = f"{route} has the filter {name}, whose effect is not known"
                if not is_carried(target):
                    yield Obstacle(name, reason, route.place(rule, *used.at))


def _of_class(draft: Draft, gateway: Manifest) -> Iterator[Obstacle]:
    """Yield an obstacle for each parameter of a Cilium class that the stack's own class would lack."""
    inventory = draft.given.verdicts.inventory
    declared = inventory.declared(GATEWAY_GROUP, "GatewayClass").get(gateway.spec["gatewayClassName"])
    if not declared or not (reference := mapping_at(declared.body, "spec", "parametersRef")):
        return
    key, kind = f"{reference.get('namespace')}/{reference.get('name')}", text_at(reference, "kind")
    config = inventory.declared("cilium.io", kinds.CLASS_CONFIG.kind).get(key)
    if config is None or kind != config.kind:
        reason = f"the parameters of {declared}, {kind} {key}, were not read"
        yield unread(f"{kind}/{key}", reason, declared.place("spec", "parametersRef"))
        return
    service = mapping_at(config.body, "spec", "service")
    written = {name: value for name, value in mapping_at(config.body, "spec").items() if value is not service}
    written |= {f"service.{name}": value for name, value in service.items()}
    if allowed_ranges(service):  # The stack closes the node ports of such a Gateway by itself.
        written.pop("service.allocateLoadBalancerNodePorts", None)
    for name, value in written.items():
        fate, path = look_up(_CLASS_CONFIG, name).fate, ("spec", *name.split("."))
        if value in (None, {}, [], _CLASS_DEFAULTS.get(name)) or fate is Fate.CARRIED:
            continue
        if fate is Fate.LOST:
            draft.lose(f"{name} of {config} is lost", "Set it in the stack.", config.place(*path), config.key)
        else:
            yield lost(path[-1], f"{path[-1]} of {config}", config.place(*path))


def _of_pools(given: Subject, gateway: Manifest) -> Iterator[Obstacle]:
    """Yield an obstacle for each pool that the Gateway does not draw from now.

    A stack has only one pool, so a private Gateway could get another's public address.
    """
    annotations = mapping_at(gateway.spec, "infrastructure", "annotations")
    if at(gateway.spec, "addresses") or any(key in annotations for key in PINS):
        return
    for pool in gateway_pools(given):
        if not selects_gateway(pool, gateway):
            reason = f"{gateway} could get an address of {pool}, from which it does not draw now"
            yield Obstacle(f"{pool.kind}/{pool.key}", reason, pool.place(), "Pin its address in spec.addresses.")


def gateway_pools(given: Subject) -> list[Manifest]:
    """Return the pools from which at least one of Cilium's Gateways draws its address."""
    exposed = given.verdicts.gateways_of(lambda controller: controller.follows_exposition)
    pools = given.of_kind(kinds.POOL)
    return [pool for pool in pools if any(selects_gateway(pool, gateway.manifest) for gateway in exposed)]


def _unknown_fields(holder: Manifest, known: Sequence[str], *path: str | int) -> Iterator[Obstacle]:
    for key, value in mapping_at(holder.body, *path).items():
        if value and key not in known:
            name = f"{path[-1]}.{key}" if isinstance(path[-1], str) else key
            yield lost(name, f"{name} of {holder}", holder.place(*path, key))


def _annotations(holder: Manifest) -> Iterator[Obstacle]:
    """Yield an obstacle for each unknown annotation of an object that the stack replaces or moves.

    Such an annotation may name something in the object's old namespace.
    """
    for key in holder.annotations:
        if not _HARMLESS_ANNOTATIONS.fullmatch(key):
            reason = f"{key} of {holder} may no longer hold, and it may keep someone out"
            yield Obstacle(key, reason, holder.place("metadata", "annotations", key))
