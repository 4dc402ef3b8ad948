"""`bordure rebind`."""

from typing import Any

import click

from ..deploy import recovery
from .output import format_option
from .recover import repair, repair_options


@click.command("rebind")
@repair_options
@format_option()
def command(**given: Any) -> None:
    """Bind a stack to the rebuilt cluster that its context now leads to.

    The next `pulumi up` makes and proves everything again. Only the state is changed, and what the program made
    outside the cluster stays in it. A copy of the state goes to .bordure/state-copies/ first.

    Where the same cluster has another address, this only lets `destroy` and `refresh` go there.

    \b
    Example:
      bordure rebind --stack prod && pulumi up --stack prod
    """
    repair(recovery.rebind, **given)
