"""The edge as the state records it, to compare a plan with."""

import dataclasses
import itertools
import json
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from ..controllers.cilium.versions import CILIUM
from ..diff import Difference, compare
from ..findings import some_of
from ..kube import hostnames
from ..kube.objects import CLUSTER_SCOPED, TEAM_LABEL, Manifest, no_file
from ..kube.version import Version
from ..plan import contract, metadata
from ..plan.contract import ClientSettings, Frontend, TeamListener
from ..plan.model import IssuersPlan, Plan, Release
from ..plan.steps import InstallCrds
from ..routing import assumed, judge
from ..rules.subject import Subject
from ..sources.manifests import applicable
from .state import COMMAND, RELEASE, SECRET, Resource, State

_Objects = dict[tuple[str, str, str], Manifest]


def stack_difference(plan: Plan, state: State, withheld: Collection[Manifest]) -> Difference | None:
    """Gives None where everything is new. The `withheld` objects are named, and not compared."""
    mark = metadata.stack_mark(plan.stack.name).items()
    old = {key: each for key, each in _objects(state.ours).items() if mark <= each.labels.items()}
    if not old:
        return None
    new = {each.identity: each for each in plan.objects}
    # The platform's own namespaces bear no mark, and belong to no component.
    patches = (each for each in state.resources if each.type.endswith(":NamespacePatch") and each.is_on(state.cluster))
    old |= {key: each for key, each in _objects(patches).items() if key in new}
    notes = _set_aside_hidden(old, new, withheld)
    earlier = _plan_as_recorded(plan, state)
    if _content(old) == _content(new) and _platform(earlier) == _platform(plan):
        return Difference((), notes, is_partial=bool(notes))
    on_nodes = plan.config.exposition.host_network
    return _compared(old, new, plan.assumed, notes, plan.cilium_version, on_nodes, (earlier, plan))


def component_difference(
    objects: Sequence[Manifest],
    state: State,
    parent: str,
    listeners: Sequence[TeamListener],
    withheld: Collection[Manifest],
) -> Difference | None:
    """`parent` is the end of the component's URN. A team's program has only its contract's `listeners`."""
    old, own = (
        _objects(state.ours),
        _objects(each for each in state.ours if each.body.get("parent", "").endswith(parent)),
    )
    new = {key: each for key, each in old.items() if key not in own} | {each.identity: each for each in objects}
    notes = _set_aside_hidden(old, new, withheld)
    if not (old or listeners):
        return None
    if _content(old) == _content(new):
        return Difference((), notes, is_partial=True) if notes and withheld else None
    given = [each for each in assumed.parents(one.assumed for one in listeners) if each.identity not in new]
    return _compared(old, new, given, notes, Version.parse(CILIUM), False, (None, None))


def _compared(
    old: _Objects,
    new: _Objects,
    given: Sequence[Manifest],
    notes: Sequence[str],
    cilium: Version,
    host_network: bool,
    plans: tuple[Plan | None, Plan | None],
) -> Difference:
    sides = ([*objects.values(), *given] for objects in (old, new))
    before, after = (
        Subject(objects, judge(objects, cilium=cilium, host_network=host_network), cilium, plan)
        for objects, plan in zip(sides, plans, strict=True)
    )
    found = compare(before, after)
    return dataclasses.replace(found, notes=[*found.notes, *notes], is_partial=bool(notes))


def _objects(resources: Iterable[Resource]) -> _Objects:
    bodies = (each.inputs for each in resources if each.type.startswith("kubernetes:") and each.type != RELEASE)
    named = (each for each in bodies if isinstance(each.get("metadata", {}).get("name"), str))
    # The provider gives the namespace `default` to any kind whose CRD it has not seen yet.
    found = (Manifest(applicable(each, "default") if each["kind"] in CLUSTER_SCOPED else each) for each in named)
    return {each.identity: each for each in found}


def _content(objects: _Objects) -> dict[object, Any]:
    """Without what a run adds: its annotations, and the parts of a contract that only the cluster knows."""
    return {
        key: each.body["data"].get(contract.CONTRACT_KEY)
        if (each.kind, each.namespace) == ("ConfigMap", contract.NAMESPACE) and each.is_planned
        else each.body | {"metadata": (each.labels, _own_annotations(each))}
        for key, each in objects.items()
    }


def _own_annotations(manifest: Manifest) -> dict[str, str]:
    return {key: value for key, value in manifest.annotations.items() if not key.startswith("pulumi.com/")}


def _set_aside_hidden(old: _Objects, new: _Objects, withheld: Collection[Manifest]) -> list[str]:
    """Makes both sides the same where one is secret or not known yet, and says so."""
    encrypted = {key for key, recorded in old.items() if SECRET in json.dumps(recorded.body | {"metadata": None})}
    both = old | new
    aside = {key: made for key, made in both.items() if key in encrypted or made in withheld}
    # The requests that would show a change of a route's neighbour are made from that route's matches too.
    routes = [made for made in aside.values() if made.is_route]
    aside |= {key: made for key, made in both.items() if any(_share_a_host(made, route) for route in routes)}
    for key, made in aside.items():
        stand_in = new.get(key) if key in encrypted else old.get(key)
        for side in (old, new):
            side.pop(key, None)
            if stand_in and not (made.is_route and TEAM_LABEL in made.labels):
                side[key] = stand_in
    names = [str(made) for made in aside.values() if made.kind != "Secret"]
    reason = "These hold a secret or an unknown value, or share a host with such a route, and were not compared"
    return [f"{reason}: {some_of(names, 10)}."] if names else []


def _share_a_host(first: Manifest, second: Manifest) -> bool:
    """A route that names no host, or whose spec is encrypted, may have any host of its team."""
    team = second.labels.get(TEAM_LABEL)
    if not (first.is_route and team and first.labels.get(TEAM_LABEL) == team):
        return False
    names = (route.spec.get("hostnames") or [hostnames.ANY] for route in (first, second))
    return any(itertools.starmap(hostnames.overlap, itertools.product(*names)))


def _plan_as_recorded(plan: Plan, state: State) -> Plan:
    """With those parts that `diff` reads from a plan, and not from objects."""
    releases = {each.chart: each for each in plan.releases}
    cilium, cert_manager = (_release(state, chart, releases.get(chart)) for chart in ("cilium", "cert-manager"))
    crds = _step(state, "gateway-api-crds")
    frontends: dict[str, Frontend] = {}
    for step in (each for each in state.of_type(COMMAND) if each.name.startswith("address/")):
        asked = _step(state, step.name)
        frontends |= ClientSettings.model_validate(asked["reach"]).frontends if asked else plan.client.frontends
    others = {name: each for name, each in plan.client.frontends.items() if name not in plan.gateways}
    return dataclasses.replace(
        plan,
        gateway_api=crds.get("version", plan.gateway_api),
        client=plan.client.model_copy(update={"frontends": others | frontends}),
        cilium=dataclasses.replace(plan.cilium, release=cilium, crds=InstallCrds(**crds) if crds else None),
        issuers=IssuersPlan(cert_manager, None, (), None),
        findings=(),
    )


def _platform(plan: Plan) -> object:
    releases = [(each.chart, each.version, each.namespace, each.name, each.values) for each in plan.releases]
    return releases, plan.cilium.crds and (plan.gateway_api, plan.cilium.crds.experimental), plan.client.frontends


def _step(state: State, name: str) -> Any:
    """Empty where there is none, or it is encrypted."""
    found = state.find(COMMAND, name)
    return json.loads(text) if found and isinstance(text := found.inputs.get("stdin"), str) else {}


def _release(state: State, chart: str, planned: Release | None) -> Release | None:
    if (found := state.find(RELEASE, chart)) is None:
        return None
    values = _as_planned_where_hidden(found.inputs.get("values") or {}, planned.values if planned else {})
    # The chart's file bears the version as the stack spelt it.
    version = found.inputs["chart"].rpartition(f"/{chart}-")[2].removesuffix(".tgz")
    return Release(chart, version, found.inputs["name"], found.inputs["namespace"], values, no_file, "", False)


def _as_planned_where_hidden(recorded: Any, planned: Any) -> Any:
    if not isinstance(recorded, dict) or SECRET in recorded or not isinstance(planned, dict):
        return planned if SECRET in json.dumps(recorded) else recorded
    return {key: _as_planned_where_hidden(value, planned.get(key)) for key, value in recorded.items()}
