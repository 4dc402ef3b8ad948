"""Debian's Prometheus in the first node's network, and a stand-in for the operator that would configure it.

The stand-in turns the cluster's PodMonitors and PrometheusRules into Prometheus's files, and makes all times short.
Debian builds Prometheus without its discovery of pods, so the stand-in also lists those, with the same labels.
"""

import contextlib
import json
import math
import re
import shutil
import time

import yaml

from tests.project import NODE, eventually

_ADDRESS = f"{NODE}:9090"
_POD, _NAMESPACE = "__meta_kubernetes_pod_", "__meta_kubernetes_namespace"
_HONOURED = {"port", "path", "params", "interval", "honorLabels", "relabelings", "metricRelabelings"}


def _keep(label, pattern):
    return {"action": "keep", "sourceLabels": [_POD + re.sub(r"\W", "_", label)], "regex": pattern}


def _as_prometheus_spells(steps):
    return [{re.sub("[A-Z]", r"_\g<0>", key).lower(): value for key, value in step.items()} for step in steps]


def _targets(pod):
    meta = pod["metadata"]
    labels = {"label_" + re.sub(r"\W", "_", key): value for key, value in meta.get("labels", {}).items()}
    for container in pod["spec"]["containers"] if pod["status"].get("podIP") else ():
        for port in container.get("ports", ()):
            own = {"name": meta["name"], "phase": pod["status"]["phase"], "container_name": container["name"]}
            own["container_port_name"] = port.get("name", "")
            found = {_POD + key: value for key, value in (labels | own).items()} | {_NAMESPACE: meta["namespace"]}
            yield {"targets": [f"{pod['status']['podIP']}:{port['containerPort']}"], "labels": found}


def _job(monitor):
    spec, name = monitor["spec"], "{namespace}/{name}".format(**monitor["metadata"])
    (endpoint,) = spec["podMetricsEndpoints"]
    assert set(endpoint) <= _HONOURED
    steps = [{"action": "drop", "sourceLabels": [f"{_POD}phase"], "regex": "Failed|Succeeded"}]
    steps += (_keep(f"label_{key}", value) for key, value in spec["selector"].get("matchLabels", {}).items())
    steps += (
        _keep(f"label_{it['key']}", "|".join(it["values"])) for it in spec["selector"].get("matchExpressions", ())
    )
    steps.append(_keep("container_port_name", endpoint["port"]))
    copied = {"namespace": _NAMESPACE, "container": f"{_POD}container_name", "pod": f"{_POD}name"}
    steps += ({"sourceLabels": [source], "targetLabel": label} for label, source in copied.items())
    steps.append(
        {"action": "keep", "sourceLabels": [_NAMESPACE], "regex": "|".join(spec["namespaceSelector"]["matchNames"])}
    )
    return {
        "job_name": name,
        "file_sd_configs": [{"files": ["pods.json"], "refresh_interval": "2s"}],
        "metrics_path": endpoint.get("path", "/metrics"),
        "params": endpoint.get("params", {}),
        "honor_labels": endpoint.get("honorLabels", False),
        "relabel_configs": _as_prometheus_spells([*steps, *endpoint["relabelings"]]),
        "metric_relabel_configs": _as_prometheus_spells(endpoint["metricRelabelings"]),
    }


def _hurried(group):
    rules = (
        rule | {"expr": rule["expr"].replace("[2m]", "[8s]").replace("[5m]", "[20s]").replace("< 120", "< 8")}
        for rule in group["rules"]
    )
    return {"name": group["name"], "rules": [rule | {"for": "2s"} if "for" in rule else rule for rule in rules]}


def _listed(project, kind):
    return json.loads(project.kubectl("get", kind, "-A", "-o", "json").stdout)["items"]


class Prometheus:
    def __init__(self, project, folder):
        self._project, self._folder, self._listed_at = project, folder, -math.inf

    def _list_pods(self):
        if time.monotonic() > self._listed_at + 3:
            targets = [target for pod in _listed(self._project, "pods") for target in _targets(pod)]
            (self._folder / "new").write_text(json.dumps(targets))
            (self._folder / "new").rename(self._folder / "pods.json")
            self._listed_at = time.monotonic()

    def get(self, path, *argv):
        self._list_pods()
        answer = self._project.run("curl", "--silent", "--get", *argv, f"http://{_ADDRESS}/api/v1/{path}", check=False)
        return json.loads(answer.stdout)["data"] if answer.stdout.startswith("{") else None

    def query(self, expression):
        """Each result's labels, with its number under `value`."""
        found = self.get("query", "--data-urlencode", f"query={expression}")
        return [each["metric"] | {"value": float(each["value"][1])} for each in found["result"]] if found else []

    def firing(self, name="Bordure"):
        alerts = (alert for alert in self.get("alerts")["alerts"] if alert["state"] == "firing")
        return [it["labels"] | it["annotations"] for it in alerts if it["labels"]["alertname"].startswith(name)]

    def awaited(self, name, /, **labels):
        """The alert with these labels, once it fires."""
        return eventually(lambda: [it for it in self.firing(name) if labels.items() <= it.items()], 120)[0]

    def falls_silent(self):
        with contextlib.suppress(AssertionError):
            eventually(lambda: not self.firing(), 120)
        assert self.firing() == []


@contextlib.contextmanager
def running(project, folder):
    bench, program = project.bench, shutil.which("prometheus")
    assert program, "install Debian's package prometheus"
    groups = [_hurried(group) for rules in _listed(project, "prometheusrules") for group in rules["spec"]["groups"]]
    jobs = [_job(monitor) for monitor in _listed(project, "podmonitors")]
    times = {"scrape_interval": "2s", "evaluation_interval": "1s"}
    (folder / "rules.yaml").write_text(yaml.dump({"groups": groups}))
    (folder / "config.yaml").write_text(
        yaml.dump({"global": times, "rule_files": ["rules.yaml"], "scrape_configs": jobs})
    )
    bench.run("promtool", "check", "config", "config.yaml", cwd=folder)
    node = bench.kubeadm.node("banc")
    enter = "nsenter", f"--target={node.sandbox.pid(node.name)}", "--net"
    flags = "--config.file=config.yaml", "--storage.tsdb.path=data", f"--web.listen-address={_ADDRESS}"
    with (folder / "log").open("w") as log, bench.popen(*enter, program, *flags, cwd=folder, stderr=log) as process:
        try:
            yield Prometheus(project, folder)
        finally:
            process.terminate()
