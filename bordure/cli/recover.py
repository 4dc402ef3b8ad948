"""`bordure recover`."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from ..cluster.api import ApiClient
from ..deploy import recovery
from ..deploy.editing import Editor, Repair
from ..deploy.state import DEFAULT_CLUSTER, State, StateBackend
from ..findings import FindingsError
from ..plan.model import Plan
from .inputs import options, stack_options, whole_plan
from .output import Lines, format_option, print_findings, print_lines

_Decider = Callable[[ApiClient, Plan, State], Repair]

repair_options = options(
    stack_options(required=True),
    click.option("--dry-run", is_flag=True, help="Say what would be done, and change nothing."),
    click.option("--unlock", is_flag=True, help="Also remove the lock of another machine's run, which has ended."),
    click.option("--context", metavar="NAME", help="The kubeconfig context, for a program that has no stack config."),
    click.option("--cluster", metavar="NAME", default=DEFAULT_CLUSTER, help="The `name` of that program's Cluster."),
)


@click.command("recover")
@repair_options
@format_option()
def command(stack: str, folder: Path, **given: Any) -> None:
    """Clear what a killed `pulumi up` left behind, so that the next one can go on.

    That is the stack's lock, its unfinished operations, and a Helm release that is pending or missing from the state.
    It stops at a lock whose run may be under way. A copy of the state goes to .bordure/state-copies/ first.

    \b
    Example:
      bordure recover --stack prod && pulumi up --stack prod
    """
    repair(functools.partial(recovery.recover, StateBackend(stack, folder)), stack, folder, **given)


def repair(
    how: _Decider, stack: str, folder: Path, dry_run: bool, unlock: bool, context: str | None, cluster: str, output: str
) -> None:
    editor = Editor(StateBackend(stack, folder), dry_run, unlock)
    plan = None if context else whole_plan(stack, folder)
    client = ApiClient(plan.config.cluster.context if plan else context)

    def decide(whole: State) -> Repair:
        state = State(whole.document, cluster)
        return how(client, plan or recovery.plan_of(editor.backend, str(context), state), state)

    try:
        editor.edit(decide)
    except FindingsError as stop:
        editor.findings += stop.findings
        _report(editor, output)
        raise SystemExit(stop.exit_code) from None
    except BaseException:
        _report(editor, "text", to_stderr=True)  # A JSON object without the failure would read as a success.
        raise
    below = [] if editor.operations else ["found nothing to repair"]
    next_step = f"Next: pulumi up --stack {editor.backend.stack}"
    _report(editor, output, [*below, "This was a dry run: nothing was changed." if editor.dry_run else next_step])


def _report(editor: Editor, output: str, below: Lines = (), *, to_stderr: bool = False) -> None:
    done = [] if editor.dry_run else [f"{operation.past} {operation.what}" for operation in editor.operations]
    planned = [f"{operation.verb} {operation.what}" for operation in editor.operations] if editor.dry_run else []
    copy = {"file": str(editor.copy.file), "restore": editor.copy.restore} if editor.copy else None
    if output == "text":
        lines = [*done, *(f"would {line}" for line in planned)]
        if copy:
            lines += [f"The state as it was is in {copy['file']}, which can hold secrets."]
            lines += [f"To put it back: {copy['restore']}"]
        print_lines(lines, to_stderr=to_stderr)
    print_findings(editor.findings, output, below=below, to_stderr=True, done=done, wouldDo=planned, stateCopy=copy)
