"""Which cluster a command asks, and on whose behalf."""

import dataclasses
from collections.abc import Iterable

import click

from ..contract import Contract, Listener, Reach
from ..live.cluster import Cluster
from ..live.reach import read_contract
from ..live.snapshot import Snapshot
from ..plan.model import Plan
from .output import Command


@dataclasses.dataclass(frozen=True)
class Connection:
    snapshot: Snapshot
    contract: Contract | None
    """With `--team`."""
    listeners: tuple[Listener, ...]
    """The team's, else the stack's; with neither, none."""
    reach: Reach
    """Of those listeners. A contract's is settled, and a stack's is not yet."""

    @property
    def cluster(self) -> Cluster:
        return self.snapshot.cluster


def context_option(command: Command) -> Command:
    """Adds `context`."""
    text = "The kubeconfig context. Default: the stack's, else the current one."
    return click.option("--context", metavar="NAME", help=text)(command)


def team_option(command: Command) -> Command:
    """Adds `team`."""
    text = "Take hosts, addresses and CA from this team's contract. A team's own credentials are enough."
    return click.option("--team", metavar="NAME", help=text)(command)


def connect(
    plan: Plan | None, context: str | None, team: str | None = None, namespaces: Iterable[str] = ()
) -> Connection:
    """`namespaces` are further ones to try where the credentials may not list across the cluster."""
    cluster = Cluster(context or (plan.config.cluster.context if plan else None))
    if team:
        contract, reach = read_contract(cluster, team)
        return Connection(Snapshot(cluster, (*contract.namespaces, *namespaces)), contract, contract.listeners, reach)
    if plan:
        planned = [manifest.namespace for manifest in plan.objects if manifest.namespace]
        return Connection(Snapshot(cluster, (*planned, *namespaces)), None, plan.listeners, plan.reach)
    return Connection(Snapshot(cluster, namespaces), None, (), Reach())
