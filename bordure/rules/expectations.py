"""Checks the stack's `expect` assertions against the prediction."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..findings import Code, Finding, error
from ..routing import Explanation, Outcome, Request, route_request
from ..routing.requests import same_url
from .subject import Subject

if TYPE_CHECKING:
    from ..plan.model import Expectation
    from ..plan.steps import Assertion


def check(subject: Subject) -> Iterator[Finding]:
    for expectation in subject.plan.expectations if subject.plan else ():
        try:
            request = request_of(expectation)
        except ValueError as problem:
            message = f"{expectation.url} cannot be requested: {problem}"
            yield error(Code.EXPECTATION_FAILED, message, "Correct the URL.", expectation.place)
            continue
        answer = route_request(subject.verdicts, request, losers=False)
        if wish := unmet(expectation, answer):
            message = f"{request.method} {expectation.url} should {wish}, but it {answer}"
            fix = "Change the routes or the assertion. `bordure explain` with this URL shows which rules lost."
            yield error(Code.EXPECTATION_FAILED, message, fix, expectation.place)


def request_of(expectation: "Expectation | Assertion") -> Request:
    """Return an assertion's request. Raise ValueError for a URL that cannot be requested."""
    headers = tuple(expectation.headers.items())
    return Request.from_url(expectation.url, expectation.method, headers, expectation.gateway)


def unmet(expectation: "Expectation | Assertion", answer: Explanation) -> str | None:
    """Return what was expected and does not hold, or None. In a split, `to` may name any backend with a share."""
    reached = [backend for backend in answer.backends if backend.weight and not backend.failure]
    if expectation.to and not any(expectation.to in (backend.service, str(backend)) for backend in reached):
        return f"go to {expectation.to}"
    if expectation.status and not _may_answer(answer, expectation):
        return f"get {expectation.status}"
    if expectation.location and not leads_to(answer.location, expectation.location):
        return f"be redirected to {expectation.location}"
    return None


def _may_answer(answer: Explanation, expectation: "Expectation | Assertion") -> bool:
    """Tell whether the expected status is possible. Without `to`, a redirect or a 404 must be the Gateway's own."""
    if answer.outcome is not Outcome.FORWARD or expectation.status is None:
        return answer.status == expectation.status
    return bool(expectation.to) or not (expectation.status == 404 or 300 <= expectation.status < 400)


def leads_to(location: str | None, expected: str) -> bool:
    if location is None:
        return False
    if expected.startswith("/"):
        return re.sub(r"^\w+://[^/]*", "", location) == expected
    return same_url(location, expected)
