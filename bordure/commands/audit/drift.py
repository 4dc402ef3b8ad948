"""Compares the stack's objects with the cluster's, and finds the changed, the missing and the extra ones."""

import functools
import json
from collections.abc import Callable, Iterator

from ...cluster import lookup
from ...cluster.api import if_allowed
from ...cluster.snapshot import Snapshot
from ...deploy import helper_routes
from ...deploy.state import PulumiFailed, StateBackend
from ...findings import CannotTell, Code, Finding, FindingsError, error, some_of, warning
from ...health import backends
from ...kube import kinds, selectors
from ...kube.helm_values import value_at
from ...kube.objects import GATEWAY_GROUP, MANAGED_BY, TEAM_LABEL, Json, Kind, Manifest, condition
from ...kube.route_kinds import ROUTE_KINDS
from ...plan import metadata
from ...plan.model import NodePortPlan, Plan
from ...routing import logins
from ...routing.routes import Route, read_route
from ...validation.structural import Schema
from .differences import Drift, differences, is_custom, schema_in, summary

PUT_BACK = "Run `pulumi up --refresh`"
HOLDS_SECRET = "it holds a secret, which only Pulumi can read"

_ADMISSION_API = "admissionregistration.k8s.io/v1"
# These are searched even where the plan has none, since the last of a kind may be the one that was dropped.
_EDGE_KINDS = (
    *(kinds.GATEWAY_CLASS, kinds.GATEWAY, kinds.LISTENER_SET, kinds.REFERENCE_GRANT, kinds.CERTIFICATE),
    *(kinds.CLUSTER_ISSUER, kinds.SERVICE, kinds.CONFIG_MAP, kinds.ROLE, kinds.ROLE_BINDING),
    *(kinds.DEPLOYMENT, kinds.RESOURCE_QUOTA, kinds.POOL, kinds.L2_POLICY),
    Kind(_ADMISSION_API, "ValidatingAdmissionPolicy"),
    Kind(_ADMISSION_API, "ValidatingAdmissionPolicyBinding"),
    *(kinds.CLASS_CONFIG, kinds.BACKEND_TLS_POLICY, kinds.BGP_CLUSTER, kinds.BGP_PEER, kinds.BGP_ADVERTISEMENT),
)
# Others' objects of these kinds are large or private, so they are never fetched in bulk.
_READ_SINGLY = (kinds.SECRET, kinds.CONFIG_MAP)
_PATIENCE_SECONDS = 15


def check(snapshot: Snapshot, plan: Plan) -> Iterator[Finding]:
    yield from _declared(snapshot, plan)
    yield from _extra(snapshot, plan)


def changed(declared: Manifest, found: list[Drift]) -> Finding:
    message = f"{declared} differs from the stack: {summary(found)}"
    fix = f"{PUT_BACK}, or change the stack to match."
    if any(difference.declared is None for difference in found):
        fix += f" What someone else added may stay: once nothing needs it, remove it with `{declared.kubectl('edit')}`."
    return error(Code.DRIFT_CHANGED, message, fix, declared.place(), declared.key)


def _declared(snapshot: Snapshot, plan: Plan) -> Iterator[Finding]:
    open_api = functools.cache(lambda version: if_allowed(lambda: snapshot.cluster.open_api(version)) or {})

    @functools.cache
    def schema(kind: Kind) -> Schema | None:
        return schema_in(open_api(kind.api_version), kind.kind)

    node_ports = {app.node_port.service: app.node_port for app in plan.apps.values() if app.node_port}
    contracts = {team.contract_map for team in plan.teams.values()}
    revisions_of_secrets: set[Manifest] = set()
    for app in plan.apps.values():
        revisions_of_secrets.update(app.companions if plan.stack.hides([route.body for route in app.routes]) else ())
    listed = functools.cache(lambda kind: {manifest.key: manifest for manifest in snapshot.all(kind)})
    for declared in plan.objects:
        kind, namespace = declared.api_kind, declared.namespace or None
        name = declared.name if kind in _READ_SINGLY else None
        live = snapshot.get(kind, name, namespace) if name else listed(kind).get(declared.key)
        if live is None:
            if snapshot.sees(kind, namespace, name):
                message = f"{declared} is in the stack, and not in the cluster"
                yield error(Code.DRIFT_MISSING, message, f"{PUT_BACK}.", declared.place(), declared.key)
        elif declared in revisions_of_secrets or plan.stack.hides(declared.body):
            snapshot.skip(f"the fields of {declared}", HOLDS_SECRET)
        elif is_custom(declared) and schema(kind) is None:
            snapshot.skip(f"the fields of each {kind.kind}", "the API server does not show its schema")
        elif declared not in contracts:
            body = _with_backend(snapshot, node_ports[declared], live) if declared in node_ports else declared.body
            if found := differences(body, live.body, schema(kind) if is_custom(declared) else None):
                yield changed(declared, found)


def _with_backend(snapshot: Snapshot, plan: NodePortPlan, live: Manifest) -> Json:
    """Return a NodePort's Service, completed with the selector and target port of the app's own Service."""
    try:
        backend = backends.describe(snapshot, plan.lookup)
    except CannotTell:
        raise
    except FindingsError as problem:
        snapshot.skip(f"the selector of {live}", problem.findings[0].message)
        target = live.spec.get("ports", [{}])[0].get("targetPort")
        backend = {"selector": live.spec.get("selector"), "targetPort": target}
    return plan.service.body | {"spec": plan.spec(backend)}


def _extra(snapshot: Snapshot, plan: Plan) -> Iterator[Finding]:
    planned = {manifest.identity for manifest in plan.objects}
    has_failed = functools.cache(lambda: _last_run_failed(plan))
    for live in _marked(snapshot, plan):
        if live.identity not in planned:
            planned.add(live.identity)
            yield _left_over(snapshot, live, has_failed())
    for live, effect, report in _unmarked(snapshot, plan):
        if live.identity not in planned:
            message, fix = f"{live} is not in the stack, and {effect}", "Declare it in the stack"
            if routes := _routes_using(snapshot, live):
                message, fix = f"{message}; it serves {some_of(routes, 3)}", f"{fix}, or move those routes off it."
            else:
                fix += f", or `{live.kubectl('delete')}`." if _is_surely_unused(snapshot, live) else "."
            yield report(Code.DRIFT_EXTRA, message, fix, subject=live.key)


def _is_surely_unused(snapshot: Snapshot, live: Manifest) -> bool:
    """Tell whether nothing unseen can use the object: no unreadable route, and no Gateway that needs the grant."""
    guests = live.spec.get("from") or () if live.kind == kinds.REFERENCE_GRANT.kind else ()
    is_for_routes = all(guest.get("kind") in ROUTE_KINDS for guest in guests)
    return is_for_routes and all(map(snapshot.sees, snapshot.route_kinds()))


def _left_over(snapshot: Snapshot, live: Manifest, has_failed: bool) -> Finding:
    """Report a labelled object that the stack lacks. `up` deletes last, so after a failed run it may still serve."""
    message = f"{live} has this stack's label, and is not in the stack"
    fix = "Run `pulumi up`. If that passes and leaves it, no stack manages it: take the label off."
    if has_failed:
        message, fix = f"{message}; the last run failed", "Keep it. Correct what failed, and run `pulumi up` again."
    whole = snapshot.get(live.api_kind, live.name, live.namespace or None)
    if routes := _routes_using(snapshot, whole or live):
        message += f"{', and' if has_failed else ';'} it still serves {some_of(routes, 3)}"
        fix = fix if has_failed else "Keep it until those routes have moved off it, or declare it in the stack again."
    return error(Code.DRIFT_EXTRA, message, fix, subject=live.key)


def _marked(snapshot: Snapshot, plan: Plan) -> Iterator[Manifest]:
    """Yield the objects that `up` once made, without those to which charts and controllers passed the label on."""
    mark = selectors.as_text(metadata.stack_mark(plan.stack.name))
    candidates = (*_EDGE_KINDS, *snapshot.route_kinds(), *(made.api_kind for made in plan.objects))
    for kind in dict.fromkeys(candidates):
        for live in snapshot.all(kind, labels=mark, only_metadata=True) if kind != kinds.NAMESPACE else ():
            meta = live.body["metadata"]
            is_ours = MANAGED_BY.items() <= meta["labels"].items() or TEAM_LABEL in meta["labels"]
            if is_ours and not meta.get("ownerReferences") and not meta.get("deletionTimestamp"):
                yield live


def _unmarked(snapshot: Snapshot, plan: Plan) -> Iterator[tuple[Manifest, str, Callable[..., Finding]]]:
    """Yield anyone's objects that change what the edge serves, except routes in a team's namespaces."""
    gateways = {gateway.gateway.key for gateway in plan.gateways.values()}
    platform = {gateway.gateway.namespace for gateway in plan.gateways.values()}
    contracts = (lookup.with_selected(snapshot.cluster, team.contract) for team in plan.teams.values())
    teams = {namespace for terms in contracts for namespace in terms.namespaces}
    for live in snapshot.all(kinds.LISTENER_SET):
        if (parent := _parent(live.spec["parentRef"], live)) in gateways and live.namespace in platform:
            yield live, f"adds listeners to the Gateway {parent}", error
    for live in snapshot.all(kinds.REFERENCE_GRANT):
        is_for_logins = logins.LABEL in live.labels and {guest["namespace"] for guest in live.spec["from"]} <= platform
        if live.namespace in platform | teams and not is_for_logins:
            yield live, f"opens the namespace {live.namespace} to references from others", warning
    parents = gateways | {made.key for gateway in plan.gateways.values() for made in gateway.listener_sets}
    for live in snapshot.routes():
        if live.namespace not in teams and not _solves_challenge(snapshot, live):
            statuses = live.status.get("parents") or ()
            accepted = [own["parentRef"] for own in statuses if condition(own, "Accepted").get("status") == "True"]
            refs = (live.spec.get("parentRefs") or ()) if live.namespace in platform else accepted
            named = (_parent(ref, live) for ref in refs if ref.get("group", GATEWAY_GROUP) == GATEWAY_GROUP)
            if attached := sorted(parents.intersection(named)):
                yield live, f"attaches to {attached[0]} from a namespace that no team's policy bounds", error


def _parent(ref: Json, child: Manifest) -> str:
    return f"{ref.get('namespace', child.namespace)}/{ref['name']}"


def _solves_challenge(snapshot: Snapshot, route: Manifest) -> bool:
    owner = route.controller
    if owner.get("kind") != kinds.CHALLENGE.kind:
        return False
    uids = [challenge.uid for challenge in snapshot.all(kinds.CHALLENGE, route.namespace, only_metadata=True)]
    return owner["uid"] in uids or not snapshot.sees(kinds.CHALLENGE, route.namespace)


def _routes_using(snapshot: Snapshot, used: Manifest) -> list[str]:
    """Return the routes that use a Service, workload, grant or parent. No finding advises deleting other kinds."""
    routes = (read_route(live) for live in snapshot.routes() if helper_routes.LABEL not in live.labels)
    services = _services_of(snapshot, used)
    return [str(route) for route in routes if _uses(route, used, services)]


def _last_run_failed(plan: Plan) -> bool:
    """Tell whether the last update failed. Return False if Pulumi cannot say: an auditor needs no state access."""
    backend = StateBackend(plan.stack.name, plan.stack.folder)
    try:
        runs = json.loads(backend.run("stack", "history", "--json", timeout=_PATIENCE_SECONDS))
    except (PulumiFailed, ValueError):
        return False
    return next((run.get("result") for run in runs if run.get("kind") == "update"), None) == "failed"


def _uses(route: Route, used: Manifest, services: set[str]) -> bool:
    backends = [reference for _, reference in route.references()]
    if used.kind == kinds.REFERENCE_GRANT.kind:
        guests = {(source.get("kind"), source.get("namespace")) for source in used.spec.get("from") or ()}
        names = {target.get("name") for target in used.spec.get("to") or ()}
        is_let_in = (route.kind, route.namespace) in guests
        return is_let_in and any(to.namespace == used.namespace and names & {None, to.name} for to in backends)
    is_attached = any(parent.owner == (used.kind, used.key) for parent in route.parents)
    return is_attached or any(to.kind == kinds.SERVICE.kind and to.key in services for to in backends)


def _services_of(snapshot: Snapshot, used: Manifest) -> set[str]:
    """Return the object's key if it is a Service, or the keys of the Services that lead to its pods."""
    if used.api_kind == kinds.SERVICE:
        return {used.key}
    if used.api_kind not in kinds.ROLLING:
        return set()
    pods = value_at(used.body, "spec.template.metadata.labels") or {}
    selecting = (service for service in snapshot.all(kinds.SERVICE, used.namespace) if service.spec.get("selector"))
    return {service.key for service in selecting if selectors.selects({"matchLabels": service.spec["selector"]}, pods)}
