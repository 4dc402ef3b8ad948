"""In an edge's first run, the apps that share a backend try it once."""

import pytest

from bench.projects import minimal_config, workload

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
