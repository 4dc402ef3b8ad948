"""The section that moves an app's users to a new version in steps."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from ..kube import durations
from . import fields
from .fields import Mistake, Section

Percentage = Annotated[
    str,
    BeforeValidator(str),
    fields.matching(r"(100|[0-9]{1,2}(\.[0-9]{1,3})?) ?%", "a percentage", "Write one with its sign, such as 0.5%."),
]
Step = Annotated[fields.Integer, Field(ge=1, le=100)]


class RolloutConfig(Section):
    steps: Annotated[tuple[Step, ...], Field(min_length=1, max_length=20)] = (5, 25, 50)
    """The percent of requests that the new version gets in each step. After the last step it gets all."""
    hold: fields.Duration = "60s"
    """How long each step lasts."""
    max_errors: Percentage = "1%"
    """How far the new version's rate of 5xx answers and failed connections may lie above the old version's."""
    max_latency: fields.Duration | None = None
    """The limit of the new version's 99th percentile. By default, it must not be several times slower than the old."""
    min_requests: Annotated[fields.Integer, Field(ge=1, le=100_000)] = 50
    """How many requests the new version must have answered in each step. The gate adds its own if users send fewer."""

    def check(self) -> None:
        if list(self.steps) != sorted(set(self.steps)):
            raise Mistake("each step must give the new version more than the one before", "Write [5, 25, 50].")
        if self.max_latency and not durations.milliseconds(self.max_latency):
            raise Mistake("no request is answered in no time", "Give maxLatency a value such as 500ms, or remove it.")

    def __str__(self) -> str:
        shares = ", ".join(f"{share}%" for share in self.steps)
        latency = f"a 99th percentile above {self.max_latency}" if self.max_latency else "much slower answers"
        return (
            f"{shares}, then all. Each step lasts {self.hold} and at least {self.min_requests} requests. "
            f"More than {self.max_errors} of errors above the old version's, or {latency}, puts it back."
        )
