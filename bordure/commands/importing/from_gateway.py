"""Turns Gateways and their routes into the stack for that edge."""

import collections
import copy
import dataclasses
import functools
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence

from ...controllers.cilium.versions import Since
from ...diff import trials as gateway_trials
from ...diff.answers import Answer
from ...ingress.trials import Trial
from ...kube import hostnames
from ...kube.fields import at, mapping_at, text_at
from ...kube.objects import DNS_TARGET_KEYS, GATEWAY_GROUP, NAMESPACE_LABEL, Json
from ...kube.route_kinds import HOSTNAME_KINDS, TRANSPORTS
from ...plan.contract import Contract
from ...plan.metadata import without_empty
from ...routing import Request, Verdicts, protection
from ...routing.gateways import Gateway
from ...routing.inventory import Fault
from ...routing.listeners import Listener
from ...routing.routes import ROOT, Match, Route
from ...routing.tables import Placement
from . import changes, envoy_gateway, platform
from .draft import ENVOY_GATEWAY, Draft, Imported, as_name
from .envoy_policies import EnvoyPolicies
from .gateway_logins import HostLogin, host_login, without_access, without_repeats
from .gateway_obstacles import Served, allowed_ranges, controller_of, of_gateway, of_listener, of_move, of_route
from .obstacles import Obstacle, of_charts

_OF_TOOLS = re.compile(
    r"bordure/|.*(pulumi\.com|argoproj\.io|fluxcd\.io|helm\.sh|kubectl\.kubernetes\.io|cert-manager\.io)/"
    r"|app\.kubernetes\.io/(managed-by|instance)"
)
_EXPERIMENTAL = ("retry", "sessionPersistence")


def from_gateways(draft: Draft) -> Imported:
    """Import the input's Gateways and routes."""
    given, old = draft.given, draft.given.verdicts
    counts = collections.Counter(gateway.manifest.name for gateway in old.gateways.values())
    names: dict[str, str] = {}
    found: dict[Gateway, list[Served]] = {}
    for key, gateway in old.gateways.items():
        name = names[key] = as_name(gateway.manifest.name if counts[gateway.manifest.name] == 1 else key)
        found[gateway] = list(_served(draft, gateway, name))
        draft.config["gateways"][name] = _gateway(draft, gateway, found[gateway])
    every = list(itertools.chain.from_iterable(found.values()))
    policies = EnvoyPolicies(draft, every)
    logins, obstacles = _logins(old), _obstacles(draft, found, policies)
    for host in obstacles.keys() & logins.keys():
        obstacles[host] += logins[host].obstacles
    admitted = draft.screening.admit(obstacles)
    served = [entry for entry in every if entry.name in admitted]
    for key, gateway in old.gateways.items():
        if found[gateway] and not any(entry.name in admitted for entry in found[gateway]):
            del draft.config["gateways"][names.pop(key)]
    if not names and any(controller_of(gateway, draft.controller) == ENVOY_GATEWAY for gateway in found):
        draft.config["gateways"]["shared"] = {"controller": ENVOY_GATEWAY}  # The default one would bring Cilium.
    in_charts = draft.tell_of_charts({entry.host for entry in every})
    draft.config["exposition"] = platform.exposition(given)
    claims = ((entry.listener if entry.host == hostnames.ANY else entry.host, entry.namespace) for entry in served)
    draft.form_teams(claims, given.teams)
    access = {entry.host: policies.access(entry.name, entry.namespace) for entry in served}
    for host in access.keys() & logins.keys():
        access[host] |= logins[host].access
    if draft.uses(ENVOY_GATEWAY):
        _use_envoy_gateway(draft, served, access, policies)
    _add_hosts(draft, [entry for entry in served if entry.listener.protocol not in TRANSPORTS], access)
    _add_ports(draft, served)
    is_on_cilium = draft.uses("cilium") or not draft.uses(ENVOY_GATEWAY)
    if draft.old.values is not None and is_on_cilium and not draft.outdated:
        platform.carry_values(draft, draft.old.values)
    draft.settle_hosts()
    _tell_of_idle_routes(draft)
    _add_routes(draft, served, access, policies)
    fix = "Take them out of the tool that applies them, and delete them just before `up`; or rename them in the stack."
    if in_charts or len(served) < len(every):
        fix = "Hosts that are not imported need the old ones, so give the stack's other names and addresses."
    elif given.files.unrendered:
        fix = (
            "What was not rendered may need the old ones. Give --fetch, or give the stack's other names and addresses."
        )
    draft.ask("the stack's Gateways, routes and pool replace those of the input, and `up` takes over no object", fix)
    new = draft.judged(given.files.unrendered)
    keys = {key: f"{draft.gateway_namespace(name)}/{name}" for key, name in names.items()}
    # The hosts that were left out stay on their old Gateway.
    stays = {entry.host: entry.name not in admitted for entry in every if entry.host != hostnames.ANY}
    asked = [trial for trial in _trials(old, new, keys) if not hostnames.most_specific(stays, trial.request.host)]

    def after(request: Request) -> Answer:
        return changes.gateway_answer(new, {}, dataclasses.replace(request, gateway=keys[request.gateway or ""]))

    changed = changes.changed(asked, functools.partial(changes.gateway_answer, old, {}), after)
    hosts = sorted({entry.host for entry in served if entry.host != hostnames.ANY})
    note = "The stack's routes remove a client's own X-Real-IP and X-Forwarded-Host, unless forwardedHeaders is false."
    report = {"hosts": {"imported": hosts, "leftOut": list(draft.screening.left_out)}}
    return Imported(list(changed), report, note, is_of_gateways=True)


def _use_envoy_gateway(
    draft: Draft, served: Sequence[Served], access: Mapping[str, Json], policies: EnvoyPolicies
) -> None:
    envoy_gateway.add_section(draft)
    for entry in served:
        # An Envoy that trusted no proxy took the connection's address for the client's, as `[]` has it do.
        proxies = policies.proxies[entry.gateway]
        if entry.keeps_policies and (proxies or "from" in access[entry.host]):
            draft.config["gateways"][entry.gateway]["trustedProxies"] = proxies or []
    if any(entry.keeps_policies for entry in served):
        message = "a rule with no timeout had Envoy's of 15 s, and has none in a stack"
        draft.ask(message, "Give timeouts to the rules that need one.")
    if draft.given.verdicts.inventory.policies.all:
        message = "of two policies for one target the older wins, so the input's would override the stack's"
        draft.ask(message, "Delete them after their routes. Keep the Secrets, Services and ReferenceGrants they name.")


def _trials(old: Verdicts, new: Verdicts, keys: Mapping[str, str]) -> Iterator[Trial]:
    """Yield requests for both the old and the new Gateways. Each request names its Gateway by the old key."""
    back = {new_key: key for key, new_key in keys.items()}
    for verdicts, known in ((old, {key: key for key in keys}), (new, back)):
        for site, found in gateway_trials.witnesses_by_site(verdicts).items():
            if site.gateway not in known:
                continue
            if verdicts is not old and site.host == hostnames.sample(hostnames.ANY):
                continue
            plain = dataclasses.replace(site.request, scheme="http", port=80)
            for request in (*gateway_trials.neighbours(found), plain):
                yield Trial(dataclasses.replace(request, gateway=known[site.gateway]))


def _https_redirect(route: Route) -> int | None:
    """Return the status of the route's redirect if it only sends requests to HTTPS, as the platform does."""
    rules = [rule for rule in route.rules if not rule.is_gate_rule]
    redirect = rules[0].redirect if len(rules) == 1 and rules[0].matches == (Match(ROOT),) else None
    if redirect and redirect.scheme == "https" and not (redirect.hostname or redirect.path):
        return redirect.status
    return None


def _is_own(placement: Placement) -> bool:
    """Return whether a user wrote the route, and not the platform, a gate or cert-manager."""
    route, labels = placement.route, placement.route.manifest.labels
    is_passing = "bordure/helper" in labels or "acme.cert-manager.io/http01-solver" in labels
    return not (is_passing or _is_derived(route))


def _served(draft: Draft, gateway: Gateway, name: str) -> Iterator[Served]:
    placements = list(filter(_is_own, draft.given.verdicts.placements[gateway]))
    may_keep = controller_of(gateway, draft.controller) == ENVOY_GATEWAY and not gateway.controller.follows_exposition

    def served(listener: Listener, host: str, namespace: str, route: Route | None = None) -> Served:
        keeps_policies = may_keep and listener.protocol in ("HTTP", "HTTPS")
        return Served(name, gateway.manifest, keeps_policies, listener, host, namespace, route)

    for route, listener, hosts, _ in placements:
        if hostnames.ANY in hosts and route.kind in HOSTNAME_KINDS:
            message = f"{route} is left out on {listener}: it has no hostname, and a team owns its hosts by name"
            draft.lose(message, "Give it hostnames.", route.manifest.place("spec"), route.key)
        else:
            yield from (served(listener, host, route.namespace, route) for host in hosts)
    used = {placement.listener for placement in placements}
    for listener in gateway.serving:
        if listener in used or listener.hostname == hostnames.ANY:
            continue
        for need in listener.namespaces.requirements:
            if need.label == NAMESPACE_LABEL:
                admitted = (namespace for namespace in need.values if namespace != gateway.manifest.namespace)
                yield from (served(listener, listener.hostname, namespace) for namespace in admitted)


def _obstacles(
    draft: Draft, found: Mapping[Gateway, Sequence[Served]], policies: EnvoyPolicies
) -> dict[str, list[Obstacle]]:
    """Return the obstacles of each host and port, by its name."""
    in_charts = list(of_charts(draft.given.files))
    obstacles: dict[str, list[Obstacle]] = collections.defaultdict(list)
    for gateway, served in found.items():
        shared = list(of_gateway(draft, gateway, moves=_must_move(draft, gateway, served)))
        hostless = collections.defaultdict(list)
        for route, listener, hosts, _ in filter(_is_own, draft.given.verdicts.placements[gateway]):
            is_hostless = hostnames.ANY in hosts and route.kind in HOSTNAME_KINDS
            is_protected = any(rule.has_auth or rule.clients for rule in route.rules)
            if is_hostless and (
                is_protected or any((*draft.policies.on(route.manifest), *of_route(draft, route, gateway)))
            ):
                reason = f"{route} may protect a path of every host, and is left out since it has no hostname"
                name, place = f"{route.kind}/{route.key}", route.manifest.place("spec")
                hostless[listener].append(Obstacle(name, reason, place, "Give it hostnames."))
        for entry in served:
            own = obstacles[entry.name]
            own += (*shared, *of_listener(draft, entry.listener), *hostless[entry.listener])
            for holder in (gateway.manifest, entry.listener.manifest, *([entry.route.manifest] if entry.route else [])):
                own += draft.policies.on(holder, policies.understood(holder) if entry.keeps_policies else ())
            own += policies.obstacles(entry)
            own += (
                of_route(draft, entry.route, gateway, functools.partial(policies.filter, entry)) if entry.route else ()
            )
            own += of_move(entry) if controller_of(gateway, draft.controller) != controller_of(gateway) else ()
            own += (obstacle for host, obstacle in in_charts if hostnames.covers(entry.name, host))
    return obstacles


def _logins(old: Verdicts) -> dict[str, HostLogin]:
    by_host = collections.defaultdict(list)
    for opening in protection.openings(old):
        by_host[opening.hostname].append(opening)
    foreign: set[Route] = set()
    for gateway, placements in old.placements.items():
        if not gateway.controller.has_logins:
            foreign.update(placement.route for placement in placements)
    return {
        host: host_login(own, is_supported=foreign.isdisjoint(opening.placement.route for opening in own))
        for host, own in by_host.items()
    }


def _must_move(draft: Draft, gateway: Gateway, served: Sequence[Served]) -> bool:
    """Return whether the Gateway shares its namespace with routes, which makes that namespace a team's."""
    home = gateway.manifest.namespace
    return any(entry.namespace == home for entry in served) and not draft.is_reserved(home)


def _gateway(draft: Draft, gateway: Gateway, served: Sequence[Served]) -> Json:
    manifest, inventory = gateway.manifest, draft.given.verdicts.inventory
    plain = [listener.port for listener in gateway.serving if listener.protocol == "HTTP"]
    secure = [listener.port for listener in gateway.serving if listener.protocol in ("HTTPS", "TLS")]
    ports = without_empty(http=None if 80 in plain else at(plain, 0), https=None if 443 in secure else at(secure, 0))
    statuses = (_https_redirect(placement.route) for placement in draft.given.verdicts.placements[gateway])
    status = next(filter(None, statuses), 301)
    service, infrastructure = inventory.service_settings(manifest), mapping_at(manifest.spec, "infrastructure")
    if gateway.controller.has_policies:
        service = envoy_gateway.read_proxy(draft, manifest).service
    controller = controller_of(gateway, draft.controller)
    moved = "bordure-gateway" if any(entry.namespace == "gateway" for entry in served) else "gateway"
    namespace = moved if _must_move(draft, gateway, served) else manifest.namespace
    derived = DNS_TARGET_KEYS if manifest.is_planned else ()
    return without_empty(
        namespace=None if namespace == "gateway" else namespace,
        controller=None if controller == "cilium" else controller,
        className=None if controller else manifest.spec["gatewayClassName"],
        address=text_at(manifest.spec, "addresses", 0, "value") or service.get("loadBalancerIP"),
        ports=ports,
        http=None if plain else "closed",
        redirectStatus=status if status in (302, 307, 308) else None,
        labels=_without_tools(manifest.labels),
        annotations={key: value for key, value in _without_tools(manifest.annotations).items() if key not in derived},
        service=without_empty(
            type=service.get("type") if service.get("type") != "LoadBalancer" else None,
            sourceRanges=allowed_ranges(service),
            loadBalancerClass=service.get("loadBalancerClass"),
            labels=mapping_at(infrastructure, "labels") | mapping_at(service, "labels"),
            annotations=mapping_at(infrastructure, "annotations") | mapping_at(service, "annotations"),
        ),
    )


def _without_tools(metadata: Mapping[str, str]) -> dict[str, str]:
    return {key: value for key, value in metadata.items() if not _OF_TOOLS.match(key) or key == protection.MARK}


def _add_hosts(draft: Draft, served: Sequence[Served], access: Mapping[str, Json]) -> None:
    gateways, entries = draft.config["gateways"], collections.defaultdict(list)
    secure = {(entry.gateway, entry.host) for entry in served if entry.listener.protocol == "HTTPS"}
    plain = set()
    for entry in served:
        protocol, port = entry.listener.protocol, entry.listener.port
        ports = {"http": 80, "https": 443} | gateways[entry.gateway].get("ports", {})
        usual = ports["http" if protocol == "HTTP" else "https"]
        if protocol == "HTTP" and port == usual and (entry.gateway, entry.host) in secure:
            plain.add(entry.host)
        else:
            entries[entry.host, protocol, None if port == usual else port].append(entry)
    for (host, protocol, further_port), own in entries.items():
        first, issuer = own[0], None
        if protocol == "HTTPS" and first.listener.certificates:
            issuer = draft.certify(host, first.listener.certificates[0].key, first.listener.manifest, first.gateway)
        if login := text_at(access.get(host), "auth", "to"):
            if any("controller" not in gateways[entry.gateway] for entry in own):
                draft.use_experimental_channel()
            draft.backend(login.partition(":")[0], first.namespace)
        draft.add_host(
            first.namespace,
            host,
            gateways=sorted({entry.gateway for entry in own}) if len(gateways) > 1 else None,
            tls={"HTTP": "none", "TLS": "passthrough"}.get(protocol),
            port=further_port,
            issuer=issuer,
            http="serve" if protocol == "HTTPS" and host in plain else None,
            access=access.get(host),
        )


def _add_ports(draft: Draft, served: Sequence[Served]) -> None:
    by_listener = {entry.listener: entry for entry in served if entry.listener.protocol in TRANSPORTS}
    for listener, entry in by_listener.items():
        name, gateways = as_name(listener.name), [entry.gateway] if len(draft.config["gateways"]) > 1 else None
        draft.add_port(entry.namespace, name, port=listener.port, protocol=listener.protocol, gateways=gateways)


def _tell_of_idle_routes(draft: Draft) -> None:
    attached = {
        placement.route for placement in itertools.chain.from_iterable(draft.given.verdicts.placements.values())
    }
    for route in draft.given.verdicts.backend_faults:
        if route not in attached and not _is_derived(route):
            message = f"{route} is left out, since no listener of the input serves it"
            draft.lose(message, "See `bordure check`.", route.manifest.place())


def _add_routes(draft: Draft, served: Sequence[Served], access: Mapping[str, Json], policies: EnvoyPolicies) -> None:
    by_route = collections.defaultdict(list)
    for entry in served:
        by_route[entry.route].append(entry)
    with draft.planned() as plan:
        contracts = {name: team.contract for name, team in plan.teams.items()}
    for route, own in by_route.items():
        if route and (contract := contracts.get(draft.team_of(route.namespace))):
            if any(match.regexes for rule in route.rules for match in rule.matches):
                draft.team(route.namespace)["regex"] = True
            has_list = all(at(access.get(entry.host), "from") for entry in own)
            body = _moved(draft, route, own, contract, has_list=has_list)
            app = draft.add_app(route.manifest.name, route.namespace, {})
            draft.add_manifests(app, body, *policies.add_to_app(app, own, body))


def _is_derived(route: Route) -> bool:
    is_reserved = route.manifest.is_planned and route.revision == "reserved"
    return is_reserved or bool(_https_redirect(route)) or all(rule.is_gate_rule for rule in route.rules)


def _moved(draft: Draft, route: Route, served: Sequence[Served], contract: Contract, *, has_list: bool) -> Json:
    """Return the route, attached to the stack's listeners. A reference that lacked its grant gets no share."""
    is_early = route.kind == "TLSRoute" and draft.cilium < Since.LISTENER_SETS
    if is_early or any(f"'{key}':" in str(route.manifest.spec) for key in _EXPERIMENTAL):
        draft.use_experimental_channel()
    parents = []
    for entry in served:
        wanted = (entry.gateway, entry.listener.protocol, entry.listener.port)
        for listener in (*contract.listeners_for(entry.host), *contract.ports):
            if (listener.gateway, listener.protocol, listener.port) == wanted:
                parents.append(listener.parent_ref())
    rules = {rule: copy.deepcopy(rule.body) for rule in route.rules if not rule.is_gate_rule}
    for rule, reference in route.references():
        is_granted = draft.given.verdicts.backend_faults[route].get(reference) is not Fault.NO_GRANT
        if rule in rules and is_granted and "/" in draft.backend(reference.key, route.namespace):
            at(rules[rule], *reference.at)["namespace"] = reference.namespace
    hosts = without_repeats(entry.host for entry in served if entry.host != hostnames.ANY)
    labels, annotations = map(_without_tools, (route.manifest.labels, route.manifest.annotations))
    bare = without_access(rules.values(), has_list=has_list)
    return {
        "apiVersion": f"{GATEWAY_GROUP}/{'v1alpha2' if is_early else 'v1'}",
        "kind": route.kind,
        "metadata": without_empty(name=route.manifest.name, labels=labels, annotations=annotations),
        "spec": without_empty(parentRefs=without_repeats(parents), hostnames=hosts, rules=bare),
    }
