"""Keeps the private roots in the stack's state, as Pulumi secrets, so that a rebuilt cluster gets the same ones.

A program can decrypt a step's output only after that step's turn, and the roots are saved after cert-manager's. So
`rebind` copies the ciphertext to an earlier step, from which they are restored before cert-manager starts.
"""

from ..cluster.api import ApiClient
from ..cluster.waiting import say
from ..findings import CannotTell, Code, error
from ..kube import kinds
from ..kube.objects import Manifest
from ..plan import steps
from . import backup
from .state import COMMAND, KEPT_ROOTS, SAVED_ROOTS, Resource, State


def save(cluster: ApiClient, step: steps.SaveRoots) -> str:
    """Return the private roots in the format of a backup."""
    secrets = []
    for key in step.secrets:
        namespace, _, name = key.partition("/")
        if (secret := cluster.get(kinds.SECRET, name, namespace)) is None:
            message = f"the private root {key} is gone, so it cannot be kept in the state"
            raise CannotTell(error(Code.CERTIFICATE_NOT_READY, message, "Run `pulumi up` again."))
        secrets.append(backup.portable(secret))
    return backup.as_text(secrets)


def restore(cluster: ApiClient, step: steps.RestoreRoots) -> None:
    """Restore the saved roots by Secret name alone, since the new cluster may run cert-manager elsewhere."""
    saved = {secret.name: secret for secret in backup.parse(step.saved.encode(), KEPT_ROOTS)} if step.saved else {}
    secrets = []
    for key in step.secrets:
        namespace, _, name = key.partition("/")
        if secret := saved.get(name):
            secrets.append(Manifest(secret.body | {"metadata": secret.metadata | {"namespace": namespace}}))
    if restored := backup.restore(cluster, secrets):
        say(f"restored from the state: {', '.join(restored)}")


def handed_on(state: State) -> Resource | None:
    """Return the resource that carries the roots through a `rebind`, updated if a run has saved them since."""
    kept, saved = (state.find(COMMAND, name) for name in (KEPT_ROOTS, SAVED_ROOTS))
    if kept and saved and saved.outputs.get("stdout"):
        return Resource(kept.body | {"outputs": kept.outputs | {"stdout": saved.outputs["stdout"]}})
    return kept
