"""Source ranges, allow-lists, BGP and network policy hold as they are written, or `check` says why not."""

import json

import pytest
import yaml

from bordure.routing import allow_lists
from tests.unit.cli.test_cases import findings, run
from tests.unit.diff.repository import bordure
from tests.unit.routing import objects as o
from tests.unit.rules.test_plain_files import ON_NODES, cilium

OFFICE = "198.51.100.0/24"
POOL = {"lbIpam": {"blocks": ["192.0.2.96/28"]}}
TEAMS = {"ops": {"hosts": ["panel.example.org"]}}


def said(found):
    return [f"{finding['severity']} {finding['code']}" for finding in found if finding["code"] != "chart-substituted"]


@pytest.fixture
def checked(tmp_path):
    def check(*objects):
        (tmp_path / "input.yaml").write_text(yaml.safe_dump_all(objects))
        found = json.loads(bordure("check", "-f", tmp_path / "input.yaml", "--format", "json").stdout)["findings"]
        return [finding for finding in found if finding["code"] != "schema-not-checked"]

    return check


@pytest.mark.parametrize(
    ("case", "expected", "words"),
    [
        ("source-ranges-nodeport:s", "error conflicting-keys", "only on a Service of the type LoadBalancer"),
        ("allow-list-proxy-protocol:s", "error access-impossible", "client's own address"),
        ("allow-list-pods:s", "warning allow-list-admits-pods", "every pod, since it holds 203.0.113.0/24"),
        ("policy-two-hops", "warning denied-by-policy", "cluster-only selects reserved:ingress"),
    ],
)
def test_the_reported_cases(case, expected, words):
    found = findings(case)
    assert said(found) == [expected] and words in found[0]["message"]


@pytest.mark.parametrize(
    ("exposition", "service", "values", "is_closed", "is_filtered"),
    [
        (POOL, {}, {}, True, False),
        (POOL, {}, {"bpf": {"lbExternalClusterIP": True}}, True, True),
        (POOL, {"loadBalancerClass": "example.org/cloud"}, {}, False, True),
        ({"via": "loadBalancer"}, {}, {}, False, True),
    ],
)
def test_node_ports_are_closed_or_else_filtered(stack, exposition, service, values, is_closed, is_filtered):
    gateways = {"internal": {"service": {"sourceRanges": [OFFICE], **service}}}
    stack.write(cilium={"version": "1.20.5", "values": values}, exposition=exposition, gateways=gateways, teams=TEAMS)
    settings = stack.objects("CiliumGatewayClassConfig")["internal"]["spec"]["service"]
    assert (settings.get("allocateLoadBalancerNodePorts") is False) == is_closed
    assert stack.values().get("bpf", {}).get("lbSourceRangeAllTypes", False) == is_filtered


def test_a_stack_cannot_undo_the_filter_or_keep_its_ranges_in_an_annotation(stack):
    cloud = {"exposition": {"via": "loadBalancer"}, "teams": TEAMS}
    undone = {"version": "1.20.5", "values": {"bpf": {"lbSourceRangeAllTypes": False}}}
    stack.write(cilium=undone, gateways={"internal": {"service": {"sourceRanges": [OFFICE]}}}, **cloud)
    assert said(stack.findings()) == ["error helm-value-undoes-edge"]
    annotations = {"service.beta.kubernetes.io/load-balancer-source-ranges": OFFICE}
    stack.write(gateways={"internal": {"service": {"annotations": annotations}}}, **cloud)
    assert said(stack.findings()) == ["error exposed-node-port"]


@pytest.mark.parametrize(
    ("service", "setup", "expected"),
    [
        ({}, [], ["warning exposed-node-port"]),
        ({}, cilium(), ["error exposed-node-port"]),
        ({"loadBalancerSourceRangesPolicy": "Deny"}, cilium(), ["error exposed-node-port"]),
        ({}, cilium(bpf_lb_source_range_all_types="true"), []),
        ({"allocateLoadBalancerNodePorts": False}, cilium(), []),
        ({"type": "NodePort"}, [], ["error conflicting-keys"]),
        ({}, ON_NODES, ["error ignored-in-host-network"]),
    ],
)
def test_source_ranges_in_plain_files(checked, service, setup, expected):
    kind, spec = "CiliumGatewayClassConfig", {"service": {"loadBalancerSourceRanges": [OFFICE], **service}}
    private = o.gateway_class("private")
    private["spec"]["parametersRef"] = {"group": "cilium.io", "kind": kind, "namespace": "edge", "name": "private"}
    config = o.body("cilium.io/v2alpha1", kind, "edge/private", spec=spec)
    assert said(checked(config, private, o.gateway(class_name="private"), *setup)) == expected


def with_allow_list(stack, *clients, **settings):
    app = {"team": "ops", "hosts": ["panel.example.org"], "to": "panel:8080", "access": {"from": list(clients)}}
    cluster = {"context": "banc", "nodes": ["192.0.2.10"]}
    return stack.write(cluster=cluster, cilium={"version": "1.20.5", **settings}, teams=TEAMS, apps={"panel": app})


@pytest.mark.parametrize(
    ("values", "holds"),
    [
        ({"gatewayAPI": {"enableProxyProtocol": True}}, False),
        ({"gatewayAPI": {"useRemoteAddress": False}}, False),
        ({"gatewayAPI": {"xffNumTrustedHops": 2}}, False),
        ({"extraConfig": {"enable-gateway-api-proxy-protocol": "true"}}, False),
        ({"extraConfig": {"gateway-api-use-remote-address": "false"}}, False),
        ({"operator": {"extraArgs": ["--enable-gateway-api-proxy-protocol", "--debug"]}}, False),
        ({"operator": {"extraArgs": ["--gateway-api-xff-num-trusted-hops", "1"]}}, False),
        ({"operator": {"extraEnv": [{"name": "CILIUM_GATEWAY_API_USE_REMOTE_ADDRESS", "value": "false"}]}}, False),
        ({"operator": {"extraEnv": [{"name": "CILIUM_GATEWAY_API_USE_REMOTE_ADDRESS", "valueFrom": {}}]}}, False),
        ({"operator": {"extraArgs": ["--enable-gateway-api-proxy-protocol=false"]}}, True),
        ({"gatewayAPI": {"enableProxyProtocol": False, "useRemoteAddress": True, "xffNumTrustedHops": 0}}, True),
        ({"ingressController": {"enableProxyProtocol": True}}, True),
    ],
)
@pytest.mark.parametrize("install", [True, False])
def test_an_allow_list_is_refused_wherever_a_client_can_choose_its_address(stack, values, holds, install):
    found = said(with_allow_list(stack, OFFICE, values=values, install=install).findings())
    assert [line for line in found if line.startswith("error")] == ([] if holds else ["error access-impossible"])


def listed_route(*clients):
    (expression,) = allow_lists.expressions(clients)
    return o.route(
        o.rule({"headers": [{"type": "RegularExpression", "name": allow_lists.HEADER, "value": expression}]})
    )


@pytest.mark.parametrize(
    ("clients", "setup", "expected"),
    [
        (OFFICE, cilium(), []),
        (OFFICE, cilium(enable_gateway_api_proxy_protocol="true"), ["error access-impossible"]),
        (OFFICE, cilium(cluster_pool_ipv4_cidr=f"172.20.0.0/16 {OFFICE}"), ["warning allow-list-admits-pods"]),
        ("10.0.0.0/8", cilium(cluster_pool_ipv4_cidr="172.20.0.0/16"), []),
        ("10.0.0.0/8", [], ["warning allow-list-admits-pods"]),
        ("10.9.0.0/16", [], []),
    ],
)
def test_allow_lists_in_plain_files(checked, clients, setup, expected):
    assert said(checked(o.gateway(), listed_route(clients), *setup)) == expected


def test_a_list_is_compared_with_the_stacks_own_range_for_pods(stack):
    assert "admits the pods in 10.0.0.0/16" in str(with_allow_list(stack, "10.0.0.0/16").findings())
    assert said(with_allow_list(stack, "10.0.0.0/8", podCidr="172.20.0.0/16").findings()) == []


def test_bgp_has_short_timers_and_reads_its_password_beside_cilium():
    rendered = run("render", "bgp:s")
    assert rendered["helm"]["cilium"]["values"]["bgpControlPlane"]["secretsNamespace"] == {"name": "cilium"}
    (session,) = (body["spec"] for body in rendered["objects"] if body["kind"] == "CiliumBGPPeerConfig")
    assert session["timers"] == {"holdTimeSeconds": 9, "keepAliveTimeSeconds": 3, "connectRetryTimeSeconds": 5}
    assert session["gracefulRestart"] == {"enabled": True, "restartTimeSeconds": 30}


def cluster_wide(name="wide", selector=None, **rules):
    spec = {"endpointSelector": selector or {}, **rules}
    return o.body("cilium.io/v2", "CiliumClusterwideNetworkPolicy", name, spec=spec)


def to_namespace(name):
    return [{"toEndpoints": [{"matchLabels": {"k8s:io.kubernetes.pod.namespace": name}}]}]


ENVOY = {"matchExpressions": [{"key": "reserved:ingress", "operator": "Exists"}]}
FROM_CLUSTER, FROM_WORLD = [{"fromEntities": ["cluster"]}], [{"fromEntities": ["world"]}]


@pytest.mark.parametrize(
    ("policies", "words"),
    [
        ([cluster_wide(ingress=FROM_CLUSTER)], "keeps clients outside the cluster"),
        ([cluster_wide(selector=ENVOY, ingress=[{}])], "keeps clients outside the cluster"),
        ([cluster_wide(ingress=FROM_WORLD, ingressDeny=FROM_WORLD)], "keeps clients outside the cluster"),
        ([cluster_wide(ingress=FROM_CLUSTER), cluster_wide("open", ENVOY, ingress=FROM_WORLD)], None),
        ([cluster_wide(selector=ENVOY, ingress=[{"fromCIDR": [OFFICE]}])], None),
        ([cluster_wide(selector={"matchLabels": {"app": "db"}}, ingress=FROM_CLUSTER)], None),
        ([cluster_wide(ingress=FROM_CLUSTER, enableDefaultDeny={"ingress": False})], None),
        ([cluster_wide(egress=to_namespace("kube-system"))], "no egress to Service shop/web"),
        ([cluster_wide(egress=to_namespace("shop"))], None),
        ([cluster_wide(egress=[{"toEntities": ["cluster"]}])], None),
    ],
)
def test_a_policy_for_envoy_itself_is_judged_on_both_hops(checked, policies, words):
    found = checked(o.gateway(), o.route(), o.service(), *policies)
    assert said(found) == (["warning denied-by-policy"] if words else [])
    for finding in found:
        assert words in finding["message"]
        assert "fromEntities: [world]" in finding["fix"] and "fromEntities: [ingress]" in finding["fix"]


def test_a_node_port_may_not_go_around_a_hosts_access(stack):
    teams = {"ops": {"hosts": [{"name": "panel.example.org", "access": {"from": [OFFICE]}}]}}
    app = {"team": "ops", "hosts": ["panel.example.org"], "to": "panel:8080", "nodePort": True}
    assert said(stack.write(teams=teams, apps={"panel": app}).findings()) == ["error conflicting-keys"]
