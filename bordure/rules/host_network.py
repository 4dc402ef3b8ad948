"""Gateways from plain files, beside those of a stack that listens on the nodes."""

from collections.abc import Iterator

from ..findings import Finding, error
from .subject import Subject


def check(subject: Subject) -> Iterator[Finding]:
    gateways = (each for each in subject.verdicts.gateways.values() if each.cilium and each.cilium.host_network)
    holders: dict[int, str] = {}
    # The stack's own come first. What is wrong with those is reported at its config.
    for gateway in sorted(gateways, key=lambda each: not each.manifest.is_planned):
        manifest = gateway.manifest
        if manifest.spec.get("addresses") and not manifest.is_planned:
            message = f"in hostNetwork {manifest} listens on the nodes' own addresses, and Cilium ignores these"
            place = manifest.place("spec", "addresses")
            yield error("ignored-in-host-network", message, "Remove them.", place, manifest.key)
        for port, listener in {listener.port: listener for listener in reversed(gateway.valid)}.items():
            if holders.setdefault(port, manifest.key) != manifest.key and not manifest.is_planned:
                message = f"port {port} of the nodes is taken by the Gateway {holders[port]}; one of the two is dead"
                fix = "Attach its routes to that Gateway, or give it other ports."
                yield error("port-taken", message, fix, listener.place(), manifest.key)
