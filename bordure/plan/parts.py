"""The parts of an edge that only one stack can make."""

from typing import NamedTuple

from ..kube.objects import Manifest
from . import pool
from .model import Plan
from .steps import Prepare


class Part(NamedTuple):
    name: str
    section: tuple[str, ...]
    """The path of the part's section in the config."""
    manifest: Manifest | None = None
    is_adopted: bool = False


def parts_of(plan: Plan, within: tuple[str, ...] = ()) -> list[Part]:
    """Return the parts of one section of the config, or of all."""
    sections: dict[tuple[str, ...], list[Manifest]] = {
        ("exposition", "lbIpam"): list(plan.pool.objects) if plan.pool else [],
        ("tls",): list(plan.issuers.objects) if plan.issuers else [],
        ("monitoring",): list(plan.monitoring.shared) if plan.monitoring else [],
    }
    sections |= {("gateways", name): [gateway.gateway] for name, gateway in plan.gateways.items()}
    sections |= {("teams", name): [team.contract_map] for name, team in plan.teams.items()}
    parts = []
    for release in plan.releases:
        parts.append(Part(f"the Helm release of {release.chart}", release.section[:1], is_adopted=release.adopt))
    for section, manifests in sections.items():
        parts += [Part(str(manifest), section, manifest) for manifest in manifests]
    return [part for part in parts if within in ((), part.section)]


def plan_preparation(plan: Plan, project: str, section: tuple[str, ...]) -> Prepare:
    has_pool = plan.pool and section in ((), ("exposition", "lbIpam"))
    return Prepare(
        project=project,
        section=section,
        parts=tuple(part.name for part in parts_of(plan, section)),
        pool_labels=pool.gateway_labels(plan.stack) if has_pool else {},
        plan=plan,
    )
