"""Everything that a bench needs from outside, gathered before it loses the network."""

import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from . import mirrors
from .errors import BenchError
from .images import store
from .tools import conda, golang, pulumi

DEBIAN_PACKAGES = {
    "clang-19": "clang-19",
    "iptables": "iptables",
    "ipset": "ipset",
    "iproute2": "ip",
    "bpftool": "bpftool",
}
"""What the real agent needs of the machine, each with a program that shows it to be there."""


@dataclass(frozen=True)
class Toolbox:
    path: tuple[Path, ...]
    mirror: tuple[Path, ...]
    plugins: tuple[pulumi.Plugin, ...]
    parts: Mapping[str, str]
    """For each part, whether it is real or stands in."""
    cilium_versions: Sequence[str]
    images: Path | None
    """The store of images, which only real nodes need."""


def gather(*, real_agent: bool) -> Toolbox:
    """Install, download or build whatever the cache lacks."""
    if real_agent:
        _require_machine_for_agent()
    programs = conda.programs()
    cli = pulumi.cli()
    operators = _operators()
    golang.build(golang.cert_manager())
    versions = _wanted_versions() if real_agent else operators
    images = store.build(versions, golang.wanted_envoy_gateway()) if real_agent else None
    plugins = tuple(map(pulumi.plugin, pulumi.PROVIDERS))
    mirror = mirrors.mirror()
    parts = {
        "Kubernetes' control plane, Helm": "real",
        "Pulumi": f"real, {golang.PULUMI_VERSION}",
        "Cilium's operator": f"real, {' and '.join(versions)}",
        "Cilium's agent": "real" if real_agent else "stand-in",
        **({"Envoy Gateway": f"real, {golang.wanted_envoy_gateway()}"} if real_agent else {}),
        "cert-manager, with its webhook": f"real, {golang.CERT_MANAGER_VERSION}",
        "Envoy": "real, without Cilium's filters",
        **{f"{plugin.name} provider": plugin.origin for plugin in plugins},
        **{f"{name} chart {version}": mirrors.origin(name, version, mirror) for name, version in mirrors.CHARTS},
        "kubelet": "real, with containerd, on two nodes of kubeadm" if real_agent else "stand-in",
        "applications": "stand-in",
    }
    return Toolbox((cli.parent, programs), tuple(mirror), plugins, parts, versions, images)


def _require_machine_for_agent() -> None:
    if os.geteuid():
        raise BenchError("Cilium's agent loads eBPF programs, which takes root")
    if missing := [package for package, program in DEBIAN_PACKAGES.items() if not shutil.which(program)]:
        raise BenchError(f"Cilium's agent needs Debian packages: run `apt-get install {' '.join(missing)}`")


def _wanted_versions() -> list[str]:
    extra = os.environ.get("BORDURE_BENCH_CILIUM", "").split()
    if unknown := [version for version in extra if version not in golang.CILIUM_VERSIONS]:
        raise BenchError(f"BORDURE_BENCH_CILIUM names {unknown[0]}; use {' or '.join(golang.CILIUM_VERSIONS)}")
    return list(dict.fromkeys([golang.CILIUM_VERSIONS[0], *extra]))


def _operators() -> list[str]:
    """Build the wanted operators, and return all that the cache holds."""
    for version in _wanted_versions():
        golang.build(golang.operator(version))
    return [version for version in golang.CILIUM_VERSIONS if golang.built(golang.operator(version))]
