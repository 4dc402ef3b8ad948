"""Input at the edges of what bordure reads gets an answer about that input."""

import json
from pathlib import Path

import pulumi
import pytest
from pulumi_bordure import AppRoutes, Cluster, _checks, stack_config

from bordure.config.stackfile import read_stack
from bordure.routing.regexes import samples
from tests.manifests import make
from tests.unit.components.mocked import preview
from tests.unit.diff.repository import Repository, bordure

NAMESPACE = json.dumps(make("v1", "Namespace", "A"))
NOT_UTF_8 = "\udcff"
SHOP = {"shop": {"hosts": ["shop.example.org"]}}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def codes(*argv, **options):
    return [found["code"] for found in json.loads(bordure(*argv, "--format", "json", **options).stdout)["findings"]]


@pytest.mark.parametrize(
    ("text", "code"),
    [(f"{NAMESPACE}\ufeff{NAMESPACE}", "invalid-object"), ("a: !%ed%a0%80 b", "bad-syntax")],
)
def test_odd_yaml(text, code):
    assert codes("check", "-f", "-", input=text) == [code]


@pytest.mark.parametrize("argv", [["init", "--context"], ["check", "-f", "-", "-n"]])
def test_an_argument_must_be_text(argv):
    result = bordure(*argv, NOT_UTF_8)
    assert result.exit_code == 2 and "is not UTF-8" in result.stderr


def test_a_files_name_need_not_be_text(tmp_path):
    repository = Repository(tmp_path)
    repository.commit()
    repository.write(f"{NOT_UTF_8}.json", NAMESPACE)
    result = bordure("diff", "HEAD", "-f", f"{NOT_UTF_8}.json", "--format", "markdown")
    assert result.exit_code == 1 and "invalid-object" in result.stdout


def test_paths_that_lead_nowhere():
    Path("loop").symlink_to("loop")
    assert codes("init", "loop/a", "--source", "loop") == ["unwritable-file"]
    Path("Pulumi.yaml").write_text(f"stackConfigDir: {'a' * 5000}")
    assert codes("check", "--stack", "banc") == ["no-such-stack"]


@pytest.mark.parametrize("pattern", ["(" * 400 + ")" * 400, "(?a)(?u)"], ids=["deep", "flags"])
def test_a_pattern_that_python_cannot_walk_has_no_samples(pattern):
    assert samples(pattern) == []


def test_annotations_are_a_mapping_in_any_kind(stack):
    body = make("apps/v1", "Deployment", "web")
    body["metadata"]["annotations"] = ["a=b"]
    Path("web.json").write_text(json.dumps(body))
    (found,) = stack.write(teams=SHOP, apps={"web": {"team": "shop", "manifests": ["web.json"]}}).findings()
    assert (found["code"], found["path"]) == ("invalid-object", "metadata.annotations")


def received_values(stack, monkeypatch, config):
    monkeypatch.setenv("PULUMI_CONFIG", json.dumps(config))
    return stack_config._as_received(read_stack(stack.write().folder, "banc"))[0].values


@pytest.mark.parametrize("text", ["[" * 500 + "]" * 500, "[" * 5000, r'{"context": "\ud800"}'], ids=range(3))
def test_the_program_reads_its_config_within_the_limits_of_a_file(stack, monkeypatch, text):
    assert received_values(stack, monkeypatch, {"bordure:cluster": text}) == {"cluster": text}


def test_the_program_receives_any_character(stack, monkeypatch):
    nodes = ["\x7f\x85\u2028🙂"]
    received = {"bordure:a": json.dumps(nodes), "bordure:b": json.dumps(nodes, ensure_ascii=False)}
    assert received_values(stack, monkeypatch, received) == {"a": nodes, "b": nodes}


def plan_team_app(stack, **terms):
    contract, *others = stack.write(teams=SHOP).rendered("--team", "shop")["objects"]
    contract["data"]["contract.json"] = json.dumps(json.loads(contract["data"]["contract.json"]) | terms)
    Path("team.json").write_text("\n".join(map(json.dumps, (contract, *others))))
    app, plans = {"team": "shop", **SHOP["shop"], "to": "web:80"}, []
    preview(lambda: plans.append(AppRoutes("web", app, Cluster("banc"), contract="team.json").planned.outline))
    return plans[0]


@pytest.mark.parametrize("terms", [{"cilium": "latest"}, {"namespaces": []}])
def test_a_damaged_contract_is_none(stack, terms):
    with pytest.raises(pulumi.RunError, match="no-contract"):
        plan_team_app(stack, **terms)


def test_a_contract_may_name_a_later_cilium(stack):
    assert plan_team_app(stack, cilium="1.21.0").routes


def test_a_fault_in_the_program_is_named_as_one(stack, monkeypatch):
    monkeypatch.setattr(_checks, "review", None)
    with pytest.raises(pulumi.RunError, match="internal-error"):
        plan_team_app(stack)


def test_diff_takes_a_service_and_a_backend_that_lack_a_port(tmp_path):
    spec = {"parentRefs": [{"name": "shared"}], "rules": [{"backendRefs": [{"name": "web"}]}]}
    route = make("gateway.networking.k8s.io/v1", "HTTPRoute", "web", spec=spec)
    repository = Repository(tmp_path)
    repository.commit()
    repository.write("a.yaml", [route, make("v1", "Service", "web", spec={"ports": [{}]})])
    assert set(codes("diff", "HEAD", "-f", "a.yaml")) == {"invalid-object"}
