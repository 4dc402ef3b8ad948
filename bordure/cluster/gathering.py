"""Gathers the objects that decide where a request goes, with placeholders for those that may not be read."""

from collections.abc import Iterator, Sequence

from ..kube import kinds
from ..kube.fields import Malformed
from ..kube.objects import Manifest, make
from ..plan import contract
from ..plan.contract import ClientSettings
from ..routing import assumed, logins
from ..routing.listeners import read_owner
from ..routing.routes import Reference, read_route
from .snapshot import Snapshot

_OWNERS = ("Gateway", "ListenerSet")


def live(
    snapshot: Snapshot, declared: Sequence[Manifest], promised: Sequence[contract.TeamListener], client: ClientSettings
) -> list[Manifest]:
    """Return the live objects. For a kind that may not be read, assume those that were declared or promised."""
    served = {
        kind.kind: kind for kind in (kinds.GATEWAY_CLASS, kinds.GATEWAY, kinds.LISTENER_SET, kinds.REFERENCE_GRANT)
    }
    served |= {kind.kind: kind for kind in snapshot.route_kinds()}
    objects = [manifest for kind in served.values() for manifest in snapshot.all(kind)]
    objects = [manifest for manifest in objects if not (manifest.is_route and logins.is_holder(manifest))]
    parents = assumed.parents((listener.assumed for listener in promised), client.foreign)
    expected = {manifest.identity: manifest for manifest in (*parents, *declared)}
    unseen = (
        manifest
        for manifest in expected.values()
        if manifest.kind in served and not snapshot.sees(served[manifest.kind], manifest.namespace)
    )
    return [*objects, *unseen]


def overlaid(objects: Sequence[Manifest], declared: Sequence[Manifest]) -> list[Manifest]:
    """Replace live objects with the declared ones. Each keeps its live age, which breaks ties between routes."""
    result = {(manifest.kind, manifest.key): manifest for manifest in objects}
    for manifest in declared:
        current = result.get((manifest.kind, manifest.key), manifest)
        body = manifest.body | {"metadata": current.metadata, "status": current.status}
        result[manifest.kind, manifest.key] = Manifest(body, manifest.origin)
    return list(result.values())


def referenced(snapshot: Snapshot, objects: Sequence[Manifest]) -> Iterator[Manifest]:
    """Yield the Namespaces, the Services and the listeners' Secrets. Only the metadata of Secrets is read."""
    yield from snapshot.all(kinds.NAMESPACE, only_metadata=True)
    yield from snapshot.all(kinds.SERVICE)
    homes = set()
    for source, reference in _references(objects):
        if source.kind in _OWNERS:
            homes.add(reference.namespace)
            snapshot.all(kinds.SECRET, reference.namespace, only_metadata=True)
            if not snapshot.sees(kinds.SECRET, reference.namespace):
                yield make(kinds.SECRET, reference.key)
        if reference.namespace != source.namespace and not snapshot.sees(kinds.REFERENCE_GRANT, reference.namespace):
            yield assumed.grant(source, reference)
    for namespace in sorted(homes):
        yield from snapshot.all(kinds.SECRET, namespace, only_metadata=True)


def _references(objects: Sequence[Manifest]) -> Iterator[tuple[Manifest, Reference]]:
    for manifest in objects:
        try:
            if manifest.is_route:
                yield from ((manifest, reference) for _, reference in read_route(manifest).references())
            elif manifest.kind in _OWNERS:
                for listener in read_owner(manifest).listeners:
                    yield from ((manifest, reference) for reference in listener.certificates)
        except Malformed:
            continue  # The judgement leaves it out too, and says so.
