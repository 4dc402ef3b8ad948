"""Removes routes without losing a request, and proves that Envoy has stopped serving them.

Cilium can take a backend from Envoy before the route to it. So a helper keeps it loaded until the route is gone.
"""

import dataclasses
from collections.abc import Iterable, Iterator

from ..cluster import lookup
from ..cluster.api import ApiClient, Forbidden
from ..cluster.snapshot import Snapshot
from ..cluster.waiting import require_none, say, wait_for
from ..findings import FindingsError
from ..kube import hostnames
from ..kube.objects import Manifest
from ..kube.route_kinds import HTTP_KINDS
from ..plan import metadata, probes
from ..plan.contract import TeamListener
from ..plan.steps import KeepBackends, ProveApp, ProveRemoval, StepOptions
from ..probe import curl_pod, proofs
from ..probe.answers import Expected
from ..probe.checks import Check
from ..routing import Request, gate_rule
from ..routing.routes import read_route
from . import helper_routes, route_drift
from .helper_routes import grpc_request


def keep_backends(cluster: ApiClient, step: KeepBackends) -> None:
    route_drift.sweep(cluster, step.leftovers)
    try:
        contract = lookup.read_contract(cluster, step.team)[0]
    except FindingsError:  # The team went too, and its listeners with it.
        return
    unbound = helper_routes.unbound(contract.listeners, list(contract.access))
    for live in _live_routes(cluster, step.routes):
        if str(live) not in step.routes or live.kind not in HTTP_KINDS:
            continue
        route, backends = read_route(live), list(helper_routes.backends_of([live]).values())
        places = helper_routes.places(probes.located(live, contract.listeners), (), unbound)
        trials = [trial for served in places for trial in helper_routes.keeping(route, backends, served)]
        keeper = ProveApp(name=_keeper(str(live)), team=step.team, namespaces=(), routes=(), owner=step.owner)
        try:
            for helper in helper_routes.make_routes(keeper, trials, repeats=1)[0]:
                cluster.apply(helper.manifest)
        except Forbidden as refusal:  # A removal must stay possible, above all for a team that is at its maxRoutes.
            say(f"removing the {live} can lose a request, since its helper was refused: {refusal.reason}")


def prove_removal(cluster: ApiClient, options: StepOptions, step: ProveRemoval) -> None:
    live = _live_routes(cluster, step.routes)
    _await_gone(cluster, options, step, list(_checks(step, live)))
    keepers = set(map(_keeper, step.routes.keys() - map(str, live)))
    for helper in (route for route in live if route.labels.get(metadata.APP_LABEL) in keepers):
        cluster.delete(helper)


def _keeper(route: str) -> str:
    return f"removed-{metadata.digest(route)}"


def _live_routes(cluster: ApiClient, beside: Iterable[str]) -> list[Manifest]:
    snapshot, namespaces = Snapshot(cluster), {name.partition(" ")[2].partition("/")[0] for name in beside}
    return [route for namespace in sorted(namespaces) for route in snapshot.routes(namespace)]


def _await_gone(cluster: ApiClient, options: StepOptions, step: ProveRemoval, checks: list[Check]) -> None:
    if not checks:
        return
    try:
        planned = step.client or lookup.read_contract(cluster, step.team)[1]
        client = lookup.resolve_reachable(
            cluster, planned.of([check.listener for check in checks]), from_pod=options.from_pod
        )
    except FindingsError as gone:  # The team or its Gateway went too, so there is no address to ask.
        say(f"the removal is not proven: {gone.findings[0].message}")
        return
    checks = [check for check in checks if check.listener.gateway in client.frontends]
    run = curl_pod.runner(cluster, options)
    wait_for(lambda: require_none(proofs.of_removals(checks, client, run)), options.timeout)


def _checks(step: ProveRemoval, live: list[Manifest]) -> Iterator[Check]:
    present = set(map(str, live))
    passed = [
        name for route in live if route.kind == "TLSRoute" for name in route.spec.get("hostnames") or [hostnames.ANY]
    ]
    for name, where in step.routes.items():
        (kind, key), (gateway, url) = name.split(" "), where.split(" ")
        request = Request.from_url(url)
        if name in present or (kind == "TLSRoute" and hostnames.governing(passed, request.host)):
            continue
        if kind == "GRPCRoute":
            request = grpc_request(request, probes.grpc_method(key))
        else:
            header = gate_rule.HEADER, gate_rule.HEADER_VALUE
            request = dataclasses.replace(request, target=gate_rule.http_path(key), headers=(header,))
        protocol = "TLS" if kind == "TLSRoute" else request.scheme.upper()
        settings = {"host": request.host, "protocol": protocol, "port": request.port, "gateway": gateway}
        yield Check(TeamListener.model_validate({"name": "", "namespace": "", **settings}), request, Expected(), name)
