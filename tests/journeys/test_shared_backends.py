"""In an edge's first run, the apps that share a backend try it once."""

import pytest

from bench.projects import minimal_config, workload
from tests.project import Project

pytestmark = [pytest.mark.bench, pytest.mark.long]


def test_one_helper_serves_them_all_and_a_dead_backend_fails_them_all(project):
    splits = dict.fromkeys(("good-a", "good-b"), ("web", "next")) | dict.fromkeys(("bad-a", "bad-b"), ("old", "dead"))
    apps = {
        name: {
            "team": "shop",
            "hosts": [f"{name}.banc.test"],
            "to": [{"service": main, "port": 8080, "weight": 999}, {"service": other, "port": 8080, "weight": 1}],
        }
        for name, (main, other) in splits.items()
    }
    project.write("web.yaml", [*workload("web"), *workload("next"), *workload("old"), *workload("dead", targetPort=1)])
    apps["workloads"] = {"team": "shop", "manifests": ["web.yaml"]}
    teams = {"shop": {"hosts": [f"{name}.banc.test" for name in splits]}}
    project.init(minimal_config(teams=teams, apps=apps, gate={"timeout": 45}))
    said = project.failing_up("--continue-on-error")

    passed = {each["urn"].rpartition("::")[2] for each in project.state()}
    assert {name for name in splits if f"gate/{name}" in passed} == {"good-a", "good-b"}, said
    assert "bad-a did not pass" in said and "bad-b did not pass" in said
    written = (each.get("name", "") for each in project.written())
    assert len({name for name in written if name.startswith("good-") and ".gate-" in name}) == 1


def test_a_shared_canary_is_still_asked_for_each_apps_own_path(project, tmp_path):
    project.bench.rebuild()
    project = Project(project.bench, tmp_path, "paths")
    split = [{"service": "web", "port": 8080, "weight": 90}, {"service": "canary", "port": 8080, "weight": 10}]
    names = ("one", "two", "three", "broken")
    apps = {
        name: {"team": "shop", "hosts": [f"{name}.banc.test"], "rules": [{"path": f"/{name}", "to": split}]}
        for name in names
    }
    project.write("web.yaml", [*workload("web"), *workload("canary", env={"FAIL_STATUS": 500, "FAIL_PATH": "/broken"})])
    apps["workloads"] = {"team": "shop", "manifests": ["web.yaml"]}
    teams = {"shop": {"hosts": [f"{name}.banc.test" for name in names]}}
    project.init(minimal_config(teams=teams, apps=apps, gate={"timeout": 45}))
    said = project.failing_up("--continue-on-error")

    assert [name for name in names if f"{name} did not pass" in said] == ["broken"], said
    assert "error[application-error]" in said
