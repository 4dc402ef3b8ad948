"""`bordure recover`."""

from collections.abc import Callable
from pathlib import Path

import click

from ..findings import FindingsError, has_errors, plain
from ..live import recovery
from ..live.cluster import Cluster
from ..live.state import Backend
from ..plan.model import Plan
from .inputs import read_plan, stack_options
from .output import format_option, print_findings


@click.command("recover")
@stack_options(required=True)
@format_option()
def command(stack: str, folder: Path, output: str) -> None:
    """Clear what a killed `pulumi up` left behind, so that the next one can go on.

    That is the stack's lock, its unfinished operations, and a Helm release that is pending or missing from the state.
    Make sure first that no other machine is running the stack.

    \b
    Example:
      bordure recover --stack prod && pulumi up --stack prod
    """
    mend(recovery.recover, stack, folder, output)


def mend(how: Callable[[Backend, Cluster, Plan], recovery.Outcome], stack: str, folder: Path, output: str) -> None:
    plan = read_plan(stack, folder)
    if has_errors(plan.findings):
        raise FindingsError(*plan.findings)
    outcome = how(Backend(stack, folder), Cluster(plan.config.cluster.context), plan)
    print_findings(outcome.findings, output, to_stderr=True, done=outcome.done)
    if output == "text":
        for line in outcome.done or ["found nothing to mend"]:
            click.echo(plain(line))
        click.echo(f"Next: pulumi up --stack {plain(stack)}")
