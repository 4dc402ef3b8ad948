"""The checks that come before a component's first write, and how findings and traffic changes reach the user."""

import contextlib
import threading
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import pulumi

from bordure import upstream
from bordure.deploy import transitions
from bordure.deploy.state import State
from bordure.diff import Difference, text
from bordure.findings import Code, Finding, FindingsError, Severity, error, faults
from bordure.findings.causes import by_cause
from bordure.kube.objects import Manifest
from bordure.plan.model import Plan
from bordure.plan.steps import StepOptions
from bordure.probe import curl
from bordure.review import apply_ignores, assemble, review
from bordure.rules.subject import Subject

from . import _run

if TYPE_CHECKING:
    from bordure.cluster.api import ApiClient

_MOST_LINES = 60


@contextlib.contextmanager
def stopping(before: str) -> Iterator[None]:
    """End the program with findings in place of a traceback."""
    try:
        with faults.as_finding(pulumi.RunError):
            yield
    except FindingsError as stop:
        raise pulumi.RunError(f"bordure stopped before it {before}:\n{_run.current().masked(str(stop))}") from None


def report(findings: Iterable[Finding]) -> None:
    """Log each warning once in a run, and raise the errors."""
    run, errors = _run.current(), []
    for finding in by_cause(findings):
        if finding.severity is Severity.ERROR:
            errors.append(finding)
        elif finding not in run.warned:
            run.warned.add(finding)
            pulumi.log.warn(run.masked(str(finding)))
    if errors:
        raise FindingsError(*errors)


def report_traffic(difference: Difference | None, component: pulumi.Resource) -> None:
    """Log what a run does to traffic, as `bordure diff` would."""
    run = _run.current()
    if difference is None or run.lacks_state:
        return
    *lines, headline = text.lines(difference, lambda words, **style: words)
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = [f"... and {len(lines) - _MOST_LINES} more lines, which `bordure diff` shows"]
    # Pulumi prints any other message a second time at the end.
    pulumi.log.info(run.masked("\n".join([*lines, headline])), component, ephemeral=run.is_live and not lines)


def of_objects(subject: Subject, earlier: Sequence[Finding] = ()) -> list[Finding]:
    """Return what `bordure check` would find. Under mocks, only the CRDs and charts at hand are used."""
    with upstream.offline() if _run.current().is_mocked else contextlib.nullcontext():
        return review(subject, earlier)


def of_plan(plan: Plan) -> list[Finding]:
    findings = of_objects(assemble(plan, (), plan.cilium_version))
    if not _run.current().is_live:
        return findings
    # The preflight asks the cluster for these Services.
    return [found for found in findings if (found.code, found.severity) != (Code.BACKEND_MISSING, Severity.WARNING)]


def of_machine(options: StepOptions) -> Iterable[Finding]:
    return curl.problems() if _run.current().is_live and not options.from_pod else ()


def before_writing(
    plan: Plan, last: State, api: "ApiClient | None", options: StepOptions, gateways: Collection[str] | None = None
) -> list[Finding]:
    """Run the preflight, or with no `api` only its checks of the last state. A download fails now, and not halfway."""
    run = _run.current()
    if not run.is_mocked:
        for release in plan.releases:
            upstream.chart(release.chart, release.version)
        if crds := plan.cilium.crds:
            upstream.gateway_api_files(crds.version, crds.sha256, experimental=crds.experimental)
    if api is None:
        return list(
            apply_ignores(plan, [*transitions.check(plan, last), *transitions.secrets_left(plan, last, gateways)])
        )
    from bordure.deploy import preflight  # A preview needs no Kubernetes client.

    if run.owns_process:
        threading.Thread(target=api.prepare_open_api, daemon=True).start()
    return [*apply_ignores(plan, of_machine(options)), *preflight.preflight(api, plan, last, gateways)]


def require_same_objects(outline: Iterable[Manifest], final: Iterable[Manifest]) -> None:
    """Refuse an Output whose value calls for other resources than the program has registered."""
    expected, needed = ({manifest.identity: manifest for manifest in side} for side in (outline, final))
    for identity in sorted(expected.keys() ^ needed.keys()):
        manifest = (expected | needed)[identity]
        message = f"an Output decides whether there is a {manifest}, and resources are named before Outputs come"
        raise FindingsError(error(Code.SECRET_IN_CONFIG, message, "Give a plain value.", manifest.place(), manifest))
