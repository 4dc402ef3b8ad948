"""Changes of a live route, good and bad, under load on both nodes. No client retries."""

import copy
import json
import re

import pytest

from bench.addresses import NODES
from bench.projects import minimal_config, workload
from tests.checks import errors, helper_objects, recover, warnings
from tests.journeys.killing import Point, up_until
from tests.project import eventually
from tests.traffic import no_request_lost, steady_traffic

from .nodes import SECOND, envoy_held

pytestmark = pytest.mark.agent

SHOP = "shop.banc.test"
URL = f"https://{SHOP}/"
DEAD = workload("dead", targetPort=1)
"""Its pod is ready, and its Service leads to a port on which nothing listens."""
WORKLOADS = [*workload("web"), *workload("next"), *DEAD]


def stack(more=(), timeout=60, **app):
    web = {"team": "shop", "hosts": [SHOP], "manifests": ["web.yaml"], **({} if "rules" in app else {"to": "web:8080"})}
    teams = {"shop": {"hosts": [SHOP], "deployers": [{"group": "shop"}]}}
    return minimal_config(teams=teams, apps={"web": web | app, **dict(more)}, gate={"timeout": timeout})


@pytest.fixture(scope="module")
def installed(project):
    project.write("web.yaml", WORKLOADS)
    project.init(stack()).up()
    project.trust()
    return project


@pytest.fixture
def edge(installed):
    """Serves `web`, whatever the test before it left."""
    installed.write("web.yaml", WORKLOADS)
    installed.configure(stack())
    if installed.curl(URL).backend != "web" or not getattr(installed, "is_plain", True):
        installed.up()
    installed.is_plain = False
    yield installed
    assert helper_objects(installed) == []


def loaded(edge):
    return no_request_lost(edge, NODES.values(), SHOP)


def recorded(edge):
    """The backends of the route, as the state has them."""
    (route,) = (each for each in edge.state() if each["urn"].endswith("HTTPRoute::shop/web"))
    return [backend["name"] for rule in route["inputs"]["spec"]["rules"] for backend in rule.get("backendRefs", ())]


def fails_unnoticed(edge, **app):
    """Gives the diagnostics of a change that no user may notice."""
    edge.configure(stack(timeout=6, **app))
    with loaded(edge) as traffic:
        said = edge.failing_up()
        assert traffic.backends(SHOP) == {"web"}
    assert said.count("error[change-failed]") == 1
    assert "nothing was changed for users: rule 0 of HTTPRoute shop/web goes to shop/web:8080" in said
    assert recorded(edge) == ["web"]
    edge.is_plain = app.get("manifests") is None
    return said


def moves(edge, name):
    edge.configure(stack(to=f"{name}:8080"))
    return edge.up()


@pytest.mark.long
def test_a_backend_that_never_gets_ready(edge):
    manifests = ["web.yaml", edge.write("sick.yaml", workload("sick", ready=False))]
    said = fails_unnoticed(edge, to="sick:8080", manifests=manifests)
    assert "workload-not-ready" in errors(said) and "shop/sick" in said


@pytest.mark.long
def test_a_healthy_backend_that_is_slow_to_start(edge):
    deployment, service = workload("slow")
    deployment["spec"]["template"]["spec"]["containers"][0]["env"].append({"name": "START_SECONDS", "value": "8"})
    edge.write("web.yaml", [*WORKLOADS[2:], deployment, service])
    with loaded(edge) as traffic:
        moves(edge, "slow")
        assert traffic.backends(SHOP) == {"slow"}
    assert edge.get("service", "web", "shop") is None


@pytest.mark.parametrize("switches", [2, pytest.param(20, marks=pytest.mark.long)])
def test_moving_between_ready_backends(edge, switches):
    with loaded(edge) as traffic:
        for name in ["next", "web"] * (switches // 2):
            said = moves(edge, name)
            assert traffic.backends(SHOP) == {name}
    assert "was: shop/next:8080; team shop" in said and "now: shop/web:8080; team shop" in said
    assert "No traffic changes." in edge.up("--expect-no-changes")
    edge.is_plain = True


@pytest.mark.long
def test_changes_that_keep_their_backends(edge):
    """Their helpers go with the switch, and not after it."""

    def split(weight, **rule):
        to = [{"service": "web", "port": 8080, "weight": weight}, {"service": "next", "port": 8080, "weight": 5}]
        return [{"to": to}, {"path": "/delay", "to": "next:8080", **rule}]

    with loaded(edge) as traffic:
        for weight in (5, 4, 6, 3, 7, 5):
            edge.configure(stack(rules=split(weight)))
            edge.up()
            assert helper_objects(edge) == []
        edge.configure(stack(rules=split(5, timeout="100ms"), probe={"path": "/delay/1"}, timeout=6))
        assert "nothing was changed for users" in edge.failing_up()
    assert {each["pod"].rsplit("-", 2)[0] for each in traffic.requests} == {"web", "next"}
    assert edge.curl(f"{URL}delay/1").backend == "next"
    edge.configure(stack())
    edge.up()


@pytest.mark.long
def test_most_of_the_weight_to_a_wrong_target_port(edge):
    split = [{"service": "web", "port": 8080, "weight": 10}, {"service": "dead", "port": 8080, "weight": 90}]
    said = fails_unnoticed(edge, to=split)
    assert "for shop/dead:8080, a backend of rule 0" in said
    (again,) = re.findall(r"To run this gate again: (.*)", said)
    assert "shop/dead:8080" in edge.run("sh", "-c", f"{again} --timeout 5", check=False).stderr
    assert edge.curl(URL).backend == "web"


@pytest.mark.long
def test_a_dead_prefix_beside_a_healthy_exact_path(edge):
    said = fails_unnoticed(edge, rules=[{"exactPath": "/", "to": "web:8080"}, {"path": "/", "to": "dead:8080"}])
    assert "for shop/dead:8080, a backend of rule 1" in said


@pytest.mark.long
def test_an_assertion_that_the_new_backend_breaks(edge):
    rules = [{"exactPath": "/", "to": "next:8080", "rewrite": {"path": "/status/500"}}]
    said = fails_unnoticed(edge, rules=rules, expect=[{"url": URL, "status": 200}])
    assert "expectation-failed" in errors(said) and "gets 500, and should get 200" in said


@pytest.mark.long
def test_a_new_app_that_would_take_the_requests_to_a_dead_backend(edge):
    front = {"team": "shop", "hosts": [SHOP], "rules": [{"exactPath": "/", "to": "dead:8080"}]}
    with loaded(edge) as traffic:
        edge.configure(stack({"front": front}, timeout=6))
        assert "nothing was changed for users" in edge.failing_up()
        assert edge.get("httproute", "front", "shop") is None
        front["rules"][0]["to"] = "next:8080"
        edge.configure(stack({"front": front}))
        edge.up()
        assert traffic.backends(SHOP) == {"next"}
    edge.configure(stack())
    edge.up()
    assert edge.curl(URL).backend == "web"
    edge.is_plain = True


@pytest.mark.long
def test_an_image_that_never_starts(edge):
    broken = copy.deepcopy(WORKLOADS)
    broken[0]["spec"]["template"]["spec"]["containers"][0]["image"] = "example.org/echo:absent"
    edge.write("web.yaml", broken)
    edge.configure(stack(timeout=6))
    with loaded(edge):
        said = edge.failing_up()
    assert errors(said) == {"workload-not-ready", "change-failed"}
    assert re.search("container app: (ErrImagePull|ImagePullBackOff)", said), "a kubelet shows these in turn"


@pytest.mark.long
def test_a_timeout_that_is_too_short(edge):
    rules = [{"to": "next:8080"}, {"path": "/delay", "to": "next:8080", "timeout": "100ms"}]
    assert "backend-timeout" in errors(fails_unnoticed(edge, rules=rules, probe={"path": "/delay/1"}))
    assert edge.outputs()["urls"] == {"web": [URL[:-1]]}


@pytest.mark.long
def test_a_removal_that_one_envoy_does_not_take(edge):
    extra = {"team": "shop", "hosts": [SHOP], "rules": [{"path": "/extra", "to": "next:8080"}]}
    edge.configure(stack({"extra": extra}))
    edge.up()
    edge.configure(stack(timeout=5))
    with loaded(edge):
        with envoy_held(edge, SECOND):
            for _ in range(2):
                said = edge.failing_up()
                assert "192.0.2.11:443: HTTPRoute shop/extra is deleted, and the proxy still serves it" in said
        edge.configure(stack())
        edge.up()
    assert edge.curl(f"{URL}extra", address=NODES["banc-2"]).backend == "web"
    edge.is_plain = True


@pytest.mark.long
def test_a_host_that_one_envoy_does_not_drop(edge):
    config = stack()
    config["teams"]["shop"]["hosts"].append("old.banc.test")
    edge.configure(config)
    edge.up()
    edge.configure(stack(timeout=5))
    with envoy_held(edge, SECOND):
        assert "old.banc.test at 192.0.2.11:443: this host is removed" in edge.failing_up()


@pytest.mark.long
def test_a_service_that_the_team_deployed(edge):
    edge.configure(stack(to="theirs:8080"))
    said = edge.failing_up()
    assert errors(said) == {"backend-missing"} and "does not exist in the cluster either" in said
    edge.apply(workload("theirs", "shop"))
    with loaded(edge) as traffic:
        assert "backend-missing" not in moves(edge, "theirs")
        assert traffic.backends(SHOP) == {"theirs"}


@pytest.mark.parametrize(
    ("sign", "then"),
    [
        pytest.param(r'"verb":"patch".*"name":"web\.gate-', "next", marks=pytest.mark.long, id="rehearsing"),
        pytest.param(r'"requestURI":"[^"]*/httproutes/web\?fieldManager=bordure"', "web", id="switching"),
        pytest.param(r'"verb":"delete".*"name":"web\.gate-', "web", marks=pytest.mark.long, id="releasing"),
    ],
)
@pytest.mark.long
def test_the_next_run_sets_right_what_a_kill_left(edge, sign, then):
    moves(edge, "next")
    moves(edge, "web")  # The state now holds this very step, so Pulumi alone would see nothing to do.
    edge.configure(stack(to="next:8080"))
    with loaded(edge) as traffic:
        with up_until(edge, Point("stage", sign + ".*ResponseComplete|ResponseComplete.*" + sign, in_audit_log=True)):
            pass
        assert helper_objects(edge)
        edge.pulumi("cancel", "--yes")
        moves(edge, then)
        assert traffic.backends(SHOP) == {then}
    recover(edge)
    edge.up()
    edge.up("--expect-no-changes")


@pytest.mark.long
def test_a_target_that_leaves_out_the_gate(edge):
    edge.configure(stack(to="next:8080"))
    assert "gate-skipped" in warnings(edge.up("--target", "**HTTPRoute::shop/web"))
    assert "gate-skipped" not in warnings(edge.up())


@pytest.mark.long
def test_a_weight_change_fits_on_one_screen(edge):
    def split(weight):
        return stack(to=[{"service": "web", "port": 8080, "weight": weight}, {"service": "next", "port": 8080}])

    edge.configure(split(9))
    edge.up()
    edge.configure(split(1))
    for flags in ((), ("--diff",)):
        preview = edge.pulumi("preview", *flags)
        said = preview.stdout + preview.stderr  # With --diff, a current Pulumi puts all messages there.
        assert "now: shop/next:8080 50%, shop/web:8080 50%" in said, said
        # Where there is no terminal, this Pulumi also prints a row for each resource that stays as it is.
        lines = [line for line in said.splitlines() if not re.fullmatch(r" {4}\S+:\S+:\S+ \S+ *|@ .*", line)]
        assert len(lines) <= (60 if flags else 35), said


@pytest.mark.long
def test_the_load_notices_a_move_without_the_stages(edge):
    """By hand, as `kubectl apply` would. Cilium loses requests then, in some of the moves at least."""

    def send_to(name):
        patch = [{"op": "replace", "path": "/spec/rules/0/backendRefs/0/name", "value": name}]
        edge.kubectl("patch", "httproute", "web", "-n", "shop", "--type=json", "-p", json.dumps(patch))
        eventually(lambda: edge.curl(URL).backend == name)

    with steady_traffic(edge, NODES.values(), SHOP) as traffic:
        for _ in range(15):
            if not traffic.lost:
                send_to("next")
                send_to("web")
    assert traffic.lost
    edge.is_plain = True
