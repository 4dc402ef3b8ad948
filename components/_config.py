"""From the arguments of the platform's components to a plan that has passed every check."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import pulumi

from bordure.config import parse
from bordure.config.load import from_values
from bordure.findings import Code, Finding, FindingsError, KeyPath, Place, error
from bordure.plan.build import make_plan
from bordure.plan.model import Plan

from . import _checks
from ._connection import Connection
from ._inputs import Arguments
from ._planned import Planned

_NOT_GIVEN = Place(path="(default)")


def plan(arguments: Planned[Arguments], connection: Connection, written: str) -> Planned[Plan]:
    """Plan the arguments, and run the checks that need no cluster. `written` is what a failure keeps from that."""

    def make(given: Arguments) -> Plan:
        with _checks.stopping(f"wrote {written}"):
            made = _plan(given, connection.steps.options.context)
            _report(_checks.of_plan(made))
        if made.config.given("gate"):
            context = connection.steps.options.context
            connection.steps.options = made.step_options.model_copy(update={"context": context})
        return made

    planned = arguments.map(make)
    planned.secrecy.teams = {name: app.team for name, app in planned.outline.apps.items()}
    same = _checks.stopping(f"wrote {written}")(_checks.require_same_objects)
    return planned.checked(lambda final: same(planned.outline.objects, final.objects)).after(connection.ready)


def preflight(
    planned: Planned[Plan],
    connection: Connection,
    written: str,
    gateways: list[str] | None = None,
    is_settled: Callable[[Finding], bool] = lambda _: False,
) -> Planned[Plan]:
    """`gateways` are those that the plan is complete for, and `is_settled` picks what was judged earlier."""

    def check(final: Plan) -> None:
        with _checks.stopping(f"wrote {written}"):
            options = connection.steps.options
            found = _checks.before_writing(final, connection.last, connection.live_client(), options, gateways)
            _report(finding for finding in found if not is_settled(finding))

    return planned.checked(check)


def _plan(arguments: Arguments, context: str | None) -> Plan:
    values, section = arguments.values, arguments.values.get("cluster") or {}
    if isinstance(section, Mapping):
        if section.get("context") not in (None, context):
            message, place = f"the Cluster has the context {context}", arguments.locate(("cluster", "context"))
            raise FindingsError(error(Code.CONFLICTING_KEYS, message, "Leave it out here.", place))
        values = values | {"cluster": {**section, "context": context or "NAME"}}

    def place_of(path: KeyPath) -> Place:
        return arguments.locate(path) if arguments.locate(path).path else _NOT_GIVEN

    locator = parse.Locator(place_of)
    return make_plan(from_values(pulumi.get_stack(), Path(), values, locator, (), arguments.placeholders))


def _report(findings: Iterable[Finding]) -> None:
    """What concerns the defaults of a component that is yet to come is left for that one."""
    _checks.report(finding for finding in findings if finding.place != _NOT_GIVEN)
