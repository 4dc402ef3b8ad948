"""How clients reach the Gateways: on the nodes' own ports, or on addresses of their own."""

from collections.abc import Iterator

from ..config.fields import split_host_port
from ..findings import Finding, error, warning
from ..plan.model import Plan

_CILIUM_PORTS = (4240, 4244, 9234, 9879, 9963, 9964)
_USUAL_NODE_PORTS = range(30000, 32768)


def check(plan: Plan) -> Iterator[Finding]:
    exposition = plan.config.exposition
    yield from _aliases(plan)
    yield from _node_ports(plan)
    if not exposition.has_gateway or not plan.stack.is_whole("exposition"):
        return
    if exposition.host_network:
        yield from _ignored_in_host_network(plan)
        yield from _port_clashes(plan)
    elif exposition.node_selector and not (exposition.pool and exposition.pool.announce == "l2"):
        message = "nodeSelector chooses the nodes that listen (hostNetwork) or announce (L2), and here none does"
        yield warning("setting-unused", message, "Remove it.", plan.stack.place("exposition", "nodeSelector"))
    yield from _ignored_by_other_controllers(plan)


def _aliases(plan: Plan) -> Iterator[Finding]:
    mode, place = plan.config.exposition.mode, plan.stack.place("exposition", "mode")
    if mode == "lb-ipam":
        message = "lb-ipam is a deprecated alias of gateway, and does not turn the pool on: lbIpam: does"
        yield warning("mode-deprecated", message, "Write gateway, and give exposition.lbIpam for a pool.", place)
    elif mode == "hostport":
        message = "hostport is a deprecated alias of gateway"
        yield warning("mode-deprecated", message, "Write gateway, which listens on the nodes by default.", place)


def _ignored_in_host_network(plan: Plan) -> Iterator[Finding]:
    fix = "Remove it, or set exposition.via to loadBalancer."
    if plan.config.exposition.lb_ipam:
        message = "in hostNetwork no Gateway gets an address from a pool"
        yield error("ignored-in-host-network", message, fix, plan.stack.place("exposition", "lbIpam"))
    for name, gateway in plan.config.gateways.items():
        for key in gateway.given("address", "service") if gateway.is_cilium else ():
            message = f"in hostNetwork the Gateway listens on the nodes' own addresses, and Cilium ignores {key}"
            yield error("ignored-in-host-network", message, fix, plan.stack.place("gateways", name, key), name)


def _ignored_by_other_controllers(plan: Plan) -> Iterator[Finding]:
    for name, gateway in plan.config.gateways.items():
        if not gateway.is_cilium and gateway.service.needs_own_class:
            message = (
                f"type, sourceRanges and loadBalancerClass are Cilium's, and {gateway.class_name} would ignore them"
            )
            fix = "Remove them, and set them as that controller's documentation says."
            yield error("conflicting-keys", message, fix, plan.stack.place("gateways", name, "service"), name)


def _port_clashes(plan: Plan) -> Iterator[Finding]:
    holders = dict.fromkeys(_CILIUM_PORTS, "Cilium itself")
    if plan.config.cluster.api_server != "auto":
        host, api_port = split_host_port(plan.config.cluster.api_server)
        if host in plan.config.cluster.nodes:
            holders[api_port] = "the API server"
    for name, gateway in plan.config.gateways.items():
        if not gateway.is_cilium or not plan.stack.is_whole("gateways", name):
            continue
        ports = {"https": gateway.ports.https} | ({} if gateway.http == "closed" else {"http": gateway.ports.http})
        for key, port in ports.items():
            if holder := holders.get(port):
                message = (
                    f"port {port} of the nodes is taken by {holder}; the Gateway {name} would look fine and be dead"
                )
                fix = "Give it ports of its own, or an address of its own with exposition.lbIpam."
                yield error("port-taken", message, fix, plan.stack.place("gateways", name, "ports", key), name)
            holders.setdefault(port, f"the Gateway {name}")


def _node_ports(plan: Plan) -> Iterator[Finding]:
    holders: dict[int, str] = {}
    for name, app in plan.config.apps.items():
        if isinstance(app.node_port, bool):
            continue
        place = plan.stack.place("apps", name, "nodePort")
        if holder := holders.get(app.node_port):
            message = f"port {app.node_port} of the nodes is taken by the app {holder}"
            yield error("port-taken", message, "Choose another, or write true.", place, name)
        elif app.node_port not in _USUAL_NODE_PORTS:
            message = f"the API server refuses the nodePort {app.node_port}, unless its range was changed"
            yield warning("node-port-out-of-range", message, "Choose one from 30000 to 32767.", place, name)
        holders.setdefault(app.node_port, name)
