"""Finds changes that restart Cilium or cert-manager, or that move an address."""

from collections.abc import Iterator, Sequence

from ..controllers.cilium import settings
from ..kube import kinds
from ..kube.helm_values import differing_paths
from ..kube.objects import Kind
from ..plan.model import Plan, Release
from ..rules.subject import Subject
from .changes import Action, Change, Effects, Facts, Topic, differences, spelled

SETTINGS = {
    kinds.POOL: Effects(
        "gives out addresses", "takes its addresses back", "changes, which can move an address that is not pinned"
    ),
    kinds.L2_POLICY: Effects(
        "announces addresses on the LAN", "stops announcing addresses", "changes who announces which address"
    ),
    kinds.CLASS_CONFIG: Effects(
        "sets a Gateway's Service or logs",
        "no longer sets a Gateway's Service or logs",
        "changes a Gateway's Service or logs",
    ),
    kinds.BGP_CLUSTER: Effects("opens BGP sessions", "closes its BGP sessions", "changes who speaks BGP with whom"),
    kinds.BGP_PEER: Effects(None, None, "changes, which restarts the BGP sessions"),
    kinds.BGP_ADVERTISEMENT: Effects(None, None, "changes which addresses are announced"),
    kinds.BACKEND_TLS_POLICY: Effects(
        "has the Gateway speak TLS to a Service",
        "no longer does, so the Gateway sends plain text",
        "changes what a backend must show",
    ),
    kinds.GATEWAY_CLASS: Effects(None, None, "changes, for all its Gateways"),
}
"""The kinds whose whole spec matters, each with the words for its changes."""


def compare_platform(old: Subject, new: Subject) -> Iterator[Change]:
    for facts, effects in (
        (_cluster, Effects(None, None, "is another one")),
        (_gateway_api, Effects("are installed", "are no longer this stack's", "are replaced")),
        (_releases, Effects("is installed", "is no longer this stack's", "is replaced by another Helm release")),
        (_versions, Effects(None, None, "restarts, in another version")),
        (_addresses, Effects("gets an address", "loses its address", "moves to another address")),
        (_load_balancers, Effects(None, None, "gets other load balancer settings, which can move its address")),
    ):
        yield from differences(Topic.PLATFORM, facts(old), facts(new), effects)
    if old.plan and new.plan:
        yield from _changed_values(old.plan, new.plan)
    for kind, effects in SETTINGS.items():
        yield from differences(Topic.PLATFORM, _specs(old, kind), _specs(new, kind), effects)


def _specs(side: Subject, kind: Kind) -> Facts:
    return ((str(found), spelled(found.spec)) for found in side.of_kind(kind))


def _name(release: Release) -> str:
    return {"cilium": "Cilium", "envoy-gateway": "Envoy Gateway"}.get(release.chart, release.chart)


def _cluster(side: Subject) -> Facts:
    if side.plan:
        yield "the cluster", f"context {side.plan.step_options.context}"


def _gateway_api(side: Subject) -> Facts:
    if side.plan and (crds := side.plan.cilium.crds):
        yield "the Gateway API's CRDs", crds.version + ", experimental" * crds.experimental


def _releases(side: Subject) -> Facts:
    for release in side.plan.releases if side.plan else ():
        yield _name(release), f"release {release.namespace}/{release.name}"


def _versions(side: Subject) -> Facts:
    return ((_name(release), release.version) for release in (side.plan.releases if side.plan else ()))


def _changed_values(old: Plan, new: Plan) -> Iterator[Change]:
    """Yield the changes of Helm values. They name the keys and not the values, which may be credentials."""
    earlier = {release.chart: release for release in old.releases}
    for release in new.releases:
        if release.chart in earlier and (paths := differing_paths(earlier[release.chart].values, release.values)):
            effect = _effect_of_values(release, paths)
            yield Change(Topic.PLATFORM, Action.CHANGED, _name(release), effect, after=f"other {', '.join(paths)}")


def _effect_of_values(release: Release, paths: Sequence[str]) -> str:
    """Describe what changed Helm values restart. That is known only for the values that bordure itself sets."""
    if release.chart == "cilium":
        if any(path.startswith(settings.RESTART_AGENTS) for path in paths):
            return "restarts on every node, for new Helm values"
        if all(path.startswith(settings.RESTART_NOTHING) for path in paths):
            return "gets new Helm values, which restart nothing"
        if all(path.startswith(settings.RESTART_ONLY_OPERATOR + settings.RESTART_NOTHING) for path in paths):
            return "gets new Helm values, which touch only its operator"
    return "gets new Helm values, and restarts if they reach its config or its pods"


def _addresses(side: Subject) -> Facts:
    frontends = side.plan.client.frontends.values() if side.plan else ()
    planned = {f"{frontend.namespace}/{frontend.name}": frontend for frontend in frontends}
    for key, gateway in side.verdicts.gateways.items():
        if frontend := planned.get(key):
            nodes = f" on nodes {spelled(frontend.node_selector)}" if frontend.node_selector else ""
            text = f"{frontend.via} {', '.join(sorted(frontend.addresses))}".strip() + nodes
        else:
            pins = gateway.manifest.spec.get("addresses")
            text = spelled(pins) if pins else "chosen by its controller"
        yield str(gateway.manifest), text


def _load_balancers(side: Subject) -> Facts:
    for gateway in side.verdicts.gateways.values():
        spec = gateway.manifest.spec
        infrastructure = f" {spelled(spec['infrastructure'])}" if spec.get("infrastructure") else ""
        yield str(gateway.manifest), f"class {spec['gatewayClassName']}{infrastructure}"
