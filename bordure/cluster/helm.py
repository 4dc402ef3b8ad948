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

from ..findings import Code, FindingsError, error
from ..kube import kinds
from ..kube.objects import Json, Manifest
from ..plan.steps import PruneRelease, ReclaimRelease
from . import workloads
from .api import ApiClient, Refused

_RECLAIMED = "bordure/reclaimed"


@dataclasses.dataclass(frozen=True)
class Revision:
    secret: Manifest = dataclasses.field(compare=False)
    content: Json

    @property
    def status(self) -> str:
        return str(self.content["info"]["status"])

    @property
    def is_under_way(self) -> bool:
        """Tell whether an operation is unfinished. Helm then refuses every change, for ever if the run was killed."""
        return self.status.startswith("pending") or self.status == "uninstalling"

    @property
    def values(self) -> Json:
        """Return the values that the release was given, without the chart's defaults."""
        return self.content.get("config") or {}

    @property
    def chart_version(self) -> str:
        return str(self.content["chart"]["metadata"]["version"])

    def objects(self) -> dict[tuple[str, str, str], Manifest]:
        """Return the objects that the chart rendered, by identity."""
        rendered = (Manifest(body) for body in yaml.load_all(self.content["manifest"], yaml.CSafeLoader) if body)
        return {manifest.identity: manifest for manifest in rendered}


def latest(cluster: ApiClient, namespace: str, name: str) -> Revision | None:
    """Return the release's last revision, or None if there is no such release or it was uninstalled."""
    records = _records(cluster, namespace, name)
    last = _read(cluster, records[-1]) if records else None
    return last if last and last.status != "uninstalled" else None


def reclaim(cluster: ApiClient, step: ReclaimRelease) -> None:
    records = _records(cluster, step.namespace, step.name)
    for record in records:
        is_last, status = record is records[-1], record.labels["status"]
        if status == "deployed" or (is_last and status != "uninstalled"):
            _restate(cluster, _read(cluster, record), "failed" if is_last else "superseded")


def give_up(cluster: ApiClient, revision: Revision) -> None:
    """Mark a revision that a killed run left pending as failed, so that Helm can upgrade past it."""
    _restate(cluster, revision, "failed")


def prune(cluster: ApiClient, step: PruneRelease) -> None:
    records = _records(cluster, step.namespace, step.name)
    for record in records[:-1]:
        if _RECLAIMED in record.labels:
            _remove_leftovers(cluster, _read(cluster, record).objects(), _read(cluster, records[-1]).objects())
            cluster.patch(record, {"metadata": {"labels": {_RECLAIMED: None}}})


def _records(cluster: ApiClient, namespace: str, name: str) -> list[Manifest]:
    """Return the metadata of the release's records, oldest first. A whole record is large: it holds the chart."""
    records = cluster.list(kinds.SECRET, namespace, labels=f"owner=helm,name={name}", only_metadata=True)
    return sorted(records, key=lambda record: int(record.labels["version"]))


def _read(cluster: ApiClient, record: Manifest) -> Revision:
    secret = cluster.get(kinds.SECRET, record.name, record.namespace)
    assert secret, "it was listed a moment ago"
    packed = base64.b64decode(base64.b64decode(secret.body["data"]["release"]))
    return Revision(secret, json.loads(gzip.decompress(packed)))


def _restate(cluster: ApiClient, revision: Revision, status: str) -> None:
    info = revision.content["info"] | {"status": status, "description": "Still running; handed over to a Pulumi stack"}
    packed = gzip.compress(json.dumps(revision.content | {"info": info}).encode())
    # With the resourceVersion, the API server refuses the patch if Helm has written the record since it was read.
    version = revision.secret.metadata["resourceVersion"]
    changes = {
        "metadata": {"resourceVersion": version, "labels": {"status": status, _RECLAIMED: "true"}},
        "data": {"release": base64.b64encode(base64.b64encode(packed)).decode()},
    }
    try:
        cluster.patch(revision.secret, changes)
    except Refused as refusal:
        if refusal.status != 409:
            raise
        message = f"Helm's record {revision.secret.key} changed while bordure was about to rewrite it"
        raise FindingsError(error(Code.RUN_UNDER_WAY, message, "Let the other run end, then run this again.")) from None


def _remove_leftovers(cluster: ApiClient, old: dict[Any, Manifest], new: dict[Any, Manifest]) -> None:
    config_changed = False
    for identity, manifest in old.items():
        if identity not in new:
            if manifest.annotations.get("helm.sh/resource-policy") != "keep" and manifest.api_kind != kinds.CRD:
                cluster.delete(manifest)
        elif changes := _removals(manifest.body, new[identity].body):
            cluster.patch(manifest, changes)
            config_changed |= manifest.api_kind == kinds.CONFIG_MAP
    for manifest in new.values() if config_changed else ():  # Pods may have started while the old keys were there.
        if manifest.api_kind in (kinds.DEPLOYMENT, kinds.DAEMON_SET):
            workloads.restart(cluster, manifest)


def _removals(old: Json, new: Json) -> Json:
    """Return the part of a merge patch from `old` to `new` that takes something away."""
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
