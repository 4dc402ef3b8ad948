"""Runs curl in a pod, for an edge that this machine cannot reach."""

import base64
import io
import shlex
import tarfile
from pathlib import Path

from .. import upstream
from ..cluster import workloads
from ..cluster.api import ApiClient
from ..cluster.waiting import Pending, wait_for
from ..findings import Code, error
from ..kube import kinds
from ..kube.objects import Manifest
from ..plan.steps import StepOptions
from . import curl

LABEL = {"app.kubernetes.io/name": "bordure-probe"}

_STARTING_SECONDS = 30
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

    def run(folder: Path) -> None:
        patience = options.timeout + _STARTING_SECONDS
        pod = cluster.create(_pod(namespace, options.probe_image, _packed(folder), patience))
        try:
            wait_for(lambda: _require_ended(cluster, pod), patience)
            _unpack(cluster.log(pod), folder)
        finally:
            cluster.delete(pod)

    return run


def _pod(namespace: str, image: str | None, folder: str, seconds: int) -> Manifest:
    container = {
        "name": "curl",
        "image": image or upstream.CURL_IMAGE,
        "command": ["sh", "-c", _SCRIPT],
        "env": [{"name": "FOLDER", "value": folder}],
        "resources": {"requests": {"cpu": "10m", "memory": "32Mi"}, "limits": {"memory": "256Mi"}},
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    spec = {
        "restartPolicy": "Never",
        "activeDeadlineSeconds": seconds,
        "automountServiceAccountToken": False,
        "securityContext": {"runAsNonRoot": True, "runAsUser": 65534, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [container],
    }
    metadata = {"generateName": "bordure-probe-", "namespace": namespace, "labels": LABEL}
    return Manifest({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})


def _require_ended(cluster: ApiClient, pod: Manifest) -> None:
    pod = cluster.get(kinds.POD, pod.name, pod.namespace) or pod
    if pod.status.get("phase") not in ("Succeeded", "Failed"):
        raise _failed(f"the probe pod in {pod.namespace}: {workloads.obstacle(pod).reason or 'it has not ended'}")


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
