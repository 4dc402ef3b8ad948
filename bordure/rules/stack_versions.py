"""Versions of Cilium and of the Gateway API that do not work together."""

from collections.abc import Iterator

from .. import versions
from ..findings import Finding, error, warning
from ..plan.model import Plan
from ..versions import Version

_FIRST_WITHOUT_ALPHA_TLS_ROUTE = Version(1, 5, 0)


def check(plan: Plan) -> Iterator[Finding]:
    if not plan.stack.is_whole("cilium", "version"):
        return
    if plan.cilium_version < versions.CILIUM_LISTENER_ISOLATION:
        message = (
            f"before {versions.CILIUM_LISTENER_ISOLATION}, Cilium's status is wrong in hostNetwork, "
            "and routes leak onto listeners that refuse them"
        )
        fix = f"Upgrade to {versions.CILIUM_LISTENER_ISOLATION} or later."
        yield warning("cilium-outdated", message, fix, plan.stack.place("cilium", "version"))

    settings, place = plan.config.gateway_api, plan.stack.place("gatewayApi", "version")
    needed = versions.GATEWAY_API_FOR_CILIUM[plan.cilium_version.series]
    if problem := mismatch(plan.cilium_version, Version.parse(plan.gateway_api)):
        yield error("gateway-api-mismatch", problem, f"Use {needed}, which is the default.", place)
    elif settings.install and plan.gateway_api not in versions.GATEWAY_API_SHA256 and not settings.sha256:
        message = f"bordure has no checksums for the CRDs of {plan.gateway_api}"
        fix = f"Use {needed}, or give each file's checksum under gatewayApi.sha256."
        yield error("gateway-api-unpinned", message, fix, place)


def mismatch(cilium: Version, gateway_api: Version, *, experimental: bool = False) -> str | None:
    """Why this Cilium does not work with these CRDs, if it does not."""
    needed = Version.parse(versions.GATEWAY_API_FOR_CILIUM[cilium.series])
    if gateway_api < needed:
        return f"Cilium {cilium} needs the Gateway API v{needed} or later, and starts no controller on v{gateway_api}"
    if needed < _FIRST_WITHOUT_ALPHA_TLS_ROUTE <= gateway_api and not experimental:
        return f"the operator of Cilium {cilium} exits when it finds the standard CRDs of v{gateway_api}"
    return None
