"""`up` and `verify` are never green while users get errors, and `up` mends routes that were changed by hand."""

import json
import re
import sys

import pytest
import yaml

from bench.projects import minimal_config, workload
from tests.checks import errors, helper_objects, warnings
from tests.project import Project, eventually

pytestmark = pytest.mark.bench

HOST = "shop.banc.test"
URL = f"https://{HOST}/"
OTHERS = [
    *workload("next"),
    *workload("broken", env={"FAIL_STATUS": 500}),
    *workload("empty", env={"FAIL_STATUS": 404}),
    *workload("flaky", env={"FAIL_STATUS": 500, "FAIL_PERCENT": 2}),
    *workload("closed", env={"FAIL_STATUS": 503}),
    *workload("strict", env={"FAIL_STATUS": 404, "FAIL_PATH": "/bordure-probe"}),
    *workload("rpc", port_name="grpc", env={"FAIL_STATUS": 500}, appProtocol="kubernetes.io/h2c"),
]
TEAM_PROGRAM = """
from pulumi_bordure import AppRoutes, Cluster

rule = {"path": "/own", "rewrite": {"path": "/"}, "to": "next:8080"}
AppRoutes("own", {"team": "shop", "hosts": ["shop.banc.test"], "rules": [rule]}, Cluster("banc"))
"""
INTERRUPTED_SWITCH = """
import builtins, pathlib, sys
from bordure.cli.inputs import read_plan
from bordure.cluster.api import ApiClient
from bordure.deploy import stages
from bordure.plan import steps

def switch_and_fail(*arguments, switch=stages.AppChange._switch_users):
    switch(*arguments)
    raise getattr(builtins, sys.argv[1])("planted")

stages.AppChange._switch_users = switch_and_fail
plan = read_plan("banc", pathlib.Path())
step = steps.ChangeApp(app=plan.apps["web"].proof, listeners=plan.apps["web"].listeners)
stages.change_app(ApiClient("banc"), plan.step_options, step)
"""


def stack(timeout=60, more=(), **app):
    web = {"team": "shop", "hosts": [HOST], "manifests": ["web.yaml"], **({} if "rules" in app else {"to": "web:8080"})}
    apps = {"web": web | app, **dict(more)}
    teams = {"shop": {"hosts": [HOST], "deployers": [{"group": "shop"}]}}
    return minimal_config(teams=teams, apps=apps, gate={"timeout": timeout})


@pytest.fixture(scope="module")
def installed(project):
    project.write("web.yaml", [*workload("web"), *OTHERS])
    return project.deploy(stack())


@pytest.fixture
def edge(installed):
    """Serves `web`, whatever the test before it left."""
    installed.write("web.yaml", [*workload("web"), *OTHERS])
    if installed.curl(URL).backend != "web":
        installed.deploy(stack())
    installed.configure(stack())
    yield installed
    assert helper_objects(installed) == []


def refused(edge, **app):
    edge.configure(stack(timeout=6, **app))
    said = edge.failing_up()
    assert "nothing was changed for users" in said and edge.curl(URL).backend == "web"
    return said


def patch(edge, name, namespace, *operations):
    edge.kubectl("patch", "httproute", name, "-n", namespace, "--type=json", "-p", json.dumps(operations))


def test_a_new_backend_that_answers_404(edge):
    said = refused(edge, to="empty:8080")
    assert errors(said) == {"worse-than-before", "change-failed"}
    assert "/ gets 404 from the backend, where users got 200 before this change" in said


@pytest.mark.long
def test_a_new_backend_that_answers_500(edge):
    assert "/ gets 500 from the backend, where users got 200" in refused(edge, to="broken:8080")


@pytest.mark.long
def test_a_healthy_probe_does_not_switch_the_comparison_off(edge):
    edge.write("web.yaml", [*workload("web"), *OTHERS, *workload("half", env={"FAIL_STATUS": 404, "FAIL_PATH": "/a"})])
    said = refused(edge, rules=[{"path": "/a", "to": "half:8080"}, {"to": "half:8080"}], probe={"path": "/healthz"})
    assert "/a gets 404 from the backend, where users got 200" in said


@pytest.mark.long
def test_a_canary_that_fails_one_request_in_fifty(edge):
    split = [{"service": "web", "port": 8080, "weight": 99}, {"service": "flaky", "port": 8080, "weight": 1}]
    edge.configure(stack(timeout=3600, to=split))
    said = edge.failing_up()
    assert "for shop/flaky:8080" in said and "gets 500" in said and "nothing was changed for users" in said


@pytest.mark.long
def test_an_application_that_has_no_made_up_path(edge):
    """Once that 404 is said to be meant, the next version needs no such word: it is no worse than this one."""
    (advice,) = re.findall(r"add (\{.*\}) to the app's expect", refused(edge, to="strict:8080"))
    edge.deploy(stack(to="strict:8080", expect=[yaml.safe_load(advice)]))
    edge.deploy(stack(to=[{"service": "strict", "port": 8080, "weight": 2}]))
    edge.configure(stack(timeout=6, to="empty:8080", expect=[{"url": f"{URL}no", "to": "shop/empty", "status": 404}]))
    assert "/ gets 404 from the backend, where users got 200" in edge.failing_up()


@pytest.mark.long
def test_a_maintenance_page(edge):
    rules = [{"to": "closed:8080"}, {"path": "/api", "to": "closed:8080"}]
    edge.deploy(stack(rules=rules, probe={"status": 503}))
    assert edge.curl(f"{URL}api").status == 503
    assert edge.bordure("verify", "--stack", "banc")[0] == 0


@pytest.mark.long
def test_an_image_that_was_broken_by_hand_and_its_repair(edge):
    edge.kubectl("set", "env", "deployment/web", "-n", "shop", "FAIL_STATUS=500")
    eventually(lambda: all(edge.curl(URL).status == 500 for _ in range(5)))
    edge.configure(stack(timeout=8, probe={"path": "/healthz"}))
    said = edge.failing_up()
    assert errors(said) == {"application-error", "worse-than-before", "change-failed"}
    assert f"users now get 500 for 5 of 5 requests to {URL}" in said and "restore the config" in said
    code, report = edge.bordure("verify", "--stack", "banc")
    assert (code, {finding["code"] for finding in report["findings"]}) == (1, {"application-error"})

    edge.deploy(stack(to="next:8080"))
    assert edge.curl(URL).backend == "next"
    edge.kubectl("set", "env", "deployment/web", "-n", "shop", "FAIL_STATUS-")


@pytest.mark.long
def test_an_image_that_answers_404_in_place(edge):
    edge.up()
    edge.write("web.yaml", [*workload("web", env={"FAIL_STATUS": 404}), *OTHERS])
    edge.configure(stack(timeout=15))
    for _ in range(2):
        said = edge.failing_up()
        assert errors(said) == {"worse-than-before", "change-failed"} and "nothing was changed for users" in said
        assert edge.curl(URL).backend == "web"


@pytest.mark.long
def test_a_node_port_and_a_grpc_backend_that_fail(edge):
    spec = {
        "parentRefs": edge.get("httproute", "web", "shop")["spec"]["parentRefs"],
        "hostnames": [HOST],
        "rules": [{"matches": [{"method": {"service": "shop.Cart"}}], "backendRefs": [{"name": "rpc", "port": 8080}]}],
    }
    route = {"apiVersion": "gateway.networking.k8s.io/v1", "kind": "GRPCRoute", "metadata": {"name": "rpc"}}
    apps = {
        "port": ({"team": "shop", "to": "broken:8080", "nodePort": True}, "/ gets 500 from the backend"),
        "rpc": ({"team": "shop", "manifests": [edge.write("rpc.yaml", [route | {"spec": spec}])]}, "gRPC's INTERNAL"),
    }
    for name, (app, cause) in apps.items():
        edge.configure(stack(timeout=8, more={name: app}))
        said = edge.failing_up()
        assert "application-error" in errors(said) and cause in said
    edge.deploy(stack())


@pytest.mark.parametrize("exception", ["KeyError", "KeyboardInterrupt"])
def test_any_exception_in_a_switch_puts_the_old_rules_back(edge, exception):
    edge.configure(stack(to="next:8080"))
    said = edge.run(sys.executable, "-c", INTERRUPTED_SWITCH, exception, check=False).stderr
    assert "planted" in said and "the old rules were put back, and proven" in said
    assert edge.curl(URL).backend == "web"


def test_routes_that_were_changed_by_hand(edge):
    patch(edge, "web", "shop", {"op": "replace", "path": "/spec/rules/0/backendRefs/0/name", "value": "next"})
    edge.kubectl("delete", "httproute", "shared-redirect", "-n", "gateway")
    eventually(lambda: edge.curl(URL).backend == "next")
    said = edge.up()
    assert warnings(said) >= {"drift-changed", "drift-missing"} and "HTTPRoute shop/web was edited outside" in said
    assert edge.curl(URL).backend == "web" and edge.curl(f"http://{HOST}/").status == 301

    before = len(edge.audit_log())
    assert "drift-" not in edge.up("--expect-no-changes")
    assert [event for event in edge.audit_log()[before:] if event["requestURI"].count("httproutes")] == []


@pytest.mark.long
@pytest.mark.parametrize("flags", [(), ("--refresh",)])
def test_a_route_that_was_deleted(edge, flags):
    edge.up()
    edge.kubectl("delete", "httproute", "web", "-n", "shop")
    edge.up(*flags)
    assert edge.curl(URL).backend == "web"
    edge.up("--refresh")
    edge.up("--expect-no-changes")


@pytest.mark.long
def test_a_mend_is_not_green_before_envoy_has_it(edge):
    """The edited route shows the stack's own revision, and answers well."""
    edge.deploy(stack(rules=[{"to": "web:8080"}, {"path": "/old", "redirect": {"path": "/new"}}]))
    patch(edge, "web", "shop", {"op": "replace", "path": "/spec/rules/0/backendRefs/0/name", "value": "next"})
    eventually(lambda: edge.curl(URL).backend == "next")
    edge.configure(stack(timeout=6, rules=[{"to": "web:8080"}, {"path": "/old", "redirect": {"path": "/new"}}]))
    edge.kubectl("annotate", "nodes", "--all", "bench/hold-envoy=true")
    try:
        assert "still serves the former revision of HTTPRoute shop/web" in edge.failing_up()
    finally:
        edge.kubectl("annotate", "nodes", "--all", "bench/hold-envoy-")


@pytest.mark.long
def test_a_teams_own_program_mends_its_route(edge, tmp_path):
    team = Project(edge.bench, tmp_path, stack="mended")
    (tmp_path / "__main__.py").write_text(TEAM_PROGRAM)
    team.env["KUBECONFIG"] = str(edge.bench.kubeconfig_for("shop-ci", groups=["shop"]))
    team.init().up()
    added = {"op": "add", "path": "/spec/rules/0/timeouts", "value": {"request": "9s"}}
    patch(edge, "own", "shop", {"op": "remove", "path": "/spec/rules/0/filters"}, added)
    eventually(lambda: edge.curl(f"{URL}own").echo["path"] == "/own")
    assert "drift-changed" in warnings(team.up())
    assert edge.curl(f"{URL}own").echo["path"] == "/"
    assert "timeouts" not in edge.get("httproute", "own", "shop")["spec"]["rules"][0]
    for flags in ((), ("--refresh",)):
        edge.kubectl("delete", "httproute", "own", "-n", "shop")
        team.up(*flags)
        assert edge.curl(f"{URL}own").backend == "next"
    team.up("--expect-no-changes")
    team.pulumi("destroy", "--yes", "--skip-preview")
    assert edge.get("httproute", "own", "shop") is None
