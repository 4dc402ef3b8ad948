"""Runs a program of this machine as a pod's container."""

import asyncio
import contextlib
import os
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import httpx

from .. import addresses, kubeconfig
from ..sandbox import Argument
from .api import Api, key
from .container import CannotStart, Container

_LONGEST_GRACE_SECONDS = 10


@dataclass(frozen=True)
class Start:
    """One start of a container."""

    api: Api
    container: Container
    log: Path
    report: Callable[[bool], Awaitable[None]]
    """Says that it runs, and whether it is ready."""

    async def kubeconfig(self) -> Path:
        """The pod's own ServiceAccount, at the API server that its variables name."""
        container = self.container
        account = f"{key(container.pod)[0]}/serviceaccounts/{container.pod['spec']['serviceAccountName']}"
        issued = await self.api.create(f"/api/v1/namespaces/{account}/token", {"spec": {"expirationSeconds": 10**7}})
        if issued is None:
            raise CannotStart("ContainerCreating", f"no token for {account}")
        default = urlsplit(addresses.API_SERVER)  # No pod reaches a cluster IP here.
        host = container.environment.get("KUBERNETES_SERVICE_HOST", default.hostname)
        port = container.environment.get("KUBERNETES_SERVICE_PORT", default.port)
        server = kubeconfig.cluster(self.api.authority, f"https://{host}:{port}")
        return kubeconfig.write(container.folder / "kubeconfig", server, {"token": issued["status"]["token"]})

    def readiness_url(self) -> str:
        probe = self.container.spec["readinessProbe"]["httpGet"]
        host = probe.get("host", self.container.network.address)
        return f"http://{host}:{self.container.port(probe['port'])}{probe['path']}"

    def link_log(self, name: str) -> None:
        """Give the newest pod's log a fixed name among the bench's logs."""
        link = self.log.parents[1] / f"{name}.log"
        link.unlink(missing_ok=True)
        with contextlib.suppress(FileExistsError):  # The other node was quicker.
            link.symlink_to(self.log.relative_to(link.parent))


Workload = Callable[[Start], Awaitable[int]]
"""Runs until it is cancelled, or gives its exit code."""


async def run(
    start: Start,
    argv: Sequence[Argument],
    *,
    variables: Mapping[str, str] | None = None,
    probe: str | None = None,
    prepare: Callable[[], None] | None = None,
) -> int:
    """The container is ready while the URL `probe` answers, or else at once."""
    async with started(start, argv, variables=variables, prepare=prepare) as process:
        await start.report(probe is None)
        return await first(process.wait(), _keep_probing(start, probe)) if probe else await process.wait()


async def first(*works: Awaitable[int]) -> int:
    """The result of the one that ends first. The others are cancelled, and have ended too."""
    tasks = [asyncio.ensure_future(work) for work in works]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return done.pop().result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


@contextlib.asynccontextmanager
async def started(
    start: Start,
    argv: Sequence[Argument],
    *,
    variables: Mapping[str, str] | None = None,
    prepare: Callable[[], None] | None = None,
) -> AsyncIterator[asyncio.subprocess.Process]:
    container = start.container
    environment = {"PATH": os.environ["PATH"], "HOME": str(container.folder), "HOSTNAME": key(container.pod)[1]}
    environment |= {name: container.localised(value) for name, value in container.environment.items()}
    with start.log.open("a") as log:
        process = await asyncio.create_subprocess_exec(
            *argv,
            env={**environment, **(variables or {})},
            cwd=container.folder,
            stdout=log,
            stderr=log,
            process_group=0,
            preexec_fn=prepare,
        )
    try:
        yield process
    finally:
        grace = min(container.pod["spec"]["terminationGracePeriodSeconds"], _LONGEST_GRACE_SECONDS)
        try:
            with contextlib.suppress(ProcessLookupError, TimeoutError):
                os.killpg(process.pid, signal.SIGTERM)
                await asyncio.wait_for(process.wait(), grace)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        await process.wait()


async def _keep_probing(start: Start, url: str) -> int:
    was_ready = False
    async with httpx.AsyncClient(verify=False, timeout=10, headers={"brief": "true"}) as client:
        while True:
            try:
                is_ready = (await client.get(url)).is_success
            except httpx.TransportError:
                is_ready = False
            if is_ready != was_ready:
                await start.report(is_ready)
            was_ready = is_ready
            await asyncio.sleep(10 if is_ready else 0.25)
