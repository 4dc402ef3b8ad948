"""Which roots of a repository go to one cluster."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..kube.fields import text_at
from ..kube.objects import GATEWAY_GROUP
from . import gitops
from .roots import Root
from .tree import SHARED

_ONE_EACH = ("clusters", "environments", "envs", "overlays")
"""By custom, folders with these names hold one folder for each cluster."""

Label = tuple[str, ...]


def by_cluster(roots: Sequence[Root]) -> dict[str, list[Root]]:
    """Group the roots by cluster. A root above the folders that tell clusters apart goes to each of those clusters.

    A root goes to no cluster if it lies in a folder of plain copies of what GitOps objects deploy, as for a first boot.
    """
    customary = {root: _customary_label(root) for root in roots}
    rivals = set(_rival_folders(roots, customary))
    led = {path for root in roots if root.deploys for path in _way_to(root)}
    copies = {folder for folder, other in rivals if folder not in led and other.deploys}
    kept = [root for root in roots if copies.isdisjoint(_way_to(root))]
    apart = {folder for folder, other in rivals if other in kept}
    labels = {root: _label(root, apart, customary[root]) for root in kept}
    distinct = set(labels.values())
    clusters = {}
    for label in sorted(distinct):
        if not any(other != label and _is_above(label, other) for other in distinct):
            clusters["/".join(label)] = [root for root in kept if _is_above(labels[root], label)]
    return clusters


def _is_above(first: Label, second: Label) -> bool:
    return second[: len(first)] == first


def _way_to(root: Root) -> list[Path]:
    """Return the paths that lead from just beneath the given folder down to the root."""
    return [path for path in (*reversed(root.path.parents), root.path) if root.given in path.parents]


def _is_customary(path: Path) -> bool:
    return path.parent.name in _ONE_EACH and path.name not in SHARED and path.is_dir()


def _customary_label(root: Root) -> Label:
    """Return the names of the customary folders that hold the root, or else the one name of those that it deploys."""
    if own := tuple(path.name for path in _way_to(root) if _is_customary(path)):
        return own
    synced = {
        folder for batch in root.batches if batch.sync for folder in (batch.sync.folder, *batch.sync.folder.parents)
    }
    names = {path.name for path in synced if root.given in path.parents and _is_customary(path)}
    return tuple(names) if len(names) == 1 else ()


def _label(root: Root, apart: set[Path], customary: Label) -> Label:
    own = tuple(path.name for path in _way_to(root) if path in apart or _is_customary(path))
    return own if any(map(_is_customary, _way_to(root))) else (*customary, *own)


def _rival_folders(roots: Sequence[Root], labels: dict[Root, Label]) -> Iterator[tuple[Path, Root]]:
    """Yield the folders at which the paths to two roots part, if one cluster cannot take both, each with the rival.

    A root whose label already says more than its rival's needs no such folder.
    """
    claims: dict[object, list[tuple[Root, object]]] = {}
    for root in roots:
        for key, data in _claims(root):
            for other, earlier in claims.setdefault((root.given, key), []):
                for own, rival in (
                    itertools.permutations((root, other)) if other is not root and data != earlier else ()
                ):
                    parting = next((path for path in _way_to(own) if path not in _way_to(rival)), None)
                    if parting and parting.is_dir() and _is_above(labels[own], labels[rival]):
                        yield parting, rival
            claims[root.given, key].append((root, data))


def _claims(root: Root) -> Iterator[tuple[object, object]]:
    """Yield a key and the data for each object that a cluster can have in only one form.

    Two forms of a Gateway or of a GitOps object mean two clusters, and so do two builds of one route.
    """
    for batch in root.batches:
        for data, _, source in batch.written:
            is_edge, kind = text_at(data, "apiVersion").startswith(GATEWAY_GROUP), text_at(data, "kind")
            if gitops.is_sync(data) or (is_edge and (kind == "Gateway" or batch.stage)):
                namespace = text_at(data, "metadata", "namespace") or batch.namespace
                yield (batch.cluster, kind, namespace, text_at(data, "metadata", "name")), data
            if is_edge and kind == "Gateway":
                yield (batch.cluster, source), data
