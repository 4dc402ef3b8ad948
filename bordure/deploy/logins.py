"""Keeps each login's filter in Envoy, from before its first route until the Gateway goes, and proves hosts closed.

A connection keeps the filters that it began with, and takes the newest routes. Cilium puts every login's filter on
every connection, and each route switches off those that it does not use. So an older connection goes past a new login,
and it gets a removed one on every host. No wait cures the second, since it starts when the filter leaves.
"""

import secrets
from collections.abc import Iterable, Iterator

from ..cluster import lookup
from ..cluster.api import ApiClient
from ..cluster.snapshot import Snapshot
from ..cluster.waiting import pause, require_none, say, wait_for
from ..controllers.cilium import installation
from ..controllers.cilium.settings import drain_seconds
from ..controllers.envoy_gateway.plan.admission import security_checks
from ..findings import Code, Finding, FindingsError, Place, error, some_of
from ..health import route_status
from ..kube import hostnames, kinds
from ..kube.cel import named, refusal
from ..kube.fields import items_at
from ..kube.objects import Json, Manifest
from ..plan import bindings, metadata, policy, policy_access, probes
from ..plan.contract import Contract, Login
from ..plan.steps import GatedRoute, KeepLogins, ProveApp, ProveClosed, ServedHost, StepOptions
from ..routing import gate_rule, logins
from ..routing.routes import Route, read_route
from ..validation import policies
from . import helper_routes, twins
from .app_gate import AppGate

_DRAINED = "bordure/drained"
"""The annotation that marks a holder route once every open connection has its filter."""
_LISTENER_LAG_SECONDS = 2
"""An extra wait, since Envoy may load a route before the listener that came with it."""


def keep(cluster: ApiClient, options: StepOptions, step: KeepLogins) -> None:
    gateway, namespace = step.listeners[0].gateway, step.listeners[0].namespace
    routes = [read_route(route) for route in cluster.list(kinds.HTTP_ROUTE)]
    held = {route.manifest.name: route.manifest for route in routes if _is_holder(route, step)}
    for login in step.logins:
        _require_twin(cluster, step, login, routes)
    declared = [login.filter["externalAuth"] for login in step.logins]
    holders: dict[str, GatedRoute] = {}
    for settings in (*declared, *_loaded(routes, step)):
        name = f"{gateway}.login-{metadata.digest(settings)}"
        holders[name] = _holder(f"{namespace}/{name}", settings, step, held.get(name))
        service = settings["backendRef"]
        own_name = service["name"].removesuffix(logins.TWIN_SUFFIX)
        cluster.apply(bindings.grant(namespace, gateway, f"{service['namespace']}/{own_name}"))
        cluster.apply(holders[name].manifest)
    wanted = (f"{gateway}.login-{metadata.digest(settings)}" for settings in declared)
    if new := [holders[name] for name in wanted if name not in held or _DRAINED not in held[name].annotations]:
        _await_drain(cluster, options, step, new)


def is_stale(cluster: ApiClient, step: KeepLogins) -> bool:
    """Tell whether something that the step has made is gone, or a twin differs from its auth Service."""
    gateway, namespace = step.listeners[0].gateway, step.listeners[0].namespace
    for login in step.logins:
        name = f"{gateway}.login-{metadata.digest(login.filter['externalAuth'])}"
        grant = bindings.grant(namespace, gateway, f"{login.namespace}/{login.service}")
        holder = cluster.get(kinds.HTTP_ROUTE, name, namespace)
        is_there = holder and cluster.get(grant.api_kind, grant.name, grant.namespace)
        if not (is_there and twins.is_current(cluster, login)):
            return True
    return False


def _is_holder(route: Route, step: KeepLogins) -> bool:
    first = step.listeners[0]
    return route.namespace == first.namespace and route.manifest.labels.get(logins.LABEL) == first.gateway


def _require_twin(cluster: ApiClient, step: KeepLogins, login: Login, routes: list[Route]) -> None:
    """Make the login's twin Service. Refuse if a route names it while missing: that would serve with no filter."""
    if not cluster.get(kinds.SERVICE, login.twin, login.namespace):
        users = [route for route in routes if _names_twin(route, login)]
        if exposed := [str(route) for route in users if logins.LABEL not in route.manifest.labels]:
            message = (
                f"the Service {login.namespace}/{login.twin} was deleted. If it came back now, open connections "
                f"would go past the login of {some_of(exposed, 10)}"
            )
            fix = "Those routes answer 500 now. Delete them, and run `pulumi up`. Then let teams apply theirs again."
            raise FindingsError(error(Code.ACCESS_IMPOSSIBLE, message, fix))
        for holder in users:
            cluster.patch(holder.manifest, {"metadata": {"annotations": {_DRAINED: None}}})
            holder.manifest.annotations.pop(_DRAINED, None)
        if login.namespace in step.namespaces and not cluster.get(kinds.NAMESPACE, login.namespace):
            cluster.apply(metadata.namespace(login.namespace, Place(), {}))
    twins.make(cluster, login)


def _names_twin(route: Route, login: Login) -> bool:
    named = (settings["backendRef"] for settings in _logins_of(route))
    return any((service["namespace"], service["name"]) == (login.namespace, login.twin) for service in named)


def _logins_of(route: Route) -> Iterator[Json]:
    """Yield the settings of the route's ExternalAuth filters, without the API server's defaults in a reference."""
    for rule in route.rules:
        if rule.auth:
            settings = rule.settings("ExternalAuth")
            service = {"name": settings["backendRef"]["name"], "namespace": rule.auth.namespace, "port": rule.auth.port}
            yield settings | {"backendRef": service}


def _loaded(routes: list[Route], step: KeepLogins) -> Iterator[Json]:
    """Yield the filters that the Gateway has now. Only resolved ones count, so a holder opens no further Service."""
    first = step.listeners[0]
    for route in routes:
        parents = {(parent.namespace, parent.name.partition(".")[0]) for parent in route.parents}
        is_attached = (first.namespace, first.gateway) in parents and route.manifest.status.get("parents")
        if _is_holder(route, step) or (is_attached and not any(route_status.unresolved(route))):
            yield from _logins_of(route)


def _holder(key: str, settings: Json, step: KeepLogins, live: Manifest | None) -> GatedRoute:
    """Return a route with that filter and no backend, at a path that nobody can guess."""
    path = {"type": "Exact", "value": gate_rule.http_path(secrets.token_hex(6))}
    matches = live.spec["rules"][0]["matches"] if live else [{"path": path}]
    spec = metadata.without_empty(
        parentRefs=[listener.parent_ref() for listener in step.listeners],
        hostnames=sorted({listener.host for listener in step.listeners} - {hostnames.ANY}),
        rules=[{"matches": matches, "filters": [{"type": "ExternalAuth", "externalAuth": settings}]}],
    )
    route = metadata.make(*kinds.HTTP_ROUTE, key, Place(), {logins.LABEL: step.listeners[0].gateway}, spec=spec)
    hosts = tuple(ServedHost(listener=listener, host=listener.host) for listener in step.listeners)
    return GatedRoute(body=probes.gated(route, hosts)[0].body, hosts=hosts)


def _await_drain(cluster: ApiClient, options: StepOptions, step: KeepLogins, holders: list[GatedRoute]) -> None:
    namespaces = (step.listeners[0].namespace,)
    app = ProveApp(name="logins", team="", namespaces=namespaces, routes=tuple(holders), client=step.client)
    gate = AppGate(cluster, options, app)
    gate.await_revisions(holders, gate.revisions_of(holders), options.timeout)
    seconds = max(step.least_seconds, _drain_seconds(cluster, step.client.cilium_namespace))
    say(f"waiting: Envoy takes {seconds} s to close the connections that would go past the new login")
    pause(seconds + _LISTENER_LAG_SECONDS)
    for holder in holders:
        cluster.patch(holder.manifest, {"metadata": {"annotations": {_DRAINED: "true"}}})


def _drain_seconds(cluster: ApiClient, namespace: str) -> int:
    """Return Envoy's drain time. It is read from the running pods, which may be older than their DaemonSet."""
    pods = cluster.list(kinds.POD, namespace, labels=f"k8s-app={installation.ENVOY}")
    arguments = (items_at(installation.main_container(pod), "args") for pod in pods)
    return max(map(drain_seconds, arguments), default=drain_seconds(()))


def prove_closed(cluster: ApiClient, options: StepOptions, step: ProveClosed) -> None:
    """Prove that a team's protected hosts are closed. Admission judges only writes, so an older route may open one."""
    used = [
        login for login in dict.fromkeys(access.login for access in step.contract.access_in_routes.values()) if login
    ]

    def attempt() -> None:
        for login in used:
            twins.follow(cluster, login.namespace, login.service)
        require_none([*_open_routes(Snapshot(cluster), step), *(twins.obstacle(cluster, login) for login in used)])

    wait_for(attempt, options.timeout)


def refused_policies(contract: Contract, live: Iterable[Manifest]) -> Iterator[tuple[Manifest, str]]:
    """Yield each of a team's policies that could open one of its hosts, with the words in which admission says so."""
    spec = {"validations": [refusal(*check) for check in security_checks(contract)]}
    for found in live:
        if denial := next(policies.denials(spec, found, found.body, {"metadata": {"name": found.namespace}}), None):
            yield found, denial


def _open_routes(snapshot: Snapshot, step: ProveClosed) -> Iterator[Finding]:
    contract = lookup.with_selected(snapshot.cluster, step.contract)
    gateways = {(listener.namespace, listener.gateway) for listener in contract.listeners}
    variables, _ = policy.route_checks(contract, gateways)
    spec = {
        "variables": named(variables),
        "validations": [{"expression": test, "message": message} for test, message in policy_access.checks(contract)],
    }
    for namespace in contract.namespaces:
        for older, reason in refused_policies(contract, snapshot.policies(namespace)):
            message = f"{older} of the team {contract.team} is older than its hosts' protection, and could replace it"
            yield error(Code.PROTECTION_BYPASSED, message, f"Have the team change it. {reason}", subject=older)
        for route in snapshot.routes(namespace):
            if step.labels.items() <= route.labels.items() or helper_routes.LABEL in route.labels:
                continue
            if denial := next(policies.denials(spec, route, route.body, {"metadata": {"name": namespace}}), None):
                message = f"{route} of the team {contract.team} is older than its host's protection, and lacks it"
                fix = f"Have the team apply it anew, or delete it. Then run `pulumi up`. {denial}"
                yield error(Code.PROTECTION_BYPASSED, message, fix, subject=route)
