"""An allow-list, as regular expressions on X-Forwarded-For.

Envoy appends the address of the connection's other end to that header before it routes, so a client can forge all of
the header but its end. The expressions have a narrow form, which admission can tell from a dangerous one.
"""

import functools
import ipaddress
import itertools
import re
from collections.abc import Iterable, Iterator

from . import regexes

HEADER = "x-forwarded-for"
_START, _END = "(.*, ?)?(", ")"
_ANY_OCTET = r"\d+"
FORM = r"^\(\.\*, \?\)\?\((\\d\+|\\\.|\[[0-9]-[0-9]\]|[0-9|]){1,56}\)$"
"""The form of an allow-list's expression. It has so few pieces that it stays within Envoy's size limit."""
_ONE_RANGE = re.compile(r"(\d+\\\.)*(\d*\[\d-\d\]|\d+|\\d\+)(\\\.\\d\+)*")


def expressions(ranges: Iterable[str]) -> list[str]:
    """Return expressions that together admit these ranges, as few as Envoy's size limit allows."""
    bodies: list[str] = []
    for network in ipaddress.collapse_addresses(map(ipaddress.IPv4Network, ranges)):
        for spelt in map(r"\.".join, itertools.product(*map(_octets, network[0].packed, network[-1].packed))):
            if bodies and re.match(FORM, f"{_START}{bodies[-1]}|{spelt}{_END}"):
                bodies[-1] += f"|{spelt}"
            else:
                bodies.append(spelt)
    return [f"{_START}{body}{_END}" for body in bodies]


@functools.cache
def networks(expression: str) -> tuple[ipaddress.IPv4Network, ...]:
    """Return the networks that an allow-list's expression admits, or none for an expression of another form."""
    if not re.fullmatch(FORM, expression):
        return ()
    found: list[ipaddress.IPv4Network] = []
    for spelt in expression.removeprefix(_START).removesuffix(_END).split("|"):
        values = [_values(octet) for octet in spelt.split(r"\.")]
        if not _ONE_RANGE.fullmatch(spelt) or len(values) != 4 or not all(values):
            return ()
        first, last = (ipaddress.IPv4Address(bytes(octets[end] for octets in values)) for end in (0, -1))
        found += ipaddress.summarize_address_range(first, last)
    return tuple(ipaddress.collapse_addresses(found))


def _octets(low: int, high: int) -> Iterator[str]:
    """Yield expressions that together match the numbers from `low` to `high`, up to ten at a time."""
    if (low, high) == (0, 255):
        yield _ANY_OCTET
        return
    for tens, group in itertools.groupby(range(low, high + 1), lambda number: str(number)[:-1]):
        digits = [number % 10 for number in group]
        yield tens + (f"[{digits[0]}-{digits[-1]}]" if len(digits) > 1 else str(digits[0]))


@functools.cache
def _values(octet: str) -> list[int]:
    return [number for number in range(256) if regexes.matches(octet, str(number))]
