"""Finds where a declared object and its live twin differ, and says so without giving away a secret.

What the API server and controllers fill in is left out. A custom resource gets the defaults of the cluster's own CRD,
and must then be equal. So must the built-in kinds that decide who gets in, whose few defaults are listed here. A
workload has too many to list, so there a further field counts only if the API server records that someone wrote it.
"""

import base64
import dataclasses
import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from kubernetes.utils import parse_quantity

from ...config.stackfile import descendants
from ...findings import dotted
from ...kube.fields import at
from ...kube.objects import GATEWAY_GROUP, Json, Manifest
from ...validation.structural import Schema

Path = tuple[str | int, ...]

_MOST_SHOWN = 8
_UNORDERED = frozenset(
    (
        *("listeners", "subjects", "verbs", "resources", "apiGroups", "resourceNames"),
        *("hostnames", "dnsNames", "values", "parentRefs", "blocks"),
    )
)
_QUANTITIES = ("limits", "requests", "hard")
# Any other text may be a password: in a header, a variable, an argument or a Helm value.
_PUBLIC_FIELDS = frozenset(
    (
        *("name", "namespace", "kind", "type", "protocol", "mode", "from", "sectionName", "gatewayClassName"),
        *("hostname", "hostnames", "dnsNames", "secretName", "image", "method", "values", "cidr", "start", "stop"),
        *("verbs", "resources", "apiGroups", "resourceNames", "failurePolicy", "validationActions", "externalIPs"),
    )
)
_PRIVATE_SECTIONS = ("data", "stringData", "binaryData")
_RBAC_GROUP = "rbac.authorization.k8s.io"
_ANY = object()
_BINDING: Json = {"subjects.apiGroup": _RBAC_GROUP, "roleRef.apiGroup": _RBAC_GROUP}
_FILLED_IN: dict[str, Json] = {
    "ConfigMap": {},
    "Secret": {"type": "Opaque"},
    "Role": {},
    "RoleBinding": _BINDING,
    "ValidatingAdmissionPolicy": {},
    "ValidatingAdmissionPolicyBinding": {},
    "NetworkPolicy": {
        "spec.podSelector": {},
        "spec.ingress.ports.protocol": "TCP",
        "spec.egress.ports.protocol": "TCP",
    },
    "Service": {
        **dict.fromkeys(("spec.clusterIP", "spec.clusterIPs", "spec.ipFamilies", "spec.ipFamilyPolicy"), _ANY),
        **dict.fromkeys(("spec.ports.nodePort", "spec.healthCheckNodePort", "spec.sessionAffinityConfig"), _ANY),
        "spec.type": "ClusterIP",
        "spec.sessionAffinity": "None",
        "spec.internalTrafficPolicy": "Cluster",
        "spec.externalTrafficPolicy": "Cluster",
        "spec.allocateLoadBalancerNodePorts": True,
        "spec.ports.protocol": "TCP",
    },
}
_ENVELOPE = ("apiVersion", "kind", "metadata", "status")
_DEFAULTS_IN_ATOMIC_VALUES = frozenset(
    ("apiVersion", "kind", "status", "creationTimestamp", "volumeMode", "divisor", "expirationSeconds", "protocol")
)
_RESTART_STAMP = ["spec", "template", "metadata", "annotations"]


@dataclasses.dataclass(frozen=True)
class Drift:
    """One field whose live value differs from the declared one. None stands for a value that is absent."""

    path: Path
    declared: Any
    live: Any
    reordered: bool = False

    def describe(self, *, with_values: bool = True) -> str:
        field = dotted(self.path)
        if self.reordered:
            return f"{field} is in another order"
        declared, live = (self._shown(value) if with_values else None for value in (self.declared, self.live))
        if self.declared is None:
            return f"{field} was added" + (f" ({live})" if live else "")
        if self.live is None:
            return f"{field} was removed" + (f" ({declared})" if declared else "")
        return f"{field} is {live}, not {declared}" if declared and live else f"{field} differs"

    def _shown(self, value: Any) -> str | None:
        keys = _field_names(self.path)
        if keys[0] in _PRIVATE_SECTIONS:
            return None
        if isinstance(value, list):
            return ", ".join(filter(None, map(self._shown, value)))
        if isinstance(value, dict):
            return next((value[key] for key in ("name", "type") if isinstance(value.get(key), str)), None)
        if isinstance(value, str):
            return value if keys[-1] in _PUBLIC_FIELDS or keys[-2:] == ["path", "value"] else None
        return None if value is None else json.dumps(value)


@dataclasses.dataclass(frozen=True)
class Comparison:
    is_default: Callable[[Path, Any], bool] = lambda path, value: False
    """Tells whether a field that only the live side has was put there by the API server or a controller."""
    is_built_in: bool = False
    """True for Kubernetes' own kinds, which drop zero values and respell quantities."""

    def between(self, declared: Any, live: Any, path: Path = ()) -> Iterator[Drift]:
        """Yield the differences. The indexes in a path are those of `live`, except for a removed item's."""
        if isinstance(declared, dict) and isinstance(live, dict):
            yield from self._mappings(declared, live, path)
        elif isinstance(declared, list) and isinstance(live, list):
            yield from self._lists(declared, live, path)
        elif declared != live and not self._mean_the_same(declared, live, path):
            yield Drift(path, declared, live)

    def _mappings(self, declared: Json, live: Json, path: Path) -> Iterator[Drift]:
        for key in {**declared, **live}:
            if declared.get(key) is not None or not self.is_default((*path, key), live.get(key)):
                yield from self.between(declared.get(key), live.get(key), (*path, key))

    def _lists(self, declared: list[Any], live: list[Any], path: Path) -> Iterator[Drift]:
        """Compare two lists. Equal items are paired first, so that one insertion does not make all the rest differ."""
        unpaired = list(range(len(live)))
        order: list[int] = []
        changed: list[int] = []
        for position, item in enumerate(declared):
            twin = next((index for index in unpaired if not any(self.between(item, live[index], (*path, index)))), None)
            if twin is None:
                changed.append(position)
            else:
                unpaired.remove(twin)
                order.append(twin)
        if order != sorted(order) and _field_names(path)[-1] not in _UNORDERED:
            yield Drift(path, declared, live, reordered=True)
        for position in changed:  # These are paired by name where they have one, and otherwise in order.
            item = declared[position]
            twin = next((index for index in unpaired if at(live[index], "name") == at(item, "name")), None)
            if twin is None:
                yield Drift((*path, position), item, None)
            else:
                unpaired.remove(twin)
                yield from self.between(item, live[twin], (*path, twin))
        yield from (Drift((*path, index), None, live[index]) for index in unpaired)

    def _mean_the_same(self, declared: Any, live: Any, path: Path) -> bool:
        if declared in (None, []) and live in (None, []):
            return True
        if not self.is_built_in:
            return False
        if live is None:
            return not declared
        try:
            is_quantity = path[-1] == "sizeLimit" or (len(path) > 1 and path[-2] in _QUANTITIES)
            return is_quantity and bool(parse_quantity(str(declared)) == parse_quantity(str(live)))
        except ValueError:
            return False


def _field_names(path: Path) -> list[str]:
    return [key for key in path if isinstance(key, str)]


def summary(found: Sequence[Drift], *, with_values: bool = True) -> str:
    shown = "; ".join(drift.describe(with_values=with_values) for drift in found[:_MOST_SHOWN])
    return shown + (f"; and {len(found) - _MOST_SHOWN} more" if len(found) > _MOST_SHOWN else "")


def is_custom(manifest: Manifest) -> bool:
    return manifest.group == GATEWAY_GROUP or ("." in manifest.group and not manifest.group.endswith(".k8s.io"))


def schema_in(open_api: Json, kind: str) -> Schema | None:
    """Return a kind's schema from `open_api`, the OpenAPI document of its group's version."""
    for schema in open_api.get("components", {}).get("schemas", {}).values():
        if any(entry["kind"] == kind for entry in schema.get("x-kubernetes-group-version-kind", ())):
            return Schema(schema)
    return None


def differences(declared: Json, live: Json, schema: Schema | None = None) -> list[Drift]:
    """Return how `live` differs, ignoring added labels and annotations. A custom resource needs its `schema`."""
    if schema:
        comparison, completed = Comparison(), schema.defaulted(declared)
    elif (filled := _FILLED_IN.get(declared["kind"])) is not None:
        comparison = Comparison(lambda path, value: _is_listed(filled, path, value), is_built_in=True)
        completed = _with_derived_fields(declared)
    else:
        written = _written_by_others(declared, live)
        comparison, completed = Comparison(lambda path, _: path not in written, is_built_in=True), declared
    return [*_marks(declared, live), *comparison.between(_content(completed), _content(live))]


def _content(body: Json) -> Json:
    return {key: value for key, value in body.items() if key not in _ENVELOPE}


def _marks(declared: Json, live: Json) -> Iterator[Drift]:
    for section in ("labels", "annotations"):
        found = live["metadata"].get(section) or {}
        for key, value in (declared["metadata"].get(section) or {}).items():
            if found.get(key) != value:
                yield Drift(("metadata", section, key), value, found.get(key))


def _is_listed(filled: Json, path: Path, value: Any) -> bool:
    default = filled.get(".".join(_field_names(path)))
    return default is _ANY or bool(default == value)


def _with_derived_fields(body: Json) -> Json:
    """Return the body with the defaults that depend on its other fields."""
    spec = body.get("spec") or {}
    if body["kind"] == "Service":
        ports = [{"targetPort": port.get("port")} | port for port in spec.get("ports") or ()]
        return body | {"spec": spec | {"ports": ports}}
    if body["kind"] == "NetworkPolicy":
        return body | {"spec": {"policyTypes": ["Ingress", *(["Egress"] if spec.get("egress") else [])]} | spec}
    if body["kind"] == "Secret":
        texts = body.get("stringData") or {}
        encoded = {key: base64.b64encode(str(text).encode()).decode() for key, text in texts.items()}
        return body | {"stringData": None, "data": (body.get("data") or {}) | encoded}
    return body


def _written_by_others(declared: Json, live: Json) -> set[Path]:
    written: set[Path] = set()
    for entry in live["metadata"].get("managedFields") or ():
        # A subresource is the status, or the scale that an autoscaler sets.
        if entry.get("subresource") or entry.get("manager") == "kube-controller-manager":
            continue
        owned = dict(_owned(entry.get("fieldsV1") or {}, _content(live), ()))
        # Whoever created the object is recorded as the writer of its defaults too.
        wrote_ours = any(at(declared, *path) == value for path, value in owned.items() if value is not None)
        if not (entry.get("operation") == "Update" and wrote_ours):
            paths = [*owned, *_within_atomic_values(declared, owned)]
            written.update(path for path in paths if _field_names(path)[:4] != _RESTART_STAMP)
    return written


def _within_atomic_values(declared: Json, owned: dict[Path, Any]) -> Iterator[Path]:
    """Yield the paths inside atomic values, such as tolerations, for which the API server records one writer."""
    parents = {path[:-1] for path in owned}
    for path, value in owned.items():
        # A mapping that was written empty has no recorded fields either, and holds only defaults.
        if path not in parents and (isinstance(value, list) or at(declared, *path)):
            yield from (tuple(way) for way, _ in descendants(value, path) if way[-1] not in _DEFAULTS_IN_ATOMIC_VALUES)


def _owned(fields: Json, value: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    """Yield each owned path with its value. In FieldsV1, `f:NAME` is a field and `k:{...}` a list item."""
    for step, beneath in fields.items():
        key: str | int | None = None
        if step.startswith("f:") and isinstance(value, dict) and step[2:] in value:
            key = step[2:]
        elif step.startswith("k:") and isinstance(value, list):
            wanted = json.loads(step[2:]).items()
            key = next((index for index, item in enumerate(value) if wanted <= item.items()), None)
        if key is not None:
            yield (*path, key), value[key]
            yield from _owned(beneath, value[key], (*path, key))
