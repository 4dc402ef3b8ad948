"""Finds who may write routes, beyond the deployers that the stack declares."""

from collections.abc import Iterator
from typing import NamedTuple

from ...cluster import lookup
from ...cluster.snapshot import Snapshot
from ...findings import Code, Finding, warning
from ...kube import kinds
from ...kube.objects import GATEWAY_GROUP, Json, Manifest
from ...kube.route_kinds import ROUTE_RESOURCES
from ...plan.model import Plan

_GUARDED = (*ROUTE_RESOURCES, "gateways", "listenersets", "referencegrants")
_WRITES = frozenset(("*", "create", "update", "patch", "delete", "deletecollection"))
_WAYS_TO_ANY_RIGHT = (
    ("", ("users", "groups"), ("impersonate",)),
    ("rbac.authorization.k8s.io", ("roles", "clusterroles"), ("bind", "escalate")),
)
_AGGREGATE_TO = "rbac.authorization.k8s.io/aggregate-to-"
_ADMINISTRATOR = "cluster-admin"
_CROWDS = ("system:authenticated", "system:unauthenticated", "system:serviceaccounts", "system:anonymous")
_ACCOUNT_PREFIX = "system:serviceaccount:"


class RbacSubject(NamedTuple):
    kind: str
    name: str
    """The subject's name, which is NAMESPACE/NAME for a ServiceAccount."""

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


def _subjects(*bindings: Manifest) -> Iterator[RbacSubject]:
    for binding in bindings:
        for entry in binding.body.get("subjects") or ():
            kind, name = entry["kind"], entry["name"]
            if kind == "ServiceAccount":
                name = f"{entry.get('namespace') or binding.namespace}/{name}"
            elif kind == "User" and name.startswith(_ACCOUNT_PREFIX):
                kind, name = "ServiceAccount", name.removeprefix(_ACCOUNT_PREFIX).replace(":", "/")
            yield RbacSubject(kind, name)


def check(snapshot: Snapshot, plan: Plan) -> Iterator[Finding]:
    if not plan.gateways:
        return
    roles = {found.identity: found for kind in (kinds.ROLE, kinds.CLUSTER_ROLE) for found in snapshot.all(kind)}
    yield from filter(None, map(_aggregated, roles.values()))

    # Routes elsewhere reach no listener. The stack's own bindings are compared with the plan.
    deployers: dict[str, set[RbacSubject]] = {}
    for team in plan.teams.values():
        namespaces = lookup.with_selected(snapshot.cluster, team.contract).namespaces
        deployers |= {name: set(_subjects(*team.rights)) for name in namespaces}
    admitted = {"", *deployers, *(gateway.gateway.namespace for gateway in plan.gateways.values())}
    own = {made.identity for team in plan.teams.values() for made in team.rights}
    cluster_wide = snapshot.all(kinds.CLUSTER_ROLE_BINDING)
    trusted = _administrators(cluster_wide, deployers) | _cert_manager(snapshot, plan)
    for binding in (*cluster_wide, *snapshot.all(kinds.ROLE_BINDING)):
        ref = binding.body["roleRef"]
        key = f"{binding.namespace}/{ref['name']}" if ref["kind"] == "Role" else ref["name"]
        role = roles.get((binding.group, ref["kind"], key))
        if role is None or binding.namespace not in admitted or binding.identity in own:
            continue
        resources = writable(role)
        is_only_routes = set(resources) <= set(ROUTE_RESOURCES)
        allowed = trusted.union(deployers.get(binding.namespace, ())) if is_only_routes else trusted
        others = [holder for holder in _subjects(binding) if holder not in allowed and not _is_controller(holder, role)]
        if resources and others:
            yield _too_wide(binding, role, others, resources)


def writable(role: Manifest) -> list[str]:
    """Return the guarded resources that the role's holders can change, or give themselves the right to change."""
    named: set[str] = set()
    for rule in role.body.get("rules") or ():
        if {"*", GATEWAY_GROUP} & set(rule.get("apiGroups", ())) and _WRITES & set(rule["verbs"]):
            named.update(rule.get("resources", ()))
        if any(_allows(rule, *way) for way in _WAYS_TO_ANY_RIGHT) and not rule.get("resourceNames"):
            named.add("*")
    return [resource for resource in _GUARDED if {"*", resource} & named]


def _allows(rule: Json, group: str, resources: tuple[str, ...], verbs: tuple[str, ...]) -> bool:
    wanted = {"apiGroups": (group,), "resources": resources, "verbs": verbs}
    return all({"*", *names} & set(rule.get(key, ())) for key, names in wanted.items())


def _listed(resources: list[str]) -> str:
    return "every route, Gateway, ListenerSet and grant" if len(resources) == len(_GUARDED) else ", ".join(resources)


def _too_wide(binding: Manifest, role: Manifest, subjects: list[RbacSubject], resources: list[str]) -> Finding:
    where = f"in {binding.namespace}" if binding.namespace else "in every namespace"
    message = f"{binding} lets {', '.join(map(str, subjects))} write {_listed(resources)} {where}, through {role}"
    fix = f"Declare them as a team's deployers and narrow it (`{binding.kubectl('edit')}`), or ignore it."
    return warning(Code.ROUTE_RIGHTS_WIDER, message, fix, subject=binding.key)


def _aggregated(role: Manifest) -> Finding | None:
    """Warn of a role that adds route rights to a built-in role, whose every holder gets them with no binding."""
    labels = role.labels
    targets = [name for name in ("view", "edit", "admin") if labels.get(_AGGREGATE_TO + name) == "true"]
    resources = writable(role)
    # `view` and `edit` bear these labels themselves, and only repeat the rules of others.
    if role.namespace or role.name in ("view", "edit") or not targets or not resources:
        return None
    message = f"{role} lets everyone with the role {' or '.join(targets)} write {_listed(resources)}"
    fix = f"Remove its aggregate-to labels (`{role.kubectl('edit')}`), and declare deployers."
    return warning(Code.ROUTE_RIGHTS_AGGREGATED, message, fix, subject=role.key)


def _administrators(cluster_wide: list[Manifest], deployers: dict[str, set[RbacSubject]]) -> set[RbacSubject]:
    """Return the subjects that hold cluster-admin, except teams and crowds such as system:authenticated."""
    of_teams = {subject for subjects in deployers.values() for subject in subjects}
    of_teams |= {RbacSubject("Group", f"system:serviceaccounts:{namespace}") for namespace in deployers}

    def is_administrator(subject: RbacSubject) -> bool:
        runs_in_a_team = subject.kind == "ServiceAccount" and subject.name.partition("/")[0] in deployers
        return not (runs_in_a_team or subject in of_teams or subject.name in _CROWDS)

    bindings = (binding for binding in cluster_wide if binding.body["roleRef"]["name"] == _ADMINISTRATOR)
    return set(filter(is_administrator, _subjects(*bindings)))


def _is_controller(subject: RbacSubject, role: Manifest) -> bool:
    """Tell whether this is Kubernetes' own controller. Anyone may name a role so, but not run in kube-system."""
    is_system = subject.kind == "ServiceAccount" and subject.name.startswith("kube-system/")
    is_manager = subject == RbacSubject("User", "system:kube-controller-manager")
    return role.name.startswith("system:") and (is_system or is_manager)


def _cert_manager(snapshot: Snapshot, plan: Plan) -> set[RbacSubject]:
    """Return cert-manager's accounts, which must write routes in order to answer HTTP-01 challenges."""
    namespace = plan.config.tls.cert_manager.namespace
    controllers = snapshot.all(kinds.DEPLOYMENT, namespace, labels=lookup.CERT_MANAGER_LABELS)
    accounts = (controller.spec["template"]["spec"].get("serviceAccountName", "default") for controller in controllers)
    return {RbacSubject("ServiceAccount", f"{namespace}/{account}") for account in accounts}
