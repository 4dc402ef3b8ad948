"""Everything that a bench needs from outside, gathered before it loses the network."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from . import mirrors
from .errors import BenchError
from .tools import conda, golang, pulumi


@dataclass(frozen=True)
class Toolbox:
    path: tuple[Path, ...]
    mirror: tuple[Path, ...]
    plugins: tuple[pulumi.Plugin, ...]
    parts: Mapping[str, str]
    """For each part, whether it is real or stands in."""


def gather() -> Toolbox:
    """Install, download or build whatever the cache lacks."""
    programs = conda.programs()
    cli = pulumi.cli()
    operators = _operators()
    golang.build(golang.cert_manager())
    plugins = tuple(map(pulumi.plugin, pulumi.PROVIDERS))
    mirror = mirrors.mirror()
    parts = {
        "etcd, API server, controller manager, Helm": "real",
        "Pulumi": "real" if cli.parent == programs else f"real, {golang.CURRENT_PULUMI_VERSION}",
        "Cilium's operator": f"real, {' and '.join(operators)}",
        "cert-manager's controllers": f"real, {golang.CERT_MANAGER_VERSION}, without the webhook",
        "Envoy": "real, without Cilium's filters",
        **{f"{plugin.name} provider": plugin.origin for plugin in plugins},
        **{f"{name} chart {version}": mirrors.origin(name, version, mirror) for name, version in mirrors.CHARTS},
        "kubelet, scheduler, Cilium's agent, applications": "stand-in",
    }
    return Toolbox(tuple(dict.fromkeys([cli.parent, programs])), tuple(mirror), plugins, parts)


def _operators() -> list[str]:
    extra = os.environ.get("BORDURE_BENCH_CILIUM", "").split()
    for version in [golang.CILIUM_VERSIONS[0], *extra]:
        if version not in golang.CILIUM_VERSIONS:
            raise BenchError(f"BORDURE_BENCH_CILIUM names {version}; use {' or '.join(golang.CILIUM_VERSIONS)}")
        golang.build(golang.operator(version))
    return [version for version in golang.CILIUM_VERSIONS if golang.built(golang.operator(version))]
