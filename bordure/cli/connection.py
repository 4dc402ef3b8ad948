"""Which cluster a command asks, and on whose behalf."""

from collections.abc import Iterable
from pathlib import Path

import click

from ..cluster.api import ApiClient
from ..cluster.edge import LiveEdge
from ..cluster.lookup import read_contract
from ..cluster.snapshot import Snapshot
from ..findings import CannotTell
from ..plan.model import Plan
from .inputs import whole_plan
from .output import Command


def context_option(command: Command) -> Command:
    """Add `--context`, passed as `context`."""
    text = "The kubeconfig context. Default: the stack's, else the current one."
    return click.option("--context", metavar="NAME", help=text)(command)


def team_option(command: Command) -> Command:
    """Add `--team`, passed as `team`."""
    text = "Take hosts, addresses and CA from this team's contract. A team's own credentials are enough."
    return click.option("--team", metavar="NAME", help=text)(command)


def connect(plan: Plan | None, context: str | None, team: str | None, namespaces: Iterable[str] = ()) -> LiveEdge:
    """Connect to the running edge. `namespaces` are further ones to try if the credentials cannot list them all."""
    cluster = ApiClient(context or (plan.config.cluster.context if plan else None))
    if team:
        terms, client = read_contract(cluster, team)
        return LiveEdge(Snapshot(cluster, (*terms.namespaces, *namespaces)), terms.listeners, client, plan, terms)
    if plan:
        planned = [manifest.namespace for manifest in plan.objects if manifest.namespace]
        return LiveEdge(Snapshot(cluster, (*planned, *namespaces)), plan.listeners, plan.client, plan)
    return LiveEdge(Snapshot(cluster, namespaces))


def plan_or_team(stack: str | None, folder: Path, team: str | None) -> Plan | None:
    if not stack and not team:
        raise click.UsageError("Give --stack NAME, or --team NAME.")
    return whole_plan(stack, folder, CannotTell) if stack else None
