"""Plans a team's namespaces, rights, grants and contract."""

from collections.abc import Iterator, Mapping, Sequence, Set

from ..config.load import Stack, unknown_name
from ..config.teams import DeployerConfig
from ..controllers.cilium import versions
from ..controllers.cilium.install import gateway_api_version
from ..controllers.envoy_gateway.plan import access, admission
from ..findings import Code, Finding, Place, error
from ..kube import hostnames, kinds
from ..kube.objects import GATEWAY_GROUP, Json, Manifest
from ..kube.route_kinds import HOSTNAME_KINDS, ROUTE_KINDS, ROUTE_RESOURCES
from ..routing import logins
from . import contract, metadata, metrics, policy, steps
from .clients import is_behind_http_proxy, is_behind_proxy
from .contract import ClientSettings, Contract
from .hosts import OwnedPort
from .listeners import HostListener
from .model import TeamPlan

ROLE = "bordure-routes"
SELECT = "bordure-select"
"""The verb on a team's contract that lets one give a namespace its label. It means nothing to Kubernetes."""

_Namespaces = dict[str, tuple[str, ...]]
_RBAC_GROUP = "rbac.authorization.k8s.io"
_ROUTE_VERBS = ("get", "list", "watch", "create", "update", "patch", "delete")


def platform_namespaces(stack: Stack) -> dict[str, str]:
    """Return the namespaces that no team may have, each with its owner."""
    config = stack.config
    owners = {gateway.namespace: "the platform's Gateways" for gateway in config.gateways.values()}
    owners |= {config.cilium.namespace: "Cilium", config.tls.cert_manager.namespace: "cert-manager"}
    owners |= {contract.NAMESPACE: "the teams' contracts", "cilium-secrets": "Cilium's copies of TLS keys"}
    return owners | ({config.envoy_gateway.namespace: "Envoy Gateway"} if config.envoy_gateway else {})


def assign_namespaces(stack: Stack, findings: list[Finding]) -> _Namespaces:
    """Return each team's namespaces, and report those that already have another owner."""
    owners = platform_namespaces(stack)
    assigned: _Namespaces = {}
    for name, team in stack.config.teams.items():
        assigned[name] = tuple(dict.fromkeys(team.namespaces or (name,)))
        for index, namespace in enumerate(assigned[name]):
            if owner := owners.get(namespace):
                place = stack.place("teams", name, *(("namespaces", index) if team.namespaces else ()))
                message = f"the namespace {namespace} already belongs to {owner}"
                fix = "Give the team a namespace of its own, under namespaces."
                findings.append(error(Code.NAMESPACE_CLAIMED_TWICE, message, fix, place, namespace))
            owners.setdefault(namespace, f"the team {name}")
    return assigned


def plan_teams(
    stack: Stack, contracts: Mapping[str, Contract], client: ClientSettings, namespaces: _Namespaces
) -> dict[str, TeamPlan]:
    guarded = (listener for terms in contracts.values() for listener in admission.protected_listeners(terms))
    closed_plain = {listener.gateway for listener in guarded if listener.protocol == "HTTP"}
    return {name: _plan_team(stack, terms, client, namespaces, closed_plain) for name, terms in contracts.items()}


def _plan_team(
    stack: Stack, terms: Contract, client: ClientSettings, namespaces: _Namespaces, closed_plain: Set[str]
) -> TeamPlan:
    """`closed_plain` are the Gateways on which a policy protects a host over plain HTTP."""
    place, labels = stack.place("teams", terms.team), metadata.team_mark(stack.name, terms.team)
    sources = list(metrics.sources(stack, terms.team, client.of(terms.listeners)))
    first = [made for source in sources for made in metrics.proxy_policy(stack, terms.team, source, labels)]
    vouched = [source.role_key(terms.team) for source in sources]
    if gateways := {listener.gateway for listener in terms.listeners if listener.has_policies}:
        first += (bounds := policy.policy_for_policies(stack, terms, shares_closed_port=bool(gateways & closed_plain)))
        vouched.append(metadata.digest(bounds[0].spec))
    of_routes, check = policy.route_policy(stack, terms, vouched)
    if not stack.config.exposition.has_gateway:
        terms = terms.model_copy(update={"listeners": (), "ports": (), "foreign_hosts": (), "access": {}})
    quotas = tuple(_quotas(terms, stack.place("teams", terms.team, "maxRoutes"), labels))
    key, data = f"{contract.NAMESPACE}/{terms.team}", {contract.CONTRACT_KEY: terms.as_text()}
    return TeamPlan(
        contract=terms,
        client=client.of((*terms.listeners, *terms.ports)),
        namespaces=tuple(
            metadata.namespace(name, place, labels | terms.namespace_selector) for name in terms.namespaces
        ),
        further_policies=tuple(first),
        policy=of_routes,
        policy_check=check.model_copy(update={"quotas": tuple(quota.key for quota in quotas)}),
        quotas=quotas,
        rights=tuple(_rights(stack, terms, sources, labels)),
        grants=(*_grants(stack, terms.team, namespaces, labels), *access.grants(terms, place, labels)),
        contract_map=metadata.make(*kinds.CONFIG_MAP, key, place, labels, data=data),
        closure=steps.ProveClosed(contract=terms, labels=labels) if terms.access else None,
    )


def make_contract(
    stack: Stack, team: str, listeners: Sequence[HostListener], ports: Sequence[OwnedPort], namespaces: tuple[str, ...]
) -> Contract:
    """Return the team's contract, still without the protections of its hosts."""
    own = [entry.listener for entry in listeners if entry.host.team == team]
    wildcards = {listener.host for listener in own if listener.host.startswith("*.")}
    others = {entry.host.name for entry in listeners if entry.host.team != team} if wildcards else set()
    gateways = sorted({listener.gateway for listener in own})
    return Contract(
        team=team,
        namespaces=namespaces,
        namespace_selector=stack.config.teams[team].selected_labels if stack.config.exposition.has_gateway else {},
        listeners=tuple(own),
        ports=tuple(port.listener for port in ports if port.team == team),
        foreign_hosts=tuple(sorted(host for host in others if hostnames.governing(wildcards, host))),
        regex=stack.config.teams[team].regex,
        max_routes=stack.config.teams[team].max_routes,
        cilium=stack.config.cilium.version,
        gateway_api=gateway_api_version(stack.config),
        experimental=stack.config.gateway_api.channel == "experimental",
        hsts=stack.config.tls.hsts.header if stack.config.tls.hsts else None,
        behind_proxy=tuple(name for name in gateways if is_behind_proxy(stack, name)),
        behind_http_proxy=tuple(name for name in gateways if is_behind_http_proxy(stack, name)),
    )


def _rights(
    stack: Stack, terms: Contract, sources: Sequence[metrics.MetricsPage], labels: dict[str, str]
) -> Iterator[Manifest]:
    subjects = [_subject(deployer) for deployer in stack.config.teams[terms.team].deployers]
    if not subjects:
        return
    routes = {"apiGroups": [GATEWAY_GROUP], "resources": list(ROUTE_RESOURCES), "verbs": list(_ROUTE_VERBS)}
    verbs = ["get", SELECT] if terms.namespace_selector else ["get"]
    own_contract = {"apiGroups": [""], "resources": ["configmaps"], "resourceNames": [terms.team], "verbs": verbs}
    has_policies = any(listener.has_policies for listener in terms.listeners)
    own = [routes, *(admission.role_rules(list(_ROUTE_VERBS)) if has_policies else ())]
    roles = {f"{namespace}/{ROLE}": own for namespace in terms.namespaces}
    roles[f"{contract.NAMESPACE}/{terms.team}"] = [own_contract]
    roles |= {source.role_key(terms.team): metrics.role_rules(terms.team) for source in sources}
    place = stack.place("teams", terms.team, "deployers")
    for key, rules in roles.items():
        role_ref = {"apiGroup": _RBAC_GROUP, "kind": "Role", "name": key.partition("/")[2]}
        yield metadata.make(*kinds.ROLE, key, place, labels, rules=rules)
        yield metadata.make(*kinds.ROLE_BINDING, key, place, labels, roleRef=role_ref, subjects=subjects)


def _quotas(terms: Contract, place: Place, labels: dict[str, str]) -> Iterator[Manifest]:
    """Yield the ResourceQuotas that limit a team's routes. A policy sees one object at a time, and cannot count."""
    served = set(versions.minor(terms.cilium_version).crds)  # A quota on a kind that is not served is never computed.
    plurals = [plural for kind in HOSTNAME_KINDS if (plural := f"{kind.lower()}s") in served]
    limits = dict.fromkeys(plurals, terms.max_routes)
    # A policy does not see a route that is made at the same moment, and a quota does.
    passing = [listener.host for listener in terms.listeners if listener.protocol == "TLS"]
    if len(passing) == 1 and not hostnames.is_wildcard(passing[0]) and "tlsroutes" in served:
        limits["tlsroutes"] = 1
    hard = {f"count/{plural}.{GATEWAY_GROUP}": str(limit) for plural, limit in limits.items() if limit}
    for namespace in terms.namespaces if hard else ():
        yield metadata.make(*kinds.RESOURCE_QUOTA, f"{namespace}/{ROLE}", place, labels, spec={"hard": hard})


def _subject(deployer: DeployerConfig) -> Json:
    if deployer.service_account:
        namespace, _, name = deployer.service_account.partition("/")
        return {"kind": "ServiceAccount", "namespace": namespace, "name": name}
    kind = "User" if deployer.user else "Group"
    return {"apiGroup": _RBAC_GROUP, "kind": kind, "name": deployer.user or deployer.group}


def _grants(stack: Stack, team: str, namespaces: _Namespaces, labels: dict[str, str]) -> Iterator[Manifest]:
    """Yield a ReferenceGrant for each shared Service and guest namespace, since a grant holds at most 16 sources."""
    grants: dict[tuple[str, str], tuple[str, Place]] = {}
    for owner, path, share in stack.config.all_shares():
        for guest in share.with_:
            if (owner or guest) == team:  # The platform's own shares go with the team that they are for.
                grants |= {(share.service, home): (guest, stack.place(*path)) for home in namespaces.get(guest, ())}
    for (service, guest_namespace), (guest, place) in sorted(grants.items()):
        allowed = ROUTE_KINDS if stack.config.teams[guest].ports else HOSTNAME_KINDS
        namespace, _, name = service.partition("/")
        # Where there can be logins, a share also covers the twin that a login asks.
        names = [name, name + logins.TWIN_SUFFIX] if stack.config.gateway_api.channel == "experimental" else [name]
        spec = {
            "from": [{"group": GATEWAY_GROUP, "kind": kind, "namespace": guest_namespace} for kind in allowed],
            "to": [{"group": "", "kind": "Service", "name": shared} for shared in names],
        }
        key = f"{namespace}/{name}.{guest_namespace}"
        # v1beta1 is the one version that every supported Gateway API serves.
        yield metadata.make(*kinds.REFERENCE_GRANT, key, place, labels, spec=spec)


def share_mistakes(stack: Stack, namespaces: _Namespaces) -> Iterator[Finding]:
    teams = stack.config.teams
    for team, path, share in stack.config.all_shares():
        owner = next((name for name, own in namespaces.items() if share.service.partition("/")[0] in own), None)
        if owner != team and (team is None or stack.is_whole("teams", team, "namespaces")):
            message = f"{share.service} is in a namespace of {f'the team {owner}' if owner else 'no team'}"
            fix = f"Move the share to {f'teams.{owner}.shares' if owner else 'the top-level key shares'}."
            yield error(Code.NAMESPACE_NOT_OWNED, message, fix, stack.place(*path, "service"), share.service)
        for position, guest in enumerate(share.with_):
            if guest not in teams:
                yield from filter(None, [unknown_name(stack, ("teams",), guest, teams, (*path, "with", position))])
