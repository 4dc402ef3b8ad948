"""Teams that ship their own routes: what the platform's changes do to them, and what they can do to each other."""

import json
import os
import sys

import pytest

from bench.addresses import NODES
from bench.projects import minimal_config, workload
from tests.checks import errors, helper_objects, refused, warnings
from tests.data import CHECKOUT
from tests.project import Project, eventually
from tests.traffic import no_request_lost
from tests.unit.routing import objects as o

pytestmark = pytest.mark.agent

OWN, STACKS = "a.test", "b.test"
PROGRAM = """
import json, os
from pulumi_bordure import AppRoutes, Cluster

cluster = Cluster("banc", timeout=6)
for name, app in json.loads(os.environ["APPS"]).items():
    AppRoutes(name, {"team": "a", "hosts": ["a.test"], **app}, cluster)
"""


def platform(**teams):
    declared = {
        "a": {
            "namespaces": ["a", "a-jobs"],
            "hosts": [OWN, "*.a.test", *({"name": name, "tls": "passthrough"} for name in ("tls.test", "*.tls.test"))],
            "deployers": [{"group": "a"}],
            "regex": True,
        },
        "b": {"hosts": [STACKS]},
    }
    declared = {name: declared[name] | teams.get(name, {}) for name in declared}
    app = {"team": "b", "hosts": [STACKS], "to": "web:8080", "manifests": ["web.yaml"]}
    return minimal_config(teams=declared, apps={"web": app}, gatewayApi={"channel": "experimental"})


def teams_route(*parents, name="own"):
    refs = [o.parent(OWN, name, "gateway", kind=kind) for kind, name in parents]
    return o.route(o.rule(to=[o.backend("web", 8080)]), key=f"a/{name}", hosts=[OWN], parents=refs)


ON_GATEWAY, ON_SET = ("Gateway", "shared"), ("ListenerSet", "shared.a")


@pytest.fixture(scope="module")
def edge(project):
    project.write("web.yaml", workload("web"))
    project.init(platform()).up()
    project.trust()
    project.apply([*workload("web", "a"), *workload("next", "a"), *workload("dead", "a", targetPort=1)])
    return project


@pytest.fixture(scope="module")
def team(edge):
    return {"KUBECONFIG": str(edge.bench.kubeconfig_for("developer", ["a"]))}


@pytest.fixture
def own_route(edge, team):
    edge.apply([teams_route(ON_GATEWAY)], env=team)
    for address in NODES.values():
        eventually(lambda address=address: edge.curl(f"https://{OWN}/", address=address).backend == "web")
    yield
    edge.kubectl("delete", "httproute", "own", "-n", "a")


def deploy(edge, config):
    edge.configure(config)
    return edge.up()


@pytest.mark.long
def test_listener_sets_go_on_and_off_without_loss(edge, team, own_route):
    in_sets = platform(a={"listenerSet": True}, b={"listenerSet": True})
    with no_request_lost(edge, NODES.values(), OWN, STACKS):
        said = refused(edge, in_sets)
        assert errors(said) == {"route-detached"}
        assert "HTTPRoute a/own of the team a" in said and "name: shared.a, sectionName: a.test" in said

        edge.apply([teams_route(ON_GATEWAY, ON_SET)], env=team)
        said = deploy(edge, in_sets)
        assert "No traffic changes" not in said and "traffic-interrupted" not in said
        assert edge.bordure("doctor", f"https://{OWN}/", "--stack", "banc")[0] == 0
        edge.apply([teams_route(ON_SET)], env=team)
        assert errors(refused(edge, platform())) == {"route-detached"}

        edge.apply([teams_route(ON_GATEWAY, ON_SET)], env=team)
        deploy(edge, platform())
    assert edge.get("listenerset", "shared.a", "gateway") is None
    assert edge.bordure("audit", "--stack", "banc")[1]["findings"] == []


@pytest.mark.long
def test_a_host_with_a_live_route_cannot_move_and_can_go(edge, own_route):
    rest = platform()["teams"]["a"]["hosts"][1:]
    with no_request_lost(edge, NODES.values(), OWN, STACKS):
        said = refused(edge, platform(a={"hosts": rest}, b={"hosts": [STACKS, OWN]}))
    assert errors(said) == {"route-detached"} and "HTTPRoute a/own of the team a from a.test" in said
    with no_request_lost(edge, NODES.values(), STACKS):
        said = deploy(edge, platform(a={"hosts": rest}))
        assert "route-detached" in warnings(said) and "HTTPRoute a/own of the team a serves a.test" in said
        deploy(edge, platform())


@pytest.mark.long
def test_a_teams_own_program_goes_through_the_stages(edge, team, tmp_path):
    own = Project(edge.bench, tmp_path, "team")
    (tmp_path / "__main__.py").write_text(PROGRAM)

    def given(**apps):
        own.env |= team | {"APPS": json.dumps(apps)}
        return own

    given(web={"to": "web:8080"}).init().up()
    with no_request_lost(edge, NODES.values(), OWN) as traffic:
        said = given(web={"to": "dead:8080"}).failing_up()
        assert "for a/dead:8080" in said and "nothing was changed for users" in said
        wrong = {"url": f"https://{OWN}/", "to": "a/web"}
        assert "expectation-failed" in errors(given(web={"to": "next:8080", "expect": [wrong]}).failing_up())
        assert traffic.backends(OWN) == {"web"}

        extra = {"rules": [{"path": "/extra", "to": "web:8080"}]}
        assert "now: a/next:8080" in given(web={"to": "next:8080", "bothParents": True}, extra=extra).up()
        assert traffic.backends(OWN) == {"next"}
        given(web={"to": "next:8080", "bothParents": True}).up()
        assert edge.curl(f"https://{OWN}/extra").backend == "next"
    assert helper_objects(edge) == []
    own.pulumi("destroy", "--yes", "--skip-preview")
    assert edge.curl(f"https://{OWN}/").status == 404


@pytest.mark.long
def test_max_routes(edge, team):
    deploy(edge, platform(a={"maxRoutes": 2}))
    made = [edge.apply([teams_route(ON_GATEWAY, name=f"r{n}")], env=team, check=False) for n in range(3)]
    assert [each.returncode for each in made] == [0, 0, 1] and "exceeded quota" in made[2].stderr
    edge.kubectl("delete", "httproute", "r0", "r1", "-n", "a", env=team)
    deploy(edge, platform())


@pytest.mark.parametrize("count", [50, pytest.param(1000, marks=pytest.mark.long)])
def test_no_act_of_a_team_stalls_the_gateway(edge, team, count):
    """BORDURE_ACTS and BORDURE_SEED choose how many, and which."""
    count, seed = int(os.environ.get("BORDURE_ACTS", count)), os.environ.get("BORDURE_SEED", "1")
    argv = (sys.executable, "-m", "tests.journeys.agent.team_acts", str(count), seed, team["KUBECONFIG"])
    output = edge.bench.run(*argv, cwd=CHECKOUT, timeout=7200).stdout
    print(output)
    seen = json.loads(output.splitlines()[-1])
    assert seen["stalled"] == []
    assert min(seen["admitted"], seen["denied"]) > count / 10


def to_web(name, kind="HTTPRoute", *matches, **rule):
    host = "tls.test" if kind == "TLSRoute" else OWN
    rules, parents = o.rule(*matches, to=[o.backend("web", 8080)], **rule), [o.parent(host, "shared", "gateway")]
    return o.route(rules, key=f"a/{name}", kind=kind, hosts=[host], parents=parents)


@pytest.mark.long
def test_doctor_names_a_port_that_is_passed_through_and_asked(edge, team, own_route):
    """Such routes may be older than the policy."""
    assert "same port of a Service" in edge.apply([to_web("db", "TLSRoute")], env=team, check=False).stderr
    name = "validatingadmissionpolicybinding/bordure-stalls.shared.httproute"
    edge.kubectl("patch", name, "--type=merge", "-p", json.dumps({"spec": {"validationActions": ["Warn"]}}))
    eventually(lambda: edge.apply([to_web("db", "TLSRoute")], env=team, check=False).returncode == 0)
    edge.kubectl("patch", name, "--type=merge", "-p", json.dumps({"spec": {"validationActions": ["Deny"]}}))
    try:
        _, report = edge.bordure("doctor", f"https://{STACKS}/", "--stack", "banc")
    finally:
        edge.kubectl("delete", "tlsroute", "db", "-n", "a", env=team)
    (stall,) = (found["message"] for found in report["findings"] if found["code"] == "route-stalls-gateway")
    assert "TLSRoute a/db of the team a" in stall and "HTTPRoute a/own sends requests to a/web:8080" in stall


@pytest.mark.long
def test_routes_do_not_outgrow_the_gateway_together(edge, team):
    """Each takes a twenty-seventh of the room."""
    headers = {"set": [{"name": f"h{number}", "value": "x" * 4096} for number in range(14)]}
    filters = [{"type": "ResponseHeaderModifier", "responseHeaderModifier": headers}]
    routes = [to_web(f"large-{number}", "HTTPRoute", f"/{number}", filters=filters) for number in range(40)]
    try:
        assert "too little room" in edge.apply(routes, env=team, check=False).stderr
        edge.apply([to_web("small", "HTTPRoute", "/small", filters=[o.rewrite(path=o.new_path("/late"))])], env=team)
        eventually(lambda: "/late" in edge.curl(f"https://{OWN}/small").body)
    finally:
        edge.kubectl("delete", "httproute", "--all", "-n", "a", env=team)
