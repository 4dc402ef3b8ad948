"""What a route does to headers."""

from typing import Annotated

from pydantic import Field

from ..findings import Code
from . import fields
from .fields import HeaderName, Mistake, Section, Text

Origin = Annotated[
    str,
    fields.matching(
        r"\*|https?://(\*\.)?[a-z0-9.-]{1,90}(:[0-9]{1,5})?",
        "an origin",
        "Write one such as https://app.example.org or https://*.example.org, in lower case and with no path.",
    ),
]


class HeaderChangesConfig(Section):
    set: Annotated[dict[HeaderName, Text], Field(max_length=16)] = Field(default_factory=dict)
    """Headers that get this value, as it is typed, in place of any that they had."""
    add: Annotated[dict[HeaderName, Text], Field(max_length=16)] = Field(default_factory=dict)
    """Headers that get this value besides."""
    remove: Annotated[tuple[HeaderName, ...], Field(max_length=16)] = ()
    """Headers that are taken out."""

    def check(self) -> None:
        names = [name.lower() for name in (*self.set, *self.add, *self.remove)]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise Mistake(f"it changes {twice} twice", "Keep one.", Code.CONFLICTING_KEYS)
        if "host" in names:
            raise Mistake("Envoy refuses a change of Host here", "Use the rule's rewrite: {host: NAME}.")


class CorsConfig(Section):
    origins: Annotated[tuple[Origin, ...], Field(min_length=1, max_length=64)]
    """Such as `https://app.example.org`, `https://*.example.org`, or `*`."""
    methods: tuple[Annotated[str, fields.matching("[A-Z]+|[*]", "a method", "Write one such as PUT.")], ...] = ("*",)
    """Those that scripts may use."""
    headers: tuple[HeaderName, ...] = ("*",)
    """Those that scripts may send."""
    expose_headers: tuple[HeaderName, ...] = ()
    """Those of the answer that scripts may read."""
    credentials: bool = False
    """Whether scripts may send the user's cookies."""
    max_age: Annotated[fields.Integer, Field(ge=1, le=2**31 - 1)] | None = None
    """Seconds for which a browser keeps the answer to a preflight. By default, 5."""

    def check(self) -> None:
        if self.credentials and "*" in self.origins:
            message = "with credentials, * would let any site act as your logged-in users"
            raise Mistake(message, "Name the origins.", Code.CONFLICTING_KEYS)
