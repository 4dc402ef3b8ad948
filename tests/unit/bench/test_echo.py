"""How the echo server plays a broken application."""

import asyncio

import pytest

from bench.node.echo import Echo, Failures
from bench.node.web import Request


def answers(environment, targets, protocol="http"):
    handler = getattr(Echo("pod", "shop", "web", "1", Failures(environment)), protocol)
    requests = [Request("GET", target, {"content-type": "application/grpc"}, b"", bool) for target in targets]
    return [asyncio.run(handler(request)) for request in requests]


@pytest.mark.parametrize(
    ("environment", "statuses"),
    [
        ({}, [200, 200, 200, 200, 200]),
        ({"FAIL_STATUS": "500"}, [500, 500, 500, 500, 500]),
        ({"FAIL_STATUS": "503", "FAIL_PERCENT": "40"}, [200, 200, 503, 200, 503]),
        ({"FAIL_STATUS": "500", "FAIL_PERCENT": "0"}, [200, 200, 200, 200, 200]),
        ({"FAIL_STATUS": "404", "FAIL_PATH": "/api"}, [200, 404, 404, 200, 404]),
    ],
)
def test_the_requests_that_fail(environment, statuses):
    assert [reply.status for reply in answers(environment, ["/", "/api", "/api/a", "/b", "/api?c"])] == statuses


def test_a_failure_over_grpc():
    (reply,) = answers({"FAIL_STATUS": "500"}, ["/grpc.health.v1.Health/Check"], "grpc")
    assert (reply.status, reply.headers["grpc-status"]) == (200, "13")
