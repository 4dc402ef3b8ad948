"""Keys of `exposition` and `gateways` that would have no effect."""

from collections.abc import Iterator

from ....findings import Code, Finding, error, warning
from ....plan.model import Plan
from ..versions import Since
from . import pools


def check(plan: Plan) -> Iterator[Finding]:
    exposition = plan.config.exposition
    yield from _aliases(plan)
    if not exposition.has_gateway or not plan.stack.is_whole("exposition"):
        return
    if exposition.host_network:
        yield from _ignored_in_host_network(plan)
    elif exposition.node_selector and not (exposition.pool and exposition.pool.announce != "none"):
        message = "nodeSelector chooses the nodes that listen (hostNetwork) or announce (L2 or BGP), and here none does"
        yield warning(Code.SETTING_UNUSED, message, "Remove it.", plan.stack.place("exposition", "nodeSelector"))
    yield from _ignored_by_other_controllers(plan)
    yield from _access_logs(plan)
    yield from _unselected_gateways(plan)


def _access_logs(plan: Plan) -> Iterator[Finding]:
    for name, gateway in plan.config.gateways.items():
        if gateway.access_log and not plan.config.controller(name).has_access_logs:
            message = f"only Cilium, from {Since.ACCESS_LOGS} on, takes a Gateway's access log from its class"
            place = plan.stack.place("gateways", name, "accessLog")
            yield error(Code.FEATURE_UNSUPPORTED, message, "Upgrade Cilium, or remove it.", place, name)


def _unselected_gateways(plan: Plan) -> Iterator[Finding]:
    for name, planned in plan.gateways.items() if plan.pool else ():
        if plan.pool and not pools.selects_gateway(plan.pool.pool, planned.gateway):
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


def _ignored_by_other_controllers(plan: Plan) -> Iterator[Finding]:
    for name, gateway in plan.config.gateways.items():
        if gateway.service.needs_own_class and not plan.config.controller(name).follows_exposition:
            message = (
                f"type, sourceRanges and loadBalancerClass are Cilium's, and {gateway.class_name} would ignore them"
            )
            fix = "Remove them, and set them as that controller's documentation says."
            yield error(Code.CONFLICTING_KEYS, message, fix, plan.stack.place("gateways", name, "service"), name)
