"""Decides which of a backend's own answers count as failures."""

import dataclasses
from collections.abc import Mapping, Sequence

from ..findings import Code
from ..routing.examples import deeper
from . import answers, curl
from .answers import Attempt, Mismatch
from .calls import HEALTH_CHECK
from .checks import Check

_GRPC_FAILURES = {"2": "UNKNOWN", "4": "DEADLINE_EXCEEDED", "13": "INTERNAL", "14": "UNAVAILABLE", "15": "DATA_LOSS"}
"""The gRPC status codes that correspond to an HTTP 5xx."""
_NOT_SERVING = b"\x00\x00\x00\x00\x02\x08\x02"
"""One gRPC frame that holds HealthCheckResponse{status: NOT_SERVING}."""


def server_error(transfer: curl.Transfer, reply: curl.Reply) -> str | None:
    """Name the 5xx that the reply holds, or its like in gRPC."""
    if reply.status >= 500:
        return str(reply.status)
    if name := _GRPC_FAILURES.get(reply.headers.get("grpc-status", "")):
        return f"gRPC's {name}"
    return "NOT_SERVING" if transfer.url.endswith(HEALTH_CHECK) and reply.body == _NOT_SERVING else None


def is_served(attempt: Attempt, reply: curl.Reply) -> bool:
    return 0 < reply.status < 400 and answers.is_from_backend(attempt, reply)


@dataclasses.dataclass
class Standard:
    """What one app's backends are held to. By default, any answer passes but a server error."""

    asked: Sequence[Check] = ()
    """The requests of the app's `probe` and `expect`, whose statuses the user intends."""
    served: Mapping[Check, int] = dataclasses.field(default_factory=dict)
    """The status of each request that a backend served before the change."""
    may_throttle: bool = False
    """True once the gate has sent so many requests that a rate limit may rightly answer 429."""

    def failure(self, check: Check, attempt: Attempt, reply: curl.Reply) -> Mismatch | None:
        """Return why a correctly routed answer counts as the backend's failure, or None if it passes."""
        if check.is_revision or check.expected.answerer != "backend" or check.expected.status:
            return None
        real, failed = check.like or check, server_error(attempt.transfer, reply)
        before = self.served.get(real)
        is_missing = before and reply.status == 404 and answers.is_from_backend(attempt, reply)
        if not (failed or is_missing) or self.is_meant(check, reply.status):
            return None
        what = f"{check.expected.target or check.request.target} gets {failed or reply.status} from the backend"
        fix = "Fix the application: see its log."
        if real.services and not real.request.is_grpc:
            entry = f'{{url: "{real.request.url}", to: "{min(check.services)}", status: {reply.status}}}'
            fix += f" If this is meant, set probe.status to {reply.status}, or add {entry} to the app's expect."
        if before:
            return Mismatch(Code.WORSE_THAN_BEFORE, f"{what}, where users got {before} before this change", fix)
        return Mismatch(Code.APPLICATION_ERROR, what, fix)

    def is_meant(self, check: Check, status: int) -> bool:
        """Tell whether the user intends this status: by a probe for its whole backend, or an assertion for a path."""
        path = (check.like or check).request.path
        for asked in self.asked:
            covers_path = not asked.expected.asserted or path in (asked.request.path, deeper(asked.request).path)
            if asked.expected.status == status and check.services <= asked.services and covers_path:
                return True
        return False
