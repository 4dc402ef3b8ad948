"""`bordure check`."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

import click

from ..findings import CannotTell, Code, has_errors, some_of, warning
from ..findings.causes import by_cause
from ..kube.objects import Json
from ..kube.route_kinds import ROUTE_KINDS
from ..review import judged_kinds, review_all
from ..rules.subject import Subject
from ..sources.inputs import unreadable
from .inputs import Inputs, input_options
from .output import counted, format_option, print_findings, tally


@click.command("check")
@input_options
@format_option("github")
def command(output: str, **given: Any) -> None:
    """Will this work? Needs no cluster.

    The same errors stop `pulumi preview` and `pulumi up`.

    \b
    Examples:
      bordure check --stack prod
      bordure check -f . --fetch --set DOMAIN=example.org
      bordure check -f routes/ -n shop
      helm template . | bordure check -f - -f team.yaml -n shop
    """
    inputs = Inputs(**given)
    subjects, earlier = inputs.subjects()
    findings = review_all(subjects, earlier)
    assumed: list[str] = []
    for subject in subjects:
        where = f" for {subject.files.name}" if len(subjects) > 1 else ""
        assumed += (f"assumed{where}: {assumption}" for assumption in subject.verdicts.assumptions)
    judged = sum(map(judged_kinds, subjects), collections.Counter[str]())
    if not (judged or inputs.stack or has_errors(findings)):
        message = "the input has no Gateway, route or other object of the edge"
        fix = "To move Ingresses, see `bordure import`. For charts that are not at hand, give --fetch."
        findings.append(warning(Code.NOTHING_JUDGED, message, fix))
    shown = by_cause(findings) if output == "text" else findings
    fields = _as_json(subjects, judged) if output == "json" else {}
    print_findings(shown, output, above=assumed, below=[f"{tally(findings)}; {_summary(subjects, judged)}"], **fields)
    if has_errors(findings):
        raise SystemExit(CannotTell.exit_code if unreadable(earlier) else 1)


def _as_json(subjects: Sequence[Subject], judged: Mapping[str, int]) -> Json:
    joined: Json = {}
    for subject in subjects:
        cluster = {"cluster": subject.files.name} if subject.files.name else {}
        for key, entries in subject.verdicts.as_json().items():
            own = (entry | cluster if isinstance(entry, dict) else entry for entry in entries)
            joined.setdefault(key, []).extend(own)
    clusters = [subject.files.name for subject in subjects if subject.files.name]
    return joined | {"judged": dict(judged), "clusters": clusters}


def _summary(subjects: Sequence[Subject], judged: Mapping[str, int]) -> str:
    named = {kind: judged[kind] for kind in ("Gateway", *ROUTE_KINDS) if kind in judged}
    parts = [counted(number, kind) for kind, number in named.items()]
    if others := sum(judged.values()) - sum(named.values()):
        parts.append(counted(others, "other object"))
    where = f", in the clusters {some_of([subject.files.name for subject in subjects], 5)}" if len(subjects) > 1 else ""
    versions = ", ".join(dict.fromkeys(str(subject.cilium) for subject in subjects))
    config = subjects[0].plan.config if subjects and subjects[0].plan else None
    controllers = [] if config and not config.has_cilium else [f"Cilium {versions}"]
    controllers += [f"Envoy Gateway {config.envoy_gateway.version}"] if config and config.envoy_gateway else []
    if not named:
        return f"no Gateway or route was judged{f', only {parts[0]}' if parts else ''}"
    return f"judged {', '.join(parts)}{where}, for {' and '.join(controllers) or 'no controller'}"
