"""The shipped stack, from an empty cluster to `destroy` and back."""

import collections
import functools
import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from cryptography import x509

from bench.projects import banc_config
from bench.tools.pulumi import outdated_cli
from tests.data import CHECKOUT
from tests.project import NODE, Project, eventually

pytestmark = pytest.mark.bench

PODINFO = "https://podinfo.banc.test/"
SHELL = """a b'"; $(touch obeyed) `touch obeyed`"""


def backends(project, count, *options):
    command = ["curl", "--silent", "--cacert", "ca.pem", "--connect-to", f"::{NODE}:", "-w", "\n", *options]
    lines = project.run(*command, f"{PODINFO}?n=[1-{count}]").stdout.splitlines()
    return collections.Counter(json.loads(line)["message"] for line in lines if line)


def other_checkout(project, folder, *, with_virtualenv):
    """The project's files in another folder, for a user with another home who has activated nothing."""
    other = Project(project.bench, folder / "checkout")
    shutil.copy(project.folder / "Pulumi.banc.yaml", other.folder)
    (other.folder / ".venv").unlink()
    search = project.bench.environment()["PATH"].split(os.pathsep)
    path = os.pathsep.join(entry for entry in search if Path(entry) != Path(sys.executable).parent)
    other.env |= {"HOME": str(folder / "home"), "PATH": path, "VIRTUAL_ENV": None, "XDG_CACHE_HOME": None}
    if with_virtualenv:
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", other.folder / ".venv"], check=True)
        shutil.copytree(CHECKOUT / "bordure", other.folder / "bordure")
        shutil.copytree(CHECKOUT / "components", other.folder / "pulumi_bordure")
        (packages,) = (other.folder / ".venv").glob("lib/*/site-packages")
        # A plain path brings the dependencies, but not this checkout's editable install.
        (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return other


@pytest.fixture(scope="module")
def previews(project):
    """Of both stacks, before anything is installed."""
    no_cluster, said = {"KUBECONFIG": str(project.folder / "no-such-kubeconfig")}, {}
    for stack in ("prod", "banc"):
        project.run("pulumi", "stack", "init", stack)
        said[stack] = project.run("pulumi", "preview", "--stack", stack, "--non-interactive", env=no_cluster).stdout
    return said


@pytest.fixture(scope="module")
def first_up(project, previews):
    return project.up()


@pytest.fixture(scope="module", autouse=True)
def first_answer(project, first_up):
    project.trust()
    return project.curl(PODINFO)


def test_both_stacks_preview_with_no_cluster(previews):
    assert "CiliumLoadBalancerIPPool" in previews["prod"] and "HTTPRoute demo/podinfo" in previews["banc"]


def test_the_first_run_warns_of_nothing(first_up):
    assert [line for line in first_up.splitlines() if "warning" in line] == []


def test_each_gate_says_that_it_passed(first_up):
    ends = [line.split()[-1] for line in first_up.splitlines() if " gate/" in line and " created " in line]
    assert ends == ["passed"] * 3


def test_an_outdated_pulumi_is_refused(project):
    argv = ("up", "--yes", "--skip-preview", "--stack", "banc", "--non-interactive")
    result = project.run(outdated_cli(), *argv, check=False)
    assert result.returncode and "error[pulumi-outdated]: bordure needs Pulumi 3.277" in result.stdout


def test_up_ends_with_a_verified_answer(project, first_answer):
    answer = first_answer
    assert (answer.exit_code, answer.status, answer.http_version) == (0, 200, "2")
    outputs = project.outputs()
    assert outputs["urls"] == {"blog": ["https://blog.banc.test"], "podinfo": ["https://podinfo.banc.test"]}
    assert outputs["addresses"] == {"shared": [NODE]}


def test_things_were_made_in_order(project):
    made = [each["resource"] for each in project.written()]
    order = ["customresourcedefinitions", "daemonsets", "clusterissuers", "gateways", "httproutes"]
    assert sorted(order, key=made.index) == order


def test_all_of_an_app_waits_for_its_teams_policy_and_its_gateway(project):
    state = {each["urn"]: each for each in project.state()}

    def awaited(urn):
        direct = [*state[urn].get("dependencies", ()), *filter(None, [state[urn].get("parent")])]
        return {urn}.union(*map(awaited, direct))

    awaited = functools.cache(awaited)
    of_apps = [urn for urn in state if "AppRoutes$" in urn]
    assert {"HTTPRoute", "Service", "Deployment"} <= {state[urn]["type"].rpartition(":")[2] for urn in of_apps}
    for urn in of_apps:
        assert any("::policy/" in each for each in awaited(urn)), urn
        assert any(":Gateway::" in each for each in awaited(urn)), urn


@pytest.mark.parametrize("host", ["podinfo.banc.test", "blog.banc.test"])
def test_each_host_has_its_own_certificate(project, host):
    answer = project.curl(f"https://{host}/")
    leaf = x509.load_pem_x509_certificates(answer.certificates.encode())[0]
    names = leaf.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    assert (answer.status, names.get_values_for_type(x509.DNSName)) == (200, [host])


def test_requests_split_90_to_10(project):
    seen = backends(project, 400)
    # Four standard deviations around 40.
    assert set(seen) == {"v1", "v2"} and 16 <= seen["v2"] <= 64


def test_the_canary_header_always_reaches_v2(project):
    assert backends(project, 50, "-H", "x-canary: always") == {"v2": 50}


def test_port_80_redirects(project):
    answer = project.curl("http://podinfo.banc.test/a?b=c")
    assert (answer.status, answer.location.replace(":443", "")) == (301, "https://podinfo.banc.test/a?b=c")


def test_the_gates_rule_changes_no_ordinary_request(project):
    assert project.curl(f"{PODINFO}.well-known/bordure/demo/podinfo").status == 200


def test_the_state_holds_no_key_no_crd_and_no_path_of_this_machine(project):
    state = json.dumps([(resource.get("inputs"), resource.get("outputs")) for resource in project.state()])
    for unwanted in ("PRIVATE KEY", "openAPIV3Schema", str(project.folder), str(CHECKOUT), str(project.bench.folder)):
        assert unwanted not in state


def test_a_second_up_changes_nothing(project):
    assert project.up("--expect-no-changes").count("No traffic changes.") == 1
    assert set(project.outputs()) == {"urls", "addresses", "caCertificate", "dnsRecords"}
    project.pulumi("preview", "--refresh", "--expect-no-changes")


@pytest.mark.long
def test_another_checkout_previews_no_change_and_can_make_one(project, tmp_path):
    other = other_checkout(project, tmp_path, with_virtualenv=True)
    assert other.changes() == {}

    config = banc_config()
    v1, v2 = config["apps"]["podinfo"]["rules"][1]["to"]
    v1["weight"], v2["weight"] = 0, 100
    other.configure(config)
    assert other.changes() == {"update": {"change/team/demo", "demo/podinfo", "gate/podinfo"}}
    other.up()
    assert backends(project, 30) == {"v2": 30}
    assert str(other.folder) in (other.folder / ".bordure/steps/banc.cluster").read_text()


def destroy_waits_for_the_service_and_keeps_the_network(project, tmp_path):
    config = banc_config() | {"exposition": {"lbIpam": {"blocks": ["192.0.2.100-192.0.2.110"]}}}
    config["gateways"] = {"shared": {"address": "192.0.2.105"}}
    project.configure(config)
    project.up()
    service = ("service", "cilium-gateway-shared", "-n", "gateway")
    project.kubectl("patch", *service, "--type=merge", "-p", '{"metadata": {"finalizers": ["example.org/cloud"]}}')
    already = len(project.audit_log())

    fresh = other_checkout(project, tmp_path, with_virtualenv=False)
    with fresh.meanwhile("destroy") as (run, log):
        try:
            eventually(lambda: "service-gone/gateway/shared deleting" in log.read_text(), 120)
            with pytest.raises(subprocess.TimeoutExpired):
                run.wait(4)
            assert project.get("gateway", "shared", "gateway") is None
            assert project.get("ciliumloadbalancerippool", "bordure")
            assert project.get("deployment", "cert-manager", "cert-manager")
        finally:
            project.kubectl("patch", *service, "--type=merge", "-p", '{"metadata": {"finalizers": null}}')

    deleted = [event["objectRef"]["resource"] for event in project.audit_log()[already:] if event["verb"] == "delete"]
    last_route = max(index for index, resource in enumerate(deleted) if resource == "httproutes")
    assert last_route < deleted.index("gateways") < deleted.index("ciliumloadbalancerippools")
    assert project.state() == []
    for kept in (("daemonset", "cilium", "kube-system"), ("crd", "gateways.gateway.networking.k8s.io"), ("ns", "demo")):
        assert project.get(*kept)["metadata"]["labels"]["bordure/stack"] == "banc"


def up_takes_back_what_destroy_kept(project):
    agent = project.get("daemonset", "cilium", "kube-system")["metadata"]["uid"]
    project.configure(banc_config())
    project.up()
    assert project.curl(PODINFO).status == 200, "the root outlives destroy"
    assert project.get("daemonset", "cilium", "kube-system")["metadata"]["uid"] == agent
    # Only the earlier release rendered this key.
    assert "enable-l2-announcements" not in project.get("configmap", "cilium-config", "kube-system")["data"]
    (release,) = json.loads(project.run("helm", "list", "-n", "kube-system", "-o", "json").stdout)
    assert release["status"] == "deployed"


def cilium_goes_too_where_the_stack_says_so_and_a_context_stays_text(project):
    project.kubectl("config", "set-context", SHELL, "--cluster=banc", "--user=banc")
    config = banc_config() | {"cluster": {"context": SHELL}, "gate": {"from": "cluster"}}
    config["cilium"]["onDestroy"] = "remove"
    project.configure(config)
    assert "gate/podinfo updated" in project.up()
    project.pulumi("destroy", "--yes", "--skip-preview")
    eventually(lambda: project.get("daemonset", "cilium", "kube-system") is None)
    assert project.get("crd", "gateways.gateway.networking.k8s.io")
    assert not list(project.folder.rglob("obeyed"))


@pytest.mark.long
def test_destroy_up_and_destroy_again(project, tmp_path):
    destroy_waits_for_the_service_and_keeps_the_network(project, tmp_path)
    up_takes_back_what_destroy_kept(project)
    cilium_goes_too_where_the_stack_says_so_and_a_context_stays_text(project)
