"""bordure's Pulumi components. They register and order resources; the package `bordure` decides."""

from .app_routes import AppRoutes
from .certificate_issuers import CertificateIssuers
from .cilium_release import CiliumRelease
from .cluster import Cluster
from .cluster_identity import ClusterIdentity
from .edge import Edge
from .lb_ipam_pool import LbIpamPool
from .platform_gateway import PlatformGateway
from .program import read_plan
from .team_access import TeamAccess

__all__ = [
    "AppRoutes",
    "CertificateIssuers",
    "CiliumRelease",
    "Cluster",
    "ClusterIdentity",
    "Edge",
    "LbIpamPool",
    "PlatformGateway",
    "TeamAccess",
    "read_plan",
]
