"""An application's repository has routes and no Gateway. `check` must say of them what `explain` does."""

import json
import os
import subprocess
import sys

import pytest
import yaml

from tests.unit.cli.test_cases import CASES, findings, run
from tests.unit.diff.repository import bordure
from tests.unit.routing import objects as o

URL = "https://blog.example.org/a"


@pytest.mark.parametrize(("name", "cause"), [("lookahead", "outside RE2"), ("sets-host", "sets the header Host")])
def test_a_route_that_cilium_refuses(name, cause):
    case = f"lone-route/{name}.yaml"
    (finding,) = findings(case)
    assert (finding["severity"], finding["code"]) == ("error", "route-unsupported-value")
    assert cause in finding["message"] and cause in run("explain", case, URL)["lost"][0]["reason"]


@pytest.mark.parametrize(("listener", "codes"), [("https", ["rule-shares-traffic"]), ("other", [])])
def test_equal_matches_on_one_listener(tmp_path, listener, codes):
    first = o.route(o.rule(to=["one"]), key="shop/one", parents=[o.parent("https")])
    second = o.route(o.rule(to=["two"]), key="shop/two", parents=[o.parent(listener)])
    (tmp_path / "routes.yaml").write_text(yaml.safe_dump_all([first, second]))
    assert [finding["code"] for finding in findings(str(tmp_path / "routes.yaml"))] == codes


def test_explain_names_the_field_that_it_cannot_read(tmp_path):
    file = tmp_path / "route.yaml"
    file.write_text((CASES / "lone-route/sets-host.yaml").read_text().replace("9898", '"9898"'))
    result = bordure("explain", URL, "-f", file)
    assert result.exit_code == 2
    assert "route.yaml:9" in result.output and "port" in result.output and "no Gateway" not in result.output


def test_a_named_pipe_in_a_folder_is_passed_over(tmp_path):
    os.mkfifo(tmp_path / "pipe.yaml")
    (tmp_path / "route.yaml").write_text(yaml.safe_dump(o.route(o.rule())))
    argv = [sys.executable, "-m", "bordure", "check", "-f", str(tmp_path), "--format", "json"]
    assert json.loads(subprocess.run(argv, capture_output=True, timeout=120, check=False).stdout)["judged"] == {
        "HTTPRoute": 1
    }
