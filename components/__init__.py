"""bordure's Pulumi components. They register and order resources; the package `bordure` decides."""

# ruff: noqa: F403, F405 (`__all__` names what comes from the generated module)

from .app_routes import AppRoutes
from .args import *
from .cluster import Cluster
from .edge import Edge
from .stack_config import read_plan
from .standalone import CertificateIssuers, CiliumRelease, LbIpamPool, PlatformGateway, TeamAccess

__all__ = [
    "AccessArgs",
    "AcmeArgs",
    "AppRoutes",
    "AppRoutesArgs",
    "AuthArgs",
    "BackendArgs",
    "BackendTlsArgs",
    "BgpArgs",
    "BgpPeerArgs",
    "CertManagerArgs",
    "CertificateIssuers",
    "CertificateIssuersArgs",
    "CiliumRelease",
    "CiliumReleaseArgs",
    "Cluster",
    "ClusterArgs",
    "CorsArgs",
    "DeployerArgs",
    "Edge",
    "EdgeArgs",
    "ExistingIssuerArgs",
    "ExpectationArgs",
    "ExpositionArgs",
    "GateArgs",
    "GatewayApiArgs",
    "GatewayServiceArgs",
    "HeaderChangesArgs",
    "HostArgs",
    "HstsArgs",
    "IgnoreArgs",
    "IssuerArgs",
    "KnownExposureArgs",
    "LbIpamPool",
    "LbIpamPoolArgs",
    "PlatformGateway",
    "PlatformGatewayArgs",
    "PortsArgs",
    "PrivateCaArgs",
    "ProbeArgs",
    "RedirectArgs",
    "RequirementArgs",
    "RewriteArgs",
    "RuleArgs",
    "SelectorArgs",
    "ShareArgs",
    "SharedCertificateArgs",
    "TeamAccess",
    "TeamAccessArgs",
    "TeamPortArgs",
    "read_plan",
]
