"""Pulumi's CLI and provider plugins: the real ones where they can be had."""

import os
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from . import cache, conda, golang

PROVIDERS = ("kubernetes", "command")


@dataclass(frozen=True)
class Plugin:
    name: str
    argv: tuple[str, ...]
    origin: str
    """Whether it is real, and where it came from."""


def cli() -> Path:
    """Return a CLI that is built from source, since conda-forge's is older than bordure accepts."""
    program, packaged = golang.build(golang.pulumi()), outdated_cli()

    def bundle(target: Path) -> None:
        # The CLI looks for language hosts beside itself.
        (target / "pulumi").hardlink_to(program)
        for host in packaged.resolve().parent.glob("pulumi-*python*"):
            (target / host.name).symlink_to(host)

    return cache.part(cache.keyed("pulumi-bundle", (program, packaged)), bundle) / "pulumi"


def outdated_cli() -> Path:
    """Return conda-forge's CLI, which brings the language host for Python."""
    return conda.programs() / "pulumi"


def plugin(name: str) -> Plugin:
    program = f"pulumi-resource-{name}"
    given = os.environ.get("BORDURE_BENCH_PLUGINS")
    if given and (path := Path(given, program).absolute()).is_file():
        return Plugin(name, (str(path),), f"real, from {given}")
    version = _sdk_version(name)
    if home := cache.download(f"{program}-{version}", lambda target: _fetch(name, target), subprocess.SubprocessError):
        return Plugin(name, (str(_folder(home, name) / program),), f"real, {version}")
    if name == "kubernetes":
        origin = f"real, {golang.KUBERNETES_PROVIDER_VERSION} built from source"
        return Plugin(name, (str(golang.build(golang.kubernetes_provider())),), origin)
    stand_in = Path(__file__).parents[1] / "command_provider.py"
    return Plugin(name, (sys.executable, "-I", str(stand_in)), "stand-in")


def install(chosen: Plugin, home: Path) -> None:
    """Put a plugin where a Pulumi whose PULUMI_HOME is `home` looks for the version that the SDK asks for."""
    folder = _folder(home, chosen.name)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    launcher = folder / f"pulumi-resource-{chosen.name}"
    launcher.write_text(f'#!/bin/sh\nexec {shlex.join(chosen.argv)} "$@"\n')
    launcher.chmod(0o755)


def _sdk_version(name: str) -> str:
    return metadata.version(f"pulumi-{name}")


def _folder(home: Path, name: str) -> Path:
    return home / "plugins" / f"resource-{name}-v{_sdk_version(name)}"


def _fetch(name: str, home: Path) -> None:
    cache.say(f"downloading Pulumi's {name} provider")
    argv = [str(cli()), "plugin", "install", "resource", name, _sdk_version(name)]
    environment = os.environ | {"PULUMI_HOME": str(home), "PULUMI_SKIP_UPDATE_CHECK": "true"}
    subprocess.run(argv, env=environment, capture_output=True, timeout=300, check=True)
