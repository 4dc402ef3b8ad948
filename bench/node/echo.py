"""What any application's pod answers: who it is, and what it was asked."""

import asyncio
import json
import random
import re
import socket
from collections.abc import Mapping
from dataclasses import dataclass

from .web import Request, Response

TLS_PORTS = ("https", "tls")
"""A port with one of these names speaks TLS."""

_HEALTH_CHECK = "/grpc.health.v1.Health/Check"
_SERVING = b"\x00\x00\x00\x00\x02\x08\x01"
"""One gRPC frame that holds HealthCheckResponse{status: SERVING}."""
_GRPC_OK, _GRPC_UNIMPLEMENTED, _GRPC_INTERNAL, _GRPC_UNAVAILABLE = "0", "12", "13", "14"


def status_for(target: str) -> int:
    asked = re.fullmatch(r"/status/([2-5]\d\d)(\?.*)?", target)
    return int(asked[1]) if asked else 200


class Failures:
    """The requests that a broken application fails or delays. Failures are evenly spaced, unless asked otherwise."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._status = int(environment.get("FAIL_STATUS") or 0)
        self._percent = float(environment.get("FAIL_PERCENT") or 100)
        self._prefix = environment.get("FAIL_PATH", "")
        self._is_random = "FAIL_AT_RANDOM" in environment
        self._delay = float(environment.get("FAIL_DELAY_SECONDS") or 0)
        self._owed = 0.0

    def delay_for(self, target: str) -> float:
        return self._delay if target.startswith(self._prefix) else 0

    def status_for(self, target: str) -> int | None:
        """Counts the request, and gives the status with which it fails, if it does."""
        if not (self._status and target.startswith(self._prefix)):
            return None
        if self._is_random:
            self._owed = random.uniform(0, 100)
        failed, self._owed = divmod(self._owed + self._percent, 100)
        return self._status if failed else None


@dataclass(frozen=True)
class Echo:
    pod: str
    namespace: str
    message: str
    version: str
    failures: Failures

    async def http(self, request: Request) -> Response:
        if delay := re.fullmatch(r"/delay/(\d+(?:\.\d+)?)(\?.*)?", request.target):
            await asyncio.sleep(float(delay[1]))
        await asyncio.sleep(self.failures.delay_for(request.target))
        body = {
            "hostname": self.pod,
            "namespace": self.namespace,
            "message": self.message,
            "version": self.version,
            "method": request.method,
            "path": request.target,
            "host": request.headers.get("host", ""),
            "headers": request.headers,
        }
        headers = {"content-type": "application/json"}
        status = self.failures.status_for(request.target) or status_for(request.target)
        return Response(status, json.dumps(body).encode() + b"\n", headers)

    async def udp(self, port: socket.socket) -> None:
        """Sends each packet back, after the pod's message."""
        loop = asyncio.get_running_loop()
        with port:
            port.setblocking(False)
            while True:
                packet, sender = await loop.sock_recvfrom(port, 2048)
                await loop.sock_sendto(port, f"{self.message}: ".encode() + packet, sender)

    async def grpc(self, request: Request) -> Response:
        if not request.headers.get("content-type", "").startswith("application/grpc"):
            return Response(415)
        headers = {"content-type": "application/grpc", "x-pod": self.pod}
        if failure := self.failures.status_for(request.target):
            code = {404: _GRPC_UNIMPLEMENTED, 503: _GRPC_UNAVAILABLE}.get(failure, _GRPC_INTERNAL)
            return Response(200, b"", headers | {"grpc-status": code})
        if request.target == _HEALTH_CHECK:
            return Response(200, _SERVING, headers, {"grpc-status": _GRPC_OK})
        return Response(200, b"", headers, {"grpc-status": _GRPC_UNIMPLEMENTED, "grpc-message": "unknown method"})
