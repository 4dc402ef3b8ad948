"""Apps that share a backend, in an edge's first run."""

import pytest

from bench.projects import minimal_config, workload

pytestmark = [pytest.mark.bench, pytest.mark.long]


def test_a_dead_backend_fails_the_apps_that_use_it_and_no_other(project):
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
