"""Writes a file that another process may be reading."""

import tempfile
from pathlib import Path


def write_whole(path: Path, content: bytes, mode: int = 0o600) -> None:
    """Write a file whole or not at all. By default only its owner can read it."""
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        draft = Path(scratch, path.name)
        draft.touch(mode)
        draft.write_bytes(content)
        draft.replace(path)
