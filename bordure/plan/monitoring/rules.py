"""Prometheus's rules. The queries are the same for every stack, and what a stack declares comes in as labels."""

import collections
import contextlib
import re
from collections.abc import Iterator, Sequence
from importlib import resources

import yaml

from ...controllers.exporters import Exporter
from ...kube import kinds
from ...kube.fields import Malformed
from ...kube.objects import Json
from ...kube.route_kinds import HTTP_KINDS
from ...routing.routes import read_route
from ..listeners import HostListener
from ..model import Plan
from ..steps import GatedRoute
from .monitors import STACK

_PLATFORM = "platform"


def group(name: str, rules: Sequence[Json], stack: str, label: str) -> Json:
    """Return the spec of a PrometheusRule. `label` is the stack's name as a label's value."""
    typed = re.sub(r"[^\w./-]", "?", stack)  # An annotation is a template.
    written = []
    for rule in rules:
        own = {"expr": of_stack(rule["expr"], label), "labels": rule.get("labels", {}) | {STACK: label}}
        notes = {key: text.replace("STACK", typed) for key, text in rule.get("annotations", {}).items()}
        written.append(rule | own | ({"annotations": notes} if notes else {}))
    return {"groups": [{"name": name, "interval": "30s", "rules": written}]}


def of_stack(query: str, label: str) -> str:
    return query.replace("{OURS", f'{{{STACK}="{label}"')


def alerts() -> list[Json]:
    """Return the alerts, after the recording rules that they and the dashboard read."""
    return list(yaml.safe_load((resources.files(__package__) / "rules.yaml").read_text(encoding="utf-8")))


def of_platform(plan: Plan, listeners: Sequence[HostListener], sources: Sequence[str]) -> Iterator[Json]:
    yield from (_fact("source", source=source) for source in sources)
    for team, planned in plan.teams.items():
        yield from (_fact("team_namespace", team=team, namespace=name) for name in planned.contract.namespaces)
    parts = filter(None, (plan.issuers, *plan.gateways.values()))
    issued = (made for part in parts for made in part.objects if made.api_kind == kinds.CERTIFICATE)
    told = {(made.namespace, made.name, _PLATFORM) for made in issued}
    for entry in listeners:
        if (used := entry.host.certificate) and used.issuer:
            told.add((entry.listener.namespace, used.name, entry.host.team))
    yield from (_fact("certificate", namespace=home, name=name, team=team) for home, name, team in sorted(told))
    if plan.brought_secrets:
        yield _fact("brings_certificates")


def of_apps(plan: Plan, proxies: Sequence[Exporter]) -> dict[str, list[Json]]:
    """Return, for each team that has routes in the stack, a fact for each backend of each host."""
    sources = {gateway: proxy.name for proxy in proxies for gateway in proxy.gateways}
    facts: dict[str, list[Json]] = collections.defaultdict(list)
    for app in plan.apps.values():
        for route in app.proof.routes if app.proof else ():
            hosts = {(served.listener.gateway, served.host) for served in route.hosts}
            for gateway, host in sorted(pair for pair in hosts if pair[0] in sources):
                where = {"source": sources[gateway], "gateway": gateway, "team": app.team, "host": host}
                facts[app.team] += (_fact("host_backend", **where, **labels) for labels in _backends(route))
    return facts


def _backends(gated: GatedRoute) -> Iterator[dict[str, str]]:
    with contextlib.suppress(Malformed):  # The check of the route's schema reports it.
        route = read_route(gated.manifest)
        rules = (rule for rule in route.rules if route.kind in HTTP_KINDS and not rule.is_gate_rule)
        for namespace, backend in sorted({(to.namespace, to.backend) for rule in rules for to in rule.shares}):
            yield {"route": route.key, "namespace": namespace, "backend": backend}


def _fact(series: str, /, **labels: str) -> Json:
    return {"record": f"bordure:{series}", "expr": "vector(1)", "labels": labels}
