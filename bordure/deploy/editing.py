"""Changes a stack's state safely: unlock it, read it, save a copy, check that nothing changed, and write it."""

import dataclasses
import datetime
import functools
import json
import os
import shlex
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from ..findings import CannotTell, Code, Finding, FindingsError, error, using_file, warning
from ..upstream.files import write_whole
from . import storage
from .state import PulumiFailed, State, StateBackend
from .storage import Run, Storage

_COPIES = Path(".bordure/state-copies")
_UNLOCK = "Make sure that its run has ended, and then add --unlock."
_AGAIN = "Let the other run end, then run this again if it is still needed."


@dataclasses.dataclass(frozen=True)
class Operation:
    """One line of the report, for a dry run and for a real one."""

    verb: str
    past: str
    what: str


@dataclasses.dataclass(frozen=True)
class Repair:
    """The changes that a command has decided on, before anything is written."""

    state: State | None
    """The state to write, or None to leave the state as it is."""
    edits: Sequence[Operation]
    """The report's lines on how the new state differs from the old."""
    afterwards: Sequence[tuple[Operation, Callable[[], None]]] = ()
    findings: Sequence[Finding] = ()
    """What the user must still do once the state is written."""


@dataclasses.dataclass(frozen=True)
class Copy:
    file: Path
    restore: str
    """The shell command that imports this copy as the stack's state."""


@dataclasses.dataclass
class Editor:
    """Applies a repair, and records each operation so that the user learns of it even if a later one fails."""

    backend: StateBackend
    dry_run: bool
    unlock: bool
    """True if the user vouches that a run which this machine cannot see has ended."""
    operations: list[Operation] = dataclasses.field(default_factory=list)
    findings: list[Finding] = dataclasses.field(default_factory=list)
    copy: Copy | None = None

    def edit(self, decide: Callable[[State], Repair]) -> None:
        try:
            self._edit(storage.of(self.backend), decide)
        except OSError as problem:
            message = f"cannot use the backend's files: {problem}"
            raise CannotTell(error(Code.PULUMI_FAILED, message, "Check their permissions and the disk.")) from problem

    def _edit(self, store: Storage, decide: Callable[[State], Repair]) -> None:
        may_be_locked = self._unlock(store)
        state, torn = store.read(), store.torn_files()
        repair = decide(state)
        if (torn or repair.state or repair.afterwards) and not self.dry_run:
            self.copy = _save(self.backend, state)
            _check_undisturbed(store, state)
        for file in torn:
            what = "the empty .attrs file that kept Pulumi from loading the state"
            self._do(file.unlink, Operation("remove", "removed", what))
        # The state comes first: Pulumi may refuse it, and what the cluster needs can be found again.
        # It refuses a locked stack too, which is the only way to learn of a lock that cannot be seen.
        if repair.state or (may_be_locked and repair.afterwards):
            self._do(functools.partial(_write, self.backend, repair.state or state), *repair.edits)
        elif may_be_locked:
            message = "this backend does not show its locks, so none was removed"
            self.findings.append(warning(Code.RUN_KILLED, message, f"If Pulumi says that it is locked: {_UNLOCK}"))
        self.findings += repair.findings
        for operation, action in repair.afterwards:
            self._do(action, operation)

    def _unlock(self, store: Storage) -> bool:
        """Remove the locks of ended runs. Return True if the backend hides its locks, and one may be left."""
        seen = store.locks()
        locks = [store.presumed_lock()] if seen is None else seen
        for lock in locks:
            if lock.run is Run.ALIVE:
                message = f"the stack's lock is held by {lock.holder}, which still runs on this machine"
                raise FindingsError(error(Code.RUN_UNDER_WAY, message, "Let it end, or end it."))
            if lock.run is Run.UNKNOWN and not self.unlock:
                if seen is None:
                    return True
                message = f"the stack's lock is held by {lock.holder}, and this machine cannot tell whether that runs"
                raise FindingsError(error(Code.RUN_UNDER_WAY, message, _UNLOCK))
        for lock in locks:
            whose = f", held by {lock.holder}" if lock.run is Run.UNKNOWN else ""
            self._do(lock.remove, Operation("remove", "removed", f"the stack's lock{whose}"))
        return False

    def _do(self, action: Callable[[], None], *operations: Operation) -> None:
        if not self.dry_run:
            action()
        self.operations += operations


def disturbed(how: str) -> FindingsError:
    return FindingsError(error(Code.RUN_UNDER_WAY, f"{how} while this command ran, so it stopped", _AGAIN))


def _check_undisturbed(store: Storage, state: State) -> None:
    """Raise if the stack is locked or its state has changed, since an import cannot be made conditional.

    The lock is checked first: a run that has released it has also finished writing.
    """
    if locks := store.locks():
        raise disturbed(f"the stack was locked by {locks[0].holder}")
    if store.read() != state:
        raise disturbed("the state changed")


def _write(backend: StateBackend, state: State) -> None:
    try:
        backend.write(state)
    except PulumiFailed as refusal:
        if refusal.is_locked:
            message = f"another run has locked the stack: {refusal.output}"
            raise FindingsError(error(Code.RUN_UNDER_WAY, message, _UNLOCK)) from refusal
        raise


def _save(backend: StateBackend, state: State) -> Copy:
    project = backend.folder.resolve()
    folder = project / _COPIES
    prefix = f"{backend.bare_name}-{datetime.datetime.now(datetime.UTC):%Y%m%dT%H%M%SZ}-"
    fix = "Check the path, its permissions and the disk. The state and the cluster are as they were."
    with using_file(folder, Code.UNWRITABLE_FILE, "save a copy of the state", fix):
        folder.mkdir(0o700, parents=True, exist_ok=True)
        write_whole(folder / ".gitignore", b"*\n")
        file = _write_new(folder, prefix, json.dumps(state.document, indent=2).encode())
    restore = ["pulumi", "stack", "import", "--cwd", str(project), "--stack", backend.stack, "--file", str(file)]
    return Copy(file, shlex.join(restore))


def _write_new(folder: Path, prefix: str, content: bytes) -> Path:
    """Write a file with an unused name that only its owner can read. Remove it if the write fails."""
    descriptor, name = tempfile.mkstemp(".json", prefix, folder)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
    except BaseException:
        Path(name).unlink()
        raise
    return Path(name)
