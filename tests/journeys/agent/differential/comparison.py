"""Where the prediction and the cluster differ."""

import collections
import time
from dataclasses import replace

from bordure.kube.objects import Manifest
from bordure.kube.route_kinds import ROUTE_KINDS
from bordure.routing import Outcome, judge, route_request
from bordure.routing.headers import ALLOW_ORIGIN
from bordure.routing.routes import read_parent
from tests.unit.routing.objects import CILIUM

from .cluster import Answer, in_parallel, send

_LARGE_SHARE = 0.2
_DRAWS = 100
"""A backend with a large share misses all of them once in five billion times."""


def predict(bodies):
    return judge([Manifest(body) for body in bodies], cilium=CILIUM, complete=True)


def _brief(conditions):
    return {name: (condition.status, condition.reason) for name, condition in conditions.items()}


def _written(status):
    return {each["type"]: (each["status"], each["reason"]) for each in status["conditions"]}


def compare_statuses(cluster, verdicts):
    """The disagreements, and a tally of what was compared."""
    live = {kind: cluster.read(kind) for kind in (*ROUTE_KINDS, "Gateway", "ListenerSet")}
    pairs = []
    for verdict in verdicts.routes:
        route = verdict.route
        statuses = live[route.kind][route.key].get("status", {}).get("parents", [])
        found = {read_parent(each["parentRef"], route.namespace): _written(each) for each in statuses}
        predicted = _brief(verdict.conditions) if verdict.is_reported else {}
        pairs.append(
            (f"{route} parent {verdict.index}", *cluster.comparable(verdict, predicted, found.get(verdict.parent, {})))
        )
    for verdict in verdicts.listeners:
        owner = verdict.listener.manifest
        statuses = live[owner.kind][owner.key].get("status", {}).get("listeners", [])
        found = {each["name"]: {**_written(each), "attached": each["attachedRoutes"]} for each in statuses}
        predicted = {**_brief(verdict.conditions), "attached": verdict.attached_routes}
        sides = predicted if verdict.is_reported else {}, found.get(verdict.listener.name, {})
        pairs.append((verdict.listener, *cluster.comparable(verdict, *sides)))
    tally = collections.Counter()
    for _, _, found in pairs:
        tally.update(f"{name} {value[1]}" for name, value in found.items() if name != "attached")
    return [f"{what}: predicted {ours}, found {theirs}" for what, ours, theirs in pairs if ours != theirs], tally


def compare_answers(cluster, verdicts, requests):
    socket_of = cluster.sockets()
    predictions = [(request, route_request(verdicts, request, losers=False)) for request in requests]
    problems = in_parallel(lambda pair: _compare(socket_of(pair[0]), *pair), predictions)
    tally = collections.Counter(f"{each.outcome} {each.status or ''}".strip() for _, each in predictions)
    for request, each in predictions:
        tally["requests"] += 1
        tally["allow-list admits"] += bool(each.access.clients)
        tally["allow-list refuses"] += each.rule is not route_request(verdicts, replace(request, client=None)).rule
        tally["password"] += _is_challenged(each)
        tally["fixed answer"] += each.is_fixed
        tally["normalised"] += any("normalised" in note for note in each.notes)
        tally["request headers"] += bool(each.request_headers)
        tally["response headers"] += bool(each.response_headers.keys() - {ALLOW_ORIGIN})
        tally["CORS"] += ALLOW_ORIGIN in each.response_headers
        tally["further port"] += bool(each.rule and request.port not in (80, 443))
    return list(filter(None, problems)), tally


def _is_challenged(prediction):
    """No request brings a password. CORS answers a preflight before that is asked for."""
    return bool(prediction.access.credentials) and "preflights" not in (prediction.reason or "")


def _shares(prediction):
    """Each possible answer, with its share of the requests."""
    if _is_challenged(prediction):
        return {Answer(401): 1}
    if prediction.outcome is not Outcome.FORWARD:
        return {Answer(prediction.status, prediction.location): 1}
    total = sum(backend.weight for backend in prediction.backends)
    shares = collections.Counter()
    for backend in prediction.backends:
        answer = (
            Answer(backend.failure) if backend.failure else Answer(200, None, backend.service, prediction.forwarded)
        )
        shares[answer] += backend.weight / total
    return +shares


def _wrong_headers(request, prediction, found):
    """Also those that are there, or changed, although nothing was predicted of them."""
    sent = {name.lower(): value for name, value in request.headers}
    untouched = {
        "request": {"x-added": None, "x-one": sent.get("x-one")},
        "response": {"x-out": None, ALLOW_ORIGIN: None},
    }
    predicted = {"request": prediction.request_headers, "response": prediction.response_headers}
    is_by_policy = prediction.is_fixed or prediction.status == 403 or _is_challenged(prediction)
    for side, headers in found.items() if prediction.rule and not is_by_policy else ():
        for name, value in (untouched[side] | predicted[side]).items():
            if name in headers if value is None else value not in headers.get(name, ""):
                return f"the {side} has {name}: {headers.get(name)}, not {value}"
    return None


def settled(cluster, one_pass, patience):
    """Agreeing passes in a row, since a Gateway that is not up yet agrees with every refusal."""
    deadline, agreed = time.monotonic() + patience, 0
    while True:
        problems, tally = one_pass()
        agreed = 0 if problems else agreed + 1
        if agreed == cluster.passes or (problems and time.monotonic() > deadline):
            return problems, tally
        time.sleep(cluster.pause)


def compare(cluster, verdicts, requests, patience):
    """The disagreements, and tallies of the conditions and of the answers."""
    problems, conditions = settled(cluster, lambda: compare_statuses(cluster, verdicts), patience)
    cluster.await_proxies({request.gateway for request in requests})
    wrong_answers, answers = settled(cluster, lambda: compare_answers(cluster, verdicts, requests), patience)
    return problems + wrong_answers, conditions, answers


def _compare(address, request, prediction):
    shares = _shares(prediction)
    awaited = {answer for answer, share in shares.items() if share >= _LARGE_SHARE}
    for _ in range(_DRAWS):
        answer = send(address, request, headers := {})
        if answer not in shares:
            return f"{request}: predicted that it {prediction} {prediction.forwarded or ''}, found {answer}"
        if len(shares) == 1 and (wrong := _wrong_headers(request, prediction, headers)):
            return f"{request}: it {prediction} by rule {prediction.rule.index} of {prediction.route}, and {wrong}"
        awaited.discard(answer)
        if not awaited:
            return None
    return f"{request}: predicted that it {prediction}, and never found {awaited}"
