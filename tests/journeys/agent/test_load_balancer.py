"""What only eBPF serves: a NodePort, and a pool's address with its ARP."""

import contextlib
import json
import time

import pytest

from bench.addresses import CLIENT, NODES
from bench.projects import minimal_config, workload
from tests.checks import errors
from tests.project import eventually

from .nodes import FIRST, SECOND, crashed, diagnosis, move, slow_compiler

pytestmark = pytest.mark.agent

SHOP = "https://shop.banc.test/"
ADDRESS = "192.0.2.100"
LEASE = "cilium-l2announce-gateway.cilium-gateway-shared"
CONNECTION_REFUSED = 7


def pooled(config, **settings):
    pool = {"blocks": [f"{ADDRESS}-192.0.2.110"], **settings}
    return config | {"exposition": {"lbIpam": pool}, "gateways": {"shared": {"address": ADDRESS}}}


@pytest.fixture(scope="module")
def config(project):
    project.write("web.yaml", workload("web"))
    web = {"team": "shop", "hosts": ["shop.banc.test"], "to": "web:8080", "nodePort": 30080, "manifests": ["web.yaml"]}
    project.init()
    return minimal_config(teams={"shop": {"hosts": ["shop.banc.test"]}}, apps={"web": web})


def holder(project):
    return project.get("lease", LEASE, "kube-system")["spec"]["holderIdentity"]


def neighbour(project, address):
    """The hardware address that the client has for it."""
    (entry,) = json.loads(project.run("ip", "-json", "neighbour", "show", address).stdout)
    return entry["lladdr"]


def a_node_port_answers_on_every_node_in_mode_none(project, config):
    project.configure(config | {"exposition": {"mode": "none"}})
    project.up()
    assert project.outputs()["urls"] == {"web": [f"http://{address}:30080" for address in NODES.values()]}
    for address in NODES.values():
        assert project.curl("http://any:30080/", address=address).backend == "web"
        assert project.curl(SHOP, address=address).exit_code == CONNECTION_REFUSED


def an_address_that_is_routed_needs_no_lease(project, config):
    project.run("ip", "route", "add", ADDRESS, "via", NODES[FIRST])
    project.configure(pooled(config, announce="none"))
    project.up()
    project.trust()
    assert (project.curl(SHOP, address=ADDRESS).backend, diagnosis(project, SHOP)) == ("web", (0, {}))
    project.run("ip", "route", "delete", ADDRESS)


def the_address_is_found_by_arp_at_the_moment_up_ends(project, config):
    """The agents restart, and announce the address before their new programs can answer for it.

    A client that has an entry for the address takes that announcement, and gets through while no other would.
    """
    project.run("ip", "neighbour", "replace", ADDRESS, "lladdr", "02:00:00:00:00:99", "dev", "lan", "nud", "stale")
    project.configure(pooled(config))
    with contextlib.ExitStack() as slow:
        slow.enter_context(slow_compiler(project))
        with project.meanwhile("up") as (run, log):
            eventually(lambda: run.poll() is not None or "its eBPF programs" in log.read_text(), 180)
            slow.close()
    project.run("ip", "neighbour", "flush", "all")
    first = project.curl(SHOP, "--connect-timeout", "0.9", address=ADDRESS)  # One ARP request's time.
    assert first.backend == "web"
    assert first.echo["headers"]["x-forwarded-for"] == CLIENT

    assert diagnosis(project, SHOP) == (0, {})
    project.curl("http://any:30080/", address=NODES[holder(project)])
    assert neighbour(project, ADDRESS) == neighbour(project, NODES[holder(project)])


@contextlib.contextmanager
def agents_without_leases(project):
    """As where L2 was turned on in the ConfigMap alone, and not through the chart."""
    rules = project.get("clusterrole", "cilium")["rules"]

    def allow(allowed):
        project.kubectl("patch", "clusterrole", "cilium", "-p", json.dumps({"rules": allowed}))

    allow([rule for rule in rules if "leases" not in rule["resources"]])
    try:
        yield
    finally:
        allow(rules)


def a_missing_lease_is_named_also_while_the_address_is_cached(project, config):
    cached = ("neighbour", "replace", ADDRESS, "lladdr", neighbour(project, ADDRESS), "dev", "lan", "nud", "permanent")
    project.run("ip", *cached)
    with agents_without_leases(project):
        project.kubectl("delete", "lease", LEASE, "-n", "kube-system")
        status, found = diagnosis(project, SHOP)
        assert (status, list(found)) == (0, ["l2-lease-missing"])
        assert "has no L2 lease in the namespace kube-system" in found["l2-lease-missing"]["message"]

        teams = {"shop": {"hosts": ["shop.banc.test", "more.banc.test"]}}
        project.configure(pooled(config) | {"teams": teams, "gate": {"timeout": 5}})
        assert "l2-lease-missing" in errors(project.failing_up())
        project.configure(pooled(config))

        project.run("ip", "neighbour", "delete", ADDRESS, "dev", "lan")
        status, found = diagnosis(project, SHOP)
        assert (status, next(iter(found))) == (1, "l2-lease-missing")
    eventually(lambda: diagnosis(project, SHOP) == (0, {}))


def the_other_node_takes_over_when_the_announcing_one_goes_down(project):
    """The first node runs the control plane, so the second must be the one that announces."""
    with crashed(project, "cilium-agent", FIRST):
        eventually(lambda: holder(project) == SECOND)
    move(project, "shop/web", FIRST)
    eventually(lambda: project.curl(SHOP, address=ADDRESS).backend == "web")

    project.bench.kubeadm.node(SECOND).power_off()
    since = time.monotonic()
    eventually(lambda: project.curl(SHOP, "--connect-timeout", "0.3", address=ADDRESS).backend == "web")
    print(f"the other node answered after {time.monotonic() - since:.1f} s")
    assert holder(project) == FIRST


@pytest.mark.long
def test_from_a_node_port_to_an_announced_address_and_its_failover(project, config):
    a_node_port_answers_on_every_node_in_mode_none(project, config)
    an_address_that_is_routed_needs_no_lease(project, config)
    the_address_is_found_by_arp_at_the_moment_up_ends(project, config)
    a_missing_lease_is_named_also_while_the_address_is_cached(project, config)
    the_other_node_takes_over_when_the_announcing_one_goes_down(project)
