"""The admission policies by which the API server keeps each team to what it owns.

They go by the object's namespace, never by who applies it. Names enter CEL only through `literal`, and
the CEL is plain enough for `check` to evaluate the very same text offline.
"""

import collections
from collections.abc import Collection, Iterator, Sequence

from ..config.load import Stack
from ..controllers.cilium import versions
from ..controllers.cilium.admission import one_route
from ..controllers.envoy_gateway.installation import GROUP
from ..controllers.envoy_gateway.plan import admission as by_policies
from ..findings import Place
from ..kube import hostnames
from ..kube.cel import SPEC_CHANGES, covers, literal, named, owns, refusal, within
from ..kube.objects import GATEWAY_GROUP, Json, Manifest
from ..kube.route_kinds import HOSTNAME_KINDS, HTTP_KINDS, ROUTE_RESOURCES
from ..kube.version import Version
from . import metadata, policy_access, steps
from .contract import NAMESPACE, Contract, TeamListener

_API = "admissionregistration.k8s.io/v1"
_MOST_NAMES_SHOWN = 20

_PARENT_NAMESPACE = "(has(p.namespace) ? p.namespace : request.namespace)"
_PARENT_KIND = "(has(p.kind) ? p.kind : 'Gateway')"
_PARENT = f"({_PARENT_KIND} + ' ' + {_PARENT_NAMESPACE} + '/' + p.name)"


def route_checks(contract: Contract, gateways: Collection[tuple[str, str]]) -> tuple[dict[str, str], list[Json]]:
    """Return a team policy's variables and validations. `gateways` are the platform's, by namespace and name."""
    variables = {
        "parents": f"has(object.spec.parentRefs) ? object.spec.parentRefs.filter(p, {_is_platform(gateways)}) : []",
        "hostnames": "size(variables.parents) > 0 && has(object.spec.hostnames) ? object.spec.hostnames : []",
        "rules": "size(variables.parents) > 0 && has(object.spec.rules) ? object.spec.rules : []",
        "foreignHosts": f"variables.hostnames.filter(h, !({owns(contract.hosts, contract.foreign_hosts)}))",
        **one_route.variables(),
    }
    stall_checks = one_route.checks(
        contract.team, contract.listeners, may_use_regex=contract.regex, has_allow_lists=not contract.behind_proxy
    )
    pairs = [*policy_access.checks(contract), *policy_access.hsts_checks(contract), *stall_checks]
    validations = [
        *_attachment_checks(contract),
        *_hostname_checks(contract),
        *_passthrough_checks(contract),
        *(refusal(expression, message) for expression, message in pairs),
    ]
    return variables, validations


def route_policy(
    stack: Stack, contract: Contract, vouches_for: Sequence[str] = ()
) -> tuple[tuple[Manifest, ...], steps.AwaitPolicy]:
    """Return a team's policy and its binding, and the step that waits until they are in force.

    `vouches_for` names what is written before this policy, and changes its revision. The API server loads policies in
    the order of their writing, so the step then waits for those too.
    """
    gateways = [(gateway.namespace, name) for name, gateway in stack.config.gateways.items()]
    variables, validations = route_checks(contract, gateways)
    revision = metadata.digest([variables, validations, contract.namespaces, *vouches_for])
    probe = refusal(f"object.metadata.name != {literal(steps.POLICY_PROBE)}", f"policy revision {revision}")
    spec = {
        "matchConditions": named({"spec-changes": SPEC_CHANGES}),
        "variables": named(variables),
        "validations": [probe, *validations],
    }
    routes = scope([GATEWAY_GROUP], list(ROUTE_RESOURCES), contract.namespaces)
    labels = metadata.team_mark(stack.name, contract.team)
    objects = bound(f"bordure-routes.{contract.team}", stack.place("teams", contract.team), labels, routes | spec)
    return objects, steps.AwaitPolicy(team=contract.team, namespace=contract.namespaces[0], revision=revision)


def policy_for_policies(stack: Stack, contract: Contract, *, shares_closed_port: bool) -> tuple[Manifest, ...]:
    """Return the admission policy for the policies that a team writes for its routes, and its binding."""
    checks = by_policies.policy_checks(contract, shares_closed_port=shares_closed_port)
    spec = scope([GROUP], by_policies.RESOURCES, contract.namespaces) | {
        "matchConditions": named({"spec-changes": SPEC_CHANGES}),
        "validations": [refusal(*check) for check in checks],
    }
    labels = metadata.team_mark(stack.name, contract.team)
    return bound(f"bordure-policies.{contract.team}", stack.place("teams", contract.team), labels, spec)


def issuer_policy(stack: Stack, issuers: Sequence[str], team_namespaces: Sequence[str]) -> tuple[Manifest, ...]:
    """Return the policy that keeps teams from the stack's ClusterIssuers, which cert-manager lets anyone ask."""
    ref = "object.spec.issuerRef"
    is_ours = f"has({ref}.kind) && {ref}.kind == 'ClusterIssuer' && {ref}.name in {literal(sorted(issuers))}"
    message = "This issuer serves the platform's Gateways alone. Ask the platform for a host, or use your own Issuer."
    resources = ["certificates", "certificaterequests", "orders", "challenges"]
    spec = scope(["cert-manager.io", "acme.cert-manager.io"], resources, team_namespaces)
    unchanged = "request.operation == 'UPDATE' && object.spec == oldObject.spec"
    spec["validations"] = [refusal(f"({unchanged}) || !({is_ours})", message)]
    return bound("bordure-issuers", stack.place("tls"), metadata.stack_mark(stack.name), spec)


def scope(
    groups: list[str], resources: list[str], namespaces: Sequence[str], operations: Sequence[str] = ("CREATE", "UPDATE")
) -> Json:
    rule = {"apiGroups": groups, "apiVersions": ["*"], "operations": list(operations), "resources": resources}
    constraints = in_namespaces(namespaces) | {"resourceRules": [rule | {"scope": "Namespaced"}]}
    return {"failurePolicy": "Fail", "matchConstraints": constraints}


def in_namespaces(namespaces: Sequence[str]) -> Json:
    selector = metadata.namespace_selector(namespaces)
    return {"matchPolicy": "Equivalent", "namespaceSelector": selector, "objectSelector": {}}


def bound(name: str, place: Place, labels: dict[str, str], spec: Json, **settings: object) -> tuple[Manifest, ...]:
    """Return the policy, and a binding of the same name with these settings."""
    policy = metadata.make(_API, "ValidatingAdmissionPolicy", name, place, labels, spec=spec)
    return policy, binding(name, place, labels, {"policyName": name, **settings})


def binding(name: str, place: Place, labels: dict[str, str], spec: Json) -> Manifest:
    spec = {"validationActions": ["Deny"]} | spec
    return metadata.make(_API, "ValidatingAdmissionPolicyBinding", name, place, labels, spec=spec)


def _is_platform(gateways: Collection[tuple[str, str]]) -> str:
    """Return CEL that tests whether the parent `p` is the platform's, however its kind and group are spelt."""
    keys = sorted(f"{namespace}/{name}" for namespace, name in gateways)
    namespaces = sorted({namespace for namespace, _ in gateways})
    return (
        f"{_PARENT_NAMESPACE} + '/' + p.name in {literal(keys)}"
        f" || ({_PARENT_KIND} == 'ListenerSet' && {_PARENT_NAMESPACE} in {literal(namespaces)})"
    )


def _holders(listener: TeamListener, team: str) -> list[str]:
    """Name the listener's holder as `_PARENT` does, and then its holder after a switch of the team's listenerSet."""
    return ["{} {}/{}".format(*place.parent) for place in (listener, listener.moved(team))]


def _listed(names: Sequence[str], team: str) -> str:
    shown = ", ".join(names[:_MOST_NAMES_SHOWN]) or "none"
    more = f", and more (kubectl get configmap {team} -n {NAMESPACE} -o yaml)"
    return shown + (more if len(names) > _MOST_NAMES_SHOWN else "")


def _attachment_checks(contract: Contract) -> Iterator[Json]:
    sections: dict[str, list[str]] = collections.defaultdict(list)
    ports: dict[str, set[int]] = collections.defaultdict(set)
    twins: dict[str, str] = {}
    team = contract.team
    for listener in contract.listeners:
        # A route may also name the second, so as to survive that switch.
        parent, twin = _holders(listener, team)
        twins[parent] = twin
        sections[parent].append(listener.name)
        ports[parent].add(listener.port)
    usable = "; ".join(f"{_listed(names, team)} of {parent}" for parent, names in sections.items()) or "none"
    leaks = Version.parse(contract.cilium) < versions.Since.LISTENER_ISOLATION
    tests = [
        f"((has(p.sectionName) ? {_PARENT} in {literal([parent, twins[parent]])} && p.sectionName in {literal(names)}"
        f" : {literal(not leaks)} && {_PARENT} == {literal(parent)})"
        f" && (!has(p.port) || p.port in {literal(sorted(ports[parent]))}))"
        for parent, names in sections.items()
    ]
    kinds = [*HOSTNAME_KINDS, *dict.fromkeys(f"{port.protocol}Route" for port in contract.ports)]
    yield refusal(
        f"size(variables.parents) == 0 || object.kind in {literal(kinds)}",
        f"The platform's Gateways take only these kinds: {', '.join(kinds)}.",
    )
    to_hosts = f"variables.parents.all(p, {' || '.join(tests) or 'false'})"
    has_hosts = f"object.kind in {literal(HOSTNAME_KINDS)}"
    yield refusal(
        f"!({has_hosts}) || {to_hosts}" if contract.ports else to_hosts,
        f"The team {team} may attach only to its own listeners{', named by sectionName' if leaks else ''}: {usable}.",
    )
    if contract.ports:
        own = ["{}Route {} {}/{} {}".format(port.protocol, *port.parent, port.name) for port in contract.ports]
        is_own = f"has(p.sectionName) && object.kind + ' ' + {_PARENT} + ' ' + p.sectionName in {literal(own)}"
        shown = _listed([f"{port.name} ({port.protocol}) of {port.gateway}" for port in contract.ports], team)
        message = f"The team {team} may attach only to its own ports, named by sectionName: {shown}."
        yield refusal(f"{has_hosts} || variables.parents.all(p, {is_own})", message)


def _hostname_checks(contract: Contract) -> Iterator[Json]:
    team = contract.team
    usable = _listed(contract.hosts, team)
    if contract.foreign_hosts:
        usable += f" (but not {_listed(contract.foreign_hosts, team)})"
    start, end = f"The team {team} does not own the hostname ", f". It may use: {usable}."
    naming = {"messageExpression": f"{literal(start)} + variables.foreignHosts[0] + {literal(end)}"}
    yield refusal("size(variables.foreignHosts) == 0", f"{start}given{end}") | naming

    # A host kept off a Gateway must not come in through the team's wildcard there.
    gateways = {tuple(_holders(listener, team)): listener.gateway for listener in contract.listeners}
    for holders, gateway in gateways.items():
        here = sorted({listener.host for listener in contract.listeners if listener.gateway == gateway})
        kept_off = [host for host in contract.hosts if host not in here and hostnames.governing(here, host)]
        if kept_off:
            yield refusal(
                f"!variables.parents.exists(p, {_PARENT} in {literal(holders)})"
                f" || variables.hostnames.all(h, !({within(kept_off)}) || {owns(here, kept_off)})",
                f"These hosts of the team {team} are not served on the Gateway {gateway}: {_listed(kept_off, team)}.",
            )


def _passthrough_checks(contract: Contract) -> Iterator[Json]:
    """Yield the check that keeps HTTP routes off passthrough listeners, where Cilium would serve them in clear."""
    passing = [listener for listener in contract.listeners if listener.protocol == "TLS"]
    homes = [*passing, *(listener.moved(contract.team) for listener in passing)]
    listed = literal([["{} {}/{}".format(*home.parent), home.name, home.host] for home in homes])
    overlaps = f"variables.hostnames.exists(h, {covers('h', 'l[2]')} || {covers('l[2]', 'h')})"
    lands = f"has(p.sectionName) ? p.sectionName == l[1] : size(variables.hostnames) == 0 || {overlaps}"
    shown = _listed([listener.name for listener in passing], contract.team)
    if passing:
        yield refusal(
            f"!(object.kind in {literal(HTTP_KINDS)})"
            f" || !variables.parents.exists(p, {listed}.exists(l, {_PARENT} == l[0] && ({lands})))",
            "Name a listener for HTTPS or HTTP in sectionName. Cilium would serve this route in clear through a "
            f"passthrough listener, which is for TLSRoutes alone: {shown}.",
        )
