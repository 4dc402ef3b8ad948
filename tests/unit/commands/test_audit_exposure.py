"""What `audit` takes for exposure and for rights that are too wide, on given objects."""

import pytest

from bordure.cluster.snapshot import Snapshot
from bordure.commands.audit import exposure, rights
from tests.manifests import make

from .audit_objects import GATEWAY_API, Shelf, binding, codes, owned, plan_of, role, service

SHARED = {"gatewayClassName": "cilium", "listeners": [{"port": 443}]}


def pod(key, *ports, **spec):
    container = {"ports": [{"containerPort": port, "hostPort": port} for port in ports]}
    return make("v1", "Pod", key, spec={"containers": [container], **spec})


def running(kind, key, *ports, **spec):
    """A workload, what lies between it and its pod, and the pod."""
    leaf = pod(f"{key}-5d9f-x7k2p", *ports, **spec)
    template = {"template": {"spec": leaf["spec"]}}
    api, between = {"Deployment": ("apps/v1", "ReplicaSet"), "CronJob": ("batch/v1", "Job")}.get(kind, ("apps/v1", ""))
    top = make(api, kind, key, spec={"jobTemplate": {"spec": template}} if kind == "CronJob" else template)
    middle = [owned(make(api, between, f"{key}-5d9f"), top)] if between else []
    return [top, *middle, owned(leaf, [top, *middle][-1])]


def static(key, *, is_mirror=True):
    mirror = owned(pod(f"{key}-node1", hostNetwork=True), make("v1", "Node", "node1"))
    mirror["metadata"]["annotations"] = {"kubernetes.io/config.mirror": "hash"} if is_mirror else {}
    return mirror


@pytest.fixture
def exposed(tmp_path):
    def judge(objects, *exceptions, forbidden=()):
        entries = [{"namespace": "mail", "name": "mailpit", "reason": "wanted"} | entry for entry in exceptions]
        plan = plan_of(tmp_path, exposition={"exceptions": entries})
        return codes(exposure.check(Snapshot(Shelf(objects, forbidden)), plan))

    return judge


@pytest.mark.parametrize("kind", ["Deployment", "DaemonSet", "StatefulSet", "CronJob"])
def test_an_exception_names_the_workload(exposed, kind):
    objects = running(kind, "mail/mailpit", 1025)
    assert exposed(objects) == [("exposed-host-port", "mail/mailpit")]
    assert exposed(objects, {"port": 1025}) == []
    assert exposed(objects[:1], {"port": 1025}) == [], "it is still needed while no pod runs"
    assert exposed(objects, {"name": "mailpit-5d9f-x7k2p"}) == [
        ("exception-unused", "mail/mailpit-5d9f-x7k2p"),
        ("exposed-host-port", "mail/mailpit"),
    ]


def test_an_exception_with_a_port_excuses_no_other(exposed):
    assert exposed(running("Deployment", "mail/mailpit", 1025, 8025), {}) == []
    assert exposed(running("Deployment", "mail/mailpit", 1025, 8025), {"port": 1025}) == [
        ("exposed-host-port", "mail/mailpit")
    ]
    assert exposed([pod("mail/mailpit", hostNetwork=True)], {"port": 1025}) == [
        ("exception-unused", "mail/mailpit"),
        ("exposed-host-network", "mail/mailpit"),
    ]


@pytest.mark.parametrize("port", [25, 30025])
def test_a_node_port_goes_by_either_number(exposed, port):
    assert (
        exposed([service("mail/mailpit", type="NodePort", ports=[{"port": 25, "nodePort": 30025}])], {"port": port})
        == []
    )


def test_an_exception_is_not_called_unused_on_a_forbidden_list(exposed):
    assert exposed([], {}) == [("exception-unused", "mail/mailpit")]
    assert exposed([], {}, forbidden=["Pod"]) == []


def test_a_pod_that_has_ended_holds_no_port(exposed):
    assert exposed([pod("a/job", 80) | {"status": {"phase": "Succeeded"}}]) == []


def test_the_platforms_own_are_left_out(exposed):
    gateway = make(GATEWAY_API, "Gateway", "gateway/shared", spec=SHARED)
    objects = [
        *running("DaemonSet", "kube-system/cilium", 4244, hostNetwork=True),
        *running("Deployment", "kube-system/cilium-operator", hostNetwork=True),
        static("kube-system/kube-apiserver"),
        gateway,
        owned(service("gateway/cilium-gateway-shared", type="LoadBalancer"), gateway),
    ]
    assert exposed(objects) == []


def test_a_copied_name_or_owner_is_not_the_platforms(exposed):
    agent = running("DaemonSet", "kube-system/cilium", hostNetwork=True)
    gateway, other = (make(GATEWAY_API, "Gateway", "gateway/shared", spec=SHARED) for _ in range(2))
    objects = [
        *agent,
        gateway,
        *running("DaemonSet", "shop/cilium", hostNetwork=True),
        owned(pod("shop/adopted", hostNetwork=True), agent[0]),
        owned(pod("kube-system/cilium-abcde", hostNetwork=True), make("apps/v1", "DaemonSet", "kube-system/cilium")),
        pod("kube-system/cilium-envoy", hostNetwork=True),
        static("shop/etcd"),
        static("kube-system/kube-vip"),
        static("kube-system/etcd", is_mirror=False),
        owned(service("gateway/cilium-gateway-shared", type="NodePort"), other),
        owned(service("gateway/second", type="NodePort"), gateway),
        owned(service("shop/cilium-gateway-shared", type="NodePort"), gateway),
    ]
    assert [key for _, key in exposed(objects)] == [
        *("kube-system/cilium-abcde", "kube-system/cilium-envoy", "kube-system/etcd-node1", "kube-system/kube-vip"),
        *("shop/adopted", "shop/cilium", "shop/etcd"),
        *("gateway/cilium-gateway-shared", "gateway/second", "shop/cilium-gateway-shared"),
    ]


def account(key):
    namespace, _, name = key.partition("/")
    return {"kind": "ServiceAccount", "namespace": namespace, "name": name}


ROLES = [
    role("cluster-admin", ["*"], ["*"], groups=["*"]),
    role("system:controller:generic-garbage-collector", ["*"], ["delete", "patch"], groups=["*"]),
    role("writer", ["httproutes"], ["create"]),
    role("gateway-writer", ["gateways"], ["patch"]),
    role("any-resource", ["*"], ["update"]),
    role("any-verb", ["grpcroutes"], ["*"]),
    role("reader", ["*"], ["get", "list"]),
    role("status-writer", ["httproutes/status"], ["update"]),
    role("other-group", ["*"], ["*"], groups=["apps"]),
]


@pytest.mark.parametrize(
    ("key", "role_name", "subject", "is_wider"),
    [
        ("b", "writer", "guests", True),
        ("b", "any-resource", "guests", True),
        ("b", "any-verb", "guests", True),
        ("b", "reader", "guests", False),
        ("b", "status-writer", "guests", False),
        ("b", "other-group", "guests", False),
        ("b", "no-such-role", "guests", False),
        ("shop/b", "writer", "guests", True),
        ("shop/b", "writer", "shop-devs", False),
        ("shop/b", "gateway-writer", "shop-devs", True),
        ("gateway/b", "writer", "shop-devs", True),
        ("b", "writer", "shop-devs", True),
        ("unrelated/b", "writer", "guests", False),
        ("b", "cluster-admin", "platform-team", False),
        ("b", "cluster-admin", "shop-devs", True),
        ("b", "cluster-admin", "system:authenticated", True),
        ("b", "cluster-admin", "system:serviceaccounts:shop", True),
        ("b", "cluster-admin", account("shop/default"), True),
        ("b", "cluster-admin", {"kind": "User", "name": "system:serviceaccount:shop:default"}, True),
        ("shop/b", "cluster-admin", "guests", True),
        ("b", "system:controller:generic-garbage-collector", account("kube-system/generic-garbage-collector"), False),
        ("b", "system:controller:generic-garbage-collector", account("shop/generic-garbage-collector"), True),
        ("b", "writer", account("cert-manager/cert-manager"), True),
    ],
)
def test_who_may_write_routes(tmp_path, key, role_name, subject, is_wider):
    snapshot = Snapshot(Shelf([*ROLES, binding(key, role_name, subject)]))
    assert codes(rights.check(snapshot, plan_of(tmp_path))) == [("route-rights-wider", key)] * is_wider


def test_aggregation_is_laid_to_the_role_that_asks_for_it(tmp_path):
    roles = [role("edit", ["httproutes"], ["create"]), role("more", ["tlsroutes"], ["create"]), ROLES[6]]
    label = {"labels": {"rbac.authorization.k8s.io/aggregate-to-admin": "true"}}
    snapshot = Snapshot(Shelf([each | {"metadata": each["metadata"] | label} for each in roles]))
    assert codes(rights.check(snapshot, plan_of(tmp_path))) == [("route-rights-aggregated", "more")]


@pytest.mark.parametrize(("port", "is_open"), [({"port": 443, "nodePort": 30443}, True), ({"port": 443}, False)])
def test_a_gateways_node_ports_may_not_lead_past_its_source_ranges(exposed, port, is_open):
    gateway = make(GATEWAY_API, "Gateway", "gateway/shared", spec=SHARED)
    key, ranges = "gateway/cilium-gateway-shared", {"loadBalancerSourceRanges": ["198.51.100.0/24"]}
    balancer = owned(service(key, type="LoadBalancer", ports=[port], **ranges), gateway)
    assert exposed([gateway, balancer]) == ([("exposed-node-port", key)] if is_open else [])
