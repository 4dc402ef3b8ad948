"""Tells Prometheus which pods to scrape, what to keep, and how to name a backend alike for every controller."""

import re

from ...controllers.exporters import Exporter
from ...kube.objects import Json

CERT_MANAGER = "cert-manager"
STACK = "bordure_stack"
"""The label that keeps a stack's series apart from another's, and from those of other monitors of the same pods."""

_NAME, _CLUSTER = "__name__", "envoy_cluster_name"
_ASKED = (
    r"\.(upstream_rq_(completed|5xx|time)|membership_healthy|downstream_rq_5xx|update_(success|rejected)"
    r"|uptime|days_until_first_cert_expiring)$"
)
"""Envoy's own names for what is kept. Its whole page has some hundred series for each backend."""
_UPDATES = "envoy_(?:listener_manager|cluster_manager|http)_(.ds)_update_(?:success|rejected)"
_KEPT = (
    "envoy_cluster_(upstream_rq_(completed|xx|time_bucket)|membership_healthy)|envoy_http_downstream_rq_xx"
    f"|envoy_server_(uptime|days_until_first_cert_expiring)|{_UPDATES}"
)


def of_envoys(exporter: Exporter, stack: str) -> Json:
    steps = [_keep(_KEPT), _set("xds", "$1", _UPDATES, _NAME)]
    for pattern, template in exporter.backends.items():
        steps.append(_set("backend", re.sub(r"\\(\d)", r"${\1}", template), pattern, _CLUSTER))
    steps += (_set("gateway", name, f"{own};.+", _CLUSTER, "backend") for name, own in exporter.gateways.items())
    steps.append(_set("namespace", "$1", "([^/]+)/.*", "backend"))
    page = {"port": exporter.port, "path": f"/{exporter.path}", "params": {"filter": [_ASKED]}}
    return _monitor(exporter.name, stack, exporter.namespace, exporter.selector, page | {"metricRelabelings": steps})


def of_cert_manager(namespace: str, stack: str) -> Json:
    labels = {"app.kubernetes.io/name": "cert-manager", "app.kubernetes.io/component": "controller"}
    kept = [_keep("certmanager_certificate_not_(before|after)_timestamp_seconds")]
    # With honorLabels, `namespace` stays that of the Certificate.
    page = {"port": "http-metrics", "honorLabels": True, "metricRelabelings": kept}
    return _monitor(CERT_MANAGER, stack, namespace, {"matchLabels": labels}, page)


def _monitor(source: str, stack: str, namespace: str, selector: Json, page: Json) -> Json:
    endpoint = page | {"interval": "30s", "relabelings": [_set(STACK, stack), _set("source", source)]}
    return {"namespaceSelector": {"matchNames": [namespace]}, "selector": selector, "podMetricsEndpoints": [endpoint]}


def _keep(names: str) -> Json:
    return {"action": "keep", "sourceLabels": [_NAME], "regex": names}


def _set(label: str, value: str, pattern: str = "", *read: str) -> Json:
    """Return the step that sets a label, if the labels `read` fit the pattern."""
    condition = {"sourceLabels": list(read), "regex": pattern} if read else {}
    return {"action": "replace", "targetLabel": label, "replacement": value, **condition}
