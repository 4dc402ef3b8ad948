"""The address pool, and the addresses pinned in it."""

import ipaddress
import itertools
from collections.abc import Iterator, Mapping

from ..config.fields import Block, is_ip, split_host_port
from ..config.platform import LbIpam
from ..findings import Finding, error, warning
from ..plan.model import Plan
from ..plan.values import value_at
from ..routing import regexes

_POOL = ("exposition", "lbIpam")
_POD_RANGES = "ipam.operator.clusterPoolIPv4PodCIDRList"
_DEFAULT_POD_RANGE = ipaddress.ip_network("10.0.0.0/8")


def check(plan: Plan) -> Iterator[Finding]:
    yield from _pod_range(plan)
    if not plan.config.exposition.has_gateway:
        return
    yield from _pinned_twice(plan)
    if pool := plan.config.exposition.pool:
        nodes = dict.fromkeys(plan.config.cluster.nodes, "a node")
        if plan.config.cluster.api_server != "auto":
            nodes.setdefault(split_host_port(plan.config.cluster.api_server)[0], "the API server")
        yield from holds_nodes(plan, nodes)
        yield from _overlaps(plan, pool)
        yield from _interfaces(plan, pool)
        if plan.stack.is_whole(*_POOL):
            yield from _pins(plan, pool)


def holds_nodes(plan: Plan, nodes: Mapping[str, str]) -> Iterator[Finding]:
    """`nodes` says whose each address is."""
    pool = plan.config.exposition.pool
    for index, block in enumerate(pool.blocks if pool else ()):
        for address in filter(block.holds, nodes):
            message = (
                f"{block} holds {address}, the address of {nodes[address]}; SSH and the API server would be cut off"
            )
            fix = "Use addresses that no machine has. To serve on the nodes' own, use hostNetwork."
            yield error("pool-holds-node", message, fix, plan.stack.place(*_POOL, "blocks", index))


def _overlaps(plan: Plan, pool: LbIpam) -> Iterator[Finding]:
    for (_, first), (index, second) in itertools.combinations(enumerate(pool.blocks), 2):
        if first.holds(str(second.first)) or second.holds(str(first.first)):
            message = f"{second} overlaps {first}, and such a pool gives out no address"
            yield error("pool-overlap", message, "Join them.", plan.stack.place(*_POOL, "blocks", index))


def _interfaces(plan: Plan, pool: LbIpam) -> Iterator[Finding]:
    for index, pattern in enumerate(pool.interfaces):
        if regexes.syntax_error(pattern):
            message = f"{pattern!r} is not a regular expression, so nothing would be announced"
            fix = "Write one such as ^eth[0-9]+$."
            yield error("bad-value", message, fix, plan.stack.place(*_POOL, "interfaces", index))


def _pins(plan: Plan, pool: LbIpam) -> Iterator[Finding]:
    served = {
        name: gateway
        for name, gateway in plan.config.gateways.items()
        if gateway.is_cilium and gateway.service.type == "LoadBalancer" and plan.stack.is_whole("gateways", name)
    }
    for name, gateway in served.items():
        place = plan.stack.place("gateways", name, "address")
        if gateway.service.load_balancer_class:
            continue
        if gateway.pin is None:
            message = f"the Gateway {name} has no pinned address, so editing the pool can move it"
            fix = f"Set gateways.{name}.address to an address of the pool."
            yield warning("address-not-pinned", message, fix, place, name)
        elif not any(block.holds(gateway.pin) for block in pool.blocks):
            message = f"{gateway.pin} is in no block of the pool, so the Gateway would get no address"
            fix = f"Choose one in {', '.join(map(str, pool.blocks))}, or widen the pool."
            yield error("address-outside-pool", message, fix, place, name)
    wanted = sum(not gateway.service.load_balancer_class for gateway in served.values())
    if sum(map(_size, pool.blocks)) < wanted:
        message = f"the pool has fewer addresses than the {wanted} Gateways need"
        yield error("pool-too-small", message, "Widen it.", plan.stack.place(*_POOL, "blocks"))


def _size(block: Block) -> int:
    return int(block.last) - int(block.first) + 1


def _pinned_twice(plan: Plan) -> Iterator[Finding]:
    holders: dict[str, str] = {}
    for name, gateway in plan.config.gateways.items():
        if gateway.pin and gateway.is_cilium and (holder := holders.setdefault(gateway.pin, name)) != name:
            message = f"{gateway.pin} is already pinned by the Gateway {holder}"
            place = plan.stack.place("gateways", name, "address")
            yield error("address-pinned-twice", message, "Give each Gateway its own.", place, name)


def _pod_range(plan: Plan) -> Iterator[Finding]:
    release, pool = plan.cilium.release, plan.config.exposition.pool
    if not release or value_at(release.values, _POD_RANGES):
        return
    if value_at(release.values, "ipam.mode") not in (None, "cluster-pool"):
        return
    addresses = [*plan.config.cluster.nodes, *(str(block.first) for block in (pool.blocks if pool else ()))]
    if clash := next((a for a in addresses if is_ip(a) and ipaddress.ip_address(a) in _DEFAULT_POD_RANGE), None):
        message = f"{clash} lies in {_DEFAULT_POD_RANGE}, which Cilium gives to pods by default"
        fix = f"Set {_POD_RANGES} in cilium.values before the first install; it cannot be changed later."
        yield warning("pod-range-overlap", message, fix, plan.stack.place("cilium", "values"))
