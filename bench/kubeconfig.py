"""Kubeconfig files, all with the one context `banc`."""

import base64
import json
from collections.abc import Mapping
from pathlib import Path

from . import addresses


def encoded(pem: bytes) -> str:
    return base64.b64encode(pem).decode()


def cluster(authority: bytes, server: str = addresses.API_SERVER) -> dict[str, str]:
    return {"server": server, "certificate-authority-data": encoded(authority)}


def write(path: Path, server: Mapping[str, str], user: Mapping[str, str]) -> Path:
    content = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "banc",
        "contexts": [{"name": "banc", "context": {"cluster": "banc", "user": "banc"}}],
        "clusters": [{"name": "banc", "cluster": server}],
        "users": [{"name": "banc", "user": user}],
    }
    path.touch(0o600)
    path.write_text(json.dumps(content, indent=2))
    return path
