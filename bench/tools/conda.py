"""Programs from conda-forge."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from ..errors import BenchError
from . import cache

_PACKAGES = {
    "etcd": ("etcd",),
    "kubernetes-server 1.34.*": ("kube-apiserver", "kube-controller-manager", "kube-scheduler"),
    "kubernetes-client 1.34.*": ("kubectl",),
    "kubernetes-helm 3.*": ("helm",),
    "pulumi-core 3.125.*": ("pulumi",),
    "pulumi-sdk-python 3.125.*": (),
}
_FOR_TESTS = ("traefik 3.*", "actionlint", "grpcurl", "oauth2-proxy 7.*", "nginx")
_FOR_NODES = ("coredns 1.8.4.*",)
_WHERE_MISSING = {"curl": ("curl",), "util-linux": ("unshare", "nsenter")}


def programs() -> Path:
    """A folder for PATH. It holds the wanted programs alone, since Pulumi's package brings its own Python."""
    packages = dict(_PACKAGES)
    for package, names in _WHERE_MISSING.items():
        if not all(shutil.which(name, path=_machine_path()) for name in names):
            packages[package] = names

    def make(target: Path) -> None:
        _install(list(packages), target / "prefix")
        (target / "bin").mkdir()
        for names in packages.values():
            for name in names:
                (target / "bin" / name).symlink_to(Path("../prefix/bin", name))

    return cache.part(cache.keyed("programs", packages), make) / "bin"


def for_tests() -> Path:
    """The folder of the programs that only tests start."""
    return _installed("for-tests", _FOR_TESTS)


def of_kubernetes(program: str) -> Path:
    """Return one of Kubernetes' programs. The server's package brings the node's too."""
    return programs().parent / "prefix/bin" / program


def for_nodes() -> Path:
    """The folder of the programs that only kubeadm's nodes need."""
    return _installed("for-nodes", _FOR_NODES)


def go() -> Path:
    return cache.part("go", lambda target: _install(["go-nocgo"], target / "prefix")) / "prefix/bin/go"


def _installed(name: str, packages: Sequence[str]) -> Path:
    return cache.part(cache.keyed(name, packages), lambda target: _install(packages, target / "prefix")) / "prefix/bin"


def _machine_path() -> str:
    """PATH without our own folders, so that the answer is the same inside a bench."""
    folders = [folder for folder in os.get_exec_path() if not Path(folder).is_relative_to(cache.folder())]
    return os.pathsep.join([*folders, os.defpath])


def _install(packages: Sequence[str], prefix: Path) -> None:
    import asyncio

    import rattler

    async def install() -> None:
        machine = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], packages, virtual_packages=machine)
        await rattler.install(records, prefix, show_progress=os.isatty(2))

    cache.say(f"installing from conda-forge: {', '.join(packages)}")
    try:
        asyncio.run(install())
    except Exception as problem:  # rattler's errors share no narrower base.
        raise BenchError(f"cannot install from conda-forge: {problem}") from problem
