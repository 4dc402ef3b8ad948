"""How to reach the edge without DNS, and which records DNS should hold. No name is ever resolved here."""

import dataclasses
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence

from .. import hostnames
from ..config.fields import is_ip
from ..contract import Contract, Entrance, Listener, Reach
from ..findings import CannotTell, Finding
from ..plan import metadata
from ..plan.model import Plan
from . import curl, kinds, reach
from .cluster import Forbidden, Unreachable, if_allowed
from .snapshot import FORBIDDEN, Snapshot
from .waiting import Pending


@dataclasses.dataclass(frozen=True)
class Way:
    """One name on one listener."""

    host: str
    gateway: str
    url: str
    """For a browser, once the name resolves."""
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
    ways: Sequence[Way]
    hosts_file: Sequence[str]
    dns: Sequence[DnsRecord]
    notes: Sequence[str]


def guide(listeners: Sequence[Listener], known: Reach, names: Mapping[Listener, Sequence[str]], ca_file: str) -> Guide:
    """`known` is settled and covers `listeners`. `names` are those in use beneath a wildcard's listener."""
    served = [(listener, host) for listener in listeners for host in names.get(listener) or [listener.host]]
    records = (_records(listener.host, known.entrances[listener.gateway]) for listener in listeners)
    dns = list(dict.fromkeys(record for of_listener in records for record in of_listener))
    return Guide(
        ways=[_way(listener, host, known, ca_file) for listener, host in served],
        hosts_file=list(_hosts_file(served, known)),
        dns=dns,
        notes=list(_notes(listeners, known, dns)),
    )


def _way(listener: Listener, host: str, known: Reach, ca_file: str) -> Way:
    entrance, name = known.entrances[listener.gateway], hostnames.sample(host)
    trust = known.trust[listener.trust] if listener.trust else None
    port = entrance.ports.get(listener.port, listener.port)
    options, notes = [], [f"any name beneath {host[2:]} will do"] if name != host else []
    if listener.protocol == "TLS":
        options = ["--insecure"]
        notes.append("passthrough: the certificate is the backend's own, so it is not verified")
    elif trust and trust.pem:
        options = ["--cacert", ca_file]
    elif trust and trust.staging:
        options = ["--insecure"]
        notes.append("nothing trusts Let's Encrypt's staging, so the certificate is not verified")
    target = f"{name}:{listener.port}:{curl.bracketed(entrance.addresses[0])}:{port}"
    command = ["curl", "--noproxy", "*", *options, "--connect-to", target, f"{listener.url(name)}/"]
    url = listener.model_copy(update={"port": port}).url(name)
    return Way(host, listener.gateway, url, shlex.join(command), "; ".join(notes) or None)


def _hosts_file(served: Iterable[tuple[Listener, str]], known: Reach) -> Iterator[str]:
    """A name's first line wins, so those for its further Gateways are commented out."""
    listed: set[str] = set()
    for gateway, host in dict.fromkeys((listener.gateway, host) for listener, host in served):
        addresses = known.entrances[gateway].addresses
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


def _records(host: str, entrance: Entrance) -> list[DnsRecord]:
    """A CNAME must be its name's only record."""
    if addresses := list(filter(is_ip, entrance.addresses)):
        return [DnsRecord(host, "AAAA" if ":" in address else "A", address, entrance.name) for address in addresses]
    target = entrance.addresses[0]
    return [] if target == host else [DnsRecord(host, "CNAME", target, entrance.name)]


def _notes(listeners: Sequence[Listener], known: Reach, dns: Sequence[DnsRecord]) -> Iterator[str]:
    gateways: dict[str, dict[str, None]] = {}
    for listener in listeners:
        gateways.setdefault(listener.host, {})[listener.gateway] = None
    for host, names in gateways.items():
        if len(names) > 1:
            yield f"{host} is on the Gateways {' and '.join(names)}: give each DNS view the records of one of them."
    if any(record.type == "CNAME" for record in dns):
        yield "The apex of a zone cannot hold a CNAME: there, use your DNS provider's ALIAS record."
    for name in dict.fromkeys(listener.gateway for listener in listeners):
        if ports := known.entrances[name].ports:
            moved = ", ".join(f"{port} at {public}" for port, public in ports.items())
            yield f"The Gateway {name} serves port {moved}. These records carry no port, so URLs must."


def stack_reach(snapshot: Snapshot, plan: Plan) -> tuple[Reach, list[Finding]]:
    """What the cluster says today; where these credentials may not ask, what a contract that they can read says."""
    wanted = plan.reach.of(plan.listeners)
    known, forbidden, findings = reach.settle_each(snapshot.cluster, wanted)
    for team in plan.teams if forbidden else ():
        try:
            promised = reach.read_contract(snapshot.cluster, team)[1]
        except Unreachable:
            raise
        except CannotTell:  # It is another team's, or not made yet.
            continue
        known = Reach(entrances=promised.entrances | known.entrances, trust=promised.trust | known.trust)
    for name in wanted.entrances.keys() - known.entrances.keys() if forbidden else ():
        snapshot.skip(f"the hosts of the Gateway {name}", "these credentials cannot find its address")
    for name in wanted.trust.keys() - known.trust.keys() if forbidden else ():
        snapshot.skip(f"the hosts certified by {name}", "these credentials cannot find its CA")
    return known, findings


def reachable(listeners: Iterable[Listener], known: Reach) -> list[Listener]:
    gateways = {name for name, entrance in known.entrances.items() if entrance.addresses}
    return [each for each in listeners if each.gateway in gateways and each.trust in (None, *known.trust)]


def names_in_use(snapshot: Snapshot, contracts: Iterable[Contract]) -> dict[Listener, list[str]]:
    """The names that a team's routes serve beneath its wildcards."""
    names: dict[Listener, list[str]] = {}
    for contract in contracts:
        namespaces = contract.namespaces if any(host.startswith("*") for host in contract.hosts) else ()
        routes = [route for namespace in namespaces for route in snapshot.routes(namespace)]
        for host in sorted({host for route in routes for host in route.spec.get("hostnames") or ()}):
            for listener in contract.listeners_for(host):
                names.setdefault(listener, []).append(host)
    return names


def stack_node_ports(snapshot: Snapshot, plan: Plan) -> tuple[dict[str, list[str]], list[Finding]]:
    """The URLs of each app that has a nodePort."""
    urls: dict[str, list[str]] = {}
    findings: list[Finding] = []
    for name, app in plan.apps.items():
        if app.node_port is None:
            continue
        planned = app.node_port.proof.entrance
        try:
            entrance = reach.settle_entrance(snapshot.cluster, planned, service=planned.name)
            urls[name] = _urls(entrance.addresses, entrance.ports.values())
        except Forbidden:
            snapshot.skip(f"the nodePort of {name}", FORBIDDEN)
        except Pending as pending:
            is_absent = pending.findings[0].code == "no-address"
            findings += (dataclasses.replace(f, fix="Run `pulumi up`.") if is_absent else f for f in pending.findings)
    return urls, findings


def team_node_ports(snapshot: Snapshot, contract: Contract, known: Reach) -> dict[str, list[str]]:
    """A contract does not list them, so this takes the right to list the team's Services."""
    label = kinds.selector({metadata.TEAM_LABEL: contract.team})
    services = [each for name in contract.namespaces for each in snapshot.all(kinds.SERVICE, name, labels=label)]
    ports = {
        service.name.removesuffix("-nodeport"): [port["nodePort"] for port in service.spec["ports"]]
        for service in services
        if service.spec["type"] == "NodePort"
    }
    on_nodes = (each.addresses for each in known.entrances.values() if each.via in ("hostNetwork", "nodePort"))
    nodes = next(on_nodes, None) or (_any_node(snapshot) if ports else ())
    return {name: _urls(nodes, numbers) for name, numbers in ports.items()}


def _any_node(snapshot: Snapshot) -> Sequence[str]:
    unselected = Entrance(namespace="", name="", via="hostNetwork")
    if entrance := if_allowed(lambda: reach.settle_entrance(snapshot.cluster, unselected)):
        return entrance.addresses
    snapshot.skip("the nodes' addresses, shown as NODE", FORBIDDEN)
    return ["NODE"]


def _urls(addresses: Sequence[str], ports: Iterable[int]) -> list[str]:
    return [f"http://{curl.bracketed(address)}:{port}" for port in ports for address in addresses]
