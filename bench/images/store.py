"""containerd's folder with every image imported. It is made once, and each node starts from it."""

import hashlib
import json
import shutil
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ..errors import BenchError
from ..tools import cache, debian, golang
from . import catalogue
from .layers import Layer

MOUNTED_AT = Path("/images")
"""Where a node sees the store."""

_OCI = "application/vnd.oci.image"
_SNAPSHOTS = "io.containerd.snapshotter.v1.overlayfs"
_PATH = "/usr/local/bin:/usr/sbin:/usr/bin"
_IMPORT = """
set -e
mount -t tmpfs tmpfs /run
echo 'disabled_plugins = ["cri", "opt"]' > /run/config.toml
"$1/containerd" --config /run/config.toml --root "$PWD/containerd" &
tar -c -C archive . | "$1/ctr" --connect-timeout 60s --namespace k8s.io images import -
kill $! && wait
"""


def build(cilium_versions: Sequence[str], envoy_gateway: str) -> Path:
    """Return the store, which holds the folders `containerd` and `root`. The second has a node's own files."""
    recipes = [golang.cert_manager(), golang.xds_relay(), golang.envoy_gateway(envoy_gateway)]
    for version in cilium_versions:
        recipes += [golang.operator(version), *golang.agent_programs(version)]
    sources = [path.read_bytes() for path in catalogue.SOURCES]
    key = cache.keyed("images", [sources, [recipe.part for recipe in recipes], sys.base_prefix])
    return cache.part(key, lambda target: _assemble(list(catalogue.images(cilium_versions, envoy_gateway)), target))


def lend(store: Path, folder: Path) -> None:
    """Make a node's /var/lib/containerd. Only the databases are copied, since nothing changes an image's files."""
    shared = MOUNTED_AT / "containerd"
    for database in store.glob("containerd/*/meta*.db"):
        (folder / database.parent.name).mkdir(parents=True)
        shutil.copy(database, folder / database.parent.name)
    for unchanging in [*store.glob(f"containerd/{_SNAPSHOTS}/snapshots/*"), *store.glob("containerd/*/blobs")]:
        name = unchanging.relative_to(store / "containerd")
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).symlink_to(shared / name)


def _assemble(images: Sequence[catalogue.Image], target: Path) -> None:
    cache.say(f"assembling {len(images)} images, once")
    _write_archive(images, target / "archive")
    argv = ["unshare", "--mount", "--net", "--pid", "--kill-child", "sh", "-c", _IMPORT, "import"]
    done = subprocess.run([*argv, debian.unpacked() / "usr/bin"], cwd=target, capture_output=True, check=False)
    if done.returncode:
        raise BenchError(f"containerd did not import the images:\n{done.stderr[-2000:].decode()}")
    shutil.rmtree(target / "archive")
    for layer in catalogue.node_layers():
        layer.write(target / "layer.tar")
        # Python's tarfile would write through a link that a later layer replaces.
        subprocess.run(["tar", "--extract", "--file=layer.tar", "--one-top-level=root"], cwd=target, check=True)
    (target / "layer.tar").unlink()


def _write_archive(images: Iterable[catalogue.Image], folder: Path) -> None:
    """Write the images in the OCI layout, with uncompressed layers."""
    blobs = folder / "blobs/sha256"
    blobs.mkdir(parents=True)

    def keep(media_type: str, digest: str) -> dict[str, Any]:
        blob = (folder / "new").rename(blobs / digest.removeprefix("sha256:"))
        return {"mediaType": f"{_OCI}.{media_type}", "digest": digest, "size": blob.stat().st_size}

    def document(media_type: str, content: object) -> dict[str, Any]:
        text = json.dumps(content).encode()
        (folder / "new").write_bytes(text)
        return keep(media_type, f"sha256:{hashlib.sha256(text).hexdigest()}")

    written: dict[Layer, dict[str, Any]] = {}
    manifests = []
    for image in images:
        for layer in image.layers:
            if layer not in written:
                written[layer] = keep("layer.v1.tar", layer.write(folder / "new"))
        layers = [written[layer] for layer in image.layers]
        variables = [f"{name}={value}" for name, value in {"PATH": _PATH, **image.variables}.items()]
        config = {
            "architecture": "amd64",
            "os": "linux",
            "config": {"Entrypoint": image.entrypoint, "User": image.user, "Env": variables},
            "rootfs": {"type": "layers", "diff_ids": [layer["digest"] for layer in layers]},
        }
        manifest = {"schemaVersion": 2, "config": document("config.v1+json", config), "layers": layers}
        name = {"io.containerd.image.name": image.name}
        manifests.append(document("manifest.v1+json", manifest) | {"annotations": name})
    (folder / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": manifests}))
    (folder / "oci-layout").write_text(json.dumps({"imageLayoutVersion": "1.0.0"}))
