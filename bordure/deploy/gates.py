"""Proves that a Gateway or a NodePort answers, and explains the failure of any gate."""

import contextlib
import functools
from collections.abc import Iterator, Sequence

from ..cluster import lookup
from ..cluster.api import ApiClient
from ..cluster.snapshot import Snapshot
from ..cluster.waiting import require_none, wait_for
from ..controllers.cilium.health import announcement, bgp
from ..controllers.cilium.rules import source_ranges
from ..controllers.envoy_gateway.health.diagnose import refusals
from ..controllers.envoy_gateway.installation import CLIENT_POLICY, SECURITY_POLICY
from ..controllers.envoy_gateway.plan.access import key_of
from ..findings import CannotTell, Finding, FindingsError
from ..health import backends
from ..kube import kinds
from ..kube.objects import make
from ..plan import pool
from ..plan.contract import ClientSettings, Frontend, TeamListener
from ..plan.steps import ProveDns, ProveGateway, ProveNodePort, StepOptions
from ..probe import curl, curl_pod, proofs
from . import steadiness

_MOST_CAUSES = 10


def prove_gateway(cluster: ApiClient, options: StepOptions, step: ProveGateway) -> list[str]:
    run, hosts = curl_pod.runner(cluster, options), sorted({listener.host for listener in step.listeners})
    if removed := set(step.earlier_hosts).difference(hosts):
        # Pulumi deletes a ListenerSet only after this gate.
        for listener_set in cluster.list(kinds.LISTENER_SET, step.client.frontends[step.gateway].namespace):
            removed -= {listener.get("hostname") for listener in listener_set.spec["listeners"]}
    step = step.model_copy(update={"earlier_hosts": tuple(removed)})
    closed = (key_of(listener) for listener in step.listeners if listener.name in step.closed)
    policies = [make(kind, key) for key in closed for kind in (SECURITY_POLICY, CLIENT_POLICY)]

    def attempt() -> None:
        client = lookup.resolve_reachable(cluster, step.client, from_pod=options.from_pod)
        if (frontend := client.frontends[step.gateway]).via == "loadBalancer":
            snapshot = Snapshot(cluster)
            require_none([announcement.policy_without_lease(snapshot, client.cilium_namespace, pool.NAME, frontend)])
            _require_ranges_hold(cluster, frontend, client.cilium_namespace)
        if step.bgp:
            snapshot, cilium = Snapshot(cluster), lookup.read_cilium(cluster, client.cilium_namespace)
            require_none([*bgp.password_missing(snapshot, cilium, pool.NAME), *bgp.sessions_down(snapshot, pool.NAME)])
        require_none(refusals(cluster, policies))
        require_none(proofs.of_gateway(step, client, run))

    with explained(cluster, step.client, step.listeners):
        wait_for(attempt, options.timeout)
    return hosts


def prove_dns(cluster: ApiClient, options: StepOptions, step: ProveDns) -> None:
    from ..probe import names  # Slow to import, and few stacks need it.

    def attempt() -> None:
        frontends = lookup.resolve(cluster, step.client).frontends
        edges = {host: {to for name in own for to in frontends[name].addresses} for host, own in step.hosts.items()}
        require_none(names.problems(edges, step.resolver).values())

    wait_for(attempt, options.timeout)


def prove_node_port(cluster: ApiClient, options: StepOptions, step: ProveNodePort) -> list[str]:
    run = curl_pod.runner(cluster, options)

    def attempt() -> list[str]:
        frontend = lookup.resolve_frontend(cluster, step.frontend, service=step.frontend.name)
        urls = curl.node_port_urls(frontend.addresses, [frontend.ports[step.backend.port]])
        if step.probe:
            require_none(backends.unready(Snapshot(cluster), [step.backend]))
        return urls

    urls = wait_for(attempt, options.timeout)
    if step.probe:
        steadiness.await_steady(functools.partial(proofs.of_node_port, urls, step.probe, run), options.timeout)
    return urls


def _require_ranges_hold(cluster: ApiClient, frontend: Frontend, cilium_namespace: str) -> None:
    """Require that node ports enforce the source ranges. The gate's own, allowed requests cannot show that."""
    service = cluster.get(kinds.SERVICE, *frontend.service)
    if service and service.spec.get(source_ranges.RANGES):
        require_none(source_ranges.open_node_ports(service, lookup.read_cilium(cluster, cilium_namespace)))


@contextlib.contextmanager
def explained(
    cluster: ApiClient, planned: ClientSettings, listeners: Sequence[TeamListener], namespaces: Sequence[str] = ()
) -> Iterator[None]:
    """Put the causes that `doctor` would name before a failure. A team can read only its `namespaces`."""
    try:
        yield
    except CannotTell:
        raise
    except FindingsError as failure:
        # A gate that passes should not wait for these imports.
        from ..cluster.edge import LiveEdge
        from ..diagnosis.walk import behind_symptoms

        symptoms, causes = failure.findings, list[Finding]()
        edge = LiveEdge(Snapshot(cluster, namespaces), tuple(dict.fromkeys(listeners)), planned)
        with contextlib.suppress(CannotTell):  # The symptoms are still worth showing.
            causes = [cause for cause in behind_symptoms(edge, symptoms) if cause not in symptoms]
        raise FindingsError(*causes[:_MOST_CAUSES], *symptoms) from None
