"""Durations as the Gateway API writes them, such as 1m30s."""

import re

_MILLISECONDS = {"h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}


def milliseconds(duration: str) -> int | None:
    """Return the length of a duration, or None if the text is none."""
    parts = re.findall(r"(\d{1,5})(ms|h|m|s)", duration)
    return sum(int(number) * _MILLISECONDS[unit] for number, unit in parts) if parts else None
