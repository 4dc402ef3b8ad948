"""What runs in place of each image."""

import asyncio
import contextlib
import shutil
import ssl

from .. import pki
from ..tools import conda
from . import cert_manager, echo, processes, web
from .api import Json, key
from .cilium import Cilium
from .container import CannotStart, Container, image, ports
from .processes import Start, Workload


def choose(cilium: Cilium, pod: Json) -> Workload:
    ours: dict[str, Workload] = {
        "cilium/operator": cilium.operator_pod,
        "cilium/operator-generic": cilium.operator_pod,
        "cilium/operator-aws": cilium.operator_pod,
        "cilium/cilium": cilium.agent_pod,
        "cilium/cilium-envoy": cilium.envoy_pod,
        "jetstack/cert-manager-controller": cert_manager.controller,
        "jetstack/cert-manager-webhook": cert_manager.webhook,
        "jetstack/cert-manager-cainjector": cert_manager.cainjector,
        "jetstack/cert-manager-acmesolver": cert_manager.acme_solver,
        "jetstack/cert-manager-startupapicheck": cert_manager.startup_check,
        "curlimages/curl": _curl,
        "oauth2-proxy/oauth2-proxy": _oauth2_proxy,
    }
    otherwise = _echo if pod["spec"]["restartPolicy"] == "Always" else _skipped_job
    return ours.get("/".join(image(pod)[0].split("/")[-2:]), otherwise)


async def _curl(start: Start) -> int:
    command, arguments = start.container.words("command"), start.container.words("args")
    if not command and not (arguments and shutil.which(arguments[0])):
        command = ["curl"]  # As the image's entry point does.
    return await processes.run(start, [*command, *arguments])


async def _oauth2_proxy(start: Start) -> int:
    argv = [str(conda.for_tests() / "oauth2-proxy"), *start.container.words("args")]
    return await processes.run(start, argv, probe=start.readiness_url())


async def _skipped_job(start: Start) -> int:
    start.log.write_text("The bench does not run this image, and reports success.\n")
    return 0


async def _echo(start: Start) -> int:
    container = start.container
    if image(container.pod)[1] == "absent":
        raise CannotStart("ImagePullBackOff", "the bench has no image with this tag")
    await asyncio.sleep(float(container.environment.get("START_SECONDS", 0)))
    namespace, name = key(container.pod)
    message, failures = container.environment.get("PODINFO_UI_MESSAGE", ""), echo.Failures(container.environment)
    answers = echo.Echo(name, namespace, message, image(container.pod)[1], failures)
    async with contextlib.AsyncExitStack() as servers:
        for port in ports(container.pod):
            handler = answers.grpc if port.get("name") == "grpc" else answers.http
            context = _echo_tls(container) if port.get("name") in echo.TLS_PORTS else None
            await servers.enter_async_context(
                web.serving(handler, container.network.listen(port["containerPort"]), context)
            )
        for port in ports(container.pod, "UDP"):
            packets = answers.udp(container.network.listen(port["containerPort"], udp=True))
            servers.callback(asyncio.create_task(packets).cancel)
        probe = container.spec.get("readinessProbe", {}).get("httpGet", {})
        await start.report(echo.status_for(probe.get("path", "/")) < 400)
        try:
            return await asyncio.Future[int]()
        finally:
            await asyncio.sleep(float(container.environment.get("STOP_SECONDS", 1)))


def _echo_tls(container: Container) -> ssl.SSLContext:
    for folder in container.mounts.values():
        if (folder / "tls.crt").exists() and (folder / "tls.key").exists():
            return web.tls(folder / "tls.crt", folder / "tls.key")
    return web.tls(*pki.issue(key(container.pod)[1]).save(container.folder / "tls"))
