"""Namespaces that teams take by a label, from the selector's coming to its going."""

import base64
import json
import shutil

import pytest
import yaml

from bench.projects import banc_config, workload
from bordure.kube.route_kinds import ROUTE_RESOURCES
from tests.checks import errors
from tests.cluster.foreign_edge import route, to
from tests.data import CHECKOUT
from tests.manifests import make
from tests.project import NODE, Project, eventually
from tests.traffic import no_request_lost

pytestmark = [pytest.mark.bench, pytest.mark.long]

PREVIEWS, STAFF, BLOG, PODINFO = "*.pr.banc.test", "staff.pr.banc.test", "blog.banc.test", "podinfo.banc.test"
OFFICE = "198.51.100.0/24"


def config(*selecting):
    stack = banc_config()
    stack["teams"]["demo"]["hosts"] += [PREVIEWS, {"name": STAFF, "access": {"from": [OFFICE]}}]
    stack["teams"]["demo"]["deployers"].append({"serviceAccount": "demo/verify"})
    for team in selecting:
        stack["teams"][team]["namespaceSelector"] = {"matchLabels": {"team": team}}
    return stack


def namespace(name, team=None):
    return make("v1", "Namespace", name) | {"metadata": {"name": name, "labels": {"team": team} if team else {}}}


def shipped(key, host, *rules):
    section = host if host in (STAFF, BLOG, PODINFO) else "wildcard.pr.banc.test"
    return route(*rules, key=key, host=host, section=section, parent="gateway/shared")


def refusal(project, *argv, objects=None, **options):
    argv = argv or ("create", "-f", "-")
    result = project.kubectl(*argv, input=yaml.safe_dump_all(objects or []), check=False, **options)
    assert result.returncode, result.stdout
    return result.stderr


@pytest.fixture(scope="module")
def demo(project):
    """Credentials of the team demo, with far more rights than a platform should give."""
    project.init(config()).up()
    project.trust()
    kinds = "namespaces,namespaces/status,namespaces/finalize,services,deployments.apps"
    routes = ",".join(f"{resource}.gateway.networking.k8s.io" for resource in ROUTE_RESOURCES)
    rights = ("--verb=*", f"--resource={kinds},{routes},certificates.cert-manager.io")
    project.kubectl("create", "clusterrole", "previews", *rights)
    project.kubectl("create", "clusterrolebinding", "previews", "--clusterrole=previews", "--group=previews")
    return {"KUBECONFIG": str(project.bench.kubeconfig_for("dev", groups=["demo-devs", "previews"]))}


def test_namespaces_from_before_are_judged_before_a_listener_admits_them(project, demo):
    planted = [namespace("early", "demo"), *workload("web", "early"), shipped("early/open", STAFF)]
    project.apply([*planted, namespace("impostor", "bordure-platform")], env=demo)
    project.kubectl("label", "namespace", "gateway", "team=network")
    project.kubectl("label", "namespace", "kube-system", "team=demo")
    project.configure(config("demo", "blog"))
    said = project.failing_up()
    assert errors(said) == {"route-outside-policy", "namespace-claimed-twice"}
    assert f"HTTPRoute early/open, which its policy refuses: The platform protects {STAFF}" in said
    for name in ("impostor", "gateway", "kube-system"):
        assert f"kubectl label namespace {name} team-" in said
        project.kubectl("label", "namespace", name, "team-")
    assert project.curl(f"https://{STAFF}/").status == 404
    project.kubectl("delete", "httproute", "open", "-n", "early")
    with no_request_lost(project, [NODE], PODINFO, BLOG):
        assert "each namespace with the label team=demo is given" in project.up()
    project.up("--expect-no-changes")


def test_a_pull_requests_namespace_serves_with_no_run(project, demo):
    preview = shipped("demo-pr-1/web", "1.pr.banc.test")
    project.apply([namespace("demo-pr-1", "demo"), *workload("web", "demo-pr-1"), preview], env=demo)
    argv = ("verify", "--team", "demo", "-f", project.write("preview.yaml", [preview]), "--wait", "60")
    status, report = project.bordure(*argv, env=demo)
    assert (status, report["findings"]) == (0, [])
    assert project.curl("https://1.pr.banc.test/").backend == "web"
    findings = project.bordure("audit", "--stack", "banc")[1]["findings"]
    assert [(each["code"], each["object"]) for each in findings] == [("route-rights-wider", "previews")]


def test_admission_binds_it_from_its_first_moment(project, demo):
    def in_a_new_namespace(name, body):
        return refusal(project, objects=[namespace(name, "demo"), body], env=demo)

    assert f"The platform protects {STAFF}" in in_a_new_namespace("a", shipped("a/web", STAFF))
    assert "may attach only to its own listeners" in in_a_new_namespace("b", shipped("b/web", BLOG))
    weightless = {"backendRefs": [{"name": "a", "port": 80, "weight": 0}, {"name": "b", "port": 80}]}
    assert "may not hold a weight of 0" in in_a_new_namespace("c", shipped("c/web", "c.pr.banc.test", weightless))
    spec = {"secretName": "x", "dnsNames": [BLOG], "issuerRef": {"kind": "ClusterIssuer", "name": "bordure-ca"}}
    certificate = make("cert-manager.io/v1", "Certificate", "d/x", spec=spec)
    assert "serves the platform's Gateways alone" in in_a_new_namespace("d", certificate)


def test_a_team_cannot_label_its_way_anywhere(project, demo):
    def label(name, change):
        return refusal(project, "label", "--overwrite", "namespace", name, change, env=demo)

    assert "Only the deployers of the team blog" in refusal(project, objects=[namespace("x", "blog")], env=demo)
    assert "platform's Gateways" in refusal(project, objects=[namespace("x", "bordure-platform")], env=demo)
    assert "another team's" in refusal(project, objects=[namespace("blog-pr-1", "demo")]), "even for an administrator"
    assert "Only the deployers of the team blog" in label("demo-pr-1", "team=blog")
    assert "only as it is made" in label("kube-public", "team=demo")
    assert "must keep that" in label("blog", "team-") and "must keep that" in label("gateway", "team-")
    project.apply([namespace("blog-pr-2", "blog")])
    assert "Only the deployers of the team blog" in label("blog-pr-2", "team-")

    # Without its label, a namespace takes any route, so it must never get the label back.
    project.kubectl("label", "namespace", "early", "team-", env=demo)
    project.apply([shipped("early/open", STAFF)], env=demo)
    assert "only as it is made" in label("early", "team=demo")
    patch = ("--subresource=status", "--type=merge", "-p", json.dumps({"metadata": {"labels": {"team": "demo"}}}))
    assert "only as it is made" in refusal(project, "patch", "namespace", "early", *patch, env=demo)
    eventually(lambda: "NotAllowedByListeners" in str(project.get("httproute", "open", "early").get("status")))
    assert project.curl(f"https://{STAFF}/").status == 404


def test_a_teams_own_program_ships_to_a_selected_namespace(project, demo, tmp_path):
    team = Project(project.bench, tmp_path, "pr")
    team.folder = shutil.copytree(CHECKOUT / "examples/team-stack", tmp_path / "examples/team-stack")
    app = {"team": "demo", "namespace": "demo-pr-1", "hosts": ["own.pr.banc.test"], "to": "web:8080"}
    program = f"from pulumi_bordure import AppRoutes, Cluster\nAppRoutes('own', {app}, Cluster('banc'))"
    (team.folder / "__main__.py").write_text(program)
    team.env |= demo
    team.init().up()
    assert project.curl("https://own.pr.banc.test/").backend == "web"


def test_the_hook_for_argo_cd_fails_a_route_whose_conditions_are_all_true(project, demo, tmp_path):
    """The bench has no Argo CD and mounts nothing, so the test runs the Job's command as the Job's account."""
    account, kubeconfig, job = yaml.safe_load_all((CHECKOUT / "examples/team-argocd/verify.yaml").read_text())
    project.apply([account, kubeconfig])
    project.kubectl("create", "--dry-run=server", "-f", "-", input=yaml.safe_dump(job))
    pod = job["spec"]["template"]["spec"]
    (tmp_path / "token").write_text(project.kubectl("create", "token", pod["serviceAccountName"], "-n", "demo").stdout)
    cluster = yaml.safe_load(project.bench.kubeconfig.read_text())["clusters"][0]["cluster"]
    (tmp_path / "ca.crt").write_bytes(base64.b64decode(cluster["certificate-authority-data"]))
    text = kubeconfig["data"]["kubeconfig"].replace("/var/run/secrets/kubernetes.io/serviceaccount", str(tmp_path))
    (tmp_path / "kubeconfig").write_text(text.replace("https://kubernetes.default.svc", cluster["server"]))
    command, as_hook = pod["containers"][0]["command"], {"KUBECONFIG": str(tmp_path / "kubeconfig")}

    deployment, service = workload("late", "demo")
    project.apply([service, shipped("demo/late", "late.pr.banc.test", to("late"))])
    eventually(lambda: str(project.get("httproute", "late", "demo").get("status")).count("'status': 'True'") == 2)
    failed = project.run(*command[:-1], "2", env=as_hook, check=False)
    assert (failed.returncode, errors(failed.stdout + failed.stderr)) == (1, {"no-ready-backend"})
    project.apply([deployment])
    assert "ok   GET https://late.pr.banc.test/" in project.run(*command, env=as_hook).stdout


def test_the_selector_goes_without_a_lost_request_once_nothing_needs_it(project, demo):
    project.configure(config())
    said = project.failing_up()
    assert errors(said) == {"route-detached"} and "HTTPRoute demo-pr-1/web" in said and "early/open" not in said
    project.kubectl("delete", "httproutes", "--all", "-n", "demo-pr-1")
    with no_request_lost(project, [NODE], PODINFO, BLOG):
        project.up()
    assert "selected" not in project.kubectl("get", "validatingadmissionpolicies").stdout
    project.apply([shipped("demo-pr-1/open", STAFF)], env=demo)
    eventually(lambda: "NotAllowedByListeners" in str(project.get("httproute", "open", "demo-pr-1").get("status")))
