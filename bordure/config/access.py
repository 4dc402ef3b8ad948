"""Who may reach a host."""

from typing import Annotated, ClassVar

from pydantic import AfterValidator, Field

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


Ipv4Cidr = Annotated[fields.Cidr, AfterValidator(_ipv4)]


class AuthConfig(Section):
    to: BackendConfig
    """`SERVICE:PORT` or `NAMESPACE/SERVICE:PORT`, which is asked about each request. Only 200 lets it through."""
    path: UrlPath | None = None
    """Goes in front of the request's path in that question. By default, a prefix beneath which it has no page."""
    pages: Annotated[UrlPath, AfterValidator(_not_the_root)] | None = None
    """The prefix of its own pages, which it serves on the host to anyone. With no `path`, `/oauth2`."""
    headers: Annotated[tuple[HeaderName, ...], Field(max_length=64)] = ()
    """The headers of its answer that are passed on to the backend. A request that brings one itself is refused."""
    forward: Annotated[tuple[HeaderName, ...], Field(max_length=32)] = ()
    """The request's headers that it gets, besides cookies, Authorization, Accept, User-Agent and X-Forwarded-*."""
    drain_seconds: Annotated[fields.Integer, Field(ge=0, le=86400)] | None = None
    """A longer wait for a new login than Envoy's `--drain-time-s`, after which no older connection is left."""


class BasicAuthConfig(Section):
    secret: fields.ObjectName
    """A Secret in the app's namespace, or for a host in its team's first. Its key `.htpasswd` holds `{SHA}` hashes."""


class JwtConfig(Section):
    issuer: fields.Text
    """The `iss` that a token must have."""
    audiences: Annotated[tuple[fields.Text, ...], Field(min_length=1, max_length=8)]
    """It must have one of these as its `aud`."""
    jwks: fields.Text
    """The issuer's public keys: a file, or an https URL that Envoy fetches."""


class ClientCertificatesConfig(Section):
    ca_bundle: fields.Text
    """A PEM file with the roots that a client's certificate must chain to."""


class AccessConfig(Section):
    from_: Annotated[tuple[Ipv4Cidr, ...], Field(min_length=1)] | None = Field(None, alias="from")
    """The clients that may connect. Others get 404 from Cilium, and 403 from Envoy Gateway."""
    auth: AuthConfig | None = None
    """The Service that logs users in. On Cilium it needs `gatewayApi.channel: experimental`."""
    basic: BasicAuthConfig | None = None
    """Asks for a password. It needs Envoy Gateway."""
    jwt: JwtConfig | None = None
    """Asks for a bearer token. It needs Envoy Gateway."""
    client_certificates: ClientCertificatesConfig | None = None
    """Asks for a client certificate. It needs Envoy Gateway."""

    # These are mistakes. Taken as absent, they would open the host.
    if_empty: ClassVar = {"from": [], "auth": {}, "basic": {}, "jwt": {}, "clientCertificates": {}}

    def check(self) -> None:
        if not self.model_fields_set:
            fix = "Give from, auth, basic, jwt or clientCertificates, or remove access."
            raise Mistake("this keeps nobody out", fix, Code.MISSING_KEY)
        self.refuse_together("basic", "jwt", fix="Keep one: a request has a single Authorization header.")
