"""Measures with real requests what users get at this moment."""

import collections
import dataclasses
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ..findings import some_of
from ..kube.objects import Manifest
from ..plan import metadata
from ..plan.contract import ClientSettings
from ..probe import curl, failures, proofs
from ..probe.checks import Check
from ..probe.failures import Standard

SERVED = "bordure/served"
"""Lists the requests that a route served at its last gate, since an edit in place leaves no old pod to ask."""
_REPEATS = 5
"""How often each request is sent to each address."""


class Experience(NamedTuple):
    summary: str
    is_outage: bool


def served(checks: Sequence[Check], client: ClientSettings, run: curl.Runner) -> dict[Check, int]:
    """Return the status of each request that a backend serves at least some of the time."""
    comparable = (check for check in checks if proofs.is_worth_repeating(check) and not check.request.is_grpc)
    asked = {dataclasses.replace(check, repeats=_REPEATS): check for check in comparable}
    statuses: dict[Check, int] = {}
    for check, attempt, replies in proofs.exchanges(list(asked), client, run):
        if good := [reply.status for reply in replies if failures.is_served(attempt, reply)]:
            statuses[asked[check]] = good[0]
    return statuses


def note_for(route: Manifest, statuses: Mapping[Check, int]) -> str | None:
    """Return the value of the route's SERVED annotation."""
    own = (check for check in statuses if check.predicted and str(check.predicted.route) == str(route))
    return " ".join(sorted(f"{_name(check)}={statuses[check]}" for check in own)) or None


def served_before(routes: Iterable[Manifest], checks: Sequence[Check]) -> dict[Check, int]:
    notes = " ".join(route.annotations.get(SERVED, "") for route in routes)
    statuses = dict(re.findall(r"(\w+)=(\d{3})", notes))
    return {check: int(statuses[_name(check)]) for check in checks if _name(check) in statuses}


def _name(check: Check) -> str:
    """Return a digest that names the check. Header values count only if the route holds them: others may be secret."""
    request, matches = check.request, check.rule.matches if check.rule else ()
    names = [name for name, _ in request.headers]
    return metadata.digest([request.gateway, request.method, request.url, names, matches])


def experience(
    checks: Sequence[Check], client: ClientSettings, run: curl.Runner, standard: Standard
) -> Experience | None:
    """Summarise the failures, or else the answers. Return None if no request gets through to the edge."""
    asked = [dataclasses.replace(check, repeats=_REPEATS) for check in checks if proofs.is_worth_repeating(check)]
    asked = [check for check in asked if not check.is_made_up] or asked
    sent = collections.Counter[str]()
    failed, passed = collections.Counter[tuple[str, str]](), collections.Counter[tuple[str, str]]()
    for check, attempt, replies in proofs.exchanges(asked, client, run):
        for reply in filter(_has_reached_edge, replies):
            failure = failures.server_error(attempt.transfer, reply) if reply.status else "no answer"
            tally = failed if failure and not standard.is_meant(check, reply.status) else passed
            tally[check.request.url, failure or str(reply.status)] += 1
            sent[check.request.url] += 1
    counts = (failed or passed).items()
    said = [f"{answer} for {count} of {sent[url]} requests to {url}" for (url, answer), count in counts]
    return Experience(f"users now get {some_of(said, 3, '; ')}", bool(failed)) if said else None


def _has_reached_edge(reply: curl.Reply) -> bool:
    """Tell whether the request reached the edge. A failure to connect or to trust says nothing of what users get."""
    return bool(reply.status) or (reply.is_connected and reply.exit_code == curl.TIMED_OUT)
