"""The system calls that Python 3.11 lacks."""

import ctypes
import os
from pathlib import Path

_BIND = 0x1000
_DROP_FROM_BOUNDING_SET, _CAP_NET_BIND_SERVICE = 24, 10

_libc = ctypes.CDLL(None, use_errno=True)


def mount(filesystem: str, target: Path) -> None:
    target.mkdir(parents=True, exist_ok=True)
    _call("mount", filesystem.encode(), bytes(target), filesystem.encode(), 0, None)


def bind(source: Path, target: Path) -> None:
    _call("mount", bytes(source), bytes(target), None, _BIND, None)


def lose_low_ports() -> None:
    """The programs that this process starts cannot bind a port below 1024."""
    _call("prctl", _DROP_FROM_BOUNDING_SET, _CAP_NET_BIND_SERVICE, 0, 0, 0)


def _call(name: str, *arguments: object) -> None:
    if getattr(_libc, name)(*arguments):
        raise OSError(ctypes.get_errno(), f"{name}{arguments}: {os.strerror(ctypes.get_errno())}")
