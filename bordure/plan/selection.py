"""Plans what binds the namespaces that teams take by a label.

A listener has one selector, so the namespaces that a team names get its label too, and the Gateways' own get that key
with the platform's value. Admission judges only writes, so a namespace may get a team's label only as it is made.
"""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

from ..config.load import Stack
from ..config.teams import PLATFORM_VALUE
from ..controllers.cilium.admission import siblings
from ..findings import Code, Finding, Place, error
from ..kube import selectors
from ..kube.cel import every, literal, named, refusal
from ..kube.helm_values import value_at
from ..kube.objects import NAMESPACE_LABEL, Json, Manifest
from ..kube.route_kinds import HTTP_KINDS, ROUTE_KINDS
from . import contract, metadata, policy, steps, teams
from .contract import Contract
from .model import Plan, SelectionPlan

_NAME = "object.metadata.name"


def mistakes(stack: Stack) -> Iterator[Finding]:
    """Report selectors that could take one namespace: all must have the same key, and each its own value."""
    taken: dict[tuple[str, str], str] = {}
    for team, settings in stack.config.teams.items():
        for key, value in settings.selected_labels.items():
            if rival := next((name for label, name in taken.items() if label[0] != key or label[1] == value), None):
                message = f"a namespace could match both this selector and that of the team {rival}"
                fix = "Select by the same label in every team, and give each team a value of its own."
                yield error(Code.NAMESPACE_CLAIMED_TWICE, message, fix, stack.place("teams", team, "namespaceSelector"))
            taken.setdefault((key, value), team)


def platform_labels(stack: Stack) -> dict[str, str]:
    """Return the label by which the listeners of selecting teams admit the Gateways' own namespaces."""
    return {key: PLATFORM_VALUE for team in stack.config.teams.values() for key in team.selected_labels}


def with_selection(plan: Plan) -> Plan:
    stack, contracts = plan.stack, [team.contract for team in plan.teams.values()]
    selecting = [terms for terms in contracts if terms.namespace_selector]
    if not selecting:
        return plan
    key = next(iter(selecting[0].namespace_selector))
    homes = sorted({gateway.namespace for gateway in stack.config.gateways.values()})
    reserved = sorted({*teams.platform_namespaces(stack), *(name for terms in contracts for name in terms.namespaces)})
    copies = {terms.team: list(_copies(plan, terms)) for terms in selecting}
    bounds = [made for terms in selecting for made in (*copies[terms.team], *_team_guard(stack, terms, reserved))]
    revision = metadata.digest([homes, *(made.spec for made in bounds)])
    for_gateways = f"This value of the label is for the namespaces of the platform's Gateways (revision {revision})."
    guard = _guard(stack, None, {key: PLATFORM_VALUE}, homes, [refusal("!variables.gains", for_gateways)])
    values = {terms.team: value for terms in selecting for value in terms.namespace_selector.values()}
    step = steps.SelectNamespaces(
        key=key,
        teams={value: team for team, value in values.items()},
        named=dict.fromkeys(reserved)
        | dict.fromkeys(homes, PLATFORM_VALUE)
        | {name: values[terms.team] for terms in selecting for name in terms.namespaces},
        policies={
            team: tuple(it.name for it in made if "validations" in it.spec and "paramKind" not in it.spec)
            for team, made in copies.items()
        },
        revision=revision,
    )
    return dataclasses.replace(plan, selection=SelectionPlan(tuple(bounds), guard, step))


def _suffix(label: Mapping[str, str]) -> str:
    """Return the end of a policy's name. The policy of an earlier label must last until no listener admits that."""
    return f"selected-{metadata.digest(label)[:6]}"


def _copies(plan: Plan, terms: Contract) -> Iterator[Manifest]:
    """Yield for the selected namespaces a copy of each policy that binds the team's named ones, with its binding."""
    labels, place = metadata.team_mark(plan.stack.name, terms.team), _place(plan.stack, terms.team)
    not_named = {"key": NAMESPACE_LABEL, "operator": "NotIn", "values": sorted(terms.namespaces)}
    selected = {"namespaceSelector": {"matchLabels": terms.namespace_selector, "matchExpressions": [not_named]}}
    ours = [made for made in plan.objects if made.is_planned]
    bindings = {made.name: made.spec for made in ours if made.kind == "ValidatingAdmissionPolicyBinding"}
    for made in (made for made in ours if made.kind == "ValidatingAdmissionPolicy"):
        scope = made.spec["matchConstraints"]
        binds = selectors.selects(scope["namespaceSelector"], {NAMESPACE_LABEL: terms.namespaces[0]})
        if binds and value_at(made.spec, "paramKind.kind") not in ROUTE_KINDS:
            further = _limits(plan.stack, terms) if made is plan.teams[terms.team].policy[0] else []
            spec = made.spec | {"matchConstraints": scope | selected, "validations": made.spec["validations"] + further}
            settings = {name: value for name, value in bindings[made.name].items() if name != "policyName"}
            yield from policy.bound(f"{made.name}.{_suffix(terms.namespace_selector)}", place, labels, spec, **settings)


def _limits(stack: Stack, terms: Contract) -> list[Json]:
    """Return the checks that stand in for what can be made only for a named namespace: comparisons, and grants."""
    checks = [(f"size(variables.parents) == 0 || object.kind in {literal(HTTP_KINDS)}", "this kind of route")]
    if terms.experimental:  # Without its ReferenceGrant, a login could not ask its Service.
        checks.append((f"variables.rules.all(r, {every('r.filters', 'f', '!has(f.externalAuth)')})", "a login filter"))
    if any(stack.config.controller(listener.gateway).can_stall for listener in terms.listeners):
        checks += siblings.without_comparison()
    start = f"A namespace that the team {terms.team} has by its label may not hold"
    return [
        refusal(expression, f"{start} {what}. Use one that the stack names: {', '.join(terms.namespaces)}.")
        for expression, what in checks
    ]


def _team_guard(stack: Stack, terms: Contract, reserved: Sequence[str]) -> tuple[Manifest, ...]:
    team, own = terms.team, literal(f"{terms.team}-")
    contract_map = f"resource('configmaps').namespace({literal(contract.NAMESPACE)}).name({literal(team)})"
    # Argo CD writes as one user for all teams, and can be held only to names.
    others = literal(sorted(f"{name}-" for name in stack.config.teams if name != team))
    is_anothers = f"{others}.exists(p, {_NAME}.startsWith(p) && !({_NAME}.startsWith({own}) && size({own}) > size(p)))"
    checks = {
        f"authorizer.group('').{contract_map}.check({literal(teams.SELECT)}).allowed()": (
            f"Only the deployers of the team {team} may give a namespace its label, or take that away."
        ),
        "!variables.gains || request.operation == 'CREATE'": (
            f"A namespace joins the team {team} only as it is made, since nothing has judged what it holds by now. "
            "Make a new one that has the label from the start."
        ),
        f"!variables.gains || !({_NAME} in {literal(reserved)} || {is_anothers})": (
            f"This name is the platform's or another team's. Start it with {team}-."
        ),
    }
    return _guard(stack, team, terms.namespace_selector, terms.namespaces, [refusal(*it) for it in checks.items()])


def _guard(
    stack: Stack, team: str | None, label: dict[str, str], own: Sequence[str], checks: Sequence[Json]
) -> tuple[Manifest, ...]:
    """Return the policy on a label's coming and going. The namespaces `own` keep it, and `checks` bind all others."""
    ((key, value),) = ((literal(key), literal(value)) for key, value in label.items())
    now, before = (
        f"({it} != null && has({it}.metadata.labels) && {key} in {it}.metadata.labels"
        f" && {it}.metadata.labels[{key}] == {value})"
        for it in ("object", "oldObject")
    )
    is_own = f"{_NAME} in {literal(sorted(own))}"
    kept = f"The Gateways admit this namespace by the label {selectors.as_text(label)}, so it must keep that."
    # A write to a subresource can change labels too.
    resources = ["namespaces", "namespaces/status", "namespaces/finalize"]
    rule = {"apiGroups": [""], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": resources}
    scope = {"matchPolicy": "Equivalent", "namespaceSelector": {}, "objectSelector": {"matchLabels": label}}
    spec = {
        "failurePolicy": "Fail",
        "matchConstraints": scope | {"resourceRules": [rule | {"scope": "*"}]},
        "matchConditions": named({"label-changes": f"{now} != {before}"}),
        "variables": named({"gains": now}),
        "validations": [
            refusal(f"variables.gains || !({is_own})", kept),
            *(check | {"expression": f"{is_own} || {check['expression']}"} for check in checks),
        ],
    }
    labels = metadata.team_mark(stack.name, team) if team else metadata.stack_mark(stack.name)
    name = ".".join(filter(None, ["bordure-namespaces", team, _suffix(label)]))
    return policy.bound(name, _place(stack, team), labels, spec)


def _place(stack: Stack, team: str | None) -> Place:
    return stack.place("teams", team, "namespaceSelector") if team else stack.place("teams")
