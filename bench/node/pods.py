"""In place of the kubelet: runs the node's pods and reports on them."""

import asyncio
import contextlib
import datetime
import itertools
import logging
import shutil
from pathlib import Path

from .. import addresses
from . import container, processes, workloads
from .api import Api, Cluster, Json, changes, key, until
from .cilium import Cilium
from .pod_network import PodNetwork
from .processes import Start

CRASH = "bench/crash"
"""While a Node has this annotation, the containers of that name crash on it."""

_LONGEST_BACKOFF_SECONDS = 10
_START_ERROR = 128

log = logging.getLogger(__name__)


def now() -> str:
    return datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def log_file(logs: Path, pod: Json) -> Path:
    return logs / "pods" / f"{'_'.join(key(pod))[:200]}_{pod['metadata']['uid'][:8]}.log"


def _path(pod: Json) -> str:
    return "/api/v1/namespaces/{}/pods/{}".format(*key(pod))


def has_ended(pod: Json) -> bool:
    return pod["status"].get("phase") in ("Succeeded", "Failed")


class _Status:
    """Writes one pod's status."""

    def __init__(self, api: Api, pod: Json) -> None:
        self._api, self._pod = api, pod
        self.address: str | None = None
        self._since = now()
        self.restarts = 0

    async def running(self, is_ready: bool) -> None:
        await self._write("Running", {"running": {"startedAt": now()}}, is_ready)

    async def waiting(self, reason: str, message: str) -> None:
        phase = "Running" if self.restarts else "Pending"
        await self._write(phase, {"waiting": {"reason": reason, "message": message}}, False)

    async def ended(self, code: int) -> None:
        state = {"exitCode": code, "reason": "Error" if code else "Completed", "finishedAt": now()}
        await self._write("Failed" if code else "Succeeded", {"terminated": state}, False)

    async def _write(self, phase: str, state: Json, is_ready: bool) -> None:
        conditions = {
            "PodScheduled": True,
            "Initialized": True,
            "ContainersReady": is_ready,
            "Ready": is_ready and not self._pod["spec"].get("readinessGates"),
        }
        common = {
            "state": state,
            "ready": is_ready,
            "started": "running" in state,
            "restartCount": self.restarts,
        }
        status = {
            "phase": phase,
            "startTime": self._since,
            "hostIP": addresses.NODES[self._pod["spec"]["nodeName"]],
            **({"podIP": self.address, "podIPs": [{"ip": self.address}]} if self.address else {}),
            "conditions": [
                {"type": name, "status": str(holds), "lastTransitionTime": now()} for name, holds in conditions.items()
            ],
            "containerStatuses": [
                {"name": one["name"], "image": one["image"], "imageID": "", **common}
                for one in self._pod["spec"]["containers"]
            ],
        }
        # The uid keeps this from landing on a later pod of the same name.
        metadata = {"uid": self._pod["metadata"]["uid"]}
        await self._api.patch(f"{_path(self._pod)}/status", {"metadata": metadata, "status": status})


class Pods:
    def __init__(self, cluster: Cluster, cilium: Cilium, folder: Path, logs: Path) -> None:
        self._cluster, self._api, self._cilium = cluster, cluster.api, cilium
        self._folder, self._logs = folder, logs

    async def run(self) -> None:
        stops: dict[str, asyncio.Event] = {}
        async with asyncio.TaskGroup() as lives:
            async for _ in changes(self._cluster.pods):
                pods = {pod["metadata"]["uid"]: pod for pod in self._cluster.pods.values()}
                for uid in stops.keys() - pods.keys():
                    stops.pop(uid).set()
                for uid, pod in pods.items():
                    if uid not in stops:
                        stops[uid] = asyncio.Event()
                        lives.create_task(self._live(pod, stops[uid]))
                    if "deletionTimestamp" in pod["metadata"]:
                        stops[uid].set()

    async def _live(self, pod: Json, stop: asyncio.Event) -> None:
        uid = pod["metadata"]["uid"]
        async with asyncio.TaskGroup() as group:
            work = group.create_task(self._wire_and_run(pod))
            await stop.wait()
            work.cancel()
        shutil.rmtree(self._folder / uid, ignore_errors=True)
        await self._api.delete(_path(pod), {"gracePeriodSeconds": 0, "preconditions": {"uid": uid}})

    async def _wire_and_run(self, pod: Json) -> None:
        status, agent = _Status(self._api, pod), self._cilium.agent
        async with contextlib.AsyncExitStack() as stack:
            network = PodNetwork(addresses.NODES[self._cluster.node_name]) if pod["spec"].get("hostNetwork") else None
            if not network and not agent.has_started.is_set():
                await status.waiting("ContainerCreating", "network is not ready: cni plugin not initialized")
                await agent.has_started.wait()
            while not network:
                try:
                    network = await stack.enter_async_context(agent.wiring(pod))
                except container.CannotStart as obstacle:
                    await status.waiting(obstacle.reason, str(obstacle))
                    await asyncio.sleep(1)
            status.address = network.address
            await self._keep_running(pod, network, status)

    async def _keep_running(self, pod: Json, network: PodNetwork, status: _Status) -> None:
        policy = pod["spec"]["restartPolicy"]
        for attempt in itertools.count(1):
            try:
                code = await self._run_once(pod, network, status)
            except container.CannotStart as obstacle:
                await status.waiting(obstacle.reason, str(obstacle))
            else:
                if policy == "Never" or (policy == "OnFailure" and code == 0):
                    await status.ended(code)
                    return
                status.restarts += 1
                await status.waiting("CrashLoopBackOff", f"back-off restarting: it exited with {code}")
            await until(self._cluster.nodes, lambda: not self._must_crash(pod))
            await asyncio.sleep(min(attempt, _LONGEST_BACKOFF_SECONDS))

    async def _run_once(self, pod: Json, network: PodNetwork, status: _Status) -> int:
        output = log_file(self._logs, pod)
        output.touch()
        try:
            resolved = await container.resolve(self._api, pod, network, self._folder / pod["metadata"]["uid"])
            workload = workloads.choose(self._cilium, pod)(Start(self._api, resolved, output, status.running))
            code = await processes.first(workload, self._crash_when_asked(pod))
        except (OSError, ValueError, LookupError) as problem:
            log.warning("%s/%s did not start: %s", *key(pod), problem)
            output.write_text(f"{problem}\n")
            return _START_ERROR
        return code if code >= 0 else 128 - code

    async def _crash_when_asked(self, pod: Json) -> int:
        await until(self._cluster.nodes, lambda: self._must_crash(pod))
        return 1

    def _must_crash(self, pod: Json) -> bool:
        return bool(self._cluster.annotation(CRASH) == pod["spec"]["containers"][0]["name"])
