"""The first `up` on a cluster that someone already has."""

import contextlib
import json
import re

import pytest
import yaml

from bench.projects import workload
from tests.checks import errors, nothing_written
from tests.data import CHECKOUT
from tests.project import Project, eventually

from . import distributions

pytestmark = pytest.mark.bench

SMALLEST = re.findall(r"^```yaml\n(config:.*?)^```", (CHECKOUT / "README.md").read_text(), re.MULTILINE | re.DOTALL)[0]
PLUGIN, API_SERVER, PORT, TAINT = "other-network-plugin", "api-server-unknown", "port-taken", "no-node-to-run-on"
CAUSES = {
    # Those that the README's stack meets, and those that only the cluster's owner can remove.
    "kubeadm": ({PLUGIN, TAINT, "pod-range-overlap"}, {PLUGIN, TAINT}),
    "kind": ({PLUGIN}, {PLUGIN}),
    "k3s": ({PLUGIN, API_SERVER, PORT, "crd-not-ours"}, {PLUGIN, PORT}),
    "talos": ({PLUGIN, API_SERVER, "cilium-values-missing"}, {PLUGIN}),
    "eks": ({PLUGIN, API_SERVER, "pod-range-overlap", "cilium-values-missing"}, {PLUGIN}),
}


def init(project, folder):
    """Gives its errors by code."""
    with nothing_written(project):
        code, report = project.bordure("init", folder, "--context", "banc", "--host", "shop.example.org")
    asked = {each["code"]: each for each in report["findings"] if each["severity"] == "error"}
    assert code == bool(asked) and "no-cluster" not in str(report)
    return asked


def play_the_cloud(project):
    service = ("service", "cilium-gateway-shared", "gateway")
    eventually(lambda: project.get(*service), timeout=300)
    status = json.dumps({"status": {"loadBalancer": {"ingress": [{"hostname": "lb.banc.test"}]}}})
    project.kubectl("patch", *service[:2], "-n=gateway", "--subresource=status", "-p", status)


@pytest.mark.long
@pytest.mark.parametrize("name", CAUSES)
def test_it_stops_with_every_cause_and_then_comes_up_from_init(empty_bench, tmp_path, name):
    empty_bench.rebuild()
    project = Project(empty_bench, tmp_path, name)
    next(owner := getattr(distributions, name)(project))
    (file := tmp_path / f"Pulumi.{name}.yaml").write_text(SMALLEST.replace("context: prod", "context: banc"))
    with nothing_written(project.init()):
        assert errors(project.failing_up()) == CAUSES[name][0]

    asked = init(project, "first")
    assert set(asked) == CAUSES[name][1]
    with contextlib.suppress(StopIteration):
        owner.send(asked)
    assert init(project, "again") == {}

    written = yaml.safe_load((tmp_path / "first/Pulumi.dev.yaml").read_text())
    file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | written))
    with project.meanwhile("up"):
        if name == "eks":
            play_the_cloud(project)
    project.apply(workload("web", "demo"))
    project.trust()
    (address,) = project.outputs()["addresses"]["shared"]
    eventually(lambda: project.curl("https://shop.example.org/", address=address).backend == "web")
    if name == "kubeadm":
        assert (
            project.get("configmap", "cilium-config", "kube-system")["data"]["cluster-pool-ipv4-cidr"]
            == "172.20.0.0/16"
        )
        assert "kube-proxy" not in str(project.bordure("audit", "--stack", name)[1]["findings"])
