"""Plans the monitors and rules for the Prometheus Operator, and the dashboard for Grafana."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence

from ...controllers.exporters import Exporter, exporters
from ...findings import Code, Finding, error, warning
from ...kube import kinds
from ...kube.helm_values import value_at
from ...kube.objects import TEAM_LABEL, Json, Kind, Manifest
from .. import metadata
from ..listeners import HostListener
from ..model import MonitoringPlan, Plan
from . import dashboard, monitors, rules

_MOST_RULE_BYTES = 450_000
"""The operator puts the rules of one object into a ConfigMap, and refuses more than half of its 1 MiB."""


def plan_monitoring(plan: Plan, listeners: Sequence[HostListener], findings: list[Finding]) -> MonitoringPlan | None:
    stack, config = plan.stack, plan.config.monitoring
    if config is None:
        return None
    mark, place = metadata.stack_mark(stack.name), stack.place("monitoring")
    label = mark[metadata.STACK_LABEL]
    # A dot keeps these names apart from those of the teams' contracts.
    prefix = f"bordure.{label if re.fullmatch('[-a-z0-9]+', label) else metadata.digest(label)}"

    def made(kind: Kind, name: str, labels: Mapping[str, str] | None = None, **content: Json) -> Manifest:
        key, own = f"{config.namespace}/{prefix}.{name}", {**config.labels, **(labels or {}), **mark}
        return metadata.make(kind.api_version, kind.kind, key, place, own, **content)

    def rule_file(name: str, written: Sequence[Json], labels: Mapping[str, str] | None = None) -> Manifest:
        spec = rules.group(f"{prefix}.{name}", written, stack.name, label)
        return made(kinds.PROMETHEUS_RULE, name, labels, spec=spec)

    proxies = list(exporters(plan.config)) if plan.gateways else []
    specs = {proxy.name: monitors.of_envoys(proxy, label) for proxy in proxies}
    if plan.issuers:
        specs[monitors.CERT_MANAGER] = monitors.of_cert_manager(plan.config.tls.cert_manager.namespace, label)
    shared = [made(kinds.POD_MONITOR, name, spec=spec) for name, spec in specs.items()]
    shared.append(rule_file("rules", [*rules.of_platform(plan, listeners, list(specs)), *rules.alerts()]))
    if config.dashboard:
        files = {f"{prefix}.json": json.dumps(dashboard.dashboard(stack.name, label))}
        shared.append(made(kinds.CONFIG_MAP, "dashboard", {"grafana_dashboard": "1"}, data=files))
    routed = rules.of_apps(plan, proxies)
    of_teams = {team: rule_file(f"team.{team}", own, {TEAM_LABEL: team}) for team, own in routed.items() if own}
    result = MonitoringPlan(tuple(shared), of_teams)
    findings += _blind_spots(plan, proxies)
    for large in (made for made in result.objects if len(json.dumps(made.spec)) > _MOST_RULE_BYTES):
        message, fix = f"the {large} would be too large for the operator", "Split the team, or else the stack."
        findings.append(error(Code.MONITORING_IMPOSSIBLE, message, fix, place, large.key))
    return result


def _blind_spots(plan: Plan, proxies: Sequence[Exporter]) -> Iterator[Finding]:
    stack = plan.stack
    place, seen = stack.place("monitoring"), {name for proxy in proxies for name in proxy.gateways}
    if not proxies and not stack.dropped:
        message = "the stack has no Gateway of Cilium's or of Envoy Gateway's, so there are no counters to watch"
        yield error(Code.MONITORING_IMPOSSIBLE, message, "Remove monitoring.", place)
    for name in (name for name in plan.gateways if proxies and name not in seen):
        message = f"the Gateway {name} is not watched, since bordure does not know its controller"
        yield warning(Code.SETTING_UNUSED, message, "Use that controller's own monitors.", place, name)
    switches = [proxy.switched_off_at for proxy in proxies if proxy.switched_off_at]
    if plan.issuers and value_at(plan.config.tls.cert_manager.values, "prometheus.enabled") is False:
        switches.append(("tls", "certManager", "values", "prometheus", "enabled"))
    for path in switches:
        message = "this turns off the counters that monitoring reads"
        yield error(Code.MONITORING_IMPOSSIBLE, message, "Remove it, or remove monitoring.", stack.place(*path))
