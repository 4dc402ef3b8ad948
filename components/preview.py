"""Says what a run does to traffic, as `bordure diff` would, against the state."""

from collections.abc import Mapping, Sequence
from typing import Any

import pulumi

from bordure.deploy import recorded
from bordure.diff import Difference, text
from bordure.kube.objects import Manifest
from bordure.plan.contract import TeamListener
from bordure.plan.model import Plan

from . import engine, program
from .resources import Component

_MOST_LINES = 60


def of_stack(plan: Plan, cluster: str, component: pulumi.Resource) -> None:
    parts: dict[str, Mapping[str, Any]] = {
        "LbIpamPool": {"pool": plan.pool} if plan.pool else {},
        "CertificateIssuers": {"issuers": plan.issuers} if plan.issuers else {},
        "PlatformGateway": plan.gateways,
        "TeamAccess": plan.teams,
        "AppRoutes": plan.apps,
    }
    withheld: set[Manifest] = set()
    for kind, by_name in parts.items():
        for name, part in by_name.items():
            withheld |= _withheld(kind, name, part.objects)
    with program.stopping("compared the traffic"):
        _show(recorded.stack_difference(plan, engine.current().last_state(cluster), withheld), component)


def of_component(
    objects: Sequence[Manifest], cluster: str, component: Component, listeners: Sequence[TeamListener] = ()
) -> None:
    with program.stopping("compared the traffic"):
        parent, last = f"{component._type}::{component._name}", engine.current().last_state(cluster)
        withheld = _withheld(*component._named, objects)
        _show(recorded.component_difference(objects, last, parent, listeners, withheld), component)


def _withheld(kind: str, name: str, objects: Sequence[Manifest]) -> set[Manifest]:
    """Gives the objects of a component that are made from a secret or an unknown value."""
    secrecy = engine.current().secrecy
    return {made for made in objects if secrecy.of_object(kind, name, made)[0].hides}


def _show(difference: Difference | None, component: pulumi.Resource) -> None:
    if difference is None or engine.current().lacks_state:
        return
    *lines, headline = text.lines(difference, lambda words, **style: words)
    more = [f"... and {len(lines) - _MOST_LINES} more lines, which `bordure diff` shows"] * (len(lines) > _MOST_LINES)
    pulumi.log.info(engine.current().secrecy.masked("\n".join([*lines[:_MOST_LINES], *more, headline])), component)
