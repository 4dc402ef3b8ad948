"""What `import` writes, on the bench: beside a real nginx, and from the live edge.

BORDURE_INGRESS_SETS says how many generated sets of Ingresses are moved.
"""

import collections
import dataclasses
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
import yaml

from bench.projects import banc_config, workload
from bordure.cli.inputs import read_plan
from bordure.diff import compare
from bordure.ingress import answers
from bordure.ingress.controller import NginxController
from bordure.ingress.servers import Nginx
from bordure.ingress.trials import trials
from bordure.kube.objects import Manifest
from bordure.review import assemble
from bordure.routing import route_request
from bordure.routing.requests import same_url
from bordure.sources.inputs import ClusterInput
from tests.checks import nothing_written
from tests.ingress import client, nginx, sets
from tests.manifests import make
from tests.project import NODE

pytestmark = pytest.mark.bench

SETS = int(os.environ.get("BORDURE_INGRESS_SETS", "4"))
OVERLAPPING = [
    sets.ingress("north/wide", "two.test", [("/api", "Prefix", "one")], tls=True),
    sets.ingress(
        "south/narrow",
        "two.test",
        [("/api/.+", "ImplementationSpecific", "two")],
        tls=True,
        use_regex="true",
        temporal_redirect="https://a.test/",
    ),
]
"""Two apps, of which the second takes the request that the first one's gate makes up."""
for each in OVERLAPPING:
    each["metadata"]["creationTimestamp"] = "2025-01-01T00:00:00Z"
FORGED = (("X-Real-IP", "203.0.113.9"), ("X-Forwarded-For", "203.0.113.9"), ("X-Forwarded-Host", "forged.test"))
NGINX_PORTS = {"http": 8000, "https": 8443}


def imported(project, folder, *argv):
    with nothing_written(project):
        status, report = project.bordure("import", "--stack", "banc", "-C", folder, *argv)
    assert status == 0, report["findings"]
    written = yaml.safe_load((folder / "Pulumi.banc.yaml").read_text())["config"]
    return {key.removeprefix("bordure:"): value for key, value in written.items()}, report


@pytest.fixture(scope="module")
def live_edge(project):
    project.deploy(banc_config())


def test_the_live_edge_comes_back_with_no_traffic_changes(project, live_edge, tmp_path):
    config, report = imported(project, tmp_path, "--context", "banc", "--from", "gateway")
    assert (report["changes"], config["cilium"]) == ([], {"version": "1.20.5"})
    old, new = (read_plan("banc", each) for each in (project.folder, tmp_path))
    services = [each for each in old.objects if each.kind == "Service"]  # They stay their teams'.
    changes = compare(*(assemble(each, services, each.cilium_version) for each in (old, new))).changes
    assert [each for each in changes if each.topic in ("access", "hosts", "requests", "certificates")] == []


def from_cluster(project, folder, *argv, **options):
    """Gives the exit code, the hosts, and the text of the errors."""
    status, report = project.bordure("import", "--stack", "banc", "-C", folder, "--context", "banc", *argv, **options)
    said = (f"{found['message']} {found['fix']}" for found in report["findings"] if found["severity"] == "error")
    return status, report["hosts"], "\n".join(said)


@pytest.fixture(scope="module")
def lock(project, live_edge):
    """A policy on the blog's route, of a kind that bordure has never heard of."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    versions = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
    spec = {"group": "example.org", "scope": "Namespaced", "names": {"kind": "Lock", "plural": "locks"}}
    definition = make("apiextensions.k8s.io/v1", "CustomResourceDefinition", "locks.example.org")
    project.kubectl("apply", "-f", "-", input=yaml.safe_dump(definition | {"spec": spec | {"versions": versions}}))
    project.kubectl("wait", "--for=condition=Established", "crd/locks.example.org")
    body = make("example.org/v1", "Lock", "blog/staff", spec={"targetSelectors": [{"kind": "HTTPRoute"}], "users": "a"})
    project.kubectl("apply", "-f", "-", input=yaml.safe_dump(body))
    yield
    project.kubectl("delete", "crd/locks.example.org")


def test_a_live_policy_of_any_kind_keeps_its_host_out(project, lock, tmp_path):
    status, hosts, said = from_cluster(project, tmp_path, "--from", "gateway")
    assert (status, hosts["leftOut"]) == (1, ["blog.banc.test"]) and "podinfo.banc.test" in hosts["imported"]
    assert said.endswith("--accept Lock/blog/staff")


def test_a_kind_that_may_not_be_listed_keeps_every_host_out(project, lock, tmp_path):
    groups = {name.partition("/")[0] for name in project.kubectl("api-versions").stdout.split() if "/" in name}
    rule = {"apiGroups": ["", *sorted(groups - {"example.org"})], "resources": ["*"], "verbs": ["get", "list"]}
    rbac = "rbac.authorization.k8s.io"
    role = {"apiGroup": rbac, "kind": "ClusterRole", "name": "importer"}
    user = {"apiGroup": rbac, "kind": "User", "name": "importer"}
    project.apply(
        [
            make(f"{rbac}/v1", "ClusterRole", "importer", rules=[rule]),
            make(f"{rbac}/v1", "ClusterRoleBinding", "importer", roleRef=role, subjects=[user]),
        ]
    )
    env = {"KUBECONFIG": str(project.bench.kubeconfig_for("importer"))}
    status, hosts, said = from_cluster(project, tmp_path / "refused", "--from", "gateway", env=env)
    assert (status, hosts["imported"]) == (1, []) and "forbidden" in said and said.endswith("--accept Lock.example.org")
    waiver = ("--accept", "Lock.example.org")
    status, hosts, said = from_cluster(project, tmp_path / "waived", "--from", "gateway", *waiver, env=env)
    assert (status, hosts["leftOut"], said) == (0, [], "")


@pytest.fixture(scope="module")
def moved(project, tmp_path_factory):
    """The Ingresses, the report of their import, and a real nginx beside the Gateway that now serves them."""
    ingresses = [each for seed in range(SETS) for each in sets.generate(seed)] + OVERLAPPING
    project.apply([make("v1", "Namespace", each) for each in sets.NAMESPACES])
    project.apply(
        [body for name in sets.SERVICES for home in sets.NAMESPACES for body in workload(name, home, port=sets.PORT)]
    )
    folder = tmp_path_factory.mktemp("imported")
    config, report = imported(project, folder, "-f", project.folder / project.write("old.yaml", ingresses))
    shutil.copytree(folder / "routes", project.folder / "routes", dirs_exist_ok=True)
    project.deploy(config)
    listen = (f"{NODE}:{port}" for port in NGINX_PORTS.values())
    with tempfile.TemporaryDirectory() as own, nginx.running(ingresses, Path(own), *listen, popen=project.bench.popen):
        yield ingresses, report


def replies(project, requests, ports):
    asked = [((NODE, ports[e.scheme]), e.scheme, e.host, e.method, e.target, (*e.headers, *FORGED)) for e in requests]
    return json.loads(project.run(sys.executable, client.__file__, input=json.dumps(asked)).stdout)


def difference(request, old, new):
    """None where a client, and the backend, could not tell the two apart."""
    if old["status"] != new["status"]:
        return "status"
    if old["status"] != 200:
        return None if same_url(*(each["headers"].get("location", "") for each in (old, new))) else "location"
    before, after = json.loads(old["body"]), json.loads(new["body"])
    names = ["x-test", "access-control-allow-origin", *["strict-transport-security"] * (request.scheme == "https")]
    aspects = {
        "backend": f"{after['namespace']}/{after['message']}=" in before["shares"],
        "rewrite": (before["host"], before["path"]) == (after["host"], after["path"]),
        "request header": before["given"] == after["headers"].get("x-given", ""),
        "response header": all(old["headers"].get(each) == new["headers"].get(each) for each in names),
        "forged header": not any(value in after["headers"][name.lower()] for name, value in FORGED),
    }
    return next((name for name, is_same in aspects.items() if not is_same), None)


@pytest.mark.long
def test_every_request_that_is_not_listed_gets_the_same_answer(project, moved):
    ingresses, report = moved
    model = Nginx(NginxController(ClusterInput(objects=list(map(Manifest, ingresses))), "nginx"))
    listed = {
        (e["request"]["method"], e["request"]["url"], *e["request"]["headers"].items())
        for e in report["changes"]
        if "from" not in e["request"]
    }
    requests = list(dict.fromkeys(each.request for each in trials(model) if not each.request.client))
    sides = [replies(project, requests, ports) for ports in (NGINX_PORTS, {"http": 80, "https": 443})]
    tally, unlisted = collections.Counter(), []
    for request, old, new in zip(requests, *sides, strict=True):
        is_listed, differs = (request.method, request.url, *request.headers) in listed, difference(request, old, new)
        tally[is_listed, bool(differs)] += 1
        unlisted += [(request, differs, old, new)] * bool(differs and not is_listed)
    print(f"{SETS} sets; requests by whether they are listed, and whether they differ: {dict(tally)}")
    assert unlisted[:3] == []
    assert tally[False, False] > tally[True, True] > 0


@pytest.mark.long
def test_so_does_every_other_request_for_which_both_predictions_agree(project, moved):
    ingresses, _ = moved
    model = Nginx(NginxController(ClusterInput(objects=list(map(Manifest, ingresses))), "nginx"))
    verdicts = assemble(plan := read_plan("banc", project.folder), (), plan.cilium_version).verdicts

    def is_same(request):
        old, new = answers.answer(model, request).explanation, route_request(verdicts, request, losers=False)
        return (
            old.forwarded
            and (old.forwarded, old.backends) == (new.forwarded, new.backends)
            and old.response_headers == new.response_headers
        )

    drawn = (dataclasses.replace(each, client=None) for each in sets.requests(0, ingresses, 150 * SETS))
    requests = list(filter(is_same, drawn))
    sides = [replies(project, requests, ports) for ports in (NGINX_PORTS, {"http": 80, "https": 443})]
    assert len(requests) > 20 and [each for each in zip(requests, *sides, strict=True) if difference(*each)][:3] == []


@pytest.mark.long
def test_verify_finds_a_path_that_only_the_old_rules_have(project, moved):
    ingresses, _ = moved
    host = next(
        each["spec"]["rules"][0]["host"]
        for each in ingresses
        if "tls" in each["spec"] and "*" not in str(each["spec"]["tls"])
    )
    forgotten = sets.ingress(
        "north/forgotten",
        host,
        [("/forgotten/by/the/routes", "Exact", "one")],
        tls=True,
        permanent_redirect="https://a.test/",
    )
    forgotten["metadata"]["creationTimestamp"] = "2025-06-01T00:00:00Z"
    project.apply([forgotten])
    with (
        tempfile.TemporaryDirectory() as own,
        nginx.running([*ingresses, forgotten], Path(own), f"{NODE}:8001", f"{NODE}:8444", popen=project.bench.popen),
    ):
        ports = ("--against-port", "80=8001", "--against-port", "443=8444")
        status, report = project.bordure("verify", "--stack", "banc", "--samples", "0", "--against", NODE, *ports)
    errors = [each["message"].partition(": at ")[0] for each in report["findings"] if each["severity"] == "error"]
    assert status == 1 and f"GET https://{host}/forgotten/by/the/routes" in errors, report["findings"]


@pytest.mark.long
def test_ingresses_are_read_from_the_cluster(project, moved, tmp_path):
    listed = sets.ingress("south/listed", "listed.banc.test", [("/", "Prefix", "one")])
    config_map = make(
        "v1", "ConfigMap", "south/ingress-nginx-controller", data={"whitelist-source-range": "10.0.0.0/8"}
    )
    project.apply([listed, config_map])
    config, _ = imported(project, tmp_path, "--context", "banc")
    assert config["apps"]["listed"]["access"] == {"from": ["10.0.0.0/8"]} and config["cilium"]["install"] is False


@pytest.mark.long
def test_a_live_controller_that_is_private_keeps_its_hosts_out(project, moved, tmp_path):
    pods = {"app": "edge"}
    nginx_itself = {"name": "controller", "image": "controller", "args": ["/nginx-ingress-controller"]}
    template = {"metadata": {"labels": pods}, "spec": {"containers": [nginx_itself]}}
    spec = {"replicas": 0, "selector": {"matchLabels": pods}, "template": template}
    office = {"podSelector": {}, "ingress": [{"from": [{"ipBlock": {"cidr": "10.0.0.0/8"}}]}]}
    project.apply(
        [
            make("v1", "Namespace", "old-edge"),
            make("apps/v1", "Deployment", "old-edge/edge", spec=spec),
            make("v1", "Service", "old-edge/edge", spec={"selector": pods, "ports": [{"port": 80}]}),
            make("networking.k8s.io/v1", "NetworkPolicy", "old-edge/office", spec=office),
            sets.ingress("south/private", "private.banc.test", [("/", "Prefix", "one")]),
        ]
    )
    status, hosts, said = from_cluster(project, tmp_path)
    assert (status, hosts["imported"]) == (1, []) and "private.banc.test" in hosts["leftOut"]
    assert said.endswith("add: --accept NetworkPolicy/old-edge/office --accept ClusterIP")
