"""Pulumi projects and applications for a bench, shared by the tests and the benchmark."""

import shutil
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from .sandbox import CHECKOUT

Json = dict[str, Any]


def copy_shipped(folder: Path) -> None:
    """The checkout's project, on this interpreter's virtualenv."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("Pulumi.yaml", "Pulumi.banc.yaml", "Pulumi.prod.yaml", "__main__.py"):
        shutil.copy(CHECKOUT / name, folder)
    shutil.copytree(CHECKOUT / "apps", folder / "apps")
    (folder / ".venv").symlink_to(sys.prefix)


def banc_config() -> Json:
    """The keys of the shipped banc stack, without their prefix."""
    config = yaml.safe_load((CHECKOUT / "Pulumi.banc.yaml").read_text())["config"]
    return {key.removeprefix("bordure:"): value for key, value in config.items()}


def minimal_config(**sections: Any) -> Json:
    return {"cluster": {"context": "banc"}, "cilium": {"version": "1.20.5"}, **sections}


def write_stack(folder: Path, config: Json, name: str = "banc") -> None:
    """Keeps what Pulumi itself wrote into the file."""
    file = folder / f"Pulumi.{name}.yaml"
    kept = yaml.safe_load(file.read_text()) if file.exists() else {}
    file.write_text(yaml.safe_dump(kept | {"config": {f"bordure:{key}": value for key, value in config.items()}}))


def workload(
    name: str,
    namespace: str | None = None,
    *,
    port: int = 8080,
    port_name: str = "http",
    ready: bool = True,
    env: Mapping[str, object] | None = None,
    **service_port: Any,
) -> list[Json]:
    """A Deployment and its Service. The bench's echo server answers with `message: NAME`."""
    metadata = {"name": name, **({"namespace": namespace} if namespace else {})}
    variables = {"PODINFO_UI_MESSAGE": name, "PORTS": f"{port_name}={port}", **(env or {})}
    container = {
        "name": "app",
        "image": "example.org/echo:1",
        "env": [{"name": variable, "value": str(value)} for variable, value in variables.items()],
        "ports": [{"name": port_name, "containerPort": port}],
        **({} if ready else {"readinessProbe": {"httpGet": {"path": "/status/503", "port": port}}}),
    }
    template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}}
    deployment = {"selector": {"matchLabels": {"app": name}}, "template": template}
    service = {"selector": {"app": name}, "ports": [{"name": port_name, "port": port, **service_port}]}
    return [
        {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": deployment},
        {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": service},
    ]
