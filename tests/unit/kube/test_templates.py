"""What a workload says about the replacement of its pods."""

from typing import Any

import pytest

from bordure.kube.objects import Kind, Manifest, make
from bordure.kube.templates import allows_two_versions, has_pre_stop

HOOK = {"lifecycle": {"preStop": {"sleep": {"seconds": 5}}}}


def workload(spec: Any, kind: str = "Deployment") -> Manifest:
    return make(Kind("apps/v1", kind), "shop/web", spec=spec)


@pytest.mark.parametrize(
    ("pod", "expected"),
    [
        ({"containers": [{}, HOOK]}, True),
        ({"containers": [{"lifecycle": {"postStart": {"sleep": {"seconds": 5}}}}]}, False),
        ({"containers": [{"lifecycle": {"preStop": {}}}]}, False),
        ({"containers": [{}], "initContainers": [HOOK]}, False),
        ({"containers": [None, "web", {"lifecycle": []}]}, False),
        ("web", False),
    ],
)
def test_a_hook_of_any_container_counts(pod: Any, expected: bool) -> None:
    assert has_pre_stop(workload({"template": {"spec": pod}})) is expected


@pytest.mark.parametrize("surge", [None, 1, 10, "1%", "100%", 0, "0%", "00%", -1, True, "many", [1]])
def test_two_versions_need_a_surge(surge: Any) -> None:
    expected = surge is not True and surge in (None, 1, 10, "1%", "100%")
    assert allows_two_versions(workload({"strategy": {"rollingUpdate": {"maxSurge": surge}}})) is expected


def test_two_versions_need_a_rolling_deployment() -> None:
    assert allows_two_versions(workload({}))
    assert not allows_two_versions(workload({"strategy": {"type": "Recreate"}}))
    assert not allows_two_versions(workload({}, "StatefulSet"))
