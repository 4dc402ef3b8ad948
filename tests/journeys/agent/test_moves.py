"""A live edge goes from hostNetwork to a pool and back, and its source ranges hold on the way."""

import pytest

from bench.addresses import CLIENT, NODES
from bench.projects import minimal_config, workload
from tests.project import eventually

pytestmark = [pytest.mark.agent, pytest.mark.long]

SHOP, ADDRESS, STRANGER = "https://shop.banc.test/", "192.0.2.100", "192.0.2.77"
ON_NODES = minimal_config(
    gate={"timeout": 90},
    teams={"shop": {"hosts": ["shop.banc.test"]}},
    apps={"web": {"team": "shop", "hosts": ["shop.banc.test"], "to": "web:8080", "manifests": ["web.yaml"]}},
)


def pooled(**gateway):
    exposition = {"lbIpam": {"blocks": [f"{ADDRESS}-192.0.2.110"]}}
    return ON_NODES | {"exposition": exposition, "gateways": {"shared": {"address": ADDRESS, **gateway}}}


def up(project, config):
    project.configure(config)
    return project.up()


def answering(project, places, client=CLIENT):
    """Those of the places, each an ADDRESS:PORT, at which this client reaches the backend."""
    options = ("--interface", client, "--connect-timeout", "2", "--cacert", "ca.pem", "--silent", "--fail", SHOP)
    tries = {place: project.run("curl", "--connect-to", f"::{place}", *options, check=False) for place in places}
    return [place for place, result in tries.items() if result.returncode == 0]


def on_every_node(port):
    return [f"{address}:{port}" for address in NODES.values()]


def node_ports(project):
    ports = project.get("service", "cilium-gateway-shared", "gateway")["spec"]["ports"]
    return on_every_node(next(port["nodePort"] for port in ports if port["port"] == 443))


def audited(project):
    return [finding["code"] for finding in project.bordure("audit", "--stack", project.stack)[1]["findings"]]


def in_host_network_the_node_ports_lead_nowhere(project):
    assert answering(project, on_every_node(443)) == on_every_node(443)
    assert answering(project, node_ports(project)) == []


def to_a_pool(project):
    assert "restarting Cilium's agents" in up(project, pooled())
    assert answering(project, [f"{ADDRESS}:443", *on_every_node(443)]) == [f"{ADDRESS}:443"]
    # One node announces the address, so only the node ports show that the other would serve it too.
    assert answering(project, node_ports(project), STRANGER) == node_ports(project)


def source_ranges_close_the_node_ports_of_a_live_gateway(project):
    places = [f"{ADDRESS}:443", *node_ports(project)]
    uid = project.get("service", "cilium-gateway-shared", "gateway")["metadata"]["uid"]
    assert "restarting Cilium's agents" not in up(project, pooled(service={"sourceRanges": [f"{CLIENT}/32"]}))
    assert (answering(project, places), answering(project, places, STRANGER)) == ([f"{ADDRESS}:443"], [])
    assert project.get("service", "cilium-gateway-shared", "gateway")["metadata"]["uid"] == uid
    assert audited(project) == []


def node_ports_that_are_opened_by_hand_are_named_and_closed_again(project):
    patch = '{"spec": {"service": {"allocateLoadBalancerNodePorts": true}}}'
    project.kubectl("patch", "ciliumgatewayclassconfig/shared", "-n", "gateway", "--type=merge", "-p", patch)
    eventually(lambda: "exposed-node-port" in audited(project))
    places = node_ports(project)
    assert answering(project, places, STRANGER) == places
    project.up("--refresh")
    assert answering(project, places, STRANGER) == []


def back_to_host_network(project):
    assert "restarting Cilium's agents" in up(project, ON_NODES)
    in_host_network_the_node_ports_lead_nowhere(project)
    assert (project.changes(), audited(project)) == ({}, [])


def test_to_a_pool_and_back(project):
    project.write("web.yaml", workload("web"))
    project.run("ip", "address", "add", f"{STRANGER}/24", "dev", "lan")
    assert "restarting Cilium's agents" not in project.init(ON_NODES).up()
    project.trust()
    in_host_network_the_node_ports_lead_nowhere(project)
    to_a_pool(project)
    source_ranges_close_the_node_ports_of_a_live_gateway(project)
    node_ports_that_are_opened_by_hand_are_named_and_closed_again(project)
    back_to_host_network(project)
