"""`bordure rebind`."""

from pathlib import Path

import click

from ..live import recovery
from .inputs import stack_options
from .output import format_option
from .recover import mend


@click.command("rebind")
@stack_options(required=True)
@format_option()
def command(stack: str, folder: Path, output: str) -> None:
    """Bind a stack to the rebuilt cluster that its context now leads to.

    The next `pulumi up` makes and proves everything again. Only the state is changed, and what the program made
    outside the cluster stays in it.

    \b
    Example:
      bordure rebind --stack prod && pulumi up --stack prod
    """
    mend(recovery.rebind, stack, folder, output)
