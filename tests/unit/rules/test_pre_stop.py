"""Which workloads are told to get a preStop hook, and where."""

import json

import pytest
import yaml
from click.testing import CliRunner

from bench.projects import workload
from bordure.cli import main
from bordure.kube.helm_values import merged
from bordure.rules import pre_stop
from tests.unit.routing import objects as o

DEPLOYMENT, SERVICE = workload("web", "shop", port=80)
ROUTE = o.route()
MIRROR = {"type": "RequestMirror", "requestMirror": {"backendRef": o.backend()}}
LOGIN = {"type": "ExternalAuth", "externalAuth": {"protocol": "HTTP", "backendRef": o.backend()}}


def with_spec(body, **spec):
    return merged(body, {"spec": spec})


def with_containers(containers):
    return with_spec(DEPLOYMENT, template={"spec": {"containers": containers}})


@pytest.mark.parametrize(
    ("bodies", "is_named"),
    [
        ([DEPLOYMENT, SERVICE, ROUTE], True),
        ([DEPLOYMENT | {"kind": "StatefulSet"}, SERVICE, ROUTE], True),
        ([DEPLOYMENT | {"kind": "DaemonSet"}, SERVICE, o.route(kind="TLSRoute")], True),
        ([DEPLOYMENT, SERVICE, o.route(o.rule(to=["other"], filters=[LOGIN]))], True),
        ([DEPLOYMENT, SERVICE, o.route(o.rule(to=["other"], filters=[MIRROR]))], False),
        ([DEPLOYMENT, SERVICE, o.route(o.rule(to=[o.backend(weight=0), "other"]))], False),
        ([DEPLOYMENT, SERVICE, o.route(o.rule(to=[o.backend(namespace="shop")]), key="blog/ungranted")], False),
        ([DEPLOYMENT, SERVICE, o.route(parents=[])], False),
        ([DEPLOYMENT, SERVICE], False),
        ([DEPLOYMENT, with_spec(SERVICE, selector={"tier": "front"}), ROUTE], False),
        ([DEPLOYMENT, with_spec(SERVICE, selector=None), ROUTE], False),
        ([workload("web", "blog")[0], SERVICE, ROUTE], False),
        ([with_containers([{}, {"lifecycle": {"preStop": {"exec": {"command": ["drain"]}}}}]), SERVICE, ROUTE], False),
        ([with_containers("web"), SERVICE, ROUTE], True),
        ([DEPLOYMENT | {"spec": []}, with_spec(SERVICE, selector={"app": []}), ROUTE], False),
    ],
)
def test_a_workload_is_named_if_clients_wait_for_its_pods(bodies, is_named):
    assert [found.object for found in o.findings(pre_stop, *bodies)] == ["shop/web"] * is_named


def test_the_place_is_the_container_that_serves_and_the_fix_silences_it():
    containers = [{"name": "logs"}, {"name": "app", "ports": [{"containerPort": 80}]}]
    (found,) = o.findings(pre_stop, with_containers(containers), SERVICE, ROUTE)
    assert found.place.path == "spec.template.spec.containers[1]"
    containers[1] |= yaml.safe_load(found.fix.splitlines()[-1])
    assert o.findings(pre_stop, with_containers(containers), SERVICE, ROUTE) == []


def test_recreate_is_not_promised_a_cure():
    (found,) = o.findings(pre_stop, with_spec(DEPLOYMENT, strategy={"type": "Recreate"}), SERVICE, ROUTE)
    assert "Recreate" in found.message and found.fix.startswith("No hook closes that gap")


def test_many_are_shown_as_one_and_the_check_passes():
    bodies = []
    for name in "abcdefgh":
        bodies += [*workload(name, "shop", port=80), o.route(o.rule(f"/{name}", to=[name]), key=f"shop/{name}")]
    result = CliRunner().invoke(main, ["check", "-f", "-"], input="\n---\n".join(map(json.dumps, bodies)))
    assert (result.exit_code, result.output.count("[no-pre-stop]")) == (0, 1)
    assert "The same holds 7 more times" in result.output


APP = {"team": "shop", "hosts": ["a.test"], "to": "web:80", "manifests": ["web.yaml"]}
TEAM = {"namespaces": ["shop", "jobs"], "hosts": ["a.test", "b.test", {"name": "c.test", "tls": "passthrough"}]}


@pytest.mark.parametrize(
    ("workloads", "apps", "named"),
    [
        ([DEPLOYMENT], {}, []),
        ([DEPLOYMENT | {"kind": "StatefulSet"}], {}, ["shop/web"]),
        ([with_spec(DEPLOYMENT, strategy={"type": "Recreate"})], {}, ["shop/web"]),
        ([with_spec(DEPLOYMENT, strategy={"rollingUpdate": {"maxSurge": 0}})], {}, ["shop/web"]),
        ([DEPLOYMENT, merged(DEPLOYMENT, {"metadata": {"name": "twin"}})], {}, ["shop/web", "shop/twin"]),
        ([DEPLOYMENT], {"other": {"team": "shop", "hosts": ["b.test"], "to": "web:80"}}, ["shop/web"]),
        ([DEPLOYMENT], {"web": APP | {"hosts": ["c.test"]}}, ["shop/web"]),
        (
            [DEPLOYMENT, o.grant("shop/jobs", "HTTPRoute", "jobs", "Service")],
            {"web": APP | {"namespace": "jobs", "to": {"service": "web", "namespace": "shop", "port": 80}}},
            ["shop/web"],
        ),
    ],
    ids=["protected", "StatefulSet", "Recreate", "no surge", "two workloads", "two apps", "TLS", "two namespaces"],
)
def test_only_what_up_protects_is_exempt(stack, workloads, apps, named):
    (stack.folder / "web.yaml").write_text(yaml.safe_dump_all([*workloads, SERVICE]))
    stack.write(teams={"shop": TEAM}, apps={"web": APP} | apps)
    assert [found["object"] for found in stack.findings() if found["code"] == "no-pre-stop"] == named


def test_with_no_plan_the_teams_label_tells_an_apps_objects():
    deployment, route = (
        merged(body, {"metadata": {"labels": {"bordure/team": "shop"}}}) for body in (DEPLOYMENT, ROUTE)
    )
    assert o.findings(pre_stop, deployment, SERVICE, route) == []
    assert len(o.findings(pre_stop, deployment, SERVICE, ROUTE)) == 1
