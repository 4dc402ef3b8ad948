"""Writing a file that another process may be reading."""

import tempfile
from pathlib import Path


def write_whole(path: Path, content: bytes) -> None:
    """Whole or not at all, and readable by its owner alone."""
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        draft = Path(scratch, path.name)
        draft.touch(0o600)
        draft.write_bytes(content)
        draft.replace(path)
