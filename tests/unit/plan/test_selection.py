"""`namespaceSelector` with no cluster. tests/journeys/test_selected.py asks the API server."""

import pytest

from tests.unit.validation import team


def selecting(**labels):
    return {"namespaceSelector": {"matchLabels": labels}}


@pytest.mark.parametrize(
    ("blog", "code", "said"),
    [
        (selecting(team="shop"), "namespace-claimed-twice", "that of the team shop"),
        (selecting(owner="blog"), "namespace-claimed-twice", "that of the team shop"),
        (selecting(), "bad-value", "exactly one label"),
        (selecting(team="blog", preview="yes"), "bad-value", "exactly one label"),
        (selecting(team="bordure-platform"), "bad-value", "bordure's"),
        (selecting(**{"kubernetes.io/metadata.name": "kube-system"}), "bad-value", "Kubernetes' own"),
        (selecting(team="blog") | {"maxRoutes": 5}, "conflicting-keys", "maxRoutes"),
    ],
)
def test_a_selector_that_could_hurt_is_refused(stack, blog, code, said):
    (finding,) = stack.write(teams={"shop": selecting(team="shop"), "talk": blog}).findings()[:1]
    assert (finding["code"], finding["severity"]) == (code, "error")
    assert said in finding["message"]


def test_on_envoy_gateway_the_policy_for_policies_binds_selected_namespaces_too(stack):
    hosts = [{"name": "shop.example.org", "access": {"from": ["198.51.100.0/24"]}}]
    gateways = {"edge": {"controller": "envoyGateway", "trustedProxies": []}}
    stack.write(
        envoyGateway={"version": "v1.9.1"}, gateways=gateways, teams={"shop": selecting(team="shop") | {"hosts": hosts}}
    )
    policies = stack.objects("ValidatingAdmissionPolicy")
    (copy,) = (body["spec"] for name, body in policies.items() if name.startswith("bordure-policies.shop.selected-"))
    assert copy["validations"] == policies["bordure-policies.shop"]["spec"]["validations"]
    assert copy["matchConstraints"]["namespaceSelector"]["matchLabels"] == {"team": "shop"}


def test_check_judges_a_selected_namespace_by_the_teams_file(tmp_path):
    file = team.render(
        tmp_path, team.STACK.replace("shop: {", "shop: {namespaceSelector: {matchLabels: {team: shop}}, ")
    )
    start = f"parentRefs: {team.PARENTS[0]}, hostnames:"
    weightless = "rules: [{backendRefs: [{name: a, port: 80, weight: 0}, {name: b, port: 80}]}]"
    routes = [
        team.route("own", f"{start} [a.shop.example.org]", "shop-pr-1"),
        team.route("foreign", f"{start} [blog.example.org]", "shop-pr-1"),
        team.route("weightless", f"{start} [b.shop.example.org], {weightless}", "shop-pr-1"),
        team.route("weightless", f"{start} [c.shop.example.org], {weightless}"),
    ]
    denied = {found["object"] for found in team.check(file, routes) if found["code"] == "admission-denied"}
    assert denied == {"shop-pr-1/foreign", "shop-pr-1/weightless"}
