"""Compares a plan with the edge that the state records."""

import dataclasses
import itertools
import json
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from ..controllers.cilium.versions import CILIUM
from ..controllers.envoy_gateway.installation import CHART
from ..diff import Difference, compare
from ..findings import some_of
from ..kube import hostnames
from ..kube.objects import CLUSTER_SCOPED, TEAM_LABEL, Manifest, no_file
from ..kube.version import Version
from ..plan import contract
from ..plan.contract import ClientSettings, Frontend, TeamListener
from ..plan.model import EnvoyGatewayPlan, IssuersPlan, Plan, Release
from ..plan.steps import AwaitEnvoyGateway, InstallCrds
from ..routing import assumed, judge
from ..rules.subject import Subject
from ..sources.manifests import applicable
from .state import COMMAND, RELEASE, SECRET, Resource, State

_Objects = dict[tuple[str, str, str], Manifest]


def stack_difference(plan: Plan, state: State, withheld: Collection[Manifest]) -> Difference | None:
    """Compare a plan with the state, or return None if all is new. `withheld` objects are named, not compared."""
    old = {key: manifest for key, manifest in _objects(state.ours).items() if plan.owns(manifest)}
    if not old:
        return None
    new = {manifest.identity: manifest for manifest in plan.objects}
    # The platform's own namespaces bear no mark, and belong to no component.
    on_cluster = (resource for resource in state.resources if resource.is_on(state.cluster))
    patches = (resource for resource in on_cluster if resource.type.endswith(":NamespacePatch"))
    old |= {key: manifest for key, manifest in _objects(patches).items() if key in new}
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
    """Compare a component with the state. `parent` ends its URN, and `listeners` come from a team's contract."""
    old = _objects(state.ours)
    own = _objects(resource for resource in state.ours if resource.body.get("parent", "").endswith(parent))
    new = {key: made for key, made in old.items() if key not in own} | {made.identity: made for made in objects}
    notes = _set_aside_hidden(old, new, withheld)
    if not (old or listeners):
        return None
    if _content(old) == _content(new):
        return Difference((), notes, is_partial=True) if notes and withheld else None
    given = [made for made in assumed.parents(entry.assumed for entry in listeners) if made.identity not in new]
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
    bodies = (record.inputs for record in resources if record.type.startswith("kubernetes:") and record.type != RELEASE)
    named = (body for body in bodies if isinstance(body.get("metadata", {}).get("name"), str))
    # The provider gives the namespace `default` to any kind whose CRD it has not seen yet.
    found = (Manifest(applicable(body, "default") if body["kind"] in CLUSTER_SCOPED else body) for body in named)
    return {manifest.identity: manifest for manifest in found}


def _content(objects: _Objects) -> dict[object, Any]:
    """Return the objects' content without Pulumi's annotations, or the parts of a contract that a run fills in."""
    return {
        key: manifest.body["data"].get(contract.CONTRACT_KEY)
        if (manifest.kind, manifest.namespace) == ("ConfigMap", contract.NAMESPACE) and manifest.is_planned
        else manifest.body | {"metadata": (manifest.labels, _own_annotations(manifest))}
        for key, manifest in objects.items()
    }


def _own_annotations(manifest: Manifest) -> dict[str, str]:
    return {key: value for key, value in manifest.annotations.items() if not key.startswith("pulumi.com/")}


def _set_aside_hidden(old: _Objects, new: _Objects, withheld: Collection[Manifest]) -> list[str]:
    """Make both sides equal where one is secret or not known yet, and return a note that names those objects."""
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
    """Tell whether two routes of a team may share a host. One with no hostnames, or encrypted, may have any."""
    team = second.labels.get(TEAM_LABEL)
    if not (first.is_route and team and first.labels.get(TEAM_LABEL) == team):
        return False
    names = (route.spec.get("hostnames") or [hostnames.ANY] for route in (first, second))
    return any(itertools.starmap(hostnames.overlap, itertools.product(*names)))


def _plan_as_recorded(plan: Plan, state: State) -> Plan:
    """Return the plan with the recorded releases, CRDs and frontends, which `diff` does not read from objects."""
    releases = {release.chart: release for release in plan.releases}
    charts = ("cilium", CHART, "cert-manager")
    cilium, envoy_gateway, cert_manager = (_release(state, chart, releases.get(chart)) for chart in charts)
    crds = _step(state, "gateway-api-crds")
    frontends: dict[str, Frontend] = {}
    for step in (resource for resource in state.of_type(COMMAND) if resource.name.startswith("address/")):
        asked = _step(state, step.name)
        frontends |= ClientSettings.model_validate(asked["reach"]).frontends if asked else plan.client.frontends
    others = {name: frontend for name, frontend in plan.client.frontends.items() if name not in plan.gateways}
    return dataclasses.replace(
        plan,
        gateway_api=crds.get("version", plan.gateway_api),
        client=plan.client.model_copy(update={"frontends": others | frontends}),
        cilium=dataclasses.replace(plan.cilium, release=cilium, crds=InstallCrds(**crds) if crds else None),
        envoy_gateway=EnvoyGatewayPlan(None, None, envoy_gateway, AwaitEnvoyGateway(namespace="")),
        issuers=IssuersPlan(cert_manager, None, (), None),
        findings=(),
    )


def _platform(plan: Plan) -> object:
    releases = [
        (release.chart, release.version, release.namespace, release.name, release.values) for release in plan.releases
    ]
    return releases, plan.cilium.crds and (plan.gateway_api, plan.cilium.crds.experimental), plan.client.frontends


def _step(state: State, name: str) -> Any:
    """Return a step's recorded input, or an empty dict if the step is missing or its input is encrypted."""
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
