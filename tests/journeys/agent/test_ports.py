"""TCP and UDP ports on an address that only BGP leads to. The router is a real BIRD, beside the client."""

import contextlib
import json
import re
import sys

import pytest

from bench.addresses import CLIENT, NODES
from bench.projects import minimal_config, workload
from tests.checks import errors
from tests.manifests import make
from tests.project import eventually
from tests.traffic import steady_traffic
from tests.unit.routing import objects as o

from .nodes import FIRST, SECOND, diagnosis

pytestmark = [pytest.mark.agent, pytest.mark.long]

ADDRESS, SHOP = "203.0.113.1", "shop.banc.test"
PASSWORD = "for-the-bench"
SECRET = make("v1", "Secret", "cilium/router", stringData={"password": PASSWORD})
ROUTER = f"""
router id {CLIENT};
protocol device {{}}
protocol kernel {{ ipv4 {{ export all; }}; merge paths; }}
template bgp nodes {{ local {CLIENT} as 64512; passive; password "{PASSWORD}"; ipv4 {{ import all; export none; }}; }}
protocol bgp node1 from nodes {{ neighbor {NODES[FIRST]} as 64513; }}
protocol bgp node2 from nodes {{ neighbor {NODES[SECOND]} as 64513; }}
"""
PING = f"""
import socket
client = socket.socket(type=socket.SOCK_DGRAM)
client.settimeout(2)
client.sendto(b"ping", ("{ADDRESS}", 53))
print(client.recv(99).decode())
"""


def with_udp(name):
    deployment, service = workload(name, env={"PORTS": "http=8080 udp=5353"})
    deployment["spec"]["template"]["spec"]["containers"][0]["ports"] += [{"containerPort": 5353, "protocol": "UDP"}]
    service["spec"]["ports"] += [{"name": "dns", "port": 5353, "protocol": "UDP"}]
    return [deployment, service]


WORKLOADS = [*with_udp("web"), *workload("next"), *workload("dead", targetPort=1)]


def stack(ssh="web:8080", timeout=120, timers=None, **pool):
    bgp = {"asn": 64513, "peers": [{"address": CLIENT, "asn": 64512}], "passwordSecret": "router", **(timers or {})}
    ports = [{"name": "ssh", "port": 22}, {"name": "dns", "port": 53, "protocol": "UDP"}]
    return minimal_config(
        cilium={"version": "1.20.5", "namespace": "cilium"},
        exposition={"lbIpam": {"blocks": [f"{ADDRESS}-203.0.113.9"], "announce": "bgp", "bgp": bgp, **pool}},
        gateways={"shared": {"address": ADDRESS}},
        gate={"timeout": timeout},
        teams={
            "shop": {"hosts": [SHOP], "ports": ports},
            "blog": {"ports": [{"name": "feed", "port": 7000}], "deployers": [{"group": "blog"}]},
        },
        apps={
            "web": {"team": "shop", "hosts": [SHOP], "to": "web:8080", "manifests": ["web.yaml"]},
            "ssh": {"team": "shop", "port": "ssh", "to": ssh},
            "dns": {"team": "shop", "port": "dns", "to": "web:5353"},
        },
    )


@pytest.fixture(scope="module")
def router(project):
    (project.folder / "bird.conf").write_text(ROUTER)
    argv = ("/usr/sbin/bird", "-f", "-c", "bird.conf", "-s", "bird.ctl")
    project.run(*argv, "-p")
    with project.bench.popen(*argv, cwd=project.folder) as bird, contextlib.ExitStack() as ending:
        ending.callback(bird.terminate)
        yield lambda *command: project.run("/usr/sbin/birdc", "-s", "bird.ctl", *command).stdout


@pytest.fixture(scope="module")
def edge(project, router):
    assert project.run("ip", "route", "get", ADDRESS, check=False).returncode, "nothing else leads there"
    project.write("web.yaml", WORKLOADS)
    project.apply([make("v1", "Namespace", "cilium"), SECRET])
    project.first_run = project.init(stack(timeout=300)).up()
    project.trust()
    return project


def over_tcp(edge):
    answer = edge.curl("http://any:22/", address=ADDRESS)
    assert "server" not in answer.headers, "no proxy reads it"
    return answer.backend


def test_the_router_learns_the_address_and_a_dead_session_is_named(edge, router):
    url = f"https://{SHOP}/"
    (route,) = json.loads(edge.run("ip", "-json", "route", "show", ADDRESS).stdout)
    assert route["protocol"] == "bird" and {hop["gateway"] for hop in route["nexthops"]} == set(NODES.values())
    assert (edge.curl(url, address=ADDRESS).backend, diagnosis(edge, url)) == ("web", (0, {}))

    router("disable", "node2")
    found = eventually(lambda: diagnosis(edge, url)[1].get("bgp-session-down"), 120)
    assert f"the node {SECOND} with {CLIENT}" in found["message"]
    router("disable", "node1")
    status, found = diagnosis(edge, url)
    assert (status, next(iter(found))) == (1, "bgp-session-down")
    router("enable", "all")
    eventually(lambda: diagnosis(edge, url) == (0, {}), 180)


def test_the_router_gets_short_timers_and_a_missing_password_is_named(edge, router):
    session = router("show", "protocols", "all", "node1")
    assert re.search(r"Hold timer: +[\d.]+/9\n", session) and "Restart time: 30" in session, session

    url = f"https://{SHOP}/"
    edge.kubectl("delete", "secret", "router", "-n", "cilium")
    assert "there is no Secret cilium/router" in diagnosis(edge, url)[1]["bgp-session-down"]["message"]
    edge.apply([SECRET])
    eventually(lambda: diagnosis(edge, url) == (0, {}), 180)


def test_tcp_and_udp_go_through_a_teams_ports(edge):
    assert "UDP cannot be proven" in edge.first_run
    assert over_tcp(edge) == "web"
    assert edge.run(sys.executable, "-c", PING).stdout == "web: ping\n"
    for command in ("verify", "audit", "doctor"):
        assert edge.bordure(command, "--stack", "banc")[1]["findings"] == []

    for backend in ("next", "web"):
        edge.configure(stack(f"{backend}:8080"))
        edge.up()
        assert over_tcp(edge) == backend

    # This comes last: for a while after it, a few of this client's connections are still refused.
    edge.configure(stack("dead:8080", timeout=6))
    said = edge.failing_up()
    assert "nothing-listening" in errors(said) and "the old rules were put back, and proven" in said, said
    assert "TCP port 22 changes backend" in said and "CiliumLoadBalancerIPPool" not in said
    assert over_tcp(edge) == "web"


def test_another_team_cannot_claim_a_port(edge):
    team = {"KUBECONFIG": str(edge.bench.kubeconfig_for("developer", ["blog"]))}

    def claim(section, kind="TCPRoute", **more):
        route = o.route(key="blog/claim", kind=kind, parents=[o.parent(section, "shared", "gateway", **more)])
        return edge.apply([route], env=team, check=False).stderr

    for refusal in (claim("ssh"), claim(None), claim(None, port=22), claim("dns", "UDPRoute")):
        assert "ValidatingAdmissionPolicy" in refusal
    assert claim("feed") == ""
    edge.kubectl("delete", "tcproute/claim", "-n", "blog")


def test_another_service_draws_from_the_pool_or_fails_up(edge):
    _, service = workload("web")
    service["metadata"] = {"name": "direct", "labels": {"pool": "edge"}}
    service["spec"]["type"] = "LoadBalancer"
    edge.write("web.yaml", [*WORKLOADS, service])
    edge.configure(stack(timeout=6))
    assert "no-address" in errors(edge.failing_up())

    edge.configure(stack(services={"matchLabels": {"pool": "edge"}}))
    with steady_traffic(edge, [ADDRESS], SHOP) as traffic:
        assert "gets other metadata, and may refuse connections for a moment" in edge.up()
    assert len(traffic.lost) <= 3 and not any(each["kept"] for each in traffic.lost), traffic.lost
    assert "traffic-interrupted" not in edge.pulumi("preview").stdout
    (given,) = edge.get("service", "direct", "shop")["status"]["loadBalancer"]["ingress"]
    eventually(lambda: edge.curl("http://any:8080/", address=given["ip"]).backend == "web")
    assert edge.bordure("audit", "--stack", "banc")[1]["findings"] == []


def test_new_timers_reset_the_sessions_as_the_preview_warns(edge, router):
    edge.write("web.yaml", WORKLOADS)
    edge.configure(stack(timers={"holdSeconds": 30}))
    assert "new timers reset every BGP session" in edge.up()
    eventually(lambda: re.search(r"Hold timer: +[\d.]+/30\n", router("show", "protocols", "all", "node1")))
