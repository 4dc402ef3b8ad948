"""Rollouts in steps, judged by the requests of users on both nodes. No client retries."""

import re

import pytest

from tests.checks import errors, recover
from tests.journeys.killing import Point, interrupt_up_at, up_until
from tests.project import Project

from .releasing import BROKEN_FOR_USERS, SHOP, declare, loaded, message_of, recorded, unnoticed, version

pytestmark = pytest.mark.agent

QUICK = {"steps": [25, 50], "hold": "2s", "minRequests": 30}
TEAM_PROGRAM = """
import pulumi
from pulumi_bordure import AppRoutes, Cluster

rule = {"path": "/cart", "to": pulumi.Config().require("to")}
rollout = {"steps": [50], "hold": "2s", "minRequests": 20}
AppRoutes("own", {"team": "shop", "hosts": ["shop.banc.test"], "rules": [rule], "rollout": rollout}, Cluster("banc"))
"""


def as_backend(project, rollout, more=(), **env):
    objects = [*version("one"), *version("two", "next", **env)]
    return declare(project, objects, more=more, to="next:8080", rollout=rollout)


def in_place(project, rollout, more=(), **env):
    return declare(project, version("two", **env), more=more, rollout=rollout)


def weights(project):
    backends = project.get("httproute", "web", "shop")["spec"]["rules"][0]["backendRefs"]
    return {re.sub("-trial-.*", "-trial", backend["name"]): backend["weight"] for backend in backends}


@pytest.mark.long
@pytest.mark.parametrize("change", [in_place, as_backend])
def test_a_good_version_goes_through_its_steps(edge, change):
    preview = change(edge, QUICK).pulumi("preview").stdout
    assert "web is rolled out in steps: 25%, 50%, then all" in preview
    with unnoticed(edge) as traffic:
        said = edge.up()
        assert traffic.messages() == {"two"}
    for title in (r"step 1 of 2 \(25%\)", r"step 2 of 2 \(50%\)"):
        assert re.search(rf"{title} passed: shop/\w+:8080: \d+ requests.*, 0 errors, 99% within [\d.]+ ms", said), said
    messages = [each["message"] for each in traffic.requests]
    mixed = messages[messages.index("two") :][:100]
    assert 5 < mixed.count("two") < 60
    assert "rolled out in steps" not in edge.up("--expect-no-changes")


@pytest.mark.parametrize("change", [as_backend, pytest.param(in_place, marks=pytest.mark.long)])
def test_a_version_that_fails_a_path_of_its_users(edge, change):
    with loaded(edge) as traffic:
        said = change(edge, {"steps": [5, 50], "hold": "60s"}, **BROKEN_FOR_USERS).failing_up()
        assert traffic.messages() == {"one"}
    assert errors(said) == {"users-get-errors", "change-failed"} and "the old rules were put back, and proven" in said
    assert "in step 1 of 2 (5%)" in said and {each["status"] for each in traffic.lost} == {500}
    assert len(traffic.lost) < 50, "it is back before it has had minRequests"
    assert weights(edge) == {"web": 1} and message_of(recorded(edge, "Deployment")) == "one"
    edge.serves_one = True


@pytest.mark.long
def test_a_version_that_is_slower_than_max_latency(edge):
    limit = {"maxLatency": "100ms"}
    with unnoticed(edge):
        said = as_backend(edge, QUICK | limit, FAIL_DELAY_SECONDS=0.2, FAIL_PATH="/cart").failing_up()
    assert errors(said) == {"too-slow", "change-failed"} and weights(edge) == {"web": 1}
    edge.serves_one = True


@pytest.mark.long
def test_with_no_users_the_gate_sends_its_own_requests(edge):
    said = as_backend(edge, QUICK).up()
    assert re.search(r"step 2 of 2 \(50%\) passed: shop/next:8080: \d+ requests \(\d\d of them the gate's own\)", said)


@pytest.mark.long
def test_a_step_that_gets_no_requests_does_not_pass(edge):
    """The allow-list keeps the gate out."""
    closed = {"access": {"from": ["198.51.100.0/24"]}, "timeout": 10}
    declare(edge, version("one"), **closed).up()
    said = declare(edge, version("two"), rollout=QUICK, **closed).failing_up()
    assert errors(said) == {"too-few-requests", "change-failed"} and weights(edge) == {"web": 1}


@pytest.mark.long
def test_another_routes_errors_at_the_same_service_do_not_count(edge):
    """Its users get 500 from both Services, and would make the new one look bad or the old one an excuse."""
    failing = [
        {"path": f"/{name}", "rewrite": {"path": "/status/500"}, "to": f"{name}:8080"} for name in ("web", "next")
    ]
    expect = [{"url": f"https://{SHOP}{rule['path']}", "to": "shop/" + rule["to"], "status": 500} for rule in failing]
    more = {"other": {"team": "shop", "hosts": [SHOP], "rules": failing, "expect": expect}}
    declare(edge, [*version("one"), *version("two", "next")], more=more).up()
    with loaded(edge, f"{SHOP}/next"):
        assert "(50%) passed" in as_backend(edge, QUICK, more).up()
    with loaded(edge, f"{SHOP}/web"):
        objects = [*version("one", **BROKEN_FOR_USERS), *version("two", "next")]
        declare(edge, objects, more=more, to="next:8080").up()
    with loaded(edge, f"{SHOP}/next"):
        said = declare(edge, objects, more=more, rollout=QUICK).failing_up()
    assert "users-get-errors" in errors(said) and "in step 1 of 2" in said


@pytest.mark.long
def test_a_change_that_cannot_go_by_weight_is_refused(edge):
    deployment, service = version("two")
    deployment["spec"]["strategy"] = {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}
    said = declare(edge, [deployment, service], rollout=QUICK).failing_up()
    assert "rollout-impossible" in errors(said) and "cannot be tried beside the live ones" in said
    rules = [{"to": "next:8080", "rewrite": {"path": "/v2"}}]
    said = declare(edge, [*version("one"), *version("two", "next")], rules=rules, rollout=QUICK).failing_up()
    assert "rollout-impossible" in errors(said) and "other paths, headers or logins" in said
    assert edge.curl(f"https://{SHOP}/").backend == "one"


@pytest.mark.long
def test_a_teams_own_program_needs_the_right_to_the_counters(edge, tmp_path):
    objects = [*version("one"), *version("blue", "blue"), *version("green", "green")]
    declare(edge, objects, metrics=False).up()
    team = Project(edge.bench, tmp_path, stack="own")
    (tmp_path / "__main__.py").write_text(TEAM_PROGRAM)
    team.env["KUBECONFIG"] = str(edge.bench.kubeconfig_for("shop-ci", groups=["shop"]))
    team.init().pulumi("config", "set", "to", "blue:8080")
    team.up()
    team.pulumi("config", "set", "to", "green:8080")
    said = team.failing_up()
    assert "no-counters" in errors(said) and "teams.NAME.metrics" in said and "nothing was changed for users" in said
    declare(edge, objects).up()
    with unnoticed(edge) as traffic:
        assert "step 1 of 1 (50%) passed" in team.up()
        assert traffic.messages() == {"green"}
    team.pulumi("destroy", "--yes", "--skip-preview")


HELD = QUICK | {"hold": "20s"}
IN_SECOND_STEP = Point("step 2", r"step 2 of 2 \(50%\) is live")


@pytest.mark.long
def test_ctrl_c_puts_the_old_version_back(edge):
    with unnoticed(edge) as traffic:
        interrupt_up_at(in_place(edge, {"steps": [50], "hold": "5m"}), Point("step 1", "is live on every address"))
        assert weights(edge) == {"web": 1} and traffic.messages() == {"one"}
    assert "the old rules were put back, and proven" in (edge.folder / "killed.log").read_text()
    edge.serves_one = True


@pytest.mark.long
@pytest.mark.parametrize("then", ["one", "two"])
def test_after_a_kill_the_next_run_goes_on_or_back(edge, then):
    with unnoticed(edge) as traffic:
        with up_until(in_place(edge, HELD), IN_SECOND_STEP):
            pass
        assert weights(edge) == {"web": 5000, "web-trial": 5000}
        (found,) = edge.bordure("doctor", "--stack", "banc")[1]["findings"]
        assert found["code"] == "change-unfinished" and "step 2 of 2 (50%) of a rollout" in found["message"]
        recover(edge)
        said = declare(edge, version(then), rollout=HELD).up()
        assert traffic.messages() == {then}
    assert "step 1 of 2" not in said and ("step 2 of 2 (50%) passed" in said) == (then == "two")
    edge.up("--expect-no-changes")
