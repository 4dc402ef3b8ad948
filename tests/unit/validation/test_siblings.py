"""No stall that `check` knows gets past admission, alone or beside other routes."""

import json
import random
import re

import pytest
import yaml

from bordure.controllers.cilium.admission import program_size
from bordure.routing import regexes
from bordure.validation.expressions import evaluate
from tests.unit.routing import objects as o
from tests.unit.routing import stall_cases

from . import team
from .sibling_cases import ADMITTED, DB, HOST, REFUSED, SPLITTING, http, named


@pytest.fixture(scope="module")
def team_file(tmp_path_factory):
    return team.render(tmp_path_factory.mktemp("team"), team.WIDE_STACK)


def errors(team_file, routes):
    return [finding for finding in team.check(team_file, named(routes)) if finding["severity"] == "error"]


@pytest.mark.parametrize("name", REFUSED)
def test_the_last_route_is_denied(team_file, name):
    words, *routes = REFUSED[name]
    denials = [finding for finding in errors(team_file, routes) if finding["code"] == "admission-denied"]
    assert {finding["object"].partition("/")[2] for finding in denials} == {f"case-{len(routes) - 1}"}
    assert any(words in finding["message"] for finding in denials)


@pytest.mark.parametrize("name", [*ADMITTED, *SPLITTING])
def test_harmless_neighbours_are_admitted(team_file, name):
    findings = team.check(team_file, named((ADMITTED | SPLITTING)[name]))
    assert [finding for finding in findings if finding["severity"] == "error"] == []
    assert any(finding["code"] == "rule-shares-traffic" for finding in findings) == (name in SPLITTING)


@pytest.mark.parametrize("name", [*stall_cases.STALLING, *stall_cases.TLS_CASES])
def test_each_stall_that_was_seen_on_cilium_is_denied(tmp_path, name):
    """The standard channel's schema lets the most through."""
    if name in stall_cases.TLS_CASES:
        routes = [http(rule, hosts=[DB], section=DB, kind="TLSRoute") for rule in stall_cases.TLS_CASES[name]]
    else:
        kind, rule = stall_cases.STALLING[name]
        routes = [http(rule, kind=kind)]
    standard = team.render(tmp_path, team.WIDE_STACK.replace("experimental", "standard"))
    assert "admission-denied" in [finding["code"] for finding in errors(standard, routes)]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("a TLSRoute to an HTTPRoute's port", "HTTPRoute shop/case-0 sends requests to shop/db:80 too"),
        ("a TLSRoute to a GRPCRoute's port", "GRPCRoute shop/case-0 sends requests to shop/db:80 too"),
        ("a mirror to a TLSRoute's port", "HTTPRoute shop/case-1 sends requests to shop/db:80 too"),
        ("a forwarded body past 16 bits", "forwardBody.maxSize is 65536"),
        ("an age past 32 bits", "cors.maxAge is 2147483648"),
    ],
)
def test_a_stall_is_named_with_its_team(team_file, name, cause):
    (stall,) = (found for found in errors(team_file, REFUSED[name][1:]) if found["code"] == "route-stalls-gateway")
    assert "of the team shop" in stall["message"] and cause in stall["message"]


def test_a_stacks_route_beside_passthrough_is_an_error(stack):
    hosts = [HOST, {"name": DB, "tls": "passthrough"}]
    stack.write(teams={"shop": {"hosts": hosts}}, apps={"web": {"team": "shop", "manifests": ["route.yaml"]}})
    (stack.folder / "route.yaml").write_text(yaml.safe_dump(http(o.rule(), hosts=(), section=None)))
    found = {finding["code"] for finding in stack.findings() if finding["severity"] == "error"}
    assert found == {"route-served-in-clear", "admission-denied"}


ATOMS = re.findall(
    r"\S+", r". \d \w \s \D \W \S \b ^ $ \. a k s / [a-z] [^/] [^k] [\w-] [^\w] [[:punct:]] [!-~] [\]-a] [^-a] [^^]"
)
REPETITIONS = [*[""] * 6, "*", "+", "?", "*?", "{2}", "{0}", "{0,}", "{3,}", "{1,4}", "{0,9}"]


def draw_pattern(chance, depth=0):
    parts = []
    for _ in range(chance.choice([0, 1, 1, 2, 3, 5])):
        group = f"{chance.choice(['(', '(?:', '(?i:'])}{draw_pattern(chance, depth + 1) if depth < 2 else ''})"
        parts.append(chance.choice([group, "|", "(?i)", *chance.choices(ATOMS, k=6)]) + chance.choice(REPETITIONS))
    return "".join(parts) * chance.choice([1, 1, 3])


def test_the_bound_is_never_below_the_program_size():
    bound = f"{program_size.is_readable('object')} ? {program_size.size_bound('object')} : -1"
    patterns = {draw_pattern(random.Random(seed)) for seed in range(2000)}
    bounds = {pattern: evaluate(bound, {"object": pattern}) for pattern in patterns}
    readable = {pattern: size for pattern, size in bounds.items() if size >= 0}
    assert len(readable) > 300
    assert [pattern for pattern, size in readable.items() if size < regexes.program_size(pattern)] == []


def passing(name, port):
    return {"name": name, "tls": "passthrough", "port": port}


def test_a_missing_backend_does_not_empty_a_passthrough_port(stack):
    hosts = [HOST, {"name": HOST, "port": 8443}, passing(DB, 9443)]
    stack.write(gateways={"shared": {"http": "closed"}}, teams={"shop": {"hosts": hosts}})
    route = http(o.rule(to=[o.backend(namespace="other")]), hosts=[DB], section=f"{DB}-9443", kind="TLSRoute")
    (stack.folder / "route.yaml").write_text(yaml.safe_dump(route))
    report = json.loads(stack.run("check", "-f", str(stack.folder / "route.yaml"), "--format", "json").stdout)
    assert [(finding["code"], finding["object"]) for finding in report["findings"]] == [
        ("backend-not-granted", "shop/case")
    ]


def test_ports_that_two_tls_routes_would_contest_are_refused_before_those_come(stack):
    stack.write(teams={"shop": {"hosts": [HOST, passing(DB, 443), passing("cache.example.org", 9443)]}})
    assert [finding["code"] for finding in stack.findings()] == ["listener-conflict"]
