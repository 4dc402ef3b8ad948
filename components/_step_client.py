"""What a step's Command runs: `python _step_client.py SOCKET KIND < STEP`. It imports little, so as to start fast.

At Ctrl-C, Pulumi kills the process that it started, and waits for that one's output to end. So the client is a child,
which then cancels the step, and holds Pulumi until the step has put everything back.
"""

import json
import os
import socket
import sys
import threading
import time
from collections.abc import Callable


def main(address: str, kind: str) -> int:
    shell, parent = os.getppid(), os.getpid()
    if child := os.fork():
        _when_orphaned(shell, lambda: os._exit(1))  # Some shells stay between Pulumi and this process.
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    with socket.socket(socket.AF_UNIX) as connection:
        if connection.connect_ex(address) == 0:
            connection.sendall(json.dumps([kind, sys.stdin.buffer.read().decode()]).encode() + b"\n")
            _when_orphaned(parent, lambda: connection.shutdown(socket.SHUT_WR))
            for message in map(json.loads, connection.makefile("rb")):
                sys.stdout.buffer.write(message.get("stdout", "").encode())
                sys.stderr.buffer.write(message.get("stderr", "").encode())
                sys.stderr.flush()
                if "exit" in message:
                    return int(message["exit"])
    print("The Pulumi program ended before this step did. Run `pulumi up` again.", file=sys.stderr)
    return 2


def _when_orphaned(parent: int, act: Callable[[], None]) -> None:
    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        act()

    threading.Thread(target=watch, daemon=True).start()


if __name__ == "__main__":
    raise SystemExit(main(*sys.argv[1:]))
