"""An app that is no part of a stack's config, planned against its team's contract."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pulumi

from bordure.config import hidden
from bordure.config.apps import AppConfig
from bordure.findings import CannotTell, Code, Finding, Place, error
from bordure.kube.objects import TEAM_LABEL, Manifest
from bordure.plan import apps, contract, metadata, standalone
from bordure.plan.contract import Contract
from bordure.plan.model import AppPlan, Plan
from bordure.review import apply_ignores, assemble
from bordure.sources.manifests import read_manifests

from . import _checks, _run
from ._connection import Connection
from ._inputs import Arguments
from ._parts.app import AppPart, serve
from ._planned import Planned
from ._resources import after
from .args import AppRoutesArgs
from .cluster import Cluster


class AppRoutes(AppPart):
    """An application's routes in its team's namespace, and the gate that proves them with a real request.

    It works alone in a team's own program, with the team's credentials::

        web = AppRoutes("web", {"team": "shop", "hosts": ["shop.example.org"], "to": "web:8080"}, Cluster("prod"))
    """

    def __init__(
        self,
        name: str,
        args: AppRoutesArgs | Mapping[str, Any],
        cluster: Cluster,
        opts: pulumi.ResourceOptions | None = None,
        *,
        contract: str | None = None,
        rests_on: Sequence[pulumi.Input[object]] = (),
    ) -> None:
        """
        Args:
            args: The keys of an entry of a stack's `apps`.
            contract: The file from `bordure render --team`, with which a preview needs no cluster.
                By default the team's contract is that of this program's TeamAccess, or else the cluster's.
            rests_on: Values whose change calls for a new proof, such as the backend's image.
        """
        with _checks.stopping(f"wrote AppRoutes {name}"):
            planned = _plan(name, args, cluster, contract)
        beneath = cluster.platform.beneath(planned.outline)
        super().__init__(name, planned, cluster.connection, after(opts, beneath.ready), beneath, rests_on)
        cluster.declared.add(planned)
        self._show_traffic(planned.outline.listeners)
        serve(self, name, [self], None)
        self.register_outputs({"url": self.url, "urls": self.urls})


@dataclasses.dataclass(frozen=True)
class _Terms:
    """What a team's app is planned against."""

    contract: Contract
    objects: Sequence[Manifest]
    """The platform's objects that are at hand."""
    findings: Sequence[Finding] = ()
    platform: Plan | None = None
    """Only the program that makes the team has this."""


def _plan(name: str, args: Any, cluster: Cluster, contract_file: str | None) -> Planned[AppPlan]:
    stopping, connection = _checks.stopping(f"wrote AppRoutes {name}"), cluster.connection
    arguments = Arguments(AppConfig, ("apps", name))
    arguments.give((), args, name)
    team = standalone.read_app(name, arguments.values, arguments.locate).team
    platform = cluster.platform.planned if team in cluster.platform.teams and not contract_file else None
    given = arguments.planned(beneath=platform.secrecy if platform else None)
    given.secrecy.teams = {name: team}
    if platform:
        terms = platform.map(lambda plan: _Terms(plan.teams[team].contract, plan.for_team(team), platform=plan))
    else:
        terms = Planned(_read_terms(team, connection, contract_file), given.secrecy)
    planned = given.beside(terms).map(stopping(lambda both: _plan_app(name, *both))).after(connection.ready)

    def check(final: AppPlan) -> None:
        _checks.require_same_objects(planned.outline.objects, final.objects)
        here = [*_checks.of_machine(connection.steps.options), *_made_by_others(final, connection)]
        _checks.report(apply_ignores(terms.outline.platform, here))
        _checks.report(cluster.declared.before_app(name, final.objects, terms.outline.contract.namespaces))

    return planned.checked(stopping(check))


def _plan_app(name: str, arguments: Arguments, terms: _Terms) -> AppPlan:
    app = standalone.read_app(name, arguments.values, arguments.locate)
    nodes = terms.platform.config.cluster.nodes if terms.platform else ()
    client = terms.platform.teams[app.team].client if terms.platform else None
    context = apps.AppContext(terms.contract, Path(), {TEAM_LABEL: app.team}, client, nodes)
    plan, found = apps.plan_app(name, app, context, lambda *path: arguments.locate(path))
    subject = assemble(None, [*terms.objects, *plan.support, *plan.routes], terms.contract.cilium_version)
    placeholders = [*arguments.placeholders, *(terms.platform.stack.placeholders if terms.platform else ())]
    _checks.report(hidden.provable(_checks.of_objects(subject, [*terms.findings, *found]), placeholders))
    return plan


def _read_terms(team: str, connection: Connection, file: str | None) -> _Terms:
    if file:
        objects, findings = read_manifests([file])
        return _Terms(standalone.contract_among(objects, team, file), objects, findings)
    if connection.ready is not None:
        _run.wait_for(connection.ready)  # The contract names the app's routes, so it is needed now.
    if connection.run.is_mocked or not connection.is_known:
        message = f"there is no cluster yet, so the contract of the team {team} cannot be read"
        raise CannotTell(error(Code.NO_CONTRACT, message, "Make its TeamAccess first, or give contract=FILE.", Place()))
    from bordure.cluster import lookup  # A preview with a file needs no Kubernetes client.

    terms = lookup.read_contract(connection.steps.client(), team)[0]
    key, data = f"{contract.NAMESPACE}/{team}", {contract.CONTRACT_KEY: terms.as_text()}
    return _Terms(terms, [metadata.make("v1", "ConfigMap", key, Place(), {TEAM_LABEL: team}, data=data)])


def _made_by_others(app: AppPlan, connection: Connection) -> Iterator[Finding]:
    """The provider would refuse such a route only after the gate had switched it."""
    if connection.upsert or not (api := connection.live_client()):
        return
    recorded = {(made.type.rpartition(":")[2], made.body.get("id")) for made in connection.last.resources}
    for route in (*app.routes, *app.companions):
        if (route.kind, route.key) not in recorded and api.get(route.api_kind, route.name, route.namespace):
            message = f"{route} exists, and is not in this stack's state: kubectl or a killed run made it"
            fix = "To take it over without losing a request, give the Cluster upsert=True. Or rename the app."
            yield error(Code.OBJECT_NOT_OURS, message, fix, route.place(), route)
