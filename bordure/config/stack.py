"""The whole config of a stack."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from ..controllers.cilium import versions
from ..controllers.installed import Installed
from ..controllers.traits import Controller
from ..findings import KeyPath
from ..kube.version import Version
from . import fields
from .apps import AppConfig, ExpectationConfig
from .fields import Name, Section, Text
from .monitoring import MonitoringConfig
from .platform import (
    CiliumConfig,
    ClusterConfig,
    EnvoyGatewayConfig,
    ExpositionConfig,
    GateConfig,
    GatewayApiConfig,
    GatewayConfig,
)
from .teams import ShareConfig, TeamConfig
from .tls import TlsConfig

GatewayName = Annotated[
    Name, fields.matching(".{1,48}", "short enough", "Use up to 48 characters, so that its Service can bear it.")
]


class IgnoreConfig(Section):
    code: Text
    """The code of a warning."""
    object: Text | None = None
    """NAMESPACE/NAME of what it is about. By default, every object."""
    reason: Text
    """Why it is fine."""


class EdgeConfig(Section):
    cluster: ClusterConfig
    """Which cluster, and how it is reached."""
    cilium: CiliumConfig = Field(default_factory=lambda: CiliumConfig(version=versions.CILIUM, install=False))
    """Cilium's version and installation. Required, unless Envoy Gateway serves alone and there is no pool."""
    envoy_gateway: EnvoyGatewayConfig | None = None
    """Envoy Gateway's version and installation, for the Gateways that name it as their `controller`."""
    gateway_api: GatewayApiConfig = Field(default_factory=GatewayApiConfig)
    """The Gateway API's CRDs."""
    exposition: ExpositionConfig = Field(default_factory=ExpositionConfig)
    """How clients reach the Gateways."""
    gateways: dict[GatewayName, GatewayConfig] = Field(default_factory=lambda: {"shared": GatewayConfig()})
    """By default, one named `shared`."""
    tls: TlsConfig = Field(default_factory=TlsConfig)
    """Issuers and certificates."""
    gate: GateConfig = Field(default_factory=GateConfig)
    """How `up` proves the edge."""
    monitoring: Annotated[MonitoringConfig | None, fields.switch(MonitoringConfig)] = None
    """`true` or a section: monitors and alerts for the Prometheus Operator, and a dashboard."""
    shares: tuple[ShareConfig, ...] = ()
    """Services in namespaces that no team owns, to which teams may route."""
    teams: dict[Name, TeamConfig] = Field(default_factory=dict)
    """Who owns which namespaces and hosts."""
    apps: dict[Name, AppConfig] = Field(default_factory=dict)
    """Routes that this stack ships for its teams."""
    expect: tuple[ExpectationConfig, ...] = ()
    """Assertions, for `check` and `verify`."""
    ignore: tuple[IgnoreConfig, ...] = ()
    """Warnings to silence."""

    @property
    def has_cilium(self) -> bool:
        """Tell whether the stack declares Cilium. If not, `cilium` holds only defaults, for the rules to read."""
        return "cilium" in self.model_fields_set

    def controller(self, gateway: str) -> Controller:
        """Return the controller of the Gateway that has this key under `gateways`."""
        installed = Installed(Version.parse(self.cilium.version), self.exposition.host_network)
        return installed.of_gateway(self.gateways[gateway].controller, self.gateways[gateway].class_name)

    def all_shares(self) -> Iterator[tuple[str | None, KeyPath, ShareConfig]]:
        """Yield each share with its team, which is None for the platform's own, and with its path in the config."""
        yield from ((None, ("shares", index), share) for index, share in enumerate(self.shares))
        for name, team in self.teams.items():
            yield from ((name, ("teams", name, "shares", index), share) for index, share in enumerate(team.shares))
