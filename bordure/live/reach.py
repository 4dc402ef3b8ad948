"""Asks the cluster where clients connect, and for the private roots."""

import base64
from collections.abc import Mapping

from .. import contract
from ..config.fields import is_ip
from ..contract import Contract, Entrance, Reach, Trust
from ..findings import CannotTell, Finding, error
from ..objects import Json
from . import kinds
from .cluster import Cluster, Forbidden
from .waiting import Pending


def settle(cluster: Cluster, reach: Reach) -> Reach:
    """Raises Pending while an address or a root is not there."""
    entrances = {name: settle_entrance(cluster, entrance) for name, entrance in reach.entrances.items()}
    trust = {name: _settle_trust(cluster, trust) for name, trust in reach.trust.items()}
    return reach.model_copy(update={"entrances": entrances, "trust": trust})


def settle_each(cluster: Cluster, reach: Reach) -> tuple[Reach, list[str], list[Finding]]:
    """The entrances and roots that can be settled now; which ones may not be read; and why the others are not there."""
    parts = {f"the addresses of the Gateway {k}": Reach(entrances={k: v}) for k, v in reach.entrances.items()}
    parts |= {f"the CA of {name}": Reach(trust={name: trust}) for name, trust in reach.trust.items()}
    known, forbidden, findings = Reach(), list[str](), list[Finding]()
    for what, part in parts.items():
        try:
            settled = settle(cluster, part)
            known = Reach(entrances=known.entrances | settled.entrances, trust=known.trust | settled.trust)
        except Forbidden:
            forbidden.append(what)
        except Pending as pending:
            findings += pending.findings
    return known, forbidden, findings


def settle_entrance(cluster: Cluster, entrance: Entrance, service: str | None = None) -> Entrance:
    """`service` is the Service that leads in, if it is not a Gateway's."""
    if entrance.settled:
        return entrance
    addresses, ports = entrance.addresses, {}
    if entrance.via in ("hostNetwork", "nodePort"):
        addresses = addresses or _node_addresses(cluster, entrance.node_selector)
    if entrance.via == "nodePort":
        spec = _service(cluster, entrance.namespace, service or kinds.made_for(entrance.name))["spec"]
        ports = {port["port"]: port["nodePort"] for port in spec["ports"] if "nodePort" in port}
    elif entrance.via == "loadBalancer":
        addresses = _balancer_addresses(cluster, entrance)
    elif entrance.via == "controller":
        addresses = addresses or _status_addresses(cluster, entrance)
    return entrance.model_copy(update={"addresses": addresses, "ports": ports, "settled": True})


def read_contract(cluster: Cluster, team: str) -> tuple[Contract, Reach]:
    found = cluster.get(kinds.CONFIG_MAP, team, contract.NAMESPACE)
    if found is None:
        message = f"the cluster has no contract for the team {team}"
        raise CannotTell(error("no-contract", message, f"Ask the platform to declare teams.{team}."))
    try:
        terms, reach = (found["data"][key] for key in (contract.CONTRACT_KEY, contract.REACH_KEY))
        return Contract.model_validate_json(terms), Reach.model_validate_json(reach)
    except (KeyError, ValueError) as problem:
        message = f"the contract of the team {team} is damaged"
        raise CannotTell(error("no-contract", message, "Ask the platform to run `pulumi up --refresh`.")) from problem


def node_addresses(node: Json, *types: str) -> list[str]:
    """Of these types, in that order."""
    entries = node.get("status", {}).get("addresses", ())
    return [entry["address"] for type_ in types for entry in entries if entry["type"] == type_]


def _node_addresses(cluster: Cluster, labels: Mapping[str, str]) -> tuple[str, ...]:
    ready = [node for node in cluster.list(kinds.NODE, labels=kinds.selector(labels)) if kinds.holds(node, "Ready")]
    found = (node_addresses(node, "ExternalIP", "InternalIP") for node in ready)
    if addresses := tuple(sorted(of_node[0] for of_node in found if of_node)):
        return addresses
    if labels:
        message = f"no ready node has the labels {kinds.selector(labels)}, so nothing listens"
        raise Pending(error("no-node-selected", message, "Label a node, or correct exposition.nodeSelector."))
    raise Pending(error("no-node-selected", "no node is ready", "See `kubectl get nodes`."))


def _service(cluster: Cluster, namespace: str, name: str) -> Json:
    if service := cluster.get(kinds.SERVICE, name, namespace):
        return service
    message = f"the Service {namespace}/{name} does not exist"
    fix = f"Cilium makes it once the Gateway has a valid listener: see `kubectl describe gateway -n {namespace}`."
    raise Pending(error("no-address", message, fix))


def _balancer_addresses(cluster: Cluster, entrance: Entrance) -> tuple[str, ...]:
    """From the Service: the Gateway's status goes on showing an address that was taken away."""
    service = _service(cluster, entrance.namespace, kinds.made_for(entrance.name))
    ingress = service.get("status", {}).get("loadBalancer", {}).get("ingress") or ()
    given = tuple(entry.get("ip") or entry["hostname"] for entry in ingress)
    missing = [address for address in entrance.addresses if is_ip(address) and address not in given]
    if given and not missing:
        return entrance.addresses or given
    reason = kinds.condition(service.get("status"), "cilium.io/IPAMRequestSatisfied").get("message")
    message = f"the Service {kinds.key(service)} has not been given {missing[0] if missing else 'an address'}"
    fix = "Give exposition.lbIpam a block with a free address, or see why the cloud's load balancer is not made."
    raise Pending(error("no-address", message + (f": {reason}" if reason else ""), fix))


def _status_addresses(cluster: Cluster, entrance: Entrance) -> tuple[str, ...]:
    gateway = cluster.get(kinds.GATEWAY, entrance.name, entrance.namespace) or {}
    if addresses := tuple(entry["value"] for entry in gateway.get("status", {}).get("addresses") or ()):
        return addresses
    message = f"no controller has given the Gateway {entrance.namespace}/{entrance.name} an address"
    fix = f"Check that its className exists and that this controller runs, or set gateways.{entrance.name}.address."
    raise Pending(error("no-address", message, fix))


def _settle_trust(cluster: Cluster, trust: Trust) -> Trust:
    if trust.secret is None:
        return trust
    namespace, _, name = trust.secret.partition("/")
    public = ((cluster.get(kinds.SECRET, name, namespace) or {}).get("data") or {}).get("tls.crt")
    if not public:
        message = f"cert-manager has not issued the private root {trust.secret}"
        raise Pending(
            error("certificate-not-ready", message, f"See `kubectl describe certificate {name} -n {namespace}`.")
        )
    return Trust(pem=base64.b64decode(public).decode())
