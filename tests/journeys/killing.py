"""Kills `pulumi up` when it has reached a given point."""

import contextlib
import dataclasses
import os
import re
import signal
import subprocess
import time
from pathlib import Path


@dataclasses.dataclass(frozen=True)
class Point:
    name: str
    sign: str
    """A regular expression for a new line of Pulumi's output, or of the API server's audit log."""
    in_audit_log: bool = False


def _begun(name, resource):
    return Point(name, rf" {re.escape(resource)} creating")


def helm_record(release):
    """Helm writes its record, as pending, before the first object."""
    return Point(f"helm-{release}", rf'"verb":"create".*"name":"sh\.helm\.release\.v1\.{release}\.v\d+"', True)


POINTS = (
    _begun("identity", "identity"),
    Point("first-crd", r'"verb":"patch".*"resource":"customresourcedefinitions"', True),
    helm_record("cilium"),
    _begun("operator-starting", "cilium-ready"),
    _begun("admission-policy", "bordure-routes.demo"),
    helm_record("cert-manager"),
    _begun("private-root", "private-roots"),
    Point("gateway", r'"verb":"(create|patch)".*"objectRef":\{"resource":"gateways"', True),
    _begun("workload", "demo/podinfo-v1"),
    _begun("app-gate", "gate/podinfo"),
)
"""Of a first run of the banc stack, in order."""


@contextlib.contextmanager
def up_until(project, point, timeout=900, status=-signal.SIGKILL):
    """Enters when the run has reached the point, and kills it on the way out."""
    output = project.folder / "killed.log"
    argv = ("pulumi", "up", "--yes", "--skip-preview", "--non-interactive", "--stack", project.stack)
    with output.open("w") as sink, (project.bench.logs / "audit.log" if point.in_audit_log else output).open() as log:
        log.seek(0, os.SEEK_END)
        options = {"stdin": subprocess.DEVNULL, "stdout": sink, "stderr": sink, "start_new_session": True}
        run = project.bench.popen(*argv, cwd=project.folder, env=project.env, **options)
        try:
            deadline, unread = time.monotonic() + timeout, ""
            while not re.search(point.sign, unread := unread.rpartition("\n")[2] + log.read()):
                assert run.poll() is None and time.monotonic() < deadline, f"no {point.name}:\n{output.read_text()}"
                time.sleep(0.005)
            yield run
        finally:
            kill_session(run)
    assert run.returncode == status, f"it ended otherwise:\n{output.read_text()}"


def kill_up_at(project, point):
    with up_until(project, point):
        pass


def interrupt_up_at(project, point):
    """Presses Ctrl-C once, and waits until Pulumi has ended."""
    with up_until(project, point, status=1) as run:
        os.killpg(run.pid, signal.SIGINT)
        run.wait(120)


def kill_session(run):
    """Pulumi gives each plugin a process group of its own. Left alive, the provider would finish Helm's install."""
    groups = {run.pid}
    while groups:
        for group in groups:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(group, signal.SIGKILL)
        groups = set(_living_groups(run.pid))
    run.wait()


def _living_groups(session):
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            state, _, group, its_session = stat.read_text().rpartition(")")[2].split()[:4]
            if int(its_session) == session and state != "Z":
                yield int(group)
