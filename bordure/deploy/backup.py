"""Saves certificates, private roots and ACME accounts, and puts them into a rebuilt cluster.

The file is a Kubernetes List of Secrets, so `kubectl create -f` reads it too. It holds private keys.

The stack's state keeps the private roots too, as Pulumi secrets. A program can decrypt a step's output only after that
step's turn, and the roots are saved after cert-manager's. So `rebind` copies the ciphertext to an earlier step, from
which they are restored before cert-manager starts.
"""

import json
from collections.abc import Iterator
from pathlib import Path

from ..cluster.api import ApiClient
from ..cluster.waiting import say
from ..findings import CannotTell, Code, Place, error, using_file
from ..kube import kinds
from ..kube.objects import Manifest, make
from ..plan import clients, issuers, steps
from ..plan.metadata import without_empty
from ..plan.model import Plan
from .state import KEPT_ROOTS

_FORMAT_KEY = "bordure/backup-format"
_FORMAT = "1"


def collect(cluster: ApiClient, plan: Plan) -> tuple[list[Manifest], list[str]]:
    """Return the stack's Secrets that the cluster has, and the names of those that it lacks."""
    found = {key: cluster.get(kinds.SECRET, *reversed(key.split("/"))) for key in sorted(set(_secret_keys(plan)))}
    return [_portable(secret) for secret in found.values() if secret], [key for key in found if not found[key]]


def merged(earlier: list[Manifest], secrets: list[Manifest], absent: list[str]) -> list[Manifest]:
    """Return the Secrets, plus the earlier copy of each that the stack needs and the cluster has lost."""
    return secrets + [secret for secret in earlier if secret.key in absent]


def as_text(secrets: list[Manifest]) -> str:
    document = {"apiVersion": "v1", "kind": "List", "items": [secret.body for secret in secrets]}
    return json.dumps(document, indent=1) + "\n"


def parse(content: bytes, file: str) -> list[Manifest]:
    try:
        secrets = [Manifest(body) for body in json.loads(content)["items"]]
        formats = {secret.annotations.get(_FORMAT_KEY) for secret in secrets}
        is_ours = all(secret.kind == "Secret" and "/" in secret.key for secret in secrets)
    except (ValueError, KeyError, TypeError, AttributeError):
        formats, is_ours = set(), False
    if not is_ours or formats - {_FORMAT}:
        message = "this is not a file that this version of `bordure certs save` writes"
        raise CannotTell(error(Code.BAD_BACKUP, message, "Decrypt it first, if it is encrypted.", Place(file)))
    return secrets


def read(path: Path) -> list[Manifest]:
    with using_file(path, Code.BAD_BACKUP, "read it", "Name the file that `bordure certs save` wrote."):
        return parse(path.read_bytes(), str(path))


def restore(cluster: ApiClient, secrets: list[Manifest]) -> list[str]:
    """Create the Secrets that the cluster lacks, and return their names. Existing ones are newer, and stay."""
    missing = [secret for secret in secrets if not cluster.get(kinds.SECRET, secret.name, secret.namespace)]
    for namespace in sorted({secret.namespace for secret in missing}):
        if not cluster.get(kinds.NAMESPACE, namespace):
            cluster.create(make(kinds.NAMESPACE, namespace))
    return [cluster.create(secret).key for secret in missing]


def _secret_keys(plan: Plan) -> Iterator[str]:
    tls = plan.config.tls
    for name, issuer in tls.issuers.items() if plan.issuers else ():
        if not issuer.existing:
            secret = clients.root_secret(name) if issuer.private_ca else issuers.account_secret(name)
            yield f"{tls.cert_manager.namespace}/{secret}"
    for gateway in plan.gateways.values():
        yield from (f"{made.namespace}/{made.spec['secretName']}" for made in gateway.certificates)
    yield from (secret.key for secret in plan.brought_secrets)


def _portable(secret: Manifest) -> Manifest:
    """Copy a Secret for a backup. It keeps cert-manager's annotations, without which it would be reissued."""
    annotations = {key: value for key, value in secret.annotations.items() if "cert-manager.io/" in key}
    kept = without_empty(labels=secret.labels, annotations=annotations | {_FORMAT_KEY: _FORMAT})
    return make(kinds.SECRET, secret.key, metadata=kept, type=secret.body["type"], data=secret.body["data"])


def save_roots(cluster: ApiClient, step: steps.SaveRoots) -> str:
    """Return the private roots in the format of a backup."""
    secrets = []
    for key in step.secrets:
        namespace, _, name = key.partition("/")
        if (secret := cluster.get(kinds.SECRET, name, namespace)) is None:
            message = f"the private root {key} is gone, so it cannot be kept in the state"
            raise CannotTell(error(Code.CERTIFICATE_NOT_READY, message, "Run `pulumi up` again."))
        secrets.append(_portable(secret))
    return as_text(secrets)


def restore_roots(cluster: ApiClient, step: steps.RestoreRoots) -> None:
    """Restore the saved roots by Secret name alone, since the new cluster may run cert-manager elsewhere."""
    saved = {secret.name: secret for secret in parse(step.saved.encode(), KEPT_ROOTS)} if step.saved else {}
    secrets = []
    for key in step.secrets:
        namespace, _, name = key.partition("/")
        if secret := saved.get(name):
            secrets.append(Manifest(secret.body | {"metadata": secret.metadata | {"namespace": namespace}}))
    if restored := restore(cluster, secrets):
        say(f"restored from the state: {', '.join(restored)}")
