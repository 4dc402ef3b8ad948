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
import tempfile
import threading
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from bordure.findings import FindingsError, faults
from bordure.plan import metadata, steps
from bordure.upstream.files import write_whole

from .secrecy import Secrecy

if TYPE_CHECKING:
    from bordure.cluster.api import ApiClient

_closers: list[Callable[[], object]] = []
_running: dict[threading.Thread, threading.Event] = {}
_connecting = threading.Lock()
_CLEAN_UP_SECONDS = 45


@dataclasses.dataclass
class Connection:
    """How steps reach one cluster. None of it is in the state, so a longer timeout reruns no gate."""

    options: steps.StepOptions
    secrecy: Secrecy
    files: str | None = None
    """KUBECONFIG, where the engine has another than this process."""
    clients: "dict[object, ApiClient]" = dataclasses.field(default_factory=dict, repr=False)
    """Shared by the whole run, so that an exec plugin is asked once."""
    kubeconfig: str | None = dataclasses.field(default=None, repr=False)
    gates: dict[str, steps.Step] = dataclasses.field(default_factory=dict, repr=False)
    """By digest. Pulumi rewrites its whole state at every step, so the state holds no more of a gate than that."""
    started: set[str] = dataclasses.field(default_factory=set)
    """The digests of those that Pulumi has run."""
    tried: dict[object, object] = dataclasses.field(default_factory=dict, repr=False)
    """See ProveApp."""

    def flags(self, left_out: set[str] | None = None) -> list[str]:
        """The options, as `bordure step` takes them."""
        given = self.options.model_dump(by_alias=False, exclude_none=True, exclude=left_out)
        return [f"--{name.replace('_', '-')}={value}" for name, value in given.items()]

    def client(self) -> "ApiClient":
        from bordure.cluster.api import ApiClient  # A preview needs no Kubernetes client.

        key = self.options.context, self.kubeconfig, self.files
        with _connecting:
            return self.clients.get(key) or self.clients.setdefault(key, ApiClient(*key))


def start(connection: Connection, failed_gates: Path, run: object) -> str:
    """Gives the path of a socket, in a folder that only this user can enter. It is there as long as `run` is."""
    folder = tempfile.mkdtemp(prefix="bordure-")
    address = str(Path(folder, "steps"))
    listener = socket.create_server(address, family=socket.AF_UNIX, backlog=socket.SOMAXCONN)
    _closers.append(weakref.finalize(run, _close, listener, folder))
    threading.Thread(target=_accept, args=(listener, connection, failed_gates), daemon=True).start()
    return address


def end_quietly(number: int, frame: object) -> None:
    """Pulumi interrupts the program after a failed step. Python's traceback would bury that step's findings."""
    _cancel(list(_running))
    for close in _closers:
        close()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)


def _cancel(threads: list[threading.Thread]) -> None:
    """A gate must still put back what it has switched, and delete its helper routes."""
    for event in filter(None, map(_running.get, threads)):
        event.set()
    for thread in threads:
        thread.join(_CLEAN_UP_SECONDS)


def _close(listener: socket.socket, folder: str) -> None:
    with listener, contextlib.suppress(OSError):
        shutil.rmtree(folder, ignore_errors=True)
        listener.shutdown(socket.SHUT_RDWR)


def _accept(listener: socket.socket, *context: object) -> None:
    with contextlib.suppress(OSError):
        while True:
            threading.Thread(target=_attend, args=(listener.accept()[0], *context), daemon=False).start()


def _attend(client: socket.socket, connection: Connection, failed_gates: Path) -> None:
    """Keeps a failing program alive while the client waits, and no longer: Pulumi may have ended the client."""
    gates = []
    with client, client.makefile("rb") as lines, contextlib.suppress(OSError):
        for kind, step in map(json.loads, lines):
            thread = threading.Thread(target=_answer, args=(client, connection, failed_gates, kind, step), daemon=True)
            if kind in steps.GATES:
                _running[thread] = threading.Event()
                gates.append(thread)
            thread.start()
    _cancel(gates)


def _answer(client: socket.socket, connection: Connection, failed_gates: Path, kind: str, given: str) -> None:
    def send(**message: str | int) -> None:
        with contextlib.suppress(OSError):
            client.sendall(json.dumps(message).encode() + b"\n")

    def say(line: str) -> None:
        said.append(line)
        send(stderr=masked(f"{line}\n"))

    said: list[str] = []
    connection.started.add(given)
    gate, masked = connection.gates.get(given), connection.secrecy.masked
    try:
        with faults.as_finding():  # Without an answer, `up` would wait for ever.
            from bordure.cluster import waiting
            from bordure.deploy import runner

            waiting.progress.set(say)
            waiting.cancelled.set(_running.get(threading.current_thread()))
            step = gate or steps.KINDS[kind].model_validate_json(given)
            result = runner.run(connection.client(), connection.options, step)
            if any(line.startswith("waiting: ") for line in said):  # Pulumi leaves the last line beside `created`.
                say("passed")
            send(stdout=result or "", exit=0)
    except FindingsError as failure:
        # Pulumi shows stderr as it comes, and both streams again with the failure.
        again = _way_to_repeat(connection, failed_gates, kind, given)
        send(stdout=masked(f"{failure}\n{again}"), exit=failure.exit_code)
    finally:
        _running.pop(threading.current_thread(), None)


def _way_to_repeat(connection: Connection, failed_gates: Path, kind: str, given: str) -> str:
    """`failed_gates` is the start of the names of the files that hold them."""
    if kind not in steps.REPEATABLE:
        return ""
    if given in connection.secrecy.steps:
        return "This gate holds a secret, so it was not saved. To run it again: pulumi up\n"
    step = connection.gates[given].as_text() if given in connection.gates else given
    file = Path(f"{failed_gates}.{kind}.{metadata.digest(step)[:6]}.json")
    try:
        file.parent.mkdir(exist_ok=True)
        write_whole(file, step.encode())
    except OSError:
        return ""
    where = ", with KUBECONFIG naming this cluster's file" if connection.kubeconfig else ""
    command = shlex.join(["bordure", "step", kind, str(file), *connection.flags({"timeout"})])
    return f"To run this gate again{where}: {command}\n"
