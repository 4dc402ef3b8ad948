"""The echo server as the program of an image. A container cannot see its pod's ports, so PORTS lists them."""

import asyncio
import contextlib
import os
import signal
import socket
import ssl
from pathlib import Path

from . import echo, web

_DEFAULT_PORTS = "http=9898"
_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


def _tls() -> ssl.SSLContext:
    """Use a mounted Secret's certificate if there is one, and otherwise the image's own."""
    mounted = [Path(line.split()[1]) for line in Path("/proc/mounts").read_text().splitlines()]
    folder = next(folder for folder in [*mounted, Path("/app")] if (folder / "tls.key").exists())
    return web.tls(folder / "tls.crt", folder / "tls.key")


async def _serve() -> None:
    ending = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, ending.set)
    await asyncio.sleep(float(os.environ.get("START_SECONDS", "0")))
    namespace = _NAMESPACE.read_text() if _NAMESPACE.exists() else ""
    message, failures = os.environ.get("PODINFO_UI_MESSAGE", ""), echo.Failures(os.environ)
    answers = echo.Echo(socket.gethostname(), namespace, message, os.environ["VERSION"], failures)
    async with contextlib.AsyncExitStack() as servers:
        for entry in os.environ.get("PORTS", _DEFAULT_PORTS).split():
            name, number = entry.split("=")
            if name == "udp":
                (packets := socket.socket(type=socket.SOCK_DGRAM)).bind(("", int(number)))
                servers.callback(asyncio.create_task(answers.udp(packets)).cancel)
                continue
            handler, port = answers.grpc if name == "grpc" else answers.http, socket.create_server(("", int(number)))
            await servers.enter_async_context(web.serving(handler, port, _tls() if name in echo.TLS_PORTS else None))
        await ending.wait()
        # Like podinfo, it answers until its endpoints have had time to go.
        await asyncio.sleep(float(os.environ.get("STOP_SECONDS", "3")))
        os._exit(0)


if __name__ == "__main__":
    asyncio.run(_serve())
