"""Programs that have no stack config, on a real engine."""

import copy
import json
import shutil

import pytest

from bench.projects import workload
from tests.checks import assert_banc_works, errors, nothing_written
from tests.data import CHECKOUT
from tests.project import Project

pytestmark = pytest.mark.bench

KEY = "k3y-of-the-door"
PROGRAM = """
import os
import pulumi
import pulumi_kubernetes as k8s
from pulumi_bordure import *
from pulumi_command import local

def program():
    made = local.Command(
        "cluster",
        create='cat "$CREDENTIALS"',
        logging="none",
        opts=pulumi.ResourceOptions(additional_secret_outputs=["stdout"]),
    )
    cluster = Cluster(kubeconfig=made.stdout, upsert=True)
    teams = {"shop": TeamAccessArgs(hosts=["shop.banc.test"])}
    edge = Edge("edge", EdgeArgs(cilium=CiliumReleaseArgs(version="1.20.5"), teams=teams), cluster)

    beside = pulumi.ResourceOptions(provider=cluster.provider, depends_on=[edge.teams["shop"]])
    k8s.apps.v1.Deployment("web", metadata={"namespace": "shop"}, spec=DEPLOYMENT, opts=beside)
    # The provider would wait for an Endpoints object, which the bench does not make.
    unawaited = {"namespace": "shop", "annotations": {"pulumi.com/skipAwait": "true"}}
    service = k8s.core.v1.Service("web", metadata=unawaited, spec=SERVICE, opts=beside)
    name = service.metadata.name.apply(lambda name: os.environ.get("SPOILT", name))
    key = {"x-key": pulumi.Config("library").require_secret("key")}
    rules = [RuleArgs(headers=key, to=[BackendArgs(service=name, port=8080)])]
    web = AppRoutes("web", AppRoutesArgs(team="shop", hosts=["shop.banc.test"], rules=rules), cluster)
    pulumi.export("url", web.url)
    pulumi.export("caCertificate", edge.ca_certificate)
"""
INLINE = """
import gc, signal, sys
from pulumi import automation
from edge import program

def settings():
    return gc.get_threshold(), signal.getsignal(signal.SIGINT), getattr(sys, "tracebacklimit", None)

before = settings()
stack = automation.create_or_select_stack("inline", "library", program)
stack.set_config("key", automation.ConfigValue(sys.argv[1], secret=True))
print(stack.up().outputs["caCertificate"].value)
assert set(stack.up().summary.resource_changes) == {"same"}
assert settings() == before
"""


@pytest.fixture
def library(empty_bench, tmp_path):
    project = Project(empty_bench, tmp_path, "library")
    for file in tmp_path.glob("Pulumi.*.yaml"):
        file.unlink()
    deployment, service = workload("web")
    (tmp_path / "edge.py").write_text(f"{PROGRAM}\nDEPLOYMENT, SERVICE = {deployment['spec']}, {service['spec']}\n")
    (tmp_path / "__main__.py").write_text("from edge import program\nprogram()\n")
    project.env |= {"KUBECONFIG": None, "HOME": str(tmp_path), "CREDENTIALS": str(empty_bench.kubeconfig)}
    return project


def assert_only_the_key_opens(project, key):
    assert project.curl("https://shop.banc.test/", "-H", f"x-key: {key}").backend == "web"
    assert project.curl("https://shop.banc.test/").status == 404


@pytest.mark.long
def test_an_edge_from_a_secret_kubeconfig_to_a_service_named_by_an_output(library):
    admin = copy.copy(library)
    admin.env = {}
    library.init().pulumi("config", "set", "--secret", "library:key", KEY)
    with nothing_written(admin):
        said = library.pulumi("preview").stdout
    assert "HTTPRoute shop/web create" in said
    said += library.up("--diff")
    library.trust()
    assert_only_the_key_opens(library, KEY)
    assert library.outputs()["url"] in ("https://shop.banc.test", "[secret]")
    library.up("--expect-no-changes")

    library.env["SPOILT"] = "Web"
    refusal = library.failing_up()
    assert "web.rules[0].to[0].service: error[bad-value]" in refusal
    assert errors(refusal) == {"bad-value"}
    del library.env["SPOILT"]
    assert_only_the_key_opens(library, KEY)

    files = [file.read_text(errors="replace") for file in (library.folder / ".bordure").rglob("*") if file.is_file()]
    credentials = library.bench.kubeconfig.read_text().partition("client-key-data")[2].strip(' ":')[:60]
    everything = "".join([said, refusal, json.dumps(library.state()), *files])
    assert len(credentials) == 60 and KEY not in everything and credentials not in everything

    library.pulumi("destroy", "--yes", "--skip-preview")
    assert library.state() == []
    assert admin.get("gateway", "shared", "gateway") is None and admin.get("httproute", "web", "shop") is None


@pytest.mark.long
def test_an_inline_program_of_the_automation_api(library):
    library.bench.rebuild()
    (library.folder / "host.py").write_text(INLINE)
    library.trust(library.run("python", "host.py", KEY).stdout)
    assert_only_the_key_opens(library, KEY)
    library.bench.rebuild()


@pytest.mark.long
def test_the_example_of_the_components(empty_bench, tmp_path):
    empty_bench.rebuild()
    project = Project(empty_bench, tmp_path, "example")
    project.folder = shutil.copytree(CHECKOUT / "examples/components", tmp_path / "examples/components")
    project.init().up()
    assert_banc_works(project)
    project.up("--expect-no-changes")
    project.pulumi("destroy", "--yes", "--skip-preview")
    empty_bench.rebuild()
