"""No run of one stack takes down what is another stack's, or another cluster's."""

import concurrent.futures
import shutil

import pytest

from bench.projects import minimal_config, workload
from tests.checks import errors, nothing_written
from tests.data import CHECKOUT
from tests.project import Project

from .other_cluster import at_address, other_cluster

pytestmark = [pytest.mark.bench, pytest.mark.long]

HOST = "podinfo.banc.test"
ONE_APP = minimal_config(
    teams={"demo": {"hosts": [HOST], "deployers": [{"group": "demo-devs"}]}},
    apps={"web": {"team": "demo", "hosts": [HOST], "to": "podinfo-v2:9898", "manifests": ["web.yaml"]}},
)
ONLY_CILIUM = """
from pulumi_bordure import CiliumRelease, Cluster

CiliumRelease("cilium", {"version": "1.20.5"}, Cluster("banc"))
"""
THE_REST = """
from pulumi_bordure import CertificateIssuers, CiliumRelease, Cluster

cluster = Cluster("banc")
CiliumRelease("cilium", {"version": "1.20.5", "install": False, "gateway_api": {"install": False}}, cluster)
CertificateIssuers("issuers", {"issuers": {"lab": {"private_ca": {}}}}, cluster)
"""


def new_project(bench, folder, stack="banc", program=None):
    """With a backend and a user of its own."""
    project = Project(bench, folder / "project", stack)
    project.env |= {
        "PULUMI_BACKEND_URL": folder.as_uri(),
        "KUBECONFIG": str(bench.kubeconfig_for(folder.name, ["system:masters"])),
    }
    project.write("web.yaml", workload("podinfo-v2", port=9898))
    if program:
        (project.folder / "__main__.py").write_text(program)
    project.run("pulumi", "stack", "init", stack)
    project.configure({} if program else ONE_APP)
    return project


def attempt(project, operation, *argv, env=None):
    return project.pulumi(operation, "--yes", "--skip-preview", *argv, env=env, check=False)


def objects_in_state(project):
    return {resource["urn"] for resource in project.state() if resource["type"].startswith("kubernetes:")}


def assert_refused_there(project, operation, env):
    """The provider would forget whatever it has deleted there, or has not found."""
    before = objects_in_state(project)
    result = attempt(project, operation, env=env | {"PULUMI_K8S_DELETE_UNREACHABLE": "true"})
    assert result.returncode != 0
    assert "error[wrong-cluster]: banc leads to" in result.stdout, result.stdout
    assert objects_in_state(project) == before != set()


def use_up_the_guards(project):
    """As a `destroy` does that is interrupted early."""
    guards = [resource["urn"] for resource in project.state() if "Command::destroy-guard" in resource["urn"]]
    assert guards
    project.pulumi("destroy", "--yes", "--skip-preview", *(f"--target={urn}" for urn in guards))


@pytest.fixture(scope="module")
def elsewhere(project):
    with other_cluster(project) as env:
        yield env


def race(projects):
    """Gives the winner, and each loser with its output."""
    with concurrent.futures.ThreadPoolExecutor() as threads:
        results = dict(zip(projects, threads.map(lambda project: attempt(project, "up"), projects), strict=True))
    winners = [project for project, result in results.items() if result.returncode == 0]
    assert len(winners) == 1, [result.stdout for result in results.values()]
    return winners[0], {project: result.stdout for project, result in results.items() if result.returncode}


def one_of_three_stacks_wins(bench, folder):
    """Two of them have one name, and differ only in their backend."""
    names = {"first": "banc", "namesake": "banc", "other": "other"}
    winner, losers = race([new_project(bench, folder / user, stack) for user, stack in names.items()])
    for loser, said in losers.items():
        assert "cluster-claimed" in errors(said), said
        assert "cluster-claimed" in errors(loser.failing_up())
        loser.pulumi("destroy", "--yes", "--skip-preview")
        own = [event for event in loser.audit_log() if event["user"]["username"] == loser.folder.parent.name]
        assert {event["responseStatus"]["code"] for event in own} <= {409}
    winner.up("--expect-no-changes")
    winner.trust()
    assert winner.curl(f"https://{HOST}/").backend == "podinfo-v2"
    return winner


def a_refresh_of_another_cluster_is_refused(project, elsewhere):
    assert_refused_there(project, "refresh", elsewhere)
    assert errors(attempt(project, "up", env=elsewhere).stdout) == {"wrong-cluster"}
    project.up("--refresh", "--expect-no-changes")


def a_teams_stack_is_guarded(platform, elsewhere, folder):
    team = Project(platform.bench, folder, "demo")
    team.folder = shutil.copytree(CHECKOUT / "examples/team-stack", folder / "examples/team-stack")
    team.env["KUBECONFIG"] = str(platform.bench.kubeconfig_for("developer", ["demo-devs"]))
    team.init().up()
    assert errors(attempt(team, "up", env=elsewhere).stdout) == {"wrong-cluster"}
    for _ in range(2):
        assert_refused_there(team, "destroy", elsewhere)
    team.pulumi("destroy", "--yes", "--skip-preview")
    assert platform.get("httproute", "preview", "demo") is None


def destroy_is_guarded_after_an_interrupted_one(project, elsewhere):
    assert_refused_there(project, "destroy", elsewhere)
    use_up_the_guards(project)
    for _ in range(2):
        assert_refused_there(project, "destroy", elsewhere)
    project.pulumi("destroy", "--yes", "--skip-preview")
    assert project.get("gateway", "shared", "gateway") is None
    assert "data" not in project.get("configmap", "bordure-claims", "kube-system")


def destroy_is_guarded_after_a_failed_first_up(project, elsewhere):
    project.write("web.yaml", workload("podinfo-v2", port=9898, ready=False))
    project.configure(ONE_APP | {"gate": {"timeout": 10}})
    assert "cluster-claimed" not in errors(project.failing_up())
    assert not any("Command::destroy-guard" in resource["urn"] for resource in project.state())
    assert_refused_there(project, "destroy", elsewhere)


def rebind_follows_the_cluster_to_another_address(project):
    moved = at_address(project, "127.0.0.1:6443")
    assert_refused_there(project, "destroy", moved)
    with nothing_written(project):
        code, report = project.bordure("rebind", "--stack", project.stack, env=moved)
    assert (code, report["done"]) == (0, ["bound the stack to its cluster at https://127.0.0.1:6443"])
    project.pulumi("destroy", "--yes", "--skip-preview", env=moved)
    assert project.get("gateway", "shared", "gateway") is None


def test_whole_stacks(empty_bench, elsewhere, tmp_path):
    winner = one_of_three_stacks_wins(empty_bench, tmp_path)
    a_refresh_of_another_cluster_is_refused(winner, elsewhere)
    a_teams_stack_is_guarded(winner, elsewhere, tmp_path / "team")
    destroy_is_guarded_after_an_interrupted_one(winner, elsewhere)
    heir = new_project(empty_bench, tmp_path / "heir", winner.stack)
    destroy_is_guarded_after_a_failed_first_up(heir, elsewhere)
    rebind_follows_the_cluster_to_another_address(heir)


def test_single_components_of_two_stacks_of_one_name_share_a_cluster(empty_bench, elsewhere, tmp_path):
    if Project(empty_bench, tmp_path).get("daemonset", "cilium", "kube-system"):
        empty_bench.run("helm", "uninstall", "cilium", "-n", "kube-system")
    network = new_project(empty_bench, tmp_path / "network", program=ONLY_CILIUM)
    rest = new_project(empty_bench, tmp_path / "rest", program=THE_REST)
    network.up()
    rest.up()
    rival = new_project(empty_bench, tmp_path / "rival", program=ONLY_CILIUM)
    with nothing_written(rival):
        assert errors(rival.failing_up()) == {"cluster-claimed"}
    with nothing_written(network):
        network.up("--expect-no-changes")

    use_up_the_guards(rest)
    assert_refused_there(rest, "destroy", elsewhere)
    rest.pulumi("destroy", "--yes", "--skip-preview")
    assert len(rest.get("configmap", "bordure-claims", "kube-system")["data"]) == 1
