"""What a GitOps repository costs to read, against a commit that built each kustomization alone and every time."""

import io
import os
import resource
import shutil
import subprocess
import sys
import tarfile
import time
from pathlib import Path

from bench import BenchError, mirror
from bench.sandbox import CHECKOUT
from bench.tools import conda

from .timing import Cost, Result, in_turns

_BASELINE = "6b677fe"
_APPS = 60
"""Every third app is a chart, which the baseline does not render."""

_GATEWAY = """\
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: edge, namespace: gateway}
spec:
  gatewayClassName: cilium
  listeners: [{name: http, port: 80, protocol: HTTP, allowedRoutes: {namespaces: {from: All}}}]
"""
_SYNC = """\
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: NAME, namespace: flux-system}
spec:
  path: ./apps/NAME
  targetNamespace: NAME
  sourceRef: {kind: GitRepository, name: flux-system}
  postBuild: {substitute: {DOMAIN: example.org}}
  patches:
  - target: {kind: Deployment}
    patch: "{apiVersion: apps/v1, kind: Deployment, metadata: {name: any}, spec: {replicas: 2}}"
"""
_APP = """\
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: web}
spec:
  parentRefs: [{name: edge, namespace: gateway}]
  hostnames: ["HOST"]
  rules: [{backendRefs: [{name: web, port: 80}]}]
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: web, lifecycle: {preStop: {sleep: {seconds: 5}}}}]}
"""
_RELEASE = """\
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: web}
spec:
  chart: {spec: {chart: ./chart, sourceRef: {kind: GitRepository, name: flux-system}}}
  values: {host: "HOST"}
"""


def measure(folder: Path, runs: int) -> list[Result]:
    _write(repository := folder / "repository")
    archive = subprocess.run(["git", "archive", _BASELINE, "bordure"], cwd=CHECKOUT, capture_output=True, check=True)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(baseline := folder / "baseline", filter="data")
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    env |= {"PATH": f"{conda.programs()}{os.pathsep}{env['PATH']}", "XDG_CACHE_HOME": str(folder / "cache")}
    env["BORDURE_MIRROR"] = os.pathsep.join(map(str, mirror()))

    def run(code: Path, *argv: str, expected: str) -> Cost:
        start, used = time.perf_counter(), _used_seconds()
        command = [sys.executable, "-m", "bordure", *argv, "-C", str(repository), "-f", "."]
        done = subprocess.run(command, cwd=code, env=env, capture_output=True, text=True, check=False)
        if done.returncode or expected not in done.stdout:
            raise BenchError(f"{argv} did not say {expected!r}:\n{done.stdout}{done.stderr}")
        return Cost(time.perf_counter() - start, 0, 0, {"all": _used_seconds() - used})

    def first() -> Cost:
        shutil.rmtree(folder / "cache/bordure/results", ignore_errors=True)
        return run(CHECKOUT, "check", expected=f" {_APPS} HTTPRoutes")

    sides = {
        "baseline": lambda: run(baseline, "check", expected=f" {_APPS - _APPS // 3} HTTPRoutes"),
        "first": first,
        "next": lambda: run(CHECKOUT, "explain", "http://app-0.example.org/", expected="goes to app-0/web:80"),
    }
    before, *costs = in_turns(sides, runs).values()
    results = []
    for work, cost, target in zip(("A first `check`", "The next `explain`"), costs, (0.5, 0.2), strict=True):
        title = f"{work} of {_APPS} Flux apps, against `check` at {_BASELINE}"
        results.append(Result(title, cost.seconds, before.seconds, target))
        results.append(Result(f"{title}, processor time", cost.cpu_seconds["all"], before.cpu_seconds["all"], target))
    return results


def _used_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _write(folder: Path) -> None:
    names = [f"app-{number}" for number in range(_APPS)]
    files = {
        "flux.yaml": _GATEWAY + "".join(_SYNC.replace("NAME", name) for name in names),
        "chart/Chart.yaml": "{apiVersion: v2, name: web, version: 1.0.0}",
        "chart/templates/app.yaml": _APP.replace("HOST", "{{ .Values.host }}"),
    }
    for number, name in enumerate(names):
        files[f"apps/{name}/kustomization.yaml"] = "resources: [app.yaml]"
        files[f"apps/{name}/app.yaml"] = (_APP if number % 3 else _RELEASE).replace("HOST", f"{name}.${{DOMAIN}}")
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
