"""Checks the ports of the nodes, which Gateways in hostNetwork and NodePort Services take."""

import contextlib
from collections.abc import Iterator

from ..controllers.cilium import settings
from ..findings import Code, Finding, error, warning
from ..kube import kinds
from ..kube.fields import Malformed, mappings, optional, section
from .subject import Subject

_USUAL_NODE_PORTS = range(30000, 32768)


def check(subject: Subject) -> Iterator[Finding]:
    if subject.is_whole("exposition"):
        yield from _host_network(subject)
    yield from _services(subject)


def _host_network(subject: Subject) -> Iterator[Finding]:
    holders, plan = dict.fromkeys(settings.NODE_PORTS, "Cilium itself"), subject.plan
    if plan and plan.api_server and plan.api_server[0] in plan.config.cluster.nodes:
        holders[plan.api_server[1]] = "the API server"
    gateways = subject.verdicts.gateways_of(lambda controller: controller.listens_on_nodes)
    for gateway in sorted(gateways, key=lambda gateway: (not gateway.manifest.is_planned, gateway.manifest.name)):
        manifest, name = gateway.manifest, subject.name_of(gateway.manifest)
        if manifest.spec.get("addresses"):
            message = f"in hostNetwork {manifest} listens on the nodes' own addresses, and Cilium ignores its own"
            fix = "Remove its address, or use a load balancer."
            yield error(Code.IGNORED_IN_HOST_NETWORK, message, fix, manifest.place("spec", "addresses"), name)
        listeners = gateway.valid if subject.is_whole("gateways", manifest.name) else ()
        for port, listener in {listener.port: listener for listener in reversed(listeners)}.items():
            if (holder := holders.setdefault(port, f"the {manifest}")) != f"the {manifest}":
                message = f"port {port} of the nodes is taken by {holder}; the {manifest} would look fine and be dead"
                fix = "Give it ports of its own, or an address of its own from a pool."
                yield error(Code.PORT_TAKEN, message, fix, listener.place("port"), name)


def _services(subject: Subject) -> Iterator[Finding]:
    holders: dict[int, str] = {}
    for service in subject.of_kind(kinds.SERVICE):
        with contextlib.suppress(Malformed):
            for index, port in enumerate(mappings(section(service.body, "spec"), "ports")):
                if not (number := optional(port, "nodePort", int)):
                    continue
                place, name = service.place("spec", "ports", index, "nodePort"), subject.name_of(service)
                if (holder := holders.setdefault(number, str(service))) != str(service):
                    message = f"port {number} of the nodes is taken by the {holder}"
                    yield error(Code.PORT_TAKEN, message, "Choose another, or let the cluster choose.", place, name)
                elif number not in _USUAL_NODE_PORTS:
                    message = f"the API server refuses the nodePort {number}, unless its range was changed"
                    yield warning(Code.NODE_PORT_OUT_OF_RANGE, message, "Choose one from 30000 to 32767.", place, name)
