"""In an edge's first run, another app's expression takes the requests that a gate draws for a prefix."""

import pytest

from bench.projects import minimal_config, workload

pytestmark = [pytest.mark.bench, pytest.mark.long]

HOST = "shop.banc.test"


def test_the_other_apps_answers_do_not_pass_a_dead_backend(project):
    match = {"path": {"type": "RegularExpression", "value": "/api(/[a-z-]*)?"}}
    spec = {
        "parentRefs": [{"name": "shared", "namespace": "gateway", "sectionName": HOST}],
        "hostnames": [HOST],
        "rules": [{"matches": [match], "backendRefs": [{"name": "web", "port": 8080}]}],
    }
    route = {"apiVersion": "gateway.networking.k8s.io/v1", "kind": "HTTPRoute", "metadata": {"name": "mask"}}
    project.write("mask.yaml", [route | {"spec": spec}, *workload("web"), *workload("dead", targetPort=1)])
    apps = {
        "mask": {"team": "shop", "manifests": ["mask.yaml"]},
        "api": {"team": "shop", "hosts": [HOST], "rules": [{"path": "/api", "to": "dead:8080"}]},
    }
    project.init(minimal_config(teams={"shop": {"hosts": [HOST], "regex": True}}, apps=apps, gate={"timeout": 45}))
    said = project.failing_up("--continue-on-error")
    assert "api did not pass" in said and "for shop/dead:8080, a backend of rule 0" in said
    assert "mask did not pass" not in said
