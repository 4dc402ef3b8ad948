"""Finds Helm values that the chart ignores in silence, or refuses halfway through `pulumi up`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..controllers.cilium import versions
from ..findings import CannotTell, Code, Finding, error, warning
from ..sources.releases import DeclaredRelease
from ..validation import charts, templates, values
from ..validation.expressions import Unsupported
from .subject import Subject

if TYPE_CHECKING:
    from ..plan.model import Release


def check(subject: Subject) -> Iterator[Finding]:
    if plan := subject.plan:
        for release in plan.releases:
            own = release.written
            # bordure's own values are known to render, and a placeholder might not.
            yield from _check_release(release, release.version, run_templates=bool(own) and not plan.stack.hides(own))
    for declared in (given for given in subject.files.releases if given.chart == "cilium" and given.values):
        if (version := declared.exact_version) and versions.is_supported(str(version)):
            found = _check_release(declared, str(version), run_templates=False)
            yield from (finding for finding in found if "${" not in finding.message)


def _check_release(release: "Release | DeclaredRelease", version: str, *, run_templates: bool) -> Iterator[Finding]:
    place = release.origin(())
    try:
        chart = charts.find(release.chart, version)
    except CannotTell as problem:
        yield _not_checked(release, problem.first_problem, problem.findings[0].fix)
        return
    title = f"the chart {release.chart} {chart.version}"
    try:
        problems = list(values.problems(release.values, chart))
    except Unsupported as problem:
        reason = f"cannot compile the schema of {title}: {problem}"
        yield _not_checked(release, reason, "Check them with helm template.")
        return
    if chart.version != version:
        message = f"the Helm values were checked against {title}, since {version} is not at hand"
        file = f"{release.chart}/{version}/{release.chart}-{version}.tgz"
        fix = f"Put {file} under a folder that BORDURE_MIRROR names."
        yield warning(Code.CHART_SUBSTITUTED, message, fix, place, release.chart)
    if run_templates and not problems:
        problems += templates.common_problems(release.chart, values.coalesced(chart.defaults, release.values))
        try:
            problems = problems or list(filter(None, [templates.problem(chart.archive, release.values)]))
        except Unsupported as problem:
            message = f"the templates of {title} were not run on these values, and may refuse them: {problem}"
            yield warning(Code.CHART_NOT_CHECKED, message, "Repair helm, or take it off PATH.", place, release.chart)
    for found in problems:
        place = release.origin(found.path)
        if found.is_unknown_key:
            # Without its templates, a chart may read more than it documents.
            is_proven = chart.archive or found.is_near_miss or not isinstance(release, DeclaredRelease)
            report = error if is_proven else warning
            yield report(Code.UNKNOWN_HELM_VALUE, f"{title} {found.message}", found.fix, place, release.chart)
        else:
            message = f"{title} would refuse this value: {found.message}"
            yield error(Code.INVALID_HELM_VALUE, message, found.fix, place, release.chart)


def _not_checked(release: "Release | DeclaredRelease", reason: str, fix: str) -> Finding:
    message = f"the Helm values of {release.chart} were not checked: {reason}"
    return warning(Code.CHART_NOT_CHECKED, message, fix, release.origin(()), release.chart)
