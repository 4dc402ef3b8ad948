"""A pod's address, in the one network that the stand-in node has."""

import contextlib
import itertools
import socket
from collections.abc import AsyncIterator
from dataclasses import dataclass

from .forwarding import Forward, Forwarder

_private_ports = itertools.cycle(range(20000, 30000))


@dataclass(frozen=True)
class PodNetwork:
    address: str

    def listen(self, port: int, *, udp: bool = False) -> socket.socket:
        if not udp:
            return socket.create_server((self.address, port))
        (bound := socket.socket(type=socket.SOCK_DGRAM)).bind((self.address, port))
        return bound

    @contextlib.asynccontextmanager
    async def port(self, declared: int) -> AsyncIterator[int]:
        """The port for a program that listens on every address, and in a shared network would meet others there."""
        forwarder, private = Forwarder(), next(_private_ports)
        try:
            await forwarder.serve({(self.address, declared): Forward((("127.0.0.1", private),))})
            yield private
        finally:
            await forwarder.serve({})
