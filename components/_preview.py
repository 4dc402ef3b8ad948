"""Says what a run does to traffic, as `bordure diff` would, against the state."""

from collections.abc import Mapping, Sequence
from typing import Any

import pulumi

from bordure.deploy import recorded
from bordure.diff import Difference, text
from bordure.kube.objects import Manifest
from bordure.plan.contract import TeamListener
from bordure.plan.model import Plan

from . import _checks, _run
from ._connection import Connection
from ._parts.base import Component
from ._planned import Planned
from ._secrecy import Secrecy

_MOST_LINES = 60


def of_edge(planned: Planned[Plan], connection: Connection, edge: pulumi.Resource) -> None:
    def show(plan: Plan) -> None:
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
                withheld |= _withheld(planned.secrecy, kind, name, part.objects)
        with _checks.stopping("compared the traffic"):
            _show(recorded.stack_difference(plan, connection.last, withheld), edge)

    planned.apply(show)


def of_part(part: Component[Any], listeners: Sequence[TeamListener] = ()) -> None:
    (kind, name), connection = part._named, part._connection

    def show(plan: Any) -> None:
        parent = f"bordure:index:{kind}::{connection.qualified(name)}"
        withheld = _withheld(part.planned.secrecy, kind, name, plan.objects)
        with _checks.stopping("compared the traffic"):
            _show(recorded.component_difference(plan.objects, connection.last, parent, listeners, withheld), part)

    part.planned.apply(show)


def _withheld(secrecy: Secrecy, kind: str, name: str, objects: Sequence[Manifest]) -> set[Manifest]:
    """Return the objects of a component that are made from a secret or an unknown value."""
    return {made for made in objects if secrecy.of_object(kind, name, made)[0].hides}


def _show(difference: Difference | None, component: pulumi.Resource) -> None:
    run = _run.current()
    if difference is None or run.lacks_state:
        return
    *lines, headline = text.lines(difference, lambda words, **style: words)
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = [f"... and {len(lines) - _MOST_LINES} more lines, which `bordure diff` shows"]
    pulumi.log.info(run.masked("\n".join([*lines, headline])), component)
