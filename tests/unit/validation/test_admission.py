import pytest
import yaml

from bordure.kube.objects import Manifest
from bordure.validation import policies

from . import team

FOREIGN = f"parentRefs: {team.PARENTS[0]}, hostnames: [blog.example.org]"


@pytest.fixture
def team_file(tmp_path):
    return team.render(tmp_path)


def admission(team_file, *routes):
    return [finding for finding in team.check(team_file, routes) if finding["code"].startswith("admission")]


def test_a_foreign_host_is_denied_in_the_policys_words(team_file):
    own = team.route("own", FOREIGN.replace("blog", "shop"))
    (finding,) = admission(team_file, own, team.route("web", FOREIGN))
    assert (finding["code"], finding["object"], finding["file"]) == (
        "admission-denied",
        "shop/web",
        "<stdin>",
    )
    assert "does not own the hostname blog.example.org" in finding["message"]


def test_the_policy_binds_only_the_teams_namespaces(team_file):
    assert admission(team_file, team.route("web", FOREIGN, namespace="other")) == []


def test_an_invalid_route_never_reaches_admission(team_file):
    assert admission(team_file, team.route("web", f"{FOREIGN}, rules: 1")) == []


@pytest.mark.parametrize(
    ("old", "new", "codes"),
    [
        ("managed-by: bordure", "managed-by: other", []),
        ("- Deny", "- Audit", []),
        ("size(", "unknown(", ["admission-not-checked"]),
        ("expression:", "expr:", ["admission-not-checked"]),
    ],
)
def test_an_edited_policy(team_file, old, new, codes):
    team_file.write_text(team_file.read_text().replace(old, new))
    assert {finding["code"] for finding in admission(team_file, team.route("web", FOREIGN))} == set(codes)


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("validations: [{expression: 'false'}]", ["failed expression: false"]),
        ("validations: [{expression: 'false', message: m, messageExpression: object.x}]", ["m"]),
        ("validations: [{expression: object.x}]", ["expression 'object.x' resulted in error"]),
        ("{failurePolicy: Ignore, validations: [{expression: object.x}]}", []),
        ("{matchConditions: [{expression: 'false'}], validations: [{expression: 'false'}]}", []),
        ("{variables: [{name: v, expression: object.x}], validations: [{expression: 'true'}]}", []),
    ],
)
def test_errors_and_messages_follow_the_api_servers_rules(spec, expected):
    route = team.route("web", "")
    denials = policies.denials(yaml.safe_load(spec), Manifest(route), route, {})
    assert [denial.partition(": NOT_FOUND")[0] for denial in denials] == expected
