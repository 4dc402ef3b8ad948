"""`bordure access`."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import click

from ..cluster.lookup import with_selected
from ..commands import access
from ..findings import Code, Finding, using_file
from .inputs import stack_options
from .output import format_option, print_findings
from .running import connect, context_option, plan_or_team, team_option


@click.command("access")
@stack_options(required=False)
@context_option
@team_option
@click.option(
    "--ca-file",
    metavar="PATH",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Where to write the CA's certificate. Default: in .bordure/.",
)
@format_option()
def command(
    stack: str | None, folder: Path, context: str | None, team: str | None, ca_file: Path | None, output: str
) -> None:
    """How do I reach it without DNS, and which records should DNS hold?

    \b
    Examples:
      bordure access --stack prod
      bordure access --team shop --ca-file ca.crt
    """
    edge = connect(plan := plan_or_team(stack, folder, team), context, team)
    snapshot, known, findings = edge.snapshot, edge.client, list[Finding]()
    if edge.team:
        contracts, default_name = [edge.team], f"team-{team}"
        node_ports = access.team_node_ports(snapshot, edge.team, known)
    else:
        assert plan
        contracts = [with_selected(snapshot.cluster, planned.contract) for planned in plan.teams.values()]
        default_name = plan.stack.name
        known, findings = access.stack_client_settings(snapshot, plan)
        node_ports, absent = access.stack_node_ports(snapshot, plan)
        findings += absent

    listeners = access.reachable(edge.promised, known)
    roots = known.of(listeners).ca_certificate
    file = _write(folder / (ca_file or f".bordure/{default_name}.ca.crt"), roots) if roots else None
    guide = access.guide(listeners, known, access.names_in_use(snapshot, contracts), file or "")
    print_findings(
        findings,
        output,
        above=[*_lines(guide, file, node_ports), *map(str, snapshot.not_checked)],
        hosts=[dataclasses.asdict(host) for host in guide.hosts],
        hostsFile=guide.hosts_file,
        caFile=file,
        nodePorts=node_ports,
        dns=[dataclasses.asdict(record) for record in guide.dns],
        notes=guide.notes,
        notChecked=[gap.as_json() for gap in snapshot.not_checked],
    )
    if findings or len(listeners) < len(edge.promised):
        raise SystemExit(1 if findings else 2)


def _write(file: Path, roots: str) -> str:
    """Write the CA's certificate, and return an absolute path to it."""
    with using_file(file, Code.BAD_VALUE, "write the CA's certificate", "Name another place with --ca-file."):
        file.parent.mkdir(exist_ok=True)
        file.write_text(roots)
    return str(file.resolve())


def _lines(guide: access.Guide, ca_file: str | None, node_ports: Mapping[str, Sequence[str]]) -> Iterator[str]:
    requests: list[str] = []
    for host in guide.hosts:  # A note gets its own line, since zsh takes no comment after a pasted command.
        requests += [f"# {host.note}", host.curl] if host.note else [host.curl]
    sections = {
        "With curl": requests,
        "With a browser, add to /etc/hosts": guide.hosts_file,
        "and trust this CA": [ca_file] if ca_file else [],
        "Node ports": [f"{name}: {' '.join(urls)}" for name, urls in node_ports.items()],
    }
    for gateway, records in itertools.groupby(sorted(guide.dns, key=lambda r: r.gateway), lambda r: r.gateway):
        zone = [f"{r.name}. IN {r.type} {r.value}{'.' if r.type == 'CNAME' else ''}" for r in records]
        sections[f"DNS records for the Gateway {gateway}"] = zone
    sections["Notes"] = guide.notes
    if not any(sections.values()):
        yield "Nothing to reach: no host and no nodePort."
    for title, lines in sections.items():
        if lines:
            yield from (f"{title}:", *(f"  {line}" for line in lines), "")
