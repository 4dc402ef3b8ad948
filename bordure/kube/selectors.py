"""Label selectors, and the namespaces that a listener admits."""

from collections.abc import Mapping
from typing import NamedTuple

from .fields import default, mapping_at, mappings, required, section, texts
from .objects import NAMESPACE_LABEL, Json, Manifest

IMPLIED = ("io.kubernetes.service.namespace", "io.kubernetes.service.name")
"""The labels that Cilium's selectors find on every Service, although nobody has set them."""


class Requirement(NamedTuple):
    label: str
    operator: str
    values: tuple[str, ...]

    def holds(self, labels: Mapping[str, object]) -> bool:
        if self.operator in ("Exists", "DoesNotExist"):
            return (self.label in labels) == (self.operator == "Exists")
        return (labels.get(self.label) in self.values) == (self.operator == "In")

    def __str__(self) -> str:
        return f"{self.label} {self.operator} {', '.join(self.values)}".strip()


class Namespaces(NamedTuple):
    mode: str
    """The value of `from`: All, Same, Selector or None."""
    home: str
    requirements: tuple[Requirement, ...] = ()

    def __str__(self) -> str:
        if self.mode == "Same":
            return f"namespace {self.home} alone"
        if self.mode != "Selector":
            return "every namespace" if self.mode == "All" else "no namespace"
        if [(need.label, need.operator) for need in self.requirements] == [(NAMESPACE_LABEL, "In")]:
            return f"namespace {' or '.join(self.requirements[0].values)}"
        return f"namespaces where {' and '.join(map(str, self.requirements))}"


def read_namespaces(body: Json, home: str, fallback: str) -> Namespaces:
    mode = default(body, "from", fallback)
    if mode != "Selector":
        return Namespaces(mode, home)
    if body.get("selector") is None:
        return Namespaces("None", home)
    labels = section(body, "selector", "matchLabels")
    requirements = [Requirement(label, "In", (required(labels, label, str),)) for label in labels]
    for entry in mappings(section(body, "selector"), "matchExpressions"):
        label, operator = required(entry, "key", str), required(entry, "operator", str)
        requirements.append(Requirement(label, operator, texts(entry, "values")))
    return Namespaces(mode, home, tuple(requirements))


def selects(selector: Json | None, labels: Mapping[str, object]) -> bool:
    """Tell whether a label selector takes these labels. An empty one, or none, takes all."""
    requirements = read_namespaces({"selector": selector or {}}, "", "Selector").requirements
    return all(need.holds(labels) for need in requirements)


def leads_to(service: Manifest, labels: Mapping[str, object]) -> bool:
    """Tell whether a Service selects the pods of its namespace that have these labels."""
    selector = mapping_at(service.spec, "selector")
    return bool(selector) and selector.items() <= labels.items()


def selects_service(selector: Json | None, service: Manifest) -> bool:
    """Tell whether a selector of Cilium's pools or announcements takes the Service, with its implied labels."""
    return selects(selector, service.labels | dict(zip(IMPLIED, (service.namespace, service.name), strict=True)))


def as_text(labels: Mapping[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in sorted(labels.items()))
