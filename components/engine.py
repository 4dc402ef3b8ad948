"""What a program must learn from the Pulumi engine that runs it: its folder, its environment and its last state."""

import concurrent.futures
import functools
import json
import shlex
import sys
import threading
import traceback
import weakref
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import pulumi
from pulumi.runtime import mocks, settings
from pulumi.runtime.proto import language_pb2
from pulumi_command import local

from bordure.deploy import state
from bordure.findings import Code, Finding, error, warning
from bordure.plan import metadata
from bordure.plan.steps import StepOptions
from bordure.probe import curl

from .secrecy import Secrecy
from .step_server import Connection

if TYPE_CHECKING:
    from bordure.cluster.api import ApiClient

_PREVIEW_PATIENCE_SECONDS = 15
_OLDEST_PULUMI = "3.277.0"
"""This version was seen to keep the old backend after a failed gate, with --continue-on-error. 3.125 deletes it."""
_WHEREABOUTS = "import json, os; print(json.dumps([os.getcwd(), dict(os.environ)]))"


class Engine:
    """One run. A host of the Automation API makes many in one process."""

    def __init__(self) -> None:
        if sys.platform == "win32":
            message = "bordure's steps need a POSIX shell and Unix sockets, which Windows lacks"
            raise pulumi.RunError(str(error(Code.SYSTEM_UNSUPPORTED, message, "Run Pulumi on Linux, macOS or WSL.")))
        self.is_mocked = isinstance(settings.get_monitor(), mocks.MockMonitor)
        """In a unit test there is neither a state nor a cluster."""
        if not self.is_mocked:
            _require_current_pulumi()
        self.owns_process = False
        """Whether the program is bordure's own `__main__.py`, and so may change what the whole process shares."""
        self.secrecy = Secrecy()
        self.lacks_state = False
        """Whether this is a preview that could not read the state."""
        self._has_warned = False
        self._clients: dict[object, ApiClient] = {}
        self._states: dict[str, state.State] = {}
        self.folder = Path()
        """Where Commands run."""
        self.project_folder = Path(_project_folder())
        """Where Pulumi.yaml is. With `main`, and for an inline program, that is another folder."""
        self.environment: Mapping[str, str] = {}
        """The engine's, where it is not this process's."""
        if threading.current_thread() is not threading.main_thread() and not self.is_mocked:
            # An inline program runs in a thread of its host, whose folder and variables are not the engine's.
            asked = local.run(command=shlex.join([sys.executable, "-c", _WHEREABOUTS]), logging=local.Logging.NONE)
            folder, self.environment = json.loads(asked.stdout)
            self.folder = Path(folder)

    def connection(self, options: StepOptions) -> Connection:
        return Connection(options, self.secrecy, self.environment.get("KUBECONFIG"), self._clients)

    @functools.cached_property
    def reading_state(self) -> "concurrent.futures.Future[state.State]":
        """Read once, in the background, before this run has written to it."""
        owner, name = pulumi.get_organization(), pulumi.get_stack()
        # A backend of files calls its one organization so, and in its old layout takes only a bare name.
        stack = name if owner == "organization" else f"{owner}/{pulumi.get_project()}/{name}"
        backend = state.StateBackend(stack, self.project_folder, self.environment)
        patience = _PREVIEW_PATIENCE_SECONDS if pulumi.runtime.is_dry_run() else None
        read = functools.partial(state.State, {}) if self.is_mocked else functools.partial(backend.read, patience)
        return concurrent.futures.ThreadPoolExecutor(1).submit(read)

    def machine_problems(self, options: StepOptions) -> Iterator[Finding]:
        """Once in a run."""
        if self._has_warned:
            return
        self._has_warned = True
        if not (pulumi.runtime.is_dry_run() or self.is_mocked or options.from_pod):
            yield from curl.problems()

    @functools.cached_property
    def owner(self) -> str:
        """Tells this stack from every other that may use the same namespaces."""
        return metadata.digest([pulumi.get_organization(), pulumi.get_project(), pulumi.get_stack()])

    def last_state(self, cluster: str = state.DEFAULT_CLUSTER) -> state.State:
        """Where it cannot be read, `up` stops. A preview warns, and goes on with an empty one."""
        try:
            return self._states.get(cluster) or self._states.setdefault(
                cluster, state.State(self.reading_state.result().document, cluster)
            )
        except state.PulumiFailed as failure:
            if not pulumi.runtime.is_dry_run():
                raise
            if not self.lacks_state:
                self.lacks_state = True
                pulumi.log.warn(self.secrecy.masked(str(_not_read(failure))))
            return state.State({}, cluster)


def _require_current_pulumi() -> None:
    try:
        pulumi.require_pulumi_version(f">={_OLDEST_PULUMI}")
    except Exception:  # The SDK raises no narrower class, also where the engine is too old for the question.
        message = f"bordure needs Pulumi {_OLDEST_PULUMI}, since an older one may delete a backend that still serves"
        raise pulumi.RunError(str(error(Code.PULUMI_OUTDATED, message, "Upgrade the Pulumi CLI."))) from None


def _not_read(failure: state.PulumiFailed) -> Finding:
    message = (
        "this preview could not read the stack's state, so it cannot say what happens to traffic, and may show "
        f"other steps than `up` will take: {failure.first_problem}"
    )
    return warning(Code.STATE_NOT_READ, message, "Make that command work in the project's folder, and preview again.")


def _project_folder() -> str:
    """The engine tells an inline program too, but the SDK keeps that request to itself."""
    requests = (frame.f_locals.get("request") for frame, _ in traceback.walk_stack(None))
    told = (each.info.root_directory for each in requests if isinstance(each, language_pb2.RunRequest))
    return pulumi.get_root_directory() or next(told, "")


_engines: "weakref.WeakKeyDictionary[object, Engine]" = weakref.WeakKeyDictionary()


def current() -> Engine:
    run = settings.get_root_resource() or Engine
    return _engines.get(run) or _engines.setdefault(run, Engine())
