"""Over a Cilium and a cert-manager that plain `helm install` put there: left to their owner, then adopted."""

import json
import textwrap

import pytest
import yaml

from bench import addresses
from bench.projects import banc_config
from bordure import upstream
from bordure.controllers.cilium import versions
from tests.checks import refused
from tests.project import eventually

pytestmark = pytest.mark.bench

THEIRS = {
    "kubeProxyReplacement": True,
    "k8sServiceHost": addresses.CLIENT,
    "k8sServicePort": 6443,
    "operator": {"replicas": 1},
    "cluster": {"name": "old-timer"},
}


def helm(project, verb, name, namespace, version, *values):
    files = [project.write(f"values-{index}.yaml", [content]) for index, content in enumerate(values)]
    options = ["-n", namespace, "--create-namespace", "--wait", *(f"--values={file}" for file in files)]
    project.run("helm", verb, name, upstream.chart(name, version), *options)


def scale(project, namespace, name, replicas):
    project.kubectl("scale", "deployment", name, "-n", namespace, f"--replicas={replicas}")


def revision(project):
    return json.loads(project.run("helm", "status", "cilium", "-n", "kube-system", "-o", "json").stdout)["version"]


@pytest.fixture(scope="module")
def cluster(project):
    helm(project, "install", "cilium", "kube-system", versions.CILIUM, THEIRS)
    helm(project, "install", "cert-manager", "cert-manager", upstream.CERT_MANAGER, {"crds": {"enabled": True}})
    return project.init()


def left_alone(**sections):
    cilium, tls = {"version": "1.20.5", "install": False}, {"certManager": {"install": False}}
    return banc_config() | {"cilium": cilium, "tls": tls} | sections


def test_it_stops_at_releases_that_are_not_its_own(cluster):
    diagnostics = refused(cluster, banc_config())
    assert diagnostics.count("error[release-not-ours]") == 2
    assert "cilium.adopt" in diagnostics and "tls.certManager.install" in diagnostics


def test_init_leaves_both_to_their_owner(cluster):
    code, report = cluster.bordure("init", "new", "--context", "banc")
    assert (code, [each["code"] for each in report["findings"]]) == (1, ["cilium-values-missing"])
    config = yaml.safe_load((cluster.folder / "new/Pulumi.dev.yaml").read_text())["config"]
    assert config["bordure:cilium"] == {"version": "1.20.5", "install": False}
    assert config["bordure:tls"] == {"certManager": {"install": False, "namespace": "cert-manager"}}


def it_says_what_is_missing_and_goes_on_once_that_is_set(cluster):
    diagnostics = refused(cluster, left_alone(gatewayApi={"install": False}))
    assert "error[crd-missing]" in diagnostics and "error[cilium-values-missing]" in diagnostics

    listed = diagnostics.partition("add these Helm values:\n")[2].split("\n")
    block = listed[: next(index for index, line in enumerate(listed) if "error[" in line or not line.strip())]
    missing = yaml.safe_load(textwrap.dedent("\n".join(block)))
    assert missing["gatewayAPI"] == {"enabled": True, "enableAlpn": True, "hostNetwork": {"enabled": True}}
    assert "kubeProxyReplacement" not in missing
    helm(cluster, "upgrade", "cilium", "kube-system", versions.CILIUM, THEIRS, missing)
    cluster.kubectl("rollout", "status", "deployment/cilium-operator", "-n", "kube-system")

    # The operator has started without the CRDs, and the chart has left out the class.
    cluster.configure(left_alone())
    assert cluster.bordure("init", "suited", "--context", "banc")[0] == 0
    scale(cluster, "cert-manager", "cert-manager-webhook", 0)
    with cluster.meanwhile("up") as (_, log):
        eventually(lambda: "waiting: cert-manager's webhook does not answer" in log.read_text(), timeout=300)
        scale(cluster, "cert-manager", "cert-manager-webhook", 1)
    cluster.trust()
    assert cluster.curl("https://blog.banc.test/").backend == "blog"
    assert revision(cluster) == 2

    cluster.configure(left_alone(gatewayApi={"install": False}))
    cluster.up()
    assert cluster.get("crd", "gateways.gateway.networking.k8s.io")


def it_will_not_write_over_an_object_that_it_did_not_make(cluster):
    route = yaml.safe_load((cluster.folder / "apps/blog/route.yaml").read_text())
    cluster.apply([route | {"metadata": {"name": "news", "namespace": "blog"}}])
    config = left_alone()
    config["apps"]["news"] = {
        "team": "blog",
        "hosts": ["blog.banc.test"],
        "rules": [{"path": "/news", "to": "blog:9898"}],
    }
    assert "error[object-not-ours]" in refused(cluster, config)
    cluster.kubectl("delete", "httproute", "news", "-n", "blog")


def adoption_loses_no_value(cluster):
    config = banc_config() | {"cilium": {"version": "1.20.5", "adopt": True}, "tls": {"certManager": {"adopt": True}}}
    scale(cluster, "kube-system", "cilium-operator", 3)
    diagnostics = refused(cluster, config)
    scale(cluster, "kube-system", "cilium-operator", 1)
    assert "Add operator: {replicas: 3} to cilium.values" in diagnostics
    lost = "cluster.name, k8sServiceHost, k8sServicePort, operator.replicas"
    assert f"would lose or change its values: {lost}\n" in diagnostics

    agent = cluster.get("daemonset", "cilium", "kube-system")["metadata"]["uid"]
    config["cilium"]["values"] = THEIRS
    cluster.configure(config)
    cluster.up()
    assert cluster.curl("https://blog.banc.test/").backend == "blog"
    assert cluster.get("daemonset", "cilium", "kube-system")["metadata"]["uid"] == agent
    assert cluster.get("configmap", "cilium-config", "kube-system")["data"]["cluster-name"] == "old-timer"

    # From here on it is the stack's own: `adopt` can go, and a changed value is an ordinary upgrade.
    adopted = revision(cluster)
    config |= {"cilium": {"version": "1.20.5", "values": THEIRS | {"debug": {"enabled": True}}}, "tls": {}}
    cluster.configure(config)
    cluster.up()
    assert revision(cluster) == adopted + 1
    assert cluster.get("configmap", "cilium-config", "kube-system")["data"]["debug"] == "true"


@pytest.mark.long
def test_from_leaving_them_alone_to_adopting_them(cluster):
    it_says_what_is_missing_and_goes_on_once_that_is_set(cluster)
    it_will_not_write_over_an_object_that_it_did_not_make(cluster)
    adoption_loses_no_value(cluster)
