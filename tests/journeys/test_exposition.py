"""One live stack, taken through every way of being reached."""

import json
import subprocess
import sys

import pytest

from bench.projects import minimal_config, workload
from tests.project import NODE, eventually

pytestmark = pytest.mark.bench

SHOP = "https://shop.banc.test/"
CONNECTION_REFUSED = 7
SQUATTER = f"""
import socket, sys
held = socket.create_server(("{NODE}", 443))
print("bound", flush=True)
sys.stdin.read()
"""
POOL = {"blocks": ["192.0.2.100-192.0.2.110", "192.0.2.128/30"], "interfaces": ["^eth0$"]}


@pytest.fixture(scope="module")
def config(project):
    project.write("web.yaml", workload("web", port=8080, targetPort="http") + workload("admin"))
    web = {"team": "shop", "hosts": ["shop.banc.test"], "to": "web:8080", "nodePort": True, "manifests": ["web.yaml"]}
    project.init()
    return minimal_config(teams={"shop": {"hosts": ["shop.banc.test"]}}, apps={"web": web})


def up(project, config):
    project.configure(config)
    return project.up()


def mode_none_leaves_nothing_on_80_or_443_and_serves_a_node_port(project, config):
    output = up(project, config | {"exposition": {"mode": "none"}})
    assert "the route shop/web is left out" in output
    assert [project.curl(url).exit_code for url in (SHOP, "http://shop.banc.test/")] == [CONNECTION_REFUSED] * 2
    port = project.get("service", "web-nodeport", "shop")["spec"]["ports"][0]["nodePort"]
    assert project.outputs()["urls"] == {"web": [f"http://{NODE}:{port}"]}
    assert project.curl(f"http://{NODE}:{port}/").backend == "web"

    good = (project.folder / "web.yaml").read_text()
    project.write("web.yaml", workload("web", env={"FAIL_STATUS": 500}, targetPort="http") + workload("admin"))
    project.configure(config | {"exposition": {"mode": "none"}, "gate": {"timeout": 6}})
    said = project.failing_up()
    assert "error[application-error]" in said and "Deployment shop/web was put back" in said
    eventually(lambda: project.curl(f"http://{NODE}:{port}/").backend == "web")
    (project.folder / "web.yaml").write_text(good)


def going_to_embedded_envoy_fails_while_its_port_is_taken(project, config):
    config["cilium"]["envoy"] = "embedded"
    config["apps"]["web"]["nodePort"] = 30080
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with project.bench.popen(sys.executable, "-c", SQUATTER, **pipes) as squatter:
        assert squatter.stdout.readline() == "bound\n"
        project.configure(config | {"gate": {"timeout": 20}})
        diagnostics = project.failing_up()
    assert "error[envoy-cannot-bind]" in diagnostics and f"{NODE}:443" in diagnostics
    assert "https://shop.banc.test" not in str(project.outputs())
    output = up(project, config | {"exposition": {"mode": "hostport"}})
    assert "deprecated alias" in output
    project.trust()
    assert project.curl(SHOP).backend == "web"
    assert project.get("daemonset", "cilium-envoy", "kube-system") is None
    assert project.outputs()["urls"] == {"web": ["https://shop.banc.test", f"http://{NODE}:30080"]}


def a_pool_serves_each_gateway_on_its_pinned_address(project, config):
    config["exposition"] = {"lbIpam": POOL}
    config["gateways"] = {
        "shared": {"address": "192.0.2.105"},
        "internal": {"address": "192.0.2.129", "http": "closed", "service": {"sourceRanges": ["192.0.2.0/24"]}},
    }
    config["teams"]["shop"] = {
        "gateways": ["shared"],
        "hosts": [
            "*.banc.test",
            {"name": "shop.banc.test", "gateways": ["shared", "internal"]},
            {"name": "admin.banc.test", "gateways": ["internal"]},
        ],
    }
    config["apps"]["admin"] = {"team": "shop", "hosts": ["admin.banc.test"], "to": "admin:8080"}
    up(project, config)
    assert project.outputs()["addresses"] == {"shared": ["192.0.2.105"], "internal": ["192.0.2.129"]}
    assert [project.curl(SHOP, address=a).backend for a in ("192.0.2.105", "192.0.2.129")] == ["web", "web"]
    assert project.curl(SHOP).exit_code == CONNECTION_REFUSED
    assert project.get("gatewayclass", "cilium")
    annotations = project.get("gateway", "shared", "gateway")["metadata"]["annotations"]
    assert annotations["external-dns.alpha.kubernetes.io/target"] == "192.0.2.105"


def an_internal_host_does_not_answer_on_the_public_address(project):
    assert project.curl("https://admin.banc.test/", address="192.0.2.129").backend == "admin"
    assert project.curl("https://admin.banc.test/", address="192.0.2.105").status == 404
    assert project.curl(SHOP, "-H", "Host: admin.banc.test", address="192.0.2.105").status == 404


def a_class_of_its_own_reaches_the_service(project):
    service = project.get("service", "cilium-gateway-internal", "gateway")["spec"]
    assert service["loadBalancerSourceRanges"] == ["192.0.2.0/24"]
    assert [port["port"] for port in service["ports"]] == [443]


def the_pool_gives_nothing_to_a_teams_service(project):
    metadata = {"name": "grab", "namespace": "shop", "labels": {"gateway.networking.k8s.io/gateway-name": "shared"}}
    spec = {"type": "LoadBalancer", "ports": [{"port": 80}]}
    project.apply([{"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}])
    conditions = eventually(lambda: project.get("service", "grab", "shop")["status"].get("conditions"))
    assert [(c["type"], c["status"]) for c in conditions] == [("cilium.io/IPAMRequestSatisfied", "False")]


def a_clouds_load_balancer_with_a_hostname_and_a_node_port_gateway(project, config):
    marks = {"labels": {"tier": "edge"}, "annotations": {"example.org/load-balancer-type": "network"}}
    config["exposition"] = {"via": "loadBalancer"}
    config["gateways"] = {
        # While the old pool is still there, LB-IPAM would clear the status of a Service with no class.
        "cloud": {
            "service": marks | {"loadBalancerClass": "example.org/cloud"},
            "http": "serve",
            "ports": {"http": 8080, "https": 8443},
        },
        "bare": {"service": {"type": "NodePort"}},
    }
    config["teams"]["shop"] = {"gateways": ["cloud", "bare"], "hosts": ["shop.banc.test"]}
    del config["apps"]["admin"]
    project.configure(config)
    with project.meanwhile("up") as (run, log):
        service = eventually(
            lambda: run.poll() is not None or project.get("svc", "cilium-gateway-cloud", "gateway"), 300
        )
        assert run.poll() is None, log.read_text()
        status = json.dumps({"status": {"loadBalancer": {"ingress": [{"hostname": "lb.banc.test"}]}}})
        patch = ("patch", "service", "cilium-gateway-cloud", "-n", "gateway", "--subresource=status", "--type=merge")
        project.kubectl(*patch, "-p", status)

    assert all(marks[key].items() <= service["metadata"][key].items() for key in marks)
    assert project.outputs()["addresses"] == {"cloud": ["lb.banc.test"], "bare": [NODE]}
    for url in ("https://shop.banc.test:8443/", "http://shop.banc.test:8080/"):
        assert project.curl(url, address="lb.banc.test").backend == "web"
    ports = {
        port["port"]: port["nodePort"] for port in project.get("svc", "cilium-gateway-bare", "gateway")["spec"]["ports"]
    }
    assert project.curl(f"https://shop.banc.test:{ports[443]}/").backend == "web"


@pytest.mark.long
def test_every_exposition_in_turn(project, config):
    mode_none_leaves_nothing_on_80_or_443_and_serves_a_node_port(project, config)
    going_to_embedded_envoy_fails_while_its_port_is_taken(project, config)
    a_pool_serves_each_gateway_on_its_pinned_address(project, config)
    an_internal_host_does_not_answer_on_the_public_address(project)
    a_class_of_its_own_reaches_the_service(project)
    the_pool_gives_nothing_to_a_teams_service(project)
    a_clouds_load_balancer_with_a_hostname_and_a_node_port_gateway(project, config)
