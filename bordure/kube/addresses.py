"""IP addresses: those of a pool, a node and a load balancer."""

import contextlib
import dataclasses
import ipaddress

from .fields import Malformed, mappings, section
from .objects import Manifest

IpAddress = ipaddress.IPv4Address | ipaddress.IPv6Address


def is_ip(text: str) -> bool:
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return False
    return True


@dataclasses.dataclass(frozen=True)
class Block:
    """Consecutive addresses of a pool."""

    first: IpAddress
    last: IpAddress
    cidr: str | None = None

    def holds(self, address: str) -> bool:
        if not is_ip(address):
            return False
        ip = ipaddress.ip_address(address)
        return ip.version == self.first.version and int(self.first) <= int(ip) <= int(self.last)

    def __str__(self) -> str:
        return self.cidr or f"{self.first}-{self.last}"


def read_blocks(pool: Manifest) -> dict[int, Block]:
    """Return a pool's blocks that hold any address, by index. The host bits of a CIDR are masked, as by Cilium."""
    blocks = {}
    with contextlib.suppress(Malformed):
        for index, block in enumerate(mappings(section(pool.body, "spec"), "blocks")):
            with contextlib.suppress(ValueError, TypeError):
                if "cidr" in block:
                    network = ipaddress.ip_network(str(block["cidr"]), strict=False)
                    blocks[index] = Block(network[0], network[-1], str(network))
                else:
                    ends = (block.get("start"), block.get("stop") or block.get("start"))
                    first, last = (ipaddress.ip_address(str(end)) for end in ends)
                    if first.version == last.version and int(first) <= int(last):
                        blocks[index] = Block(first, last)
    return blocks


def of_node(node: Manifest, *, internal: bool = False) -> list[str]:
    """Return a node's addresses: IPv4 before IPv6, and external before internal unless `internal` is set."""
    types = ("ExternalIP", "InternalIP")[:: -1 if internal else 1]
    entries = node.status.get("addresses", ())
    return sorted((entry["address"] for type_ in types for entry in entries if entry["type"] == type_), key=is_ipv6)


def is_ipv6(address: str) -> bool:
    return ":" in address


def of_load_balancer(service: Manifest) -> tuple[str, ...]:
    ingress = service.status.get("loadBalancer", {}).get("ingress") or ()
    return tuple(entry.get("ip") or entry["hostname"] for entry in ingress)
