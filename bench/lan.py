"""The network between the client and the nodes of the real agent: a bridge, with a cable for each node."""

import subprocess

from . import addresses

BRIDGE = "lan"
PREFIX_LENGTH = 24


def create() -> None:
    for command in (
        # Without an address of its own, a bridge takes that of one of its cables, and changes it as they come and go.
        f"link add {BRIDGE} address 02:00:00:00:00:01 up type bridge",
        f"address add {addresses.CLIENT}/{PREFIX_LENGTH} dev {BRIDGE}",
        f"route add {addresses.SPARE_NETWORK} dev {BRIDGE}",
    ):
        subprocess.run(["ip", *command.split()], check=True)


if __name__ == "__main__":
    create()
