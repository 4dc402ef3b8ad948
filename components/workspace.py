"""The git-ignored folder through which resources name this machine's files by the same path on every machine."""

import shlex
import sys
from pathlib import Path

import pulumi

from bordure import upstream
from bordure.files import write_whole
from bordure.plan.model import Release
from bordure.steps import Vantage

from . import step_server

_FOLDER = Path(".bordure")
_CLIENT = Path(__file__).with_name("step_client.py")


def launcher(name: str, vantage: Vantage) -> str:
    """The script through which a Command has this program run a step.

    The vantage is not in the state, so a longer timeout reruns no gate.
    """
    path = _FOLDER / "steps" / name
    if not pulumi.runtime.is_dry_run():  # A preview runs no step, and must not take the script from a running `up`.
        command = shlex.join([sys.executable, "-I", "-S", str(_CLIENT), step_server.start(vantage)])
        _write(path, f'#!/bin/sh\nexec {command} "$@"\n'.encode())
    return path.as_posix()


def chart(release: Release) -> str:
    source = upstream.chart(release.chart, release.version)
    return "./" + _write(_FOLDER / "charts" / source.name, source.read_bytes())


def _write(path: Path, content: bytes) -> str:
    """Whole or not at all, since another stack may be running in this folder."""
    path.parent.mkdir(parents=True, exist_ok=True)
    (_FOLDER / ".gitignore").write_text("*\n")
    write_whole(path, content)
    return path.as_posix()
