"""Plans the address pool, and its announcement on the LAN."""

from ..config.load import Stack
from ..config.platform import BgpConfig
from ..controllers.cilium.installation import service_of
from ..controllers.envoy_gateway.install import proxy
from ..findings import KeyPath, Place
from ..kube import kinds, selectors
from ..kube.addresses import Block
from ..kube.objects import GATEWAY_NAME_LABEL, Json, Kind
from . import metadata
from .model import PoolPlan

NAME = "bordure"
"""The pool's name. It never changes, since replacing a pool takes the addresses from live Services."""


def plan_pool(stack: Stack) -> PoolPlan | None:
    exposition = stack.config.exposition
    if not exposition.pool:
        return None

    def place(path: KeyPath) -> Place:
        is_ours = len(path) > 1 and path[1] in ("blocks", "interfaces")
        return stack.place("exposition", "lbIpam", *(path[1:3] if is_ours else ()))

    mark = metadata.stack_mark(stack.name)
    services = _services(stack)
    pool_spec = {"blocks": [_block(block) for block in exposition.pool.blocks], "serviceSelector": services}
    pool = metadata.make(*kinds.POOL, NAME, place, mark, spec=pool_spec)
    if exposition.pool.announce == "none":
        return PoolPlan(pool, None)
    nodes = exposition.node_selector.as_json()
    if exposition.pool.bgp:
        parts = _bgp(exposition.pool.bgp, nodes, services, mark).items()
        return PoolPlan(pool, None, tuple(metadata.make(*kind, NAME, place, mark, spec=spec) for kind, spec in parts))
    policy = metadata.without_empty(
        loadBalancerIPs=True,
        serviceSelector=services,
        nodeSelector=nodes,
        interfaces=list(exposition.pool.interfaces),
    )
    return PoolPlan(pool, metadata.make(*kinds.L2_POLICY, NAME, place, mark, spec=policy))


def _block(block: Block) -> Json:
    return {"cidr": block.cidr} if block.cidr else {"start": str(block.first), "stop": str(block.last)}


def gateway_labels(stack: Stack) -> dict[str, str]:
    """Return the labels by which the Gateways' Services meet the pool's one selector, if it names other Services."""
    return {
        term["key"]: term.get("values", ["true"])[0]
        for term in _requirements(stack)
        if term["operator"] in ("In", "Exists") and term["key"] not in selectors.IMPLIED
    }


def _requirements(stack: Stack) -> list[Json]:
    pool = stack.config.exposition.pool
    given = pool.services.as_json() if pool and pool.services is not None else {}
    labels = ({"key": key, "operator": "In", "values": [value]} for key, value in given.get("matchLabels", {}).items())
    return [*labels, *given.get("matchExpressions", ())]


def _services(stack: Stack) -> Json:
    gateways, pool = stack.config.gateways, stack.config.exposition.pool
    namespace_key, name_key = selectors.IMPLIED
    keys = (
        proxy(stack.config, name) or f"{gateway.namespace}/{service_of(name)}" for name, gateway in gateways.items()
    )
    services = [key.partition("/") for key in keys]
    namespaces, names = sorted({parts[0] for parts in services}), sorted(parts[2] for parts in services)
    if pool and pool.services is not None:
        own, terms = {namespace_key: namespaces, name_key: names}, _requirements(stack)
        for term in terms:
            if term["operator"] == "In":
                term["values"] += own.get(term["key"], ())
    else:  # Anyone can put the label on a Service, so the namespace decides too.
        wanted = {namespace_key: namespaces, GATEWAY_NAME_LABEL: sorted(gateways)}
        terms = [{"key": key, "operator": "In", "values": values} for key, values in wanted.items()]
    return {"matchExpressions": terms}


def _bgp(bgp: BgpConfig, nodes: Json, services: Json, mark: dict[str, str]) -> dict[Kind, Json]:
    peers = [
        {"name": peer.address, "peerASN": peer.asn, "peerAddress": peer.address, "peerConfigRef": {"name": NAME}}
        for peer in bgp.peers
    ]
    families = [{"afi": "ipv4", "safi": "unicast", "advertisements": {"matchLabels": mark}}]
    advertised = {"advertisementType": "Service", "service": {"addresses": ["LoadBalancerIP"]}, "selector": services}
    # Without a graceful restart, routers would drop the routes each time an agent restarts.
    restart = {"enabled": True, "restartTimeSeconds": bgp.restart_seconds}
    timers = {
        "holdTimeSeconds": bgp.hold_seconds,
        "keepAliveTimeSeconds": bgp.hold_seconds // 3,
        "connectRetryTimeSeconds": bgp.retry_seconds,
    }
    session = {"families": families, "gracefulRestart": restart, "timers": timers}
    instances = [{"name": NAME, "localASN": bgp.asn, "peers": peers}]
    return {
        kinds.BGP_PEER: metadata.without_empty(**session, authSecretRef=bgp.password_secret),
        kinds.BGP_ADVERTISEMENT: {"advertisements": [advertised]},
        kinds.BGP_CLUSTER: metadata.without_empty(nodeSelector=nodes, bgpInstances=instances),
    }
