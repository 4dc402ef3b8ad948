"""Hostnames as sets of names: `a.x` is one name, `*.x` every name below `x`, and ANY every name."""

from collections.abc import Container, Iterator, Mapping, Sequence
from typing import TypeVar

T = TypeVar("T")

ANY = "*"

SAMPLE_LABEL = "bordure-probe"


def is_wildcard(hostname: str) -> bool:
    return hostname.startswith("*")


def covers(wide: str, narrow: str) -> bool:
    return wide == narrow or (is_wildcard(wide) and narrow.endswith(wide[1:]))


def overlap(first: str, second: str) -> bool:
    return covers(first, second) or covers(second, first)


def covering(hostname: str) -> Iterator[str]:
    """Yield every hostname that covers this one, from itself to ANY."""
    if hostname != ANY:
        yield hostname
        rest = hostname.removeprefix("*.")
        while rest := rest.partition(".")[2]:
            yield f"*.{rest}"
    yield ANY


def governing(hostnames: Container[str], name: str) -> str | None:
    """Return `name` if it is among the hostnames, or else their longest wildcard above it, or None."""
    return next((hostname for hostname in covering(name) if hostname in hostnames), None)


def most_specific(by_hostname: Mapping[str, T], name: str) -> T | None:
    hostname = governing(by_hostname, name)
    return None if hostname is None else by_hostname[hostname]


def shared(route_hostnames: Sequence[str], listener: str, rivals: Container[str] = ()) -> list[str]:
    """Return the hostnames that a route has in common with a listener, less those that a rival listener takes."""
    if not route_hostnames:
        return [listener]
    common = []
    for hostname in route_hostnames:
        if hostname == listener or (not is_wildcard(listener) and covers(hostname, listener)):
            common.append(listener)
        elif overlap(hostname, listener) and rival(hostname, listener, rivals) is None:
            common.append(hostname if covers(listener, hostname) else listener)
    return common


def rival(hostname: str, listener: str, rivals: Container[str]) -> str | None:
    """Return the rival that takes `hostname` from `listener`: one of that very name, or a longer wildcard."""
    for candidate in covering(hostname):
        is_closer = candidate == hostname or len(candidate) > len(listener)
        if is_closer and candidate != listener and candidate in rivals:
            return candidate
    return None


def certifies(subject: str, name: str) -> bool:
    """Tell whether a certificate for `subject` is good for `name`. Here a wildcard spans one label."""
    return subject == name or subject == "*." + name.partition(".")[2]


def as_object_name(host: str) -> str:
    """Return the name of a host's listener and Certificate."""
    return host.replace("*", "wildcard")


def sample(host: str) -> str:
    """Return a name that a request can carry for the host, with a sample label in place of a wildcard."""
    return f"{SAMPLE_LABEL}.invalid" if host == ANY else host.replace("*", SAMPLE_LABEL)
