"""cert-manager's pods."""

from .. import addresses
from ..sandbox import Argument
from ..tools import golang
from . import processes
from .processes import Start


async def controller(start: Start) -> int:
    return await _run(start, "controller")


async def cainjector(start: Start) -> int:
    return await _run(start, "cainjector")


async def webhook(start: Start) -> int:
    network = start.container.network
    async with (
        network.port(start.container.port("https")) as secure,
        network.port(start.container.port("healthcheck")) as health,
    ):
        flags = f"--secure-port={secure}", f"--healthz-port={health}", "--metrics-listen-address=0"
        return await _run(start, "webhook", *flags, probe=start.readiness_url())


async def acme_solver(start: Start) -> int:
    async with start.container.network.port(start.container.port("http")) as port:
        return await _run(start, "acmesolver", f"--listen-port={port}")


async def startup_check(start: Start) -> int:
    return await _run(start, "startupapicheck")


async def _run(start: Start, command: str, *flags: str, probe: str | None = None) -> int:
    argv: list[Argument] = [golang.build(golang.cert_manager()), command, *start.container.words("args"), *flags]
    variables = {"KUBECONFIG": str(await start.kubeconfig()), "BENCH_NAMESERVER": addresses.ACME_NAMESERVER}
    start.link_log(f"cert-manager-{command}")
    return await processes.run(start, argv, variables=variables, probe=probe)
