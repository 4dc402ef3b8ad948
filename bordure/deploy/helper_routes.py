"""Routes that live only while a gate runs. Each rule leads a path that nobody can guess to one backend.

They let the gate try a backend on its own, before users get to it. They also make Envoy load that backend early: Cilium
sends a route before its backend's endpoints, so a rule that names a new Service would answer 503 for a moment.
"""

import dataclasses
import itertools
import math
import secrets
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ..kube import hostnames
from ..kube.objects import Json, Manifest
from ..plan import access, metadata, probes
from ..plan.contract import TeamListener
from ..plan.metadata import APP_LABEL
from ..plan.steps import GatedRoute, ProveApp, ServedHost
from ..probe.answers import Expected
from ..probe.checks import Check, front_page
from ..routing import Request, gate_rule, protection
from ..routing.examples import satisfying
from ..routing.filters import GUARDS
from ..routing.routes import Reference, Route, Rule, read_route

LABEL = "bordure/helper"
"""The label of a helper route. Its value names the stack."""
_LEAST_SHARE = 0.05
_EXPECTED_HITS = 5
"""A gate sends its checks twice, so it misses a backend less than once in 22,000 runs."""
NO_REQUEST = {"type": "Exact", "name": "connection", "value": "none"}
"""A header match that no request meets, since a proxy removes that header before it routes."""


class BackendTrial(NamedTuple):
    route: Route
    rule: Rule
    backend: Reference
    served: ServedHost
    """The host and listener that the helper route attaches to."""
    like: Check | None = None
    """The check whose request the backend gets."""
    is_sent: bool = True
    """False where Envoy only has to keep the backend loaded."""
    alias: str | None = None
    """The Service that stands in for the backend's own, such as that of trial pods."""

    @property
    def dedupe_key(self) -> object:
        """Trials with equal keys run once. The key is None if this trial asks more than whether a backend answers."""
        asked = self.like and (self.like.expected.status or self.like.expected.location)
        if asked or self.rule.has_auth or self.rule.clients or (self.like and self.like.demands.policies):
            return None
        target = None if self.through_rule() else _forwarded(self)[1]
        return self.served.listener.gateway, self.route.kind, self.service, target

    def through_rule(self) -> Check | None:
        """Return the rule's own check, repeated until this backend is sure to get it. A small weight takes too many."""
        share = self.backend.weight / sum(backend.weight for backend in self.rule.backends)
        if not self.like or share < _LEAST_SHARE:
            return None
        return dataclasses.replace(self.like, repeats=math.ceil(_EXPECTED_HITS / share))

    @property
    def service(self) -> str:
        return self.backend.backend

    @property
    def written(self) -> Reference:
        return self.backend._replace(name=self.alias or self.backend.name)


def keeping(route: Route, backends: Sequence[Reference], served: ServedHost) -> Iterator[BackendTrial]:
    """Yield trials that only keep backends loaded. Admission asks them for the protection of the route's rules."""
    forwarding = [rule for rule in route.rules if rule.shares]
    if forwarding or protection.MARK not in route.manifest.annotations:
        model = max(forwarding or route.rules, key=lambda rule: rule.has_auth)
        yield from (BackendTrial(route, model, backend, served, is_sent=False) for backend in backends)


def make_routes(app: ProveApp, trials: Iterable[BackendTrial], repeats: int) -> tuple[list[GatedRoute], list[Check]]:
    """Return the helper routes for these trials, and the checks of their rules."""
    groups: dict[tuple[Route, ServedHost], list[BackendTrial]] = {}
    for trial in trials:
        groups.setdefault((trial.route, trial.served), []).append(trial)
    routes: list[GatedRoute] = []
    checks: list[Check] = []
    for (route, served), group in groups.items():
        passed_on = sorted(set(itertools.chain.from_iterable(trial.rule.auth_headers for trial in group)))
        for start in range(0, len(group), room := _room(group, passed_on)):
            batch = [(trial, secrets.token_hex(6)) for trial in group[start : start + room]]
            rules = [_rule(trial, token) for trial, token in batch]
            routes.append(_helper(app, route, served, [*rules, *access.refusals(rules, passed_on)], len(routes)))
            checks += filter(None, (_check(trial, token, repeats) for trial, token in batch if trial.is_sent))
    return routes, checks


def _room(trials: Sequence[BackendTrial], passed_on: Sequence[str]) -> int:
    """Return how many trials fit in one route, beside the gate's rule and two that refuse a login's headers."""
    matches = max(len(_conditions(trial.rule)) for trial in trials) * (1 + len(passed_on))
    return max(1, min(probes.MOST_RULES - (3 if passed_on else 1), (probes.MOST_MATCHES - 1) // matches))


def _helper(app: ProveApp, route: Route, served: ServedHost, rules: list[Json], number: int) -> GatedRoute:
    name = f"{app.name}.gate-{metadata.digest([app.owner, route.kind, number])[:6]}"
    spec = {"parentRefs": [served.listener.parent_ref()], "hostnames": [served.host], "rules": rules}
    body = {"apiVersion": metadata.GATEWAY_API, "kind": route.kind, "metadata": _marks(app, route.manifest, name)}
    # A GRPCRoute's own gate rule would need one more backend to answer.
    gated = probes.gated(Manifest(body | {"spec": spec}), [served], needs_backend=route.kind == "HTTPRoute")[0]
    return GatedRoute(body=gated.body, hosts=(served,))


def copy_of(app: ProveApp, route: GatedRoute) -> GatedRoute:
    """Return a renamed copy that serves until Pulumi makes the route, as Pulumi cannot make one that exists."""
    marks = _marks(app, route.manifest, route.manifest.name + metadata.COPY_SUFFIX)
    return GatedRoute(body=route.body | {"metadata": marks}, hosts=route.hosts)


def is_another_apps_copy(app: ProveApp, live: Manifest) -> bool:
    """Tell whether a helper is another app's new route, which users already get under its temporary name."""
    return live.name.endswith(metadata.COPY_SUFFIX) and live.labels.get(APP_LABEL) != app.name


def places(route: GatedRoute, live: Sequence[ServedHost], listeners: Sequence[TeamListener]) -> Iterator[ServedHost]:
    """Yield a host on each of the route's Gateways at which a helper route changes nothing for users.

    `live` lists the hosts that already have routes. Envoy consults only the most specific hostname, so a helper for a
    new host would hide a wildcard's rules from it.
    """
    by_gateway: dict[str, ServedHost] = {}
    for served in sorted(route.hosts, key=lambda host: host not in live):
        by_gateway.setdefault(served.listener.gateway, served)
    for served in by_gateway.values():
        own = served.listener
        alike = (other for other in listeners if (other.gateway, other.protocol) == (own.gateway, own.protocol))
        above = hostnames.most_specific({other.host: other for other in alike if "*" in other.host}, served.host)
        if above and served not in live and not (own.has_policies and own.host == served.host):
            yield ServedHost(listener=above, host=above.host.replace("*", "bordure-rehearsal"))
        else:
            yield served


def unbound(listeners: Sequence[TeamListener], bound: Sequence[str]) -> list[TeamListener]:
    """Return the listeners with no protected host. A helper there needs no other protection than at its own host."""
    return [listener for listener in listeners if not any(hostnames.overlap(listener.host, host) for host in bound)]


def backends_of(routes: Iterable[Manifest]) -> dict[str, Reference]:
    """Return the Services that get requests or their mirrors, by NAMESPACE/NAME:PORT. A login's stays loaded."""
    found: dict[str, Reference] = {}
    for rule in (rule for route in routes for rule in read_route(route).rules):
        found |= {to.backend: to for to in (*rule.shares, *rule.helpers) if to is not rule.auth}
    return found


def _marks(app: ProveApp, route: Manifest, name: str) -> Json:
    """Return a helper's metadata. It copies the route's labels and annotations, which policies may depend on."""
    labels = route.labels | {LABEL: app.owner, APP_LABEL: app.name}
    return {"name": name, "namespace": route.namespace, "labels": labels, "annotations": route.annotations}


def _conditions(rule: Rule) -> list[Json]:
    """Return what each of the rule's matches asks of a request, besides its path and method."""
    found: list[Json] = []
    for match in rule.body.get("matches") or [{}]:
        if (own := {key: match[key] for key in ("headers", "queryParams") if match.get(key)}) not in found:
            found.append(own)
    return [{}] if {} in found else found


def _rule(trial: BackendTrial, token: str) -> Json:
    """Return a helper's rule. It keeps the header, query and filter conditions by which the real rule refuses."""
    reference = trial.written
    backend: Json = {"namespace": reference.namespace, "name": reference.name, "port": reference.port}
    if trial.is_sent and trial.backend in trial.rule.backends:
        backend |= metadata.without_empty(filters=_carried(trial.rule.body["backendRefs"][reference.at[1]]))
    if trial.route.kind == "GRPCRoute":
        rule = gate_rule.grpc_rule(f"Trial{token}", token, [backend])
    else:
        host, target = _forwarded(trial)
        rewrite = {"hostname": host, "path": {"type": "ReplaceFullPath", "replaceFullPath": target.partition("?")[0]}}
        rule = {
            "matches": [{"path": {"type": "Exact", "value": gate_rule.http_path(token)}}],
            "filters": [gate_rule.stamp(token), {"type": "URLRewrite", "urlRewrite": rewrite}],
            "backendRefs": [backend],
        } | {key: trial.rule.body[key] for key in ("timeouts", "retry") if trial.is_sent and trial.rule.body.get(key)}
    (own,) = rule["matches"]
    headers = [*own.get("headers", ()), *([] if trial.is_sent else [NO_REQUEST])]
    matches = [
        own | condition | metadata.without_empty(headers=[*condition.get("headers", ()), *headers])
        for condition in _conditions(trial.rule)
    ]
    return rule | {"matches": matches, "filters": [*rule["filters"], *_carried(trial.rule.body)]}


def _carried(holder: Json) -> list[Json]:
    return [entry for entry in holder.get("filters") or () if entry["type"] in ("RequestHeaderModifier", *GUARDS)]


def _forwarded(trial: BackendTrial) -> tuple[str, str]:
    """Return the host and the target that the backend would get from its real rule."""
    like = trial.like.predicted if trial.like else None
    host, target = (like and like.forwarded) or (hostnames.sample(trial.served.host), f"/{hostnames.SAMPLE_LABEL}")
    return host.partition(":")[0], target


def _check(trial: BackendTrial, token: str, repeats: int) -> Check | None:
    """Return the check of a trial's helper rule, or None if no request can be found that meets its conditions."""
    like, request, match = trial.like, front_page(trial.served), trial.rule.matches[0]
    headers, parameters = satisfying(match.headers), satisfying(match.query)
    if like:
        headers, query = (
            tuple(pair for pair in like.request.headers if pair[0].lower() != "host"),
            like.request.target.partition("?")[2],
        )
    elif headers is None or parameters is None:
        return None
    else:
        query = "&".join(f"{name}={value}" for name, value in parameters)
    if trial.route.kind == "GRPCRoute":
        call = grpc_request(request, f"Trial{token}")
        request = dataclasses.replace(call, headers=tuple((dict(headers) | dict(call.headers)).items()))
    else:
        target, method = (
            gate_rule.http_path(token) + (f"?{query}" if query else ""),
            like.request.method if like else "GET",
        )
        request = dataclasses.replace(request, target=target, method=method, headers=headers)
    expected = like.expected if like else Expected(behind_auth=trial.rule.has_auth, is_listed=bool(trial.rule.clients))
    tried = f"the trial of {trial.service}" if trial.alias else trial.service
    about = f"{tried}, a backend of rule {trial.rule.index} of {trial.route}"
    expected = expected._replace(answerer="backend", revision=token, headers=(), target=_forwarded(trial)[1])
    check = Check(trial.served.listener, request, expected, about, repeats=repeats, backend=trial.service, like=like)
    return dataclasses.replace(check, counted=trial.written.backend)


def grpc_request(page: Request, method: str) -> Request:
    headers = (gate_rule.HEADER, gate_rule.HEADER_VALUE), ("content-type", "application/grpc")
    return dataclasses.replace(page, method="POST", target=f"/{gate_rule.GRPC_SERVICE}/{method}", headers=headers)
