"""The gate fails, names the cause, holds back what depends on it, and passes after the repair."""

import json
import re

import pytest

from bench import pki
from bench.projects import minimal_config, workload
from tests.checks import errors
from tests.project import PROGRAM, eventually

pytestmark = pytest.mark.bench

WITNESS = """
import os
import pulumi
from pulumi_command import local

name = os.environ["WITNESS"]
local.Command(f"{name}-after", create=f"touch {name}.after", opts=pulumi.ResourceOptions(depends_on=[edge.apps["web"]]))
local.Command(f"{name}-url", create=f"touch {name}.url", environment={"URL": edge.apps["web"].url})
"""
IMPATIENT = {"gate": {"timeout": 10}}
WORKLOADS = workload("web") + workload("next") + workload("third")


def plain():
    return minimal_config(
        teams={"shop": {"hosts": ["shop.banc.test"]}},
        apps={"web": {"team": "shop", "hosts": ["shop.banc.test"], "to": "web:8080", "manifests": ["web.yaml"]}},
    )


@pytest.fixture(scope="module", autouse=True)
def serving(project):
    (project.folder / "__main__.py").write_text(PROGRAM + WITNESS)
    project.write("web.yaml", WORKLOADS)
    project.env["WITNESS"] = "first"
    project.deploy(plain())


@pytest.fixture
def config(project):
    """Each test changes the route in a way of its own, so that its gate runs whatever came before."""
    project.write("web.yaml", WORKLOADS)
    return plain()


def witnesses(project):
    return sorted(path.suffix for path in project.folder.glob(f"{project.env['WITNESS']}.*"))


def fails(project, config, witness):
    project.env["WITNESS"] = witness
    project.configure(IMPATIENT | config)
    diagnostics = project.failing_up()
    assert witnesses(project) == []
    return diagnostics


def passes(project, config):
    project.configure(config)
    project.up()
    assert witnesses(project) == [".after", ".url"]


def test_no_ready_backend(project, config):
    project.write("web.yaml", WORKLOADS + workload("sick", ready=False)[1:])
    split = [{"service": "web", "port": 8080, "weight": 99}, {"service": "sick", "port": 8080, "weight": 1}]
    config["apps"]["web"]["to"] = split
    diagnostics = fails(project, config, "backend")
    assert "error[no-ready-backend]" in diagnostics and "shop/sick" in diagnostics
    (command,) = re.findall(r"To run this gate again: (.*)", diagnostics)
    again = project.run("sh", "-c", f"{command} --timeout 3", check=False)
    assert (again.returncode, errors(again.stderr)) == (1, errors(diagnostics))

    project.write("web.yaml", WORKLOADS + workload("sick"))
    passes(project, config)
    assert project.run("sh", "-c", command).stdout.endswith("passed\n")


def test_envoy_held_on_its_old_configuration(project, config):
    project.kubectl("annotate", "nodes", "--all", "bench/hold-envoy=true")
    config["apps"]["web"]["to"] = "next:8080"
    diagnostics = fails(project, config, "held")
    assert "error[stale-configuration]" in diagnostics
    assert project.curl("https://shop.banc.test/").backend in ("web", "sick"), "the old route still answers"
    project.kubectl("annotate", "nodes", "--all", "bench/hold-envoy-")
    passes(project, config)
    assert project.curl("https://shop.banc.test/").backend == "next"


@pytest.mark.long
def test_a_wrong_certificate(project, config):
    def bring(identity):
        certificate, key = identity.save(project.folder / "brought")
        create = ("create", "secret", "tls", "bought", "-n", "gateway", "--cert", certificate, "--key", key)
        project.kubectl("apply", "-f", "-", input=project.kubectl(*create, "--dry-run=client", "-o", "yaml").stdout)

    vendor = pki.issue("vendor")
    (project.folder / "vendor.pem").write_bytes(vendor.certificate + vendor.key)
    bought = {"names": ["shop.banc.test"], "secret": "bought", "caBundle": "vendor.pem"}
    config["tls"] = {"issuers": {"bordure-ca": {"privateCa": {}}}, "certificates": {"bought": bought}}
    bring(pki.issue("other", by=vendor, hosts=["other.banc.test"]))
    diagnostics = fails(project, config, "certificate")
    assert "error[wrong-certificate]" in diagnostics and "shop.banc.test" in diagnostics
    bring(pki.issue("shop", by=vendor, hosts=["shop.banc.test"]))
    passes(project, config)
    assert "PRIVATE KEY" not in json.dumps(project.state()), "the bundle's file held one"
    project.trust(vendor.certificate.decode())
    assert project.curl("https://shop.banc.test/").status == 200
    project.deploy(plain())


@pytest.mark.long
def test_a_rejected_route_fails_at_once(project, config):
    """The listener is changed behind the stack's back, since `check` would have stopped any other cause."""
    admitted = "/spec/listeners/1/allowedRoutes/namespaces/selector/matchExpressions/0/values"

    def admit(namespace):
        patch = json.dumps([{"op": "replace", "path": admitted, "value": [namespace]}])
        project.kubectl("patch", "gateway", "shared", "-n", "gateway", "--type=json", "-p", patch)

    admit("nobody")
    config["apps"]["web"]["to"] = [{"service": "web", "port": 8080, "weight": 7}]
    diagnostics = fails(project, config | {"gate": {"timeout": 3600}}, "rejected")
    assert "error[route-rejected]" in diagnostics and "NotAllowedByListeners" in diagnostics
    admit("shop")
    passes(project, config)


def test_a_pending_certificate_holds_up_only_its_own_team(project, config):
    stuck = config | {
        "tls": {
            "issuers": {"bordure-ca": {"privateCa": {}}, "absent": {"existing": {"name": "absent"}}},
            "defaultIssuer": "bordure-ca",
        },
        "teams": config["teams"] | {"late": {"hosts": [{"name": "late.banc.test", "issuer": "absent"}]}},
        "gate": {"timeout": 15},
    }
    stuck["apps"]["web"]["to"] = "third:8080"
    project.env["WITNESS"] = "pending"
    project.configure(stuck)
    diagnostics = project.failing_up()
    assert "error[certificate-not-ready]" in diagnostics and "absent" in diagnostics
    assert witnesses(project) == [".after", ".url"]


@pytest.mark.long
def test_it_passes_from_a_pod_while_programmed_is_false(project, config):
    def programmed():
        conditions = project.get("gateway", "shared", "gateway")["status"]["conditions"]
        return next(condition for condition in conditions if condition["type"] == "Programmed")

    project.deploy(config)
    project.kubectl("scale", "deployment", "cilium-operator", "-n", "kube-system", "--replicas=0")
    eventually(lambda: not project.kubectl("get", "pods", "-n", "kube-system", "-l", "name=cilium-operator").stdout)
    status = {"status": {"conditions": [programmed() | {"status": "False", "reason": "AddressNotAssigned"}]}}
    patch = ("patch", "gateway", "shared", "-n", "gateway", "--subresource=status", "--type=merge")
    project.kubectl(*patch, "-p", json.dumps(status))

    project.env["WITNESS"] = "programmed"
    passes(project, config | {"gate": {"from": "cluster"}})
    assert programmed()["status"] == "False"
    pods = [event for event in project.audit_log() if event["objectRef"].get("namespace") == "bordure"]
    assert sum(event["verb"] == "create" and event["objectRef"]["resource"] == "pods" for event in pods) >= 2
    eventually(lambda: not project.kubectl("get", "pods", "-n", "bordure").stdout)
    project.kubectl("scale", "deployment", "cilium-operator", "-n", "kube-system", "--replicas=1")


def test_secure_config_works_and_stays_secret(project, config):
    config["apps"]["web"] |= {"to": None, "rules": [{"headers": {"x-key": "plain"}, "to": "third:8080"}]}
    project.configure(config)
    project.pulumi("config", "set", "--secret", "--path", "bordure:apps.web.rules[0].headers.x-key", "open-sesame")
    said = project.up("--diff")
    assert project.curl("https://shop.banc.test/", "-H", "x-key: open-sesame").backend == "third"
    assert "open-sesame" not in said + json.dumps(project.state())
    assert project.bordure("verify", "--stack", "banc")[0] == 0
    project.deploy(plain())
