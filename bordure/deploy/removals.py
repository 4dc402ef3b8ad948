"""Proves that Envoy has stopped serving the routes that Pulumi has deleted."""

import dataclasses
from collections.abc import Iterator

from ..cluster import lookup
from ..cluster.api import ApiClient
from ..cluster.snapshot import Snapshot
from ..cluster.waiting import require_none, say, wait_for
from ..findings import FindingsError
from ..kube import hostnames
from ..kube.objects import Manifest
from ..plan import probes
from ..plan.contract import TeamListener
from ..plan.steps import ProveRemoval, StepOptions
from ..probe import curl_pod, proofs
from ..probe.answers import Expected
from ..probe.checks import Check
from ..routing import Request, gate_rule
from .helper_routes import grpc_request


def prove_removal(cluster: ApiClient, options: StepOptions, step: ProveRemoval) -> None:
    snapshot = Snapshot(cluster)
    namespaces = {name.partition(" ")[2].partition("/")[0] for name in step.routes}
    checks = list(_checks(step, [route for namespace in namespaces for route in snapshot.routes(namespace)]))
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
