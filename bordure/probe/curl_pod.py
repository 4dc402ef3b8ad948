"""Runs curl in a pod, for an edge that this machine cannot reach."""

import base64
import io
import math
import shlex
import tarfile
import time
from collections.abc import Sequence
from pathlib import Path

from .. import upstream
from ..cluster import workloads
from ..cluster.api import ApiClient
from ..cluster.waiting import Pending, say, wait_for
from ..findings import Code, FindingsError, error
from ..kube import kinds
from ..kube.objects import Manifest
from ..plan.steps import StepOptions
from . import curl

LABEL = {"app.kubernetes.io/name": "bordure-probe"}

_STARTING_SECONDS = 30
_STUCK_SECONDS = 15
"""How long a pod may be without an address before another node is tried."""
_KEPT_SECONDS = 30
"""How long a Job that has ended is kept, so that its log can be read."""
# The folder travels as data, in a variable and in the log. No user's text is part of the script.
_SCRIPT = (
    'folder=`mktemp -d` && cd "$folder" && printf %s "$FOLDER" | base64 -d | tar xzf - && '
    f"{{ curl {shlex.join(curl.ARGUMENTS)} > {curl.REPORT} 2> /dev/null; tar czf - . | base64; }}; "
    'cd / && rm -rf "$folder"'
)


def runner(cluster: ApiClient, options: StepOptions) -> curl.Runner:
    """Return the runner for a step or a command, which starts curl on this machine or in a pod."""
    namespace = options.probe_namespace
    if namespace is None:
        return curl.run_here

    avoided: list[str] = []

    def run(folder: Path) -> None:
        patience = options.timeout + _STARTING_SECONDS
        try:
            attempt(folder, patience)
        except _Stuck as stuck:
            say(f"trying another node: {stuck.findings[0].message}")
            attempt(folder, patience)

    def attempt(folder: Path, patience: int) -> None:
        job = cluster.create(_job(namespace, options.probe_image, _packed(folder), patience, avoided))
        stuck_from = math.inf if avoided else time.monotonic() + _STUCK_SECONDS
        try:
            pod = wait_for(lambda: _require_ended(cluster, job, stuck_from, avoided), patience)
            _unpack(cluster.log(pod), folder)
        finally:
            cluster.delete(job)

    return run


class _Stuck(FindingsError):
    """The pod's node has not started it, perhaps since that node has no network yet."""


def _job(namespace: str, image: str | None, folder: str, seconds: int, avoided: Sequence[str]) -> Manifest:
    """Return a Job, since the cluster deletes one by itself even if this run is killed."""
    container = {
        "name": "curl",
        "image": image or upstream.CURL_IMAGE,
        "command": ["sh", "-c", _SCRIPT],
        "env": [{"name": "FOLDER", "value": folder}],
        "resources": {"requests": {"cpu": "10m", "memory": "32Mi"}, "limits": {"memory": "256Mi"}},
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    elsewhere = ({"matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": [node]}]} for node in avoided)
    preferred = [{"weight": 100, "preference": term} for term in elsewhere]
    pod = {
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "securityContext": {"runAsNonRoot": True, "runAsUser": 65534, "seccompProfile": {"type": "RuntimeDefault"}},
        "affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}},
        "containers": [container],
    }
    spec = {
        "backoffLimit": 0,
        "activeDeadlineSeconds": seconds + _KEPT_SECONDS,
        "ttlSecondsAfterFinished": _KEPT_SECONDS,
        "template": {"metadata": {"labels": LABEL}, "spec": pod},
    }
    metadata = {"generateName": "bordure-probe-", "namespace": namespace, "labels": LABEL}
    return Manifest({"apiVersion": kinds.JOB.api_version, "kind": "Job", "metadata": metadata, "spec": spec})


def _require_ended(cluster: ApiClient, job: Manifest, stuck_from: float, avoided: list[str]) -> Manifest:
    """Return the Job's pod once it has ended. From `stuck_from` on, give up on a node that has not started it."""
    pod = next(iter(workloads.pods(cluster, job)), None)
    if pod and pod.status.get("phase") in ("Succeeded", "Failed"):
        return pod
    reason = workloads.obstacle(cluster, pod).reason if pod else workloads.last_warning(cluster, job)
    node = pod.spec.get("nodeName") if pod else None
    where = f"in {job.namespace}, on the node {node}" if node else f"in {job.namespace}"
    failure = _failed(f"the probe pod {where}: {reason or 'it has not ended'}")
    if pod and node and time.monotonic() > stuck_from and not pod.status.get("podIP"):
        avoided.append(node)
        raise _Stuck(*failure.findings)
    raise failure


def _failed(message: str) -> Pending:
    fix = "Set gate.image to an image with sh, tar, base64 and curl that the nodes can pull, or gate.from to here."
    return Pending(error(Code.PROBE_POD_FAILED, message, fix))


def _packed(folder: Path) -> str:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for file in folder.iterdir():
            archive.add(file, file.name)
    return base64.b64encode(buffer.getvalue()).decode()


def _unpack(log: str, folder: Path) -> None:
    """Extract the archive in a pod's log. Take only plain files, and drop the folders from their names."""
    try:
        with tarfile.open(fileobj=io.BytesIO(base64.b64decode(log))) as archive:
            for member in archive:
                if member.isfile() and (content := archive.extractfile(member)):
                    (folder / Path(member.name).name).write_bytes(content.read())
    except (tarfile.TarError, ValueError, EOFError) as problem:
        raise _failed(f"the probe pod gave no result: {log[:200]!r}") from problem
