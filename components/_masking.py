"""Takes secrets out of messages. A message is plain text, so here alone a secret must be known by its spelling."""

import contextlib
import ipaddress
import json
import re
import urllib.parse
from collections.abc import Callable

from bordure.findings import plain
from bordure.routing.headers import escaped

MASK = "[secret]"

_REWRITES: tuple[Callable[[str], str], ...] = (
    str,
    escaped,
    plain,
    re.escape,
    json.dumps,
    urllib.parse.quote,
    urllib.parse.unquote,
    lambda text: json.dumps(text, ensure_ascii=False),
    lambda text: text.replace("'", "'\"'\"'"),
    lambda text: text.encode("idna").decode(),
    repr,
)
_SEPARATORS = {"to": "[:/]", "service": "/", "serviceAccount": "/", "apiServer": r"[][]|:(?=\d+$)", "blocks": "-"}
_SEPARATORS |= dict.fromkeys(("host", "hostname", "origins"), r"^\w+://|[:/]")
"""The plan or a suggested fix takes the values of these keys apart, so each part is a secret of its own."""
_SHORTENED_AT = 76
"""A message cuts a longer value there."""
_SHORTEST_WITHIN_A_WORD = 6
_DIGEST = r"(?<![-\w])[0-9a-f]{12}(?!\w)"
_ALLOW_LIST = re.compile(r"\(\.\*, \?\)\?\([^)\s]*\)?")
_NETWORK = re.compile(r"\d{1,3}(\.\d{1,3}){3}(/\d{1,2})?")


class Mask:
    def __init__(self) -> None:
        self._spellings: set[str] = set()
        self._networks: list[ipaddress.IPv4Network] = []
        self._pattern: re.Pattern[str] | None = None

    def add(self, key: str, secret: str) -> None:
        parts = {part.strip() for part in (secret, *re.split(_SEPARATORS.get(key, "\n"), secret))}
        for _ in range(2):  # A value that the plan has rewritten is rewritten again when a message quotes it.
            parts = {_spelt(rewrite, part) for rewrite in _REWRITES for part in parts}
        self._spellings |= parts | {part[:_SHORTENED_AT] for part in parts}
        self._pattern = None
        with contextlib.suppress(ValueError):
            first, _, last = secret.partition("-")
            ends = (ipaddress.IPv4Network(end.strip(), strict=False) for end in (first, last or first))
            self._networks += ipaddress.summarize_address_range(next(ends)[0], next(ends)[-1])

    def __call__(self, text: str) -> str:
        if not self._spellings:
            return text
        if self._networks:  # Ranges are merged, sampled and turned into expressions.
            text = _NETWORK.sub(self._masked_network, _ALLOW_LIST.sub(MASK, text))
        if self._pattern is None:
            longest_first = sorted(filter(None, self._spellings), key=len, reverse=True)
            # A weak secret could be guessed from the digest that a route has as its revision.
            self._pattern = re.compile("|".join([*map(_bounded, longest_first), _DIGEST]), re.IGNORECASE)
        return self._pattern.sub(MASK, text)

    def _masked_network(self, found: re.Match[str]) -> str:
        with contextlib.suppress(ValueError):
            if any(map(ipaddress.IPv4Network(found[0], strict=False).overlaps, self._networks)):
                return MASK
        return found[0]


def _spelt(rewrite: Callable[[str], str], text: str) -> str:
    """Drops the quotes that a rewrite puts around any text."""
    with contextlib.suppress(UnicodeError):
        return rewrite(text)[1:-1] if rewrite("") else rewrite(text)
    return text


def _bounded(spelling: str) -> str:
    """A short secret such as 80 is left alone within a longer word or number."""
    if len(spelling) >= _SHORTEST_WITHIN_A_WORD:
        return re.escape(spelling)
    before = "(?<![a-z0-9])" if spelling[0].isalnum() else ""
    after = "(?![a-z0-9])" if spelling[-1].isalnum() else ""
    return before + re.escape(spelling) + after
