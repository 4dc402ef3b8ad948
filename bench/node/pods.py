"""In place of the scheduler and the kubelet: binds pods, runs them and reports on them."""

import asyncio
import datetime
import ipaddress
import itertools
import logging
import shutil
from pathlib import Path

from .. import addresses
from . import container
from .api import Api, Cluster, Json, changes, key, labels
from .workloads import Start, Workloads

_LONGEST_BACKOFF_SECONDS = 10
_START_ERROR = 128

log = logging.getLogger(__name__)


def now() -> str:
    return datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def log_file(logs: Path, pod: Json) -> Path:
    return logs / "pods" / f"{'_'.join(key(pod))[:200]}_{pod['metadata']['uid'][:8]}.log"


def _path(pod: Json) -> str:
    return "/api/v1/namespaces/{}/pods/{}".format(*key(pod))


def _host_ports(pod: Json) -> set[int]:
    return {port["hostPort"] for port in container.ports(pod) if "hostPort" in port}


def has_ended(pod: Json) -> bool:
    return pod["status"].get("phase") in ("Succeeded", "Failed")


class _Status:
    """Writes one pod's status."""

    def __init__(self, api: Api, pod: Json, address: str) -> None:
        self._api, self._pod, self._address = api, pod, address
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
            "Ready": is_ready,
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
            "hostIP": addresses.NODE,
            "podIP": self._address,
            "podIPs": [{"ip": self._address}],
            "conditions": [
                {"type": name, "status": str(holds), "lastTransitionTime": now()} for name, holds in conditions.items()
            ],
            "containerStatuses": [
                {"name": one["name"], "image": one["image"], "imageID": "", **common}
                for one in self._pod["spec"]["containers"]
            ],
        }
        await _patch_status(self._api, self._pod, status)


async def _patch_status(api: Api, pod: Json, status: Json) -> None:
    # The uid keeps this from landing on a later pod of the same name.
    await api.patch(f"{_path(pod)}/status", {"metadata": {"uid": pod["metadata"]["uid"]}, "status": status})


class Pods:
    def __init__(self, cluster: Cluster, workloads: Workloads, folder: Path, logs: Path) -> None:
        self._cluster, self._api, self._workloads = cluster, cluster.api, workloads
        self._folder, self._logs = folder, logs
        self._addresses = itertools.cycle(ipaddress.IPv4Network(addresses.POD_NETWORK).hosts())
        self._stops: dict[str, asyncio.Event] = {}
        """By uid, for each pod that this node has taken."""
        self._held_ports: dict[str, set[int]] = {}
        self._changed = asyncio.Event()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as lives:
            async for _ in changes(self._cluster.pods, self._cluster.nodes, also=self._changed):
                pods = {pod["metadata"]["uid"]: pod for pod in self._cluster.pods.values()}
                for uid in self._stops.keys() - pods.keys():
                    self._stops.pop(uid).set()
                for uid, pod in pods.items():
                    if uid not in self._stops and await self._admit(pod):
                        self._stops[uid], self._held_ports[uid] = asyncio.Event(), _host_ports(pod)
                        lives.create_task(self._live(pod, self._stops[uid]))
                    if uid in self._stops and "deletionTimestamp" in pod["metadata"]:
                        self._stops[uid].set()

    async def _admit(self, pod: Json) -> bool:
        if "nodeName" in pod["spec"]:
            return bool(pod["spec"]["nodeName"] == addresses.NODE_NAME)
        if not pod["spec"].get("nodeSelector", {}).items() <= labels(self._cluster.node).items():
            obstacle = "didn't match Pod's node affinity/selector"
        elif any(_host_ports(pod) & held for held in self._held_ports.values()):
            obstacle = "didn't have free ports for the requested pod ports"
        else:
            return True
        if not pod["status"].get("conditions"):
            condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
            message = f"0/1 nodes are available: 1 node(s) {obstacle}."
            await _patch_status(self._api, pod, {"conditions": [condition | {"message": message}]})
        return False

    async def _live(self, pod: Json, stop: asyncio.Event) -> None:
        uid = pod["metadata"]["uid"]
        if "nodeName" not in pod["spec"]:
            binding = {"metadata": {"name": key(pod)[1], "uid": uid}, "target": {"name": addresses.NODE_NAME}}
            await self._api.create(f"{_path(pod)}/binding", binding)
        async with asyncio.TaskGroup() as group:
            work = group.create_task(self._keep_running(pod, self._folder / uid))
            await stop.wait()
            work.cancel()
        shutil.rmtree(self._folder / uid, ignore_errors=True)
        del self._held_ports[uid]
        self._changed.set()
        await self._api.delete(_path(pod), {"gracePeriodSeconds": 0, "preconditions": {"uid": uid}})

    async def _keep_running(self, pod: Json, folder: Path) -> None:
        address = addresses.NODE if pod["spec"].get("hostNetwork") else str(next(self._addresses))
        status = _Status(self._api, pod, address)
        policy = pod["spec"]["restartPolicy"]
        for attempt in itertools.count(1):
            try:
                code = await self._run_once(pod, address, folder, status)
            except container.CannotStart as obstacle:
                await status.waiting(obstacle.reason, str(obstacle))
            else:
                if policy == "Never" or (policy == "OnFailure" and code == 0):
                    await status.ended(code)
                    return
                status.restarts += 1
                await status.waiting("CrashLoopBackOff", f"back-off restarting: it exited with {code}")
            await asyncio.sleep(min(attempt, _LONGEST_BACKOFF_SECONDS))

    async def _run_once(self, pod: Json, address: str, folder: Path, status: _Status) -> int:
        output = log_file(self._logs, pod)
        output.touch()
        try:
            resolved = await container.resolve(self._api, pod, address, folder)
            code = await self._workloads.choose(pod)(Start(resolved, output, status.running))
        except (OSError, ValueError, LookupError) as problem:
            log.warning("%s/%s did not start: %s", *key(pod), problem)
            output.write_text(f"{problem}\n")
            return _START_ERROR
        return code if code >= 0 else 128 - code
