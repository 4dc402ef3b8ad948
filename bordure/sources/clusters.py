"""Which roots of a repository go to one cluster."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..kube.fields import text_at
from ..kube.objects import GATEWAY_GROUP
from . import gitops
from .roots import Root

_ONE_EACH = ("clusters", "environments", "envs", "overlays")
"""By custom, folders with these names hold one folder for each cluster."""
_SHARED = ("base", "bases", "common", "shared", "components")

Label = tuple[str, ...]


def by_cluster(roots: Sequence[Root]) -> dict[str, list[Root]]:
    """Group the roots by cluster. A root above the folders that tell clusters apart goes to each of those clusters."""
    apart: set[Path] = set()
    for root in roots:
        customary = (path for path in _way_to(root) if path.parent.name in _ONE_EACH and path.name not in _SHARED)
        apart.update(filter(Path.is_dir, customary))
    apart |= set(_rival_folders(roots, {root: _label(root, apart) for root in roots}))
    labels = {root: _label(root, apart) for root in roots}
    distinct = set(labels.values())
    clusters = {}
    for label in sorted(distinct):
        if not any(other != label and _is_above(label, other) for other in distinct):
            clusters["/".join(label)] = [root for root in roots if _is_above(labels[root], label)]
    return clusters


def _is_above(first: Label, second: Label) -> bool:
    return second[: len(first)] == first


def _way_to(root: Root) -> list[Path]:
    """Return the paths that lead from just beneath the given folder down to the root."""
    return [path for path in (*reversed(root.path.parents), root.path) if root.given in path.parents]


def _label(root: Root, apart: set[Path]) -> Label:
    return tuple(path.name for path in _way_to(root) if path in apart)


def _rival_folders(roots: Sequence[Root], labels: dict[Root, Label]) -> Iterator[Path]:
    """Yield the folders at which the paths to two roots part, if one cluster cannot take both roots."""
    claims: dict[object, list[tuple[Root, object]]] = {}
    for root in roots:
        for key, data in _claims(root):
            for other, earlier in claims.setdefault((root.given, key), []):
                is_together = _is_above(*sorted((labels[root], labels[other]), key=len))
                if other is not root and data != earlier and is_together:
                    for own, rival in itertools.permutations((_way_to(root), _way_to(other))):
                        parting = next((path for path in own if path not in rival), None)
                        if parting and parting.is_dir():
                            yield parting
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
