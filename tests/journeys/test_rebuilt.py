"""The context comes to lead to another cluster."""

import re

import pytest

from tests.checks import assert_banc_works, errors, nothing_written
from tests.project import PROGRAM

pytestmark = [pytest.mark.bench, pytest.mark.long]

ADDITIONS = """
import pulumi
import pulumi_kubernetes
from pulumi_command import local

settings = pulumi_kubernetes.core.v1.ConfigMap(
    "settings",
    metadata={"name": "settings", "namespace": "blog"},
    opts=pulumi.ResourceOptions(provider=edge.cluster.provider, depends_on=[edge.teams["blog"]]),
)
local.Command(
    "dns-record",
    create="echo made >> dns-record.log",
    delete="echo deleted >> dns-record.log",
    environment={"URL": edge.apps["blog"].url},
    opts=pulumi.ResourceOptions(parent=settings, depends_on=[edge.gateways["shared"]]),
)
"""


def rebind(project):
    code, report = project.bordure("rebind", "--stack", "banc")
    return code, [finding["code"] for finding in report["findings"]]


def commands(project):
    """The id of each, which is new when it was made again."""
    found = (each for each in project.state() if each["type"] == "command:local:Command")
    return {each["urn"].rpartition("::")[2]: each["id"] for each in found}


def rebind_refuses_a_new_stack_and_the_same_cluster(project):
    (project.folder / "__main__.py").write_text(PROGRAM + ADDITIONS)
    project.init()
    assert rebind(project) == (1, ["not-bound"])
    project.up()
    before = project.state()
    assert rebind(project) == (1, ["same-cluster"])
    assert project.state() == before


def up_and_recover_refuse_another_cluster(project):
    project.bench.rebuild()
    with nothing_written(project):
        said = project.failing_up()
        assert errors(said) == {"wrong-cluster"}
        assert "`bordure rebind --stack banc`" in said

        code, report = project.bordure("recover", "--stack", "banc")
        assert (code, report["findings"][0]["code"]) == (1, "wrong-cluster")


def after_rebind_up_makes_and_proves_everything_again(project):
    before, old_root = commands(project), project.outputs()["caCertificate"]
    with nothing_written(project):
        assert rebind(project) == (0, [])
    assert rebind(project) == (1, ["same-cluster"])
    project.up()

    assert_banc_works(project)
    assert project.outputs()["caCertificate"] == old_root
    after = commands(project)
    assert after.keys() == before.keys() >= {"gate/shared", "gate/blog", "gate/podinfo", "cilium-ready"}
    assert {name for name in after if after[name] == before[name]} == {"identity", "kept-roots", "dns-record"}
    assert "deleted" not in (project.folder / "dns-record.log").read_text()
    assert project.get("configmap", "settings", "blog")
    assert project.changes() == {}


def destroy_refuses_another_cluster(project):
    (project.folder / "__main__.py").write_text(PROGRAM)
    project.up()
    project.bench.rebuild()
    before = [each["urn"] for each in project.state()]
    with nothing_written(project):
        destroy = project.pulumi("destroy", "--yes", "--skip-preview", check=False)
    assert destroy.returncode
    assert re.search(r"banc leads to the cluster [-0-9a-f]{36}, and this stack was made on", destroy.stdout)
    assert [each["urn"] for each in project.state()] == before


def refresh_refuses_another_cluster(project):
    before = len(project.state())
    refresh = project.pulumi("refresh", "--yes", "--skip-preview", check=False)
    assert refresh.returncode and "cluster is unreachable" in refresh.stdout
    assert len(project.state()) == before
    assert errors(project.failing_up()) == {"wrong-cluster"}


def test_a_cluster_that_is_rebuilt_twice(project):
    rebind_refuses_a_new_stack_and_the_same_cluster(project)
    up_and_recover_refuse_another_cluster(project)
    after_rebind_up_makes_and_proves_everything_again(project)
    destroy_refuses_another_cluster(project)
    refresh_refuses_another_cluster(project)
