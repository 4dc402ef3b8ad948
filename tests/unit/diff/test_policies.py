"""What `diff` and `explain` say of Envoy Gateway's policies."""

import json

import pytest

from bench.projects import minimal_config, write_stack
from bordure.diff import compare
from tests.unit.routing import objects as write
from tests.unit.routing.objects import policy, route, rule

from .repository import bordure, sentences
from .test_objects import side, told

GATEWAY, WEB = write.gateway(class_name="eg"), route(hosts=["a.test"])
PASSWORD = {"basicAuth": {"users": {"name": "users"}}}


def rules(action, *cidrs, **more):
    listed = {"action": action, "principal": {"clientCIDRs": list(cidrs), **more}}
    return {"authorization": {"defaultAction": "Deny" if action == "Allow" else "Allow", "rules": [listed]}}


def token(*audiences, **more):
    return {"jwt": {"providers": [{"name": "id", "issuer": "https://id.test", "audiences": list(audiences)}], **more}}


def guard(**spec):
    return policy("SecurityPolicy", "edge/guard", **spec)


def own(name="web", **spec):
    return policy("SecurityPolicy", f"shop/{name}", "HTTPRoute", name, **spec)


def certificates(mode):
    return policy("ClientTrafficPolicy", "edge/tls", tls={"clientValidation": {"mode": mode}})


def header(*values):
    return rules("Allow", "10.0.0.0/8", headers=[{"name": "x-team", "values": list(values)}])


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([guard(**PASSWORD)], []),
        ([guard(**PASSWORD)], [guard(**PASSWORD), own(cors={"allowOrigins": ["*"]})]),
        ([guard(**PASSWORD)], [guard(**PASSWORD, name="other")]),
        ([guard(**rules("Allow", "10.0.0.0/16"))], [guard(**rules("Allow", "10.0.0.0/8"))]),
        ([guard(**rules("Allow", "10.0.0.0/8"))], [guard(**rules("Allow", "10.0.0.0/8", "::/0"))]),
        ([guard(**rules("Allow", "2001:db8::/64"))], [guard(**rules("Allow", "2001:db8::/32"))]),
        ([guard(**rules("Deny", "10.0.0.0/8", "11.0.0.0/8"))], [guard(**rules("Deny", "10.0.0.0/8"))]),
        ([guard(**header("a"))], [guard(**header("a", "b"))]),
        ([guard(**token("shop"))], [guard(**token())]),
        ([guard(**token("shop"))], [guard(**token("shop", optional=True))]),
        ([certificates("RequireAndVerify")], [certificates("RequireAny")]),
    ],
)
def test_a_lost_protection_comes_first(before, after):
    assert told([GATEWAY, WEB, *before], [GATEWAY, WEB, *after])[0] == "a.test loses protection"


def test_a_merged_policy_loses_nothing():
    before = [GATEWAY, WEB, guard(**PASSWORD)]
    after = [*before, own(cors={"allowOrigins": ["*"]}, mergeType="StrategicMerge")]
    assert told(before, after) == ["SecurityPolicy shop/web is new"]


def test_a_path_loses_protection_on_a_host_that_has_open_and_closed_ones():
    routes = [route(rule(f"/{name}"), key=f"shop/{name}", hosts=["a.test"]) for name in ("a", "b")]
    kept = [GATEWAY, WEB, *routes, own("a", **PASSWORD)]
    assert told([*kept, own("b", **PASSWORD)], kept)[0] == "GET http://a.test/b loses protection"


def test_a_route_without_its_gateway_loses_protection():
    assert told([WEB, own(**PASSWORD)], [WEB])[0] == "a.test loses protection"


def test_a_target_outside_the_input_loses_protection():
    assert told([own(**PASSWORD)], []) == ["HTTPRoute shop/web loses protection", "SecurityPolicy shop/web is gone"]


def test_limits_and_other_settings_show():
    def limited(size, **more):
        return side([GATEWAY, WEB, policy("BackendTrafficPolicy", "edge/all", requestBuffer={"limit": size}, **more)])

    difference = compare(limited("1Mi"), limited("2Mi", retry={"numRetries": 1}))
    request, changed = difference.changes
    assert (request.before, request.after) == ("shop/web:80; bodies up to 1Mi", "shop/web:80; bodies up to 2Mi")
    assert changed.after == "other requestBuffer.limit, retry.numRetries"
    assert not [note for note in difference.notes if "not judged" in note]


def test_a_fixed_answer_shows():
    before, after = ([GATEWAY, *write.fixed_answer(status)] for status in (503, 410))
    assert told(before, after)[0] == "GET http://a.test/ changes answer"


def stack(**app):
    return minimal_config(
        envoyGateway={"version": "v1.9.1"},
        gateways={"shared": {"controller": "envoyGateway", "trustedProxies": []}},
        teams={"shop": {"hosts": ["shop.test", "idle.test"]}},
        apps={"store": {"team": "shop", "hosts": ["shop.test"], "rules": [{"to": "web:80"}], **app}},
    )


CLOSED = {
    "access": {"basic": {"secret": "users"}},
    "rateLimit": {"requests": 5, "per": "minute"},
    "maxBodySize": "1Mi",
    "rules": [{"to": "web:80"}, {"path": "/old", "respond": {"status": 410}}],
}


def test_a_stack_loses_protection(repository):
    write_stack(repository.folder, stack(**CLOSED))
    repository.commit()
    write_stack(repository.folder, stack())
    report = repository.diff("--stack", "banc")
    assert sentences(report)[0] == "shop.test loses protection"
    assert "5 requests each minute" in next(each for each in report["changes"] if each["topic"] == "requests")["before"]
    assert report["findings"] == []


def test_the_route_that_loads_a_gateways_filters_shows_nowhere(repository):
    repository.commit()
    write_stack(repository.folder, stack())
    assert "-filters" not in json.dumps(repository.diff("--stack", "banc"))
    for url in ("https://shop.test/", "http://shop.test/", "https://idle.test/", "https://other.test/"):
        assert "-filters" not in bordure("explain", "-C", repository.folder, "--stack", "banc", url).output


def test_explain_names_the_policies(tmp_path):
    write_stack(tmp_path, stack(**CLOSED))
    asked = "explain", "-C", tmp_path, "--stack", "banc"
    text = bordure(*asked, "https://shop.test/").stdout
    assert "only for  clients with a password from shop/users" in text
    assert "policy    SecurityPolicy " in text
    assert "limit     5 requests each minute" in text
    assert "limit     bodies up to 1Mi" in text
    report = json.loads(bordure(*asked, "https://shop.test/old", "--format", "json").stdout)
    assert (report["status"], report["reason"]) == (410, "its rule has a fixed answer")
    assert report["access"]["credentials"] == ["a password from shop/users"]
    assert [each["kind"] for each in report["policies"]] == ["SecurityPolicy", "BackendTrafficPolicy"]
    assert (report["rateLimit"]["requests"], report["maxBodySize"]) == (5, "1Mi")
