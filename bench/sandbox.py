"""A bench's namespaces, and the long-running processes in them."""

import contextlib
import os
import shlex
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from . import cgroups
from .errors import BenchError

CHECKOUT = Path(__file__).parents[1]
_HOLDER = "namespace"
_START_SECONDS = 180

Argument = str | Path


@dataclass(frozen=True)
class _Process:
    pid: int
    session: int
    started: str
    """Tells it from a later process that has the same pid."""
    network: str


def _process(pid: int) -> _Process | None:
    """None if it has ended or is another user's."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        return _Process(pid, int(fields[3]), fields[19], _namespace(pid, "net"))
    except OSError:
        return None


def _processes_in(network: str) -> list[_Process]:
    processes = (_process(int(entry.name)) for entry in Path("/proc").iterdir() if entry.name.isdigit())
    return [process for process in processes if process and process.network == network]


def _namespace(pid: int, kind: str) -> str:
    return str(Path(f"/proc/{pid}/ns/{kind}").readlink())


def _has_threads(pid: int) -> bool:
    """A killed process holds its ports until the last of its threads is gone."""
    with contextlib.suppress(OSError):
        return len(list(Path(f"/proc/{pid}/task").iterdir())) > 1 or _process(pid) is not None
    return False


@dataclass(frozen=True)
class Sandbox:
    """Holds no state but files, so any process can take over a bench that another started."""

    folder: Path
    logs: Path

    def create(self, path: str) -> None:
        """Make the namespaces. `path` is where to look for `unshare`."""
        self.folder.mkdir(parents=True, exist_ok=True)
        ready = self.folder / "ready"
        ready.unlink(missing_ok=True)
        user = ["--user", "--map-root-user"] if os.geteuid() else []
        holder: list[Argument] = [sys.executable, "-m", "bench.holder", self.folder / "hosts", ready]
        self._spawn(_HOLDER, ["unshare", *user, "--net", "--mount", *holder], {**os.environ, "PATH": path})
        try:
            self.wait_for(_HOLDER, ready.exists)
        except BenchError as problem:
            fix = "The bench needs root or unprivileged user namespaces: see docs/reference/bench.md."
            raise BenchError(f"{problem}\n{fix}") from None

    def holds_caller(self) -> bool:
        holder = self._daemon(_HOLDER)
        return holder is not None and holder.network == _namespace(os.getpid(), "net")

    def exists(self) -> bool:
        return self.runs(_HOLDER)

    def runs(self, name: str) -> bool:
        return self._daemon(name) is not None

    def inside(self, argv: Sequence[Argument], cwd: Argument) -> list[str]:
        """A command line that becomes `argv` inside the bench, keeping its process id."""
        holder = self._daemon(_HOLDER)
        if holder is None:
            raise BenchError(f"no bench is up in {self.folder.parent}: run `make bench-up`")
        enter = ["nsenter", f"--target={holder.pid}", "--net", "--mount"]
        if _namespace(holder.pid, "user") != _namespace(os.getpid(), "user"):
            enter += ["--user", "--preserve-credentials"]
        # nsenter's own --wd would leave the folder in the old mount namespace, where getcwd fails.
        return [*enter, "env", f"--chdir={Path(cwd).absolute()}", *map(str, argv)]

    def in_cgroups(self, name: str) -> list[str]:
        """Make cgroups for a daemon that will leave the bench's network, and return the prefix that runs it in them.

        All that the daemon starts then ends with it.
        """
        made = cgroups.create(self.folder / f"{name}.cgroup")
        joining = (f"echo $$ > {shlex.quote(f'{cgroup}/cgroup.procs')}" for cgroup in made)
        return ["sh", "-ec", f'{"; ".join(joining)}; exec "$@"', name]

    def pid(self, name: str) -> int:
        daemon = self._daemon(name)
        if daemon is None:
            raise BenchError(f"{name} does not run: see {self.logs / name}.log")
        return daemon.pid

    def start(self, name: str, argv: Sequence[Argument], environment: Mapping[str, str]) -> None:
        """Start a daemon, which outlives the caller and logs to NAME.log."""
        self._spawn(name, self.inside(argv, CHECKOUT), environment)

    def wait_for(self, name: str, is_ready: Callable[[], bool], needs: Sequence[str] = ()) -> None:
        """Wait for a daemon. Fails at once if it, or a started one that it `needs`, has ended."""
        started = [other for other in needs if (self.folder / f"{other}.pid").exists()]
        deadline = time.monotonic() + _START_SECONDS
        while not is_ready():
            ended = [other for other in (name, *started) if not self.runs(other)]
            if ended or time.monotonic() > deadline:
                log = self.logs / f"{ended[0] if ended else name}.log"
                raise BenchError(f"{log.stem} did not start. The end of {log}:\n{log.read_text()[-2000:]}")
            time.sleep(0.1)

    def stop(self, name: str) -> None:
        """End a daemon and all that it started."""
        self._remove_cgroups(name)
        record = self.folder / f"{name}.pid"
        if record.exists():
            session = int(record.read_text().split()[0])
            self._kill(lambda process: process.session == session)
            record.unlink()

    def destroy(self) -> None:
        """End every process in the bench, whoever started it."""
        self._remove_cgroups("*")
        self._kill(lambda process: True)

    def _remove_cgroups(self, name: str) -> None:
        for record in self.folder.iterdir() if self.folder.exists() else ():
            if record.match(f"{name}.cgroup"):
                cgroups.remove(record)

    def _spawn(self, name: str, argv: Sequence[Argument], environment: Mapping[str, str]) -> None:
        self.logs.mkdir(parents=True, exist_ok=True)
        with (self.logs / f"{name}.log").open("w") as log:
            child = subprocess.Popen(
                argv,
                cwd=CHECKOUT,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        if process := _process(child.pid):
            (self.folder / f"{name}.pid").write_text(f"{process.pid} {process.started}")
        threading.Thread(target=child.wait, daemon=True).start()

    def _daemon(self, name: str) -> _Process | None:
        try:
            pid, started = (self.folder / f"{name}.pid").read_text().split()
        except FileNotFoundError:
            return None
        process = _process(int(pid))
        return process if process and process.started == started else None

    def _kill(self, is_chosen: Callable[[_Process], bool]) -> None:
        daemons = filter(None, map(self._daemon, [_HOLDER, *(record.stem for record in self.folder.glob("*.pid"))]))
        # A daemon that is only starting is still in the caller's network, which is not ours to clear.
        witness = next((one for one in daemons if one.network != _namespace(os.getpid(), "net")), None)
        if witness is None:
            return
        # While this is open the kernel cannot give the namespace's number to another one.
        with Path(f"/proc/{witness.pid}/ns/net").open("rb"):
            while chosen := [one.pid for one in _processes_in(witness.network) if is_chosen(one)]:
                for pid in chosen:
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)
                while any(map(_has_threads, chosen)):
                    time.sleep(0.02)
