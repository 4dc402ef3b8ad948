"""What `check` makes of an app's `rollout`."""

import pytest

from bordure.config.apps import AppConfig
from bordure.plan.apps import plan_rollout
from bordure.plan.steps import Rollout

HOST = "shop.example.org"
APP = {"team": "shop", "hosts": [HOST], "to": "web:80"}
DEFAULT = Rollout(steps=(5, 25, 50), hold=60, max_errors=0.01, max_latency=None, min_requests=50)


@pytest.mark.parametrize(
    ("written", "changes"),
    [
        (True, {}),
        (None, {}),
        ({"hold": "1m30s", "maxErrors": "0.5 %"}, {"hold": 90, "max_errors": 0.005}),
        ({"steps": [10, 100], "maxLatency": "1s"}, {"steps": (10, 100), "max_latency": 1000}),
    ],
)
def test_the_limits(written, changes):
    assert plan_rollout(AppConfig.model_validate(APP | {"rollout": written}).rollout) == DEFAULT.model_copy(
        update=changes
    )


@pytest.mark.parametrize(
    ("app", "host", "code", "cause"),
    [
        ({"rollout": {"steps": [50, 25]}}, {}, "bad-value", "more than the one before"),
        ({"rollout": {"maxErrors": 0.01}}, {}, "bad-value", "'0.01' is not a percentage"),
        ({"rollout": {"hold": 60}}, {}, "bad-value", "'60' is not a duration"),
        ({"rollout": {"maxLatency": "0s"}}, {}, "bad-value", "in no time"),
        ({"rollout": True, "probe": False}, {}, "conflicting-keys", "judged by HTTP requests"),
        ({"rollout": True}, {"tls": "passthrough"}, "rollout-impossible", "failures of the TLSRoute shop/web"),
    ],
)
def test_one_that_cannot_work_is_refused(stack, app, host, code, cause):
    stack.write(teams={"shop": {"hosts": [{"name": HOST, **host}]}}, apps={"web": APP | app})
    (found,) = (finding for finding in stack.findings() if finding["severity"] == "error")
    assert found["code"] == code and cause in found["message"] and found["path"].startswith("apps.web")
