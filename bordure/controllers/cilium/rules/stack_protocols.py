"""Addresses at which the gate, and so every direct client, could not talk to a Gateway."""

from collections.abc import Iterator, Sequence

from ....findings import Code, Finding, error
from ....kube.addresses import is_ipv6
from ....plan.model import Plan
from .. import settings
from ..install import declared_setup, serves_gateways
from ..installation import CiliumSetup


def check(plan: Plan) -> Iterator[Finding]:
    if (release := plan.cilium.release) and plan.stack.is_whole("exposition") and not plan.stack.hides(release.values):
        yield from problems(plan, declared_setup(plan.config))


def problems(plan: Plan, setup: CiliumSetup, nodes: Sequence[Sequence[str]] = ()) -> Iterator[Finding]:
    """`nodes` are the addresses of each node that listens, where a cluster is at hand."""
    config, place = plan.config, plan.stack.place
    if not serves_gateways(config):
        return
    declared, pool = config.cluster.nodes if config.exposition.host_network else (), config.exposition.pool
    if not setup.is_on(settings.IPV6):
        used: dict[tuple[str, ...], Sequence[str]] = {
            ("cluster", "nodes"): declared or [each[0] for each in nodes if each]
        }
        used |= {
            ("gateways", name, "address"): [each.pin] for name, each in config.gateways.items() if each.pin and pool
        }
        if pool and all(block.first.version == 6 for block in pool.blocks):
            used["exposition", "lbIpam", "blocks"] = [str(pool.blocks[0])]
        for path, address in ((path, each) for path, found in used.items() for each in found if is_ipv6(each)):
            message = f"{address} is IPv6, which is off in Cilium, so nothing would listen there"
            fix = f"Use IPv4. With the Helm value {settings.IPV6.path}, bordure goes on, though it is untested."
            yield error(Code.IPV6_OFF, message, fix, place(*path))
    if config.exposition.host_network:
        is_direct = not declared or any(set(declared).intersection(each) for each in nodes)
    else:
        is_direct = pool is not None and any(each.pin or not each.address for each in config.gateways.values())
    if is_direct and setup.is_on(settings.PROXY_PROTOCOL):
        key = settings.PROXY_PROTOCOL.path
        message = f"with {key}, Envoy takes only the PROXY protocol, which the gate does not speak"
        fix = (
            "Remove it. Or name the proxy that sends it: in cluster.nodes, or as a host name in the Gateway's address."
        )
        yield error(Code.PROXY_PROTOCOL_DIRECT, message, fix, place("cilium", "values", *key.split(".")))
