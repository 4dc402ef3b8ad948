"""All that happens to one request, in a form that two ways of writing the same thing share."""

import dataclasses
from collections.abc import Iterator, Mapping
from fractions import Fraction

from ..kube import durations
from ..kube.objects import Json
from ..kube.route_kinds import ROUTE_KINDS
from ..routing import Explanation, Outcome, Request, filters
from ..routing.headers import FORGEABLE
from ..routing.protection import Protection
from ..routing.routes import Rule
from .changes import spelled

_USUAL = tuple(f"removes the request header {name}" for name in FORGEABLE)


@dataclasses.dataclass(frozen=True)
class Answer:
    outcome: Outcome
    status: int | None
    location: str | None
    shares: Mapping[str, Fraction]
    """The share of each backend, without those that get nothing."""
    team: str | None
    rewritten: str | None
    treatment: tuple[str, ...]
    """A phrase for each filter, timeout and the like."""
    answerer: str = "the Gateway"
    access: Protection = dataclasses.field(default_factory=Protection)
    has_policies: bool = False

    @property
    def destinations(self) -> dict[str, str]:
        """Return each place where the request ends, with its percentage."""
        if self.outcome is Outcome.FORWARD:
            return {backend: f"{float(share) * 100:.6g}%" for backend, share in self.shares.items()}
        if self.outcome is Outcome.REDIRECT:
            return {f"{self.status} to {self.location}": "100%"}
        return {f"{self.status} from {self.answerer}" if self.status else "no answer": "100%"}

    def without_the_usual(self) -> "Answer":
        """Leave out what every route of a stack does by default."""
        return dataclasses.replace(self, treatment=tuple(phrase for phrase in self.treatment if phrase not in _USUAL))

    def as_json(self) -> Json:
        backends = [{"backend": backend, "share": float(share)} for backend, share in self.shares.items()]
        names = ("outcome", "status", "location", "team", "rewritten", "treatment")
        return {name: getattr(self, name) for name in names} | {"backends": backends}

    def __str__(self) -> str:
        ends = self.destinations
        where = ", ".join(end if len(ends) == 1 else f"{end} {share}" for end, share in ends.items())
        rewritten = self.rewritten and f"rewritten to {self.rewritten}"
        return "; ".join(filter(None, (where, rewritten, *self.treatment, self.team and f"team {self.team}")))


def answer(request: Request, explanation: Explanation, teams: Mapping[str, str]) -> Answer:
    """Return an explanation as an answer that can be compared. `teams` gives the team of each namespace."""
    total = sum(backend.weight for backend in explanation.backends)
    shares = {
        f"{backend}{f' ({backend.failure})' if backend.failure else ''}": Fraction(backend.weight, total)
        for backend in sorted(explanation.backends, key=str)
        if backend.weight
    }
    route, forwarded = explanation.route, explanation.forwarded
    phrases = sorted(treatment(explanation.rule)) if explanation.rule else []
    phrases[:0] = explanation.demands.limits
    # A login that is a filter has its own phrase.
    if access := Protection.of(explanation.demands) or explanation.access._replace(auth=None):
        phrases.insert(0, f"only for {access}")
    if route and (manner := ROUTE_KINDS[route.kind].manner):
        phrases.insert(0, manner)
    return Answer(
        outcome=explanation.outcome,
        status=explanation.status,
        location=explanation.location,
        shares=shares,
        team=teams.get(route.namespace) if route else None,
        rewritten="".join(forwarded) if forwarded and forwarded != (request.authority, request.target) else None,
        treatment=tuple(phrases),
        access=explanation.access,
        has_policies=bool(explanation.demands.policies),
    )


def what_differs(old: Answer, new: Answer) -> list[str]:
    if old.outcome is not new.outcome:
        return ["answer", *(["team"] if old.team and new.team and old.team != new.team else [])]
    aspects = {
        "backend": old.shares.keys() != new.shares.keys(),
        "weight": old.shares.keys() == new.shares.keys() and old.shares != new.shares,
        "redirect" if new.location else "answer": (old.status, old.location) != (new.status, new.location),
        "rewrite": old.rewritten != new.rewritten,
        "treatment": old.treatment != new.treatment,
        "team": old.team != new.team,
    }
    return [aspect for aspect, differs in aspects.items() if differs]


def treatment(rule: Rule) -> Iterator[str]:
    """Yield a phrase for each thing that a rule does besides choosing a destination."""
    for change in rule.header_changes:
        header = f"{'request' if change.on_request else 'response'} header {change.name.lower()}"
        value = "" if change.verb == "remove" else f": {change.value.replace('%%', '%')}"
        yield f"{change.verb}s the {header}{value}{_scope(rule, change.at)}"
    for entry in rule.filters:
        if not filters.of_type(entry.type).is_predicted:
            holder = rule.body["backendRefs"][entry.at[1]] if entry.on_backend else rule.body
            settings = [value for key, value in holder["filters"][entry.at[-1]].items() if key != "type"]
            yield f"{entry.type} {' '.join(map(spelled, settings))}{_scope(rule, entry.at)}"
    yield from (f"{to.key} is a {to.kind}" for to in rule.backends if to.kind != "Service")
    for key, value in rule.body.items():
        if key == "timeouts" and isinstance(value, dict):
            yield from (f"{name} timeout {_seconds(str(limit))}" for name, limit in value.items())
        elif value and key not in ("name", "matches", "filters", "backendRefs"):
            yield f"{key} {spelled(value)}"


def _scope(rule: Rule, at: tuple[str | int, ...]) -> str:
    return f" for {rule.backends[int(at[1])].key}" if at[0] == "backendRefs" else ""


def _seconds(duration: str) -> str:
    length = durations.milliseconds(duration)
    return duration if length is None else f"{length / 1000:.12g}s"
