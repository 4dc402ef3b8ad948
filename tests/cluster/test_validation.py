"""Our verdicts against those of a real API server."""

import json
import os
import re
import time

import pytest
import yaml

from bordure import upstream
from bordure.controllers.cilium import versions
from bordure.findings import has_errors
from bordure.sources.manifests import read_manifests
from bordure.validation.catalogue import Catalogue
from tests.project import eventually
from tests.unit.validation import sibling_cases, team
from tests.unit.validation.mutations import mutants
from tests.unit.validation.test_stalls import ADMITTED, REFUSED

pytestmark = pytest.mark.bench


def dry_run(bench, file, *more):
    """The names of the objects that the server would take, and its complaints about the others."""
    options = ("--server-side", "--dry-run=server", "--validate=strict", "--output=name", *more)
    result = bench.run("kubectl", "apply", *options, "-f", file, check=False)
    return {line.partition("/")[2] for line in result.stdout.splitlines()}, result.stderr


def write(file, bodies):
    file.write_text("".join(f"---\n{json.dumps(body)}\n" for body in bodies))
    return read_manifests([str(file)])[0]


def test_schema_verdicts_agree_on_mutated_objects(cilium_bench, tmp_path):
    count = int(os.environ.get("BORDURE_MUTANTS", "600"))
    objects = write(tmp_path / "mutants.yaml", mutants(count, seed=1))
    accepted, complaints = dry_run(cilium_bench, tmp_path / "mutants.yaml")
    catalogue = Catalogue("v1.6.1", versions.CILIUM, upstream.CERT_MANAGER)

    disagreements = []
    for manifest in objects:
        findings = list(catalogue.findings(manifest))
        if has_errors(findings) == (manifest.name in accepted):
            theirs = [line for line in complaints.splitlines() if f'"{manifest.name}"' in line]
            disagreements.append(f"{json.dumps(manifest.body)}\n  ours: {findings}\n  theirs: {theirs}")
    assert not disagreements, "\n".join(disagreements)
    assert len(objects) == count
    assert count / 5 < len(accepted) < count * 4 / 5


def named(routes):
    return [body | {"metadata": body["metadata"] | {"name": f"act-{n}"}} for n, body in enumerate(routes.values())]


def install_policy(bench, team_file, tmp_path, refused):
    wanted = ("Namespace", "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding")
    bodies = [body for body in yaml.safe_load_all(team_file.read_text()) if body["kind"] in wanted]
    bench.run("kubectl", "apply", "--server-side", "-f", "-", input=yaml.dump_all(bodies))
    write(tmp_path / "probe.yaml", [refused])
    for _ in range(100):
        if "denied request" in dry_run(bench, tmp_path / "probe.yaml")[1]:
            return
        time.sleep(0.2)
    pytest.fail("the policy never came into force")


def test_admission_verdicts_and_messages_agree(cilium_bench, tmp_path):
    team_file = team.render(tmp_path)
    install_policy(cilium_bench, team_file, tmp_path, team.route("probe", f"parentRefs: {team.PARENTS[2]}"))
    routes = write(tmp_path / "routes.yaml", [*team.many_routes(), *named(REFUSED | ADMITTED)])
    accepted, complaints = dry_run(cilium_bench, tmp_path / "routes.yaml")
    findings = team.check(team_file, [route.body for route in routes])

    findings = [found for found in findings if "bordure-routes" in found["message"]]  # A dry run leaves no sibling.
    for route in routes:
        ours = [f["message"] for f in findings if (f["code"], f["object"]) == ("admission-denied", route.key)]
        assert bool(ours) != (route.name in accepted), route.body
        if ours:
            (theirs,) = (line for line in complaints.splitlines() if f'"{route.name}"' in line)
            assert ours[0].endswith(theirs.partition("denied request")[2])
            assert "denied request" in theirs
    assert 10 < len(accepted) < len(routes) - 10


def test_verdicts_on_siblings_agree(cilium_bench, tmp_path):
    """The cases are those on which `check` is tested. The first route of each is live, and the last is a dry run."""
    team_file = team.render(tmp_path, team.WIDE_STACK)
    install_policy(cilium_bench, team_file, tmp_path, sibling_cases.REFUSED["no sectionName and no hostname"][1])
    cilium_bench.run("kubectl", "create", "namespace", "blog")
    cases = {name: ("splits those requests", *routes) for name, routes in sibling_cases.SPLITTING.items()}
    cases |= {name: ("", *routes) for name, routes in sibling_cases.ADMITTED.items()} | sibling_cases.REFUSED
    for name, (words, *routes) in cases.items():
        if re.search("retry|ExternalAuth", json.dumps(routes)):
            continue  # This cluster has the standard channel.
        *live, last = sibling_cases.named(routes)
        write(tmp_path / "last.yaml", [last])
        for route in live:
            cilium_bench.run("kubectl", "create", "-f", "-", input=json.dumps(route))
        for _ in range(25):  # The policy sees siblings through a cache, which lags on a busy machine.
            accepted, said = dry_run(cilium_bench, tmp_path / "last.yaml")
            if is_as_said := words in said if words else said == "":
                break
            time.sleep(0.2)
        for route in live:
            cilium_bench.run("kubectl", "delete", "--wait=false", "-f", "-", input=json.dumps(route))
        assert bool(accepted) == (name not in sibling_cases.REFUSED), (name, said)
        assert is_as_said, (name, said)
    only_the_platform_may_replace_a_route_with_its_like(cilium_bench, tmp_path)


def only_the_platform_may_replace_a_route_with_its_like(bench, tmp_path):
    words, *routes = sibling_cases.REFUSED["two idle backends for one match"]
    marked = {"labels": {"bordure/app": "web"}}
    live, last = (route | {"metadata": route["metadata"] | marked} for route in sibling_cases.named(routes))
    bench.run("kubectl", "create", "role", "routes", "-n", "shop", "--verb=*", "--resource=httproutes")
    bench.run("kubectl", "create", "rolebinding", "routes", "-n", "shop", "--role=routes", "--user=developer")
    bench.run("kubectl", "create", "-f", "-", input=json.dumps(live))
    write(tmp_path / "last.yaml", [last])
    eventually(lambda: words in dry_run(bench, tmp_path / "last.yaml", "--as=developer")[1], 20)
    assert dry_run(bench, tmp_path / "last.yaml")[0]
    bench.run("kubectl", "delete", "-f", "-", input=json.dumps(live))
