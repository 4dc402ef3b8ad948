"""What `teams.NAME.metrics` lets a team's deployers read through the API server, and whom it leaves alone."""

import json

import pytest

from bench.projects import minimal_config, workload
from tests.manifests import make
from tests.project import eventually
from tests.unit.commands.audit_objects import binding, role

pytestmark = pytest.mark.bench

HOME, NAME = "kube-system", "bordure-metrics.shop"
STANDALONE, EMBEDDED, OTHER = "cilium-envoy-bcdfg", "cilium-bcdfg", "cilium-operator-bcdfg"
"""Echo servers that are named as Cilium's pods are."""
ALLOWED, RBAC, POLICY = "allowed", "RBAC", "the admission policy"
ELSEWHERE = f"{OTHER}:8080/proxy/page"


def config(metrics=True):
    deployers = [{"user": "shop-ci"}, {"group": "shop-devs"}, {"serviceAccount": "shop/ci"}]
    teams = {
        "shop": {"hosts": ["shop.banc.test"], "deployers": deployers, "metrics": metrics},
        "blog": {"hosts": ["blog.banc.test"], "deployers": [{"user": "blog-ci"}]},
    }
    return minimal_config(teams=teams)


@pytest.fixture(scope="module")
def edge(project):
    project.deploy(config(metrics=False))
    project.since = len(project.audit_log())
    project.deploy(config())
    spec = workload("echo", env={"PORTS": "metrics=9964 http=8080"})[0]["spec"]["template"]["spec"]
    spec["containers"][0]["ports"].append({"name": "metrics", "containerPort": 9964})
    pods = (STANDALONE, EMBEDDED, OTHER)
    project.apply([make("v1", "Pod", f"{HOME}/{name}", spec=spec) for name in pods])
    project.kubectl("wait", "--for=condition=Ready", "-n", HOME, "pod", *pods)
    return project


def as_user(edge, user="shop-ci", groups=()):
    return {"KUBECONFIG": str(edge.bench.kubeconfig_for(user, groups))}


def get(edge, target, *user):
    url = f"/api/v1/namespaces/{HOME}/pods/{target}"
    return edge.kubectl("get", "--raw", url, env=as_user(edge, *user), check=False)


def verdict(result):
    if result.returncode == 0:
        return ALLOWED
    if f"ValidatingAdmissionPolicy '{NAME}'" in result.stderr and "The team shop may get only" in result.stderr:
        return POLICY
    return RBAC if "is forbidden: User" in result.stderr else result.stderr


def test_the_right_comes_after_the_policy_that_vouches_for_its_bounds(edge):
    events = [event["objectRef"] for event in edge.audit_log()[edge.since :] if "dryRun" not in event["requestURI"]]
    written = [(made["resource"], made.get("name")) for made in events if "subresource" not in made]
    bounds = [
        written.index((kind, NAME)) for kind in ("validatingadmissionpolicies", "validatingadmissionpolicybindings")
    ]
    vouching = written.index(("validatingadmissionpolicies", "bordure-routes.shop"))
    assert max(bounds) < vouching < written.index(("rolebindings", NAME))


@pytest.mark.parametrize("user", [["shop-ci"], ["ann", ["shop-devs"]], ["system:serviceaccount:shop:ci"]], ids=str)
@pytest.mark.parametrize("pod", [STANDALONE, EMBEDDED])
def test_a_deployer_reads_the_counters_and_nothing_else(edge, user, pod):
    result = get(edge, f"{pod}:9964/proxy/metrics?usedonly&filter=upstream_rq", *user)
    assert verdict(result) == ALLOWED
    path, _, query = json.loads(result.stdout)["path"].partition("?")
    assert path == "/metrics" and "usedonly" in query and "filter=upstream_rq" in query
    assert verdict(get(edge, ELSEWHERE, *user)) == POLICY


@pytest.mark.parametrize(
    "target",
    [
        f"{OTHER}:9964/proxy/metrics",
        f"{STANDALONE}:8080/proxy/metrics",
        f"{STANDALONE}:19964/proxy/metrics",
        f"{STANDALONE}/proxy/metrics",
        f"https:{STANDALONE}:9964/proxy/metrics",
        f"{STANDALONE}:9964/proxy",
        f"{STANDALONE}:9964/proxy/",
        f"{STANDALONE}:9964/proxy/page",
        f"{STANDALONE}:9964/proxy/page?path=/metrics",
        f"{STANDALONE}:9964/proxy/metrics/more",
    ],
)
def test_another_pod_port_or_path_is_refused(edge, target):
    assert verdict(get(edge, target)) == POLICY


def test_the_role_gives_the_list_of_slices_and_no_other_verb_or_namespace(edge):
    def does(*argv):
        return verdict(edge.kubectl(*argv, env=as_user(edge), check=False, input=""))

    assert does("get", "endpointslices", "-n", HOME) == ALLOWED
    assert does("get", "endpointslices", "-n", "blog") == RBAC
    assert does("get", "pod", STANDALONE, "-n", HOME) == RBAC
    assert does("create", "--raw", f"/api/v1/namespaces/{HOME}/pods/{STANDALONE}:9964/proxy/metrics", "-f-") == RBAC


def test_another_teams_deployer_gets_nothing(edge):
    assert verdict(get(edge, f"{STANDALONE}:9964/proxy/metrics", "blog-ci")) == RBAC


@pytest.mark.parametrize(
    ("user", "groups", "verb", "scope"),
    [
        ("monitor", [], "get", f"{HOME}/"),
        ("operator", ["shop-devs"], "create", f"{HOME}/"),
        ("reader", ["shop-devs"], "get", ""),
    ],
)
def test_a_right_of_ones_own_is_left_alone(edge, user, groups, verb, scope):
    name = f"proxy-{user}"
    edge.apply([role(name, ["pods/proxy"], [verb], [""]), binding(scope + name, name, {"kind": "User", "name": user})])
    eventually(lambda: verdict(get(edge, ELSEWHERE, user, groups)) == ALLOWED, timeout=10)


def test_an_administrator_among_the_deployers_is_left_alone(edge):
    assert verdict(get(edge, ELSEWHERE, "root", ["shop-devs", "system:masters"])) == ALLOWED


def test_audit_and_the_next_run_find_nothing_to_say_of_it(edge):
    assert "metrics" not in str(edge.bordure("audit", "--stack", "banc")[1]["findings"])
    assert not edge.get("validatingadmissionpolicy", NAME)["status"].get("typeChecking")
    edge.up("--expect-no-changes")


def test_the_right_goes_before_its_policy(edge):
    since = len(edge.audit_log())
    edge.configure(config(metrics=False))
    assert "to read the proxy's counters for team shop is taken away" in edge.up()
    deleted = [event["objectRef"]["resource"] for event in edge.audit_log()[since:] if event["verb"] == "delete"]
    assert [kind.startswith("role") for kind in deleted] == [True, True, False, False]
    assert verdict(get(edge, f"{STANDALONE}:9964/proxy/metrics")) == RBAC
