"""A bench: one cluster in one folder."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import addresses, mirrors, traefik
from .errors import BenchError
from .sandbox import CHECKOUT, Argument, Sandbox
from .tools import cache

if TYPE_CHECKING:  # They import cryptography, which `bench/exec` should not wait for.
    from .acme import Acme
    from .control_plane import ControlPlane
    from .kubeadm.cluster import KubeadmCluster

Overrides = Mapping[str, str | None]
"""Variables to lay over the bench's own; None unsets one."""


class Bench:
    """Any number of these, in any process, may stand for the same folder."""

    node_address = addresses.NODE

    def __init__(self, folder: Argument | None = None, agent: str | None = None) -> None:
        """`agent` is `real` or `stand-in`, for `up`. Without it, BORDURE_BENCH_AGENT decides."""
        self._agent = agent or os.environ.get("BORDURE_BENCH_AGENT")
        self.folder = Path(folder or os.environ.get("BORDURE_BENCH") or CHECKOUT / ".bench").absolute()
        self.logs = self.folder / "logs"
        self._state = self.folder / "state"
        self.kubeconfig = self._state / "cluster/kubeconfig"
        self.compiler_lock = self._state / "compiler.lock"
        """While a process holds it, the real agents get no eBPF program compiled."""
        self._settings = self._state / "settings.json"
        self._sandbox = Sandbox(self._state / "processes", self.logs)

    def wants_real_agent(self) -> bool:
        if self._agent and self._agent not in ("real", "stand-in"):
            raise BenchError(f"BORDURE_BENCH_AGENT is {self._agent}; use real or stand-in")
        return self._agent == "real"

    def up(self) -> None:
        """Start the bench unless it runs, and print which parts are real."""
        with cache.locked(self.folder / "lock"):
            if not (self._sandbox.exists() and self._cluster().is_up()):
                self._start()
            elif self._agent and self.wants_real_agent() != self.has_real_nodes():
                raise BenchError(f"the bench in {self.folder} runs with the other agent: run `make bench-down` first")
        parts = json.loads(self._settings.read_text())["parts"]
        print(f"The bench is up in {self.folder}")
        for part, origin in parts.items():
            print(f"  {part:<50}{origin}")

    def down(self) -> None:
        """End every process in the bench, and forget the cluster and its stacks. The logs stay."""
        if self._sandbox.holds_caller():
            raise BenchError("a bench cannot be taken down from inside: run this without bench/exec")
        self._sandbox.destroy()
        shutil.rmtree(self._state, ignore_errors=True)

    def rebuild(self) -> None:
        """Put an empty cluster, with new credentials, at the same address. Stacks and Pebble stay."""
        self.stop_traefik()
        shutil.rmtree(self._state / "kubectl", ignore_errors=True)
        self._cluster().start()

    def run(
        self,
        *argv: Argument,
        cwd: Argument | None = None,
        env: Overrides | None = None,
        input: str | None = None,
        timeout: float = 600,
        check: bool = True,
    ) -> subprocess.CompletedProcess[str]:
        """Run a command inside. A timeout, or with `check` a failure, raises an error with both streams."""
        pipe = subprocess.PIPE
        process = self.popen(*argv, cwd=cwd, env=env, stdin=pipe, stdout=pipe, stderr=pipe, process_group=0)
        command = shlex.join(map(str, argv))
        try:
            stdout, stderr = process.communicate(input or "", timeout)
        except subprocess.TimeoutExpired as late:
            streams = (stream.decode(errors="replace") for stream in (late.stdout or b"", late.stderr or b""))
            raise BenchError(_report(f"{command} did not end within {timeout} s", *streams)) from None
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        if check and process.returncode:
            raise BenchError(_report(f"{command} exited with {process.returncode}", stdout, stderr))
        return subprocess.CompletedProcess(argv, process.returncode, stdout, stderr)

    def popen(
        self, *argv: Argument, cwd: Argument | None = None, env: Overrides | None = None, **options: Any
    ) -> "subprocess.Popen[str]":
        """Start a command inside, in text mode. Its pid is the command's own, so signals reach it."""
        options.setdefault("text", True)
        return subprocess.Popen(self.command(argv, cwd), env=self.environment(env, cwd), **options)

    def command(self, argv: Sequence[Argument], cwd: Argument | None = None) -> list[str]:
        """The command line that runs `argv` inside, whatever PATH is."""
        enter, *arguments = self._sandbox.inside(argv, cwd or Path.cwd())
        return [shutil.which(enter, path=self.environment()["PATH"]) or enter, *arguments]

    def environment(self, overrides: Overrides | None = None, cwd: Argument | None = None) -> dict[str, str]:
        """The variables of a command inside the bench."""
        if not self._settings.exists():
            raise BenchError(f"no bench is up in {self.folder}: run `make bench-up`")
        settings = json.loads(self._settings.read_text())
        variables: dict[str, str | None] = {
            name: value
            for name, value in os.environ.items()
            if not name.lower().endswith("_proxy") and not name.startswith("KUBERNETES_SERVICE_")
        }
        variables |= {
            "PATH": _search_path([Path(sys.executable).parent, *settings["path"], *os.get_exec_path()]),
            "PWD": os.path.normpath(Path(cwd or ".").absolute()),
            "BORDURE_BENCH": str(self.folder),
            "BORDURE_BENCH_CACHE": str(cache.folder()),
            "BORDURE_BENCH_OFFLINE": "1",
            "BORDURE_MIRROR": _search_path([*mirrors.given(), *settings["mirror"]]),
            "KUBECONFIG": str(self.kubeconfig),
            "KUBECACHEDIR": str(self._state / "kubectl"),
            "PULUMI_HOME": str(self._state / "pulumi"),
            "PULUMI_BACKEND_URL": f"file://{self._state / 'backend'}",
            "PULUMI_CONFIG_PASSPHRASE": "",
            "PULUMI_SKIP_UPDATE_CHECK": "true",
            # Otherwise each run warns that a provider is older than its SDK. The bench names its versions as it starts.
            "PULUMI_DEV": "true",
            "PULUMI_IGNORE_AMBIENT_PLUGINS": "true",
            "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true",
        }
        variables.update(overrides or {})
        return {name: value for name, value in variables.items() if value is not None}

    def kubeconfig_for(self, user: str, groups: Sequence[str] = ()) -> Path:
        """Real credentials for any user, who has no right until something is bound to them."""
        from . import kubeconfig

        return kubeconfig.for_user(self.kubeconfig.parent, self._cluster().server, user, groups)

    def start_acme(self, number: int = 0) -> "Acme":
        """Start the Pebble of this number, unless it runs. It validates HTTP-01 on the node's port 80."""
        from . import acme

        return acme.start(self._state / "acme", self._sandbox, self.environment(), number)

    def start_dns(self) -> str:
        """Have BIND serve the zone banc.test, to Pebble and cert-manager too. Return the secret of its TSIG key."""
        from . import bind

        return bind.start(self._state / "bind", self._sandbox, self.environment())

    def start_traefik(self, http_port: int = 8000, https_port: int = 8443) -> None:
        """Serve the classes of `traefik.io/gateway-controller`. The Gateway API's CRDs must be there."""
        traefik.start(self._sandbox, self.environment(), http_port, https_port)

    def stop_traefik(self) -> None:
        self._sandbox.stop("traefik")

    def has_real_nodes(self) -> bool:
        return json.loads(self._settings.read_text())["images"] is not None

    @property
    def kubeadm(self) -> "KubeadmCluster":
        """The real nodes, for a test that runs a command on one, cuts its power or adds another."""
        from .kubeadm.cluster import KubeadmCluster

        if not self.has_real_nodes():
            raise BenchError("this bench has no real nodes: start it with BORDURE_BENCH_AGENT=real")
        settings = json.loads(self._settings.read_text())
        folder, images = self.kubeconfig.parent, Path(settings["images"])
        return KubeadmCluster(folder, self._sandbox, self.environment(), images, settings["cilium"], self.compiler_lock)

    def _cluster(self) -> "ControlPlane | KubeadmCluster":
        from .control_plane import ControlPlane

        if self.has_real_nodes():
            return self.kubeadm
        return ControlPlane(self.kubeconfig.parent, self._sandbox, self.environment())

    def _start(self) -> None:
        from . import toolbox
        from .tools import pulumi

        real_agent = self.wants_real_agent()
        tools = toolbox.gather(real_agent=real_agent)
        self.down()
        shutil.rmtree(self.logs, ignore_errors=True)
        (self._state / "backend").mkdir(parents=True)
        for plugin in tools.plugins:
            pulumi.install(plugin, self._state / "pulumi")
        settings: dict[str, object] = {"path": tools.path, "mirror": tools.mirror, "parts": tools.parts}
        settings |= {"images": tools.images, "cilium": tools.cilium_versions}
        self._settings.write_text(json.dumps(settings, default=str))
        try:
            self._sandbox.create(self.environment()["PATH"])
            self.run(sys.executable, "-m", "bench.lan" if real_agent else "bench.network", cwd=CHECKOUT)
            self._cluster().start()
        except BaseException:
            self.down()
            raise


def _search_path(folders: Sequence[Argument]) -> str:
    return os.pathsep.join(dict.fromkeys(map(str, folders)))


def _report(headline: str, stdout: str, stderr: str) -> str:
    return f"{headline}\n--- stdout\n{stdout}\n--- stderr\n{stderr}"
