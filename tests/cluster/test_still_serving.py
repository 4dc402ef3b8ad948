"""What `up` and `refresh` refuse, so that whatever serves goes on."""

import json
import re
from pathlib import Path

import pytest

from bench.projects import minimal_config, workload, write_stack
from tests.checks import errors, nothing_written, recover, refused
from tests.journeys.other_cluster import at_address
from tests.project import Project, eventually

pytestmark = pytest.mark.bench

TEAMS = {
    "demo": {"hosts": ["podinfo.banc.test", "pr.banc.test"], "deployers": [{"group": "demo-devs"}]},
    "blog": {"hosts": ["blog.banc.test"]},
}
SHARED = TEAMS | {"demo": TEAMS["demo"] | {"shares": [{"service": "demo/kept", "with": ["blog"]}]}}
TEAMS_PROGRAM = """
from pulumi_bordure import AppRoutes, Cluster

cluster = Cluster("banc", upsert=True)
app = {{"team": "demo", "hosts": ["podinfo.banc.test"], "rules": [{{"path": "/own", "to": "{to}"}}]}}
for name in {names}:
    AppRoutes(name, app | {{"manifests": {manifests}}}, cluster)
"""


def config(teams, *manifests):
    app = {"team": "demo", "hosts": ["podinfo.banc.test"], "to": "kept:8080", "manifests": ["kept.yaml", *manifests]}
    return minimal_config(teams=teams, apps={"kept": app})


def route(namespace, name, host, service, /, **where):
    spec = {"parentRefs": [{"name": "shared", "namespace": "gateway"}], "hostnames": [host]}
    backend = {"name": service, "port": 8080, **where}
    spec["rules"] = [{"matches": [{"path": {"value": f"/{name}"}}], "backendRefs": [backend]}]
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": "gateway.networking.k8s.io/v1", "kind": "HTTPRoute", "metadata": metadata, "spec": spec}


@pytest.fixture(scope="module")
def edge(project):
    for name in ("kept", "going", "narrow"):
        project.write(f"{name}.yaml", workload(name))
    return project.deploy(config(SHARED, "going.yaml", "narrow.yaml"))


def test_a_service_a_port_and_a_share_stay_while_live_routes_use_them(edge):
    edge.apply(
        [
            route("demo", "pr", "pr.banc.test", "going"),
            route("demo", "port", "pr.banc.test", "narrow"),
            route("blog", "guest", "blog.banc.test", "kept", namespace="demo"),
        ]
    )
    eventually(lambda: edge.curl("https://pr.banc.test/pr").backend == "going")
    edge.write("narrow.yaml", workload("narrow", port=9090))
    said = refused(edge, config(TEAMS, "narrow.yaml"))
    assert errors(said) == {"service-in-use"}
    assert "delete the Service demo/going, which HTTPRoute demo/pr of the team demo uses as a backend" in said
    assert "remove port 8080 of the Service demo/narrow, which HTTPRoute demo/port of the team demo" in said
    assert "stop sharing the Service demo/kept, which HTTPRoute blog/guest of the team blog" in said

    edge.tidy()
    edge.up()
    assert edge.get("service", "going", "demo") is None


def test_the_provider_works_only_where_the_stack_last_ran(edge):
    before = len(edge.state())
    refresh = edge.pulumi("refresh", "--yes", "--skip-preview", env=at_address(edge, "127.0.0.1:6443"), check=False)
    assert refresh.returncode and "error[wrong-cluster]: banc leads to https://127.0.0.1:6443" in refresh.stdout
    assert len(edge.state()) == before


def test_of_many_stacks_that_claim_one_gateway_at_once_one_gets_it(edge):
    program = """if True:
        import concurrent.futures, json, pathlib, threading
        from bordure.cli.inputs import whole_plan
        from bordure.cluster.api import ApiClient
        from bordure.deploy import claims
        from bordure.findings import FindingsError

        plan, all_have_read = whole_plan("rival", pathlib.Path()), threading.Barrier(4)

        class Client(ApiClient):
            def patch(self, *arguments):
                all_have_read.wait(60)
                return super().patch(*arguments)

        def take(holder):
            try:
                return claims.take(Client("banc"), plan, holder, "rivals", ("gateways", "contested")) or holder
            except FindingsError as refusal:
                return refusal.findings[0].code

        print(json.dumps(sorted(concurrent.futures.ThreadPoolExecutor(4).map(take, "wxyz"))))"""
    rival = minimal_config(gateways={"contested": {}}, teams={"rival": {"hosts": ["rival.banc.test"]}})
    write_stack(edge.folder, rival, "rival")
    *losers, winner = json.loads(edge.run("python", "-c", program).stdout)
    claims = ("configmap", "bordure-claims", "-n", "kube-system")
    edge.kubectl("patch", *claims, "--type=merge", "-p", json.dumps({"data": dict.fromkeys("wxyz")}))
    assert (losers, winner in "wxyz") == (["cluster-claimed"] * 3, True)


@pytest.mark.long
def test_a_teams_own_program_keeps_a_service_that_another_route_uses(edge, tmp_path):
    edge.kubectl("create", "role", "own", "-n", "demo", "--verb=*", "--resource=services,deployments")
    edge.kubectl("create", "rolebinding", "own", "-n", "demo", "--role=own", "--group=demo-devs")
    team = Project(edge.bench, tmp_path, "own")
    team.env["KUBECONFIG"] = str(edge.bench.kubeconfig_for("developer", ["demo-devs"]))
    team.write("own.yaml", workload("own"))
    team.write("other-port.yaml", workload("own", port=9090))

    def program(names=("own",), to="kept:8080", manifests=()):
        (team.folder / "__main__.py").write_text(TEAMS_PROGRAM.format(names=names, to=to, manifests=list(manifests)))
        return team

    program(to="own:8080", manifests=["own.yaml"]).init().up()
    edge.apply([route("demo", "pr", "pr.banc.test", "own")])
    eventually(lambda: edge.curl("https://pr.banc.test/pr").backend == "own")
    for change, act in (
        ({}, "delete the Service demo/own"),
        ({"to": "own:9090", "manifests": ["other-port.yaml"]}, "remove port 8080 of the Service demo/own"),
        ({"names": ()}, "delete the Service demo/own"),
    ):
        with nothing_written(team):
            assert f"{act}, which HTTPRoute demo/pr of the team demo uses" in program(**change).failing_up()
    edge.tidy()
    program().up()
    assert edge.get("service", "own", "demo") is None
    team.pulumi("destroy", "--yes", "--skip-preview")
    edge.kubectl("delete", "role,rolebinding", "own", "-n", "demo")


@pytest.mark.long
def test_what_a_killed_run_made_and_never_recorded_is_kept_or_deleted_as_the_config_says(edge):
    """Kills do leave this, but not at will."""
    edge.deploy(config(TEAMS, "going.yaml"))
    backend = Path(edge.bench.environment()["PULUMI_BACKEND_URL"].removeprefix("file://"))
    file = backend / ".pulumi/stacks/bordure/banc.json"
    checkpoint = json.loads(file.read_text())
    latest = checkpoint["checkpoint"]["latest"]
    lost = [
        made for made in latest["resources"] if re.search(r":(Service|Deployment)::demo/(going|kept)$", made["urn"])
    ]
    latest["resources"] = [resource for resource in latest["resources"] if resource not in lost]
    for resource in latest["resources"]:
        resource.pop("propertyDependencies", None)
        resource["dependencies"] = list(set(resource.get("dependencies", ())) - {made["urn"] for made in lost})
    for made in lost:
        del made["id"], made["outputs"]
    latest["pending_operations"] = [{"type": "creating", "resource": made} for made in lost]
    file.write_text(json.dumps(checkpoint))
    kept = edge.get("service", "kept", "demo")["metadata"]["uid"]

    assert recover(edge).count("which the killed run made") == 4
    edge.deploy(config(TEAMS))
    assert (edge.get("service", "going", "demo"), edge.get("deployment", "going", "demo")) == (None, None)
    assert edge.get("service", "kept", "demo")["metadata"]["uid"] == kept
    assert edge.changes() == {}
