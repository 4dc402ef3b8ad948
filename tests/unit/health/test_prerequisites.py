"""Clusters that the bench cannot imitate. tests/journeys/test_distributions.py has those that it can."""

import pytest

from bordure.cli.inputs import read_plan
from bordure.commands.survey import survey
from bordure.deploy import transitions
from bordure.deploy.state import RELEASE, State
from bordure.diagnosis import prerequisites
from bordure.kube import kinds

from .cluster import FixedCluster, made

INFO = made(kinds.CONFIG_MAP, "kube-public/cluster-info", data={"kubeconfig": "server: https://192.0.2.1:6443"})


def node(address="192.0.2.10", ready="False", **spec):
    status = {
        "addresses": [{"type": "InternalIP", "address": address}],
        "conditions": [{"type": "Ready", "status": ready}],
    }
    return made(kinds.NODE, address, spec=spec, status=status)


def service(address):
    return made(kinds.SERVICE, "default/kubernetes", spec={"clusterIP": address})


def pod(**port):
    return made(kinds.POD, "a/b", spec={"nodeName": "192.0.2.10", "containers": [{"ports": [{"hostPort": 80} | port]}]})


def cilium(**settings):
    return {"cilium": {"version": "1.20.5", **settings}}


def plan_of(stack, **sections):
    return read_plan("banc", stack.write(**sections).folder)


TAINTED = node(taints=[{"key": "dedicated", "value": "db", "effect": "NoSchedule"}])
TOLERANT = {"tolerations": [{"key": "dedicated", "value": "db"}]}
ANETD = made(kinds.DAEMON_SET, "kube-system/anetd")


@pytest.mark.parametrize(
    ("objects", "sections", "codes"),
    [
        ([node(), service("10.96.0.1")], {}, []),
        ([node("10.1.2.3")], {}, ["pod-range-overlap"]),
        ([node("10.1.2.3")], cilium(podCidr="172.20.0.0/16"), []),
        ([node("10.1.2.3")], cilium(values={"ipam": {"mode": "kubernetes"}}), []),
        ([node(), service("10.0.0.1")], {}, ["pod-range-overlap"]),
        ([node(), service("10.96.0.1")], cilium(podCidr="10.64.0.0/10"), ["pod-range-overlap"]),
        ([node(ready="True")], {}, ["other-network-plugin"]),
        ([node(ready="True")], cilium(replaceCni=True), []),
        ([node(ready="True")], cilium(values={"cni": {"chainingMode": "generic-veth"}}), []),
        ([node(ready="True"), made(kinds.CILIUM_NODE, "a")], {}, []),
        ([node("2001:db8::1")], {}, ["ipv6-off"]),
        ([node(ready="Unknown")], {}, ["node-down"]),
        ([node(), pod()], {}, ["port-taken"]),
        ([node(), pod(hostIP="127.0.0.1")], {}, []),
        ([node(), pod(protocol="UDP")], {}, []),
        ([node(), pod()], {"exposition": {"via": "loadBalancer"}}, []),
        ([node(), node("192.0.2.11"), pod()], {"cluster": {"context": "a", "nodes": ["192.0.2.11"]}}, []),
        ([TAINTED], {}, ["no-node-to-run-on"]),
        ([TAINTED], {"tls": {"certManager": {"values": TOLERANT}}}, ["no-node-to-run-on"]),
        ([TAINTED], {"tls": {"certManager": {"values": TOLERANT | {"webhook": TOLERANT, "cainjector": TOLERANT}}}}, []),
        ([node(taints=[{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}])], {}, []),
        ([node(), ANETD], cilium(install=False), ["cilium-managed"]),
    ],
)
def test_what_is_said_before_the_first_write(stack, objects, sections, codes):
    assert [
        each.code for each in prerequisites.check(FixedCluster(INFO, *objects), plan_of(stack, **sections))
    ] == codes


@pytest.mark.parametrize(
    ("version", "cilium_version", "is_old"),
    [
        ("1.30.9", "1.20.5", True),
        ("1.31.0", "1.20.5", False),
        ("1.30.9", "1.19.11", False),
        ("1.29.0", "1.19.11", True),
    ],
)
def test_the_version_of_kubernetes(stack, version, cilium_version, is_old):
    found = prerequisites.check(FixedCluster(INFO, version=version), plan_of(stack, cilium={"version": cilium_version}))
    assert [each.code for each in found] == ["kubernetes-outdated"] * is_old


def test_the_range_that_init_chooses_is_free_and_far_from_the_nodes():
    def chosen(*objects):
        return survey(FixedCluster(INFO, *objects)).sections["cilium"]["podCidr"]

    assert chosen(node(podCIDR="10.42.3.0/24")) == "10.42.0.0/16"
    assert chosen(node()) == "10.244.0.0/16"
    assert chosen(node("10.0.0.5"), service("172.20.0.1")) == "100.80.0.0/16"


def state_with(type_, name, /, **inputs):
    urn = f"urn:pulumi:banc::bordure::bordure:index:Any${type_}::{name}"
    return State({"deployment": {"resources": [{"urn": urn, "type": type_, "inputs": inputs}]}})


def test_a_pod_range_can_be_added_and_not_changed(stack):
    last = state_with(RELEASE, "cilium", name="cilium", namespace="kube-system", version="1.20.5")
    both = {"ipam": {"operator": {"clusterPoolIPv4PodCIDRList": ["10.0.0.0/8", "172.20.0.0/16"]}}}
    assert list(transitions.check(plan_of(stack, **cilium(values=both)), last)) == []
    assert [each.code for each in transitions.check(plan_of(stack, **cilium(podCidr="172.20.0.0/16")), last)] == [
        "pod-range-changed"
    ]


def test_production_does_not_go_back_to_staging(stack):
    production = {"acme": {"server": "https://acme-v02.api.letsencrypt.org/directory"}}
    last = state_with("kubernetes:cert-manager.io/v1:ClusterIssuer", "le", spec=production)
    for server, codes in (("production", []), ("staging", ["issuer-downgraded"])):
        plan = plan_of(
            stack, tls={"issuers": {"le": {"acme": {"server": server}}}}, teams={"a": {"hosts": ["a.example.org"]}}
        )
        assert [each.code for each in transitions.check(plan, last)] == codes


def test_a_further_port_warns_of_cut_connections(stack):
    listeners = [{"port": 80, "protocol": "HTTP"}, {"port": 443, "protocol": "HTTPS"}]
    gateway = {"metadata": {"name": "shared"}, "spec": {"listeners": listeners}}
    last = state_with("kubernetes:gateway.networking.k8s.io/v1:Gateway", "gateway/shared", **gateway)
    for port, codes in ((443, []), (8443, ["traffic-interrupted"])):
        plan = plan_of(stack, teams={"a": {"hosts": ["a.test", {"name": "b.test", "port": port}]}})
        assert [each.code for each in transitions.check(plan, last)] == codes
