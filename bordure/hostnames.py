"""Host names and wildcards, as the Gateway API and as certificates read them."""

from collections.abc import Iterable

_SAMPLE_LABEL = "bordure-gate"


def covers(pattern: str, name: str) -> bool:
    """Whether all that `name` stands for lies within `pattern`. A wildcard spans any number of labels."""
    return pattern == name or (pattern.startswith("*.") and name.endswith(pattern[1:]))


def certifies(subject: str, name: str) -> bool:
    """Whether a certificate for `subject` is good for `name`. Here a wildcard spans one label."""
    return subject == name or subject == "*." + name.partition(".")[2]


def most_specific(patterns: Iterable[str], name: str) -> str | None:
    """The pattern that governs `name`: itself, else the longest wildcard above it."""
    covering = (pattern for pattern in patterns if covers(pattern, name))
    return max(covering, key=lambda pattern: (pattern == name, len(pattern)), default=None)


def as_object_name(host: str) -> str:
    """The name of a host's listener and Certificate."""
    return host.replace("*", "wildcard")


def sample(host: str) -> str:
    """A name that a request can carry."""
    return host.replace("*", _SAMPLE_LABEL)
