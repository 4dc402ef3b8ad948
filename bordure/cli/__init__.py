"""The `bordure` command, which parses arguments and prints results as text or JSON."""

import atexit
import gc
import importlib
import keyword
import logging
import os
import re
from typing import Any

import click

from .guard import guarded

_COMMANDS = (
    "init",
    "import",
    "check",
    "render",
    "explain",
    "diff",
    "map",
    "status",
    "verify",
    "doctor",
    "audit",
    "access",
    "certs",
    "schema",
    "step",
    "rebind",
    "recover",
)


class _LazyGroup(click.Group):
    """Imports only the command that runs. Each command is the `command` of the module that has its name."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        gc.set_threshold(100_000)  # By default a quarter of a run goes to scanning data that stays alive.
        atexit.register(gc.freeze)  # Python would scan it all again as it exits.
        logging.getLogger("urllib3").setLevel(logging.ERROR)  # It warns of each retry.
        module = f".{cmd_name}_" if keyword.iskeyword(cmd_name) else f".{cmd_name}"
        command: click.Command = importlib.import_module(module, __name__).command
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        for argument in args:
            if re.search(r"[\ud800-\udfff]", argument) and not os.path.lexists(argument):
                raise click.UsageError(f"{argument!a} is not UTF-8 text, and names no file.")
        with guarded(args):  # Help imports every command.
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with guarded(ctx.args):
            return super().invoke(ctx)


@click.group(cls=_LazyGroup, name="bordure", context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="bordure")
def main() -> None:
    """The public edge of a Kubernetes cluster that runs Cilium.

    Exit status: 0 fine, warnings included; 1 errors found; 2 could not tell, or bordure itself failed.

    \b
    Examples:
      bordure check --stack prod
      helm template . | bordure check -f -
      bordure explain --stack prod https://shop.example.org/api/cart
      bordure diff main --stack prod

    \b
    Completion, for bash (or zsh_source, fish_source):
      eval "$(_BORDURE_COMPLETE=bash_source bordure)"
    """
