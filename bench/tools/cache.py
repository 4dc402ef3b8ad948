"""The cache of tools, shared by every bench of a user."""

import fcntl
import hashlib
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

_RETRY_AFTER_SECONDS = 24 * 3600


def folder() -> Path:
    if chosen := os.environ.get("BORDURE_BENCH_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "bordure-bench"


def say(message: str) -> None:
    print(f"bench: {message}", file=sys.stderr, flush=True)


def keyed(name: str, recipe: object) -> str:
    """A part's name, which changes whenever its recipe does."""
    return f"{name}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:8]}"


@contextmanager
def locked(path: Path) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say(f"waiting for the process that holds {path}")
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def has(name: str) -> bool:
    return (folder() / name / ".complete").exists()


def part(name: str, make: Callable[[Path], None]) -> Path:
    """The folder `name`, which `make` fills on first use. An interrupted attempt is never used.

    A marker shows completion, not a rename, because conda's packages record where they were installed.
    """
    target = folder() / name
    if has(name):
        return target
    with locked(folder() / "locks" / name):
        if not has(name):
            shutil.rmtree(target, ignore_errors=True)
            target.mkdir()
            make(target)
            (target / ".complete").touch()
    return target


def download(name: str, fetch: Callable[[Path], None], failure: type[Exception]) -> Path | None:
    """Like `part`, for what the bench can do without. After a failure it does not try again for a day."""
    if has(name):
        return folder() / name
    failed = folder() / "unavailable" / name
    recently_failed = failed.exists() and time.time() - failed.stat().st_mtime < _RETRY_AFTER_SECONDS
    if recently_failed or os.environ.get("BORDURE_BENCH_OFFLINE"):
        return None
    try:
        return part(name, fetch)
    except failure as problem:
        say(f"cannot download {name}; delete {failed} to try again today")
        failed.parent.mkdir(exist_ok=True)
        failed.write_text(f"{problem}\n")
        return None
