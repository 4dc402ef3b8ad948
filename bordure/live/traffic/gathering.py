"""The objects that decide where a request goes, with placeholders for those that may not be read."""

from collections.abc import Iterator, Sequence

from ... import contract
from ...contract import Reach
from ...objects import GATEWAY_GROUP, Json, Manifest
from ...routing.fields import Malformed
from ...routing.listeners import read_owner
from ...routing.routes import Reference, read_route
from .. import kinds
from ..cluster import Kind
from ..snapshot import Snapshot

_OWNERS = ("Gateway", "ListenerSet")


def is_live(manifest: Manifest) -> bool:
    """False for what only stands for an object of the cluster."""
    return "uid" in manifest.body["metadata"]


def live(
    snapshot: Snapshot, declared: Sequence[Manifest], promised: Sequence[contract.Listener], reach: Reach
) -> list[Manifest]:
    """Where a kind may not be read, what was declared or promised is taken to be there."""
    served = {
        kind.kind: kind for kind in (kinds.GATEWAY_CLASS, kinds.GATEWAY, kinds.LISTENER_SET, kinds.REFERENCE_GRANT)
    }
    served |= {kind.kind: kind for kind in snapshot.route_kinds()}
    objects = [manifest for kind in served.values() for manifest in snapshot.all(kind)]
    assumed = {(each.kind, each.key): each for each in (*_promised_owners(promised, reach), *declared)}
    unseen = (m for m in assumed.values() if m.kind in served and not snapshot.sees(served[m.kind], m.namespace))
    return [*objects, *unseen]


def overlaid(objects: Sequence[Manifest], declared: Sequence[Manifest]) -> list[Manifest]:
    """A declared object replaces the live one, and keeps its age, which breaks ties between routes."""
    result = {(manifest.kind, manifest.key): manifest for manifest in objects}
    for manifest in declared:
        current = result.get((manifest.kind, manifest.key), manifest).body
        body = manifest.body | {"metadata": current["metadata"], "status": current.get("status") or {}}
        result[manifest.kind, manifest.key] = Manifest(body, manifest.origin)
    return list(result.values())


def referenced(snapshot: Snapshot, objects: Sequence[Manifest]) -> Iterator[Manifest]:
    """Namespaces, Services and Secrets. Of Secrets, only names are read."""
    yield from snapshot.all(kinds.NAMESPACE, only_metadata=True)
    yield from snapshot.all(kinds.SERVICE)
    homes = set()
    for source, reference in _references(objects):
        if source.kind in _OWNERS:
            homes.add(reference.namespace)
            snapshot.all(kinds.SECRET, reference.namespace, only_metadata=True)
            if not snapshot.sees(kinds.SECRET, reference.namespace):
                yield _placeholder(kinds.SECRET, reference.namespace, reference.name)
        if reference.namespace != source.namespace and not snapshot.sees(kinds.REFERENCE_GRANT, reference.namespace):
            yield _assumed_grant(source, reference)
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


def _assumed_grant(source: Manifest, reference: Reference) -> Manifest:
    spec = {
        "from": [{"group": GATEWAY_GROUP, "kind": source.kind, "namespace": source.namespace}],
        "to": [{"group": reference.group, "kind": reference.kind, "name": reference.name}],
    }
    return _placeholder(
        kinds.REFERENCE_GRANT, reference.namespace, f"{source.kind}.{source.namespace}.{reference.name}", spec=spec
    )


def _promised_owners(promised: Sequence[contract.Listener], reach: Reach) -> Iterator[Manifest]:
    """The Gateways and ListenerSets of a contract, with only the listeners that it names."""
    specs: dict[tuple[str, str, str], Json] = {}
    for listener in promised:
        # Cilium serves nothing on a Gateway that has no listener of its own, which a contract need not show.
        own = [{"name": "unseen", "protocol": "HTTP", "port": 1, "hostname": "unseen.invalid"}]
        gateway = {
            "gatewayClassName": "other" if reach.entrances[listener.gateway].via == "controller" else "cilium",
            "allowedListeners": {"namespaces": {"from": "Same"}},
            "listeners": own,
        }
        specs.setdefault(("Gateway", listener.namespace, listener.gateway), gateway)
        holder = specs.setdefault(listener.parent, {"parentRef": {"name": listener.gateway}, "listeners": []})
        holder["listeners"].append(_promised_listener(listener))
    for (kind, namespace, name), spec in specs.items():
        yield _placeholder(Kind(kinds.GATEWAY.api_version, kind), namespace, name, spec=spec)


def _promised_listener(listener: contract.Listener) -> Json:
    tls = {"HTTPS": {"certificateRefs": [{"name": listener.name}]}, "TLS": {"mode": "Passthrough"}}
    return {
        "name": listener.name,
        "hostname": listener.host,
        "protocol": listener.protocol,
        "port": listener.port,
        "allowedRoutes": {"namespaces": {"from": "All"}},
        "tls": tls.get(listener.protocol),
    }


def _placeholder(kind: Kind, namespace: str, name: str, **fields: Json) -> Manifest:
    metadata = {"namespace": namespace, "name": name}
    return Manifest({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata, **fields})
