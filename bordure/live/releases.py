"""Helm's records of a release, and taking over one that Pulumi's state does not hold.

Pulumi's Release can only install, and Helm installs over a release only if that one failed or was uninstalled.
So the live record is marked as failed, and the install then adopts the running objects without a restart. Unlike an
upgrade it removes nothing, which `prune` makes up for.
"""

import base64
import dataclasses
import gzip
import json
from typing import Any

import yaml

from ..objects import Json
from ..steps import PruneRelease, ReclaimRelease
from . import kinds, workloads
from .cluster import Cluster, Kind

_RECLAIMED = "bordure/reclaimed"


@dataclasses.dataclass(frozen=True)
class Revision:
    secret: Json
    content: Json

    @property
    def status(self) -> str:
        return str(self.content["info"]["status"])

    @property
    def is_under_way(self) -> bool:
        """Helm then refuses every change, and a run that was killed leaves it so for ever."""
        return self.status.startswith("pending") or self.status == "uninstalling"

    @property
    def values(self) -> Json:
        """Those that were given, without the chart's defaults."""
        return self.content.get("config") or {}

    @property
    def chart_version(self) -> str:
        return str(self.content["chart"]["metadata"]["version"])

    def objects(self) -> dict[tuple[str, str | None, str], Json]:
        bodies = (body for body in yaml.load_all(self.content["manifest"], yaml.CSafeLoader) if body)
        return {(b["kind"], b["metadata"].get("namespace"), b["metadata"]["name"]): b for b in bodies}


def latest(cluster: Cluster, namespace: str, name: str) -> Revision | None:
    """None where there is no such release, or only the history of one that was uninstalled."""
    records = _records(cluster, namespace, name)
    last = _read(cluster, records[-1]) if records else None
    return last if last and last.status != "uninstalled" else None


def reclaim(cluster: Cluster, step: ReclaimRelease) -> None:
    records = _records(cluster, step.namespace, step.name)
    for record in records:
        is_last, status = record is records[-1], record["metadata"]["labels"]["status"]
        if status == "deployed" or (is_last and status != "uninstalled"):
            _restate(cluster, _read(cluster, record), "failed" if is_last else "superseded")


def give_up(cluster: Cluster, revision: Revision) -> None:
    """Lets Helm upgrade past a revision that a killed run left pending."""
    _restate(cluster, revision, "failed")


def prune(cluster: Cluster, step: PruneRelease) -> None:
    records = _records(cluster, step.namespace, step.name)
    for record in records[:-1]:
        if _RECLAIMED in record["metadata"]["labels"]:
            _remove_leftovers(cluster, _read(cluster, record).objects(), _read(cluster, records[-1]).objects())
            changes = {"metadata": {"labels": {_RECLAIMED: None}}}
            cluster.patch(kinds.SECRET, record["metadata"]["name"], step.namespace, changes)


def _records(cluster: Cluster, namespace: str, name: str) -> list[Json]:
    """Their metadata, oldest first. Each whole one holds the chart."""
    records = cluster.list(kinds.SECRET, namespace, labels=f"owner=helm,name={name}", only_metadata=True)
    return sorted(records, key=lambda record: int(record["metadata"]["labels"]["version"]))


def _read(cluster: Cluster, record: Json) -> Revision:
    secret = cluster.get(kinds.SECRET, record["metadata"]["name"], record["metadata"]["namespace"])
    assert secret, "it was listed a moment ago"
    return Revision(secret, json.loads(gzip.decompress(base64.b64decode(base64.b64decode(secret["data"]["release"])))))


def _restate(cluster: Cluster, revision: Revision, status: str) -> None:
    info = revision.content["info"] | {"status": status, "description": "Still running; handed over to a Pulumi stack"}
    packed = gzip.compress(json.dumps(revision.content | {"info": info}).encode())
    changes = {
        "metadata": {"labels": {"status": status, _RECLAIMED: "true"}},
        "data": {"release": base64.b64encode(base64.b64encode(packed)).decode()},
    }
    metadata = revision.secret["metadata"]
    cluster.patch(kinds.SECRET, metadata["name"], metadata["namespace"], changes)


def _remove_leftovers(cluster: Cluster, old: dict[Any, Json], new: dict[Any, Json]) -> None:
    config_changed = False
    for identity, body in old.items():
        kind, (_, namespace, name) = Kind.of(body), identity
        if identity not in new:
            if kinds.annotation(body, "helm.sh/resource-policy") != "keep" and kind != kinds.CRD:
                cluster.delete(kind, name, namespace)
        elif changes := _removals(body, new[identity]):
            cluster.patch(kind, name, namespace, changes)
            config_changed |= kind == kinds.CONFIG_MAP
    if config_changed:  # The pods may have started while the old keys were still there.
        for (_, namespace, name), body in new.items():
            if Kind.of(body) in (kinds.DEPLOYMENT, kinds.DAEMON_SET):
                workloads.restart(cluster, Kind.of(body), name, namespace)


def _removals(old: Json, new: Json) -> Json:
    """The part of a merge patch from `old` to `new` that takes something away."""
    changes: Json = {}
    for key, value in old.items():
        if isinstance(value, dict) and isinstance(new.get(key, {}), dict):
            inner = _removals(value, new.get(key, {}))
            # Others write into these two, so only our own keys go.
            if key not in new and key not in ("labels", "annotations"):
                changes[key] = None
            elif inner:
                changes[key] = inner
        elif value is not None and new.get(key) is None:
            changes[key] = None
        elif isinstance(value, list) and value != new[key]:
            changes[key] = new[key]
    return changes
