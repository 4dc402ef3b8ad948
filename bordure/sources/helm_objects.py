"""The release that a HelmRelease of Flux or a HelmChart of k3s declares."""

from typing import Any

from ..findings import KeyPath, Place
from ..kube.fields import at, items_at, mapping_at, text_at
from ..kube.objects import Json, Manifest
from ..upstream.remote import Published
from .manifests import Written
from .releases import DeclaredRelease, Lookup, published_at, setting, values_at, values_in, with_folder
from .tree import CHART, Tree

FLUX, K3S = ("helm.toolkit.fluxcd.io", "HelmRelease"), ("helm.cattle.io", "HelmChart")


def release_of(tree: Tree, manifest: Manifest, objects: Lookup) -> DeclaredRelease | None:
    if (manifest.group, manifest.kind) == K3S:
        return _of_k3s(manifest)
    return _of_flux(tree, manifest, objects) if (manifest.group, manifest.kind) == FLUX else None


def _of_k3s(manifest: Manifest) -> DeclaredRelease:
    spec = mapping_at(manifest.body, "spec")
    layers = [values_at(manifest.body, manifest.origin, "spec", "valuesContent"), *[None] * ("valuesSecrets" in spec)]
    flags = ["--include-crds", *(setting(path, value) for path, value in mapping_at(spec, "set").items())]
    address = "/".join(filter(None, (text_at(spec, "repo"), text_at(spec, "chart"))))
    chart = published_at(address, text_at(spec, "version"), is_plain_http=spec.get("plainHTTP") is True)
    namespace = text_at(spec, "targetNamespace") or manifest.namespace
    return DeclaredRelease(chart.name, chart.version, namespace, manifest.place(), layers, manifest.name, chart, flags)


def _of_flux(tree: Tree, manifest: Manifest, objects: Lookup) -> DeclaredRelease:
    spec = mapping_at(manifest.body, "spec")
    holder = referent(at(spec, "chartRef"), manifest.namespace, objects)
    wanted = mapping_at(holder.body, "spec") if holder else mapping_at(spec, "chart", "spec")
    chart = _published(wanted, holder or manifest, objects)
    is_in_files = text_at(wanted, "sourceRef", "kind") in ("GitRepository", "Bucket")
    file = tree.find_for(manifest, f"{text_at(wanted, 'chart')}/{CHART}") if is_in_files else None
    layers = [values_in(tree, file and tree.find_for(manifest, str(name))) for name in items_at(wanted, "valuesFiles")]
    if layers and not any(str(name).endswith("/values.yaml") for name in items_at(wanted, "valuesFiles")):
        layers.append(None)  # Flux then leaves out the chart's defaults, which helm cannot do.
    flags = [] if at(spec, "install", "crds") == "Skip" else ["--include-crds"]
    for reference in items_at(spec, "valuesFrom"):
        # A Secret stays unread, or `import` could write its values into a stack.
        values = referent(reference, manifest.namespace, objects) if at(reference, "kind") == "ConfigMap" else None
        key, target = text_at(reference, "valuesKey") or "values.yaml", text_at(reference, "targetPath")
        if values and target:
            flags.append(setting(target, at(values.body, "data", key)))
        else:
            layers.append(values_at(values.body, values.origin, "data", key) if values else None)
    layers.append(values_at(manifest.body, manifest.origin, "spec", "values"))
    if any(
        mapping_at(renderer, "kustomize").keys() - {"patches", "images"} for renderer in items_at(spec, "postRenderers")
    ):
        layers.append(None)  # These are the forms of patches that Flux has retired.
    namespace = text_at(spec, "targetNamespace")
    release = DeclaredRelease(
        chart.name or manifest.name,
        chart.version,
        namespace or manifest.namespace,
        manifest.place(),
        layers,
        text_at(spec, "releaseName") or "-".join(filter(None, (namespace, manifest.name))),
        None if is_in_files or "kubeConfig" in spec else chart,
        flags,
        _post_rendering(manifest),
    )
    return with_folder(tree, release, file.parent) if file and "kubeConfig" not in spec else release


def referent(reference: Any, namespace: str, objects: Lookup) -> Manifest | None:
    key = f"{text_at(reference, 'namespace') or namespace}/{text_at(reference, 'name')}"
    return objects.get((text_at(reference, "kind"), key))


def _published(wanted: Json, holder: Manifest, objects: Lookup) -> Published:
    """Return the chart that the spec of an OCIRepository, of a HelmChart or of a release's own `chart` names."""
    if holder.kind == "OCIRepository":
        version = text_at(wanted, "ref", "semver") or text_at(wanted, "ref", "tag")
        version += f"@{digest}" if (digest := text_at(wanted, "ref", "digest")) else ""
        return published_at(text_at(wanted, "url"), version, is_plain_http=wanted.get("insecure") is True)
    source = referent(at(wanted, "sourceRef"), holder.namespace, objects)
    spec = mapping_at(source.body, "spec") if source and text_at(wanted, "chart") else {}
    address = f"{text_at(spec, 'url')}/{text_at(wanted, 'chart')}"
    return published_at(address, text_at(wanted, "version"), is_plain_http=spec.get("insecure") is True)


def _post_rendering(manifest: Manifest) -> Written | None:
    """Return the patches and labels that Flux lays over a release's objects, as the fields of a kustomization."""
    paths: list[KeyPath] = []
    for number, renderer in enumerate(items_at(manifest.body, "spec", "postRenderers")):
        count = len(items_at(renderer, "kustomize", "patches"))
        paths += (("spec", "postRenderers", number, "kustomize", "patches", index) for index in range(count))
    data = common_metadata(manifest) | ({"patches": [at(manifest.body, *path) for path in paths]} if paths else {})

    def origin(path: KeyPath) -> Place:
        return (
            manifest.place(*paths[int(path[1])], *path[2:]) if path[1:] and path[0] == "patches" else manifest.place()
        )

    return Written(data, origin) if data else None


def common_metadata(manifest: Manifest) -> Json:
    """Return the `commonMetadata` of a Flux object as the fields of a kustomization."""
    labels, annotations = (
        mapping_at(manifest.body, "spec", "commonMetadata", key) for key in ("labels", "annotations")
    )
    return ({"labels": [{"pairs": labels}]} if labels else {}) | (
        {"commonAnnotations": annotations} if annotations else {}
    )
