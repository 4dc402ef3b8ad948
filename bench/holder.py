"""The first process of a bench: it sets up the new namespaces, then keeps them alive."""

import ctypes
import os
import signal
import sys
from pathlib import Path

from . import addresses, network

_BIND_MOUNT = 0x1000


def main(hosts: Path, ready: Path) -> None:
    network.start_loopback()
    network.add_address(addresses.NODE)
    network.add_address(addresses.POD_NETWORK)
    names = {"localhost": "127.0.0.1", os.uname().nodename: "127.0.0.1", **addresses.LOAD_BALANCER_NAMES}
    hosts.write_text("".join(f"{address} {name}\n" for name, address in names.items()))
    if ctypes.CDLL(None, use_errno=True).mount(bytes(hosts), b"/etc/hosts", None, _BIND_MOUNT, None):
        sys.exit(f"cannot mount over /etc/hosts: {os.strerror(ctypes.get_errno())}")
    ready.touch()
    signal.pause()


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
