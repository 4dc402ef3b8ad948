"""Keeps what helm and kustomize gave, under a hash of all that they were given.

A result may hold secrets. So it is encrypted with that hash, which only someone who has the same input can know.
"""

import concurrent.futures
import contextlib
import functools
import hashlib
import json
import os
import shutil
import time
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from .. import upstream
from ..upstream.files import write_whole

T = TypeVar("T")
R = TypeVar("R")

WORKERS = min(os.cpu_count() or 1, 8)
_FORMAT = 2
"""Raise this whenever the same input should give another result."""
_NONCE_BYTES = 12
_KEPT_SECONDS = 30 * 24 * 3600


def key(program: str, given: Any) -> bytes:
    """Return the key for what this installation of the program makes of the given data."""
    status = Path(found).stat() if (found := shutil.which(program)) else None
    return hashlib.sha256(
        json.dumps([_FORMAT, found, status and (status.st_size, status.st_mtime), given]).encode()
    ).digest()


def load(key: bytes) -> Any:
    """Return the stored result, or None."""
    with contextlib.suppress(OSError, ValueError, InvalidTag):
        sealed = _path(key).read_bytes()
        return json.loads(zlib.decompress(AESGCM(key).decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], None)))
    return None


def store(key: bytes, result: Any) -> None:
    path, nonce = _path(key), os.urandom(_NONCE_BYTES)
    with contextlib.suppress(OSError):  # A read-only home only costs time.
        _prepare(path.parent)
        write_whole(path, nonce + AESGCM(key).encrypt(nonce, zlib.compress(json.dumps(result).encode(), 1), None))


def in_parallel(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    with concurrent.futures.ThreadPoolExecutor(WORKERS) as pool:
        return list(pool.map(work, items))


def _path(key: bytes) -> Path:
    return upstream.cache_folder() / "results" / hashlib.sha256(key).hexdigest()


@functools.cache
def _prepare(folder: Path) -> None:
    """Make the folder and delete its old results, once in a run."""
    folder.mkdir(parents=True, exist_ok=True)
    for path in folder.iterdir():
        with contextlib.suppress(OSError):
            if path.stat().st_mtime < time.time() - _KEPT_SECONDS:
                path.unlink()
