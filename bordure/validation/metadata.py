"""The API server's rules for names, labels and annotations, which no CRD spells out."""

import dataclasses
import re
from collections.abc import Iterator

from ..kube.objects import Json, Manifest
from .problems import DataPath, Problem, shown, text_fix, unknown_field, wrong_type

_MAX_ANNOTATION_BYTES = 256 * 1024
_MAPS = ("labels", "annotations")
_FIELDS = (
    *("name", "namespace", "labels", "annotations", "finalizers", "ownerReferences", "generateName"),
    *("creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "generation"),
    *("managedFields", "resourceVersion", "selfLink", "uid"),
)


@dataclasses.dataclass(frozen=True)
class _Form:
    pattern: str
    limit: int
    characters: str

    def problems(self, text: str, path: DataPath) -> Iterator[Problem]:
        if len(text) > self.limit or not re.fullmatch(self.pattern, text):
            rule = f"at most {self.limit} {self.characters}, with a letter or digit at each end"
            yield Problem(path, f"{shown(text)} must be {rule}", text_fix(text))


_PART = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_DNS_LABEL = _Form(_PART, 63, "lower-case letters, digits and dashes")
_DNS_NAME = _Form(rf"{_PART}(\.{_PART})*", 253, "lower-case letters, digits, dashes and dots")
_WORD = _Form("[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?", 63, "letters, digits, dashes, underscores and dots")


def problems(manifest: Manifest) -> Iterator[Problem]:
    metadata = manifest.body["metadata"]
    name_form = _DNS_LABEL if manifest.kind in ("Namespace", "Service") else _DNS_NAME
    yield from name_form.problems(manifest.name, ("metadata", "name"))
    if manifest.namespace:
        yield from _DNS_LABEL.problems(manifest.namespace, ("metadata", "namespace"))
    for key, value in metadata.items():
        if key in _MAPS and isinstance(value, dict):
            yield from _map_problems(key, value)
        elif key not in _FIELDS:
            yield unknown_field(("metadata",), key, _FIELDS)


def shape_problems(manifest: Manifest) -> Iterator[Problem]:
    """Yield labels or annotations that are no mapping. This holds for any kind, since a stack adds its own to all."""
    for field in _MAPS:
        if not isinstance(entries := manifest.body["metadata"].get(field, {}), dict):
            yield wrong_type(("metadata", field), entries, ["object"])


def _map_problems(field: str, entries: Json) -> Iterator[Problem]:
    size = 0
    for key, value in entries.items():
        path = ("metadata", field, key)
        prefix, slash, name = (key if field == "labels" else key.lower()).rpartition("/")
        if slash:
            yield from _DNS_NAME.problems(prefix, path)
        yield from _WORD.problems(name, path)
        if not isinstance(value, str | None):
            yield wrong_type(path, value, ["string"])
        elif value and field == "labels":
            yield from _WORD.problems(value, path)
        elif value:
            size += len(key.encode()) + len(value.encode())
    if size > _MAX_ANNOTATION_BYTES:
        message = f"annotations may hold {_MAX_ANNOTATION_BYTES:,} bytes, and these hold {size:,}"
        yield Problem(("metadata", field), message, "Move the content to a ConfigMap.")
