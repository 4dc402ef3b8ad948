"""Plans a Gateway, with its class, ListenerSets, Certificates and the platform's own routes."""

import collections
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ..config.load import Stack
from ..config.teams import PLATFORM_VALUE
from ..controllers.cilium import install
from ..controllers.cilium.installation import CONTROLLER_NAME
from ..controllers.cilium.settings import TRAFFIC_POLICY
from ..controllers.envoy_gateway.plan import gateway as envoy_gateway
from ..controllers.envoy_gateway.plan.access import for_listener
from ..findings import KeyPath, Place
from ..kube import helm_values, hostnames, kinds
from ..kube.objects import DNS_TARGET_KEYS, GATEWAY_GROUP, Json, Manifest, Origin
from . import bindings, issuers, metadata, pool, reservations, steps
from .contract import ClientSettings, Contract, TeamListener, secure_ports
from .hosts import OwnedPort
from .listeners import PLAIN_LISTENER, HostListener, plain_listener
from .model import GatewayPlan
from .passthrough_port import with_placeholder
from .policy_gateway import gateway_policies
from .routes import MOST_HOSTNAMES

_LOG_FORMATS = {"json": "JSON", "text": "Text"}
_LOGIN_HOLDERS = 8


def plan_gateways(
    stack: Stack,
    listeners: Sequence[HostListener],
    ports: Sequence[OwnedPort],
    client: ClientSettings,
    contracts: Mapping[str, Contract],
) -> dict[str, GatewayPlan]:
    certified: set[str] = set()  # Gateways in one namespace share the Certificate of a host that they both serve.
    builders = {name: _GatewayBuilder(stack, name, listeners, ports, contracts) for name in stack.config.gateways}
    return {name: with_placeholder(stack, builder.plan(client, certified)) for name, builder in builders.items()}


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
        self._class_name = f"cilium-{name}" if self._has_own_class else self._settings.class_name
        if self._controller.has_policies:
            self._class_name = envoy_gateway.class_name(name)
        self._contracts = contracts
        self._entries = [entry for entry in listeners if entry.listener.gateway == name]
        self._gateways_of: dict[str, tuple[str, ...]] = collections.defaultdict(tuple)
        for host, gateway in dict.fromkeys((entry.host.name, entry.listener.gateway) for entry in listeners):
            self._gateways_of[host] += (gateway,)
        self._listeners = tuple(entry.listener for entry in self._entries)
        self._redirect_ports = secure_ports(self._listeners) if self._settings.http == "redirect" else {}
        self._ports = [port for port in ports if port.listener.gateway == name]
        self._team_namespaces = {team: terms.namespaces for team, terms in contracts.items()}
        self._reserved = reservations.plan(name, listeners, contracts)
        self._login_holders = self._choose_login_holders()
        self._place = stack.place("gateways", name)
        self._mark = metadata.stack_mark(stack.name)

    def plan(self, client: ClientSettings, certified: set[str]) -> GatewayPlan:
        """Return the plan. `certified` holds the keys of the Certificates planned so far, and gets the new ones."""
        stack, namespace = self._stack, self._settings.namespace
        shown = dict.fromkeys(entry.host.certificate for entry in self._entries if entry.host.certificate)
        issued = (issuers.plan_certificate(stack, used, namespace) for used in shown if used.issuer)
        certificates = tuple(certificate for certificate in issued if certificate.key not in certified)
        certified.update(certificate.key for certificate in certificates)
        gateway, listener_sets = self._gateway(client), tuple(self._listener_sets())
        return GatewayPlan(
            own_class=self._own_class(),
            gateway=gateway,
            listener_sets=listener_sets,
            guards=tuple(self._guards([gateway, *listener_sets])) if self._controller.has_policies else (),
            routes=tuple(self._redirects()) if self._settings.http == "redirect" else (),
            certificates=certificates,
            proof=self._proof(client),
            logins=self._logins(client) if self._login_holders else None,
            reservations=tuple(self._reservations()),
            reissue=issuers.plan_reissue(stack, shown, namespace),
            needs_dns=any(issuers.uses_http01(stack, used) for used in shown),
            policies=tuple(gateway_policies(stack, self._name, self._entries, self._team_namespaces)),
            dns=self._dns(client),
        )

    def _guards(self, holders: Sequence[Manifest]) -> Iterator[Manifest]:
        yield from envoy_gateway.defaults(self._stack, holders)
        for entry in self._entries:
            yield from for_listener(self._stack, entry.listener, self._contracts[entry.host.team], entry.host.place)

    def _own_class(self) -> tuple[Manifest, ...]:
        if self._controller.has_policies:
            return envoy_gateway.own_class(self._stack, self._name)
        if not self._has_own_class:
            return ()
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
        place, log_format = self._stack.place("gateways", self._name, "service"), self._settings.access_log
        logs = {"accessLogs": [{"format": _LOG_FORMATS[log_format]}]} if log_format else None
        own = metadata.without_empty(service=settings, telemetry=logs)
        config = metadata.make(*kinds.CLASS_CONFIG, f"{namespace}/{self._name}", place, self._mark, spec=own)
        parameters = {"group": config.group, "kind": config.kind, "namespace": namespace, "name": self._name}
        spec = {"controllerName": CONTROLLER_NAME, "parametersRef": parameters}
        return config, metadata.make(*kinds.GATEWAY_CLASS, self._class_name, place, self._mark, spec=spec)

    def _gateway(self, client: ClientSettings) -> Manifest:
        settings = self._settings
        direct = [entry for entry in self._entries if not entry.listener.listener_set]
        placed = [] if settings.http == "closed" else [(self._plain_listener(), self._place)]
        placed += [(self._listener(entry), entry.host.place) for entry in direct]
        placed += [(self._port_listener(port), port.place) for port in self._ports]
        of_service = {
            "addresses": [{"type": "IPAddress", "value": settings.pin}] if settings.pin else None,
            "infrastructure": metadata.without_empty(
                labels=settings.service.labels | pool.gateway_labels(self._stack),
                annotations=settings.service.annotations,
            ),
        }
        spec = metadata.without_empty(
            gatewayClassName=self._class_name,
            **({} if self._controller.has_policies else of_service),  # There the class says all of the Service.
            allowedListeners={"namespaces": {"from": "Same"}} if len(direct) < len(self._entries) else None,
            listeners=[listener for listener, _ in placed],
        )
        # The Gateway's status may list nodes that do not listen, or only their private addresses.
        target = ",".join(client.frontends[self._name].addresses)
        annotations = (dict.fromkeys(DNS_TARGET_KEYS, target) if target else {}) | settings.annotations
        key, labels = f"{settings.namespace}/{self._name}", settings.labels | self._mark
        return metadata.make(*kinds.GATEWAY, key, self._origin(placed), labels, annotations=annotations, spec=spec)

    def _listener_sets(self) -> Iterator[Manifest]:
        sets: dict[str, list[tuple[Json, Place]]] = collections.defaultdict(list)
        for entry in self._entries:
            if entry.listener.listener_set:
                sets[entry.listener.listener_set].append((self._listener(entry), entry.host.place))
        parent = {"group": GATEWAY_GROUP, "kind": "Gateway", "name": self._name}
        for name, placed in sorted(sets.items()):
            key = f"{self._settings.namespace}/{name}"
            spec = {"parentRef": parent, "listeners": [listener for listener, _ in placed]}
            yield metadata.make(*kinds.LISTENER_SET, key, self._origin(placed), self._mark, spec=spec)

    def _redirects(self) -> Iterator[Manifest]:
        key, usual = f"{self._settings.namespace}/{self._name}-redirect", self._settings.ports.https
        parent = {"group": GATEWAY_GROUP, "kind": "Gateway", "name": self._name, "sectionName": PLAIN_LISTENER}
        spec: Json = {"parentRefs": [parent], "rules": [self._redirect_rule(usual)]}
        yield metadata.make(*kinds.HTTP_ROUTE, key, self._place, self._mark, spec=spec)
        served_plain = {listener.host for listener in self._listeners if listener.protocol == "HTTP"}
        # A challenge's route hides every less specific hostname, so its name needs the redirect as well.
        challenged = {
            name: hostnames.most_specific(self._redirect_ports, name) or usual
            for name in self._challenged_names()
            if not hostnames.governing(served_plain, name)
        }
        for host, port in (self._redirect_ports | challenged).items():
            if port != usual and host not in served_plain:
                own_key = f"{key}.{hostnames.as_object_name(host)}"
                own_spec = spec | {"rules": [self._redirect_rule(port)], "hostnames": [host]}
                yield metadata.make(*kinds.HTTP_ROUTE, own_key, self._place, self._mark, spec=own_spec)
        alike = [name for name, port in challenged.items() if port == usual]
        for number, start in enumerate(range(0, len(alike), MOST_HOSTNAMES), 1):
            shared_spec = spec | {"hostnames": alike[start : start + MOST_HOSTNAMES]}
            yield metadata.make(*kinds.HTTP_ROUTE, f"{key}-{number}", self._place, self._mark, spec=shared_spec)

    def _challenged_names(self) -> list[str]:
        """Return the names whose HTTP-01 challenges can come through this Gateway, be they hosts or not."""
        names: set[str] = set()
        for certificate in (entry.host.certificate for entry in self._entries):
            if certificate and issuers.uses_http01(self._stack, certificate):
                names.update(name for name in certificate.names if not hostnames.is_wildcard(name))
        return [] if self._controller.rivals_span_protocols else sorted(names)

    def _reservations(self) -> Iterator[Manifest]:
        for reserved in self._reserved:
            is_plain_only = reserved.listener.protocol == "HTTP" and reserved.access is None
            port = self._redirect_ports.get(reserved.host) if is_plain_only else None
            yield reserved.route([self._redirect_rule(port)] if port else [], self._mark)

    def _logins(self, client: ClientSettings) -> steps.KeepLogins:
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
            return (plain_listener(self._stack, self._name),)
        terminated = [listener for listener in self._listeners if listener.protocol != "TLS"]
        # On a first run the ListenerSets come last, after the routes that wait for these logins.
        direct = [listener for listener in terminated if not listener.listener_set]
        return tuple((direct or terminated)[:_LOGIN_HOLDERS])

    def _proof(self, client: ClientSettings) -> steps.ProveGateway:
        frontends = {self._name: client.frontends[self._name]}
        return steps.ProveGateway(
            gateway=self._name,
            listeners=self._listeners,
            http=self._settings.http,
            redirect_status=self._settings.redirect_status,
            http_port=None if self._http_port_is_anothers() else self._settings.ports.http,
            closed=tuple(it.listener.name for it in self._reserved if it.access and it.listener.has_policies),
            bgp=bool((pooled := self._stack.config.exposition.pool) and pooled.bgp),
            https_port=self._settings.ports.https,
            client=client.of(self._listeners).model_copy(update={"frontends": frontends}),
        )

    def _dns(self, client: ClientSettings) -> steps.ProveDns | None:
        settings = self._stack.config.gate.dns
        if not (settings and self._entries):
            return None
        hosts = {entry.host.name: self._gateways_of[entry.host.name] for entry in self._entries}
        frontends = {name: client.frontends[name] for names in hosts.values() for name in names}
        return steps.ProveDns(hosts=hosts, resolver=settings.resolver, client=ClientSettings(frontends=frontends))

    def _http_port_is_anothers(self) -> bool:
        port = self._settings.ports.http
        if self._settings.http != "closed":
            return False
        is_a_hosts = any(listener.port == port for listener in self._listeners)
        open_ports = [other.ports.http for other in self._stack.config.gateways.values() if other.http != "closed"]
        return is_a_hosts or (port in open_ports and not self._controller.has_own_service)

    def _origin(self, placed: Sequence[tuple[Json, Place]]) -> Origin:
        def locate(path: KeyPath) -> Place:
            if tuple(path[:2]) == ("spec", "listeners") and len(path) > 2:
                listener, place = placed[int(path[2])]
                is_own = listener["port"] not in (self._settings.ports.http, self._settings.ports.https)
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
        if listener.protocol != "TLS":  # For reservations, logins, and the bridge of a host that changes its team.
            admitted.add(listener.namespace)
        made: Json = {"name": listener.name, "hostname": listener.host}
        made |= {"protocol": listener.protocol, "port": listener.port}
        if listener.protocol == "HTTP":
            admitted.update(self._challenge_namespaces([entry]))
        elif certificate:
            made["tls"] = {"mode": "Terminate", "certificateRefs": [{"kind": "Secret", "name": certificate.secret}]}
        else:
            made["tls"] = {"mode": "Passthrough"}
        label = self._contracts[entry.host.team].namespace_selector if listener.protocol != "TLS" else {}
        return made | _allowed_routes(admitted, label)

    def _challenge_namespaces(self, entries: Iterable[HostListener]) -> Iterator[str]:
        """Yield where HTTP-01 challenges make their routes: in the namespace of each Gateway of the host."""
        for entry in entries:
            if issuers.uses_http01(self._stack, entry.host.certificate):
                yield from (self._stack.config.gateways[name].namespace for name in entry.host.gateways)

    def _port_listener(self, port: OwnedPort) -> Json:
        made = {"name": port.listener.name, "protocol": port.listener.protocol, "port": port.listener.port}
        return made | _allowed_routes(set(self._team_namespaces[port.team]))

    def _redirect_rule(self, port: int) -> Json:
        redirect = metadata.without_empty(
            scheme="https", port=None if port == 443 else port, statusCode=self._settings.redirect_status
        )
        return {"filters": [{"type": "RequestRedirect", "requestRedirect": redirect}]}


def _allowed_routes(namespaces: set[str], label: Mapping[str, str] | None = None) -> Json:
    """Admit these namespaces. A team's `label` takes their place, since a selector cannot say "or"."""
    selector = metadata.namespace_selector(namespaces)
    for key, value in (label or {}).items():
        selector = {"matchExpressions": [{"key": key, "operator": "In", "values": [PLATFORM_VALUE, value]}]}
    return {"allowedRoutes": {"namespaces": {"from": "Selector", "selector": selector}}}
