"""An app that is no part of a stack's config, planned against its team's contract."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pulumi

from bordure.config import hidden
from bordure.config.apps import AppConfig
from bordure.findings import CannotTell, Code, Finding, Place, error
from bordure.kube.objects import TEAM_LABEL, Manifest
from bordure.plan import apps, contract, metadata, standalone
from bordure.plan.contract import ClientSettings, Contract
from bordure.plan.model import AppPlan
from bordure.review import apply_ignores, assemble, review
from bordure.sources.manifests import read_manifests

from . import engine, program
from .arguments import Arguments
from .cluster import Cluster


def plan(name: str, args: Any, cluster: Cluster, contract_file: str | None) -> tuple[AppPlan, set[pulumi.Resource]]:
    """Also gives the resources that its Outputs come from."""
    with program.stopping(f"wrote AppRoutes {name}"):
        arguments = Arguments(AppConfig, engine.current().secrecy, ("apps", name))
        arguments.give((), args, name)
        arguments.wait()
        app = standalone.read_app(name, arguments.values, arguments.locate)
        engine.current().secrecy.learn_app(name, app.team)
        platform, findings = read_manifests([contract_file] if contract_file else [])
        terms, client, platform = _contract(app.team, cluster, platform, contract_file)
        labels = {TEAM_LABEL: terms.team}
        whole = cluster.platform.plan if client else None
        context = apps.AppContext(terms, Path(), labels, client, whole.config.cluster.nodes if whole else ())
        planned, found = apps.plan_app(name, app, context, lambda *path: arguments.locate(path))
        subject = assemble(None, [*platform, *planned.support, *planned.routes], terms.cilium_version)
        program.report(hidden.provable(review(subject, [*findings, *found]), arguments.placeholders))
        here = engine.current().machine_problems(cluster.vantage)
        program.report(apply_ignores(whole, [*here, *_made_by_others(planned, cluster)]))
        program.report(cluster.declared.before_app(name, planned.objects, terms.namespaces))
        return planned, arguments.resources


def _made_by_others(app: AppPlan, cluster: Cluster) -> Iterator[Finding]:
    """The provider would refuse such a route only after the gate had switched it."""
    run = engine.current()
    if cluster.upsert or pulumi.runtime.is_dry_run() or run.is_mocked or not (api := cluster.client()):
        return
    recorded = {(each.type.rpartition(":")[2], each.body.get("id")) for each in run.last_state().resources}
    for route in (*app.routes, *app.companions):
        if (route.kind, route.key) not in recorded and api.get(route.api_kind, route.name, route.namespace):
            message = f"{route} exists, and is not in this stack's state: kubectl or a killed run made it"
            fix = "To take it over without losing a request, give the Cluster upsert=True. Or rename the app."
            yield error(Code.OBJECT_NOT_OURS, message, fix, route.place(), route)


def _contract(
    team: str, cluster: Cluster, given: list[Manifest], file: str | None
) -> tuple[Contract, ClientSettings | None, list[Manifest]]:
    """With what a client needs, if this program knows it, and with the platform's objects that are at hand."""
    if file:
        return standalone.contract_among(given, team, file), None, given
    if (whole := cluster.platform.plan) and team in cluster.platform.teams:
        return whole.teams[team].contract, whole.teams[team].client, whole.for_team(team)
    if not (api := cluster.client()):
        message = f"the cluster is yet to be made, so the contract of the team {team} cannot be read"
        raise CannotTell(error(Code.NO_CONTRACT, message, "Make its TeamAccess first, or give contract=FILE.", Place()))
    from bordure.cluster import lookup  # A preview with a file needs no Kubernetes client.

    terms = lookup.read_contract(api, team)[0]
    data = {contract.CONTRACT_KEY: terms.as_text()}
    return (
        terms,
        None,
        [metadata.make("v1", "ConfigMap", f"{contract.NAMESPACE}/{team}", Place(), {TEAM_LABEL: team}, data=data)],
    )
