"""Reports a bug of bordure's own as a finding. Only what ends a command, a step or the program may catch one."""

import contextlib
import os
import textwrap
import traceback
from collections.abc import Iterator
from pathlib import Path

from . import CannotTell, Code, FindingsError, error

_PACKAGE = Path(__file__).parents[1]


@contextlib.contextmanager
def as_finding(*expected: type[BaseException]) -> Iterator[None]:
    """Turn any exception within the block into CannotTell, except findings, an exit, and those `expected`."""
    passing: tuple[type[BaseException], ...] = (FindingsError, SystemExit, KeyboardInterrupt, *expected)
    try:
        yield
    except passing:
        raise
    except BaseException as fault:  # An extension's panic is no Exception.
        if os.environ.get("BORDURE_TRACEBACK"):
            traceback.print_exc()
        what = textwrap.shorten("".join(traceback.format_exception_only(fault)), 200)
        message = f"this is bordure's own fault, and says nothing about the input: {what}{_where(fault)}"
        fix = "Run it again with BORDURE_TRACEBACK=1, and report the output with the input."
        raise CannotTell(error(Code.INTERNAL_ERROR, message, fix)) from fault


def _where(fault: BaseException) -> str:
    """Return the last line of bordure's own that ran, as the end of a message."""
    for frame, line in reversed(list(traceback.walk_tb(fault.__traceback__))):
        file = Path(frame.f_code.co_filename)
        if file.is_relative_to(_PACKAGE) and file != Path(__file__):
            return f" (at {file.relative_to(_PACKAGE.parent)}:{line})"
    return ""
