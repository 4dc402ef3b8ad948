"""An application's routes in the short form, and what is expected of them."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field

from ..findings import Code
from . import fields
from .access import AccessConfig
from .backends import Backends
from .fields import HeaderName, Method, Mistake, Name, PreciseHostname, Section, Status, Text, UrlPath
from .headers import CorsConfig, HeaderChangesConfig
from .limits import RateLimitConfig, RetryConfig, Size
from .rollout import RolloutConfig

ServiceName = Annotated[str, fields.matching(r"[a-z0-9-]+/[a-z0-9-]+(:\d+)?", "a Service", "Write NAMESPACE/NAME.")]


class RedirectConfig(Section):
    path: UrlPath | None = None
    """Replaces what the rule matched: the prefix, or the exact path."""
    host: PreciseHostname | None = None
    """By default, the request's."""
    scheme: Literal["http", "https"] | None = None
    """By default, the request's."""
    port: fields.Port | None = None
    """By default, the listener's or the scheme's."""
    status: Literal[301, 302, 303, 307, 308] = 302
    """303, 307 and 308 need Cilium 1.20."""

    def check(self) -> None:
        if not self.given("path", "host", "scheme", "port"):
            raise Mistake("this redirects a request to itself", "Give path, host, scheme or port.", Code.MISSING_KEY)


class RewriteConfig(Section):
    path: UrlPath | None = None
    """Replaces what the rule matched: the prefix, or the exact path."""
    host: PreciseHostname | None = None
    """The Host header that the backend gets."""

    def check(self) -> None:
        if not self.given("path", "host"):
            raise Mistake("this rewrites nothing", "Give path or host.", Code.MISSING_KEY)


class RespondConfig(Section):
    status: Annotated[fields.Integer, Field(ge=200, le=599)]
    """The answer's status."""
    body: str | None = None
    """Its text. By default it has none."""
    body_file: Text | None = None
    """A file with that text, in UTF-8."""
    content_type: Annotated[
        str, fields.matching(r"[-+.\w]+/[-+.\w;= ]+", "a media type", "Write one such as text/html.")
    ] = "text/plain; charset=utf-8"
    """Give `text/html` for a page."""

    def check(self) -> None:
        self.refuse_together("body", "body_file", fix="Keep one of the two.")


class RuleConfig(Section):
    path: UrlPath | None = None
    """A prefix, by whole segments. By default, /."""
    exact_path: UrlPath | None = None
    """The whole path."""
    method: Method | None = None
    """By default, any."""
    headers: dict[HeaderName, Text] = Field(default_factory=dict)
    """Headers that must have these exact values."""
    to: Backends | None = None
    """`SERVICE:PORT`, or a list of backends with weights."""
    redirect: RedirectConfig | None = None
    """Answer with a redirect, in place of `to`."""
    respond: RespondConfig | None = None
    """Answer with a fixed page, in place of `to`. It needs Envoy Gateway."""
    rewrite: RewriteConfig | None = None
    """Change the request on its way to the backend."""
    timeout: fields.Duration | None = None
    """The longest that a request may take."""
    retry: RetryConfig | None = None
    """In place of the app's."""
    request_headers: HeaderChangesConfig | None = None
    """Changes on the way to the backend, over the app's."""
    response_headers: HeaderChangesConfig | None = None
    """Changes on the way back, over the app's."""
    cors: CorsConfig | None = None
    """In place of the app's."""

    def check(self) -> None:
        self.refuse_together("path", "exact_path", fix="Keep path for a prefix, or exactPath for one path.")
        self.require_one_of("to", "redirect", "respond")
        for_backend = ("rewrite", "timeout", "retry", "request_headers", "cors")
        self.refuse_together("redirect", *for_backend, fix="Remove it: a redirect reaches no backend.")
        self.refuse_together("respond", *for_backend, fix="Remove it: a fixed answer reaches no backend.")


class ProbeConfig(Section):
    path: fields.RequestTarget = "/"
    """What the gate requests, with GET."""
    headers: dict[HeaderName, Text] = Field(default_factory=dict)
    """Headers of that request."""
    status: Status | None = None
    """The status that it must get. By default, any but a 5xx. A 404 or 5xx here says that it is meant."""


class ExpectationConfig(Section):
    url: fields.Url
    """The request."""
    method: Method = "GET"
    """Its method."""
    headers: dict[HeaderName, Text] = Field(default_factory=dict)
    """Its headers."""
    gateway: Name | None = None
    """Which Gateway gets it, where several serve its host."""
    to: ServiceName | None = None
    """NAMESPACE/NAME of the Service that it must reach, with :PORT if that matters."""
    status: Status | None = None
    """The status that it must get."""
    location: Text | None = None
    """Where its redirect must lead."""

    def check(self) -> None:
        if not self.given("to", "status", "location"):
            raise Mistake("this expects nothing", "Give to, status or location.", Code.MISSING_KEY)


def _node_port(value: Any) -> Any:
    if not isinstance(value, int) or not (isinstance(value, bool) or 1 <= value <= 65535):
        raise Mistake(f"{value!r} is not a port", "Write true, or a number such as 30080.")
    return value


class AppConfig(Section):
    team: Name
    """The team that owns it."""
    namespace: Name | None = None
    """By default, the team's first."""
    hosts: tuple[fields.Hostname, ...] = ()
    """The hosts that `to` or `rules` serve."""
    port: Name | None = None
    """In place of `hosts`: the name of one of the team's TCP or UDP ports, which `to` serves."""
    to: Backends | None = None
    """Sends every request to `SERVICE:PORT`, or to a list of backends with weights."""
    rules: Annotated[tuple[RuleConfig, ...], Field(max_length=16)] = ()
    """The Gateway API's precedence decides between them, not their order."""
    access: AccessConfig | None = None
    """Who may reach its hosts. In the platform's stack, that binds every other route on them too."""
    request_headers: HeaderChangesConfig | None = None
    """Changes on the way to the backend, for every rule."""
    response_headers: HeaderChangesConfig | None = None
    """Changes on the way back, for every rule."""
    cors: CorsConfig | None = None
    """The other sites whose scripts may call it."""
    retry: RetryConfig | None = None
    """Tries a failed request again. It needs `gatewayApi.channel: experimental`."""
    rate_limit: RateLimitConfig | None = None
    """Limits the requests to its routes. It needs Envoy Gateway."""
    max_body_size: Size | None = None
    """A larger request gets 413, give or take an HTTP/2 frame. Streams then do not work. It needs Envoy Gateway."""
    sticky: bool = False
    """A cookie keeps each client with one pod. It needs Envoy Gateway."""
    forwarded_headers: bool | None = None
    """A client's X-Real-IP and X-Forwarded-Host are removed. `true` sets them, and `false` passes them on."""
    manifests: tuple[Text, ...] = ()
    """Plain YAML, files or folders: HTTP, gRPC and TLS routes, and what they need."""
    probe: Annotated[ProbeConfig | None, fields.switch(ProbeConfig)] = Field(default_factory=ProbeConfig)
    """A request for the gate, besides those that it draws from the rules. `false` needs no backend."""
    node_port: Annotated[bool | int, BeforeValidator(_node_port)] = False
    """`true` or a port: serves `to` on http://NODE:PORT, with no DNS and no Gateway."""
    both_parents: bool = False
    """Names each listener in its Gateway and in the team's ListenerSet, so that the platform can move it."""
    expect: tuple[ExpectationConfig, ...] = ()
    """Assertions, for its gate, `check` and `verify`."""
    rollout: Annotated[RolloutConfig | None, fields.switch(RolloutConfig)] = None
    """Moves users to a changed backend or pod template in steps, which are judged by their requests."""

    # Taken as absent, these would leave the app open or unlimited, or give all users a new version at once.
    if_empty: ClassVar = {"access": {}, "rateLimit": {}, "rollout": {}}

    @property
    def policy_keys(self) -> list[str]:
        """Name the keys that take a controller's policy for the app's routes."""
        return self.given("rate_limit", "max_body_size", "sticky" if self.sticky else "")

    def check(self) -> None:
        self.refuse_together("to", "rules", fix="Move `to` into a rule of its own.")
        of_headers = ("request_headers", "response_headers", "cors", "retry")
        limits = ("rate_limit", "max_body_size")
        of_http = ("hosts", "rules", "access", *of_headers, *limits, "sticky", "forwarded_headers", "expect")
        self.refuse_together("port", *of_http, fix="Remove it: a port's connections are passed on unread.")
        if self.rollout and (self.port or self.node_port or self.probe is None):
            message = (
                "a rollout is judged by HTTP requests through the Gateway, which port, nodePort and probe: false lack"
            )
            raise Mistake(message, "Remove rollout, or that key.", Code.CONFLICTING_KEYS)
        if self.rollout and self.sticky:
            message = "with sticky, Envoy counts both versions together, so a rollout could not judge the new one"
            raise Mistake(message, "Remove one of them.", Code.CONFLICTING_KEYS)
        if self.node_port and (bypassed := self.given("access", *limits)):
            raise Mistake(f"a nodePort would go around {bypassed[0]}", "Remove one of them.", Code.CONFLICTING_KEYS)
        changes = self.given(*of_headers)
        if self.forwarded_headers:
            changes.append("forwardedHeaders")
        if changes and not self.hosts:
            fix = "In manifests, write the filter into the route."
            raise Mistake(f"{changes[0]} is for the routes that hosts make", fix, Code.CONFLICTING_KEYS)
        routed = bool(self.to or self.rules)
        if self.node_port and len(self.to or ()) != 1:
            raise Mistake("nodePort serves one backend", 'Give to: "SERVICE:PORT".', Code.MISSING_KEY)
        if self.node_port and self.to and self.to[0].namespace:
            raise Mistake("nodePort serves a Service of the app's own namespace", "Leave the namespace out of `to`.")
        if routed and not (self.hosts or self.port or self.node_port):
            raise Mistake("it has no hosts to serve", "Give hosts, port, or nodePort: true.", Code.MISSING_KEY)
        if not routed and (self.hosts or self.port or not self.manifests):
            fix = "Give to or rules; or give only manifests, whose routes name their own hosts."
            raise Mistake("it does not say where requests go", fix, Code.MISSING_KEY)
