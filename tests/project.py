"""A Pulumi project on a bench, driven as its user would drive it."""

import contextlib
import dataclasses
import json
import re
import time
from pathlib import Path

import yaml

from bench import Bench
from bench.projects import copy_shipped, write_stack
from bordure import upstream
from bordure.controllers.cilium import versions

from .data import CHECKOUT

NODE = "192.0.2.10"
PROGRAM = (CHECKOUT / "__main__.py").read_text()


def eventually(attempt, timeout=60):
    """The first true value that `attempt` gives."""
    deadline = time.monotonic() + timeout
    while not (value := attempt()):
        assert time.monotonic() < deadline, f"still {value!r} after {timeout} s"
        time.sleep(0.3)
    return value


@contextlib.contextmanager
def running_bench(folder, agent="stand-in"):
    cluster = Bench(folder, agent)
    try:
        cluster.up()
        yield cluster
    finally:
        cluster.down()


def with_cilium(bench):
    """Gives it the Gateway API's CRDs, and Cilium from plain `helm install`: LB-IPAM and L2, but no pool."""
    values = {
        "kubeProxyReplacement": True,
        "k8sServiceHost": "auto",
        "operator": {"replicas": 1},
        "gatewayAPI": {"enabled": True, "enableAlpn": True},
        "l2announcements": {"enabled": True},
        "k8sClientRateLimit": {"qps": 100, "burst": 200},  # Each announced Service has a lease to renew.
    }
    crds = upstream.gateway_api_files(versions.MINORS[1, 20].gateway_api)
    bench.run("kubectl", "apply", "--server-side", *(f"--filename={file}" for file in crds))
    bench.run("kubectl", "wait", "--for=condition=Established", "crd", "--all")
    chart = upstream.chart("cilium", versions.CILIUM)
    bench.run("helm", "install", "cilium", chart, "-n", "kube-system", "-f", "-", input=yaml.dump(values))
    bench.run("kubectl", "wait", "--for=condition=Accepted", "gatewayclass/cilium", "--timeout=180s")
    return bench


@dataclasses.dataclass(frozen=True)
class Answer:
    exit_code: int
    status: int
    http_version: str
    location: str | None
    body: str
    certificates: str
    headers: dict

    @property
    def echo(self):
        return json.loads(self.body)

    @property
    def backend(self):
        """The message of the echo server that answered, if one did."""
        return self.echo["message"] if self.status == 200 else None


class Project:
    """A copy of the shipped project in a folder of its own, with one stack."""

    def __init__(self, bench, folder, stack="banc"):
        self.bench = bench
        self.folder = Path(folder)
        self.stack = stack
        self.env = {"PYTHONDONTWRITEBYTECODE": None}
        copy_shipped(self.folder)

    def init(self, config=None):
        if config is not None:
            self.configure(config)
        self.run("pulumi", "stack", "init", self.stack)
        return self

    def configure(self, config):
        write_stack(self.folder, config, self.stack)

    def write(self, name, objects):
        """A YAML file in the project, for an app's `manifests`."""
        (self.folder / name).write_text(yaml.safe_dump_all(objects))
        return name

    def run(self, *argv, env=None, **options):
        return self.bench.run(*argv, cwd=self.folder, env=self.env | (env or {}), **options)

    def pulumi(self, *argv, **options):
        return self.run("pulumi", *argv, "--stack", self.stack, "--non-interactive", **options)

    def up(self, *argv):
        """Gives Pulumi's output."""
        return self.pulumi("up", "--yes", "--skip-preview", *argv).stdout

    @contextlib.contextmanager
    def meanwhile(self, operation):
        """Runs `up` or `destroy` during the block, and gives its process and its log. It must then succeed."""
        argv = ("pulumi", operation, "--yes", "--skip-preview", "--stack", self.stack, "--non-interactive")
        log = self.folder / f"{operation}.log"
        with (
            log.open("w") as output,
            self.bench.popen(*argv, cwd=self.folder, env=self.env, stdout=output, stderr=output) as run,
        ):
            yield run, log
            assert run.wait(400) == 0, log.read_text()

    def failing_up(self, *argv):
        """Gives the diagnostics, which hold the findings without the progress before them."""
        result = self.pulumi("up", "--yes", "--skip-preview", *argv, check=False)
        assert result.returncode != 0, f"up passed:\n{result.stdout}"
        said, program = result.stdout + result.stderr, self.folder / "__main__.py"
        # Pulumi interrupts a program after a failure. Only `read_plan` may keep Python from saying so.
        is_interrupted = "KeyboardInterrupt" in said and "read_plan" not in program.read_text()
        if is_interrupted:  # The interrupt may come while the SDK handles the engine's shutdown.
            of_shutdown = r"Resource monitor has terminated|.*\n.*UNAVAILABLE\n.*resource monitor shut down"
            assert not re.search(rf"^ *[\w.]+(Error|Exception): (?!{of_shutdown})", said, re.M), said
        else:
            assert "Traceback" not in said, said
        return result.stdout.partition("Diagnostics:")[2] + result.stderr

    def changes(self):
        """What a preview would do: `{"update": {NAME, ...}, ...}`."""
        changes = {}
        for step in json.loads(self.pulumi("preview", "--json").stdout)["steps"]:
            if step["op"] != "same":
                changes.setdefault(step["op"], set()).add(step["urn"].rpartition("::")[2])
        return changes

    def outputs(self):
        return json.loads(self.pulumi("stack", "output", "--json").stdout)

    def state(self):
        return json.loads(self.pulumi("stack", "export").stdout)["deployment"].get("resources", [])

    def bordure(self, *argv, **options):
        """Gives the exit code and the JSON."""
        result = self.run("bordure", *argv, "--format", "json", check=False, **options)
        assert result.stdout, result.stderr
        return result.returncode, json.loads(result.stdout)

    def kubectl(self, *argv, **options):
        return self.run("kubectl", *argv, **options)

    def get(self, kind, name, namespace="default"):
        """None if it does not exist."""
        text = self.kubectl("get", kind, name, "-n", namespace, "-o", "json", "--ignore-not-found").stdout
        return json.loads(text) if text else None

    def apply(self, objects, **options):
        return self.kubectl("apply", "-f", "-", input=yaml.safe_dump_all(objects), **options)

    def trust(self, pem=None):
        """Has `curl` verify against these roots; by default, the stack's exported CA."""
        (self.folder / "ca.pem").write_text(pem or self.outputs()["caCertificate"])

    def curl(self, url, *argv, address=NODE):
        roots = ["--cacert", "ca.pem"] if (self.folder / "ca.pem").exists() else []
        options = ["--silent", "--max-time", "5", "--connect-to", f"::{address}:"]
        options += ["--write-out", "\n%{json}%{stderr}%{header_json}"]
        result = self.run("curl", *options, *roots, *argv, url, check=False)
        body, _, report = result.stdout.rpartition("\n")
        seen = json.loads(report)
        status, version = seen["response_code"], str(seen["http_version"])
        headers = {name.lower(): ", ".join(values) for name, values in json.loads(result.stderr).items()}
        return Answer(result.returncode, status, version, seen["redirect_url"], body, seen["certs"] or "", headers)

    def audit_log(self):
        """Every write that the API server has finished, oldest first."""
        events = map(json.loads, (self.bench.logs / "audit.log").read_text().splitlines())
        return [event for event in events if event["stage"] == "ResponseComplete" and "objectRef" in event]

    def written(self, since=0):
        """The objects made or applied from that entry of the audit log on, without dry runs and statuses."""
        applies = (event for event in self.audit_log()[since:] if event["verb"] in ("create", "patch"))
        references = (event["objectRef"] for event in applies if "dryRun" not in event["requestURI"])
        return [reference for reference in references if "subresource" not in reference]
