"""From a running Pulumi program to a plan that has passed every check."""

import atexit
import contextlib
import dataclasses
import gc
import logging
import signal
import threading
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import pulumi
from pulumi.runtime import config as runtime_config

from bordure import upstream
from bordure.config import hidden, stackfile
from bordure.config.load import load_stack
from bordure.config.stack import EdgeConfig
from bordure.deploy import state, transitions
from bordure.findings import Code, Finding, FindingsError, Severity, faults
from bordure.findings.causes import by_cause
from bordure.plan.build import make_plan
from bordure.plan.model import Plan
from bordure.review import apply_ignores, assemble, review

from . import engine, step_server

_SDK_PROGRESS = ("registering resource: ", "beginning rpc ", "resource registration ")
"""The SDK's four debug lines for each resource. It waits for the engine to take each one, even without --debug."""


def read_plan() -> Plan:
    """The plan of the current stack. Stops the run on the errors of `bordure check`, and in `up` on the preflight's.

    This is the way in of bordure's own `__main__.py`, so it also tunes the process for a short run.
    """
    if threading.current_thread() is threading.main_thread():
        _tune_process()
    with stopping("changed anything"):
        run, name = engine.current(), pulumi.get_stack()
        _ = run.reading_state
        project = stackfile.project_around(run.folder)
        file = _as_received(stackfile.read_stack(project, name, may_be_missing=True))
        plan = make_plan(load_stack(name, project, file))
        run.secrecy.learn(plan.config)
        report(checked(plan))
        report(before_writing(plan, state.DEFAULT_CLUSTER, run.connection(plan.step_options)))
        return plan


def checked(plan: Plan) -> Iterable[Finding]:
    findings = review(assemble(plan, (), plan.cilium_version))
    if pulumi.runtime.is_dry_run():
        return findings
    # The preflight asks the cluster for these.
    return [each for each in findings if (each.code, each.severity) != (Code.BACKEND_MISSING, Severity.WARNING)]


def before_writing(
    plan: Plan, cluster: str, connection: step_server.Connection | None, gateways: Collection[str] | None = None
) -> Iterable[Finding]:
    """What the last state says of this plan; in `up`, the whole preflight. Downloads fail now, and not halfway.

    There is no `connection` to a cluster that is yet to be made.
    """
    for release in plan.releases:
        upstream.chart(release.chart, release.version)
    if plan.cilium.crds:
        crds = plan.cilium.crds
        upstream.gateway_api_files(crds.version, crds.sha256, experimental=crds.experimental)
    run = engine.current()
    here = list(apply_ignores(plan, run.machine_problems(connection.options if connection else plan.step_options)))
    if pulumi.runtime.is_dry_run() or run.is_mocked or not connection:
        return [*here, *apply_ignores(plan, transitions.check(plan, run.last_state(cluster)))]
    from bordure.deploy import preflight  # A preview needs no Kubernetes client.

    api = connection.client()
    if run.owns_process:
        threading.Thread(target=api.prepare_open_api, daemon=True).start()
    return [*here, *preflight.preflight(api, plan, run.last_state(cluster), gateways)]


@contextlib.contextmanager
def stopping(before: str) -> Iterator[None]:
    """Ends the program with findings in place of a traceback."""
    try:
        with faults.as_finding(pulumi.RunError):
            yield
    except FindingsError as stop:
        raise pulumi.RunError(
            f"bordure stopped before it {before}:\n{engine.current().secrecy.masked(str(stop))}"
        ) from None


def report(findings: Iterable[Finding]) -> None:
    """Logs the warnings, and raises the errors."""
    errors = []
    for finding in by_cause(findings):
        if finding.severity is Severity.WARNING:
            pulumi.log.warn(engine.current().secrecy.masked(str(finding)))
        else:
            errors.append(finding)
    if errors:
        raise FindingsError(*errors)


def _tune_process() -> None:
    engine.current().owns_process = True
    gc.set_threshold(100_000)  # The plan and the resources stay alive, so scanning them often is waste.
    atexit.register(gc.freeze)  # So is scanning them on the way out, while Pulumi waits.
    logging.getLogger("urllib3").setLevel(logging.ERROR)  # It warns of each retry.
    signal.signal(signal.SIGINT, step_server.end_quietly)
    debug = pulumi.log.debug

    def debug_without_progress(msg: str, *args: Any, **kwargs: Any) -> None:
        if not msg.startswith(_SDK_PROGRESS):
            debug(msg, *args, **kwargs)

    vars(pulumi.log)["debug"] = debug_without_progress


def _as_received(file: stackfile.StackFile) -> stackfile.StackFile:
    """Pulumi's values, which `--config-file` or an environment may have changed, with the file's places."""
    prefix = f"{stackfile.NAMESPACE}:"
    given = {**runtime_config.get_config_env(), **runtime_config.CONFIG.get()}
    received = {key.removeprefix(prefix): text for key, text in given.items() if key.startswith(prefix)}
    values = _with_nulls({key: stackfile.decoded(text) for key, text in received.items()}, file.values)
    # Pulumi tells only which top-level keys hold a secret. Where the file does not say more, all that can be is one.
    secure, findings = file.secure, list(file.findings)
    vague = {key for key in values if runtime_config.is_config_secret(prefix + key)} - {path[0] for path in secure}
    for path, value in stackfile.descendants(values, ()):
        if path in secure or (path and path[0] in vague and isinstance(value, str)):
            refusal = hidden.refusal(EdgeConfig, path, file.place(path))
            if path in secure or not refusal:
                engine.current().secrecy.add(path, value)
                findings += filter(None, [refusal])
    return dataclasses.replace(file, values=values, findings=tuple(findings))


def _with_nulls(received: Any, written: Any) -> Any:
    """Pulumi hands over a null as an empty string."""
    if isinstance(received, dict) and isinstance(written, dict):
        return {key: _with_nulls(value, written.get(key, value)) for key, value in received.items()}
    if isinstance(received, list) and isinstance(written, list) and len(received) == len(written):
        return list(map(_with_nulls, received, written))
    return None if received == "" and written is None else received
