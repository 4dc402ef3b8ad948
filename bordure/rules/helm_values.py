"""Helm values that the chart ignores in silence, or refuses halfway through `pulumi up`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..findings import CannotTell, Finding, error, warning
from ..validation import charts, values
from .subject import Subject

if TYPE_CHECKING:
    from ..plan.model import Release


def check(subject: Subject) -> Iterator[Finding]:
    for release in subject.plan.releases if subject.plan else ():
        yield from _check_release(release)


def _check_release(release: "Release") -> Iterator[Finding]:
    place = release.origin(())
    try:
        chart = charts.find(release.chart, release.version)
    except CannotTell as problem:
        cause = problem.findings[0]
        message = f"the Helm values of {release.chart} were not checked: {cause.message}"
        yield warning("chart-not-checked", message, cause.fix, place, release.chart)
        return
    title = f"the chart {release.chart} {chart.version}"
    if chart.version != release.version:
        message = f"the Helm values were checked against {title}, since {release.version} is not at hand"
        file = f"{release.chart}/{release.version}/{release.chart}-{release.version}.tgz"
        fix = f"Put {file} under a folder that BORDURE_MIRROR names."
        yield warning("chart-substituted", message, fix, place, release.chart)
    for found in values.problems(release.values, chart):
        place = release.origin(found.path)
        if found.is_unknown_key:
            yield error("unknown-helm-value", f"{title} {found.message}", found.fix, place, release.chart)
        else:
            message = f"{title} would refuse this value: {found.message}"
            yield error("invalid-helm-value", message, found.fix, place, release.chart)
