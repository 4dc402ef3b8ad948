"""Boils upstream's large files down once, and keeps the result as JSON."""

import contextlib
import hashlib
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from .. import upstream
from .files import write_whole


def digested(recipe: str, files: Sequence[Path], digest: Callable[[], Any]) -> Any:
    """Return `digest()`, cached by the content of `files`. Change `recipe` whenever `digest` changes."""
    key = hashlib.sha256(b"".join(map(upstream.read, files)))
    path = upstream.cache_folder() / "digests" / f"{recipe}-{key.hexdigest()}.json"
    with contextlib.suppress(OSError, ValueError):
        return json.loads(path.read_bytes())
    result = digest()
    with contextlib.suppress(OSError):  # A read-only home only costs time.
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, json.dumps(result).encode())
    return result


def without_descriptions(schema: Any) -> Any:
    """Return a schema without descriptions, which are nine tenths of it. A property of that name stays."""
    if isinstance(schema, list):
        return [without_descriptions(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: without_descriptions(value)
        for key, value in schema.items()
        if key != "description" or not isinstance(value, str)
    }
