"""`bordure certs`."""

import sys
from pathlib import Path

import click

from ..cluster.api import ApiClient
from ..deploy import backup
from ..findings import Code, FindingsError, error, using_file, warning
from ..plan.model import Plan
from ..upstream.files import write_whole
from .inputs import stack_options, whole_plan
from .output import counted, format_option, print_findings


@click.group("certs")
def command() -> None:
    """Keep certificates and the private CA across a rebuilt cluster.

    \b
    Examples:
      bordure certs save --stack prod - | age -r RECIPIENT > certs.age
      age -d certs.age | bordure certs restore --stack prod -
    """


@command.command()
@click.argument("file", required=False)
@stack_options(required=True)
@format_option()
def save(file: str | None, stack: str, folder: Path, output: str) -> None:
    """Write the stack's certificates, private keys included, to FILE (- for stdout; by default tls.backup)."""
    plan, file = _plan_and_file(stack, folder, file)
    secrets, absent = backup.collect(ApiClient(plan.config.cluster.context), plan)
    if not secrets:
        message = "the cluster has none of this stack's certificates, so nothing was written"
        raise FindingsError(error(Code.CERTIFICATE_NOT_READY, message, "Run `pulumi up` first."))
    fix = "Save again once `pulumi up` has passed."
    findings = [
        warning(Code.CERTIFICATE_NOT_READY, f"the Secret {key} does not exist", fix, subject=key) for key in absent
    ]
    if file == "-":
        print_findings(findings, "text", to_stderr=True)
        click.echo(backup.as_text(secrets), nl=False)
        return
    target = folder / file
    saved = backup.merged(backup.read(target) if target.exists() else [], secrets, absent)
    with using_file(target, Code.BAD_BACKUP, "write it", "Name a file in a folder that exists."):
        write_whole(target, backup.as_text(saved).encode())
    done = f"Saved {counted(len(saved), 'Secret')} to {file}. It holds private keys: keep it out of git."
    print_findings(findings, output, below=[done], to_stderr=True, saved=len(saved), file=file)


@command.command()
@click.argument("file", required=False)
@stack_options(required=True)
@format_option()
def restore(file: str | None, stack: str, folder: Path, output: str) -> None:
    """Put saved certificates into a new cluster, before `pulumi up`. Those that it has are left alone."""
    plan, file = _plan_and_file(stack, folder, file)
    if file == "-":
        secrets = backup.parse(sys.stdin.buffer.read() if sys.stdin else b"", "-")
    else:
        secrets = backup.read(folder / file)
    restored = backup.restore(ApiClient(plan.config.cluster.context), secrets)
    done = f"Restored {counted(len(restored), 'Secret')}; the cluster already had {len(secrets) - len(restored)}."
    print_findings([], output, below=[done], restored=restored)


def _plan_and_file(stack: str, folder: Path, file: str | None) -> tuple[Plan, str]:
    plan = whole_plan(stack, folder)
    if chosen := file or plan.config.tls.backup:
        return plan, chosen
    raise click.UsageError("Give FILE, or set tls.backup.")
