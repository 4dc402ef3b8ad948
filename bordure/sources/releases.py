"""The Helm releases that a repository declares, with their values."""

import contextlib
import dataclasses
import functools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..findings import CannotTell, KeyPath, Place, dotted
from ..kube import helm_values, yamlfile
from ..kube.fields import at, items_at, mapping_at, text_at
from ..kube.objects import Json, Manifest, Origin
from ..kube.version import PATTERN, Version
from ..upstream.remote import Published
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
    name: str = "release-name"
    source: Path | Published | None = None
    """The chart's folder, whose values.yaml is the first layer, or where the chart is published."""
    flags: Sequence[str] = ()
    """Further options of `helm template`."""
    changes: Written | None = None
    """The fields of a kustomization that is laid over its objects."""
    parts: Mapping[str, "DeclaredRelease"] = dataclasses.field(default_factory=dict)
    """The dependencies of a chart in the repository, by the key of their values. They are rendered with it."""
    is_wanted: bool = True
    """Whether to render it. A chart that nothing in a GitOps repository names would only show its defaults."""

    @functools.cached_property
    def values(self) -> Json:
        return _merged(self.layers)

    @property
    def given_values(self) -> Json:
        """Return the values without the chart's own."""
        return _merged(self.layers[1:]) if self.is_local else self.values

    @property
    def is_local(self) -> bool:
        return isinstance(self.source, Path)

    @property
    def with_parts(self) -> "list[DeclaredRelease]":
        return [self, *self.parts.values()]

    @property
    def exact_version(self) -> Version | None:
        text = self.version.partition("@")[0]
        return Version.parse(text) if re.fullmatch(PATTERN, text) else None

    @property
    def is_whole(self) -> bool:
        """Return whether `values` has all its values. Only helm reads those that are given by --set."""
        return None not in self.layers and not any(flag.startswith("--set") for flag in self.flags)

    def origin(self, path: KeyPath) -> Place:
        """Return the place of a value, in the layer that has the longest part of its path."""
        for length in range(len(path), 0, -1):
            for layer in self.layers[::-1]:
                if layer and at(layer.data, *path[:length]) is not None:
                    return layer.origin(path)
        return dataclasses.replace(self.place, path=dotted(path) or None)

    def enabled_values(self) -> Iterator[tuple[KeyPath, Any]]:
        """Yield the path and content of each value and section, apart from what `enabled: false` switches off."""
        yield from enabled({key: value for key, value in self.values.items() if key not in self.parts})
        for _, path, value in (flag.split("=", 2) for flag in self.flags if flag.startswith("--set")):
            yield (path.replace("[", ".").replace("]", ""),), value


def _merged(layers: Iterable[Written | None]) -> Json:
    return functools.reduce(helm_values.merged, (layer.data for layer in layers if layer), {})


def enabled(node: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    if at(node, "enabled") is not False:
        yield path, node
        for key, child in node.items() if isinstance(node, dict) else enumerate(items_at(node)):
            yield from enabled(child, (*path, key))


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


def with_folder(tree: Tree, release: DeclaredRelease, folder: Path) -> DeclaredRelease:
    """Return the release of a chart in the repository, with a part for each of the chart's dependencies."""
    own = tree.find(folder, "values.yaml")
    layers = [values_in(tree, own) if own else Written({}, lambda path: release.place), *release.layers]
    unread = [None] * (not release.is_whole)
    parts = {}
    for document in tree.documents(file) if (file := tree.find(folder, CHART)) else ():
        for index, dependency in enumerate(items_at(document.data, "dependencies")):
            chart, place = text_at(dependency, "name"), document.place(("dependencies", index))
            key = text_at(dependency, "alias") or chart
            values = [*(layer and values_at(layer.data, layer.origin, key) for layer in layers), *unread]
            parts[key] = DeclaredRelease(
                chart, text_at(dependency, "version"), release.namespace, place, values, release.name
            )
    return dataclasses.replace(release, chart=tree.name(folder), version="", layers=layers, source=folder, parts=parts)


def of_argo(tree: Tree, application: Manifest, path: KeyPath, folder: Path | None) -> DeclaredRelease:
    """Return the release of the Application's source at `path`, which is a chart. `folder` holds it if it is local."""
    source, namespace = at(application.body, *path), text_at(application.body, "spec", "destination", "namespace")
    helm = mapping_at(source, "helm")
    layers: list[Written | None] = []
    for name in map(str, items_at(helm, "valueFiles")):
        is_from_top = name[:1] in "$/"
        file = tree.find_for(application, name.partition("/")[2]) if is_from_top else folder and tree.find(folder, name)
        if file or not (folder and helm.get("ignoreMissingValueFiles")):
            layers.append(values_in(tree, file))
    inline = "valuesObject" if helm.get("valuesObject") else "values"
    layers.append(values_at(application.body, application.origin, *path, "helm", inline))
    layers += [None] * bool(helm.get("fileParameters"))
    flags = _cluster_flags(helm, has_crds=not helm.get("skipCrds"))
    for given in items_at(helm, "parameters"):
        option = "--set-string" if at(given, "forceString") else "--set"
        flags.append(setting(text_at(given, "name"), at(given, "value"), option))
    url, version = text_at(source, "repoURL"), text_at(source, "targetRevision")
    address = f"{url if '://' in url else f'oci://{url}'}/{text_at(source, 'chart')}"
    published, name = published_at(address, version), text_at(helm, "releaseName") or application.name
    release = DeclaredRelease(
        published.name, version, namespace, application.place(*path), layers, name, published, flags
    )
    return with_folder(tree, release, folder) if folder else release


def of_kustomization(tree: Tree, folder: Path, data: Json, origin: Origin) -> Iterator[DeclaredRelease]:
    home = text_at(data, "helmGlobals", "chartHome") or "charts"
    for index, entry in enumerate(items_at(data, "helmCharts")):
        files = [*filter(None, [text_at(entry, "valuesFile")]), *map(str, items_at(entry, "additionalValuesFiles"))]
        layers = [values_in(tree, tree.find(folder, name)) for name in files]
        inline, has_file = values_at(data, origin, "helmCharts", index, "valuesInline"), bool(at(entry, "valuesFile"))
        if at(entry, "valuesMerge") == "replace" and at(entry, "valuesInline"):
            layers[:has_file] = [inline]
        else:
            layers.insert(has_file and at(entry, "valuesMerge") != "merge", inline)
        chart, version = text_at(entry, "name"), text_at(entry, "version")
        release = DeclaredRelease(
            chart,
            version,
            text_at(entry, "namespace") or text_at(data, "namespace"),
            origin(("helmCharts", index)),
            layers,
            text_at(entry, "releaseName") or DeclaredRelease.name,
            Published(text_at(entry, "repo"), chart, version),
            _cluster_flags(entry, has_crds=bool(at(entry, "includeCRDs")))
            + ["--no-hooks"] * bool(at(entry, "skipHooks")),
        )
        local = tree.find(folder, f"{home}/{chart}-{version}/{chart}") or tree.find(folder, f"{home}/{chart}")
        yield with_folder(tree, release, local) if local and tree.find(local, CHART) else release


def published_at(address: str, version: str, *, is_plain_http: bool = False) -> Published:
    """Return the chart at an address that ends in the chart's name."""
    repository, _, name = address.rstrip("/").rpartition("/")
    return Published(repository.rstrip("/"), name, version, is_plain_http)


def setting(path: str, value: Any, option: str = "--set") -> str:
    """Return helm's option for one value. A comma in it is escaped, unless the value is a list in braces."""
    text = str(value).lower() if isinstance(value, bool) else text_at(value)
    return f"{option}={path}=" + (text if text.startswith("{") else re.sub(r"(?<!\\),", r"\\,", text))


def _cluster_flags(entry: Any, *, has_crds: bool) -> list[str]:
    """Return helm's options for the keys that Argo CD and kustomize have in common."""
    flags = [f"--api-versions={name}" for name in items_at(entry, "apiVersions")]
    flags += [f"--kube-version={text_at(entry, 'kubeVersion')}"] * bool(at(entry, "kubeVersion"))
    return flags + ["--include-crds"] * has_crds
