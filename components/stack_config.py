"""The plan of the stack's config, for bordure's own `__main__.py`."""

import atexit
import dataclasses
import gc
import logging
import signal
import threading
from typing import Any

import pulumi

from bordure.config import hidden, stackfile
from bordure.config.load import load_stack
from bordure.config.stack import EdgeConfig
from bordure.findings import KeyPath
from bordure.plan.build import make_plan
from bordure.plan.model import Plan

from . import _checks, _run, _steps


def read_plan() -> Plan:
    """Return the plan of the current stack. The errors of `bordure check`, and in `up` the preflight's, stop the run.

    It also tunes the process for a short run.
    """
    run, name = _run.current(), pulumi.get_stack()
    if threading.current_thread() is threading.main_thread() and not run.is_mocked:
        _tune_process(run)
    with _checks.stopping("changed anything"):
        project = stackfile.project_around(run.folder)
        file, secrets = _as_received(stackfile.read_stack(project, name, may_be_missing=True))
        for path, value in secrets.items():
            run.stack_secrecy.add(path, value, run.masked)
        plan = make_plan(load_stack(name, project, file))
        _checks.report(_checks.of_plan(plan))
        last, options = run.last_state(), plan.step_options
        api = run.client(options.context) if run.is_live else None
        _checks.report(_checks.before_writing(plan, last, api, options))
        return plan


def _tune_process(run: _run.ProgramRun) -> None:
    run.owns_process = True
    gc.set_threshold(100_000)  # The plan and the resources stay alive, so scanning them often is waste.
    atexit.register(gc.freeze)  # So is scanning them on the way out, while Pulumi waits.
    logging.getLogger("urllib3").setLevel(logging.ERROR)  # It warns of each retry.
    signal.signal(signal.SIGINT, _steps.end_quietly)


def _as_received(file: stackfile.StackFile) -> tuple[stackfile.StackFile, dict[KeyPath, Any]]:
    """Return the file with Pulumi's values, and the secret ones. `--config-file` may have changed any of them."""
    prefix = f"{stackfile.NAMESPACE}:"
    # Pulumi lists no keys for an inline program.
    listed = (key.removeprefix(prefix) for key in pulumi.runtime.get_config_env() if key.startswith(prefix))
    known = (field.alias or key for key, field in EdgeConfig.model_fields.items())
    texts = {key: pulumi.runtime.get_config(prefix + key) for key in (*listed, *file.values, *known)}
    received = {key: stackfile.decoded(text) for key, text in texts.items() if text is not None}
    values = _with_nulls(received, file.values)
    # Pulumi tells only which top-level keys hold a secret. Where the file does not say more, all that can be is one.
    secure, findings, secrets = file.secure, list(file.findings), {}
    vague = {key for key in values if pulumi.runtime.is_config_secret(prefix + key)} - {path[0] for path in secure}
    for path, value in stackfile.descendants(values, ()):
        if path in secure or (path and path[0] in vague and isinstance(value, str)):
            refusal = hidden.refusal(EdgeConfig, path, file.place(path))
            if path in secure or not refusal:
                secrets[path] = value
                findings += filter(None, [refusal])
    return dataclasses.replace(file, values=values, findings=tuple(findings)), secrets


def _with_nulls(received: Any, written: Any) -> Any:
    """Restore the file's nulls, which Pulumi hands over as empty strings."""
    if isinstance(received, dict) and isinstance(written, dict):
        return {key: _with_nulls(value, written.get(key, value)) for key, value in received.items()}
    if isinstance(received, list) and isinstance(written, list) and len(received) == len(written):
        return list(map(_with_nulls, received, written))
    return None if received == "" and written is None else received
