"""The requests whose answer changes between the old edge and the imported one."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping

from ...diff import Change, traffic
from ...diff.answers import Answer, answer, what_differs
from ...diff.changes import action_of
from ...ingress.trials import Trial
from ...routing import Explanation, Outcome, Request, Verdicts, route_request
from ...routing.headers import ALLOW_ORIGIN, FORGEABLE, HSTS
from ...routing.requests import plain_url

Predictor = Callable[[Request], Answer]


def comparable(request: Request, explained: Explanation, *, has_login: bool, twins: Mapping[str, str]) -> Answer:
    """In a form that nginx and the Gateway share. `twins` gives the Service that each added one stands for."""
    backends = tuple(each._replace(service=twins.get(each.service, each.service)) for each in explained.backends)
    location = explained.location and plain_url(explained.location)
    bare = dataclasses.replace(explained, backends=backends, location=location, route=None, rule=None)
    phrases = [*["after a login"] * has_login, *_headers(request, explained)] if bare.outcome is Outcome.FORWARD else []
    return dataclasses.replace(answer(request, bare, {}), treatment=tuple(phrases), answerer="the proxy")


def gateway_answer(verdicts: Verdicts, request: Request, twins: Mapping[str, str]) -> Answer:
    explanation = route_request(verdicts, request, losers=False)
    return comparable(request, explanation, has_login=bool(explanation.access.auth), twins=twins)


def _headers(request: Request, explained: Explanation) -> Iterator[str]:
    response = dict(explained.response_headers)
    if request.scheme == "http":
        response.pop(HSTS, None)  # Browsers pass over it.
    if "origin" not in request.received_headers or response.get(ALLOW_ORIGIN) == "*":
        response.pop("access-control-allow-credentials", None)  # Browsers refuse them beside a *.
    if response.pop(ALLOW_ORIGIN, None) and "origin" in request.received_headers:
        yield "open to that origin"
    # A stack removes these from every request, which changes only one that brings them.
    absent = {name for name in FORGEABLE if name not in request.received_headers}
    sent = {name: value for name, value in explained.request_headers.items() if value is not None or name not in absent}
    for side, changes in (("request", sent), ("response", response)):
        yield from (f"{side} without {k}" if v is None else f"{side} with {k}: {v}" for k, v in sorted(changes.items()))


def changed(trials: Iterable[Trial], old: Predictor, new: Predictor) -> Iterator[Change]:
    seen = set()
    for request, variant in trials:
        if request not in seen:
            seen.add(request)
            before, after = old(request), new(request)
            if aspects := what_differs(before, after):
                was, now = (each.outcome in (Outcome.FORWARD, Outcome.REDIRECT) for each in (before, after))
                change = traffic.of_request(
                    request, action_of(was, now), aspects, _apart(before, after), _apart(after, before)
                )
                yield dataclasses.replace(change, details=change.details | {"variant": variant.value})


def _apart(own: Answer, other: Answer) -> Answer:
    """Without the headers that both have."""
    return dataclasses.replace(own, treatment=tuple(each for each in own.treatment if each not in other.treatment))
