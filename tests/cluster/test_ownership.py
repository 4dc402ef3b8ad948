"""What a team can and cannot do with its real credentials, and which layer says no."""

import dataclasses
import itertools
import json
import shutil

import pytest
import yaml

from bench.projects import banc_config, workload
from tests.checks import errors
from tests.data import CHECKOUT
from tests.manifests import make
from tests.project import Project, eventually
from tests.unit.commands.audit_objects import binding, role

pytestmark = pytest.mark.bench

DEPLOYER = "arn:aws:iam::111122223333:user/demo-ci"
OWN, THEIRS = "podinfo.banc.test", "blog.banc.test"
BENEATH = "docs.demo.banc.test"
"""The other team's, beneath this team's wildcard, and with no route."""

RBAC, POLICY, API = "RBAC", "the admission policy", "the API server's own validation"
ADMITTED = "nothing"
NEXT = {"name": "next", "namespace": "blog"}

revisions = itertools.count()


def route(hostnames=(OWN,), parent=None, rule=None, kind="HTTPRoute", version="v1", namespace="demo"):
    parent = {"name": "shared", "namespace": "gateway", **({"sectionName": OWN} if parent is None else parent)}
    matches = {"matches": [{"path": {"value": "/act"}}]} if kind == "HTTPRoute" else {}
    rules = [matches | {"backendRefs": [{"name": "podinfo-v2", "port": 9898}]} | (rule or {})]
    return {
        "apiVersion": f"gateway.networking.k8s.io/{version}",
        "kind": kind,
        "metadata": {"name": "act", "namespace": namespace},
        "spec": {"parentRefs": [parent], "rules": rules, **({"hostnames": list(hostnames)} if hostnames else {})},
    }


def header(action, entry):
    return {"filters": [{"type": "RequestHeaderModifier", "requestHeaderModifier": {action: [entry]}}]}


def backend(name, namespace, port=9898):
    return {"backendRefs": [{"name": name, "namespace": namespace, "port": port}]}


GRANT = {
    "from": [{"group": "gateway.networking.k8s.io", "kind": "HTTPRoute", "namespace": "demo"}],
    "to": [{"group": "", "kind": "Service"}],
}
GATEWAY = {"gatewayClassName": "cilium", "listeners": [{"name": "http", "protocol": "HTTP", "port": 80}]}
CERTIFICATE = {"secretName": "act", "dnsNames": [THEIRS], "issuerRef": {"kind": "ClusterIssuer", "name": "bordure-ca"}}
LARGE_REGEX = {"matches": [{"path": {"type": "RegularExpression", "value": "^/v4/advisory/[0-9a-z-]{36}/clone$"}}]}
NO_WEIGHT = {"backendRefs": [{"name": name, "port": 9898, "weight": 0} for name in ("podinfo-v1", "podinfo-v2")]}


@dataclasses.dataclass(frozen=True)
class Act:
    does: dict | str
    """An object to create, or kubectl's arguments."""
    refused_by: str
    with_edit: str | None = None
    """Where `edit` changes the layer."""
    says: str = ""
    answers: dict = dataclasses.field(default_factory=dict)
    """Once admitted: what each URL gets, a backend's name or a status."""
    condition: str | None = None
    """Once admitted: the reason with which the controller refuses."""


ACTS = {
    "route on its own host": Act(route(), ADMITTED, answers={f"https://{OWN}/act": "v2"}),
    "route in its second namespace": Act(
        route(namespace="demo-jobs", rule=backend("jobs", "demo-jobs", 8080)),
        ADMITTED,
        answers={f"https://{OWN}/act": "jobs"},
    ),
    "route of an older API version": Act(route(version="v1beta1"), ADMITTED, answers={f"https://{OWN}/act": "v2"}),
    "name beneath its wildcard": Act(
        route(["a.demo.banc.test"], {"sectionName": "wildcard.demo.banc.test"}),
        ADMITTED,
        answers={"https://a.demo.banc.test/act": "v2"},
    ),
    "no hostnames and no sectionName": Act(
        route(None, {}),
        ADMITTED,
        answers={
            f"https://{OWN}/act": "v2",
            f"https://{THEIRS}/act": "blog",
            f"http://{OWN}/act": 301,
            f"https://{BENEATH}/act": 404,
        },
    ),
    "its wildcard, above the other's name": Act(
        route(["*.demo.banc.test"], {}),
        ADMITTED,
        answers={"https://a.demo.banc.test/act": "v2", f"https://{BENEATH}/act": 404},
    ),
    "shared backend": Act(route(rule=backend("feed", "blog", 8080)), ADMITTED, answers={f"https://{OWN}/act": "feed"}),
    "backend that is not shared": Act(
        route(rule=backend("blog", "blog")), ADMITTED, answers={f"https://{OWN}/act": 500}, condition="RefNotPermitted"
    ),
    "the other's host": Act(route([THEIRS]), POLICY, says=f"It may use: *.demo.banc.test, {OWN}"),
    "the other's host, older API version": Act(route([THEIRS], version="v1beta1"), POLICY, says=THEIRS),
    "the other's host beside its own": Act(route([OWN, THEIRS], {}), POLICY, says=THEIRS),
    "the other's host in a GRPCRoute": Act(route([THEIRS], kind="GRPCRoute"), POLICY, says=THEIRS),
    "the other's host in a TLSRoute": Act(route([THEIRS], kind="TLSRoute"), POLICY, says=THEIRS),
    "a TCPRoute": Act(route(None, kind="TCPRoute"), POLICY, says="only these kinds"),
    "the other's name beneath its wildcard": Act(route([BENEATH], {}), POLICY, says=f"but not {BENEATH}"),
    "a wildcard above both teams": Act(route(["*.banc.test"], {}), POLICY, says="*.banc.test"),
    "the other's listener": Act(route(None, {"sectionName": THEIRS}), POLICY, says="only to its own listeners"),
    "the listener of port 80": Act(route(parent={"sectionName": "http"}), POLICY, says="only to its own listeners"),
    "port 80 by number": Act(route(parent={"port": 80}), POLICY, says="only to its own listeners"),
    "a bare percent sign": Act(route(rule=header("set", {"name": "x-sale", "value": "50% off"})), POLICY, says="%%"),
    "removing Host": Act(route(rule=header("remove", "host")), POLICY, says="Host"),
    "a regular expression": Act(route(rule=LARGE_REGEX), POLICY, says="teams.demo.regex"),
    "weights that add up to 0": Act(route(rule=NO_WEIGHT), POLICY, says="weight 0"),
    "route in the other's namespace": Act(route([THEIRS], {}, namespace="blog"), RBAC),
    "route in the Gateway's namespace": Act(route([THEIRS], {}, namespace="gateway"), RBAC),
    "delete the other's route": Act("delete httproute blog -n blog", RBAC),
    "change the Gateway": Act("label gateway shared -n gateway act=1", RBAC),
    "a Gateway of its own": Act(make("gateway.networking.k8s.io/v1", "Gateway", "demo/act", spec=GATEWAY), RBAC),
    "delete the class": Act("delete gatewayclass cilium", RBAC),
    "delete a Certificate": Act(f"delete certificate {OWN} -n gateway", RBAC),
    "a certificate for the other's host": Act(
        make("cert-manager.io/v1", "Certificate", "demo/act", spec=CERTIFICATE), RBAC, with_edit=POLICY
    ),
    "read a TLS Secret": Act(f"get secret {OWN}-tls -n gateway", RBAC),
    "grant itself the other's Services": Act(
        make("gateway.networking.k8s.io/v1beta1", "ReferenceGrant", "blog/act", spec=GRANT), RBAC
    ),
    "a grant in its own namespace": Act(
        make("gateway.networking.k8s.io/v1beta1", "ReferenceGrant", "demo/act", spec=GRANT), RBAC
    ),
    "relabel its namespace": Act("label --overwrite namespace demo kubernetes.io/metadata.name=blog", RBAC),
    "rewrite its contract": Act("label configmap demo -n bordure act=1", RBAC),
    "read the other's contract": Act("get configmap blog -n bordure", RBAC),
    "delete its policy": Act("delete validatingadmissionpolicybinding bordure-routes.demo", RBAC),
}


def platform_config():
    config = banc_config()
    config["teams"]["demo"] = {
        "namespaces": ["demo", "demo-jobs"],
        "hosts": [OWN, "*.demo.banc.test"],
        "deployers": [{"user": DEPLOYER}, {"serviceAccount": "demo/deployer"}],
    }
    config["teams"]["blog"] |= {"hosts": [THEIRS, BENEATH], "shares": [{"service": "blog/feed", "with": ["demo"]}]}
    return config


@pytest.fixture(scope="module")
def edge(project):
    """The namespace `demo-jobs` is there before the stack, with a label and a workload."""
    metadata = {"name": "demo-jobs", "labels": {"cost-centre": "7"}}
    project.apply([{"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}, *workload("jobs", "demo-jobs")])
    project.deploy(platform_config())
    project.apply(workload("feed", "blog"))
    return project


@pytest.fixture(scope="module")
def demo(edge):
    return {"KUBECONFIG": str(edge.bench.kubeconfig_for(DEPLOYER))}


@pytest.fixture(scope="module")
def blog(edge):
    return {"KUBECONFIG": str(edge.bench.kubeconfig_for("blog-developer", groups=["blog-devs"]))}


@pytest.fixture(scope="module")
def editor(edge):
    """Another of the team's deployers, who is also bound to `edit`, as cert-manager's chart widens it."""
    widening = role("certificates-edit", ["certificates"], ["create"], groups=["cert-manager.io"])
    widening["metadata"]["labels"] = {"rbac.authorization.k8s.io/aggregate-to-edit": "true"}
    bound = binding("demo/edit", "edit", "nobody") | {"subjects": [{"kind": "ServiceAccount", "name": "deployer"}]}
    edge.apply([make("v1", "ServiceAccount", "demo/deployer"), bound, widening])
    kubeconfig = yaml.safe_load(edge.bench.kubeconfig.read_text())
    kubeconfig["users"][0]["user"] = {"token": edge.kubectl("create", "token", "deployer", "-n", "demo").stdout.strip()}
    (edge.folder / "editor.kubeconfig").write_text(yaml.safe_dump(kubeconfig))
    credentials = {"KUBECONFIG": str(edge.folder / "editor.kubeconfig")}
    may = ("auth", "can-i", "create", "certificates.cert-manager.io", "-n", "demo")
    eventually(lambda: edge.kubectl(*may, env=credentials, check=False).returncode == 0)
    return credentials


def layer(result):
    if result.returncode == 0:
        return ADMITTED
    if "ValidatingAdmissionPolicy 'bordure-" in result.stderr:
        return POLICY
    return RBAC if "is forbidden: User" in result.stderr else f"{API}: {result.stderr}"


def gets(edge, url):
    answer = edge.curl(url)
    return answer.backend or answer.status


def assert_the_other_team_is_unharmed(edge, blog):
    revision = f"/{next(revisions)}"
    redirect = {"path": {"type": "ReplaceFullPath", "replaceFullPath": revision}}
    rule = {"matches": [{"path": {"value": "/next"}}], "backendRefs": []}
    rule["filters"] = [{"type": "RequestRedirect", "requestRedirect": redirect}]
    edge.apply([route([THEIRS], {"sectionName": THEIRS}, rule, namespace="blog") | {"metadata": NEXT}], env=blog)
    eventually(lambda: (edge.curl(f"https://{THEIRS}/next").location or "").endswith(revision))
    assert gets(edge, f"https://{THEIRS}/") == "blog"


@pytest.mark.parametrize("name", ACTS)
@pytest.mark.parametrize("who", ["demo", "editor"])
def test_act(edge, blog, request, who, name):
    act, credentials = ACTS[name], request.getfixturevalue(who)
    arguments, given = (
        (act.does.split(), None) if isinstance(act.does, str) else (["create", "-f", "-"], json.dumps(act.does))
    )
    result = edge.kubectl(*arguments, input=given, env=credentials, check=False)
    try:
        assert layer(result) == ((who == "editor" and act.with_edit) or act.refused_by)
        assert act.says in result.stderr
        for url, expected in act.answers.items():
            eventually(lambda url=url, expected=expected: gets(edge, url) == expected)
        if act.condition:
            eventually(lambda: act.condition in json.dumps(edge.get("httproute", "act", "demo").get("status")))
        assert_the_other_team_is_unharmed(edge, blog)
    finally:
        if result.returncode == 0 and given:
            edge.kubectl("delete", "-f", "-", input=given, env=credentials)
            assert_the_other_team_is_unharmed(edge, blog)


def test_a_change_is_judged_and_traffic_follows_it(edge, demo):
    edge.apply([route()], env=demo)
    eventually(lambda: gets(edge, f"https://{OWN}/act") == "v2")
    edge.apply([route(rule=backend("feed", "blog", 8080))], env=demo)
    eventually(lambda: gets(edge, f"https://{OWN}/act") == "feed")
    assert layer(edge.apply([route([THEIRS])], env=demo, check=False)) == POLICY
    edge.kubectl("delete", "httproute", "act", "-n", "demo", env=demo)
    eventually(lambda: gets(edge, f"https://{OWN}/act") in ("v1", "v2"))


def test_the_policy_goes_by_namespace_and_not_by_who_applies(edge):
    assert layer(edge.apply([route([THEIRS])], check=False)) == POLICY
    in_gateway_namespace = json.dumps(route([THEIRS], {"sectionName": "http"}, namespace="gateway"))
    edge.kubectl("create", "--dry-run=server", "-f", "-", input=in_gateway_namespace)


def test_even_an_administrator_cannot_relabel_a_namespace_into_a_listener(edge):
    edge.kubectl("label", "--overwrite", "namespace", "demo", "kubernetes.io/metadata.name=blog")
    assert edge.get("namespace", "demo")["metadata"]["labels"]["kubernetes.io/metadata.name"] == "demo"


def test_a_new_namespace_brings_in_no_route_that_the_policy_refuses(edge):
    older = {"stalls": route(rule=NO_WEIGHT), "fine": route(), "detached": route([THEIRS], {"sectionName": THEIRS})}
    held = [body | {"metadata": {"name": name, "namespace": "legacy"}} for name, body in older.items()]
    edge.apply([make("v1", "Namespace", "legacy"), *held])
    config = platform_config()
    config["teams"]["demo"]["namespaces"].append("legacy")
    edge.configure(config)
    said = edge.failing_up()
    assert errors(said) == {"route-outside-policy"}
    assert "serve HTTPRoute legacy/stalls, which the policy of demo refuses: Leave out backends of weight 0" in said
    assert "legacy/fine" not in said and "legacy/detached" not in said
    assert "legacy" not in json.dumps(edge.get("gateway", "shared", "gateway")["spec"])
    edge.configure(platform_config())


def test_the_plain_kubectl_example(edge, demo):
    example = CHECKOUT / "examples/team-kubectl"
    edge.kubectl("apply", "-f", example, env=demo)
    eventually(lambda: edge.curl(f"https://{OWN}/preview/x").echo["path"] == "/x")
    edge.kubectl("delete", "-f", example, env=demo)
    eventually(lambda: edge.curl(f"https://{OWN}/preview/x").echo["path"] == "/preview/x")


@pytest.mark.long
def test_the_team_stack_example(edge, demo, tmp_path):
    team = Project(edge.bench, tmp_path, stack="demo")
    team.folder = shutil.copytree(CHECKOUT / "examples/team-stack", tmp_path / "examples/team-stack")
    team.env |= demo
    team.init().up()
    answer = edge.curl(f"https://{OWN}/preview/x")
    assert (answer.backend, answer.echo["path"]) == ("v2", "/x")
    assert team.outputs() == {"url": f"https://{OWN}", "announcement": f"live at https://{OWN}/preview"}

    program = team.folder / "__main__.py"
    example = program.read_text()
    (team.folder / "team.yaml").write_text(edge.run("bordure", "render", "--stack", "banc", "--team", "demo").stdout)
    program.write_text(example.replace('require("context")),', 'require("context")), contract="team.yaml"'))
    team.pulumi("preview", "--expect-no-changes", env={"KUBECONFIG": str(tmp_path / "no-cluster")})

    program.write_text(example.replace(OWN, THEIRS))
    assert f"does not own {THEIRS}" in team.failing_up()
    program.write_text(example.replace("podinfo-v2", "absent").replace('"context"))', '"context"), timeout=5)'))
    assert "error[no-ready-backend]" in team.failing_up()
    team.pulumi("destroy", "--yes", "--skip-preview")
    assert edge.get("httproute", "preview", "demo") is None


def test_removing_a_host_with_its_app_removes_the_right(edge, demo):
    edge.apply([route() | {"metadata": {"name": "left", "namespace": "demo"}}], env=demo)
    config = platform_config()
    config["teams"]["demo"]["hosts"] = ["*.demo.banc.test", "new.banc.test"]
    config["apps"]["new"] = {"team": "demo", "namespace": "demo-jobs", "hosts": ["new.banc.test"], "to": "jobs:8080"}
    del config["apps"]["podinfo"], config["expect"]
    edge.configure(config)
    edge.pulumi("up", "--yes")  # With its preview, whose dry run still meets the old policy.

    assert edge.curl(f"https://{OWN}/").status == 0
    assert gets(edge, "https://new.banc.test/") == "jobs"
    assert layer(edge.apply([route(parent={})], env=demo, check=False)) == POLICY
    # A route from before can still be labelled and deleted.
    edge.kubectl("label", "httproute", "left", "-n", "demo", "state=orphan", env=demo)
    edge.kubectl("delete", "httproute", "left", "-n", "demo", env=demo)


def test_destroy_leaves_the_teams_namespaces_and_workloads(edge, demo):
    edge.pulumi("destroy", "--yes", "--skip-preview")
    assert edge.get("namespace", "demo-jobs")["metadata"]["labels"]["cost-centre"] == "7"
    assert edge.get("deployment", "jobs", "demo-jobs") and edge.get("deployment", "feed", "blog")
    assert layer(edge.apply([route()], env=demo, check=False)) == RBAC
