"""A stand-in for the API server that holds fixed objects, for what the bench cannot be made to show."""

from bordure.kube.objects import Manifest
from bordure.kube.version import Version


def made(kind, key, labels=None, annotations=None, **content):
    namespace, _, name = key.rpartition("/")
    metadata = {"name": name, "namespace": namespace, "labels": labels or {}, "annotations": annotations or {}}
    metadata |= {"generation": 1, "uid": key, "creationTimestamp": "2026-01-01T00:00:00Z"}
    return Manifest({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata, **content})


class FixedCluster:
    context, server = "banc", "https://api.example.org"

    def __init__(self, *objects, version="1.34.0"):
        self._objects, self._version = objects, version

    def version(self):
        return Version.parse(self._version)

    def serves(self, kind):
        return bool(self.list(kind))

    def get(self, kind, name, namespace=None):
        return next((each for each in self.list(kind, namespace) if each.name == name), None)

    def list(self, kind, namespace=None, *, labels="", fields="", only_metadata=False):
        """Takes no notice of `fields`."""
        wanted = dict(pair.split("=") for pair in labels.split(",") if pair)
        alike = (each for each in self._objects if each.api_kind == kind and namespace in (None, each.namespace))
        return [each for each in alike if wanted.items() <= each.labels.items()]
