"""Runs steps in the Pulumi program, which outlives them. A process each would spend most of its time on imports.

A client sends one line of JSON, `[KIND, STEP]`, where a gate is given by its digest.
It gets lines with `stdout` and `stderr`, and in the last one `exit`.
"""

import contextlib
import dataclasses
import json
import shlex
import shutil
import signal
import socket
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bordure import upstream
from bordure.findings import FindingsError, faults
from bordure.plan import metadata, steps
from bordure.plan.model import Release
from bordure.upstream.files import write_whole

from . import _run
from ._masking import Mask
from ._secrecy import Mark

if TYPE_CHECKING:
    from bordure.cluster.api import ApiClient

_FOLDER = ".bordure"
"""Through this git-ignored folder, resources name a machine's files by the same path on every machine."""
_CLIENT = Path(__file__).with_name("_step_client.py")
_closers: list[Callable[[], object]] = []
_running: dict[threading.Thread, threading.Event] = {}
_CLEAN_UP_SECONDS = 45


@dataclasses.dataclass
class Steps:
    """How the steps of one cluster are run. None of it is in the state, so a longer timeout reruns no gate."""

    name: str
    """The names of its files start with this."""
    options: steps.StepOptions
    clients: _run.Clients
    masked: Mask
    folder: Path
    kubeconfig: str | None = dataclasses.field(default=None, repr=False)
    held: dict[str, Sequence[steps.Step]] = dataclasses.field(default_factory=dict, repr=False)
    """The steps that each digest stands for. Pulumi rewrites its whole state at every step, so that holds no more."""
    secret: set[str] = dataclasses.field(default_factory=set, repr=False)
    """The standard input of each Command that holds a secret."""

    @property
    def launcher(self) -> str:
        """The script through which a Command has this program run a step."""
        return f"{_FOLDER}/steps/{self.name}"

    @property
    def removal_launcher(self) -> str:
        return f"{self.launcher}.removal"

    def flags(self, left_out: set[str] | None = None) -> list[str]:
        """Return the options as `bordure step` takes them."""
        given = self.options.model_dump(by_alias=False, exclude_none=True, exclude=left_out)
        return [f"--{name.replace('_', '-')}={value}" for name, value in given.items()]

    def client(self) -> "ApiClient":
        return self.clients(self.options.context, self.kubeconfig)

    def hold(self, digest: str, held: Sequence[steps.Step], mark: Mark) -> Any:
        """Keep these steps in the program, and return the digest by which their Command asks for them."""
        self.held[digest] = held
        return self._marked(digest, mark)

    def stdin(self, step: steps.Step, mark: Mark) -> Any:
        """Return the standard input of the Command that runs this step."""
        text = step.as_text()
        if steps.kind_of(step) in steps.HELD:
            return self.hold(metadata.digest(text), [step], mark)
        return self._marked(text, mark)

    def _marked(self, text: str, mark: Mark) -> Any:
        if mark.is_secret:
            self.secret.add(text)
        return mark(text)

    def start(self) -> None:
        """Listen on a socket, in a folder that only this user can enter. It is there as long as the run is."""
        if not _run.current().is_live:  # A preview runs no step, and must not take the script from a running `up`.
            return
        folder = tempfile.mkdtemp(prefix="bordure-")
        address = str(Path(folder, "steps"))
        listener = socket.create_server(address, family=socket.AF_UNIX, backlog=socket.SOMAXCONN)
        _closers.append(weakref.finalize(_run.current(), _close, listener, folder))
        threading.Thread(target=_accept, args=(listener, self), daemon=True).start()
        command = shlex.join([sys.executable, "-I", "-S", str(_CLIENT), address])
        self._write(self.launcher, f'#!/bin/sh\nexec {command} "$@"\n'.encode())

    def removal_script(self, *kind: str) -> str:
        """Return the script that runs a step of a removal, unless the whole edge goes or this is a fresh checkout."""
        return f"[ ! -f {shlex.quote(self.removal_launcher)} ] || {shlex.join(['sh', self.removal_launcher, *kind])}"

    def write_removal_launcher(self) -> None:
        """Pulumi deletes after the program has ended, so the steps of a removal run in processes of their own."""
        if _run.current().is_live:
            python = shlex.quote(sys.executable)
            command = f'{python} -m bordure step "${{1:-ProveRemoval}}" - {shlex.join(self.flags())}'
            script = f"#!/bin/sh\n[ ! -x {python} ] || exec {command}\n"
            self._write(self.removal_launcher, script.encode())

    def chart(self, release: Release) -> str:
        path = f"./{_FOLDER}/charts/{release.chart}-{release.version}.tgz"
        if not _run.current().is_mocked:
            self._write(path, upstream.chart(release.chart, release.version).read_bytes())
        return path

    def _write(self, path: str, content: bytes) -> None:
        """Write the whole file or nothing, since another stack may be running in this folder."""
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / _FOLDER / ".gitignore").write_text("*\n")
        write_whole(self.folder / path, content)


def end_quietly(number: int, frame: object) -> None:
    """Pulumi interrupts the program after a failed step. Python's traceback would bury that step's findings."""
    _cancel(list(_running), _CLEAN_UP_SECONDS)
    for close in _closers:
        close()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)


def _cancel(threads: list[threading.Thread], patience: float | None) -> None:
    """A gate must still put back what it has switched, and delete its helper routes."""
    for event in filter(None, map(_running.get, threads)):
        event.set()
    for thread in threads:
        thread.join(patience)


def _close(listener: socket.socket, folder: str) -> None:
    with listener, contextlib.suppress(OSError):
        shutil.rmtree(folder, ignore_errors=True)
        listener.shutdown(socket.SHUT_RDWR)


def _accept(listener: socket.socket, served: Steps) -> None:
    with contextlib.suppress(OSError):
        while True:
            threading.Thread(target=_attend, args=(listener.accept()[0], served), daemon=False).start()


def _attend(client: socket.socket, served: Steps) -> None:
    """Keep a failing program alive while the client waits. When the client stops writing, its step is cancelled."""
    gates: list[threading.Thread] = []
    with client, client.makefile("rb") as lines, contextlib.suppress(OSError), contextlib.ExitStack() as at_the_end:
        at_the_end.callback(_cancel, gates, None)
        for kind, given in map(json.loads, lines):
            thread = threading.Thread(target=_Answer(client, served, kind, given).give, daemon=True)
            if kind in steps.GATES:
                _running[thread] = threading.Event()
                gates.append(thread)
            thread.start()


class _Answer:
    """Runs what one Command asks for. A team's change is several steps, which run side by side."""

    def __init__(self, client: socket.socket, served: Steps, kind: str, given: str) -> None:
        self._client, self._served, self._kind, self._given = client, served, kind, given
        self._sending = threading.Lock()
        self._has_waited = False
        self._exit_codes: list[int] = []

    def give(self) -> None:
        cancelled = _running.get(threading.current_thread())
        work: Sequence[steps.Step | None] = self._served.held.get(self._given, [None])
        threads = [threading.Thread(target=self._run, args=(step, cancelled), daemon=True) for step in work]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        code = max(self._exit_codes, default=0)
        if (self._has_waited or self._kind in steps.PROOFS) and not code:  # Pulumi keeps the last line in view.
            self._say("passed")
        self._send(exit=code)
        _running.pop(threading.current_thread(), None)

    def _run(self, held: steps.Step | None, cancelled: threading.Event | None) -> None:
        try:
            with faults.as_finding():  # Without an answer, `up` would wait for ever.
                from bordure.cluster import waiting
                from bordure.deploy import runner

                waiting.progress.set(self._say)
                waiting.cancelled.set(cancelled)
                step = held or steps.KINDS[self._kind].model_validate_json(self._given)
                self._send(stdout=runner.run(self._served.client(), self._served.options, step) or "")
        except FindingsError as failure:
            self._exit_codes.append(failure.exit_code)
            # Pulumi shows stderr as it comes, and both streams again with the failure.
            again = self._way_to_repeat(held.as_text() if held else self._given)
            self._send(stdout=self._served.masked(f"{failure}\n{again}"))

    def _say(self, line: str) -> None:
        self._has_waited |= line.startswith("waiting: ")
        self._send(stderr=self._served.masked(f"{line}\n"))

    def _send(self, **message: str | int) -> None:
        with self._sending, contextlib.suppress(OSError):
            self._client.sendall(json.dumps(message).encode() + b"\n")

    def _way_to_repeat(self, step: str) -> str:
        if self._kind not in steps.REPEATABLE:
            return ""
        if self._given in self._served.secret:
            return "This gate holds a secret, so it was not saved. To run it again: pulumi up\n"
        name = f"{self._served.name}.{self._kind}.{metadata.digest(step)[:6]}.json"
        file = self._served.folder / _FOLDER / "gates" / name
        try:
            file.parent.mkdir(exist_ok=True)
            write_whole(file, step.encode())
        except OSError:
            return ""
        where = ", with KUBECONFIG naming this cluster's file" if self._served.kubeconfig else ""
        command = shlex.join(["bordure", "step", self._kind, str(file), *self._served.flags({"timeout"})])
        return f"To run this gate again{where}: {command}\n"
