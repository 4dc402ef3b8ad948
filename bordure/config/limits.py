"""How much an app's clients may ask of it, and how often the Gateway tries."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from . import fields
from .fields import Section

Size = Annotated[
    str,
    BeforeValidator(str),
    fields.matching(
        r"[1-9]\d{0,8}|[1-9]\d{0,5}(Ki|k)|[1-9]\d{0,2}(Mi|M)|[1-3](Gi|G)",
        "a size",
        "Write one such as 10Mi, up to 3Gi.",
    ),
]


class RateLimitConfig(Section):
    requests: Annotated[fields.Integer, Field(ge=1, le=2**31)]
    """How many pass. Each Envoy counts each rule apart, and further requests get 429."""
    per: Literal["second", "minute", "hour", "day"]
    """The time in which they do."""
    by: Literal["client", "all"] = "client"
    """Whether each client's address has that many, or all have them together."""


class RetryConfig(Section):
    attempts: Annotated[fields.Integer, Field(ge=1, le=10)] = 2
    """The most further tries. Every method is repeated, POST too."""
    codes: tuple[Annotated[fields.Integer, Field(ge=400, le=599)], ...] = ()
    """The statuses after which it tries again, besides a failed connection."""
