"""Verify, and what doctor does with a stack or a team's rights, on an edge that `pulumi up` made."""

import contextlib
import json
import re
import subprocess
import sys

import pytest
import yaml

from bench import pki
from bench.projects import banc_config, workload, write_stack
from bordure.cli.inputs import read_plan
from bordure.plan.steps import kind_of
from tests.manifests import make
from tests.project import NODE, eventually

from .foreign_edge import API, route, tls_secret, to

pytestmark = pytest.mark.bench

PODINFO, BLOG, DB = "podinfo.banc.test", "blog.banc.test", "db.banc.test"
STACK = ("--stack", "banc")


def shipped(name, *rules, host=BLOG, kind="HTTPRoute", namespace="blog"):
    return route(*rules, key=f"{namespace}/{name}", host=host, section=host, parent="gateway/shared", kind=kind)


def under(path, **match):
    return {"matches": [{"path": {"value": path}, **match}]}


def redirect(status=302, **fields):
    return {"filters": [{"type": "RequestRedirect", "requestRedirect": {"statusCode": status, **fields}}]}


def call(service, method):
    return to("rpc", 9000) | {"matches": [{"method": {"service": service, "method": method}}]}


TEAMS_OWN = [
    *workload("rpc", "blog", port=9000, port_name="grpc", appProtocol="kubernetes.io/h2c"),
    *workload("db", "blog", port=8443, port_name="tls"),
    shipped(
        "more", under("/old") | redirect(301, hostname=PODINFO), under("/comments", method="POST") | to("blog", 9898)
    ),
    shipped("rpc", call("grpc.health.v1.Health", "Check"), call("blog.Posts", "Delete"), kind="GRPCRoute"),
    shipped("db", to("db", 8443), host=DB, kind="TLSRoute"),
]


def stack_config():
    config = banc_config()
    config["teams"]["blog"]["hosts"].append({"name": DB, "tls": "passthrough"})
    config["apps"]["direct"] = {"team": "blog", "to": "blog:9898", "nodePort": 30080}
    return config


def codes(report):
    return sorted({finding["code"] for finding in report["findings"]})


def gaps(report):
    return [gap["what"] for gap in report["notChecked"]]


def until(project, wanted, *argv, **options):
    """The first report that has exactly these codes."""
    reports = []

    def attempt():
        status, report = project.bordure(*argv, **options)
        reports[:] = [report]
        is_error = any(finding["severity"] == "error" for finding in report["findings"])
        return codes(report) == sorted(wanted) and status == int(is_error)

    with contextlib.suppress(AssertionError):
        eventually(attempt)
    assert codes(reports[0]) == sorted(wanted), reports[0]["findings"]
    return reports[0]


@pytest.fixture(scope="module")
def site(project):
    project.deploy(stack_config())
    project.apply(TEAMS_OWN)
    until(project, [], "verify", *STACK)
    return project


@pytest.fixture(scope="module")
def team(site):
    return {"KUBECONFIG": str(site.bench.kubeconfig_for("dev", groups=["demo-devs"]))}


@contextlib.contextmanager
def patched(site, kind, key, path, value):
    namespace, name = key.split("/")

    def put(content):
        patch = json.dumps([{"op": "replace", "path": "/" + "/".join(map(str, path)), "value": content}])
        site.kubectl("patch", kind, name, "-n", namespace, "--type=json", "-p", patch)

    before = site.get(kind, name, namespace)
    for step in path:
        before = before[step]
    put(value)
    try:
        yield
    finally:
        put(before)
    until(site, [], "verify", *STACK)


def secret_of(site, host):
    index = [each["name"] for each in site.get("gateway", "shared", "gateway")["spec"]["listeners"]].index(host)
    return ["spec", "listeners", index, "tls", "certificateRefs", 0, "name"]


def other_stack(site, name, **changes):
    write_stack(site.folder, stack_config() | changes, name)
    return "--stack", name


def test_every_rule_that_takes_a_safe_request_gets_one(site):
    status, report = site.bordure("verify", *STACK)
    assert (status, report["findings"]) == (0, [])
    seen = {(each["route"], each["rule"]): (each["status"], each["backends"]) for each in report["requests"]}
    assert {
        ("demo/podinfo", 0): (200, ["demo/podinfo-v2"]),
        ("blog/blog", 0): (200, ["blog/blog"]),
        ("blog/more", 0): (301, []),
        ("blog/rpc", 0): (200, ["blog/rpc"]),
        ("blog/db", 0): (200, ["blog/db"]),
    }.items() <= seen.items()
    assert gaps(report) == ["rule 1 of HTTPRoute blog/more", "rule 1 of GRPCRoute blog/rpc"]
    assert {each["url"] for each in report["requests"] if each["method"] != "GET"} == {
        f"https://{BLOG}/grpc.health.v1.Health/Check"
    }
    [split] = report["splits"]
    assert split["expected"] == {"demo/podinfo-v1": 0.9, "demo/podinfo-v2": 0.1}
    assert sum(split["counts"].values()) == 200
    assert report["nodePorts"] == [f"http://{NODE}:30080"]


def test_unsafe_methods_when_asked(site):
    status, report = site.bordure("verify", *STACK, "--unsafe")
    posted = {each["url"] for each in report["requests"] if each["method"] == "POST"}
    assert {f"https://{BLOG}/comments", f"https://{BLOG}/blog.Posts/Delete"} <= posted
    assert (status, gaps(report)) == (0, [])


def test_with_no_stack_it_verifies_what_is_live(site):
    status, report = site.bordure("verify")
    assert (status, report["findings"], len(report["splits"])) == (0, [], 1)


def test_weights_changed_by_hand(site):
    with patched(site, "httproute", "demo/podinfo", ["spec", "rules", 1, "backendRefs", 1, "weight"], 90):
        [finding] = until(site, ["wrong-split"], "verify", *STACK)["findings"]
        assert finding["file"] == "Pulumi.banc.yaml"
        until(site, [], "verify")


def test_a_backend_changed_by_hand(site):
    with patched(site, "httproute", "demo/podinfo", ["spec", "rules", 0, "backendRefs", 0, "name"], "podinfo-v1"):
        [finding] = until(site, ["wrong-backend"], "verify", *STACK)["findings"]
        assert "a pod of demo/podinfo-v1 answers" in finding["message"]


def test_a_share_that_nobody_serves_is_found_without_seeing_pods(site, team):
    with patched(site, "service", "demo/podinfo-v2", ["spec", "selector"], {"app": "none"}):
        report = until(site, ["no-ready-backend"], "verify", "--team", "demo", env=team)
        assert any("rule 1 of" in finding["message"] for finding in report["findings"])
        report = until(site, ["no-ready-backend"], "doctor", "--team", "demo", env=team)
        assert {finding["fix"] for finding in report["findings"]} == {"Get a pod of its Service ready on that port."}


def test_a_pipeline_waits_for_its_route(site, team):
    """The team's other route answers this path in the same way, so no request can show that this one is missing."""
    late = shipped("late", under("/late") | to("podinfo-v2", 9898), host=PODINFO, namespace="demo")
    argv = ("verify", "--team", "demo", "-f", site.write("late.yaml", [late]))
    status, report = site.bordure(*argv, "--wait", "0", env=team)
    assert (status, codes(report)) == (1, ["route-missing"])
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with site.bench.popen("bordure", *argv, "--wait", "60", cwd=site.folder, env=team, **pipes) as waiting:
        with pytest.raises(subprocess.TimeoutExpired):
            waiting.wait(3)
        site.apply([late], env=team)
        said = waiting.communicate(timeout=90)[0]
    site.kubectl("delete", "httproute", "late", "-n", "demo")
    assert waiting.returncode == 0 and f"ok   GET https://{PODINFO}/late" in said, said


def test_files_that_were_not_applied(site):
    site.write(
        "new.yaml",
        [
            shipped("more", under("/old") | redirect(302, hostname=PODINFO)),
            shipped("new", under("/new") | redirect(hostname=PODINFO)),
        ],
    )
    status, report = site.bordure("verify", "-f", "new.yaml")
    assert (status, codes(report)) == (1, ["unexpected-answer"])
    assert {(each["route"], each["status"]) for each in report["requests"]} == {("blog/more", 301), ("blog/new", 200)}
    status, report = site.bordure("doctor", "-f", "new.yaml")
    assert (status, [(each["code"], each["object"]) for each in report["findings"]]) == (
        1,
        [("route-missing", "blog/new")],
    )


def test_a_stack_that_is_ahead_of_the_cluster(site):
    config = stack_config()
    config["apps"]["podinfo"]["rules"][0]["timeout"] = "9s"
    assert codes(site.bordure("verify", *other_stack(site, "ahead", **config))[1]) == ["stale-configuration"]
    config["teams"]["blog"]["hosts"].append("news.banc.test")
    assert codes(site.bordure("doctor", *other_stack(site, "ahead", **config))[1]) == ["listener-missing"]


def test_assertions_meet_real_answers(site):
    expect = [
        {"url": f"https://{BLOG}/status/418", "status": 418},
        {"url": f"https://{BLOG}/status/503", "status": 200},
        {"url": f"https://{BLOG}/old", "to": "blog/blog"},
        {"url": f"https://{BLOG}/", "method": "DELETE", "to": "blog/blog"},
    ]
    status, report = site.bordure("verify", *other_stack(site, "asserting", expect=expect))
    assert (status, codes(report)) == (1, ["expectation-failed"])
    assert sorted(finding["path"] for finding in report["findings"]) == ["expect[1]", "expect[2]"]
    assert f"the assertion on DELETE https://{BLOG}/" in gaps(report)


def test_every_address_is_asked(site):
    status, report = site.bordure("verify", *STACK, "--address", NODE, "--address", "127.0.0.1")
    assert (status, codes(report)) == (1, ["nothing-listening"])
    outcomes = {(each["address"].partition(":")[0], each["ok"]) for each in report["requests"]}
    assert outcomes == {(NODE, True), ("127.0.0.1", False)}


def test_requests_can_start_in_a_pod(site):
    status, report = site.bordure("verify", *other_stack(site, "inside", gate={"from": "cluster"}), "--samples", "20")
    assert (status, report["findings"]) == (0, [])
    assert any(event["objectRef"].get("name", "").startswith("bordure-probe-") for event in site.audit_log())


def test_a_certificate_of_another_authority(site):
    stranger = pki.issue("stranger")
    forged = tls_secret("gateway/forged", pki.issue(BLOG, by=stranger, hosts=[BLOG]), stranger)
    del forged["data"]["ca.crt"]
    site.apply([forged])
    with patched(site, "gateway", "gateway/shared", secret_of(site, BLOG), "forged"):
        until(site, ["wrong-certificate"], "verify", *STACK)
        until(site, ["wrong-certificate"], "doctor", *STACK)
        until(site, ["certificate-untrusted"], "doctor", BLOG)
        (site.folder / "stranger.pem").write_bytes(stranger.certificate)
        until(site, [], "doctor", BLOG, "--cacert", "stranger.pem")


def test_against_another_proxy(site):
    """Traefik plays the old controller. It has another backend, and redirects with 302."""
    site.bench.start_traefik()
    listeners = [
        {"name": "http", "protocol": "HTTP", "port": 8000},
        {"name": "https", "protocol": "HTTPS", "port": 8443, "tls": {"certificateRefs": [{"name": "old"}]}},
    ]
    old = [
        make(API, "GatewayClass", "traefik", spec={"controllerName": "traefik.io/gateway-controller"}),
        make(API, "Gateway", "default/old", spec={"gatewayClassName": "traefik", "listeners": listeners}),
        tls_secret("default/old", pki.issue("old", hosts=[PODINFO])),
        *workload("legacy", "default"),
        route(to("legacy"), key="default/old", host=PODINFO, section="https", parent="default/old"),
        route(
            redirect(scheme="https", port=443), key="default/plain", host=PODINFO, section="http", parent="default/old"
        ),
    ]
    against = ("--against", NODE, "--against-port", "80=8000", "--against-port", "443=8443")
    site.apply(old)
    try:
        eventually(lambda: site.curl(f"https://{PODINFO}:8443/", "--insecure").backend == "legacy")
        eventually(lambda: site.curl(f"http://{PODINFO}:8000/").status == 302)
        status, report = site.bordure("verify", "--team", "demo", *STACK, *against)
        told = {finding["message"].partition(": at ")[0]: finding for finding in report["findings"]}
        assert (status, codes(report), len(told)) == (1, ["differs-from-old"], 3), report["findings"]
        assert told[f"GET http://{PODINFO}/"]["severity"] == "warning"
        assert "default/legacy answers" in told[f"GET https://{PODINFO}/ [x-canary: always]"]["message"]
        status, report = site.bordure("doctor", f"http://{PODINFO}:8000/")
        assert (status, report["paths"][0]["gateway"], report["paths"][0]["links"]["request"]) == (
            0,
            "default/old",
            "ok",
        )
    finally:
        site.kubectl("delete", "-f", "-", input=yaml.safe_dump_all(old))
        site.bench.stop_traefik()
    assert site.bordure("verify", *STACK, *against)[0] == 2, "nothing answers there now"
    assert site.bordure("verify", *STACK, "--against", NODE)[1]["findings"] == [], "the Gateway agrees with itself"


def test_a_team_needs_only_its_routes_and_its_contract(site, team):
    status, report = site.bordure("verify", "--team", "demo", env=team)
    assert (status, report["findings"]) == (0, [])
    assert {each["route"] for each in report["requests"]} == {"demo/podinfo"}
    assert {"EndpointSlice", "the split of rule 1 of HTTPRoute demo/podinfo"} <= set(gaps(report))
    status, report = site.bordure("doctor", "--team", "demo", PODINFO, env=team)
    assert status == 0
    links = report["paths"][0]["links"]
    assert {link for link, state in links.items() if state != "not checked"} == {"route", "grant", "policy", "request"}


def test_a_team_with_the_stack_is_not_misled_by_what_it_cannot_read(site, team):
    for command in ("verify", "doctor"):
        status, report = site.bordure(command, *STACK, env=team)
        assert (status, report["findings"]) == (0, []) and "HTTPRoute outside demo" in gaps(report)


def test_a_team_learns_of_a_missing_service_from_its_routes_status(site, team):
    with patched(site, "httproute", "demo/podinfo", ["spec", "rules", 0, "backendRefs", 0, "name"], "typo"):
        until(site, ["backend-missing"], "doctor", "--team", "demo", env=team)


@pytest.mark.parametrize("command", ["verify", "doctor"])
def test_what_cannot_be_told_exits_with_2(site, team, command):
    def outcome(*argv, **options):
        status, report = site.bordure(command, *argv, **options)
        return status, codes(report)

    assert outcome(env=team) == (2, ["nothing-checked"])
    assert outcome("--team", "blog", env=team) == (2, ["cluster-refused"])
    assert outcome("--context", "elsewhere") == (2, ["no-cluster"])


def test_a_kubeconfig_list_with_an_exec_plugin(site, team, tmp_path):
    whole = json.loads(site.kubectl("config", "view", "--flatten", "-o", "json", env=team).stdout)
    token = site.kubectl("create", "token", "default", "-n", "demo").stdout.strip()
    for namespace, role in (("demo", "bordure-routes"), ("bordure", "demo")):
        site.kubectl("create", "rolebinding", "ci", "-n", namespace, "--role", role, "--serviceaccount", "demo:default")
    version = "client.authentication.k8s.io/v1"
    credential = {"apiVersion": version, "kind": "ExecCredential", "status": {"token": token}}
    script = f"print({json.dumps(credential)!r})"
    plugin = {"apiVersion": version, "command": sys.executable, "args": ["-c", script], "interactiveMode": "Never"}
    cluster = whole["clusters"][0]
    parts = {
        "contexts": {"contexts": [{"name": "ci", "context": {"cluster": cluster["name"], "user": "ci"}}]},
        "access": {"clusters": [cluster], "users": [{"name": "ci", "user": {"exec": plugin}}]},
    }
    parts["contexts"]["current-context"] = "ci"
    for name, part in parts.items():
        (tmp_path / name).write_text(json.dumps({"apiVersion": "v1", "kind": "Config", **part}))
    env = {"KUBECONFIG": f"{tmp_path / 'contexts'}:{tmp_path / 'absent'}:{tmp_path / 'access'}"}
    assert "demo:default" in site.kubectl("auth", "whoami", env=env).stdout
    assert until(site, [], "doctor", "--team", "demo", env=env)["paths"][0]["links"]["request"] == "ok"
    assert until(site, [], "verify", *STACK, "--team", "demo", "--context", "ci", env=env)["requests"]


def test_a_failing_gate_prints_doctors_diagnosis_first(site, team):
    plan = read_plan("banc", site.folder)

    def gate(step, **options):
        argv = ("bordure", "step", kind_of(step), "-", "--context", "banc", "--timeout", "4")
        said = site.run(*argv, input=step.as_text(), check=False, **options).stderr
        assert "Traceback" not in said, said
        return list(dict.fromkeys(re.findall(r"error\[([a-z0-9-]+)\]", said)))

    app = plan.apps["podinfo"].proof
    with patched(site, "service", "demo/podinfo-v2", ["spec", "selector"], {"app": "none"}):
        eventually(lambda: gate(app) == ["service-selects-no-pod", "no-ready-backend", "change-failed"])
    with patched(site, "httproute", "demo/podinfo", ["spec", "rules", 0, "backendRefs", 0, "name"], "typo"):
        teams_own = app.model_copy(update={"client": None, "workloads": ()})
        eventually(lambda: gate(teams_own, env=team) == ["backend-missing", "no-ready-backend", "change-failed"])
    with patched(site, "gateway", "gateway/shared", secret_of(site, BLOG), "absent"):
        eventually(lambda: gate(plan.gateways["shared"].proof)[:2] == ["certificate-not-ready", "handshake-failed"])
