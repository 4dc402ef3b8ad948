"""One node: a machine of its own on the LAN, with a disk that outlives its power."""

import json
import shutil
import string
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from .. import addresses, lan
from ..control_plane import AUDIT_POLICY
from ..errors import BenchError
from ..images import catalogue, store
from ..sandbox import Argument, Sandbox

_HERE = Path(__file__).parent
_TOKEN = "bench0.0123456789abcdef"
_NAMESPACES = ("--net", "--mount", "--uts", "--ipc", "--cgroup")
_PATH = "/usr/sbin:/usr/bin"
_CONTROL_PLANE = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")


@dataclass(frozen=True)
class Node:
    name: str
    root: Path
    sandbox: Sandbox
    images: Path
    environment: Mapping[str, str]
    compiler_lock: Path

    def install(self) -> None:
        """Write a new disk."""
        shutil.copytree(self.images / "root", self.root, symlinks=True, ignore=shutil.ignore_patterns("usr"))
        own = shutil.copytree(_HERE, self.root / "etc/bench", ignore=shutil.ignore_patterns("*.py", "__pycache__"))
        settings = string.Template((own / "kubeadm.yaml").read_text()).substitute(
            token=_TOKEN,
            first=addresses.NODE,
            address=addresses.ALL_NODES[self.name],
            version=catalogue.kubernetes_version(),
            services=addresses.SERVICE_NETWORK,
        )
        files = {
            "etc/bench/kubeadm.yaml": settings,
            "etc/bench/audit.json": json.dumps(AUDIT_POLICY),
            "etc/hostname": self.name,
            "etc/hosts": f"127.0.0.1 localhost\n{addresses.ALL_NODES[self.name]} {self.name}\n",
            "etc/resolv.conf": f"nameserver {addresses.CLIENT}\n",
            "etc/machine-id": f"{self.name.encode().hex():0>32}\n",
            **{f"etc/bench/patches/{name}.json": _patch(name) for name in _CONTROL_PLANE},
        }
        for folder in ("etc/bench/patches", "etc/kubernetes/pki", "etc/sysctl.d", "opt/cni/bin", "usr"):
            (self.root / folder).mkdir(parents=True)
        for name, text in files.items():
            (self.root / name).write_text(text)
        (self.root / "opt/cni/bin/loopback").symlink_to("/usr/lib/cni/loopback")
        store.lend(self.images, self.root / "var/lib/containerd")

    def power_on(self) -> None:
        (logs := self.sandbox.logs / self.name).mkdir(exist_ok=True)
        self.compiler_lock.touch()
        boot: list[Argument] = [_HERE / "boot.sh", self.root, self.images, logs, self.compiler_lock]
        argv = ["unshare", *_NAMESPACES, "--pid", "--kill-child", *boot]
        self.sandbox.start(self.name, [*self.sandbox.in_cgroups(self.name), *argv], self.environment)
        process = self.sandbox.pid(self.name)
        self.sandbox.wait_for(self.name, Path(f"/proc/{process}/root/run/booted").exists)
        self._plug_in(process)

    def power_off(self) -> None:
        """End every process at once, as a power cut does."""
        self.sandbox.stop(self.name)

    def command(self, argv: Sequence[Argument]) -> list[str]:
        """Return a command line that runs `argv` on the node, with the node's own programs."""
        process = self.sandbox.pid(self.name)
        enter = ["nsenter", f"--target={process}", *_NAMESPACES, f"--pid=/proc/{process}/ns/pid_for_children"]
        return [*enter, "/usr/bin/env", "-i", f"PATH={_PATH}", *map(str, argv)]

    def run(self, *argv: Argument) -> str:
        return _run(self.command(argv))

    def _plug_in(self, process: int) -> None:
        # The kernel takes its time over the cable of an earlier boot.
        subprocess.run(self.sandbox.inside(["ip", "link", "delete", self.name], "/"), capture_output=True, check=False)
        cable = f"link add {self.name} master {lan.BRIDGE} up type veth peer name eth0 netns {process}"
        _run(self.sandbox.inside(["ip", *cable.split()], "/"))
        address = addresses.ALL_NODES[self.name]
        for setting in (
            "link set lo up",
            # A machine keeps its hardware address when it starts again.
            f"link set eth0 address 02:00:00:00:00:{address.rpartition('.')[2]} up",
            f"address add {address}/{lan.PREFIX_LENGTH} dev eth0",
            f"route add default via {addresses.CLIENT}",
        ):
            self.run("ip", *setting.split())


def _patch(name: str) -> str:
    """On a busy machine a liveness probe would restart the control plane. etcd 3.4 has only the path /health."""
    container: dict[str, object] = {"name": name, "livenessProbe": None, "startupProbe": None}
    if name == "etcd":
        container["readinessProbe"] = {"httpGet": {"path": "/health"}}
    return json.dumps({"spec": {"containers": [container]}})


def _run(argv: Sequence[str]) -> str:
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if done.returncode:
        raise BenchError(f"{' '.join(argv)} exited with {done.returncode}:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout
