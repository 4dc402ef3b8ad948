"""The prediction against the real operator, agents and Envoy. See docs/explanation/prediction.md for the long run."""

import os

import pytest

from tests.unit.routing.stall_cases import STALLING, TLS_CASES

from ..differential import last_line_of
from ..differential.generator import NAMESPACES

pytestmark = pytest.mark.agent


@pytest.fixture(scope="module")
def cilium_bench(nodes_with_cilium):
    yield nodes_with_cilium
    nodes_with_cilium.run("kubectl", "delete", "namespace", *NAMESPACES, "--ignore-not-found", "--wait=false")


def test_a_few_generated_configurations_behave_as_predicted(cilium_bench):
    summary = last_line_of(cilium_bench, "tests.journeys.agent.differential", "--configurations", "6", "--seed", "1")
    assert summary["disagreements"] == 0
    assert {"forward", "respond 404"} <= summary["seen"].keys()


@pytest.mark.long
def test_generated_configurations_behave_as_predicted(cilium_bench):
    count, seed = os.environ.get("BORDURE_CONFIGURATIONS", "25"), os.environ.get("BORDURE_SEED", "1")
    summary = last_line_of(cilium_bench, "tests.journeys.agent.differential", "--configurations", count, "--seed", seed)
    assert summary["disagreements"] == 0
    assert summary["requests"] >= 20 * int(count)
    assert {"forward", "redirect 302", "respond 404", "respond 500", "unreachable"} <= summary["seen"].keys()
    features = {
        "allow-list admits",
        "allow-list refuses",
        "request headers",
        "response headers",
        "CORS",
        "further port",
    }
    assert features <= summary["seen"].keys()
    assert 0.8 < summary["sizes"][0] <= summary["sizes"][1] < 1.35


@pytest.mark.long
def test_what_check_calls_a_stall_keeps_later_changes_from_going_live(cilium_bench):
    found = last_line_of(cilium_bench, "tests.journeys.agent.differential.stalls")
    assert (found["stalled"], found["stillServing"]) == ([*TLS_CASES, *STALLING], True)
    assert "route-stalls-gateway" in found["onAnOlderGateway"]
