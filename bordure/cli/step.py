"""`bordure step`."""

from typing import Any, TextIO

import click
import pydantic

from ..cluster.api import ApiClient
from ..deploy import runner, stages
from ..plan import steps
from .output import format_option, print_findings


@click.command("step")
@click.argument("kind", type=click.Choice(steps.REPEATABLE))
@click.argument("file", type=click.File(encoding="utf-8-sig", errors="replace"))
@click.option("--context", metavar="NAME", help="The kubeconfig context. Default: the current one.")
@click.option("--timeout", type=click.IntRange(0), help="Seconds to wait. Default: try once, or 15 for an app.")
@click.option("--probe-namespace", metavar="NAME", help="Send the requests from a pod in this namespace.")
@click.option("--probe-image", metavar="IMAGE", help="That pod's image.")
@format_option()
def command(kind: str, file: TextIO, output: str, **given: Any) -> None:
    """Run a gate of `pulumi up` again, without Pulumi. The message of a failed gate gives the whole command.

    Of a change, it runs only the rehearsal, so users get the same as before.

    \b
    Example:
      bordure step ProveApp .bordure/gates/prod.cluster.ProveApp.4f1c2b.json --context prod
    """
    if given["timeout"] is None:  # An app's gate makes helper routes, which take a moment to go live.
        given["timeout"] = 15 if kind in ("ProveApp", "ChangeApp") else 0
    options = steps.StepOptions(**given)
    try:
        step = steps.KINDS[kind].model_validate_json(file.read())
    except pydantic.ValidationError:
        raise click.BadParameter(f"it holds no step of the kind {kind}", param_hint="FILE") from None
    cluster, result = ApiClient(options.context), None
    if isinstance(step, steps.ChangeApp):
        stages.change_app(cluster, options, step, only_rehearse=True)
    else:
        result = runner.run(cluster, options, step)
    print_findings([], output, below=[result if result and kind != "ProveGateway" else "passed"], result=result)
