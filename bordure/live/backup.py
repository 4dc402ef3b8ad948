"""Saves certificates, private roots and ACME accounts, and puts them into a rebuilt cluster.

The file is a Kubernetes List of Secrets, so `kubectl create -f` reads it too. It holds private keys.
"""

import json
from collections.abc import Iterator
from pathlib import Path

from ..findings import CannotTell, Place, error
from ..objects import Json
from ..plan import issuers, trust
from ..plan.model import Plan
from . import kinds
from .cluster import Cluster

_FORMAT_KEY = "bordure/backup-format"
_FORMAT = "1"


def collect(cluster: Cluster, plan: Plan) -> tuple[list[Json], list[str]]:
    """The stack's Secrets that the cluster has, and the names of those that it has not."""
    found = {key: cluster.get(kinds.SECRET, *reversed(key.split("/"))) for key in sorted(set(_secret_keys(plan)))}
    return [_portable(secret) for secret in found.values() if secret], [key for key in found if not found[key]]


def merged(earlier: list[Json], secrets: list[Json], absent: list[str]) -> list[Json]:
    """A Secret that the stack needs and the cluster has lost keeps its earlier copy."""
    return secrets + [secret for secret in earlier if kinds.key(secret) in absent]


def as_text(secrets: list[Json]) -> str:
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": secrets}, indent=1) + "\n"


def parse(content: bytes, file: str) -> list[Json]:
    try:
        secrets: list[Json] = json.loads(content)["items"]
        formats = {kinds.annotation(secret, _FORMAT_KEY) for secret in secrets}
        is_ours = all(secret["kind"] == "Secret" and "/" in kinds.key(secret) for secret in secrets)
    except (ValueError, KeyError, TypeError, AttributeError):
        formats, is_ours = set(), False
    if not is_ours or formats - {_FORMAT}:
        message = "this is not a file that this version of `bordure certs save` writes"
        raise CannotTell(error("bad-backup", message, "Decrypt it first, if it is encrypted.", Place(file)))
    return secrets


def read(path: Path) -> list[Json]:
    try:
        return parse(path.read_bytes(), str(path))
    except OSError as problem:
        fix = "Name the file that `bordure certs save` wrote."
        raise CannotTell(error("bad-backup", f"cannot read it: {problem.strerror}", fix, Place(str(path)))) from problem


def restore(cluster: Cluster, secrets: list[Json]) -> list[str]:
    """Makes those that the cluster lacks, and gives their names. What the cluster has is newer, and stays."""
    missing = [s for s in secrets if not cluster.get(kinds.SECRET, s["metadata"]["name"], s["metadata"]["namespace"])]
    for namespace in sorted({secret["metadata"]["namespace"] for secret in missing}):
        if not cluster.get(kinds.NAMESPACE, namespace):
            cluster.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})
    return [kinds.key(cluster.create(secret)) for secret in missing]


def _secret_keys(plan: Plan) -> Iterator[str]:
    tls = plan.config.tls
    for name, issuer in tls.issuers.items() if plan.issuers else ():
        if not issuer.existing:
            secret = trust.root_secret(name) if issuer.private_ca else issuers.account_secret(name)
            yield f"{tls.cert_manager.namespace}/{secret}"
    for gateway in plan.gateways.values():
        yield from (f"{made.namespace}/{made.spec['secretName']}" for made in gateway.certificates)
    yield from (secret.key for secret in plan.brought_secrets)


def _portable(secret: Json) -> Json:
    """cert-manager reissues a certificate whose Secret has lost the annotations that name its issuer."""
    metadata = secret["metadata"]
    annotations = {key: value for key, value in metadata.get("annotations", {}).items() if "cert-manager.io/" in key}
    kept = {key: metadata[key] for key in ("name", "namespace", "labels") if key in metadata}
    kept["annotations"] = annotations | {_FORMAT_KEY: _FORMAT}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": kept, "type": secret["type"], "data": secret["data"]}
