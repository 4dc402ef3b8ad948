"""The section that says what each team owns."""

import re
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from ..findings import Code
from . import fields
from .access import AccessConfig
from .fields import Hostname, Name, NamespacedName, Section, Text

PLATFORM_VALUE = "bordure-platform"
"""The value of the teams' label that the namespaces of the Gateways have."""


class HostConfig(Section):
    name: Hostname
    """A host name, or a wildcard such as `*.shop.example.org`."""
    gateways: tuple[Name, ...] = ()
    """By default, the team's."""
    issuer: Name | None = None
    """Gives the host a certificate of its own from this issuer."""
    tls: Literal["terminate", "passthrough", "none"] = "terminate"
    """With `passthrough` the backend shows its own certificate. `none` serves plain HTTP alone."""
    port: fields.Port | None = None
    """By default, the Gateway's. List a host again for each further port."""
    http: Literal["serve"] | None = None
    """Serves its routes over plain HTTP too, in place of the Gateway's redirect."""
    access: AccessConfig | None = None
    """Who may reach it. That binds every route on the host, whoever applies it."""

    short_form = r"^[^/:]+$"
    if_empty: ClassVar = {"access": {}}  # Taken as absent, it would leave the host open.

    @classmethod
    def expand(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else {"name": value}

    def check(self) -> None:
        if self.tls != "terminate" and (given := self.given("issuer", "http")):
            message = f"with tls: {self.tls}, the Gateway has no certificate for it, and {given[0]} means nothing"
            raise fields.Mistake(message, f"Remove {given[0]}.", Code.CONFLICTING_KEYS)
        if self.access and self.tls == "passthrough":
            message = "with tls: passthrough, the Gateway reads no request, so it can keep nobody out"
            raise fields.Mistake(message, "Protect that backend by other means.", Code.ACCESS_IMPOSSIBLE)
        if self.access and self.access.auth and self.access.auth.to.tls:
            fix = "Give access on an app of this host, which can make the BackendTLSPolicies."
            raise fields.Mistake("a host's own login cannot have tls", fix, Code.CONFLICTING_KEYS)


class TeamPortConfig(Section):
    name: Name
    """What apps call it, and the name of its listener."""
    port: fields.Port
    """Where clients connect, at the Gateway's address."""
    protocol: Literal["TCP", "UDP"] = "TCP"
    """Either needs a load balancer, and Cilium 1.20."""
    gateways: tuple[Name, ...] = ()
    """By default, the team's."""


class DeployerConfig(Section):
    user: Text | None = None
    """A user name, such as an AWS ARN."""
    group: Text | None = None
    """A group name."""
    service_account: NamespacedName | None = None
    """NAMESPACE/NAME of a service account."""

    def check(self) -> None:
        self.require_one_of("user", "group", "service_account")


class ShareConfig(Section):
    service: NamespacedName
    """NAMESPACE/NAME of the Service."""
    with_: Annotated[tuple[Name, ...], Field(min_length=1)] = Field(alias="with")
    """The teams whose routes may send traffic to it."""


class NamespaceSelectorConfig(Section):
    match_labels: fields.Labels
    """One label that names the team, such as `team: shop`. The team's `namespaces` get it too."""

    def check(self) -> None:
        fix = "Give one label that says whose namespace it is, such as team: shop."
        if len(self.match_labels) != 1:
            raise fields.Mistake("a team's selector has exactly one label, so that no two teams' can overlap", fix)
        ((key, value),) = self.match_labels.items()
        if value in ("", PLATFORM_VALUE) or re.match(r"(bordure|(.*\.)?(kubernetes|k8s)\.io)/", key):
            raise fields.Mistake(f"the label {key}={value} is empty, or bordure's or Kubernetes' own", fix)


class TeamConfig(Section):
    namespaces: tuple[Name, ...] = ()
    """By default, the team's name. A namespace has one team."""
    namespace_selector: NamespaceSelectorConfig | None = None
    """Further namespaces, as for each pull request: those that are made with this label."""
    gateways: tuple[Name, ...] = ()
    """Required, here or on each host, once there are several Gateways."""
    hosts: tuple[HostConfig, ...] = ()
    """The hosts that it owns: names, or mappings."""
    ports: tuple[TeamPortConfig, ...] = ()
    """The TCP and UDP ports that it owns."""
    deployers: tuple[DeployerConfig, ...] = ()
    """Who may change its routes."""
    shares: tuple[ShareConfig, ...] = ()
    """Services that other teams may route to."""
    listener_set: bool = False
    """Moves its listeners to a ListenerSet, past the Gateway's limit of 64."""
    max_routes: Annotated[fields.Integer, Field(ge=1, le=100_000)] | None = None
    """Its part of the Gateway's capacity: the most routes of one kind that each of its namespaces may hold."""
    regex: bool = False
    """Lets it use regular expressions, of which a bad one stalls the whole Gateway."""
    metrics: bool = False
    """Its deployers may read the proxy's counters, which show all teams' traffic."""

    def check(self) -> None:
        fix = "Remove one of them. A quota is made for a named namespace, and the team could add others without end."
        self.refuse_together("namespace_selector", "max_routes", fix=fix)

    @property
    def selected_labels(self) -> dict[str, str]:
        return self.namespace_selector.match_labels if self.namespace_selector else {}
