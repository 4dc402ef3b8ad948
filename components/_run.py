"""What a program learns from the Pulumi engine that runs it: its folder, its environment and its last state."""

import asyncio
import concurrent.futures
import functools
import json
import shlex
import sys
import threading
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pulumi
from pulumi_command import local

from bordure.deploy import state
from bordure.findings import Code, Finding, error, warning
from bordure.plan import metadata

from ._masking import Mask
from ._planned import eventually
from ._secrecy import Secrecy

if TYPE_CHECKING:
    from bordure.cluster.api import ApiClient

_PREVIEW_PATIENCE_SECONDS = 15
_OLDEST_PULUMI = "3.277.0"
"""This version was seen to keep the old backend after a failed gate, with --continue-on-error. 3.125 deletes it."""
_WHEREABOUTS = """\
import json, os, psutil
engine = next(process for process in psutil.Process().parents() if process.name() == "pulumi")
print(json.dumps({"folder": os.getcwd(), "project": engine.cwd(), "environment": dict(os.environ)}))"""


class Clients:
    """The whole run shares one client for each cluster, so that an exec plugin is asked once."""

    def __init__(self, kubeconfig_files: str | None) -> None:
        self._files = kubeconfig_files
        self._made: dict[object, ApiClient] = {}
        self._lock = threading.Lock()

    def __call__(self, context: str | None, kubeconfig: str | None = None) -> "ApiClient":
        from bordure.cluster.api import ApiClient  # A preview needs no Kubernetes client.

        with self._lock:
            if (context, kubeconfig) not in self._made:
                self._made[context, kubeconfig] = ApiClient(context, kubeconfig, self._files)
            return self._made[context, kubeconfig]


class ProgramRun:
    """One run of a program. A host of the Automation API makes many in one process."""

    def __init__(self) -> None:
        if sys.platform == "win32":
            message = "bordure's steps need a POSIX shell and Unix sockets, which Windows lacks"
            raise pulumi.RunError(str(error(Code.SYSTEM_UNSUPPORTED, message, "Run Pulumi on Linux, macOS or WSL.")))
        told = _ask_engine()
        self.is_mocked = told is None
        """Under Pulumi's mocks there is neither a state nor a cluster, and nothing is downloaded."""
        self.is_live = not (self.is_mocked or pulumi.runtime.is_dry_run())
        """Only a live run asks the cluster."""
        told = told or {}
        self.folder = Path(told.get("folder", ""))
        """Commands run in this folder."""
        self.environment: dict[str, str] = told.get("environment", {})
        """The engine's variables, if they are not those of this process."""
        self.client = Clients(self.environment.get("KUBECONFIG"))
        self.owns_process = False
        """Only bordure's own `__main__.py` may change what the whole process shares."""
        self.masked = Mask()
        self.stack_secrecy = Secrecy()
        """Knows the secrets of the stack's config."""
        self.lacks_state = False
        self.warned: set[Finding] = set()
        self._states: dict[str, state.State] = {}
        if not self.is_mocked:
            _require_current_pulumi()
        # It is read now, in the background, since it must be the state from before this run's first write.
        read = state_reader(self, Path(told.get("project") or pulumi.get_root_directory() or ""))
        self._reading = concurrent.futures.ThreadPoolExecutor(1).submit(read)

    @functools.cached_property
    def owner(self) -> str:
        """This label value tells the stack from every other that may use the same namespaces."""
        return metadata.digest([pulumi.get_organization(), pulumi.get_project(), pulumi.get_stack()])

    def last_state(self, cluster: str = state.DEFAULT_CLUSTER) -> state.State:
        """If the state cannot be read, `up` stops. A preview warns, and goes on with an empty one."""
        if cluster not in self._states:
            try:
                self._states[cluster] = state.State(self._reading.result().document, cluster)
            except state.PulumiFailed as failure:
                if self.is_live:
                    raise
                self._warn_of_unread_state(failure)
                self._states[cluster] = state.State({}, cluster)
        return self._states[cluster]

    def _warn_of_unread_state(self, failure: state.PulumiFailed) -> None:
        message = (
            "this preview could not read the stack's state, so it cannot say what happens to traffic, and may show "
            f"other steps than `up` will take: {failure.first_problem}"
        )
        fix = "Make that command work in the project's folder, and preview again."
        if not self.lacks_state:
            pulumi.log.warn(self.masked(str(warning(Code.STATE_NOT_READ, message, fix))))
        self.lacks_state = True


def state_reader(run: ProgramRun, project_folder: Path) -> functools.partial[state.State]:
    if run.is_mocked:
        return functools.partial(state.State, {})
    owner, name = pulumi.get_organization(), pulumi.get_stack()
    # A backend of files calls its one organization so, and in its old layout takes only a bare name.
    stack = name if owner == "organization" else f"{owner}/{pulumi.get_project()}/{name}"
    backend = state.StateBackend(stack, project_folder, run.environment)
    return functools.partial(backend.read, None if run.is_live else _PREVIEW_PATIENCE_SECONDS)


def _ask_engine() -> dict[str, Any] | None:
    """Return where the engine runs, if that is not where this process does. Mocks give no answer."""
    # An inline program runs in a thread of its host, whose folder and variables are not the engine's.
    is_inline = threading.current_thread() is not threading.main_thread()
    command = shlex.join([sys.executable, "-c", _WHEREABOUTS]) if is_inline else "echo {}"
    answer = local.run(command=command, logging=local.Logging.NONE).stdout
    return json.loads(answer) if answer and answer.startswith("{") else None


def _require_current_pulumi() -> None:
    try:
        pulumi.require_pulumi_version(f">={_OLDEST_PULUMI}")
    except Exception:  # The SDK raises no narrower class, also where the engine is too old for the question.
        message = f"bordure needs Pulumi {_OLDEST_PULUMI}, since an older one may delete a backend that still serves"
        raise pulumi.RunError(str(error(Code.PULUMI_OUTDATED, message, "Upgrade the Pulumi CLI."))) from None


def wait_for(output: Any = None) -> None:
    """Hold the program until an Output has its value. An invoke is the one public call that does so."""
    local.run(command=":", stdin=output, logging=local.Logging.NONE)


def export(early: Mapping[str, Any], late: Mapping[str, Any]) -> None:
    """Export these outputs, and hand the engine the early ones as soon as they are known.

    The SDK sends outputs only when all are known, so one failed gate would keep back every one. The engine keeps the
    last set that it gets, and after a failure adds it to the old ones. So the SDK's set must come second.
    """

    async def send() -> Any:
        before, stack = asyncio.all_tasks(), pulumi.runtime.get_root_resource()
        assert isinstance(stack, pulumi.ComponentResource)
        type(stack).register_outputs(stack, early)  # The stack's own method also marks the end of the program.
        await asyncio.gather(*asyncio.all_tasks() - before)  # The SDK does not return the task that it starts.

    sent = eventually(send()) if current().is_live else None
    for name, value in {**early, **late}.items():
        pulumi.export(name, value if sent is None else sent.apply(functools.partial(lambda kept, _: kept, value)))


_runs: "weakref.WeakKeyDictionary[object, ProgramRun]" = weakref.WeakKeyDictionary()


def current() -> ProgramRun:
    stack = pulumi.runtime.get_root_resource() or ProgramRun
    return _runs.get(stack) or _runs.setdefault(stack, ProgramRun())
