"""Finds values that a chart's templates refuse. Only Helm can run those."""

import json
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from ..kube.helm_values import value_at
from ..kube.objects import Json
from .expressions import Unsupported
from .problems import Problem

_PATIENCE_SECONDS = 60
_CILIUM_NEEDS = (
    ("hubble.ui.enabled", ("hubble.relay.enabled", "hubble.ui.standalone.enabled")),
    ("hubble.relay.enabled", ("hubble.enabled",)),
)


def common_problems(chart: str, values: Json) -> Iterator[Problem]:
    """Yield the commonest refusals, for machines without Helm. `values` must include the chart's defaults."""
    if chart != "cilium":
        return
    for path, others in _CILIUM_NEEDS:
        if value_at(values, path) and not any(value_at(values, other) for other in others):
            yield Problem(tuple(path.split(".")), f"{path} needs {others[0]}", f"Set {others[0]} to true.")
    if all(value_at(values, key) for key in ("k8sServiceHost", "k8sServiceHostRef.name", "k8sServiceHostRef.key")):
        fix = 'Use cluster.apiServer, or set k8sServiceHost to "" beside it.'
        yield Problem(("k8sServiceHostRef",), "k8sServiceHostRef excludes k8sServiceHost, which bordure sets", fix)


def problem(archive: Path | None, values: Json) -> Problem | None:
    """Return why `helm template` refuses the values, or None. Raise Unsupported if Helm itself fails.

    The result is also None without Helm or the packaged chart, since bordure requires neither.
    """
    if archive is None or (helm := shutil.which("helm")) is None:
        return None
    # There is no cluster to look anything up in, so it is taken to have what the chart asks of it.
    values = values | ({"k8sServiceHost": "cluster.invalid"} if values.get("k8sServiceHost") == "auto" else {})
    argv = [helm, "template", str(archive), "--values=-", "--kube-version=1.34.0", "-a=monitoring.coreos.com/v1"]
    try:
        done = subprocess.run(
            argv, input=json.dumps(values), capture_output=True, text=True, timeout=_PATIENCE_SECONDS, check=False
        )
    except (OSError, subprocess.TimeoutExpired) as failure:
        raise Unsupported(f"helm did not run: {failure}") from failure
    if not done.returncode:
        return None
    said = re.search(r"^Error: (?:execution error at \S+ )?(.*)", done.stderr, re.MULTILINE)
    if said is None or "templates/" not in done.stderr:
        raise Unsupported(f"helm failed: {done.stderr.strip()}")
    return Problem((), said[1], "Change the values that it names.")
