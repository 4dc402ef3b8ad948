"""Kubeconfig files, all with the one context `banc`."""

import base64
import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from . import addresses, pki


def encoded(pem: bytes) -> str:
    return base64.b64encode(pem).decode()


def cluster(authority: bytes, server: str = addresses.API_SERVER) -> dict[str, str]:
    return {"server": server, "certificate-authority-data": encoded(authority)}


def for_user(folder: Path, server: str, user: str, groups: Sequence[str]) -> Path:
    """Write a kubeconfig with a new client certificate, signed by the CA in the cluster's folder."""
    authority = pki.Identity.load(folder / "ca")
    identity = pki.issue(user, by=authority, groups=groups)
    credentials = {"client-certificate-data": encoded(identity.certificate), "client-key-data": encoded(identity.key)}
    name = hashlib.sha256(repr([user, *groups]).encode()).hexdigest()[:12]
    return write(folder / f"kubeconfig-{name}", cluster(authority.certificate, server), credentials)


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
