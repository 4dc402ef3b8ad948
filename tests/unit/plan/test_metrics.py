"""What `teams.NAME.metrics` plans, and what the commands make of it. tests/cluster/ has the API server's verdicts."""

import json

import pulumi
import pytest
from pulumi_bordure import Cluster, Edge

from bench.projects import minimal_config
from tests.unit.commands.audit_objects import plan_of
from tests.unit.components.mocked import SECRET, preview
from tests.unit.routing import objects as o

NAME = "bordure-metrics.shop"
SHOP = {"hosts": ["shop.example.org"], "deployers": [{"group": "devs"}], "metrics": True}


def cilium(port):
    return {"version": "1.20.5", "values": {"envoy": {"prometheus": {"port": port}}}}


def test_it_follows_ciliums_namespace_and_port(stack):
    stack.write(teams={"shop": SHOP}, cilium=cilium("9000") | {"namespace": "net"})
    assert stack.findings() == []
    assert {stack.objects(kind)[NAME]["metadata"]["namespace"] for kind in ("Role", "RoleBinding")} == {"net"}
    spec = stack.objects("ValidatingAdmissionPolicy")[NAME]["spec"]
    assert spec["matchConstraints"]["namespaceSelector"]["matchExpressions"][0]["values"] == ["net"]
    assert '":9000"' in spec["validations"][0]["expression"] and "9964" not in str(spec)


def test_the_step_waits_for_a_new_revision_before_the_right_is_given(tmp_path):
    plans = [plan_of(tmp_path, teams={"shop": SHOP | {"metrics": given}}) for given in (False, True)]
    assert len({plan.teams["shop"].policy_check.revision for plan in plans}) == 2


@pytest.mark.parametrize(
    ("sections", "cause"),
    [
        ({"teams": {"shop": {"metrics": True}}}, "has no deployers"),
        ({"teams": {"shop": SHOP}, "exposition": {"mode": "none"}}, "there is no proxy"),
    ],
)
def test_a_right_that_is_of_no_use_is_named_and_not_planned(stack, sections, cause):
    (found,) = (each for each in stack.write(**sections).findings() if each["path"] == "teams.shop.metrics")
    assert found["code"] == "setting-unused" and cause in found["message"]
    assert NAME not in str(stack.rendered()["objects"])


def test_check_does_not_run_the_policy_on_a_route_in_ciliums_namespace(stack):
    route = o.route(key="kube-system/ui", parents=[{"group": "", "kind": "Service", "name": "ui"}])
    (stack.folder / "ui.json").write_text(json.dumps(route))
    result = stack.write(teams={"shop": SHOP}).run("check", "-f", str(stack.folder / "ui.json"))
    assert "0 errors, 0 warnings; judged 1 Gateway, 2 HTTPRoutes" in result.output


@pytest.mark.parametrize(
    ("sections", "hidden"),
    [
        (lambda: {"cilium": cilium(pulumi.Output.secret("9000"))}, "ValidatingAdmissionPolicy"),
        (lambda: {"teams": {"shop": SHOP | {"deployers": [{"user": pulumi.Output.secret("9000")}]}}}, "RoleBinding"),
    ],
    ids=["port", "deployer"],
)
def test_a_secret_hides_only_what_is_made_from_it(tmp_path, monkeypatch, sections, hidden):
    monkeypatch.chdir(tmp_path)
    run = preview(lambda: Edge("edge", minimal_config(teams={"shop": SHOP}) | sections(), Cluster("banc")))
    objects = [made for made in run.requests if "/v1:" in made.type]
    secret = {(made.type.rpartition(":")[2], made.name) for made in objects if SECRET in str(made.object)}
    assert {kind for kind, name in secret if name.endswith(NAME)} == {hidden}
    assert ("ValidatingAdmissionPolicy", "bordure-routes.shop") not in secret


@pytest.mark.parametrize(
    "later", [("ValidatingAdmissionPolicy", "bordure-routes.shop"), ("RoleBinding", f"kube-system/{NAME}")]
)
def test_the_right_and_the_policy_that_the_step_sees_wait_for_the_bounds(tmp_path, monkeypatch, later):
    monkeypatch.chdir(tmp_path)
    run = preview(lambda: Edge("edge", minimal_config(teams={"shop": SHOP}), Cluster("banc")))
    earlier = {urn.rpartition("/v1:")[2] for urn in run.request(*later).dependencies}
    assert {f"ValidatingAdmissionPolicy::{NAME}", f"ValidatingAdmissionPolicyBinding::{NAME}"} <= earlier
