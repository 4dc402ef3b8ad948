"""A cluster of real nodes. The first one also runs the control plane."""

import json
import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from .. import addresses, kubeconfig, pki
from ..images import catalogue
from ..sandbox import Sandbox
from .node import Node

_SETTINGS = "--config=/etc/bench/kubeadm.yaml"
# kubeadm's own Corefile has options that CoreDNS 1.8 lacks.
_COREFILE = """.:53 {
    errors
    health
    ready
    kubernetes cluster.local in-addr.arpa ip6.arpa
    forward . /etc/resolv.conf
    cache 30
}
"""


@dataclass(frozen=True)
class KubeadmCluster:
    folder: Path
    sandbox: Sandbox
    environment: Mapping[str, str]
    images: Path
    cilium_versions: Sequence[str]
    compiler_lock: Path

    server = f"https://{addresses.NODE}:6443"

    def node(self, name: str) -> Node:
        return Node(name, self.folder / name, self.sandbox, self.images, self.environment, self.compiler_lock)

    def is_up(self) -> bool:
        return (self.folder / "ready").exists() and self.sandbox.runs(next(iter(addresses.NODES)))

    def start(self) -> None:
        """Start an empty cluster, in place of any other. Its nodes are not ready until it has a network plugin."""
        self.stop()
        self.folder.mkdir(mode=0o700)
        first, *others = addresses.NODES
        authority = pki.issue("banc")
        authority.save(self.folder / "ca")
        kubeconfig.for_user(self.folder, self.server, "admin", ["system:masters"]).rename(self.folder / "kubeconfig")
        control_plane = self._new_node(first)
        authority.save(control_plane.root / "etc/kubernetes/pki/ca")
        (audit := self.sandbox.logs / "audit.log").unlink(missing_ok=True)
        audit.symlink_to(f"{first}/audit.log")
        control_plane.run("kubeadm", "init", _SETTINGS)
        patch = json.dumps({"data": {"Corefile": _COREFILE}})
        self._kubectl("patch", "configmap/coredns", "--namespace=kube-system", f"--patch={patch}")
        for name in others:
            self.join(name)
        (self.folder / "ready").touch()

    def join(self, name: str) -> None:
        self._new_node(name).run("kubeadm", "join", _SETTINGS)

    def start_kube_proxy(self) -> None:
        self.node(next(iter(addresses.NODES))).run("kubeadm", "init", "phase", "addon", "kube-proxy", _SETTINGS)

    def stop(self) -> None:
        for name in addresses.ALL_NODES:
            self.node(name).power_off()
            shutil.rmtree(self.sandbox.logs / name, ignore_errors=True)
        shutil.rmtree(self.folder, ignore_errors=True)

    def _new_node(self, name: str) -> Node:
        node = self.node(name)
        node.install()
        node.power_on()
        mirror = [Path(folder) for folder in self.environment["BORDURE_MIRROR"].split(os.pathsep)]
        for image, further_name in catalogue.chart_names(self.cilium_versions, mirror):
            node.run("ctr", "--connect-timeout=60s", "-n", "k8s.io", "images", "tag", "--force", image, further_name)
        return node

    def _kubectl(self, *argv: str) -> None:
        command = self.sandbox.inside(["kubectl", *argv], self.folder)
        subprocess.run(command, env=self.environment, stdout=subprocess.DEVNULL, check=True)
