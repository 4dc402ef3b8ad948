"""Routes with which one team could stop every team's changes."""

import re

import pytest

from tests.unit.routing import objects as o

from . import team

HOST = "shop.example.org"
PARENTS = [o.parent(None, "shared", "gateway")]


def route(*rules, hosts=(HOST,), name="act"):
    return o.route(*rules, key=f"shop/{name}", hosts=hosts, parents=PARENTS)


def headers(count, value):
    listed = [{"name": f"h{number}", "value": value} for number in range(count)]
    return [{"type": "ResponseHeaderModifier", "responseHeaderModifier": {"set": listed}}]


IDLE = [o.backend("web", weight=0), o.backend("nope")]
HEAVY = [o.backend("web", weight=1_000_000)] * 16
PATHS = [f"/{number}" for number in range(64)]
NAMED = [{"name": "a", "value": "1"}, {"name": "b", "value": "2"}]
SHUFFLED = [{"headers": NAMED}, {"headers": NAMED[::-1]}]
ANY_VALUE = {"headers": [{"type": "RegularExpression", "name": "a", "value": ".*"}]}
REFUSED = {
    "a hostname twice": route(o.rule(to=IDLE), hosts=[HOST, HOST]),
    "a hostname and a wildcard above it": route(o.rule(to=IDLE), hosts=[f"a.{HOST}", f"*.{HOST}"]),
    "a match twice": route(o.rule("/", "/", to=IDLE)),
    "a match twice, with its headers in another order": route(o.rule(*SHUFFLED, to=IDLE)),
    "weights that add up": route(o.rule(*["/"] * 64, to=HEAVY)),
    "large headers": route(o.rule(*PATHS, filters=headers(7, "x" * 4096))),
    "headers that JSON makes large": route(o.rule(*PATHS, filters=headers(1, "<" * 4096))),
}
ADMITTED = {
    "a repeat with ordinary weights": route(o.rule("/", "/"), hosts=[HOST, HOST]),
    "any path, and any value of a header": route(o.rule(o.path("RegularExpression", "/.*"), ANY_VALUE)),
    "a canary at rest": route(o.rule(to=IDLE)),
    "heavy weights once": route(o.rule("/a", "/b", to=HEAVY)),
    "a long policy header on many paths": route(o.rule(*PATHS, filters=headers(1, "default-src 'self'; " * 100))),
}


@pytest.fixture
def team_file(tmp_path):
    return team.render(tmp_path)


@pytest.mark.parametrize("name", [*REFUSED, *ADMITTED])
def test_admission(team_file, name):
    codes = {each["code"] for each in team.check(team_file, [(REFUSED | ADMITTED)[name]])}
    assert codes & {"admission-denied", "admission-not-checked"} == ({"admission-denied"} if name in REFUSED else set())


@pytest.mark.parametrize(
    ("code", "routes"),
    [
        ("route-stalls-gateway", [route(o.rule(to=HEAVY), name=f"act-{n}") for n in range(270)]),
        (
            "gateway-full",
            [route(o.rule(f"/{n}", f"/{n}/b", filters=headers(16, "x" * 4096)), name=f"act-{n}") for n in range(13)],
        ),
    ],
)
def test_what_only_many_routes_show_names_a_route_and_its_team(team_file, code, routes):
    findings = [each for each in team.check(team_file, routes) if each["severity"] == "error"]
    findings = [finding for finding in findings if finding["code"] != "admission-denied"]
    assert [each["code"] for each in findings] == [code]
    assert re.search(r"HTTPRoute shop/act-\d+ of the team shop", findings[0]["message"])


def test_more_routes_than_the_team_may_have(stack):
    apps = {name: {"team": "shop", "hosts": [HOST], "rules": [{"path": f"/{name}", "to": "web:80"}]} for name in "ab"}
    for most, codes in ((2, []), (1, ["admission-denied"])):
        found = stack.write(teams={"shop": {"hosts": [HOST], "maxRoutes": most}}, apps=apps).findings()
        assert [each["code"] for each in found] == codes
