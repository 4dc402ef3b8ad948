"""A host's protection binds every route on it: in the team's own `check`, and in what the platform plans."""

import json

import pytest

from tests.unit.routing import objects as o

from . import protected_routes as p
from . import team

HOSTS = [p.OPEN, p.WILDCARD, {"name": p.ADMIN, "access": p.AUTH}, {"name": p.OFFICE, "access": p.LIST}]
SHARES = [{"service": "auth/sso", "with": ["shop"]}]


def platform(stack, hosts=HOSTS, apps=(), **sections):
    declared = {name: {"team": "shop", "to": "private:8080"} | app for name, app in dict(apps).items()}
    declared = {name: {key: value for key, value in app.items() if value} for name, app in declared.items()}
    config = {"gatewayApi": {"channel": "experimental"}, "shares": SHARES, "teams": {"shop": {"hosts": hosts}}}
    return stack.write(**config | {"apps": declared} | sections)


def refusals(stack, route):
    (stack.folder / "team.yaml").write_text(stack.run("render", "--team", "shop").stdout)
    found = team.check(stack.folder / "team.yaml", [route])
    return [finding["message"] for finding in found if finding["code"] == "admission-denied"]


def codes(stack):
    return [finding["code"] for finding in stack.findings()]


def explained(stack, url, *argv):
    return json.loads(stack.run("explain", url, *argv, "--format", "json").stdout)


@pytest.mark.parametrize("case", p.CASES)
@pytest.mark.parametrize("bound_by", ["the host", "an app"])
def test_a_teams_route(stack, case, bound_by):
    if bound_by == "an app":
        apps = {"admin": {"hosts": [p.ADMIN], "access": p.AUTH}, "office": {"hosts": [p.OFFICE], "access": p.LIST}}
        platform(stack, [p.OPEN, p.WILDCARD, p.ADMIN, p.OFFICE], apps)
    else:
        platform(stack)
    route, refusal = p.CASES[case]
    said = refusals(stack, route)
    assert refusal in said[0] if refusal else said == []


def test_the_refusal_holds_the_filter_to_write(stack):
    (said,) = refusals(platform(stack), p.CASES["no login"][0])
    assert json.loads(said.partition("this filter: ")[2]) == p.LOGIN


def test_an_app_takes_the_protection_of_each_of_its_hosts(stack):
    rules = [{"exactPath": "/one", "to": "private:8080"}, {"to": "private:8080"}]
    platform(stack, apps={"web": {"hosts": [p.OPEN, p.ADMIN, p.OFFICE], "to": None, "rules": rules}})
    assert codes(stack) == []
    assert explained(stack, f"https://{p.OPEN}/")["access"] == {"auth": None, "from": []}
    assert explained(stack, f"https://{p.OFFICE}/", "--from", "203.0.113.1")["status"] == 404
    for path in ("/", "/one", "/ping"):
        assert explained(stack, f"https://{p.ADMIN}{path}")["access"]["auth"] == "auth/sso:4180"
        assert explained(stack, f"https://{p.ADMIN}{path}", "-H", "X-Auth-Request-Groups: admins")["status"] == 500
    assert [to["service"] for to in explained(stack, f"https://{p.ADMIN}/oauth2/sign_in")["backends"]] == ["auth/sso"]
    assert explained(stack, f"https://{p.ADMIN}/.bordure/login/a?b")["location"] == f"https://{p.ADMIN}:443/./a?b"


def test_a_wildcards_login_binds_the_names_beneath_it(stack):
    platform(stack, [{"name": p.WILDCARD, "access": p.AUTH}, p.OPEN], {"web": {"hosts": [p.ADMIN]}})
    assert codes(stack) == []
    assert explained(stack, f"https://{p.ADMIN}/")["access"]["auth"] == "auth/sso:4180"
    assert explained(stack, f"https://{p.ADMIN}/", "-H", f"{p.USER_HEADER}: boss")["status"] == 500
    assert refusals(stack, p.route(p.rule("/api"), hosts=[p.OPEN])) == []
    assert p.NEEDS_LOGIN in refusals(stack, p.route(p.rule("/api"), hosts=["other.banc.test"]))[0]
    (said,) = refusals(stack, p.route(p.rule("/api", filters=[p.LOGIN]), hosts=["other.banc.test"]))
    assert "would lack the login's pages" in said


def test_a_wildcards_route_gets_no_request_of_a_protected_or_private_host(stack):
    hosts = [
        {"name": p.WILDCARD, "http": "serve"},
        {"name": p.OFFICE, "access": p.LIST},
        {"name": p.ADMIN, "gateways": ["internal"]},
    ]
    teams = {"shop": {"gateways": ["public"], "hosts": hosts}}
    gateways = {"public": {}, "internal": {"ports": {"http": 8080, "https": 8443}}}
    platform(stack, apps={"rest": {"hosts": [p.WILDCARD]}}, teams=teams, gateways=gateways)
    assert codes(stack) == []
    for scheme in ("https", "http"):
        assert explained(stack, f"{scheme}://any.banc.test/")["outcome"] == "forward"
        assert explained(stack, f"{scheme}://any.banc.test/", "-H", f"Host: {p.ADMIN}")["status"] == 404
    assert explained(stack, "https://any.banc.test/", "-H", f"Host: {p.OFFICE}")["status"] == 404
    assert explained(stack, f"http://{p.OFFICE}/")["location"] == f"https://{p.OFFICE}:443/"


@pytest.mark.parametrize(
    ("hosts", "app", "sections", "code", "cause"),
    [
        (
            HOSTS,
            {"hosts": [p.OFFICE], "access": {"from": ["203.0.113.0/24"]}},
            {},
            "protection-bypassed",
            "another `from`",
        ),
        (HOSTS, {"hosts": [p.ADMIN], "access": {"auth": {"to": "sso:1"}}}, {}, "protection-bypassed", "another `auth`"),
        (HOSTS, {"hosts": [p.ADMIN], "to": "auth/sso:4180"}, {}, "protection-bypassed", "its own auth Service"),
        (HOSTS, None, {"shares": []}, "backend-not-granted", "not shared with the team"),
        (HOSTS, None, {"gatewayApi": {}}, "access-impossible", "experimental channel"),
        ([{"name": p.ADMIN, "access": None}], None, {}, "missing-key", "keeps nobody out"),
        (
            [{"name": p.ADMIN, "tls": "passthrough", "access": p.LIST}],
            None,
            {},
            "access-impossible",
            "reads no request",
        ),
        (HOSTS[:3], None, {"gateways": {"shared": {"className": "other"}}}, "access-impossible", "another controller"),
    ],
)
def test_a_protection_that_cannot_hold_is_refused(stack, hosts, app, sections, code, cause):
    found = platform(stack, hosts, {"web": app} if app else {}, **sections).findings()
    assert any(each["code"] == code and cause in each["message"] for each in found if each["severity"] == "error"), (
        found
    )


@pytest.mark.parametrize(
    ("cilium", "given", "is_refused"),
    [
        ({}, 5, True),
        ({}, 600, False),
        ({"values": {"envoy": {"extraArgs": ["--drain-time-s 5"]}}}, 5, False),
        ({"values": {"envoy": {"extraArgs": ["--drain-time-s", "1800"]}}}, 600, True),
        ({"values": {"envoy": {"extraArgs": ["--drain-time-s 5"]}}, "envoy": "embedded"}, 5, True),
    ],
)
def test_a_wait_that_is_shorter_than_envoys_is_refused(stack, cilium, given, is_refused):
    hosts = [{"name": p.ADMIN, "access": {"auth": p.AUTH["auth"] | {"drainSeconds": given}}}]
    found = platform(stack, hosts, cilium={"version": "1.20.5", **cilium}).findings()
    assert any("keeps older connections" in finding["message"] for finding in found) == is_refused


def test_a_teams_route_must_send_the_platforms_hsts(stack):
    platform(stack, [p.OPEN, {"name": p.OFFICE, "tls": "none"}], tls={"hsts": True})
    (said,) = refusals(stack, p.route(p.rule("/api"), hosts=[p.OPEN]))
    wanted = json.loads(said.partition("this filter: ")[2])
    assert refusals(stack, p.route(p.rule("/api", filters=[wanted]), hosts=[p.OPEN])) == []
    assert refusals(stack, p.route(p.rule("/api"), hosts=[p.OFFICE])) == []


@pytest.mark.parametrize(
    ("app", "gateway", "expected"),
    [
        ({}, {}, {"x-real-ip": None, "x-forwarded-host": None}),
        ({"requestHeaders": {"set": {"X-Real-IP": "own"}}}, {}, {"x-real-ip": "own", "x-forwarded-host": None}),
        ({"forwardedHeaders": False}, {}, {}),
        ({}, {"http": "serve"}, {}),
    ],
)
def test_a_client_cannot_forge_the_proxys_headers(stack, app, gateway, expected):
    apps = {"web": {"team": "shop", "hosts": [p.OPEN], "to": "web:80", **app}}
    stack.write(teams={"shop": {"hosts": [p.OPEN]}}, apps=apps, gateways={"shared": gateway})
    assert explained(stack, f"https://{p.OPEN}/")["requestHeaders"] == expected


def test_cilium_keeps_apart_equal_matches_with_different_logins():
    pages = o.route(o.rule("/oauth2", to=["sso"]), key="shop/a")
    login = {"type": "ExternalAuth", "externalAuth": {"protocol": "HTTP", "backendRef": o.backend("sso")}}
    found = o.explain(
        [o.gateway(), pages, o.route(o.rule("/oauth2", filters=[login]), key="shop/b")], "http://a.test/oauth2"
    )
    assert [backend.service for backend in found.backends] == ["shop/sso"]
