"""What a step's Command runs: `python _step_client.py SOCKET KIND < STEP`. It imports little, so as to start fast."""

import json
import socket
import sys


def main(address: str, kind: str) -> int:
    with socket.socket(socket.AF_UNIX) as connection:
        if connection.connect_ex(address) == 0:
            connection.sendall(json.dumps([kind, sys.stdin.buffer.read().decode()]).encode() + b"\n")
            for message in map(json.loads, connection.makefile("rb")):
                sys.stdout.buffer.write(message.get("stdout", "").encode())
                sys.stderr.buffer.write(message.get("stderr", "").encode())
                sys.stderr.flush()
                if "exit" in message:
                    return int(message["exit"])
    print("The Pulumi program ended before this step did. Run `pulumi up` again.", file=sys.stderr)
    return 2


if __name__ == "__main__":
    raise SystemExit(main(*sys.argv[1:]))
