"""The git-ignored folder through which resources name this machine's files by the same path on every machine."""

import shlex
import sys
import tempfile
from pathlib import Path

import bordure
from bordure import upstream
from bordure.plan.model import Release
from bordure.steps import Vantage

_FOLDER = Path(".bordure")


def launcher(name: str, vantage: Vantage) -> str:
    """Writes the script that runs steps, since Pulumi puts no virtualenv on a Command's PATH.

    The vantage is in the script and not in the state, so a longer timeout reruns no gate.
    """
    source = shlex.quote(str(Path(bordure.__file__).parent.parent))
    command = shlex.join([sys.executable, "-P", "-m", "bordure.live", vantage.as_text()])
    script = f'#!/bin/sh\nPYTHONPATH={source}${{PYTHONPATH:+:$PYTHONPATH}} exec {command} "$@"\n'
    return _write(_FOLDER / "steps" / name, script.encode())


def chart(release: Release) -> str:
    source = upstream.chart(release.chart, release.version)
    return "./" + _write(_FOLDER / "charts" / source.name, source.read_bytes())


def _write(path: Path, content: bytes) -> str:
    """Whole or not at all, since another stack may be running in this folder."""
    path.parent.mkdir(parents=True, exist_ok=True)
    (_FOLDER / ".gitignore").write_text("*\n")
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
        draft.write(content)
    Path(draft.name).replace(path)
    return path.as_posix()
