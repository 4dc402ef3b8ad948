"""The plain files of a large edge: ten hosts a team, four routes a host, five teams a Gateway."""

from collections.abc import Iterator
from pathlib import Path

import yaml

from bordure.objects import GATEWAY_GROUP, NAMESPACE_LABEL, Json

GATEWAY_NAMESPACE = "gateway"
_TEAMS_A_GATEWAY = 5
_HOSTS_A_TEAM = 10
_ROUTES_A_HOST = 4


def write(folder: Path, routes: int) -> list[str]:
    """One file for each team, and one for the Gateways. Gives the namespaces that they use."""
    teams = [f"team-{number}" for number in range(routes // (_HOSTS_A_TEAM * _ROUTES_A_HOST))]
    groups = [teams[start : start + _TEAMS_A_GATEWAY] for start in range(0, len(teams), _TEAMS_A_GATEWAY)]
    folder.mkdir(parents=True)
    _dump(folder / "gateways.yaml", (_gateway(f"edge-{n}", group) for n, group in enumerate(groups)))
    for number, team in enumerate(teams):
        _dump(folder / f"{team}.yaml", _routes(team, f"edge-{number // _TEAMS_A_GATEWAY}"))
    return [GATEWAY_NAMESPACE, *teams]


def _dump(file: Path, bodies: Iterator[Json]) -> None:
    """One at a time: a child's peak memory starts from that of this process."""
    file.write_text("---\n".join(yaml.dump(body, Dumper=yaml.CSafeDumper, sort_keys=False) for body in bodies))


def _hosts(team: str) -> list[str]:
    return [f"app-{number}.{team}.example.org" for number in range(_HOSTS_A_TEAM)]


def _object(kind: str, namespace: str, name: str, spec: Json) -> Json:
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": f"{GATEWAY_GROUP}/v1", "kind": kind, "metadata": metadata, "spec": spec}


def _gateway(name: str, teams: list[str]) -> Json:
    listeners: list[Json] = []
    for team in teams:
        listeners += (_listener(team, host) for host in _hosts(team))
    return _object("Gateway", GATEWAY_NAMESPACE, name, {"gatewayClassName": "cilium", "listeners": listeners})


def _listener(team: str, host: str) -> Json:
    return {
        "name": host,
        "hostname": host,
        "port": 443,
        "protocol": "HTTPS",
        "tls": {"certificateRefs": [{"name": host}]},
        "allowedRoutes": {"namespaces": {"from": "Selector", "selector": {"matchLabels": {NAMESPACE_LABEL: team}}}},
    }


def _routes(team: str, gateway: str) -> Iterator[Json]:
    """No two share a path or a backend, so that remembered verdicts cannot flatter the result."""
    for host in _hosts(team):
        for number in range(_ROUTES_A_HOST):
            name = f"{team}-{host.partition('.')[0]}-{number}"
            spec = {
                "parentRefs": [{"name": gateway, "namespace": GATEWAY_NAMESPACE, "sectionName": host}],
                "hostnames": [host],
                "rules": [_rule(name, number)],
            }
            yield _object("HTTPRoute", team, name, spec)


def _rule(name: str, number: int) -> Json:
    """In turn: plain, a split, a header match, a rewrite."""
    match: Json = {"path": {"type": "PathPrefix", "value": f"/{name}"}}
    rule: Json = {"matches": [match], "backendRefs": [{"name": name, "port": 8080}]}
    if number == 1:
        rule["backendRefs"] = [{"name": f"{name}-{w}", "port": 8080, "weight": w} for w in (90, 10)]
    elif number == 2:
        match["headers"] = [{"name": "x-canary", "value": "always"}]
    elif number == 3:
        path = {"type": "ReplacePrefixMatch", "replacePrefixMatch": "/"}
        rule["filters"] = [{"type": "URLRewrite", "urlRewrite": {"path": path}}]
    return rule
