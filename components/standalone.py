"""The platform's components, one at a time. Each adds its arguments to one config, and waits for those before it."""

import operator
from collections.abc import Mapping
from typing import Any

import pulumi

from bordure.config.stack import EdgeConfig
from bordure.findings import Code, Finding, FindingsError, Place, error
from bordure.plan import metadata
from bordure.plan.model import Plan

from . import _checks, _inputs
from ._parts.base import Component
from ._parts.foundation import CiliumPart, EnvoyGatewayPart, IssuersPart, PoolPart
from ._parts.gateway import GatewayPart
from ._parts.identity import DestroyGuard, IdentityPart, Preparation
from ._parts.monitoring import MonitoringPart
from ._parts.selection import SelectionPart
from ._parts.team import TeamPart
from ._planned import Planned
from ._resources import Options, after
from ._secrecy import ConfigPath
from .args import (
    CertificateIssuersArgs,
    CiliumReleaseArgs,
    EnvoyGatewayReleaseArgs,
    LbIpamPoolArgs,
    MonitoringArgs,
    PlatformGatewayArgs,
    TeamAccessArgs,
)
from .cluster import Cluster, Platform, part_of

SECTIONS: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "CiliumRelease": (
        ("cilium",),
        ("cluster", "gateway_api", "exposition", "envoy_gateway", "gateways", "gate", "ignore"),
    ),
    "EnvoyGatewayRelease": (("envoyGateway",), ("cluster", "gateway_api", "gateways", "gate", "ignore")),
    "LbIpamPool": (("exposition", "lbIpam"), ("gateways",)),
    "CertificateIssuers": (("tls",), ("gateways", "teams")),
    "PlatformGateway": (("gateways", "NAME"), ("teams", "shares")),
    "TeamAccess": (("teams", "NAME"), ()),
    "Monitoring": (("monitoring",), ()),
}
"""For each component, where its arguments go in the config, and the other sections that it can be told of."""
_SELECTION = "NamespaceSelection"
_OF_RELEASES = (("cilium",), ("envoyGateway",), ("tls",))
_SNAKE_CASE = {"gatewayApi": "gateway_api", "envoyGateway": "envoy_gateway"}


class CiliumRelease(CiliumPart):
    """The Gateway API's CRDs, Cilium's Helm release and its GatewayClass, ready for use.

    The CRDs outlive `destroy`, and by default so does Cilium.
    """

    def __init__(
        self, name: str, args: CiliumReleaseArgs | Mapping[str, Any], cluster: Cluster, opts: Options = None
    ) -> None:
        planned, opts = _declare("CiliumRelease", name, args, cluster, opts)
        super().__init__(name, planned, cluster.connection, opts)
        cluster.platform.cilium = self
        _finish(self, cluster)


class EnvoyGatewayRelease(EnvoyGatewayPart):
    """Envoy Gateway's CRDs and Helm release, ready for use. With no CiliumRelease before it, also the Gateway API's."""

    def __init__(
        self, name: str, args: EnvoyGatewayReleaseArgs | Mapping[str, Any], cluster: Cluster, opts: Options = None
    ) -> None:
        planned, opts = _declare("EnvoyGatewayRelease", name, args, cluster, opts)
        super().__init__(name, planned, cluster.connection, opts)
        cluster.platform.envoy_gateway = self
        _finish(self, cluster)


class LbIpamPool(PoolPart):
    """The address pool, and its announcement by ARP or BGP."""

    def __init__(
        self, name: str, args: LbIpamPoolArgs | Mapping[str, Any], cluster: Cluster, opts: Options = None
    ) -> None:
        planned, opts = _declare("LbIpamPool", name, args, cluster, opts)
        super().__init__(name, planned, cluster.connection, opts)
        cluster.platform.pool = self
        _finish(self, cluster)


class CertificateIssuers(IssuersPart):
    """cert-manager and the issuers. It is done when each private root exists; it waits for no ACME server."""

    def __init__(
        self, name: str, args: CertificateIssuersArgs | Mapping[str, Any], cluster: Cluster, opts: Options = None
    ) -> None:
        planned, opts = _declare("CertificateIssuers", name, args, cluster, opts)
        super().__init__(name, planned, cluster.connection, opts)
        cluster.platform.issuers = self
        _finish(self, cluster)


class PlatformGateway(GatewayPart):
    """A Gateway with its listeners, Certificates and redirect, and the gate that proves every host."""

    def __init__(
        self, name: str, args: PlatformGatewayArgs | Mapping[str, Any], cluster: Cluster, opts: Options = None
    ) -> None:
        planned, opts = _declare("PlatformGateway", name, args, cluster, opts)
        super().__init__(name, planned, cluster.connection, opts, cluster.platform.gateway_gate_triggers())
        cluster.platform.gateways[name] = self
        _finish(self, cluster)


class TeamAccess(TeamPart):
    """A team's namespaces, admission policy, rights, grants and contract. Its namespaces outlive `destroy`."""

    def __init__(
        self, name: str, args: TeamAccessArgs | Mapping[str, Any], cluster: Cluster, opts: Options = None
    ) -> None:
        planned, opts = _declare("TeamAccess", name, args, cluster, opts)
        made = cluster.platform
        super().__init__(name, planned, cluster.connection, opts, made.gateways_of(planned.outline), made.issuers)
        made.teams[name] = self
        _finish(self, cluster)


class Monitoring(MonitoringPart):
    """The monitors, alerts and dashboard for the Gateways and teams that are made before it."""

    def __init__(
        self, name: str, args: MonitoringArgs | Mapping[str, Any], cluster: Cluster, opts: Options = None
    ) -> None:
        planned, opts = _declare("Monitoring", name, args, cluster, opts)
        super().__init__(name, planned, cluster.connection, opts, {})
        _finish(self, cluster)


def _declare(kind: str, name: str, args: Any, cluster: Cluster, opts: Options) -> tuple[Planned[Any], Options]:
    """Return a component's plan and options, having made what an Edge would have made before it."""
    section = tuple(name if key == "NAME" else key for key in SECTIONS[kind][0])
    connection, made, written = cluster.connection, cluster.platform, f"{kind} {name}"
    with _checks.stopping(f"wrote {written}"):
        _give(kind, name, section, args, cluster)
        planned = _inputs.plan(cluster.arguments.planned(), connection, written)
        _require_earlier(planned.outline, kind, name, made)
    if made.planned and cluster.sections:
        same = _checks.stopping(f"wrote {written}")(_require_unchanged)
        sections = dict(cluster.sections)
        both = planned.beside(made.planned).checked(lambda plans: same(*plans, sections))
        planned = both.map(operator.itemgetter(0))
    # The releases of earlier components may be half installed by now, and were checked at their turn.
    installed = [cluster.arguments.locate(path) for path in cluster.sections if path in _OF_RELEASES]

    def is_settled(finding: Finding) -> bool:
        return finding.code.startswith("release-") and finding.place.lies_in(installed)

    planned = _inputs.preflight(planned, connection, written, [name] if kind == "PlatformGateway" else [], is_settled)
    cluster.sections[section] = kind, name
    made.planned, cluster.declared.cilium = planned, planned.outline.cilium_version
    made.identity = made.identity or IdentityPart(planned, connection, None)
    prepared = Preparation(f"prepare/{kind}/{name}", planned, connection, None, made.identity, section)
    if kind in ("PlatformGateway", "TeamAccess"):
        if planned.outline.selection and not made.selection:
            own = planned.map(operator.attrgetter("selection"))
            ready = made.options(_SELECTION, after(None, [prepared]))
            made.selection = SelectionPart("selection", own, connection, ready)
            cluster.sections["teams",] = _SELECTION, "selection"
            _finish(made.selection, cluster)
        beside = pulumi.ResourceOptions(provider=connection.provider, depends_on=[prepared])
        made.make_namespaces(planned.outline, connection, beside)
    return planned.map(lambda plan: part_of(plan, kind, name)), after(made.options(kind, opts), [prepared])


def _finish(part: Component[Any], cluster: Cluster) -> None:
    assert cluster.platform.identity
    DestroyGuard("/".join(part._named), cluster.platform.identity, [part], None)
    cluster.declared.add(part.planned)
    part._show_traffic()


def _give(kind: str, name: str, section: ConfigPath, args: Any, cluster: Cluster) -> None:
    own = {_SNAKE_CASE.get(key, key): value for key, value in _inputs.as_mapping(args).items()}
    is_first = kind == "EnvoyGatewayRelease" and cluster.platform.planned is None
    if kind == "CiliumRelease" or is_first:  # What it is not told of these is their default, and not left to others.
        own = {key: {} for key in ("cluster", "gateway_api", "exposition") if key in SECTIONS[kind][1]} | own
    elif cluster.platform.planned is None:
        raise _needs(
            "CiliumRelease (with install=False, where someone else installs Cilium) or an EnvoyGatewayRelease", name
        )
    for key in SECTIONS[kind][1]:
        if key in own:
            cluster.arguments.give((EdgeConfig.model_fields[key].alias or key,), own.pop(key), name, key)
    cluster.arguments.give(section, own, name)


def _require_earlier(plan: Plan, kind: str, name: str, made: Platform) -> None:
    if kind == "PlatformGateway" and plan.pool and not made.pool:
        raise _needs("LbIpamPool", name)
    if kind == "PlatformGateway" and plan.client.frontends[name].proxy and not made.envoy_gateway:
        raise _needs("EnvoyGatewayRelease", name)
    if kind == "PlatformGateway" and plan.issuers and not made.issuers:
        raise _needs("CertificateIssuers", name)
    watched = plan.gateways if kind == "Monitoring" else ()
    for gateway in plan.teams[name].client.frontends if kind == "TeamAccess" else watched:
        if gateway not in made.gateways:
            raise _needs(f"PlatformGateway named {gateway}", name)
    if part_of(plan, kind, name) is None:
        message = "with this exposition and these hosts, the edge has no use for it"
        raise FindingsError(error(Code.CONFLICTING_KEYS, message, f"Leave the {kind} out.", Place(path=name)))


def _require_unchanged(plan: Plan, earlier: Plan, sections: Mapping[ConfigPath, tuple[str, str]]) -> None:
    for section, (kind, name) in sections.items():
        if _digest(part_of(earlier, kind, name)) != _digest(part_of(plan, kind, name)):
            message = f"{kind} {name} is already made, and would have been made otherwise for this component"
            told = SECTIONS["PlatformGateway" if kind == _SELECTION else kind][1]  # The first Gateway makes that.
            fix = f"Tell it beforehand, through its arguments {', '.join(told) or 'or an earlier one'}."
            raise FindingsError(error(Code.CONFLICTING_KEYS, message, fix, plan.stack.place(*section)))


def _needs(other: str, name: str) -> FindingsError:
    fix = "Make that first, on the same Cluster."
    return FindingsError(error(Code.MISSING_KEY, f"it needs a {other}", fix, Place(path=name)))


def _digest(part: Any) -> str | None:
    """Return a digest of what a part writes."""
    release = getattr(part, "release", None)
    return part and metadata.digest([[manifest.body for manifest in part.objects], release and release.values])
