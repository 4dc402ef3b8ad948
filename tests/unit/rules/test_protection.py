"""Logins, allow-lists and the short form's headers, as `check` and `explain` see them."""

import json

import pytest
import yaml

from bench import pki
from tests.unit.routing import objects as o

HOST = "admin.example.org"
LOGIN, OFFICE = {"auth": {"to": "sso:4180"}}, {"from": ["198.51.100.0/24"]}


def edge(stack, apps, hosts=(HOST,), **sections):
    declared = {
        name: {"team": "ops", **({} if "manifests" in app else {"hosts": [HOST]})} | app for name, app in apps.items()
    }
    return stack.write(
        gatewayApi={"channel": "experimental"}, teams={"ops": {"hosts": list(hosts)}}, apps=declared, **sections
    )


def codes(stack):
    return [(each["severity"], each["code"]) for each in stack.findings()]


def explained(stack, *argv):
    return json.loads(stack.run("explain", *argv, "--format", "json").stdout)


def manifests(stack, *bodies):
    (stack.folder / "more.yaml").write_text(yaml.safe_dump_all(bodies))
    return {"manifests": ["more.yaml"]}


def own_route(*rules, hosts=(HOST,), name="own"):
    return o.route(*rules, key=f"ops/{name}", hosts=hosts, parents=[o.parent(None, "shared", "gateway")])


@pytest.mark.parametrize(
    ("closed", "other", "is_hole"),
    [
        (LOGIN, None, True),
        (OFFICE, None, True),
        (LOGIN, OFFICE, True),
        (OFFICE, {"from": ["198.51.0.0/16"]}, True),
        (LOGIN, {"auth": {"to": "other:4180"}}, True),
        (LOGIN, LOGIN, False),
        (OFFICE, OFFICE, False),
    ],
)
def test_another_app_on_a_protected_host(stack, closed, other, is_hole):
    side = {"rules": [{"path": "/side", "to": "side:80"}], **({"access": other} if other else {})}
    edge(stack, {"admin": {"to": "console:80", "access": closed}, "side": side})
    assert set(codes(stack)) == ({("error", "protection-bypassed")} if is_hole else set())


def test_a_wildcard_route_does_not_take_those_that_a_list_turns_away(stack):
    apps = {"admin": {"to": "console:80", "access": OFFICE}, "rest": {"hosts": ["*.example.org"], "to": "console:80"}}
    edge(stack, apps, ["*.example.org"])
    assert explained(stack, f"https://{HOST}/", "--from", "192.0.2.1")["status"] == 404


def test_the_login_pages_own_route_is_no_hole(stack):
    pages = {"rules": [{"path": "/oauth2", "to": "sso:4180"}]}
    assert codes(edge(stack, {"admin": {"to": "console:80", "access": LOGIN}, "pages": pages})) == []


def test_access_covers_the_routes_of_manifests_too(stack):
    route = own_route(o.rule("/a", filters=[o.rewrite(path=o.new_prefix("/"))]), o.rule("/b"))
    both = LOGIN | {"from": ["10.0.0.0/9", "198.51.100.0/24"]}
    assert codes(edge(stack, {"admin": manifests(stack, route) | {"access": both}})) == [
        ("warning", "allow-list-admits-pods")
    ]
    for path in ("/a", "/b"):
        found = explained(stack, f"https://{HOST}{path}", "--from", "10.127.0.1")
        assert found["access"] == {"auth": "ops/sso:4180", "from": both["from"]}
        assert explained(stack, f"https://{HOST}{path}", "--from", "10.128.0.1")["status"] == 404


def test_headers_as_typed_with_a_rule_over_its_app(stack):
    rules = [{"to": "web:80"}, {"path": "/sale", "to": "web:80", "responseHeaders": {"set": {"X-Offer": "50% off"}}}]
    app = {"rules": rules, "responseHeaders": {"remove": ["x-offer"]}, "cors": {"origins": ["https://*.example.org"]}}
    assert codes(edge(stack, {"web": app}, tls={"hsts": True})) == []
    hsts = {"strict-transport-security": "max-age=31536000"}
    assert explained(stack, f"https://{HOST}/sale")["responseHeaders"] == hsts | {"x-offer": "50% off"}
    found = explained(stack, f"https://{HOST}/", "-H", "Origin: https://a.example.org")["responseHeaders"]
    assert found == hsts | {"x-offer": None, "access-control-allow-origin": "https://a.example.org"}


def test_backend_tls_that_cilium_would_ignore_is_an_error(stack):
    (stack.folder / "ca.pem").write_bytes(pki.issue("ca").certificate)
    to = {"service": "web", "port": 443, "tls": {"hostname": "web.ops.svc", "caBundle": "ca.pem"}}
    assert codes(edge(stack, {"web": {"to": [to]}})) == []
    (policy,) = stack.objects("BackendTLSPolicy").values()
    policy["spec"]["validation"] = {"hostname": "web.ops.svc", "wellKnownCACertificates": "System"}
    (found,) = edge(stack, {"web": manifests(stack, own_route(), policy)}).findings()
    assert (found["severity"], found["code"]) == ("error", "feature-unsupported") and "plain text" in found["fix"]


def test_a_port_is_explained(stack):
    stack.write(
        exposition={"via": "loadBalancer"},
        teams={"ops": {"ports": [{"name": "ssh", "port": 22}]}},
        apps={"git": {"team": "ops", "port": "ssh", "to": "gitea:2222"}},
    )
    assert codes(stack) == []
    assert "goes to ops/gitea:2222" in stack.run("explain", "tcp://git.example.org:22").stdout
    assert explained(stack, "udp://git.example.org:22")["outcome"] == "unreachable"


def test_one_cause_of_many_mistakes_is_said_once_and_after_the_stacks_own(stack):
    routes = [own_route(name=f"r{number}") for number in range(20)]
    app = {"team": "ops", "manifests": ["Apps.yaml"]}
    (stack.folder / "Apps.yaml").write_text(yaml.safe_dump_all(routes))
    stack.write(gateways={"sharde": {}}, teams={"ops": {"hosts": [HOST]}}, apps={"a": app}, gate={"timeot": 5})
    lines = [line for line in stack.run("check").stdout.splitlines() if "error" in line or "same" in line]
    assert "unknown-key" in lines[0] and "Gateway gateway/shared does not exist" in lines[1]
    assert "The same holds 19 more times" in lines[2] and lines[3].startswith("21 errors, 0 warnings;")
    assert len(stack.findings()) == 21
