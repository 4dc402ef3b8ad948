"""The CEL by which admission keeps a team's routes from stalling a Gateway of Cilium's. The plan makes the objects."""

from collections.abc import Iterable
from typing import Protocol


class OwnListener(Protocol):
    """The part of a contract's listener that these policies read."""

    @property
    def name(self) -> str: ...
    @property
    def host(self) -> str: ...
    @property
    def protocol(self) -> str: ...
    @property
    def port(self) -> int: ...
    @property
    def gateway(self) -> str: ...
    @property
    def namespace(self) -> str: ...


def count_tables(listeners: Iterable[OwnListener]) -> int:
    """Return how many route tables these listeners have, and at least 1. Passthrough has none."""
    return max(len({table(listener) for listener in listeners if listener.protocol != "TLS"}), 1)


def table(listener: OwnListener) -> str:
    """Return the name of the listener's route table. All plain HTTP listeners share one."""
    return "plain" if listener.protocol == "HTTP" else str(listener.port)
