"""The options of the commands that send requests to the running edge."""

import dataclasses
import functools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from ..config.fields import is_ip
from ..findings import CannotTell, Finding, error, has_errors
from ..live import curl, probe_pod
from ..live.traffic.edge import Edge
from ..live.traffic.sending import Sender
from ..manifests import read_manifests
from ..rules.review import apply_ignores
from .connection import conclude_with_gaps, connect, context_option, team_option
from .inputs import read_plan, stack_options
from .output import Command


@dataclasses.dataclass(frozen=True)
class Running:
    stack: str | None
    folder: Path
    paths: Sequence[str]
    namespace: str | None
    context: str | None
    team: str | None
    addresses: tuple[str, ...]
    cacert: Path | None

    def open(self) -> tuple[Edge, Sender]:
        plan = read_plan(self.stack, self.folder) if self.stack else None
        files, unreadable = read_manifests(self.paths, namespace=self.namespace or "default", root=self.folder)
        if has_errors(problems := [*(plan.findings if plan else ()), *unreadable]):
            raise CannotTell(*problems)
        namespaces = filter(None, (self.namespace, *(manifest.namespace for manifest in files)))
        connection = connect(plan, self.context, self.team, namespaces)
        roots = self.cacert.read_text(errors="replace") if self.cacert else None
        edge = Edge(
            connection.snapshot,
            connection.listeners,
            connection.reach,
            plan,
            connection.contract,
            files,
            self.addresses,
            roots,
        )
        # A team may not start a pod.
        run = probe_pod.runner(connection.cluster, plan.vantage) if plan and not self.team else curl.run_here
        return edge, Sender(edge, run)


def checked_address(address: str) -> str:
    if is_ip(address.strip("[]")):
        return address.strip("[]")
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9.-]*", address):
        raise click.BadParameter(f"{address!r} is not an IP address or a host name; leave out scheme and port")
    return address


def running_options(command: Command) -> Command:
    """Passes them on as `running`."""

    @stack_options(required=False)
    @click.option("--filename", "-f", "paths", metavar="PATH", multiple=True, help="Routes that should be there.")
    @click.option("--namespace", "-n", help="For files that name none, and for credentials that read only it.")
    @context_option
    @team_option
    @click.option(
        "--address",
        "addresses",
        metavar="ADDRESS",
        multiple=True,
        callback=lambda context, option, given: tuple(map(checked_address, given)),
        help="Connect here, not to the Gateway's own addresses.",
    )
    @click.option(
        "--cacert",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="Verify every host against these roots.",
    )
    @functools.wraps(command)
    def gathered(**options: Any) -> None:
        names = [field.name for field in dataclasses.fields(Running)]
        command(running=Running(**{name: options.pop(name) for name in names}), **options)

    return gathered


def finish(edge: Edge, findings: Sequence[Finding], output: str, *, has_sent: bool, **more: Any) -> None:
    """With no error and no request sent, nothing is known, and the command exits with 2."""
    kept = list(dict.fromkeys(apply_ignores(edge.plan, findings)))
    if has_sent or has_errors(kept):
        conclude_with_gaps(kept, edge.snapshot, output, **more)
        return
    fix = "Check the context and the input. With only a team's credentials, give --team NAME."
    nothing = error("nothing-checked", "there is no Gateway or route here that a request could be sent to", fix)
    try:
        conclude_with_gaps([*kept, nothing], edge.snapshot, output, **more)
    except SystemExit:
        raise SystemExit(CannotTell.exit_code) from None
