"""Plans one app against its team's contract. The same code serves the platform's stack and a team's own."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ..config.apps import AppConfig, RespondConfig
from ..config.rollout import RolloutConfig
from ..controllers.envoy_gateway.installation import OF_ROUTING
from ..controllers.envoy_gateway.plan import apps as by_policies
from ..controllers.envoy_gateway.plan.access import security_policy
from ..findings import Code, Finding, FindingsError, Place, error, has_errors, warning
from ..kube import durations, hostnames, kinds
from ..kube.fields import Malformed
from ..kube.helm_values import value_at
from ..kube.objects import GATEWAY_GROUP, Manifest, without_nulls
from ..kube.route_kinds import HTTP_KINDS
from ..routing.routes import read_route
from ..sources.manifests import read_manifests
from . import access, backend_tls, bindings, metadata, probes, routes, steps
from .contract import ClientSettings, Contract, Frontend, HostAccess, TeamListener
from .model import AppPlan, NodePortPlan
from .routes import Locate


@dataclasses.dataclass(frozen=True)
class AppContext:
    """The team and the stack within which an app is planned."""

    contract: Contract
    folder: Path
    """The folder that the paths of the app's manifests are relative to."""
    labels: dict[str, str]
    client: ClientSettings | None = None
    """How clients reach the Gateways, or None in a team's own program."""
    nodes: tuple[str, ...] = ()
    has_gateway: bool = True
    binds_hosts: bool = False
    """True if the app's `access` goes into the team's contract, as it does in the platform's stack."""


def plan_app(name: str, app: AppConfig, setting: AppContext, locate: Locate) -> tuple[AppPlan, list[Finding]]:
    contract = setting.contract
    namespace = app.namespace or contract.namespaces[0]
    if contract.namespace_selector and not setting.binds_hosts:  # Only the cluster knows which namespaces it takes.
        setting = dataclasses.replace(setting, contract=(contract := contract.including([namespace])))
    if namespace not in contract.namespaces:
        return AppPlan(name, app.team), [_foreign_namespace(contract, namespace, locate("namespace"), None)]
    given, findings = _read_manifests(app, namespace, setting, locate)
    support = tuple(manifest for manifest in given if not manifest.is_route)
    planned = [manifest for manifest in given if manifest.is_route]
    node_port = _node_port(name, namespace, app, setting, locate, findings) if app.node_port else None
    if not setting.has_gateway:
        left_out = [*([f"{namespace}/{name}"] if app.hosts or app.port else []), *(route.key for route in planned)]
        findings += (_left_out(key, locate()) for key in left_out)
        proof = _proof(name, app, (), support, setting, HostAccess())
        return AppPlan(name, app.team, support, proof=proof, node_port=node_port), findings

    key = f"{namespace}/{name}"
    for_tls = list(backend_tls.plan(key, app, contract, setting.folder, locate, setting.labels))
    support += tuple(result for result in for_tls if isinstance(result, Manifest))
    findings += (result for result in for_tls if isinstance(result, Finding))
    own, in_access = HostAccess(), functools.partial(locate, "access")
    try:
        own = bindings.read(app.access, namespace, setting.folder, in_access) if app.access else own
        responses = by_policies.responses(key, app, setting.folder, locate, setting.labels)
        support += tuple({made.key: made for made in responses.values()}.values())
        planned = [*_short_routes(key, app, responses, setting, locate, findings), *planned]
        planned = _all_completed(planned, app, own, setting, locate)
    except FindingsError as refusal:  # There are no routes if one cannot be made as the app asks.
        planned = []
        findings += refusal.findings
    hosts = [probes.located(route, contract.listeners, contract.foreign_hosts).hosts for route in planned]
    if unserved := list(_unserved_keys(app, planned, hosts, contract, locate)):
        findings += unserved
        planned, hosts = [], []
    support += tuple(by_policies.traffic_policies(name, app, planned, locate(), setting.labels))
    if app.rollout and not has_errors(findings):
        findings += _rollout_obstacles(planned, hosts, setting, locate("rollout"))
    gated = [probes.gated(*pair, needs_backend=app.probe is not None) for pair in zip(planned, hosts, strict=True)]
    proven = [
        steps.GatedRoute(body=route.body, hosts=its_hosts, ports=_ports_of(route, contract))
        for pair, its_hosts in zip(gated, hosts, strict=True)
        for route in filter(None, pair)
    ]
    plan = AppPlan(
        name=name,
        team=app.team,
        support=support,
        routes=tuple(route for route, _ in gated),
        companions=tuple(companion for _, companion in gated if companion),
        proof=_proof(name, app, proven, support, setting, own),
        node_port=node_port,
        listeners=contract.listeners,
        access=own,
        bound=tuple(contract.access),
        client=setting.client,
        rollout=app.rollout,
    )
    return plan, findings


def _short_routes(
    key: str,
    app: AppConfig,
    responses: Mapping[RespondConfig, Manifest],
    setting: AppContext,
    locate: Locate,
    findings: list[Finding],
) -> list[Manifest]:
    """Return the routes of the app's short form, for those of its hosts and ports that the team can serve so."""
    contract, served = setting.contract, {}
    reads_requests = (
        app.rules or app.request_headers or app.response_headers or app.cors or app.forwarded_headers or app.retry
    )
    for host in dict.fromkeys(app.hosts):
        listeners, place = contract.listeners_for(host), locate("hosts", app.hosts.index(host))
        if not listeners:
            owned = ", ".join(contract.hosts) or "none"
            message = f"the team {contract.team} does not own {host} (its hosts: {owned})"
            findings.append(error(Code.HOST_NOT_OWNED, message, f"Add it to teams.{contract.team}.hosts.", place, host))
        elif reads_requests and any(listener.protocol == "TLS" for listener in listeners):
            message = f"{host} is passthrough, so the Gateway sees no path or header to match"
            findings.append(error(Code.PASSTHROUGH_WITH_RULES, message, "Give it `to` alone.", place, host))
        else:
            served[host] = listeners
    ports = [port for port in contract.ports if port.name == app.port]
    if app.port and not ports:
        owned = ", ".join(dict.fromkeys(port.name for port in contract.ports)) or "none"
        message = f"the team {contract.team} has no port named {app.port} (its ports: {owned})"
        findings.append(error(Code.PORT_NOT_OWNED, message, f"Add it to teams.{contract.team}.ports.", locate("port")))
    filters = {config: by_policies.extension(made) for config, made in responses.items()}
    short = routes.short_routes(key, app, contract, served, locate, setting.labels, filters)
    return [*short, *routes.port_routes(key, app, ports, locate, setting.labels)]


def _all_completed(
    given: Sequence[Manifest], app: AppConfig, own: HostAccess, setting: AppContext, locate: Locate
) -> list[Manifest]:
    completed: list[Manifest] = []
    refusals: list[Finding] = []
    for route in given:
        try:
            completed.append(_completed(route, app, own, setting, locate))
        except Malformed:  # The schema's rule says how, and stops the run.
            completed.append(route)
        except FindingsError as refusal:
            refusals += refusal.findings
    if refusals:
        raise FindingsError(*dict.fromkeys(refusals))
    return completed


def _unserved_keys(
    app: AppConfig,
    planned: Sequence[Manifest],
    hosts: Sequence[Sequence[steps.ServedHost]],
    contract: Contract,
    locate: Locate,
) -> Iterator[Finding]:
    """Report the keys that one of the app's Gateways or routes would pass over."""
    paths: list[tuple[str | int, ...]] = [(key,) for key in app.policy_keys]
    paths += (("rules", index, "respond") for index, rule in enumerate(app.rules) if rule.respond)
    others = [served.listener.gateway for own in hosts for served in own if not served.listener.has_policies]
    for path in paths if others else ():
        yield access.lacking(str(path[-1]), others[0], locate(*path))
    for route in (route for route in planned if app.policy_keys and route.kind not in HTTP_KINDS):
        message = f"{app.policy_keys[0]} needs the Gateway to read requests, and the app has the {route}"
        yield error(Code.FEATURE_UNSUPPORTED, message, "Give that route an app of its own.", locate(app.policy_keys[0]))
    retries = [("rules", index, "retry") for index, rule in enumerate(app.rules) if rule.retry]
    for path in [("retry",)] if app.retry else retries[:1]:
        if not contract.experimental:
            message = "retry needs the Gateway API's experimental channel"
            fix = "In the platform's stack, set gatewayApi.channel to experimental."
            yield error(Code.NEEDS_OTHER_CRDS, message, fix, locate(*path))


def _completed(route: Manifest, app: AppConfig, own: HostAccess, setting: AppContext, locate: Locate) -> Manifest:
    """Add what the platform asks of every route, and the protection of its hosts. Raises FindingsError."""
    contract, in_access = setting.contract, functools.partial(locate, "access")
    asks_more = own or contract.access or contract.hsts
    hosts = probes.located(route, contract.listeners, contract.foreign_hosts).hosts if asks_more else ()
    protection = _protection(route, hosts, own, setting, in_access)
    if route.kind != "HTTPRoute":
        return access.marked(route) if protection else route
    gateways = {parent.name.partition(".")[0] for parent in read_route(route).parents}
    if app.forwarded_headers is None and gateways.isdisjoint(contract.behind_http_proxy):
        route = routes.without_forgeries(route, spared=protection.login.headers if protection.login else ())
    if contract.hsts and any(served.listener.protocol == "HTTPS" for served in hosts):
        route = routes.with_hsts(route, contract.hsts)
    if not protection:
        return route
    return access.marked(route) if _has_policies(hosts) else access.protected(route, protection, in_access)


def _has_policies(hosts: Sequence[steps.ServedHost]) -> bool:
    return bool(hosts) and all(served.listener.has_policies for served in hosts)


def _protection(
    route: Manifest, hosts: Sequence[steps.ServedHost], own: HostAccess, setting: AppContext, locate: Locate
) -> HostAccess:
    """Join the app's own `access` to that of the route's hosts. Raises FindingsError."""
    contract = setting.contract
    bound = {served.host: contract.access_for(served.host) for served in hosts}
    wanted = {bindings.joined(found, own, host, locate()) for host, found in bound.items()} or {own}
    refusals: list[Finding] = []
    for host in bound:
        listeners = [served.listener for served in hosts if served.host == host]
        refusals += access.mistakes(own, host, listeners, contract, locate)
    if any(wanted) and any(served.listener.has_policies for served in hosts) and not _has_policies(hosts):
        message = f"{route} has parents of two controllers, which protect a host in different ways"
        refusals.append(error(Code.ACCESS_IMPOSSIBLE, message, "Write a route for each.", route.place("spec")))
    elif any(wanted) and route.kind not in (HTTP_KINDS if _has_policies(hosts) else ("HTTPRoute",)):
        message = f"access can protect only HTTPRoutes, and the app has the {route}"
        refusals.append(error(Code.ACCESS_IMPOSSIBLE, message, "Protect that backend by other means.", locate()))
    elif len(wanted) > 1:
        message = f"{route} serves hosts with different protections: {', '.join(bound)}"
        refusals.append(error(Code.ACCESS_IMPOSSIBLE, message, "Write a route for each.", route.place("spec")))
    added = [host for host, found in bound.items() if found not in wanted and not setting.binds_hosts]
    if added and _has_policies(hosts):
        message = f"only the platform can protect {added[0]} so, since the policy belongs to the host's listener"
        fix = f"Move access to that host's entry under teams.{contract.team}.hosts. Or write a SecurityPolicy."
        refusals.append(error(Code.ACCESS_IMPOSSIBLE, message, fix, locate()))
    elif own.login and (unbound := [host for host in added if not bound[host].login]):
        message = (
            f"only the platform can give {unbound[0]} a login, which Envoy must have loaded before any route uses it"
        )
        fix = f"Move access.auth to that host's entry under teams.{contract.team}.hosts, from where the app takes it."
        refusals.append(error(Code.ACCESS_IMPOSSIBLE, message, fix, locate("auth")))
    if refusals:
        raise FindingsError(*refusals)
    return wanted.pop()


def _ports_of(route: Manifest, contract: Contract) -> tuple[TeamListener, ...]:
    with contextlib.suppress(Malformed):
        named = {(parent.key, parent.section) for parent in read_route(route).parents} if contract.ports else set()
        ports = (port for port in contract.ports if route.kind == f"{port.protocol}Route")
        return tuple(port for port in ports if (f"{port.namespace}/{port.gateway}", port.name) in named)
    return ()


def _proof(
    name: str,
    app: AppConfig,
    proven: Sequence[steps.GatedRoute],
    support: Sequence[Manifest],
    setting: AppContext,
    own: HostAccess,
) -> steps.ProveApp | None:
    workloads = [made for made in support if made.api_kind in kinds.ROLLING and app.probe]
    listeners = [entry for route in proven for entry in (*(served.listener for served in route.hosts), *route.ports)]
    services = [manifest for manifest in support if manifest.api_kind == kinds.SERVICE]
    balanced = [service.key for service in services if value_at(service.body, "spec.type") == "LoadBalancer"]
    policies = [made for made in support if made.api_kind in OF_ROUTING]
    for listener in dict.fromkeys(listener for listener in listeners if listener.has_policies):
        if closed := bindings.joined(setting.contract.access_for(listener.host), own, listener.host, Place()):
            policies.append(security_policy(listener, app.team, closed))
    proof = steps.ProveApp(
        name=name,
        team=app.team,
        namespaces=setting.contract.namespaces,
        routes=tuple(proven),
        workloads=tuple(
            steps.WorkloadRef(kind=made.kind, namespace=made.namespace, name=made.name) for made in workloads
        ),
        load_balancers=tuple(balanced),
        services=tuple(service.key for service in services if setting.contract.experimental),
        policies=tuple(made.body for made in policies),
        needs_backend=app.probe is not None,
        probe=steps.Probe(**app.probe.model_dump()) if app.probe and app.probe.model_fields_set else None,
        expect=tuple(steps.Assertion(**entry.model_dump()) for entry in app.expect),
        client=setting.client.of(listeners) if setting.client else None,
    )
    return proof if proven or workloads or balanced or proof.services else None


def _rollout_obstacles(
    planned: Sequence[Manifest], hosts: Sequence[Sequence[steps.ServedHost]], setting: AppContext, place: Place
) -> Iterator[Finding]:
    gateways = {served.listener.gateway for own in hosts for served in own}
    reasons = [] if planned else ["the app has no route whose weights could move"]
    reasons += (
        f"the proxy does not count the failures of the {route}" for route in planned if route.kind != "HTTPRoute"
    )
    unknown = gateways.intersection(setting.client.foreign if setting.client else ())
    reasons += (f"bordure cannot read the counters of the Gateway {name}" for name in sorted(unknown))
    fix = "Remove rollout. It suits an app that has its own HTTPRoutes, and no others."
    return (error(Code.ROLLOUT_IMPOSSIBLE, f"a rollout cannot be judged: {reason}", fix, place) for reason in reasons)


def plan_rollout(config: RolloutConfig) -> steps.Rollout:
    return steps.Rollout(
        steps=config.steps,
        hold=(durations.milliseconds(config.hold) or 0) / 1000,
        max_errors=float(config.max_errors.removesuffix("%")) / 100,
        max_latency=durations.milliseconds(config.max_latency or ""),
        min_requests=config.min_requests,
    )


def plan_removal(apps: Sequence[AppPlan]) -> steps.ProveRemoval | None:
    """Return the step that proves the removal of any route of these apps, which all belong to one team."""
    proofs = [app.proof for app in apps if app.proof]
    first_hosts = {str(route.manifest): route.hosts[0] for proof in proofs for route in proof.routes if route.hosts}
    if not first_hosts:
        return None
    urls = {
        name: f"{served.listener.gateway} {served.listener.url(hostnames.sample(served.host))}"
        for name, served in sorted(first_hosts.items())
    }
    frontends: dict[str, Frontend] = {}
    for proof in proofs:
        frontends |= proof.client.frontends if proof.client else {}
    client = ClientSettings(frontends=dict(sorted(frontends.items()))) if frontends else None
    return steps.ProveRemoval(team=proofs[0].team, routes=urls, client=client)


def _read_manifests(
    app: AppConfig, namespace: str, setting: AppContext, locate: Locate
) -> tuple[list[Manifest], list[Finding]]:
    if "-" in app.manifests:
        message = "a stack cannot read standard input"
        return [], [error(Code.BAD_VALUE, message, "Name a file or a folder.", locate("manifests"))]
    try:
        given, findings = read_manifests(app.manifests, namespace=namespace, root=setting.folder)
    except FindingsError as unreadable:
        return [], [_in_config(found, locate("manifests")) for found in unreadable.findings]
    kept = []
    for manifest in given:
        if manifest.namespace in setting.contract.namespaces:
            kept.append(_labelled(manifest, setting.labels))
        elif manifest.namespace:
            place = manifest.place("metadata", "namespace")
            findings.append(_foreign_namespace(setting.contract, manifest.namespace, place, manifest.key))
        else:
            message = f"{manifest} belongs to the whole cluster, and an app lives in its team's namespaces"
            fix = "Remove it from the app's manifests. bordure makes the team's namespaces itself."
            findings.append(error(Code.CLUSTER_SCOPED_OBJECT, message, fix, manifest.place("kind"), manifest.key))
    return kept, findings


def _in_config(finding: Finding, place: Place) -> Finding:
    """Move a finding that has no line of its own, above all a missing file, to the key that names the file."""
    message = ": ".join(filter(None, (finding.place.file, finding.message)))
    return finding if finding.place.line else dataclasses.replace(finding, message=message, place=place)


def _labelled(manifest: Manifest, labels: dict[str, str]) -> Manifest:
    meta = {key: value for key, value in manifest.body["metadata"].items() if key != "creationTimestamp"}
    own = meta.get("labels") or {}
    meta["labels"] = own | labels if isinstance(own, dict) else own
    # Pulumi would resend the nulls that the API server drops. Outside the Gateway API they can matter.
    body = without_nulls(manifest.body) if manifest.group == GATEWAY_GROUP else manifest.body
    return Manifest({**body, "metadata": meta}, manifest.origin)


def _foreign_namespace(contract: Contract, namespace: str, place: Place, key: str | None) -> Finding:
    message = f"the namespace {namespace} is not the team {contract.team}'s"
    fix = f"Use one of {', '.join(contract.namespaces)}, or add it to teams.{contract.team}.namespaces."
    return error(Code.NAMESPACE_NOT_OWNED, message, fix, place, key)


def _left_out(key: str, place: Place) -> Finding:
    message = f"the route {key} is left out, since exposition.mode is none"
    return warning(Code.ROUTE_LEFT_OUT, message, "Set mode to gateway, or use nodePort.", place, key)


def _node_port(
    name: str, namespace: str, app: AppConfig, setting: AppContext, locate: Locate, findings: list[Finding]
) -> NodePortPlan:
    assert app.to
    to = app.to[0]
    backend = steps.BackendRef(namespace=namespace, name=to.service, port=to.port)
    port = metadata.without_empty(port=to.port, nodePort=None if app.node_port is True else app.node_port)
    place, spec = locate("nodePort"), {"type": "NodePort", "ports": [port]}
    service = metadata.make(*kinds.SERVICE, f"{namespace}/{name}-nodeport", place, setting.labels, spec=spec)
    if name[0].isdigit():
        message = f"its Service would be named {service.name}, and such a name must start with a letter"
        findings.append(error(Code.BAD_VALUE, message, "Rename the app.", place))
    if closed := next(filter(setting.contract.access_for, app.hosts), None):
        message = f"a nodePort would go around the access of {closed}"
        findings.append(error(Code.CONFLICTING_KEYS, message, "Remove the nodePort.", place))
    proof = steps.ProveNodePort(
        frontend=Frontend(namespace=namespace, name=service.name, via="nodePort", addresses=setting.nodes),
        backend=backend,
        probe=steps.Probe(**app.probe.model_dump()) if app.probe else None,
    )
    return NodePortPlan(service, steps.ReadBackend(**backend.model_dump()), proof)
