"""A stack in a backend of its own, under the real Pulumi CLI, with stand-ins for the cluster and Pulumi Cloud."""

import base64
import contextlib
import copy
import gzip
import http.server
import json
import os
import signal
import socket
import subprocess
import sys
import threading

from click.testing import CliRunner

from bench.projects import minimal_config, write_stack
from bordure.cli import main
from bordure.kube import kinds
from bordure.kube.objects import Manifest
from tests.journeys.killing import kill_session
from tests.project import eventually

PROGRAM = """
import pathlib, time, pulumi

pathlib.Path("started").touch()
for _ in range(1200):
    if pathlib.Path("go").exists():
        break
    time.sleep(0.1)
pulumi.ComponentResource("test:index:Note", "newer")
"""


def resource(type_, name, component=None, **fields):
    qualified = f"bordure:index:{component}${type_}" if component else type_
    return {"urn": f"urn:pulumi:banc::bordure::{qualified}::{name}", "type": type_, "custom": True, **fields}


def step(name, component, stdout="", cluster="cluster"):
    inputs = {"create": f"sh .bordure/steps/banc.{cluster} Step"}
    return resource("command:local:Command", name, component, inputs=inputs, outputs={"stdout": stdout})


def document(resources, pending=()):
    operations = [{"type": action, "resource": each} for action, each in pending]
    return {"version": 3, "deployment": {"resources": list(resources), "pending_operations": operations}}


class FakeCluster:
    """Has a UID, the stacks' claims, and at most one record of Helm's: that of Cilium."""

    context = "banc"
    server = "https://banc.test"

    def __init__(self):
        self.uid = "old"
        self.record = None
        self.claims = None
        self.patches = []

    def set_release(self, status):
        content = {"info": {"status": status}, "config": {"commonLabels": {"bordure/stack": "banc"}}}
        packed = base64.b64encode(base64.b64encode(gzip.compress(json.dumps(content).encode()))).decode()
        metadata = {"name": "cilium.v1", "namespace": "kube-system", "labels": {"version": "1", "status": status}}
        metadata["resourceVersion"] = "7"
        self.record = {"metadata": metadata, "data": {"release": packed}}

    def get(self, kind, name, namespace=None):
        if kind == kinds.CONFIG_MAP:
            return self.claims and Manifest({"data": self.claims})
        return Manifest({"metadata": {"uid": self.uid}} if kind == kinds.NAMESPACE else copy.deepcopy(self.record))

    def list(self, kind, namespace, *, labels, only_metadata):
        return [Manifest(self.record)] if self.record and labels.endswith("name=cilium") else []

    def patch(self, target, changes):
        assert changes["metadata"]["resourceVersion"] == "7"
        self.patches.append(changes["metadata"]["labels"]["status"])


class Stack:
    def __init__(self, root):
        self.root = root
        self.folder = root / "my project"
        self.backend = root / "backend"
        self.cluster = FakeCluster()
        self.folder.mkdir()
        self.backend.mkdir()
        runtime = {"name": "python", "options": {"virtualenv": sys.prefix}}
        (self.folder / "Pulumi.yaml").write_text(json.dumps({"name": "bordure", "runtime": runtime}))
        (self.folder / "__main__.py").write_text(PROGRAM)
        write_stack(self.folder, minimal_config())

    def pulumi(self, *argv, text=None):
        argv = ["pulumi", *argv, "--stack", "banc", "--non-interactive"]
        with subprocess.Popen(argv, cwd=self.folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as run:
            output, _ = run.communicate(text, timeout=120)
        assert run.returncode == 0, output
        return output

    @property
    def file(self):
        return min(self.backend.rglob("banc.json"))

    def put(self, resources, pending=()):
        """Straight into the file, since an import drops unfinished operations."""
        latest = document(resources, pending)["deployment"]
        self.file.write_text(json.dumps({"version": 3, "checkpoint": {"stack": "banc", "latest": latest}}))

    def export(self):
        return json.loads(self.pulumi("stack", "export"))

    def names(self):
        return [each["urn"].rpartition("::")[2] for each in self.export()["deployment"]["resources"]]

    def lock(self, pid, host=None, folder="organization/bordure/banc"):
        file = next(self.backend.rglob(".pulumi")) / "locks" / folder / f"{pid}.json"
        file.parent.mkdir(parents=True, exist_ok=True)
        holder = {"pid": pid, "username": "ada", "hostname": host or socket.gethostname()}
        file.write_text(json.dumps(holder | {"timestamp": "2026-01-02T03:04:05Z"}))
        return file

    def locks(self):
        return [file for file in self.backend.glob("**/locks/**/*") if file.is_file()]

    def files(self):
        """Of the backend and the project. A write of the same bytes shows too."""
        found = [*self.backend.rglob("*"), *self.folder.rglob("*")]
        return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in found}

    def bordure(self, command, *argv):
        argv = [command, "--stack", "banc", "-C", str(self.folder), *argv]
        return CliRunner().invoke(main, argv, catch_exceptions=False)

    def report(self, command, *argv):
        """The JSON object, with the exit status and the findings' codes as `verdict`."""
        result = self.bordure(command, *argv, "--format", "json")
        report = json.loads(result.stdout)
        return report | {"verdict": (result.exit_code, *(finding["code"] for finding in report["findings"]))}

    @contextlib.contextmanager
    def running(self):
        """A real `up` that holds the lock, until the file `go` appears."""
        argv = ["pulumi", "up", "--yes", "--skip-preview", "--non-interactive", "--stack", "banc"]
        run = subprocess.Popen(argv, cwd=self.folder, stdin=subprocess.DEVNULL, start_new_session=True)
        try:
            eventually(lambda: (self.folder / "started").exists() or run.poll() is not None)
            assert run.poll() is None
            yield run
        finally:
            kill_session(run)


def kill_unreaped(run):
    os.kill(run.pid, signal.SIGKILL)
    os.waitid(os.P_PID, run.pid, os.WEXITED | os.WNOWAIT)


class FakeCloud(http.server.ThreadingHTTPServer):
    """As much of Pulumi Cloud's API as the CLI asks for here. Another stack is always being updated."""

    def __init__(self, state):
        super().__init__(("127.0.0.1", 0), _CloudHandler)
        self.state = state
        self.is_updating = False
        self.writes = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def summary(self, name, is_updating):
        where = {"orgName": "ada", "projectName": "bordure", "stackName": name}
        return where | {"activeUpdate": "1", "lastUpdate": 0 if is_updating else 1_700_000_000}


class _CloudHandler(http.server.BaseHTTPRequestHandler):
    STACK = "/api/stacks/ada/bordure/banc"

    def do_GET(self):
        cloud = self.server
        ours = cloud.summary("banc", cloud.is_updating)
        answers = {
            "/api/user": {"githubLogin": "ada"},
            "/api/capabilities": {},
            "/api/user/stacks": {"stacks": [cloud.summary("another", True), ours]},
            self.STACK: ours,
            f"{self.STACK}/export": cloud.state,
            f"{self.STACK}/update/2": {"status": "succeeded"},
        }
        answer = answers.get(self.path.partition("?")[0])
        self.reply(404 if answer is None else 200, answer or {})

    def do_POST(self):
        cloud, action = self.server, self.path.rpartition("/")[2]
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        cloud.writes.append(action)
        if action == "cancel":
            cloud.is_updating = False
        elif cloud.is_updating:
            return self.reply(409, {"code": 409, "message": "Conflict: Another update is currently in progress."})
        else:
            cloud.state = json.loads(gzip.decompress(body))
        return self.reply(200, {"updateId": "2"})

    def reply(self, status, content):
        body = json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
