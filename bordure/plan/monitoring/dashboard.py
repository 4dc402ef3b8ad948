"""Grafana's dashboard, which reads the series that the rules record."""

from collections.abc import Iterator

from ...kube.objects import Json
from .. import metadata
from .rules import of_stack

_SOURCE = {"type": "prometheus", "uid": "${datasource}"}
_WIDTH, _HEIGHT, _COLUMNS = 8, 8, 3
_OF_TEAM = '{OURS, team=~"$team"}'
_REQUESTS, _ERRORS = "bordure:backend_requests:rate2m", "bordure:backend_errors:rate2m"
_TIMES = "bordure:backend_milliseconds_bucket:rate2m"

_Panel = tuple[str, str, str, str]
"""A panel's title, its unit, the label that names each line, and its query."""


def dashboard(stack: str, label: str) -> Json:
    panels = [
        {
            "id": index + 1,
            "type": "timeseries",
            "title": title,
            "datasource": _SOURCE,
            "gridPos": {"x": index % _COLUMNS * _WIDTH, "y": index // _COLUMNS * _HEIGHT, "w": _WIDTH, "h": _HEIGHT},
            "fieldConfig": {"defaults": {"unit": unit, "min": 0}, "overrides": []},
            "targets": [{"refId": "A", "expr": of_stack(query, label), "legendFormat": "{{" + by + "}}"}],
        }
        for index, (title, unit, by, query) in enumerate(_panels())
    ]
    choices = {"team": "bordure:team_namespace{OURS}", "host": f"bordure:host_counter{_OF_TEAM}"}
    variables: list[Json] = [{"name": "datasource", "type": "datasource", "query": "prometheus"}]
    for name, series in choices.items():
        listed = {"name": name, "type": "query", "datasource": _SOURCE, "refresh": 2, "sort": 1}
        of_any = {"multi": True, "includeAll": True, "allValue": ".*", "current": {"text": "All", "value": "$__all"}}
        variables.append(listed | of_any | {"query": f"label_values({of_stack(series, label)}, {name})"})
    named = {"uid": f"bordure-{metadata.digest(label)}", "title": f"The edge of {stack}", "tags": ["bordure"]}
    shown = {"schemaVersion": 39, "refresh": "30s", "time": {"from": "now-3h", "to": "now"}}
    return named | shown | {"templating": {"list": variables}, "panels": panels}


def _panels() -> Iterator[_Panel]:
    yield from _of_backends("team")
    yield from _of_hosts()
    yield from _of_backends("backend")
    yield "Ready endpoints", "none", "backend", f"min by (backend) (bordure:backend_endpoints{_OF_TEAM})"
    left = f"min by (name) (clamp_min(bordure:certificate_seconds_left{_OF_TEAM}, 0))"
    yield "Time left on certificates", "s", "name", left
    yield "The Gateways' own 5xx", "reqps", "source", "bordure:own_errors:rate2m{OURS}"
    answering = "sum by (source) (up{OURS}) or 0 * group by (source) (bordure:source{OURS})"
    yield "Pods that answer", "none", "source", answering
    rejecting = "count by (source) (group by (source, pod) (bordure:rejecting{OURS}))"
    none = "0 * group by (source) (envoy_server_uptime{OURS})"
    yield "Envoys that reject changes", "none", "source", f"{rejecting} or {none}"


def _of_backends(by: str) -> Iterator[_Panel]:
    requests, errors = (f"sum by ({by}) ({series}{_OF_TEAM})" for series in (_REQUESTS, _ERRORS))
    yield f"Requests by {by}", "reqps", by, requests
    yield f"Errors by {by}", "percentunit", by, f"{errors} / {requests}"
    yield f"99th percentile by {by}", "ms", by, f"histogram_quantile(0.99, sum by ({by}, le) ({_TIMES}{_OF_TEAM}))"


def _of_hosts() -> Iterator[_Panel]:
    """Envoy counts by backend, so a backend counts for each host that has it."""
    each = 'bordure:host_counter{OURS, team=~"$team", host=~"$host"} * on (gateway, backend) group_left ()'
    requests, errors = (f"sum by (host) ({each} {series}{{OURS}})" for series in (_REQUESTS, _ERRORS))
    yield "Requests to each host's backends", "reqps", "host", requests
    yield "Errors of each host's backends", "percentunit", "host", f"{errors} / {requests}"
    slowest = f"max by (host) ({each} histogram_quantile(0.99, {_TIMES}{{OURS}}))"
    yield "99th percentile of each host's slowest backend", "ms", "host", slowest
