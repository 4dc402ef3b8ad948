"""The manual's kubeconfig for a pod. The bench has no cluster DNS and mounts no token, so the test fills those in."""

import base64

import pytest
import yaml

from bench.projects import minimal_config, workload
from tests.data import CHECKOUT

pytestmark = pytest.mark.bench

ACCOUNT = "system:serviceaccount:default:pulumi"


@pytest.mark.long
def test_a_stack_runs_as_the_pods_service_account(project, tmp_path, monkeypatch):
    project.kubectl("create", "serviceaccount", "pulumi")
    project.kubectl("create", "clusterrolebinding", "pulumi", "--clusterrole=cluster-admin", f"--user={ACCOUNT}")
    (tmp_path / "token").write_text(project.kubectl("create", "token", "pulumi").stdout)
    cluster = yaml.safe_load(project.kubectl("config", "view", "--minify", "--flatten").stdout)["clusters"][0][
        "cluster"
    ]
    (tmp_path / "ca.crt").write_bytes(base64.b64decode(cluster["certificate-authority-data"]))
    text = (CHECKOUT / "examples/in-pod/kubeconfig.yaml").read_text().replace("name: prod", "name: banc")
    text = text.replace("/var/run/secrets/kubernetes.io/serviceaccount", str(tmp_path))
    (tmp_path / "kubeconfig").write_text(text.replace("https://kubernetes.default.svc", cluster["server"]))
    since = len(project.audit_log())

    monkeypatch.setitem(project.env, "KUBECONFIG", str(tmp_path / "kubeconfig"))
    app = {"team": "shop", "hosts": ["pod.banc.test"], "to": "web:8080", "manifests": ["web.yaml"]}
    project.write("web.yaml", workload("web"))
    project.deploy(minimal_config(teams={"shop": {"hosts": ["pod.banc.test"]}}, apps={"in-pod": app}))
    assert project.curl("https://pod.banc.test/").backend == "web"
    writes = (event for event in project.audit_log()[since:] if "subresource" not in event["objectRef"])
    assert {event["user"]["username"] for event in writes if event["objectRef"].get("name") == "in-pod"} == {ACCOUNT}
    assert project.bordure("verify", "--stack", "banc")[0] == 0

    monkeypatch.undo()
    project.kubectl("delete", "clusterrolebinding", "pulumi")
