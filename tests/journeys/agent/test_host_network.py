"""The shipped stack on two nodes with Cilium's real agent, and what `up` and `doctor` say when one node fails."""

import contextlib
import json

import pytest

from bench import BenchError
from bench.addresses import NODES
from bench.projects import banc_config
from tests.checks import assert_banc_works, errors
from tests.manifests import make
from tests.project import eventually

from .nodes import FIRST, SECOND, crashed, diagnosis, move, pods, slow_compiler

pytestmark = pytest.mark.agent

BLOG = "https://blog.banc.test/"
CONNECTION_REFUSED = 7
CAPABILITIES = "/spec/template/spec/containers/0/securityContext/capabilities/add"


@pytest.fixture(scope="module")
def first_answers(project):
    """What each node answered as soon as the first `up` had ended. Its agents were ready before their datapath."""
    with contextlib.ExitStack() as slow:
        slow.enter_context(slow_compiler(project))
        with project.init().meanwhile("up") as (run, log):
            eventually(lambda: run.poll() is not None or "its eBPF programs" in log.read_text(), 300)
            assert "is still loading its eBPF programs" in log.read_text()
            assert "cilium-ready created" not in log.read_text()
            slow.close()
    project.trust()
    return [project.curl(BLOG, address=address) for address in NODES.values()]


@pytest.fixture
def edge(project, first_answers):
    return project


def failing_change(project, weight):
    """The diagnostics of an `up` that changes one weight."""
    config = banc_config() | {"gate": {"timeout": 5}}
    config["apps"]["podinfo"]["rules"][1]["to"][0]["weight"] = weight
    project.configure(config)
    return " ".join(project.failing_up().split())


def test_up_from_nothing_ends_with_a_verified_answer_on_both_nodes(edge, first_answers):
    assert [(each.exit_code, each.status, each.http_version) for each in first_answers] == [(0, 200, "2")] * 2
    assert edge.outputs()["addresses"] == {"shared": list(NODES.values())}
    for address in NODES.values():
        assert_banc_works(edge, address)


@pytest.mark.parametrize("node", NODES)
def test_both_nodes_reach_a_backend_on_either(edge, node):
    pod = move(edge, "blog/blog", node)
    assert edge.get("ciliumendpoint", pod["metadata"]["name"], "blog"), "cilium-cni has wired it"
    for address in NODES.values():
        answer = edge.curl(BLOG, address=address)
        assert (answer.status, answer.http_version, answer.echo["hostname"]) == (200, "2", pod["metadata"]["name"])


def test_the_nodes_are_real(edge):
    """A command runs in a pod, which finds a Service by the cluster's DNS. Envoy gives its counters."""
    inside = ("exec", "-n", "blog", "deployment/blog", "--", "wget", "-qO-", "podinfo-v2.demo:9898")
    assert json.loads(edge.kubectl(*inside).stdout)["hostname"].startswith("podinfo-v2")
    for address in NODES.values():
        assert "envoy_cluster_upstream_rq_total" in edge.curl("http://any:9964/metrics", address=address).body


def test_an_operator_stands_by_on_each_node(edge):
    operators = pods(edge, "kube-system", "name=cilium-operator")
    assert sorted(pod["spec"]["nodeName"] for pod in operators) == list(NODES)


def test_an_external_name_has_no_endpoints(edge):
    ports = [{"port": 9898}]
    alias = make(
        "v1", "Service", "blog/alias", spec={"type": "ExternalName", "externalName": "localhost", "ports": ports}
    )
    parent = {"name": "shared", "namespace": "gateway", "sectionName": "blog.banc.test"}
    rule = {"matches": [{"path": {"value": "/alias"}}], "backendRefs": [{"name": "alias", "port": 9898}]}
    spec = {"parentRefs": [parent], "hostnames": ["blog.banc.test"], "rules": [rule]}
    edge.apply([alias, make("gateway.networking.k8s.io/v1", "HTTPRoute", "blog/alias", spec=spec)])
    try:
        eventually(lambda: edge.curl(f"{BLOG}alias").body == "no healthy upstream")
        assert "backend-external-name" in diagnosis(edge, f"{BLOG}alias")[1]
    finally:
        edge.kubectl("delete", "httproute,service", "alias", "-n", "blog")


def test_cert_managers_webhook_answers_from_its_pods_network(edge):
    nameless = make("cert-manager.io/v1", "Certificate", "blog/a", spec={"secretName": "a", "issuerRef": {"name": "a"}})
    with pytest.raises(BenchError, match=r"webhook.cert-manager.io.* denied"):
        edge.apply([nameless])


@pytest.mark.long
def test_with_envoy_dead_on_one_node_the_gate_fails_and_names_it(edge):
    with crashed(edge, "cilium-envoy", SECOND):
        said = failing_change(edge, 80)
        status, found = diagnosis(edge, BLOG)
    assert errors(said) == {"envoy-not-ready", "nothing-listening", "change-failed"}
    assert f"cilium-envoy is not ready on the node {SECOND} (container cilium-envoy: CrashLoopBackOff" in said
    blamed = said[said.index("error[") :]  # Before that, it may have waited a moment for the healthy node too.
    assert f"{NODES[SECOND]}:443" in blamed and f"{NODES[FIRST]}:443" not in blamed, said
    assert (status, list(found)) == (1, ["envoy-not-ready", "nothing-listening"])
    eventually(lambda: diagnosis(edge, BLOG) == (0, {}))


@pytest.mark.long
def test_an_agent_that_is_down_is_named_and_no_change_passes_without_it(edge):
    with crashed(edge, "cilium-agent", SECOND):
        status, found = diagnosis(edge, BLOG)
        said = failing_change(edge, 70)
    assert (status, list(found)) == (0, ["agent-not-ready"]), "its Envoy goes on serving"
    assert f"on the node {SECOND} " in found["agent-not-ready"]["message"]
    assert errors(said) == {"agent-not-ready", "stale-configuration", "change-failed"}
    assert f"kube-system/cilium is not ready on the node {SECOND} " in said


@pytest.mark.long
def test_without_the_bind_capability_up_fails_and_names_it(edge):
    def give_envoy(*capabilities):
        patch = json.dumps([{"op": "replace", "path": CAPABILITIES, "value": capabilities}])
        edge.kubectl("patch", "daemonset/cilium-envoy", "-n", "kube-system", "--type=json", "-p", patch)

    give_envoy("NET_ADMIN", "SYS_ADMIN")
    try:
        logs = ("logs", "-n", "kube-system", "-l", "k8s-app=cilium-envoy", "--tail=-1")
        eventually(lambda: "Permission denied" in edge.kubectl(*logs, check=False).stdout)
        said = failing_change(edge, 60)
    finally:
        give_envoy("NET_ADMIN", "SYS_ADMIN", "NET_BIND_SERVICE")
    assert "envoy-cannot-bind" in errors(said) and "it lacks NET_BIND_SERVICE" in said


@pytest.mark.long
def test_with_a_node_selector_only_that_node_listens(edge):
    edge.kubectl("label", "node", SECOND, "edge=true")
    edge.configure(banc_config() | {"exposition": {"nodeSelector": {"edge": "true"}}})
    edge.up()
    assert edge.outputs()["addresses"] == {"shared": [NODES[SECOND]]}
    assert_banc_works(edge, NODES[SECOND])
    for url in (BLOG, "http://blog.banc.test/"):
        eventually(lambda url=url: edge.curl(url, address=NODES[FIRST]).exit_code == CONNECTION_REFUSED)
