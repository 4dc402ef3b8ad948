"""The requests whose answer changes between the old edge and the imported one."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping

from ...diff import Change, traffic
from ...diff.answers import Answer, answer, what_differs
from ...diff.changes import action_of
from ...ingress.annotations import CERTIFICATE_HEADERS
from ...ingress.trials import Trial, Variant
from ...routing import Explanation, Outcome, Request, Verdicts, route_request
from ...routing.headers import ALLOW_ORIGIN, FORGEABLE, HSTS
from ...routing.requests import plain_url

Predictor = Callable[[Request], Answer]


def comparable(request: Request, explained: Explanation, *, has_login: bool) -> Answer:
    """Reduce an answer to what nginx and the Gateway can both tell."""
    location = explained.location and plain_url(explained.location)
    bare = dataclasses.replace(explained, location=location, route=None, rule=None)
    phrases = []
    if bare.outcome is Outcome.FORWARD:
        phrases = ["after a login"] if has_login else []
        phrases += _headers(request, explained)
    return dataclasses.replace(answer(request, bare, {}), treatment=tuple(phrases), answerer="the proxy")


def gateway_answer(verdicts: Verdicts, twins: Mapping[str, str], request: Request) -> Answer:
    """Predict the Gateway's answer. `twins` gives the original of each Service that the stack adds."""
    explained = route_request(verdicts, request, losers=False)
    backends = tuple(to._replace(service=twins.get(to.service, to.service)) for to in explained.backends)
    return comparable(request, dataclasses.replace(explained, backends=backends), has_login=bool(explained.access.auth))


def _headers(request: Request, explained: Explanation) -> Iterator[str]:
    response = dict(explained.response_headers)
    if request.scheme == "http":
        response.pop(HSTS, None)  # Browsers ignore it over plain HTTP.
    if "origin" not in request.received_headers or response.get(ALLOW_ORIGIN) == "*":
        response.pop("access-control-allow-credentials", None)  # Browsers refuse credentials if the origin is *.
    if response.pop(ALLOW_ORIGIN, None) and "origin" in request.received_headers:
        yield "open to that origin"
    # A stack removes these from every request, which matters only if the request has them.
    absent = {name for name in (*FORGEABLE, *CERTIFICATE_HEADERS) if name not in request.received_headers}
    sent = {name: value for name, value in explained.request_headers.items() if value is not None or name not in absent}
    for side, changes in (("request", sent), ("response", response)):
        for name, value in sorted(changes.items()):
            yield f"{side} without {name}" if value is None else f"{side} with {name}: {value}"


def changed(trials: Iterable[Trial], old: Predictor, new: Predictor) -> Iterator[Change]:
    variants: dict[Request, Variant] = {}
    for request, variant in trials:
        variants.setdefault(request, variant)
    for request, variant in variants.items():
        before, after = old(request), new(request)
        if aspects := what_differs(before, after):
            action = action_of(*(side.outcome in (Outcome.FORWARD, Outcome.REDIRECT) for side in (before, after)))
            change = traffic.of_request(request, action, aspects, _apart(before, after), _apart(after, before))
            yield dataclasses.replace(change, details=change.details | {"variant": variant.value})


def _apart(own: Answer, other: Answer) -> Answer:
    """Return the answer without the treatment, such as a header, that the other answer has too."""
    treatment = tuple(phrase for phrase in own.treatment if phrase not in other.treatment)
    return dataclasses.replace(own, treatment=treatment)
