"""Routes that live only while a gate runs. Each rule leads a path that nobody can guess to one backend.

They let the gate try a backend on its own, before users get to it. They also make Envoy load that backend early: Cilium
sends a route before its backend's endpoints, so a rule that names a new Service would answer 503 for a moment.
"""

import dataclasses
import secrets
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ..kube import hostnames
from ..kube.objects import GATEWAY_GROUP, Json, Kind, make
from ..plan import access, metadata, probes
from ..plan.contract import TeamListener
from ..plan.steps import GatedRoute, ProveApp, ServedHost
from ..probe.answers import Expected
from ..probe.checks import Check, front_page
from ..routing import Request, gate_rule
from ..routing.routes import Reference, Route, Rule

LABEL = "bordure/helper"
"""Its value names the stack."""
APP_LABEL = "bordure/app"


class BackendTrial(NamedTuple):
    route: Route
    rule: Rule
    backend: Reference
    served: ServedHost
    """Where the helper attaches."""
    like: Check | None = None
    """The check whose request the backend gets."""
    is_sent: bool = True
    """False where Envoy only has to keep the backend loaded."""

    @property
    def shared_as(self) -> object:
        """The same for trials that only ask whether one backend answers. None where this one asks more."""
        asked = self.like and (self.like.expected.status or self.like.expected.location)
        if asked or self.rule.has_auth or self.rule.clients:
            return None
        return self.served.listener.gateway, self.route.kind, self.service, _forwarded(self)[1]

    @property
    def service(self) -> str:
        return f"{self.backend.key}:{self.backend.port}"


def make_routes(app: ProveApp, trials: Iterable[BackendTrial], repeats: int) -> tuple[list[GatedRoute], list[Check]]:
    """The helpers, and the checks of their rules."""
    groups: dict[tuple[str, str, ServedHost], list[BackendTrial]] = {}
    for trial in trials:
        groups.setdefault((trial.route.kind, trial.route.namespace, trial.served), []).append(trial)
    routes: list[GatedRoute] = []
    checks: list[Check] = []
    for (kind, namespace, served), group in groups.items():
        for start in range(0, len(group), room := _room(group)):
            batch = [(trial, secrets.token_hex(6)) for trial in group[start : start + room]]
            routes.append(helper(app, kind, namespace, served, [_rule(*each) for each in batch], len(routes)))
            checks += (_check(trial, token, repeats) for trial, token in batch if trial.is_sent)
    return routes, checks


def _room(trials: Sequence[BackendTrial]) -> int:
    """For how many of them in one route, beside the gate's rule."""
    longest = max(len({match.allow_list for match in each.rule.matches}) for each in trials)
    return max(1, min(probes.MOST_RULES - 1, (probes.MOST_MATCHES - 1) // longest))


def helper(app: ProveApp, kind: str, namespace: str, served: ServedHost, rules: list[Json], number: int) -> GatedRoute:
    key = f"{namespace}/{app.name}.gate-{metadata.digest([app.owner, kind, number])[:6]}"
    spec = {"parentRefs": [served.listener.parent_ref()], "hostnames": [served.host], "rules": rules}
    route = make(Kind(f"{GATEWAY_GROUP}/v1", kind), key, metadata={"labels": _labels(app)}, spec=spec)
    # A GRPCRoute's own gate rule would need one more backend to answer.
    return GatedRoute(body=probes.gated(route, [served], needs_backend=False)[0].body, hosts=(served,))


def copy_of(app: ProveApp, route: GatedRoute) -> GatedRoute:
    """Serves in the place of a route that is yet to be made. Pulumi could not make one that is already there."""
    manifest = route.manifest
    name = {"name": f"{manifest.name}.next", "namespace": manifest.namespace, "labels": _labels(app)}
    return GatedRoute(body=route.body | {"metadata": name}, hosts=route.hosts)


def places(route: GatedRoute, live: Sequence[ServedHost], listeners: Sequence[TeamListener]) -> Iterator[ServedHost]:
    """One on each of the route's Gateways, at which a helper changes nothing for users. `live` already have routes.

    Envoy consults only the most specific hostname, so a helper for a new one would hide a wildcard's rules from it.
    """
    by_gateway: dict[str, ServedHost] = {}
    for served in sorted(route.hosts, key=lambda each: each not in live):
        by_gateway.setdefault(served.listener.gateway, served)
    for served in by_gateway.values():
        own = served.listener
        alike = (each for each in listeners if (each.gateway, each.protocol) == (own.gateway, own.protocol))
        above = hostnames.most_specific({each.host: each for each in alike if "*" in each.host}, served.host)
        if above and served not in live:
            yield ServedHost(listener=above, host=above.host.replace("*", "bordure-rehearsal"))
        else:
            yield served


def _labels(app: ProveApp) -> dict[str, str]:
    return {LABEL: app.owner, APP_LABEL: app.name}


def _rule(trial: BackendTrial, token: str) -> Json:
    reference = trial.backend
    backend: Json = {"namespace": reference.namespace, "name": reference.name, "port": reference.port}
    if reference.at[0] == "backendRefs" and (own := trial.rule.body["backendRefs"][reference.at[1]].get("filters")):
        backend["filters"] = [each for each in own if each["type"] == "RequestHeaderModifier"]
    if trial.route.kind == "GRPCRoute":
        rule = gate_rule.grpc_rule(f"Trial{token}", token, [backend])
    else:
        host, target = _forwarded(trial)
        rewrite = {"hostname": host, "path": {"type": "ReplaceFullPath", "replaceFullPath": target.partition("?")[0]}}
        # A helper lets in nobody that its rule keeps out.
        match, own_matches = {"path": {"type": "Exact", "value": gate_rule.http_path(token)}}, trial.rule.matches
        lists = dict.fromkeys(str(each.allow_list) for each in own_matches) if trial.rule.clients else {}
        rule = {
            "matches": [access.listed(match, each) for each in lists] or [match],
            "filters": [gate_rule.stamp(token), {"type": "URLRewrite", "urlRewrite": rewrite}],
            "backendRefs": [backend],
        }
    rule["filters"] += (
        each
        for each in trial.rule.body.get("filters") or ()
        if each["type"] in ("RequestHeaderModifier", "ExternalAuth")
    )
    return rule


def _forwarded(trial: BackendTrial) -> tuple[str, str]:
    """The host and the target that the backend would get from its own rule."""
    like = trial.like.predicted if trial.like else None
    host, target = (like and like.forwarded) or (hostnames.sample(trial.served.host), f"/{hostnames.SAMPLE_LABEL}")
    return host.partition(":")[0], target


def _check(trial: BackendTrial, token: str, repeats: int) -> Check:
    like, request = trial.like, front_page(trial.served)
    if trial.route.kind == "GRPCRoute":
        request = grpc_request(request, f"Trial{token}")
    else:
        _, mark, query = _forwarded(trial)[1].partition("?")
        request = dataclasses.replace(request, target=gate_rule.http_path(token) + mark + query)
        if like:
            headers = tuple(pair for pair in like.request.headers if pair[0].lower() != "host")
            request = dataclasses.replace(request, method=like.request.method, headers=headers)
    expected = like.expected if like else Expected(behind_auth=trial.rule.has_auth, is_listed=bool(trial.rule.clients))
    about = f"{trial.service}, a backend of rule {trial.rule.index} of {trial.route}"
    expected = expected._replace(answerer="backend", revision=token, headers=(), target=_forwarded(trial)[1])
    return Check(trial.served.listener, request, expected, about, repeats=repeats, backend=trial.service, like=like)


def grpc_request(page: Request, method: str) -> Request:
    headers = (gate_rule.HEADER, gate_rule.HEADER_VALUE), ("content-type", "application/grpc")
    return dataclasses.replace(page, method="POST", target=f"/{gate_rule.GRPC_SERVICE}/{method}", headers=headers)
