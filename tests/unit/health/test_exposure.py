"""What `up` refuses before it writes, where an address would leak or stop serving."""

import pytest
import yaml

from bordure.deploy import transitions
from bordure.deploy.state import GATEWAY, RELEASE, State
from bordure.diagnosis import prerequisites
from bordure.findings import Severity
from bordure.kube import kinds

from .cluster import FixedCluster, made
from .test_prerequisites import INFO, cilium, node, plan_of, state_with

OFFICE = ["198.51.100.0/24"]
TEAMS = {"ops": {"hosts": ["panel.example.org"]}}
CLOUD = {"exposition": {"via": "loadBalancer"}, "gateways": {"internal": {"service": {"sourceRanges": OFFICE}}}}
POOLED = {"exposition": {"lbIpam": {"blocks": ["192.0.2.96/28"], "announce": "none"}}}
ALLOW_LIST = {"panel": {"team": "ops", "hosts": ["panel.example.org"], "to": "panel:80", "access": {"from": OFFICE}}}
PROXY_PROTOCOL = {"enable-gateway-api-proxy-protocol": "true"}


def workload(kind, key, **container):
    return made(kind, key, spec={"template": {"spec": {"containers": [container]}}})


def running(config=None, namespace="kube-system", flags=()):
    """A Cilium that suits any stack behind a load balancer, but for `config`."""
    needed = ("kube-proxy-replacement", "enable-l7-proxy", "enable-gateway-api", "enable-gateway-api-alpn")
    data = dict.fromkeys((*needed, "enable-lb-ipam"), "true") | (config or {})
    return [
        made(kinds.CONFIG_MAP, f"{namespace}/cilium-config", data=data),
        workload(kinds.DAEMON_SET, f"{namespace}/cilium"),
        workload(kinds.DEPLOYMENT, f"{namespace}/cilium-operator", args=list(flags)),
    ]


def refusals(plan, *objects):
    return {finding.code: finding for finding in prerequisites.check(FixedCluster(INFO, *objects), plan)}


def test_someone_elses_cilium_must_filter_the_node_ports_of_a_clouds_load_balancer(stack):
    plan = plan_of(stack, **cilium(install=False), **CLOUD, teams=TEAMS)
    assert "lbSourceRangeAllTypes: true" in refusals(plan, *running())["cilium-values-missing"].fix
    assert refusals(plan, *running({"bpf-lb-source-range-all-types": "true"})) == {}
    assert refusals(plan_of(stack, **cilium(install=False), **CLOUD | POOLED, teams=TEAMS), *running()) == {}


def test_a_running_cilium_gets_the_filter_only_once_the_user_has_written_it(stack):
    values = {"gatewayAPI": {"enabled": True}}
    last = state_with(RELEASE, "cilium", name="cilium", namespace="kube-system", version="1.20.5", values=values)

    def codes(**sections):
        return {finding.code for finding in transitions.check(plan_of(stack, **CLOUD | sections, teams=TEAMS), last)}

    assert "cilium-values-missing" in codes()
    assert "cilium-values-missing" not in codes(**cilium(values={"bpf": {"lbSourceRangeAllTypes": True}}))
    assert "cilium-values-missing" not in codes(**POOLED)


@pytest.mark.parametrize(
    "found",
    [
        running(PROXY_PROTOCOL),
        running({"gateway-api-xff-num-trusted-hops": "1"}),
        running(flags=["--gateway-api-use-remote-address=false"]),
    ],
)
def test_no_allow_list_rests_on_someone_elses_cilium_that_believes_clients(stack, found):
    def is_refused(settings=None, **sections):
        plan = plan_of(stack, **cilium(install=False, **settings or {}), **POOLED, **{"teams": TEAMS} | sections)
        return "access-impossible" in refusals(plan, *found)

    deploying = {"ops": TEAMS["ops"] | {"deployers": [{"group": "ops"}]}}
    assert is_refused(apps=ALLOW_LIST) and is_refused(teams=deploying)
    assert is_refused(teams={"ops": {"hosts": [{"name": "panel.example.org", "access": {"from": OFFICE}}]}})
    assert not is_refused()
    assert not is_refused({"values": {"gatewayAPI": {"xffNumTrustedHops": 1}}}, teams=deploying)


def with_bgp(**settings):
    bgp = {"asn": 64513, "peers": [{"address": "192.0.2.1", "asn": 64512}], **settings}
    return {"exposition": {"lbIpam": {"blocks": ["203.0.113.0/28"], "announce": "bgp", "bgp": bgp}}, "teams": TEAMS}


@pytest.mark.parametrize(
    ("timers", "codes"),
    [
        ({}, ["missing-key"]),
        ({"holdSeconds": 9}, ["traffic-interrupted"]),
        ({"holdSeconds": 90, "restartSeconds": 120}, []),
    ],
)
def test_live_bgp_sessions_are_not_reset_unasked(stack, timers, codes):
    last = state_with("kubernetes:cilium.io/v2:CiliumBGPPeerConfig", "bordure", spec={})
    assert [finding.code for finding in transitions.check(plan_of(stack, **with_bgp(**timers)), last)] == codes


def test_a_bgp_password_is_not_left_behind(stack):
    plan = plan_of(stack, **cilium(namespace="cilium"), **with_bgp(passwordSecret="router"))
    live = [*running({"bgp-secrets-namespace": "kube-system"}, "cilium"), made(kinds.SECRET, "kube-system/router")]
    assert "is only in kube-system" in refusals(plan, *live)["bgp-session-down"].message
    assert "bgp-session-down" not in refusals(plan, *live, made(kinds.SECRET, "cilium/router"))


@pytest.mark.parametrize(
    ("version", "nodes", "source", "is_refused"),
    [
        ("1.19.11", [], "gateway-httproute", True),
        ("1.19.11", [], "ingress", False),
        ("1.19.11", ["192.0.2.11"], "gateway-httproute", False),
        ("1.20.5", [], "gateway-httproute", False),
    ],
)
def test_external_dns_may_not_publish_a_node_that_does_not_listen(stack, version, nodes, source, is_refused):
    sections = {"cluster": {"context": "banc", "nodes": nodes}, "exposition": {"nodeSelector": {"edge": "true"}}}
    plan = plan_of(stack, cilium={"version": version}, teams=TEAMS, **sections)
    publisher = workload(kinds.DEPLOYMENT, "dns/dns", image="example.org/external-dns:1", args=[f"--source={source}"])
    assert ("cilium-outdated" in refusals(plan, node(), publisher)) == is_refused


def live_gateways(**ports):
    resources = []
    for name, port in ports.items():
        spec = {"gatewayClassName": "cilium", "listeners": [{"port": port, "protocol": "HTTPS"}]}
        resources += state_with(GATEWAY, f"gateway/{name}", metadata={"name": name}, spec=spec).resources
    return State({"deployment": {"resources": [resource.body for resource in resources]}})


def test_host_network_is_refused_while_envoy_could_not_bind_the_live_gateways_ports(stack):
    def refused(last, **sections):
        found = transitions.check(plan_of(stack, teams=TEAMS, **sections), last)
        return [finding for finding in found if finding.severity is Severity.ERROR]

    assert [finding.code for finding in refused(live_gateways(shared=443, private=443))] == ["port-taken"]
    assert refused(live_gateways(shared=443, private=8443)) == []
    high = {"gateways": {"shared": {"ports": {"http": 8080, "https": 8443}}}}
    (finding,) = refused(live_gateways(shared=443), **high)
    assert finding.code == "ports-changed"
    advised = yaml.safe_load(finding.fix.partition("\n")[2])
    assert refused(live_gateways(shared=443), **high, **cilium(values=advised)) == []


@pytest.mark.parametrize(
    ("ready", "external", "said"),
    [("Unknown", [], "which is down"), ("True", ["203.0.113.7"], "for clients is 203.0.113.7"), ("True", [], None)],
)
def test_external_dns_may_publish_a_dead_node_or_a_private_address(stack, ready, external, said):
    listed = node(ready=ready)
    listed.status["addresses"] += ({"type": "ExternalIP", "address": address} for address in external)
    publisher = workload(kinds.DEPLOYMENT, "dns/dns", image="external-dns:1", args=["--source=gateway-httproute"])
    found = refusals(plan_of(stack, teams=TEAMS), listed, publisher).get("dns-record-wrong")
    assert found.message.endswith(said) if said else found is None
