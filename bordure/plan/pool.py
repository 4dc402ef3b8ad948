"""The address pool, and its announcement on the LAN."""

import contextlib
import ipaddress
from collections.abc import Iterator

from ..config.fields import Block
from ..config.load import Stack
from ..objects import GATEWAY_NAME_LABEL, Json
from . import metadata
from .model import PoolPlan

NAME = "bordure"
"""Never changes: replacing a pool takes the addresses from live Services."""


def plan_pool(stack: Stack) -> PoolPlan | None:
    exposition = stack.config.exposition
    if not exposition.pool:
        return None
    mark, place = metadata.stack_mark(stack.name), stack.place("exposition", "lbIpam")
    services = _platform_services(stack)
    pool_spec = {"blocks": [_block(block) for block in exposition.pool.blocks], "serviceSelector": services}
    pool = metadata.make("cilium.io/v2", "CiliumLoadBalancerIPPool", NAME, place, mark, spec=pool_spec)
    if exposition.pool.announce == "none":
        return PoolPlan(pool, None)
    policy = metadata.without_empty(
        loadBalancerIPs=True,
        serviceSelector=services,
        nodeSelector=metadata.without_empty(matchLabels=exposition.node_selector),
        interfaces=list(exposition.pool.interfaces),
    )
    kind = "CiliumL2AnnouncementPolicy"
    return PoolPlan(pool, metadata.make("cilium.io/v2alpha1", kind, NAME, place, mark, spec=policy))


def _block(block: Block) -> Json:
    return {"cidr": block.cidr} if block.cidr else {"start": str(block.first), "stop": str(block.last)}


def read_blocks(spec: Json) -> Iterator[Block]:
    """Those of a live pool that hold any address. Cilium masks the host bits of a CIDR."""
    for block in spec.get("blocks") or ():
        with contextlib.suppress(ValueError):
            if "cidr" in block:
                yield Block.parse(str(ipaddress.ip_network(block["cidr"], strict=False)))
            else:
                yield Block.parse(f"{block.get('start', '')}-{block.get('stop', '')}")


def _platform_services(stack: Stack) -> Json:
    """Anyone can put the label on a Service, so the namespace decides too."""
    gateways = stack.config.gateways
    namespaces = sorted({gateway.namespace for gateway in gateways.values()})
    return {
        "matchExpressions": [
            {"key": "io.kubernetes.service.namespace", "operator": "In", "values": namespaces},
            {"key": GATEWAY_NAME_LABEL, "operator": "In", "values": sorted(gateways)},
        ]
    }
