"""Runs curl in a pod, for an edge that this machine cannot reach."""

import base64
import io
import shlex
import tarfile
from pathlib import Path

from .. import versions
from ..findings import error
from ..objects import Json
from ..steps import Vantage
from . import curl, kinds
from .cluster import Cluster
from .waiting import Pending, wait_for

LABEL = {"app.kubernetes.io/name": "bordure-probe"}

_LIFETIME_SECONDS = 180
# The folder travels as data, in a variable and in the log. No user's text is part of the script.
_SCRIPT = (
    'folder=`mktemp -d` && cd "$folder" && printf %s "$FOLDER" | base64 -d | tar xzf - && '
    f"{{ curl {shlex.join(curl.ARGUMENTS)} > {curl.REPORT} 2> /dev/null; tar czf - . | base64; }}; "
    'cd / && rm -rf "$folder"'
)


def runner(cluster: Cluster, vantage: Vantage) -> curl.Runner:
    """Where the requests of a step or a command start."""
    namespace = vantage.probe_namespace
    if namespace is None:
        return curl.run_here

    def run(folder: Path) -> None:
        name = cluster.create(_pod(namespace, vantage.probe_image, _packed(folder)))["metadata"]["name"]
        try:
            wait_for(lambda: _require_ended(cluster, namespace, name), min(vantage.timeout + 30, _LIFETIME_SECONDS))
            _unpack(cluster.log(namespace, name, "curl"), folder)
        finally:
            cluster.delete(kinds.POD, name, namespace)

    return run


def _pod(namespace: str, image: str | None, folder: str) -> Json:
    container = {
        "name": "curl",
        "image": image or versions.CURL_IMAGE,
        "command": ["sh", "-c", _SCRIPT],
        "env": [{"name": "FOLDER", "value": folder}],
        "resources": {"requests": {"cpu": "10m", "memory": "32Mi"}, "limits": {"memory": "256Mi"}},
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    spec = {
        "restartPolicy": "Never",
        "activeDeadlineSeconds": _LIFETIME_SECONDS,
        "automountServiceAccountToken": False,
        "securityContext": {"runAsNonRoot": True, "runAsUser": 65534, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [container],
    }
    metadata = {"generateName": "bordure-probe-", "namespace": namespace, "labels": LABEL}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def _require_ended(cluster: Cluster, namespace: str, name: str) -> None:
    status = (cluster.get(kinds.POD, name, namespace) or {}).get("status", {})
    if status.get("phase") in ("Succeeded", "Failed"):
        return
    states = (container.get("state", {}).get("waiting", {}) for container in status.get("containerStatuses", ()))
    reason = next((state["message"] for state in states if state.get("message")), "it has not ended")
    raise _failed(f"the probe pod in {namespace}: {reason}")


def _failed(message: str) -> Pending:
    fix = "Set gate.image to an image with sh, tar, base64 and curl that the nodes can pull, or gate.from to here."
    return Pending(error("probe-pod-failed", message, fix))


def _packed(folder: Path) -> str:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for file in folder.iterdir():
            archive.add(file, file.name)
    return base64.b64encode(buffer.getvalue()).decode()


def _unpack(log: str, folder: Path) -> None:
    """Takes only plain files, and only by their last name."""
    try:
        with tarfile.open(fileobj=io.BytesIO(base64.b64decode(log))) as archive:
            for member in archive:
                if member.isfile() and (content := archive.extractfile(member)):
                    (folder / Path(member.name).name).write_bytes(content.read())
    except (tarfile.TarError, ValueError, EOFError) as problem:
        raise _failed(f"the probe pod gave no result: {log[:200]!r}") from problem
