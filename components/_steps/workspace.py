"""The git-ignored folder through which resources name this machine's files by the same path on every machine."""

import shlex
import sys
from pathlib import Path

from bordure import upstream
from bordure.plan.model import Release
from bordure.upstream.files import write_whole

from .. import _run
from . import server

FOLDER = Path(".bordure")
_CLIENT = Path(__file__).with_name("client.py")


def launcher(name: str, served: server.Steps) -> str:
    """Return the path of the script through which a Command has this program run a step."""
    path, run = FOLDER / "steps" / name, _run.current()
    if run.is_live:  # A preview runs no step, and must not take the script from a running `up`.
        command = shlex.join([sys.executable, "-I", "-S", str(_CLIENT), server.start(served, run)])
        _write(path, f'#!/bin/sh\nexec {command} "$@"\n'.encode())
    return path.as_posix()


def write_removal_launcher(path: str, served: server.Steps) -> None:
    """Pulumi deletes after the program has ended, so the removal gate runs in a process of its own."""
    if _run.current().is_live:
        command = shlex.join([sys.executable, "-m", "bordure", "step", "ProveRemoval", "-", *served.flags()])
        _write(Path(path), f"#!/bin/sh\n[ ! -x {shlex.quote(sys.executable)} ] || exec {command}\n".encode())


def chart(release: Release) -> str:
    path = FOLDER / "charts" / f"{release.chart}-{release.version}.tgz"
    if not _run.current().is_mocked:
        _write(path, upstream.chart(release.chart, release.version).read_bytes())
    return f"./{path.as_posix()}"


def _write(path: Path, content: bytes) -> None:
    """Write the whole file or nothing, since another stack may be running in this folder."""
    root = _run.current().folder
    (root / path).parent.mkdir(parents=True, exist_ok=True)
    (root / FOLDER / ".gitignore").write_text("*\n")
    write_whole(root / path, content)
