"""Nodes that die, return and join, and what else only a real kubelet shows. Users send requests all the while."""

import json
import signal
import subprocess

import pytest

from bench.addresses import ALL_NODES, NODES
from bench.projects import banc_config, workload
from tests.checks import assert_banc_works, errors, warnings
from tests.project import eventually
from tests.traffic import no_request_lost

from .nodes import FIRST, SECOND, diagnosis, move, on, pods, slow_compiler

pytestmark = [pytest.mark.agent, pytest.mark.long]

BLOG, PODINFO = "blog.banc.test", "podinfo.banc.test"
THIRD = "banc-3"
PROBES = "app.kubernetes.io/name=bordure-probe"


@pytest.fixture(scope="module")
def edge(project):
    project.init().up()
    project.trust()
    return project


def weighted(weight, **sections):
    config = banc_config() | sections
    config["apps"]["podinfo"]["rules"][1]["to"][0]["weight"] = weight
    return config


def deploy(edge, config):
    edge.configure(config)
    return edge.up()


def is_ready(edge, node):
    conditions = edge.get("node", node)["status"]["conditions"]
    return any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)


def doctor(edge):
    return edge.run("bordure", "doctor", "--stack", edge.stack, check=False).stdout


def test_a_stuck_pod_gets_its_cause_from_its_events(edge):
    deployment, service = workload("stuck")
    pod = deployment["spec"]["template"]["spec"]
    pod["volumes"] = [{"name": "settings", "configMap": {"name": "forgotten"}}]
    pod["containers"][0]["volumeMounts"] = [{"name": "settings", "mountPath": "/settings"}]
    config = banc_config() | {"gate": {"timeout": 10}}
    config["apps"]["podinfo"]["manifests"].append(edge.write("stuck.yaml", [deployment, service]))
    edge.configure(config)
    said = " ".join(edge.failing_up().split())
    assert "ContainerCreating, FailedMount: " in said and 'configmap "forgotten" not found' in said
    deploy(edge, banc_config())


def test_dead_cluster_dns_is_named_while_the_hosts_answer(edge):
    acme = edge.bench.start_acme()
    (edge.folder / "pebble-tls.pem").write_text(acme.tls_ca)
    (edge.folder / "pebble-root.pem").write_text(acme.root)
    pebble = {"email": "ops@example.org", "server": acme.directory_url, "serverCaBundle": "pebble-tls.pem"}
    config = banc_config() | {"gate": {"timeout": 60}}
    config["tls"] = {"issuers": {"ca": {"privateCa": {}}, "pebble": {"acme": pebble, "caBundle": "pebble-root.pem"}}}
    config["tls"]["defaultIssuer"] = "ca"
    config["teams"]["blog"]["hosts"].append({"name": "public.banc.test", "issuer": "pebble"})

    scale = ("scale", "-n", "kube-system", "deployment/coredns")
    edge.kubectl(*scale, "--replicas=0")
    try:
        status, found = eventually(lambda: (seen := diagnosis(edge, BLOG))[1] and seen)
        assert (status, list(found)) == (1, ["cluster-dns-down"])
        assert f"https://{BLOG}/ on Gateway gateway/shared: answers" in doctor(edge)
        edge.configure(config)
        assert "cluster-dns-down" in warnings(edge.up()), "the bench's cert-manager asks Pebble's name server"
    finally:
        edge.kubectl(*scale, "--replicas=2")
    assert acme.orders() == 1, "a real pod has solved the challenge"
    eventually(lambda: diagnosis(edge, BLOG) == (0, {}))
    deploy(edge, banc_config())


def test_the_probe_pod_of_a_killed_run_goes_by_itself(edge):
    deploy(edge, banc_config() | {"gate": {"from": "cluster"}})
    eventually(lambda: "bordure-probe" not in edge.kubectl("get", "jobs,pods", "-A").stdout)
    with edge.bench.popen("bordure", "doctor", "--stack", edge.stack, cwd=edge.folder, stdout=subprocess.PIPE) as run:
        eventually(lambda: edge.kubectl("get", "pods", "-A", "-l", PROBES).stdout)
        run.send_signal(signal.SIGKILL)
    assert edge.kubectl("get", "pods", "-A", "-l", PROBES).stdout
    eventually(lambda: "bordure-probe" not in edge.kubectl("get", "jobs,pods", "-A").stdout, 120)
    deploy(edge, banc_config())


def test_a_changed_setting_restarts_one_agent_at_a_time(edge):
    config = banc_config()
    config["cilium"]["values"] = {"extraConfig": {"monitor-aggregation-interval": "7s"}}
    edge.configure(config)
    fewest = len(NODES)
    with no_request_lost(edge, NODES.values(), BLOG), edge.meanwhile("up") as (run, _):
        while run.poll() is None:
            fewest = min(fewest, edge.get("daemonset", "cilium", "kube-system")["status"]["numberReady"])
    assert fewest == 1
    deploy(edge, banc_config())


def test_a_node_that_dies_and_returns(edge):
    """It has the operator that leads, and the only pod of one backend."""
    for deployment in ("blog/blog", "demo/podinfo-v1"):
        move(edge, deployment, FIRST)
    move(edge, "demo/podinfo-v2", SECOND)
    on(edge, FIRST, "mkdir -p /run/crash && touch /run/crash/cilium-operator && killall cilium-operator-generic")
    lease = ("get", "lease/cilium-operator-resource-lock", "-n", "kube-system", "-o=jsonpath={.spec.holderIdentity}")
    eventually(lambda: edge.kubectl(*lease).stdout.startswith(f"{SECOND}-"))
    on(edge, FIRST, "rm /run/crash/cilium-operator")

    dying = edge.bench.kubeadm.node(SECOND)
    with no_request_lost(edge, [NODES[FIRST]], BLOG):
        dying.power_off()
        eventually(lambda: not is_ready(edge, SECOND), 120)
        eventually(lambda: f"https://{PODINFO}/ on Gateway gateway/shared: BROKEN at endpoints" in doctor(edge))
        said = doctor(edge)
        assert f"https://{BLOG}/ on Gateway gateway/shared: answers" in said
        assert "no pod of the Service demo/podinfo-v2 is ready" in said and f"the node {SECOND} is down" in said

        _, report = edge.bordure("audit", "--stack", edge.stack)
        codes = {finding["code"] for finding in report["findings"]}
        assert "node-down" in codes and "contract-stale" not in codes

        config = banc_config() | {"expect": []}
        config["apps"]["podinfo"] |= {"rules": [{"to": "podinfo-v1:9898"}], "manifests": ["apps/podinfo/v1.yaml"]}
        assert "node-down" in warnings(deploy(edge, config))
        canary = (f"https://{PODINFO}/", "-H", "x-canary: always")
        assert edge.curl(*canary).backend == "v1"

        dying.power_on()
        eventually(lambda: edge.curl(*canary, address=NODES[SECOND]).backend == "v1", 300)
    deploy(edge, banc_config())
    for address in NODES.values():
        assert_banc_works(edge, address)
    eventually(lambda: diagnosis(edge, BLOG) == (0, {}))


def test_a_node_that_joins_is_not_ready_before_its_datapath(edge):
    with no_request_lost(edge, NODES.values(), BLOG):
        with slow_compiler(edge):
            edge.bench.kubeadm.join(THIRD)
            eventually(lambda: is_ready(edge, THIRD), 180)
            for daemons in ("cilium", "cilium-envoy"):
                edge.kubectl("rollout", "status", f"daemonset/{daemons}", "-n", "kube-system", "--timeout=180s")
            named = f"agent on the node {THIRD} is still loading its eBPF programs"
            assert named in doctor(edge)
            edge.configure(weighted(80, gate={"timeout": 10}))
            said = " ".join(edge.failing_up().split())
            assert "agent-not-ready" in errors(said) and named in said
            a_probe_pod_leaves_that_node(edge)
        deploy(edge, weighted(80))
    assert_banc_works(edge, ALL_NODES[THIRD])
    _, report = edge.bordure("audit", "--stack", edge.stack)
    stale = [finding["message"] for finding in report["findings"] if finding["code"] == "contract-stale"]
    assert stale and all(ALL_NODES[THIRD] in message for message in stale)


def a_probe_pod_leaves_that_node(edge):
    """The other nodes only prefer not to take it, so that the first pod goes to the new one."""
    edge.kubectl("taint", "nodes", *NODES, "busy:PreferNoSchedule")
    edge.configure(banc_config() | {"gate": {"from": "cluster"}})
    argv = ("bordure", "verify", "--stack", edge.stack, "--address", NODES[FIRST], "--format", "json")
    with edge.bench.popen(*argv, cwd=edge.folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as run:
        eventually(lambda: [pod for pod in pods(edge, "bordure", PROBES) if pod["spec"].get("nodeName") == THIRD])
        edge.kubectl("taint", "nodes", *NODES, "busy-")
        report, progress = run.communicate(timeout=200)
    assert f"trying another node: the probe pod in bordure, on the node {THIRD}" in progress
    assert json.loads(report)["requests"] and "probe-pod-failed" not in report
