"""The Helm releases that a repository declares, with their values. Their charts are never rendered."""

import contextlib
import dataclasses
import functools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..findings import CannotTell, KeyPath, Place, dotted
from ..kube import helm_values, yamlfile
from ..kube.fields import at, items_at, mapping_at, text_at
from ..kube.objects import Json, Manifest, Origin
from ..kube.version import PATTERN, Version
from .manifests import Written, beneath
from .tree import CHART, Tree

Lookup = Mapping[tuple[str, str], Manifest]
"""Objects by kind and key."""


def by_kind_and_key(objects: Iterable[Manifest]) -> Lookup:
    return {(manifest.kind, manifest.key): manifest for manifest in objects}


@dataclasses.dataclass(frozen=True, eq=False)
class DeclaredRelease:
    chart: str
    version: str
    """The version as it is written, which may be a range."""
    namespace: str
    """The namespace that it is installed in, or "" if that is not known."""
    place: Place
    layers: Sequence[Written | None] = ()
    """Its sets of values, of which the last wins. None stands for a set that could not be read."""

    @property
    def values(self) -> Json:
        return functools.reduce(helm_values.merged, (layer.data for layer in self.layers if layer), {})

    @property
    def exact_version(self) -> Version | None:
        text = self.version.partition("@")[0]
        return Version.parse(text) if re.fullmatch(PATTERN, text) else None

    @property
    def is_whole(self) -> bool:
        return None not in self.layers

    def origin(self, path: KeyPath) -> Place:
        """Return the place of a value, in the layer that has the longest part of its path."""
        for length in range(len(path), 0, -1):
            for layer in self.layers[::-1]:
                if layer and at(layer.data, *path[:length]) is not None:
                    return layer.origin(path)
        return dataclasses.replace(self.place, path=dotted(path) or None)

    def enabled_values(self) -> Iterator[tuple[KeyPath, Any]]:
        """Yield the path and content of each value and section, apart from what `enabled: false` switches off."""
        return _enabled(self.values, ())


def _enabled(node: Any, path: KeyPath) -> Iterator[tuple[KeyPath, Any]]:
    if at(node, "enabled") is not False:
        yield path, node
        for key, child in node.items() if isinstance(node, dict) else enumerate(items_at(node)):
            yield from _enabled(child, (*path, key))


def values_at(holder: Any, origin: Origin, *path: str | int) -> Written | None:
    """Return the values at this path, written as a mapping or as YAML text, or None if they cannot be read."""
    data = at(holder, *path)
    with contextlib.suppress(CannotTell):
        if isinstance(data, str):
            data = next((document.data for document in yamlfile.parse(data, "", yamlfile.KUBECTL)), None)
        if isinstance(data, dict | None):
            return Written(data or {}, beneath(origin, *path))
    return None


def values_in(tree: Tree, file: Path | None) -> Written | None:
    if file is None:
        return None
    documents = tree.documents(file)
    if documents and isinstance(documents[0].data, dict):
        return Written(documents[0].data, documents[0].place)
    return None if file in tree.findings or documents else Written({}, lambda path: Place(tree.name(file)))


def of_object(manifest: Manifest, objects: Lookup) -> Iterator[DeclaredRelease]:
    """Yield the release that the object declares, if it is a HelmRelease of Flux or a HelmChart of k3s."""
    spec = mapping_at(manifest.body, "spec")
    namespace = text_at(spec, "targetNamespace") or manifest.namespace
    if (manifest.group, manifest.kind) == ("helm.cattle.io", "HelmChart"):
        layers = [values_at(manifest.body, manifest.origin, "spec", "valuesContent")]
        if "set" in spec:
            layers.append(None)
        chart = text_at(spec, "chart").rpartition("/")[2]
        yield DeclaredRelease(chart, text_at(spec, "version"), namespace, manifest.place(), layers)
    elif (manifest.group, manifest.kind) == ("helm.toolkit.fluxcd.io", "HelmRelease"):
        chart, version = text_at(spec, "chart", "spec", "chart"), text_at(spec, "chart", "spec", "version")
        key = f"{text_at(spec, 'chartRef', 'namespace') or manifest.namespace}/{text_at(spec, 'chartRef', 'name')}"
        if source := objects.get(("OCIRepository", key)):
            chart, version = text_at(source.body, "spec", "url"), text_at(source.body, "spec", "ref", "tag")
        layers = [_values_from(reference, manifest.namespace, objects) for reference in items_at(spec, "valuesFrom")]
        layers.append(values_at(manifest.body, manifest.origin, "spec", "values"))
        name = chart.rstrip("/").rpartition("/")[2] or manifest.name
        yield DeclaredRelease(name, version, namespace, manifest.place(), layers)


def _values_from(reference: Any, namespace: str, objects: Lookup) -> Written | None:
    holder = objects.get((text_at(reference, "kind"), f"{namespace}/{text_at(reference, 'name')}"))
    if holder is None or holder.kind != "ConfigMap" or at(reference, "targetPath"):
        return None
    return values_at(holder.body, holder.origin, "data", text_at(reference, "valuesKey") or "values.yaml")


def of_argo(
    tree: Tree, application: Manifest, path: KeyPath, folder: Path | None, find: Callable[[str], Path | None]
) -> Iterator[DeclaredRelease]:
    """Yield the releases of the Application's source at `path`, which is a chart.

    `folder` holds the chart if it is local, and `find` looks for a file from the top of the repository.
    """
    source, namespace = at(application.body, *path), text_at(application.body, "spec", "destination", "namespace")
    layers: list[Written | None] = []
    for name in map(str, items_at(source, "helm", "valueFiles")):
        file = find(name.partition("/")[2]) if name[:1] in "$/" else folder and tree.find(folder, name)
        layers.append(values_in(tree, file))
    inline = "valuesObject" if at(source, "helm", "valuesObject") else "values"
    layers.append(values_at(application.body, application.origin, *path, "helm", inline))
    if items_at(source, "helm", "parameters"):
        layers.append(None)
    if folder:
        yield from of_chart(tree, folder, namespace, layers)
    else:
        chart, version = text_at(source, "chart").rpartition("/")[2], text_at(source, "targetRevision")
        yield DeclaredRelease(chart, version, namespace, application.place(*path), layers)


def of_chart(tree: Tree, folder: Path, namespace: str, more: Sequence[Written | None]) -> Iterator[DeclaredRelease]:
    """Yield a release for a local chart, and one for each dependency, whose values stand under its name."""
    layers = [values_in(tree, tree.find(folder, "values.yaml")), *more]
    yield DeclaredRelease(tree.name(folder), "", namespace, Place(tree.name(folder / CHART)))
    for document in tree.documents(folder / CHART):
        for index, dependency in enumerate(items_at(document.data, "dependencies")):
            key = text_at(dependency, "alias") or text_at(dependency, "name")
            own = [layer and values_at(layer.data, layer.origin, key) for layer in layers]
            place = document.place(("dependencies", index))
            yield DeclaredRelease(text_at(dependency, "name"), text_at(dependency, "version"), namespace, place, own)


def of_kustomization(tree: Tree, folder: Path, data: Json, origin: Origin) -> Iterator[DeclaredRelease]:
    for index, chart in enumerate(items_at(data, "helmCharts")):
        files = [*filter(None, [text_at(chart, "valuesFile")]), *map(str, items_at(chart, "additionalValuesFiles"))]
        layers = [values_in(tree, tree.find(folder, name)) for name in files]
        layers.insert(bool(at(chart, "valuesFile")), values_at(data, origin, "helmCharts", index, "valuesInline"))
        namespace = text_at(chart, "namespace") or text_at(data, "namespace")
        place = origin(("helmCharts", index))
        yield DeclaredRelease(text_at(chart, "name"), text_at(chart, "version"), namespace, place, layers)
