"""Runs `bordure verify --wait`, which a pipeline starts right after it has applied its routes."""

import dataclasses
from collections.abc import Callable, Iterator

from ...cluster.edge import LiveEdge
from ...cluster.waiting import Pending, pause, require_none, wait_for
from ...findings import CannotTell, Code, Finding, Severity, error
from ...health import route_status
from ...probe.sending import Sender
from ...review import apply_ignores
from .run import Options, Result, verify

_SETTLING_SECONDS = 2
"""A controller accepts a route before the proxy has it, so the first good answers may be the old version's."""


def until_served(
    look: Callable[[], tuple[LiveEdge, Sender]], options: Options, seconds: int
) -> tuple[LiveEdge, Result]:
    """Try until two results in a row have no error, or the time is up, and return the last one."""
    last: list[tuple[LiveEdge, Result]] = []

    def attempt() -> None:
        last.clear()
        edge, sender = look()
        behind, result = list(_not_live(edge)), verify(edge, sender, options)
        findings = [*behind, *result.findings]
        last.append((edge, dataclasses.replace(result, findings=findings)))
        require_none(found for found in apply_ignores(edge.plan, findings) if found.severity is Severity.ERROR)

    def twice() -> None:
        attempt()
        pause(_SETTLING_SECONDS)
        attempt()

    try:
        wait_for(twice, seconds)
    except Pending as pending:
        if not last:  # The API server did not answer.
            raise CannotTell(*pending.findings) from None
    return last[0]


def _not_live(edge: LiveEdge) -> Iterator[Finding]:
    """Yield why a route is not the one that serves. An older version, or another route, may answer just like it."""
    live = {route.manifest.identity: route for route in edge.running.verdicts.backend_faults}
    intended = edge.intended.verdicts
    wanted = [verdict for verdict in intended.routes if verdict.parent.owner and edge.concerns(verdict.route)]
    for verdict in wanted:
        declared = verdict.route.manifest
        if (route := live.get(declared.identity)) is None:
            yield error(
                Code.ROUTE_MISSING, f"{declared} is not in the cluster", "Apply it.", declared.place(), declared
            )
        elif not route.manifest.uid:
            edge.snapshot.skip(f"whether {route} is accepted", "these credentials may not read it")
        else:
            yield from filter(None, [route_status.refusal(route, verdict.parent)])
    for filed in edge.files:
        if filed.is_route and edge.team and filed.namespace not in edge.team.namespaces:
            message = f"{filed} is not in a namespace of the team {edge.team.team}"
            yield error(Code.NAMESPACE_NOT_OWNED, message, "Use one of the team's.", filed.place(), filed)
    if not wanted and edge.is_narrowed:
        fix = "Apply the routes. If they lie in a namespace that the team has by its label, name it with -n."
        yield error(Code.ROUTE_MISSING, "there is no route to wait for", fix)
