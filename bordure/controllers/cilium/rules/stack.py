"""Finds keys and Helm values in a stack's config that Cilium would ignore, or that would undo the edge."""

import ipaddress
import json
from collections.abc import Iterator, Sequence

from ....config.platform import CiliumConfig
from ....config.tls import CertManagerConfig
from ....findings import Code, Finding, error, warning
from ....kube.addresses import is_ip, is_ipv6
from ....kube.helm_values import value_at
from ....plan import metadata
from ....plan.model import Plan, Release
from .. import install, settings
from ..installation import CiliumSetup
from ..versions import CILIUM, Since
from . import pools


def check(plan: Plan) -> Iterator[Finding]:
    yield from _missing(plan)
    yield from _unused_values(plan)
    for planned in plan.releases:
        yield from _lost_mark(plan, planned)
    if (release := plan.cilium.release) and plan.stack.is_whole("exposition"):
        yield from _undone(plan, release)
        yield from _pod_range(plan, release)
    yield from _exposition(plan)
    if release and plan.stack.is_whole("exposition") and not plan.stack.hides(release.values):
        yield from protocol_problems(plan, install.declared_setup(plan.config))


def _missing(plan: Plan) -> Iterator[Finding]:
    config = plan.config
    is_needed = install.serves_gateways(config) or config.exposition.lb_ipam or not config.envoy_gateway
    if is_needed and not config.has_cilium and all(map(plan.stack.is_whole, ("cilium", "envoyGateway", "gateways"))):
        fix = f'Add `bordure:cilium: {{version: "{CILIUM}"}}`. Only Envoy Gateway with no pool needs none.'
        yield error(Code.MISSING_KEY, "the key cilium is missing", fix, plan.stack.place("cilium"))


def _unused_values(plan: Plan) -> Iterator[Finding]:
    sections: dict[tuple[str, ...], CiliumConfig | CertManagerConfig] = {
        ("cilium",): plan.config.cilium,
        ("tls", "certManager"): plan.config.tls.cert_manager,
    }
    for path, section in sections.items():
        for key in () if section.install else section.given("values", "adopt", "pod_cidr", "replace_cni"):
            if (*path, key) == ("cilium", "values") and install.declared_setup(plan.config).hiding_clients:
                continue  # They tell the teams' policies that no allow-list can hold.
            message = f"with install: false, {key} has no effect"
            fix = "Remove it, or let bordure install."
            yield warning(Code.SETTING_UNUSED, message, fix, plan.stack.place(*path, key))


def _lost_mark(plan: Plan, release: Release) -> Iterator[Finding]:
    path = release.mark_path
    labels = value_at(release.values, path)
    if not isinstance(labels, dict) or not metadata.stack_mark(plan.stack.name).items() <= labels.items():
        message = f"without the label {metadata.STACK_LABEL}, the stack would not know its own release"
        yield error(Code.HELM_VALUE_UNDOES_EDGE, message, "Remove this value.", release.origin(path.split(".")))


def _undone(plan: Plan, release: Release) -> Iterator[Finding]:
    """Report values that override those which bordure sets."""
    needs = [(need.path, value, need.otherwise) for need, value in install.requirements(plan.config).items()]
    if install.serves_gateways(plan.config):
        needs.append((settings.CREATE_CLASS, "true", "there is no GatewayClass"))
    standalone = plan.config.cilium.envoy == "standalone"
    needs.append((settings.STANDALONE_ENVOY, standalone, "Envoy runs elsewhere than cilium.envoy says"))
    for path, value, otherwise in needs:
        found = value_at(release.values, path)
        is_auto = path == settings.CREATE_CLASS and found == "auto"
        is_on = value in (True, "true") and (found in (True, "true") or is_auto)
        if found != value and not is_on:
            message = f"{path} must be {json.dumps(value)}: otherwise {otherwise}"
            fix = "Remove it from values. bordure sets it from exposition and cilium.envoy."
            yield error(Code.HELM_VALUE_UNDOES_EDGE, message, fix, release.origin(path.split(".")))
    for path in settings.ROLL_OUT_PATHS:
        if not value_at(release.values, path):
            message = f"with {path} off, a changed value restarts nothing and takes no effect"
            yield warning(Code.ROLL_OUT_OFF, message, "Remove it from values.", release.origin(path.split(".")))


def _pod_range(plan: Plan, release: Release) -> Iterator[Finding]:
    """Report addresses in the pods' range. For the default range this only warns, as a stack may run on it already."""
    given, place = plan.config.cilium.pod_cidr, plan.stack.place("cilium", "podCidr")
    ranges, pool = settings.pod_ranges(release.values), plan.config.exposition.pool
    if given and given not in map(str, ranges):
        message = "cilium.values give pods their addresses otherwise, so podCidr would have no effect"
        yield error(Code.CONFLICTING_KEYS, message, "Keep one of the two.", place)
    addresses = [*plan.known_addresses, *(str(block.first) for block in (pool.blocks if pool else ()))]
    for pods in ranges:
        if clash := next((text for text in filter(is_ip, addresses) if ipaddress.ip_address(text) in pods), None):
            fix = "Set cilium.podCidr to a free range before the first install; it cannot be changed later."
            report = error if given else warning
            yield report(Code.POD_RANGE_OVERLAP, f"{clash} lies in {pods}, which Cilium gives to pods", fix, place)


def _exposition(plan: Plan) -> Iterator[Finding]:
    exposition = plan.config.exposition
    yield from _aliases(plan)
    if not exposition.has_gateway or not plan.stack.is_whole("exposition"):
        return
    if exposition.host_network:
        yield from _ignored_in_host_network(plan)
    elif exposition.node_selector and not (exposition.pool and exposition.pool.announce != "none"):
        message = "nodeSelector chooses the nodes that listen (hostNetwork) or announce (L2 or BGP), and here none does"
        yield warning(Code.SETTING_UNUSED, message, "Remove it.", plan.stack.place("exposition", "nodeSelector"))
    yield from _ignored_by_controller(plan)
    yield from _unselected_gateways(plan)


def _unselected_gateways(plan: Plan) -> Iterator[Finding]:
    for name, planned in plan.gateways.items():
        if (
            plan.pool
            and not plan.client.frontends[name].proxy
            and not pools.selects_gateway(plan.pool.pool, planned.gateway)
        ):
            message = f"this selector would keep the Gateway {name} itself out of the pool"
            place = plan.stack.place("exposition", "lbIpam", "services")
            yield error(Code.CONFLICTING_KEYS, message, "Select Services by a label of your own.", place, name)


def _aliases(plan: Plan) -> Iterator[Finding]:
    mode, place = plan.config.exposition.mode, plan.stack.place("exposition", "mode")
    if mode == "lb-ipam":
        message = "lb-ipam is a deprecated alias of gateway, and does not turn the pool on: lbIpam: does"
        yield warning(Code.MODE_DEPRECATED, message, "Write gateway, and give exposition.lbIpam for a pool.", place)
    elif mode == "hostport":
        message = "hostport is a deprecated alias of gateway"
        yield warning(Code.MODE_DEPRECATED, message, "Write gateway, which listens on the nodes by default.", place)


def _ignored_in_host_network(plan: Plan) -> Iterator[Finding]:
    fix = "Remove it, or set exposition.via to loadBalancer."
    if plan.config.exposition.node_selector.match_expressions:
        message = "in hostNetwork Cilium chooses nodes by labels alone, and would listen on all"
        place = plan.stack.place("exposition", "nodeSelector", "matchExpressions")
        yield error(Code.IGNORED_IN_HOST_NETWORK, message, "Label the nodes, and use matchLabels.", place)
    if plan.config.exposition.lb_ipam:
        message = "in hostNetwork no Gateway gets an address from a pool"
        yield error(Code.IGNORED_IN_HOST_NETWORK, message, fix, plan.stack.place("exposition", "lbIpam"))
    for name, gateway in plan.config.gateways.items():
        given = gateway.given("service", "" if gateway.pin else "address")
        for key in given if plan.config.controller(name).listens_on_nodes else ():
            message = f"in hostNetwork the Gateway listens on the nodes' own addresses, and Cilium ignores {key}"
            yield error(Code.IGNORED_IN_HOST_NETWORK, message, fix, plan.stack.place("gateways", name, key), name)


def _ignored_by_controller(plan: Plan) -> Iterator[Finding]:
    for name, gateway in plan.config.gateways.items():
        if gateway.service.needs_own_class and name in plan.client.foreign:
            message = f"{gateway.class_name} would ignore type, sourceRanges and loadBalancerClass"
            fix = "Remove them, and set them as that controller's documentation says."
            yield error(Code.CONFLICTING_KEYS, message, fix, plan.stack.place("gateways", name, "service"), name)
    for name, gateway in plan.config.gateways.items():
        if gateway.access_log and not plan.config.controller(name).has_access_logs:
            message = f"only Cilium, from {Since.ACCESS_LOGS} on, takes a Gateway's access log from its class"
            place = plan.stack.place("gateways", name, "accessLog")
            yield error(Code.FEATURE_UNSUPPORTED, message, "Upgrade Cilium, or remove it.", place, name)


def protocol_problems(plan: Plan, setup: CiliumSetup, nodes: Sequence[Sequence[str]] = ()) -> Iterator[Finding]:
    """Report addresses at which the gate, and so every direct client, could not talk to a Gateway.

    `nodes` are the addresses of each node that listens, where a cluster is at hand.
    """
    config, place = plan.config, plan.stack.place
    if not install.serves_gateways(config):
        return
    declared, pool = config.cluster.nodes if config.exposition.host_network else (), config.exposition.pool
    if not setup.is_on(settings.IPV6):
        used: dict[tuple[str, ...], Sequence[str]] = {}
        used["cluster", "nodes"] = declared or [addresses[0] for addresses in nodes if addresses]
        for name, gateway in config.gateways.items():
            used["gateways", name, "address"] = [gateway.pin] if gateway.pin and pool else []
        if pool and all(block.first.version == 6 for block in pool.blocks):
            used["exposition", "lbIpam", "blocks"] = [str(pool.blocks[0])]
        for path, addresses in used.items():
            for address in filter(is_ipv6, addresses):
                message = f"{address} is IPv6, which is off in Cilium, so nothing would listen there"
                fix = f"Use IPv4. With the Helm value {settings.IPV6.path}, bordure goes on, though it is untested."
                yield error(Code.IPV6_OFF, message, fix, place(*path))
    if config.exposition.host_network:
        is_direct = not declared or any(set(declared).intersection(addresses) for addresses in nodes)
    else:
        is_direct = pool is not None and any(gateway.pin or not gateway.address for gateway in config.gateways.values())
    if is_direct and setup.is_on(settings.PROXY_PROTOCOL):
        key = settings.PROXY_PROTOCOL.path
        message = f"with {key}, Envoy takes only the PROXY protocol, which the gate does not speak"
        fix = (
            "Remove it. Or name the proxy that sends it: in cluster.nodes, or as a host name in the Gateway's address."
        )
        yield error(Code.PROXY_PROTOCOL_DIRECT, message, fix, place("cilium", "values", *key.split(".")))
