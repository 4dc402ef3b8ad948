"""Proves an app's rate limit and body limit at the gate's own rule, which Envoy counts apart from the users' rules."""

import dataclasses
from collections.abc import Iterator, Sequence

from kubernetes.utils import parse_quantity

from ..cluster.waiting import say
from ..controllers.traits import RateLimit
from ..findings import Code, Finding
from ..plan.contract import ClientSettings
from ..probe import answers, curl, proofs
from ..probe.answers import Attempt
from ..probe.checks import Check

_MOST_REQUESTS = 100
_LARGEST_BODY = 16 * 2**20
_LARGEST_BODY_FROM_POD = 32 * 2**10
_FIX = "Another policy may replace the app's: see `bordure doctor`."


def problems(
    checks: Sequence[Check], credentials: dict[str, str], client: ClientSettings, run: curl.Runner
) -> Iterator[Finding]:
    """Yield the limits that do not hold. `credentials` are the headers that get the gate past a login."""
    limited = {
        (check.rule, check.listener.gateway): dataclasses.replace(
            check, request=dataclasses.replace(check.request, headers=(*check.request.headers, *credentials.items()))
        )
        for check in checks
        if check.is_revision and (check.demands.rate_limit or check.demands.max_body_size)
    }
    for check, attempt, (reply, *_) in proofs.exchanges(list(limited.values()), client, run):
        if (
            check.predicted
            and check.predicted.access
            and reply.status != 429
            and not answers.is_from_backend(attempt, reply)
        ):
            say(f"the limits of {check.about} are not proven, since its protection keeps the gate out")
            continue
        if most := check.demands.max_body_size:
            yield from _body_problems(check, attempt, most, run)
        if limit := check.demands.rate_limit:
            yield from _rate_problems(attempt, reply, limit, run)


def _body_problems(check: Check, attempt: Attempt, most: str, run: curl.Runner) -> Iterator[Finding]:
    size = int(parse_quantity(most))
    if size > (_LARGEST_BODY if run is curl.run_here else _LARGEST_BODY_FROM_POD):
        say(f"the body limit of {check.about} is not proven, since the gate does not send {most}")
        return
    # Over HTTP/2, Envoy does not count a body's last frame, and its refusal can be lost with the stream.
    too_large = dataclasses.replace(attempt.transfer, body=bytes(size + 1), seconds=60, is_http1=True)
    if (reply := curl.send([too_large], run)[0]).status != 413:
        what = f"a body of more than {most} is not refused: {answers.summary(reply)}"
        yield attempt.finding(Code.NOT_REFUSED, what, _FIX)


def _rate_problems(attempt: Attempt, first: curl.Reply, limit: RateLimit, run: curl.Runner) -> Iterator[Finding]:
    """A limit that would take many requests, or that refills at once, is proven by the number that Envoy states."""
    if first.status == 429:
        return
    if limit.requests > _MOST_REQUESTS or limit.per == "second":
        is_live = first.headers.get("x-ratelimit-limit", "").partition(",")[0] == str(limit.requests)
    else:
        # Each Envoy behind the address has an allowance of its own.
        batches = (curl.send([attempt.transfer] * (limit.requests + 1), run) for _ in range(3))
        is_live = any(reply.status == 429 for replies in batches for reply in replies)
    if not is_live:
        yield attempt.finding(Code.NOT_REFUSED, f"the proxy does not hold it to {limit}", _FIX)
