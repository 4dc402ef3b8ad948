"""Reports a key of the config that names something which is not declared."""

import difflib
from collections.abc import Collection

from ..config.load import Stack
from ..findings import Code, Finding, KeyPath, error


def unknown_name(
    stack: Stack, section: tuple[str, ...], name: str, known: Collection[str], written_at: KeyPath
) -> Finding | None:
    """Return the error for an undeclared name, or None if it may be in a part of `section` that was unreadable."""
    if not stack.is_whole(*section, name):
        return None
    if nearest := difflib.get_close_matches(name, known, n=1):
        fix = f"Write {nearest[0]}, or declare {name}."
    else:
        fix = f"Declare it, or use one of: {', '.join(known)}." if known else "Declare it."
    message = f"{name} is not declared under {'.'.join(section)}"
    return error(Code.UNKNOWN_NAME, message, fix, stack.place(*written_at))
