"""Asks the cluster how Cilium is set up, where clients connect, and for private roots and contracts."""

import base64
import functools
from collections.abc import Iterable, Mapping

from ..controllers.cilium import installation
from ..controllers.cilium.installation import CiliumSetup, GatewayApiSetup
from ..findings import CannotTell, Code, Finding, error
from ..kube import kinds, selectors
from ..kube.addresses import is_ip, of_load_balancer, of_node
from ..kube.objects import Manifest, condition
from ..plan import contract
from ..plan.contract import ClientSettings, Contract, Frontend, Trust
from . import workloads
from .api import ApiClient, Forbidden, if_allowed
from .waiting import Pending

CERT_MANAGER_LABELS = "app.kubernetes.io/name=cert-manager,app.kubernetes.io/component=controller"


def read_cilium(cluster: ApiClient, namespace: str) -> CiliumSetup | None:
    config = cluster.get(kinds.CONFIG_MAP, installation.CONFIG_MAP, namespace)
    agent = cluster.get(kinds.DAEMON_SET, installation.AGENT, namespace)
    if config is None or agent is None:
        return None
    envoy = cluster.get(kinds.DAEMON_SET, installation.ENVOY, namespace)
    return CiliumSetup(config.body.get("data") or {}, agent, envoy)


def read_gateway_api(cluster: ApiClient) -> GatewayApiSetup:
    return GatewayApiSetup(cluster.list(kinds.CRD, only_metadata=True))


def resolve(cluster: ApiClient, client: ClientSettings, *, from_pod: bool = False) -> ClientSettings:
    """Fill in addresses and roots, or raise Pending. A pod gets nodes' internal addresses, which it can reach."""
    frontends = {
        name: resolve_frontend(cluster, frontend, from_pod=from_pod) for name, frontend in client.frontends.items()
    }
    trust = {name: _resolve_trust(cluster, trust) for name, trust in client.trust.items()}
    return client.model_copy(update={"frontends": frontends, "trust": trust})


def resolve_reachable(cluster: ApiClient, client: ClientSettings, *, from_pod: bool) -> ClientSettings:
    """Resolve the settings for a gate. It leaves out a listed node that is down, which must not stop every change."""
    frontends = dict(client.frontends)
    listed = {
        name: frontend
        for name, frontend in frontends.items()
        if len(frontend.addresses) > 1 and frontend.via in ("hostNetwork", "nodePort")
    }
    down = workloads.down_addresses(cluster) if listed else set()
    for name, frontend in listed.items():
        if alive := tuple(address for address in frontend.addresses if address not in down):
            frontends[name] = frontend.model_copy(update={"addresses": alive})
    return resolve(cluster, client.model_copy(update={"frontends": frontends}), from_pod=from_pod)


def resolve_each(cluster: ApiClient, client: ClientSettings) -> tuple[ClientSettings, list[str], list[Finding]]:
    """Return the frontends and roots that exist now, the names of forbidden ones, and why others are missing."""
    parts = {
        f"the addresses of the Gateway {name}": ClientSettings(frontends={name: frontend})
        for name, frontend in client.frontends.items()
    }
    parts |= {f"the CA of {name}": ClientSettings(trust={name: trust}) for name, trust in client.trust.items()}
    known, forbidden, findings = ClientSettings(), list[str](), list[Finding]()
    for what, part in parts.items():
        try:
            known = resolve(cluster, part).completed(known)
        except Forbidden:
            forbidden.append(what)
        except Pending as pending:
            findings += pending.findings
    return known, forbidden, findings


def resolve_frontend(
    cluster: ApiClient, frontend: Frontend, service: str | None = None, *, from_pod: bool = False
) -> Frontend:
    """Fill in a frontend's addresses and ports. `service` names the Service that leads in, if not a Gateway's."""
    if frontend.settled:
        return frontend
    addresses, ports = frontend.addresses, {}
    if frontend.via in ("hostNetwork", "nodePort"):
        addresses = addresses or _node_addresses(cluster, frontend.node_selector, from_pod)
    if frontend.via == "nodePort":
        spec = _service(cluster, *((service, frontend.namespace) if service else frontend.service)).spec
        ports = {port["port"]: port["nodePort"] for port in spec["ports"] if "nodePort" in port}
    elif frontend.via == "loadBalancer":
        addresses = _balancer_addresses(cluster, frontend)
    elif frontend.via == "controller":
        addresses = addresses or _status_addresses(cluster, frontend)
    return frontend.model_copy(update={"addresses": addresses, "ports": ports, "settled": True})


def read_contract(cluster: ApiClient, team: str) -> tuple[Contract, ClientSettings]:
    found = cluster.get(kinds.CONFIG_MAP, team, contract.NAMESPACE)
    if found is None:
        message = f"the cluster has no contract for the team {team}"
        raise CannotTell(error(Code.NO_CONTRACT, message, f"Ask the platform to declare teams.{team}."))
    if (terms := contract.read(found)) and (client := contract.read_client(found)):
        return terms, client
    message = f"the contract of the team {team} is damaged"
    raise CannotTell(error(Code.NO_CONTRACT, message, "Ask the platform to run `pulumi up --refresh`."))


def with_selected(cluster: ApiClient, terms: Contract, claimed: Iterable[str] = ()) -> Contract:
    """Return the contract with the namespaces that its selector takes now. Who may not list those gets `claimed`."""
    if not terms.namespace_selector:
        return terms
    label = selectors.as_text(terms.namespace_selector)
    found = if_allowed(lambda: cluster.list(kinds.NAMESPACE, labels=label, only_metadata=True))
    return terms.including(claimed if found is None else (namespace.name for namespace in found))


def published(cluster: ApiClient, teams: Iterable[str]) -> ClientSettings:
    """Return the client settings in the readable contracts, for a user with the stack and a team's credentials."""
    known = ClientSettings()
    for team in teams:
        found = if_allowed(functools.partial(cluster.get, kinds.CONFIG_MAP, team, contract.NAMESPACE))
        known = known.completed((found and contract.read_client(found)) or known)
    return known


def _node_addresses(cluster: ApiClient, labels: Mapping[str, str], internal: bool) -> tuple[str, ...]:
    ready = [node for node in cluster.list(kinds.NODE, labels=selectors.as_text(labels)) if node.holds("Ready")]
    found = (of_node(node, internal=internal) for node in ready)
    if addresses := tuple(sorted(node_addresses[0] for node_addresses in found if node_addresses)):
        return addresses
    if labels:
        message = f"no ready node has the labels {selectors.as_text(labels)}, so nothing listens"
        raise Pending(error(Code.NO_NODE_SELECTED, message, "Label a node, or correct exposition.nodeSelector."))
    raise Pending(error(Code.NO_NODE_SELECTED, "no node is ready", "See `kubectl get nodes`."))


def _service(cluster: ApiClient, name: str, namespace: str) -> Manifest:
    if service := cluster.get(kinds.SERVICE, name, namespace):
        return service
    message = f"the Service {namespace}/{name} does not exist"
    fix = "The controller makes it once the Gateway has a valid listener: see `kubectl describe gateway -A`."
    raise Pending(error(Code.NO_ADDRESS, message, fix))


def _balancer_addresses(cluster: ApiClient, frontend: Frontend) -> tuple[str, ...]:
    """Return the addresses of the Gateway's Service. The Gateway's status still shows one that was taken away."""
    service = _service(cluster, *frontend.service)
    given = of_load_balancer(service)
    missing = [address for address in frontend.addresses if is_ip(address) and address not in given]
    if given and not missing:
        return frontend.addresses or given
    reason = condition(service.status, "cilium.io/IPAMRequestSatisfied").get("message")
    message = f"the Service {service.key} has not been given {missing[0] if missing else 'an address'}"
    fix = "Give exposition.lbIpam a block with a free address, or see why the cloud's load balancer is not made."
    if missing and given:
        fix = f"It has {given[0]}. Only Cilium's pools honour `address`; a cloud takes it from service.annotations."
    raise Pending(error(Code.NO_ADDRESS, message + (f": {reason}" if reason else ""), fix))


def _status_addresses(cluster: ApiClient, frontend: Frontend) -> tuple[str, ...]:
    gateway = cluster.get(kinds.GATEWAY, frontend.name, frontend.namespace)
    if gateway and (addresses := tuple(entry["value"] for entry in gateway.status.get("addresses") or ())):
        return addresses
    message = f"no controller has given the Gateway {frontend.namespace}/{frontend.name} an address"
    fix = f"Check that its className exists and that this controller runs, or set gateways.{frontend.name}.address."
    raise Pending(error(Code.NO_ADDRESS, message, fix))


def _resolve_trust(cluster: ApiClient, trust: Trust) -> Trust:
    if trust.secret is None:
        return trust
    namespace, _, name = trust.secret.partition("/")
    secret = cluster.get(kinds.SECRET, name, namespace)
    if not (public := secret and secret_text(secret, "tls.crt")):
        message = f"cert-manager has not issued the private root {trust.secret}"
        fix = f"See `kubectl describe certificate {name} -n {namespace}`."
        raise Pending(error(Code.CERTIFICATE_NOT_READY, message, fix))
    return Trust(pem=public)


def secret_text(secret: Manifest, key: str) -> str:
    return base64.b64decode((secret.body.get("data") or {}).get(key, "")).decode(errors="replace")
