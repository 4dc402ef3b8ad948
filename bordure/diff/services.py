"""Finds ports that open beside the Gateway, and Services that come to stand for other pods."""

import contextlib
from collections.abc import Iterator

from ..kube import kinds
from ..kube.fields import Malformed, mappings, required, section, texts
from ..routing.routes import Reference
from ..rules.subject import Subject
from .changes import Action, Change, Effects, Facts, Topic, differences, spelled

_HOW_CLIENTS_COME = ("loadBalancerIP", "loadBalancerClass", "externalTrafficPolicy")
_PORTS = Effects("opens, outside the Gateway", "closes", "changes backend")


def compare_services(old: Subject, new: Subject) -> Iterator[Change]:
    yield from differences(Topic.PORTS, _open_ports(old), _open_ports(new), _PORTS)
    repointed = Effects(None, None, "leads to other pods, or reaches them otherwise")
    yield from differences(Topic.REQUESTS, _targets(old), _targets(new), repointed)
    yield from differences(Topic.PORTS, _clients(old), _clients(new), Effects(None, None, "admits other clients"))
    yield from _deleted(old, new)


def _deleted(old: Subject, new: Subject) -> Iterator[Change]:
    """Yield the deleted Services. The prediction may miss one, by assuming that the cluster has it."""
    was_named, is_named = {to.key for to in _references(old)}, {to.key for to in _references(new)}
    gone = {service.key for service in old.of_kind(kinds.SERVICE) if not service.is_planned}
    for key in sorted(gone.difference(service.key for service in new.of_kind(kinds.SERVICE))):
        if key in is_named:
            yield Change(Topic.REQUESTS, Action.REMOVED, f"Service {key}", "is deleted, and a route still names it")
        elif key not in was_named:
            effect = "is deleted; a route outside this input may name it"
            yield Change(Topic.REQUESTS, Action.REMOVED, f"Service {key}", effect)


def _references(side: Subject) -> Iterator[Reference]:
    for route in side.verdicts.backend_faults:
        yield from (reference for _, reference in route.references())


def _clients(side: Subject) -> Facts:
    """Yield who may connect to each load balancer, and how."""
    for service in side.of_kind(kinds.SERVICE):
        with contextlib.suppress(Malformed):
            spec = section(service.body, "spec")
            if spec.get("type") in ("LoadBalancer", "NodePort") and not service.is_planned:
                annotated = service.annotations.get("service.beta.kubernetes.io/load-balancer-source-ranges")
                ranges = ", ".join(sorted(texts(spec, "loadBalancerSourceRanges"))) or annotated or "anywhere"
                settings = {key: spec[key] for key in _HOW_CLIENTS_COME if key in spec} | service.annotations
                shown = {key: value for key, value in settings.items() if not key.startswith("pulumi.com/")}
                yield f"Service {service.key}", f"from {ranges}" + (f"; {spelled(shown)}" if shown else "")


def _open_ports(side: Subject) -> Facts:
    """Yield the ports that are open outside the Gateway. One that the cluster chooses is named for its Service."""
    apps = side.plan.apps.values() if side.plan else ()
    planned = {app.node_port.service.key: app.node_port.lookup.name for app in apps if app.node_port}
    for service in side.of_kind(kinds.SERVICE):
        with contextlib.suppress(Malformed):
            for port in mappings(section(service.body, "spec"), "ports"):
                protocol = port.get("protocol", "TCP")
                number = f"{port.get('port')}{'' if protocol == 'TCP' else f'/{protocol}'}"
                backend = f"{service.namespace}/{planned.get(service.key, service.name)}:{number}"
                for address in texts(service.spec, "externalIPs"):
                    yield f"port {number} of the address {address}", backend
                if service.spec.get("type") == "LoadBalancer":
                    yield f"port {number} of the load balancer of {service.key}", backend
                elif service.spec.get("type") == "NodePort":
                    fixed = port.get("nodePort")
                    yield f"node port {fixed}" if fixed else f"the node port of {service.key}:{number}", backend


def _targets(side: Subject) -> Facts:
    """Yield what stands behind each port of a declared Service that a route names."""
    named = {(to.key, to.port) for to in _references(side)}
    for service in side.of_kind(kinds.SERVICE):
        with contextlib.suppress(Malformed):
            for port in mappings(section(service.body, "spec"), "ports"):
                if (service.key, number := required(port, "port", int)) in named:
                    behind = {key: service.spec.get(key) for key in ("selector", "externalName")}
                    behind |= {"targetPort": port.get("targetPort", number), "appProtocol": port.get("appProtocol")}
                    given = {key: value for key, value in behind.items() if value}
                    yield f"Service {service.key}:{number}", spelled(given)
