"""The prediction against the real Envoy Gateway and its Envoys. See docs/explanation/prediction.md."""

import os

import pytest

from tests.data import shared

from ..differential import last_line_of

pytestmark = pytest.mark.agent

HARNESS = "tests.journeys.agent.differential"


@pytest.fixture(scope="module")
def envoy_gateway_bench(both_controllers):
    """The comparison brings its own classes, Gateways and backends."""
    return both_controllers.bench


def compared(bench, *arguments):
    seed = os.environ.get("BORDURE_SEED", "1")
    return last_line_of(bench, HARNESS, "--controller", "envoyGateway", "--seed", seed, *arguments)


def test_a_few_generated_configurations_behave_as_predicted(envoy_gateway_bench):
    summary = compared(envoy_gateway_bench, "--configurations", "4", "--batch", "2")
    assert summary["disagreements"] == 0
    assert summary["requests"] >= 140
    assert {"forward", "respond 404"} <= summary["seen"].keys()


@pytest.mark.long
def test_five_thousand_requests_are_answered_as_predicted(envoy_gateway_bench):
    summary = compared(envoy_gateway_bench, "--configurations", "88")
    assert summary["disagreements"] == 0
    assert summary["requests"] >= 5000
    answers = {"forward", "redirect 302", "redirect 307", *(f"respond {status}" for status in (400, 403, 404, 500))}
    features = {"password", "fixed answer", "normalised", "CORS", "request headers", "response headers"}
    assert answers | features <= summary["seen"].keys()


@pytest.mark.long
def test_the_conformance_cases_behave_as_predicted(envoy_gateway_bench):
    cases = list(shared("conformance").glob("*.expect.json"))
    summary = last_line_of(envoy_gateway_bench, f"{HARNESS}.conformance", "--patience", "30")
    assert summary["cases"] == len(cases)
    assert summary["disagreements"] == {"gateway-invalid-tls-configuration": 1}
