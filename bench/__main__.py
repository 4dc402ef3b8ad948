"""`python -m bench`: see docs/reference/bench.md."""

import argparse
import os
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from . import Bench, BenchError, addresses
from .tools import cache, conda, golang


def _tools() -> None:
    from . import toolbox

    toolbox.gather(real_agent=Bench().wants_real_agent())
    conda.for_tests()
    for program in ("pebble", "pebble-challtestsrv"):
        golang.build(golang.pebble(program))
    print(f"The bench's tools are in {cache.folder()}")


def _dns(folder: Path) -> None:
    from . import bind

    bench = Bench()
    secret, acme = bench.start_dns(), bench.start_acme()
    files = {"tsig.secret": secret, "tsig.key": bind.key_file(secret), "pebble-tls.pem": acme.tls_ca}
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in (files | {"pebble-root.pem": acme.root}).items():
        (folder / name).write_text(text)
    print(f"BIND serves {bind.ZONE} at {addresses.ACME_NAMESERVER}, and Pebble is at {acme.directory_url}")


def _exec(argv: Sequence[str], node: str | None) -> None:
    bench = Bench()
    command = bench.command(bench.kubeadm.node(node).command(argv) if node else argv)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the command would inherit that.
    os.execve(command[0], command, bench.environment())


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench", description="A local cluster, in $BORDURE_BENCH or .bench/")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("tools", help="install and build what the bench runs")
    commands.add_parser("up", help="start the bench, unless it runs")
    commands.add_parser("down", help="end its processes and forget its cluster")
    dns = commands.add_parser("dns", help="start BIND and Pebble")
    dns.add_argument("folder", type=Path, help="where to write BIND's key and Pebble's roots")
    inside = commands.add_parser("exec", help="run a command inside")
    inside.add_argument("--node", help="run it on this real node")
    inside.add_argument("argv", nargs=argparse.PARSER)
    arguments = parser.parse_args()
    actions: dict[str, Callable[[], None]] = {
        "tools": _tools,
        "up": Bench().up,
        "down": Bench().down,
        "dns": lambda: _dns(arguments.folder),
        "exec": lambda: _exec(arguments.argv, arguments.node),
    }
    try:
        actions[arguments.command]()
    except BenchError as problem:
        sys.exit(f"bench: {problem}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
