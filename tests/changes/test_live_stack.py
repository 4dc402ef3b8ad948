"""Changes to a stack that serves: those that lose no request, those that `up` refuses, and those that it announces.

The tests build on each other.
"""

import json
import re

import pytest

from bench.projects import banc_config, minimal_config, workload

from ..project import NODE, Project, eventually
from .checks import assert_banc_works, errors, refused
from .traffic import no_request_lost

pytestmark = pytest.mark.bench

PODINFO, BLOG = "podinfo.banc.test", "blog.banc.test"
ADDRESS = "192.0.2.100"


@pytest.fixture(scope="module")
def config(project):
    """What the live stack has. A test that changes the stack changes this."""
    config = banc_config()
    del config["expect"]
    project.init(config).up()
    project.trust()
    return config


def deploy(project, config):
    project.configure(config)
    output = project.up()
    assert "traffic-interrupted" not in output


def test_changing_weights_and_backends(project, config):
    with no_request_lost(project, PODINFO, BLOG) as traffic:
        config["apps"]["podinfo"]["rules"] = [
            {"to": [{"service": f"podinfo-v{v}", "port": 9898, "weight": weight} for v, weight in ((1, 0), (2, 100))]}
        ]
        deploy(project, config)
        after = len(traffic.requests)
        traffic.flows(4)
        pods = {each["pod"][:10] for each in traffic.requests[after:] if each["host"] == PODINFO}
        assert pods == {"podinfo-v2"}

        config["apps"]["podinfo"]["rules"] = [{"to": "podinfo-v1:9898"}]
        config["apps"]["podinfo"]["manifests"] = ["apps/podinfo/v1.yaml"]
        deploy(project, config)
    assert project.get("service", "podinfo-v2", "demo") is None


def test_adding_a_host_and_a_team(project, config):
    config["teams"]["demo"]["hosts"].append("more.banc.test")
    config["apps"]["podinfo"]["hosts"].append("more.banc.test")
    config["teams"]["shop"] = {"hosts": ["shop.banc.test"]}
    manifests = [project.write("shop.yaml", workload("web"))]
    config["apps"]["web"] = {"team": "shop", "hosts": ["shop.banc.test"], "to": "web:8080", "manifests": manifests}
    with no_request_lost(project, PODINFO, BLOG):
        deploy(project, config)
    assert project.curl("https://more.banc.test/").status == 200
    assert project.curl("https://shop.banc.test/").backend == "web"


def test_removing_a_host_and_a_team(project, config):
    config["teams"]["demo"]["hosts"] = [PODINFO]
    config["apps"]["podinfo"]["hosts"] = [PODINFO]
    del config["teams"]["shop"], config["apps"]["web"]
    with no_request_lost(project, PODINFO, BLOG):
        deploy(project, config)
        for host in ("more.banc.test", "shop.banc.test"):
            eventually(lambda host=host: project.curl(f"https://{host}/").status == 0)


def test_renaming_apps(project, config):
    """One has a route that bears its name, and the other a route from a file."""
    config["apps"] = {"info": config["apps"]["podinfo"], "journal": config["apps"]["blog"]}
    pod = project.curl(f"https://{BLOG}/").echo["hostname"]
    with no_request_lost(project, PODINFO, BLOG):
        deploy(project, config)
        old_marker = (f"https://{PODINFO}/.well-known/bordure/demo/podinfo", "-H", "x-bordure-gate: revision")
        eventually(lambda: project.curl(*old_marker).status == 200)
    assert project.get("httproute", "podinfo", "demo") is None
    assert project.get("httproute", "info", "demo")
    assert project.curl(f"https://{BLOG}/").echo["hostname"] == pod


def test_renewing_a_certificate(project, config):
    def serial():
        return re.search(r"Serial Number:(.*)", project.curl(f"https://{BLOG}/").certificates)[1]

    before = serial()
    # What `cmctl renew` writes.
    issuing = {"type": "Issuing", "status": "True", "reason": "ManuallyTriggered", "message": "renew"}
    patch = json.dumps([{"op": "add", "path": "/status/conditions/-", "value": issuing}])
    with no_request_lost(project, PODINFO, BLOG):
        project.kubectl("patch", "certificate", BLOG, "-n=gateway", "--subresource=status", "--type=json", "-p", patch)
        eventually(lambda: serial() != before, timeout=120)


def test_the_traffic_notices_a_loss(project, config):
    def set_port(port):
        patch = json.dumps([{"op": "replace", "path": "/spec/rules/0/backendRefs/0/port", "value": port}])
        project.kubectl("patch", "httproute", "blog", "-n", "blog", "--type=json", "-p", patch)

    with pytest.raises(AssertionError, match=r"lost \d+ of"), no_request_lost(project, BLOG) as traffic:
        set_port(1)
        eventually(lambda: traffic.requests[-1]["status"] != 200)
        set_port(9898)
    eventually(lambda: project.curl(f"https://{BLOG}/").status == 200)


def test_the_cilium_release_cannot_be_renamed(project, config):
    said = refused(project, config | {"cilium": config["cilium"] | {"releaseName": "network"}})
    assert errors(said) == {"release-moved"}
    assert "cilium.releaseName to cilium" in said


def test_going_back_to_1_19_with_other_ports(project, config):
    gateways = {"shared": {"ports": {"https": 8443}}}
    said = refused(project, config | {"cilium": {"version": "1.19.11"}, "gateways": gateways})
    assert errors(said) == {"crd-downgrade", "ports-changed"}
    assert "from 80 and 443 to 80 and 8443" in said


def test_a_gateway_cannot_take_the_ports_of_the_one_that_it_replaces(project, config):
    apps = {"info": config["apps"]["info"]}
    said = refused(project, config | {"gateways": {"public": {}}, "apps": apps})
    assert errors(said) == {"port-taken"}
    assert "kubectl delete gateway shared -n gateway" in said


def pooled(blocks, address=ADDRESS):
    """With the shipped apps, which `assert_banc_works` knows."""
    return banc_config() | {"exposition": {"lbIpam": {"blocks": blocks}}, "gateways": {"shared": {"address": address}}}


def test_from_host_network_to_a_pool(project, config):
    project.configure(pooled([f"{ADDRESS}-192.0.2.110"]))
    announced = f"goes from hostNetwork to loadBalancer: its hosts stop answering at {NODE}"
    assert announced in project.pulumi("preview", env={"KUBECONFIG": "/dev/null"}).stdout
    assert announced in project.up()
    assert project.outputs()["addresses"] == {"shared": [ADDRESS]}
    assert_banc_works(project, ADDRESS)
    eventually(lambda: project.curl(f"https://{BLOG}/").status == 0)


def test_the_pool_cannot_shrink_or_go_under_a_live_address(project, config):
    said = refused(project, pooled(["192.0.2.105-192.0.2.110"], "192.0.2.105"))
    assert errors(said) == {"address-in-use"}
    assert f"shrinking the pool would take {ADDRESS}" in said
    said = refused(project, banc_config() | {"exposition": {"via": "loadBalancer"}})
    assert f"deleting the pool would take {ADDRESS}" in said


def test_the_way_forward_moves_the_address_and_then_shrinks_the_pool(project, config):
    project.configure(pooled([f"{ADDRESS}-192.0.2.110"], "192.0.2.105"))
    assert f"moves to 192.0.2.105, and stops answering at {ADDRESS}" in project.up()
    deploy(project, pooled(["192.0.2.105-192.0.2.110"], "192.0.2.105"))
    assert_banc_works(project, "192.0.2.105")


def test_back_to_host_network_without_the_pool(project, config):
    project.configure(banc_config())
    assert "goes from loadBalancer to hostNetwork: its hosts stop answering at 192.0.2.105" in project.up()
    assert_banc_works(project)
    assert project.get("ciliumloadbalancerippool", "bordure") is None
    assert project.changes() == {}


def test_a_minor_version_cannot_be_skipped(project, tmp_path):
    """The bench has no such releases, so the agent's image stands for them. Nothing may come after this test."""

    def run_as(version):
        image = f"cilium-agent=quay.io/cilium/cilium:v{version}"
        project.kubectl("set", "image", "-n", "kube-system", "daemonset/cilium", image)

    run_as("1.22.0")
    said = refused(project, banc_config())
    assert errors(said) == {"cilium-minor-skipped"}
    assert "Bring it to the newest 1.21 with Helm first" in said

    run_as("1.18.9")
    adopting = minimal_config(cilium={"version": "1.20.5", "adopt": True})
    said = refused(Project(project.bench, tmp_path, "heir").init(adopting), adopting)
    assert "runs Cilium 1.18.9, and going to 1.20.5 would skip 1.19" in said
    assert "Run `pulumi up` with the newest 1.19 first" in said
