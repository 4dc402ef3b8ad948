"""Checks that the nodes that should announce addresses have their BGP sessions, and the password for them."""

from collections.abc import Iterator

from ....cluster import lookup
from ....cluster.snapshot import Snapshot
from ....findings import Code, Finding, error
from ....kube import kinds
from ....kube.helm_values import value_at
from ....kube.objects import Json
from ....plan.model import Plan
from ..installation import CiliumSetup
from ..settings import BGP_SECRETS

_FIX = "Check that the router lists this node as a peer, with both AS numbers, and that TCP port 179 is open."


def password_left_behind(snapshot: Snapshot, plan: Plan) -> Iterator[Finding]:
    """Report a BGP password that is only in Cilium's old namespace. Without it, routers would drop every session."""
    pool, release = plan.config.exposition.pool, plan.cilium.release
    if not (release and pool and pool.bgp and (name := pool.bgp.password_secret)):
        return
    found = lookup.read_cilium(snapshot.cluster, release.namespace)
    old, new = found and found.value(BGP_SECRETS), value_at(release.values, BGP_SECRETS.path) or release.namespace
    if old and old != new and snapshot.get(kinds.SECRET, name, old) and not snapshot.get(kinds.SECRET, name, new):
        message = f"Cilium will read the BGP password from the namespace {new}, and the Secret {name} is only in {old}"
        place = plan.stack.place("exposition", "lbIpam", "bgp", "passwordSecret")
        yield error(Code.BGP_SESSION_DOWN, message, f"Copy it to {new} first.", place)


def password_missing(snapshot: Snapshot, cilium: CiliumSetup | None, config: str | None = None) -> Iterator[Finding]:
    """Check one CiliumBGPPeerConfig, or all. Cilium takes a missing Secret for no password, and says nothing."""
    namespace = cilium.value(BGP_SECRETS) if cilium else ""
    for session in snapshot.all(kinds.BGP_PEER) if namespace else ():
        if config in (None, session.name) and (name := session.spec.get("authSecretRef")):
            secret = snapshot.get(kinds.SECRET, name, namespace)
            if snapshot.sees(kinds.SECRET, namespace, name) and not (secret and lookup.secret_text(secret, "password")):
                message = f"there is no Secret {namespace}/{name} with the key password, so no BGP session is signed"
                fix = f"Make it there. The Helm value {BGP_SECRETS.path} chooses that namespace."
                yield error(Code.BGP_SESSION_DOWN, message, fix, subject=session)


def sessions_down(snapshot: Snapshot, config: str | None = None) -> Iterator[Finding]:
    """Report the sessions of one CiliumBGPClusterConfig, or of all, that are down. A request passes if one lives."""
    nodes = [node for node in snapshot.all(kinds.BGP_NODE) if config in (None, node.controller.get("name"))]
    if config and not nodes and snapshot.sees(kinds.BGP_NODE):
        yield error(Code.BGP_SESSION_DOWN, "no node speaks BGP", "Label a node, or correct exposition.nodeSelector.")
    for node in nodes:
        states = {peer.get("peerAddress"): peer.get("peeringState") for peer in _peers(node.status)}
        for peer in _peers(node.spec):
            if (address := peer.get("peerAddress")) and (state := states.get(address)) != "established":
                message = f"the BGP session of the node {node.name} with {address} is down ({state or 'not reported'})"
                yield error(Code.BGP_SESSION_DOWN, message, _FIX, subject=node)


def _peers(section: Json) -> Iterator[Json]:
    for instance in section.get("bgpInstances") or ():
        yield from instance.get("peers") or ()
