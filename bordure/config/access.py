"""Who may reach a host."""

from typing import Annotated, Any, Self

import pydantic
from pydantic import Field

from ..findings import Code
from . import fields
from .backends import BackendConfig
from .fields import HeaderName, Mistake, Section, UrlPath


def _ipv4(cidr: str) -> str:
    if ":" in cidr:
        raise Mistake(f"{cidr} is IPv6, which an allow-list cannot hold", "Remove it. IPv6 clients are refused.")
    return cidr


def _not_the_root(path: str) -> str:
    if path == "/":
        raise Mistake("this would leave no path for the app", "Give the prefix of the login's pages, such as /oauth2.")
    return path


class AuthConfig(Section):
    to: BackendConfig
    """`SERVICE:PORT` or `NAMESPACE/SERVICE:PORT`, which is asked about each request. Only 200 lets it through."""
    path: UrlPath | None = None
    """Goes in front of the request's path in that question. By default, a prefix beneath which it has no page."""
    pages: Annotated[UrlPath, pydantic.AfterValidator(_not_the_root)] | None = None
    """The prefix of its own pages, which it serves on the host to anyone. With no `path`, `/oauth2`."""
    headers: Annotated[tuple[HeaderName, ...], Field(max_length=64)] = ()
    """The headers of its answer that are passed on to the backend. A request that brings one itself is refused."""
    forward: Annotated[tuple[HeaderName, ...], Field(max_length=32)] = ()
    """The request's headers that it gets, besides cookies, Authorization, Accept, User-Agent and X-Forwarded-*."""
    drain_seconds: Annotated[fields.Integer, fields.whole_number(0, 86400)] | None = None
    """A longer wait for a new login than Envoy's `--drain-time-s`, after which no older connection is left."""


class AccessConfig(Section):
    from_: Annotated[tuple[Annotated[fields.Cidr, pydantic.AfterValidator(_ipv4)], ...], Field(min_length=1)] | None = (
        Field(None, alias="from")
    )
    """The clients that may connect. Others get 404."""
    auth: AuthConfig | None = None
    """The Service that logs users in. It needs `gatewayApi.channel: experimental`."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        """Make an empty `from` or `auth` a mistake. Taken as absent, it would leave the host open."""
        if isinstance(value, dict) and value.get("from", ()) is None:
            value = value | {"from": []}
        return fields.empty_as_mapping(value, "auth")

    @pydantic.model_validator(mode="after")
    def _protects(self) -> Self:
        if not (self.from_ or self.auth):
            raise Mistake("this keeps nobody out", "Give from or auth, or remove access.", Code.MISSING_KEY)
        return self
