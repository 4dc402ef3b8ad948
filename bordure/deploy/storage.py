"""Reads a stack's locks from each kind of Pulumi backend without a write. The CLI has no command for that."""

import contextlib
import dataclasses
import enum
import json
import os
import shutil
import socket
import tempfile
import urllib.parse
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from .state import PulumiFailed, State, StateBackend

T = TypeVar("T")

_STATE_SUFFIXES = (".json", ".json.gz", ".json.zst")


class Run(enum.Enum):
    """What is known of the run that took a lock."""

    ALIVE = enum.auto()
    ENDED = enum.auto()
    UNKNOWN = enum.auto()


@dataclasses.dataclass(frozen=True)
class Lock:
    holder: str
    run: Run
    remove: Callable[[], None]


class Storage:
    """A backend such as a bucket or a database, whose locks Pulumi names only when it refuses a write."""

    def __init__(self, backend: StateBackend) -> None:
        self.backend = backend

    def locks(self) -> list[Lock] | None:
        """Return the stack's locks, or None if the backend does not show them."""
        return None

    def presumed_lock(self) -> Lock:
        """Return the lock to assume if none can be seen. A `pulumi` running in the project's folder may hold it."""
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if (process / "comm").read_text() == "pulumi\n" and (process / "cwd").samefile(self.backend.folder):
                    return Lock(f"the process {process.name} in this project's folder", Run.ALIVE, self.cancel)
        return Lock("any run, since this backend does not show its locks", Run.UNKNOWN, self.cancel)

    def cancel(self) -> None:
        """Remove every lock, whoever holds it."""
        self.backend.run("cancel", "--yes")

    def read(self) -> State:
        return self.backend.read()

    def torn_files(self) -> list[Path]:
        """Return the side files that keep Pulumi from loading an intact state."""
        return []


class Cloud(Storage):
    """The Pulumi Cloud backend, which tells that an update is in progress, but not whether its process lives."""

    def __init__(self, backend: StateBackend, full_name: str) -> None:
        super().__init__(backend)
        self._full_name = full_name

    def locks(self) -> list[Lock] | None:
        owner, project, _ = self._full_name.split("/")
        filters = (f"--organization={owner}", f"--project={project}")
        stacks = json.loads(self.backend.call("stack", "ls", "--json", "--fully-qualify-stack-names", *filters))
        stack = next((entry for entry in stacks if entry["name"] == self._full_name), None)
        if stack is None:
            return None
        return [Lock("an update in Pulumi Cloud", Run.UNKNOWN, self.cancel)] if stack.get("updateInProgress") else []


class Files(Storage):
    """The file backend, which empties and then fills a side file `.attrs` at each write.

    A kill in between leaves a stack that no command can load. The state is whole, and loads without that file.
    """

    def __init__(self, backend: StateBackend, root: Path) -> None:
        super().__init__(backend)
        self._root = root / ".pulumi"
        # The old layout has bare names; the present one has `organization/PROJECT/STACK`.
        full_name = self._ask(StateBackend.full_name)
        self._lock_folder = self._root / "locks" / full_name
        stem = self._root / "stacks" / "/".join(full_name.split("/")[-2:])
        self._state_files = [Path(f"{stem}{suffix}") for suffix in _STATE_SUFFIXES]

    def locks(self) -> list[Lock] | None:
        if not any(file.exists() for file in self._state_files):
            return None  # Pulumi looks elsewhere, so an empty folder here proves nothing.
        try:
            files = sorted(self._lock_folder.iterdir())
        except FileNotFoundError:
            return []
        return [_read_lock(file) for file in files if file.suffix != ".attrs" and not file.is_dir()]

    def read(self) -> State:
        return self._ask(StateBackend.read)

    def torn_files(self) -> list[Path]:
        side_files = map(_side_file, self._state_files)
        return [file for file in side_files if file.exists() and file.stat().st_size == 0]

    def _ask(self, question: Callable[[StateBackend], T]) -> T:
        try:
            return question(self.backend)
        except PulumiFailed as failure:
            if not failure.is_torn:
                raise
        with self._without_side_files() as twin:
            return question(twin)

    @contextlib.contextmanager
    def _without_side_files(self) -> Iterator[StateBackend]:
        """Yield a temporary backend with a copy of the state and no side files. The real one stays as it is."""
        names = {self.backend.bare_name + suffix for suffix in _STATE_SUFFIXES}
        states = (file for file in self._root.glob("stacks/**/*") if file.name in names)
        with tempfile.TemporaryDirectory() as scratch:
            for file in [*self._root.glob("meta.yaml"), *states]:
                twin = Path(scratch, ".pulumi", file.relative_to(self._root))
                twin.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(file, twin)  # Of a plain and a compressed state, Pulumi takes the newer.
            environment = {**self.backend.environment, "PULUMI_BACKEND_URL": f"file://{scratch}"}
            yield dataclasses.replace(self.backend, environment=environment)


def of(backend: StateBackend) -> Storage:
    url = json.loads(backend.call("whoami", "--json"))["url"]
    scheme, _, rest = url.partition("://")
    path, _, query = rest.partition("?")
    if scheme == "file" and "prefix" not in urllib.parse.parse_qs(query):
        return Files(backend, backend.folder / Path(path).expanduser())
    full_name = backend.full_name()  # This also fails for a stack that does not exist.
    # Pulumi gives the address of the console, and none for a self-hosted service whose console it cannot guess.
    return Cloud(backend, full_name) if scheme in ("https", "http", "") else Storage(backend)


def _side_file(file: Path) -> Path:
    return file.with_name(f"{file.name}.attrs")


def _read_lock(file: Path) -> Lock:
    def remove() -> None:
        """Remove only this lock. `pulumi cancel` would also remove that of a run that has started since."""
        file.unlink(missing_ok=True)
        _side_file(file).unlink(missing_ok=True)

    try:
        content = json.loads(file.read_bytes())
        pid, host = int(content["pid"]), content["hostname"]
        holder = f"the process {pid} of {content['username']}@{host}, since {content['timestamp']}"
    except (OSError, ValueError, KeyError, TypeError):
        return Lock(f"whoever wrote the unreadable file {file}", Run.UNKNOWN, remove)
    return Lock(holder, _run_of(pid) if host == socket.gethostname() and pid > 0 else Run.UNKNOWN, remove)


def _run_of(pid: int) -> Run:
    try:
        os.kill(pid, 0)
    except (ProcessLookupError, OverflowError):
        return Run.ENDED
    except PermissionError:
        pass
    try:
        name, _, fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")
    except OSError:
        return Run.ALIVE
    if fields.split()[0] == b"Z":
        return Run.ENDED
    # Another program may have got the number since, or Pulumi may run under another name.
    return Run.ALIVE if b"pulumi" in name else Run.UNKNOWN
