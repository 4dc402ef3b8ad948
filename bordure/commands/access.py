"""How to reach the edge without DNS, and which records DNS should hold. No name is ever resolved here."""

import dataclasses
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ..cluster import lookup
from ..cluster.api import Forbidden, if_allowed
from ..cluster.snapshot import FORBIDDEN, Snapshot
from ..cluster.waiting import Pending
from ..findings import Code, Finding
from ..kube import hostnames, kinds, selectors
from ..kube.addresses import is_ip
from ..kube.objects import TEAM_LABEL
from ..plan.contract import ClientSettings, Contract, Frontend, TeamListener
from ..plan.dns import record_sets
from ..plan.model import Plan
from ..probe import curl


@dataclasses.dataclass(frozen=True)
class HostDirections:
    """The ways to reach one name on one listener."""

    host: str
    gateway: str
    url: str
    """The URL for a browser, which works once the name resolves."""
    curl: str
    note: str | None


@dataclasses.dataclass(frozen=True)
class DnsRecord:
    name: str
    type: str
    value: str
    gateway: str


@dataclasses.dataclass(frozen=True)
class Guide:
    hosts: Sequence[HostDirections]
    hosts_file: Sequence[str]
    dns: Sequence[DnsRecord]
    notes: Sequence[str]


def guide(
    listeners: Sequence[TeamListener], known: ClientSettings, names: Mapping[TeamListener, Sequence[str]], ca_file: str
) -> Guide:
    """Return directions to `listeners`, which `known` has resolved. `names` are the hosts in use under wildcards."""
    served = [(listener, host) for listener in listeners for host in names.get(listener) or [listener.host]]
    sets = record_sets(listeners, known.frontends)
    dns = [DnsRecord(name, type_, value, gateway) for name, type_, values, gateway in sets for value in values]
    hosts = [_access(listener, host, known, ca_file) for listener, host in served]
    return Guide(hosts, list(_hosts_file(served, known)), dns, list(_notes(listeners, known, dns)))


def _access(listener: TeamListener, host: str, known: ClientSettings, ca_file: str) -> HostDirections:
    frontend, name = known.frontends[listener.gateway], hostnames.sample(host)
    trust = known.trust[listener.trust] if listener.trust else None
    port = frontend.ports.get(listener.port, listener.port)
    options, notes = [], [f"any name beneath {host[2:]} will do"] if name != host else []
    if listener.protocol == "TLS":
        options = ["--insecure"]
        notes.append("passthrough: the certificate is the backend's own, so it is not verified")
    elif trust and trust.pem:
        options = ["--cacert", ca_file]
    elif trust and trust.staging:
        options = ["--insecure"]
        notes.append("nothing trusts Let's Encrypt's staging, so the certificate is not verified")
    target = f"{name}:{listener.port}:{curl.bracketed(frontend.addresses[0])}:{port}"
    command = ["curl", "--noproxy", "*", *options, "--connect-to", target, f"{listener.url(name)}/"]
    url = listener.model_copy(update={"port": port}).url(name)
    return HostDirections(host, listener.gateway, url, shlex.join(command), "; ".join(notes) or None)


def _hosts_file(served: Iterable[tuple[TeamListener, str]], known: ClientSettings) -> Iterator[str]:
    """Yield the lines of a hosts file. A name's first line wins, so those for further Gateways are commented out."""
    listed: set[str] = set()
    for gateway, host in dict.fromkeys((listener.gateway, host) for listener, host in served):
        addresses = known.frontends[gateway].addresses
        address = next(filter(is_ip, addresses), None)
        if host.startswith("*"):
            yield f"# {host}: a hosts file has no wildcards; give each name the address of {address or addresses[0]}"
        elif address is None:
            yield f"# {host}: use an address of {addresses[0]}"
        elif host in listed:
            yield f"# {address} {host}  # instead, for the Gateway {gateway}"
        else:
            listed.add(host)
            yield f"{address} {host}"


def _notes(listeners: Sequence[TeamListener], known: ClientSettings, dns: Sequence[DnsRecord]) -> Iterator[str]:
    gateways: dict[str, dict[str, None]] = {}
    for listener in listeners:
        gateways.setdefault(listener.host, {})[listener.gateway] = None
    for host, names in gateways.items():
        if len(names) > 1:
            yield f"{host} is on the Gateways {' and '.join(names)}: give each DNS view the records of one of them."
    if any(record.type == "CNAME" for record in dns):
        yield "The apex of a zone cannot hold a CNAME: there, use your DNS provider's ALIAS record."
    for name in dict.fromkeys(listener.gateway for listener in listeners):
        if ports := known.frontends[name].ports:
            moved = ", ".join(f"{port} at {public}" for port, public in ports.items())
            yield f"The Gateway {name} serves port {moved}. These records carry no port, so URLs must."


def stack_client_settings(snapshot: Snapshot, plan: Plan) -> tuple[ClientSettings, list[Finding]]:
    """Return the addresses and roots that the cluster has now. What is forbidden comes from a readable contract."""
    wanted = plan.client.of(plan.listeners)
    known, forbidden, findings = lookup.resolve_each(snapshot.cluster, wanted)
    known = known.completed(lookup.published(snapshot.cluster, plan.teams if forbidden else ()))
    for name in wanted.frontends.keys() - known.frontends.keys() if forbidden else ():
        snapshot.skip(f"the hosts of the Gateway {name}", "these credentials cannot find its address")
    for name in wanted.trust.keys() - known.trust.keys() if forbidden else ():
        snapshot.skip(f"the hosts certified by {name}", "these credentials cannot find its CA")
    return known, findings


def reachable(listeners: Iterable[TeamListener], known: ClientSettings) -> list[TeamListener]:
    gateways = {name for name, frontend in known.frontends.items() if frontend.addresses}
    return [entry for entry in listeners if entry.gateway in gateways and entry.trust in (None, *known.trust)]


def names_in_use(snapshot: Snapshot, contracts: Iterable[Contract]) -> dict[TeamListener, list[str]]:
    """Return, by listener, the names that a team's routes serve beneath its wildcards."""
    names: dict[TeamListener, list[str]] = {}
    for contract in contracts:
        namespaces = contract.namespaces if any(host.startswith("*") for host in contract.hosts) else ()
        routes = [route for namespace in namespaces for route in snapshot.routes(namespace)]
        for host in sorted({host for route in routes for host in route.spec.get("hostnames") or ()}):
            for listener in contract.listeners_for(host):
                names.setdefault(listener, []).append(host)
    return names


def stack_node_ports(snapshot: Snapshot, plan: Plan) -> tuple[dict[str, list[str]], list[Finding]]:
    """Return the URLs of each app that has a nodePort, and findings for those that have none yet."""
    urls: dict[str, list[str]] = {}
    findings: list[Finding] = []
    for name, app in plan.apps.items():
        if app.node_port is None:
            continue
        planned = app.node_port.proof.frontend
        try:
            frontend = lookup.resolve_frontend(snapshot.cluster, planned, service=planned.name)
            urls[name] = curl.node_port_urls(frontend.addresses, frontend.ports.values())
        except Forbidden:
            snapshot.skip(f"the nodePort of {name}", FORBIDDEN)
        except Pending as pending:
            run_up = (dataclasses.replace(finding, fix="Run `pulumi up`.") for finding in pending.findings)
            findings += run_up if pending.findings[0].code == Code.NO_ADDRESS else pending.findings
    return urls, findings


def team_node_ports(snapshot: Snapshot, contract: Contract, known: ClientSettings) -> dict[str, list[str]]:
    """Return the URLs of a team's nodePorts. A contract lacks them, so this needs the right to list Services."""
    label = selectors.as_text({TEAM_LABEL: contract.team})
    services = [service for name in contract.namespaces for service in snapshot.all(kinds.SERVICE, name, labels=label)]
    ports = {
        service.name.removesuffix("-nodeport"): [port["nodePort"] for port in service.spec["ports"]]
        for service in services
        if service.spec["type"] == "NodePort"
    }
    on_nodes = (way.addresses for way in known.frontends.values() if way.via in ("hostNetwork", "nodePort"))
    nodes = next(on_nodes, None) or (_any_node(snapshot) if ports else ())
    return {name: curl.node_port_urls(nodes, numbers) for name, numbers in ports.items()}


def _any_node(snapshot: Snapshot) -> Sequence[str]:
    unselected = Frontend(namespace="", name="", via="hostNetwork")
    if frontend := if_allowed(lambda: lookup.resolve_frontend(snapshot.cluster, unselected)):
        return frontend.addresses
    snapshot.skip("the nodes' addresses, shown as NODE", FORBIDDEN)
    return ["NODE"]
