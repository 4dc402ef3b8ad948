"""Plans a Gateway, with its class, ListenerSets, Certificates and the platform's own routes."""

import collections
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ..config.load import Stack
from ..controllers.cilium import install
from ..controllers.cilium.installation import CONTROLLER_NAME
from ..controllers.cilium.settings import TRAFFIC_POLICY
from ..findings import KeyPath, Place
from ..kube import helm_values, hostnames
from ..kube.objects import DNS_TARGET_KEYS, GATEWAY_GROUP, Json, Manifest, Origin
from . import bindings, issuers, metadata, pool, reservations, steps
from .contract import ClientSettings, Contract, TeamListener, secure_ports
from .hosts import OwnedPort
from .listeners import PLAIN_LISTENER, HostListener
from .model import GatewayPlan

_LOG_FORMATS = {"json": "JSON", "text": "Text"}
_LOGIN_HOLDERS = 8


def plan_gateways(
    stack: Stack,
    listeners: Sequence[HostListener],
    ports: Sequence[OwnedPort],
    client: ClientSettings,
    contracts: Mapping[str, Contract],
) -> dict[str, GatewayPlan]:
    plans: dict[str, GatewayPlan] = {}
    made: set[str] = set()
    for name in stack.config.gateways:
        builder = _GatewayBuilder(stack, name, listeners, ports, contracts)
        # Gateways in one namespace share the Certificate of a host that they both serve.
        certificates = [certificate for certificate in builder.certificates() if certificate.key not in made]
        made.update(certificate.key for certificate in certificates)
        shown = [
            entry.host.certificate for entry in listeners if entry.listener.gateway == name and entry.host.certificate
        ]
        plans[name] = GatewayPlan(
            own_class=tuple(builder.own_class()),
            gateway=builder.gateway(client),
            listener_sets=tuple(builder.listener_sets()),
            routes=tuple(builder.routes()),
            certificates=tuple(certificates),
            proof=builder.proof(client),
            logins=builder.logins(client),
            reservations=tuple(builder.reservations()),
            reissue=issuers.plan_reissue(stack, shown, stack.config.gateways[name].namespace),
            needs_dns=any(issuers.uses_http01(stack, used) for used in shown),
        )
    return plans


class _GatewayBuilder:
    def __init__(
        self,
        stack: Stack,
        name: str,
        listeners: Sequence[HostListener],
        ports: Sequence[OwnedPort],
        contracts: Mapping[str, Contract],
    ) -> None:
        self._stack = stack
        self._name = name
        self._settings, self._controller = stack.config.gateways[name], stack.config.controller(name)
        needs_class = self._settings.service.needs_own_class or self._settings.access_log is not None
        self._has_own_class = needs_class and self._controller.follows_exposition
        self._entries = [entry for entry in listeners if entry.listener.gateway == name]
        self._ports = [port for port in ports if port.listener.gateway == name]
        self._team_namespaces = {team: terms.namespaces for team, terms in contracts.items()}
        self._reserved = reservations.plan(name, listeners, contracts)
        self._login_holders = self._choose_login_holders()
        self._platforms_own = {*self._login_holders, *(reserved.listener for reserved in self._reserved)}
        self._place = stack.place("gateways", name)
        self._mark = metadata.stack_mark(stack.name)

    @property
    def _class_name(self) -> str:
        return f"cilium-{self._name}" if self._has_own_class else self._settings.class_name

    def own_class(self) -> Iterator[Manifest]:
        if not self._has_own_class:
            return
        service, namespace = self._settings.service, self._settings.namespace
        settings = metadata.without_empty(
            type=service.type,
            loadBalancerSourceRanges=list(service.source_ranges),
            loadBalancerClass=service.load_balancer_class,
            # The class's default would otherwise win over the Helm value.
            externalTrafficPolicy=helm_values.value_at(self._stack.config.cilium.values, TRAFFIC_POLICY.path),
        )
        if service.source_ranges and install.is_pooled(self._stack.config, self._settings):
            settings["allocateLoadBalancerNodePorts"] = False  # Cilium would let any client in there.
        kind, place = "CiliumGatewayClassConfig", self._stack.place("gateways", self._name, "service")
        key = f"{namespace}/{self._name}"
        logs = (
            {"accessLogs": [{"format": _LOG_FORMATS[self._settings.access_log]}]} if self._settings.access_log else None
        )
        own = metadata.without_empty(service=settings, telemetry=logs)
        yield metadata.make("cilium.io/v2alpha1", kind, key, place, self._mark, spec=own)
        parameters = {"group": "cilium.io", "kind": kind, "namespace": namespace, "name": self._name}
        spec = {"controllerName": CONTROLLER_NAME, "parametersRef": parameters}
        yield metadata.make(metadata.GATEWAY_API, "GatewayClass", self._class_name, place, self._mark, spec=spec)

    def gateway(self, client: ClientSettings) -> Manifest:
        settings = self._settings
        direct = [entry for entry in self._entries if not entry.listener.listener_set]
        plain = [] if settings.http == "closed" else [self._plain_listener()]
        spec = metadata.without_empty(
            gatewayClassName=self._class_name,
            addresses=[{"type": "IPAddress", "value": settings.pin}] if settings.pin else None,
            infrastructure=metadata.without_empty(
                labels=settings.service.labels | pool.gateway_labels(self._stack),
                annotations=settings.service.annotations,
            ),
            allowedListeners={"namespaces": {"from": "Same"}} if len(direct) < len(self._entries) else None,
            listeners=[*plain, *map(self._listener, direct), *map(self._port_listener, self._ports)],
        )
        # The Gateway's status may list nodes that do not listen, or only their private addresses.
        target = ",".join(client.frontends[self._name].addresses)
        return metadata.make(
            metadata.GATEWAY_API,
            "Gateway",
            f"{settings.namespace}/{self._name}",
            self._origin(
                [
                    *(self._place for _ in plain),
                    *(entry.host.place for entry in direct),
                    *(port.place for port in self._ports),
                ],
                spec,
            ),
            settings.labels | self._mark,
            annotations=(dict.fromkeys(DNS_TARGET_KEYS, target) if target else {}) | settings.annotations,
            spec=spec,
        )

    def listener_sets(self) -> Iterator[Manifest]:
        sets: dict[str, list[HostListener]] = collections.defaultdict(list)
        for entry in self._entries:
            if entry.listener.listener_set:
                sets[entry.listener.listener_set].append(entry)
        for name, entries in sorted(sets.items()):
            spec = {
                "parentRef": {"group": GATEWAY_GROUP, "kind": "Gateway", "name": self._name},
                "listeners": [self._listener(entry) for entry in entries],
            }
            key, origin = (
                f"{self._settings.namespace}/{name}",
                self._origin([member.host.place for member in entries], spec),
            )
            yield metadata.make(metadata.GATEWAY_API, "ListenerSet", key, origin, self._mark, spec=spec)

    def certificates(self) -> Iterator[Manifest]:
        used = dict.fromkeys(entry.host.certificate for entry in self._entries)
        for certificate in used:
            if certificate and certificate.issuer:
                yield issuers.plan_certificate(self._stack, certificate, self._settings.namespace)

    def routes(self) -> Iterator[Manifest]:
        if self._settings.http == "redirect":
            yield self._redirect(self._settings.ports.https)
            for host, port in secure_ports(entry.listener for entry in self._entries).items():
                if port != self._settings.ports.https and not self._serves_http(host):
                    yield self._redirect(port, host)

    def reservations(self) -> Iterator[Manifest]:
        ports = secure_ports(entry.listener for entry in self._entries) if self._settings.http == "redirect" else {}
        for reserved in self._reserved:
            is_plain_only = reserved.listener.protocol == "HTTP" and reserved.access is None
            port = ports.get(reserved.host) if is_plain_only else None
            yield reserved.route([self._redirect_rule(port)] if port else [], self._mark)

    def logins(self, client: ClientSettings) -> steps.KeepLogins | None:
        if not self._login_holders:
            return None
        wanted = (reserved.access.login for reserved in self._reserved if reserved.access)
        logins = tuple(dict.fromkeys(filter(None, wanted)))
        homes = {login.namespace for login in logins}
        return steps.KeepLogins(
            listeners=self._login_holders,
            logins=logins,
            namespaces=tuple(sorted(homes.intersection(itertools.chain(*self._team_namespaces.values())))),
            least_seconds=bindings.longest_drain(self._stack),
            client=client.of(self._login_holders),
        )

    def _choose_login_holders(self) -> tuple[TeamListener, ...]:
        """Return the listeners for the logins' holder routes: the plain one, or else several, as any host may go."""
        if self._stack.config.gateway_api.channel != "experimental" or not self._controller.has_logins:
            return ()
        if self._settings.http != "closed":
            where = {"gateway": self._name, "namespace": self._settings.namespace, "port": self._settings.ports.http}
            return (TeamListener(name=PLAIN_LISTENER, host=hostnames.ANY, protocol="HTTP", **where),)
        terminated = [entry.listener for entry in self._entries if entry.listener.protocol != "TLS"]
        # On a first run the ListenerSets come last, after the routes that wait for these logins.
        direct = [listener for listener in terminated if not listener.listener_set]
        return tuple((direct or terminated)[:_LOGIN_HOLDERS])

    def proof(self, client: ClientSettings) -> steps.ProveGateway:
        listeners = tuple(entry.listener for entry in self._entries)
        frontends = {self._name: client.frontends[self._name]}
        return steps.ProveGateway(
            gateway=self._name,
            listeners=listeners,
            http=self._settings.http,
            redirect_status=self._settings.redirect_status,
            http_port=None if self._http_port_is_anothers() else self._settings.ports.http,
            bgp=bool((pooled := self._stack.config.exposition.pool) and pooled.bgp),
            https_port=self._settings.ports.https,
            client=client.of(listeners).model_copy(update={"frontends": frontends}),
        )

    def _http_port_is_anothers(self) -> bool:
        config = self._stack.config
        if self._settings.http == "closed" and any(
            entry.listener.port == self._settings.ports.http for entry in self._entries
        ):
            return True
        if self._settings.http != "closed" or self._controller.has_own_service:
            return False
        others = (gateway for gateway in config.gateways.values() if gateway.http != "closed")
        return any(other.ports.http == self._settings.ports.http for other in others)

    def _origin(self, listener_places: Sequence[Place], spec: Json) -> Origin:
        ports = [listener["port"] for listener in spec.get("listeners", ())]

        def locate(path: KeyPath) -> Place:
            if tuple(path[:2]) == ("spec", "listeners") and len(path) > 2:
                place = listener_places[int(path[2])]
                is_own = ports[int(path[2])] not in (self._settings.ports.http, self._settings.ports.https)
                if tuple(path[3:]) != ("port",) or is_own:
                    return place
                return self._stack.place("gateways", self._name, "ports", "http" if place is self._place else "https")
            return self._stack.place("gateways", self._name, "address") if "addresses" in path else self._place

        return locate

    def _plain_listener(self) -> Json:
        admitted = {self._settings.namespace, *self._challenge_namespaces(self._entries)}
        listener = {"name": PLAIN_LISTENER, "protocol": "HTTP", "port": self._settings.ports.http}
        return listener | _allowed_routes(admitted)

    def _listener(self, entry: HostListener) -> Json:
        listener, certificate = entry.listener, entry.host.certificate
        admitted = set(self._team_namespaces[entry.host.team])
        if listener in self._platforms_own:
            admitted.add(listener.namespace)
        made: Json = {"name": listener.name, "hostname": listener.host}
        made |= {"protocol": listener.protocol, "port": listener.port}
        if listener.protocol == "HTTP":
            admitted.update(self._challenge_namespaces([entry]))
        elif certificate:
            made["tls"] = {"mode": "Terminate", "certificateRefs": [{"kind": "Secret", "name": certificate.secret}]}
        else:
            made["tls"] = {"mode": "Passthrough"}
        return made | _allowed_routes(admitted)

    def _challenge_namespaces(self, entries: Iterable[HostListener]) -> Iterator[str]:
        """Yield where HTTP-01 challenges make their routes: in the namespace of each Gateway of the host."""
        for entry in entries:
            if issuers.uses_http01(self._stack, entry.host.certificate):
                yield from (self._stack.config.gateways[name].namespace for name in entry.host.gateways)

    def _serves_http(self, host: str) -> bool:
        plain = (entry.listener for entry in self._entries if entry.listener.protocol == "HTTP")
        return any(listener.host == host for listener in plain)

    def _port_listener(self, port: OwnedPort) -> Json:
        made = {"name": port.listener.name, "protocol": port.listener.protocol, "port": port.listener.port}
        return made | _allowed_routes(set(self._team_namespaces[port.team]))

    def _redirect_rule(self, port: int) -> Json:
        redirect = metadata.without_empty(
            scheme="https", port=None if port == 443 else port, statusCode=self._settings.redirect_status
        )
        return {"filters": [{"type": "RequestRedirect", "requestRedirect": redirect}]}

    def _redirect(self, port: int, host: str | None = None) -> Manifest:
        parent = {"group": GATEWAY_GROUP, "kind": "Gateway", "name": self._name, "sectionName": PLAIN_LISTENER}
        key = f"{self._settings.namespace}/{self._name}-redirect"
        spec: Json = {"parentRefs": [parent], "rules": [self._redirect_rule(port)]}
        if host:
            key, spec = f"{key}.{hostnames.as_object_name(host)}", spec | {"hostnames": [host]}
        return metadata.make(metadata.GATEWAY_API, "HTTPRoute", key, self._place, self._mark, spec=spec)


def _allowed_routes(namespaces: set[str]) -> Json:
    return {"allowedRoutes": {"namespaces": {"from": "Selector", "selector": metadata.namespace_selector(namespaces)}}}
