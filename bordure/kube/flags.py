"""Reads the flags among a container's arguments."""

import itertools
from collections.abc import Iterable, Iterator


def read_flags(words: Iterable[object]) -> Iterator[tuple[str, str]]:
    """Yield each flag's name and value. The value follows `=` or is the next word, and a bare flag has "true"."""
    for word, following in itertools.pairwise([*map(str, words), "-"]):
        if word.startswith("-"):
            name, has_value, value = word.lstrip("-").partition("=")
            yield name, value if has_value else "true" if following.startswith("-") else following
