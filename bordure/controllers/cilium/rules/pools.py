"""Checks address pools, and the addresses that Gateways pin in them."""

import contextlib
import ipaddress
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ....findings import Code, Finding, Place, error, warning
from ....kube import kinds
from ....kube.addresses import Block, is_ip, of_node, read_blocks
from ....kube.fields import Malformed, at, mapping_at, mappings, section, text_at, texts
from ....kube.objects import GATEWAY_NAME_LABEL, Manifest, make
from ....kube.selectors import selects_service
from ....routing import regexes
from ....rules.subject import Subject
from ....sources.inputs import ANYWHERE
from ..installation import service_of
from ..traits import is_cilium

_OWNER_LABELS = (GATEWAY_NAME_LABEL, "io.cilium.gateway/owning-gateway")
_ANNOTATION = re.compile(r"(?:io\.cilium/lb-ipam-|lbipam\.cilium\.io/)(.*)")
_ANNOTATIONS = ("ips", "sharing-key", "sharing-cross-namespace")
_OF_SERVICE = ("spec", "infrastructure", "annotations")
PINS = ("lbipam.cilium.io/ips", "io.cilium/lb-ipam-ips")


def check(subject: Subject) -> Iterator[Finding]:
    pools = [pool for pool in subject.of_kind(kinds.POOL) if read_blocks(pool) and not pool.spec.get("disabled")]
    yield from holding_nodes(pools, subject.plan.known_addresses if subject.plan else {})
    yield from _overlaps(pools)
    yield from _interfaces(subject)
    yield from _misread(subject)
    pins = dict(_pins(subject))
    yield from _pinned_twice(subject, pins)
    if pools and subject.is_whole("exposition", "lbIpam"):
        drawing = {gateway: pinned for gateway, pinned in pins.items() if _draws_from_pool(subject, gateway)}
        yield from _outside(subject, pools, drawing)
        yield from _unselected(pools, (gateway for gateway in drawing if not gateway.is_planned))
    for gateway in pins:
        yield from _unknown_annotations(gateway)


def selects_gateway(pool: Manifest, gateway: Manifest, more: Mapping[str, str] | None = None) -> bool:
    """Tell whether the pool selects the Gateway's Service, which gets only the labels under `infrastructure`."""
    labels = mapping_at(gateway.spec, "infrastructure", "labels") | dict.fromkeys(_OWNER_LABELS, gateway.name)
    key = f"{gateway.namespace}/{service_of(gateway.name)}"
    service = make(kinds.SERVICE, key, metadata={"labels": {**(more or {}), **labels}})
    with contextlib.suppress(Malformed):
        return selects_service(section(pool.spec, "serviceSelector"), service)
    return True


def _unselected(pools: Sequence[Manifest], gateways: Iterable[Manifest]) -> Iterator[Finding]:
    for gateway in gateways:
        if any(selects_gateway(pool, gateway) for pool in pools):
            continue
        message = f"no pool in the input selects the Service of {gateway}, so it would get no address"
        if any(selects_gateway(pool, gateway, gateway.labels) for pool in pools):
            fix = "Move the Gateway's labels to spec.infrastructure.labels: the Service gets only those."
            yield error(Code.POOL_MISSES_GATEWAY, message, fix, gateway.place("metadata", "labels"), gateway)
        else:
            fix = "Give it the labels of a pool's serviceSelector, under spec.infrastructure.labels."
            yield warning(Code.POOL_MISSES_GATEWAY, message, fix, gateway.place(), gateway)


def _unknown_annotations(gateway: Manifest) -> Iterator[Finding]:
    for path in (("metadata", "annotations"), _OF_SERVICE):
        for key in mapping_at(gateway.body, *path):
            if (found := _ANNOTATION.fullmatch(key)) and found[1] not in _ANNOTATIONS:
                message = f"Cilium has no annotation {key}"
                fix = "To choose a pool, give it a serviceSelector that matches spec.infrastructure.labels."
                yield warning(Code.SETTING_UNUSED, message, fix, gateway.place(*path, key), gateway)


def _misread(subject: Subject) -> Iterator[Finding]:
    """Report mistakes in a pool's fields, without Cilium's CRDs, which are seldom at hand."""
    for pool in subject.of_kind(kinds.POOL):
        if at(pool.body, "spec", "cidrs") is not None:
            message = f'{pool}: there is no field "cidrs" any more, so the pool has no address'
            yield error(Code.UNKNOWN_FIELD, message, "Write blocks.", pool.place("spec", "cidrs"), pool)
        for index, block in read_blocks(pool).items():
            written = pool.spec["blocks"][index].get("cidr")
            if block.cidr and ipaddress.ip_interface(str(written)).ip != block.first:
                message = f"{written} has host bits set, and is read as {block}"
                fix = f"Write {block} if you mean that, or else start and stop."
                yield error(Code.CIDR_HOST_BITS, message, fix, pool.place("spec", "blocks", index, "cidr"), pool)


def node_addresses(nodes: Iterable[Manifest]) -> dict[str, str]:
    holders: dict[str, str] = {}
    for node in nodes:
        holders |= dict.fromkeys(of_node(node), f"the node {node.name}")
    return holders


def holding_nodes(pools: Iterable[Manifest], nodes: Mapping[str, str]) -> Iterator[Finding]:
    """Report each block that holds the address of a node. `nodes` says whose each address is."""
    for pool, index, block in _blocks(pools):
        for address in filter(block.holds, nodes):
            message = f"{block} holds {address}, the address of {nodes[address]}; "
            message += "SSH and the API server would be cut off"
            fix = "Use addresses that no machine has. To serve on the nodes' own, use hostNetwork."
            yield error(Code.POOL_HOLDS_NODE, message, fix, pool.place("spec", "blocks", index))


def _blocks(pools: Iterable[Manifest]) -> Iterator[tuple[Manifest, int, Block]]:
    for pool in pools:
        yield from ((pool, index, block) for index, block in read_blocks(pool).items())


def _overlaps(pools: Sequence[Manifest]) -> Iterator[Finding]:
    for (_, _, first), (pool, index, second) in itertools.combinations(_blocks(pools), 2):
        if first.holds(str(second.first)) or second.holds(str(first.first)):
            message = f"{second} overlaps {first}, and such a pool gives out no address"
            yield error(Code.POOL_OVERLAP, message, "Join them.", pool.place("spec", "blocks", index))


def _interfaces(subject: Subject) -> Iterator[Finding]:
    for policy in subject.of_kind(kinds.L2_POLICY):
        with contextlib.suppress(Malformed):
            for index, pattern in enumerate(texts(section(policy.body, "spec"), "interfaces")):
                if regexes.syntax_error(pattern):
                    message = f"{pattern!r} is not a regular expression, so nothing would be announced"
                    place = policy.place("spec", "interfaces", index)
                    yield error(Code.BAD_VALUE, message, "Write one such as ^eth[0-9]+$.", place)


def _pins(subject: Subject) -> Iterator[tuple[Manifest, list[str]]]:
    """Yield each Gateway whose Service is known, with the addresses that it asks for."""
    for gateway in subject.verdicts.gateways_of(is_cilium):
        if gateway.controller.has_own_service and not gateway.refusal:
            addresses = [entry["value"] for entry in mappings(gateway.manifest.spec, "addresses")]
            yield gateway.manifest, _annotated_pins(gateway.manifest) if _pinning_key(gateway.manifest) else addresses
    if plan := subject.plan:
        for name, planned in plan.gateways.items():
            settings = plan.config.gateways[name]
            is_balanced = settings.service.type == "LoadBalancer" and not settings.service.load_balancer_class
            if plan.client.frontends[name].proxy and is_balanced:
                yield planned.gateway, [settings.pin] if settings.pin else []


def _pinning_key(gateway: Manifest) -> str | None:
    """Return the annotation that pins the addresses of the Gateway's Service. It wins over `spec.addresses`."""
    return next((key for key in PINS if key in mapping_at(gateway.body, *_OF_SERVICE)), None)


def _annotated_pins(gateway: Manifest) -> list[str]:
    """Return the addresses in that annotation, without any variable that is yet to be filled in."""
    written = text_at(gateway.body, *_OF_SERVICE, _pinning_key(gateway) or "")
    return list(filter(is_ip, written.replace(",", " ").split()))


def _pin_place(gateway: Manifest) -> Place:
    return gateway.place(*_OF_SERVICE, key) if (key := _pinning_key(gateway)) else gateway.place("spec", "addresses")


def _draws_from_pool(subject: Subject, gateway: Manifest) -> bool:
    service = subject.verdicts.inventory.service_settings(gateway)
    is_balanced = service.get("type", "LoadBalancer") == "LoadBalancer" and not service.get("loadBalancerClass")
    return is_balanced and subject.is_whole("gateways", gateway.name)


def _pinned_twice(subject: Subject, pins: Mapping[Manifest, list[str]]) -> Iterator[Finding]:
    holders: dict[str, Manifest] = {}
    for gateway, pinned in pins.items():
        for pin in pinned:
            if (holder := holders.setdefault(pin, gateway)) is not gateway and not _shares_address(gateway):
                message, place = f"{pin} is already pinned by the {holder}", _pin_place(gateway)
                fix = "Give each Gateway its own."
                yield error(Code.ADDRESS_PINNED_TWICE, message, fix, place, subject.name_of(gateway))


def _shares_address(gateway: Manifest) -> bool:
    """Tell whether the Gateway has a sharing key, by which Services on different ports get one address."""
    return any(_ANNOTATION.sub(r"\1", key) == "sharing-key" for key in mapping_at(gateway.body, *_OF_SERVICE))


def _outside(subject: Subject, pools: Sequence[Manifest], pins: Mapping[Manifest, list[str]]) -> Iterator[Finding]:
    blocks = [block for _, _, block in _blocks(pools)]
    listed = ", ".join(map(str, blocks))
    # Another controller may give its Service a type or a class for which the pools do not count.
    others = (gateway.manifest for gateway in subject.verdicts.gateways_of(lambda own: own.has_policies))
    has_all_pools = subject.plan or not subject.verdicts.inventory.may_gain(ANYWHERE)
    for gateway, pinned in ({other: _annotated_pins(other) for other in others} | dict(pins)).items():
        place, name = _pin_place(gateway), subject.name_of(gateway)
        if gateway in pins and not (pinned or _pinning_key(gateway)):
            message = f"the {gateway} has no pinned address, so editing the pool can move it"
            yield warning(Code.ADDRESS_NOT_PINNED, message, f"Give it an address in {listed}.", place, name)
        for pin in (pin for pin in pinned if not any(block.holds(pin) for block in blocks)):
            message = f"{pin} is in no block of the pool, so the Gateway would get no address"
            report = error if gateway in pins and has_all_pools else warning
            yield report(Code.ADDRESS_OUTSIDE_POOL, message, f"Choose one in {listed}, or widen the pool.", place, name)
    wanted = sum(not _shares_address(gateway) for gateway in pins)
    if sum(int(block.last) - int(block.first) + 1 for block in blocks) < wanted:
        message = f"the pool has fewer addresses than the {wanted} Gateways need"
        yield error(Code.POOL_TOO_SMALL, message, "Widen it.", pools[0].place("spec", "blocks"))
