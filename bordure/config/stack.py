"""The whole config of a stack."""

from typing import Annotated

from pydantic import Field

from . import fields
from .apps import App, Expectation
from .fields import Name, Section, Text
from .platform import Cilium, Cluster, Exposition, Gate, Gateway, GatewayApi
from .teams import Team
from .tls import Tls

GatewayName = Annotated[
    Name, fields.matching(".{1,48}", "short enough", "Use up to 48 characters, so that its Service can bear it.")
]


class Ignore(Section):
    code: Text
    """The code of a warning."""
    object: Text | None = None
    """NAMESPACE/NAME of what it is about. By default, every object."""
    reason: Text
    """Why it is fine."""


class Config(Section):
    cluster: Cluster
    """Which cluster, and how it is reached."""
    cilium: Cilium
    """Cilium's version and installation."""
    gateway_api: GatewayApi = Field(default_factory=GatewayApi)
    """The Gateway API's CRDs."""
    exposition: Exposition = Field(default_factory=Exposition)
    """How clients reach the Gateways."""
    gateways: dict[GatewayName, Gateway] = Field(default_factory=lambda: {"shared": Gateway()})
    """By default, one named `shared`."""
    tls: Tls = Field(default_factory=Tls)
    """Issuers and certificates."""
    gate: Gate = Field(default_factory=Gate)
    """How `up` proves the edge."""
    teams: dict[Name, Team] = Field(default_factory=dict)
    """Who owns which namespaces and hosts."""
    apps: dict[Name, App] = Field(default_factory=dict)
    """Routes that this stack ships for its teams."""
    expect: tuple[Expectation, ...] = ()
    """Assertions, for `check` and `verify`."""
    ignore: tuple[Ignore, ...] = ()
    """Warnings to silence."""
