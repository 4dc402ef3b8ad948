"""The workloads and Helm releases of ingress-nginx in an input, and the classes that each serves."""

import dataclasses
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..findings import Place
from ..kube.fields import at, items_at, mapping_at, text_at
from ..kube.flags import read_flags
from ..kube.objects import Json, Manifest
from ..sources.inputs import ClusterInput
from ..sources.releases import DeclaredRelease, values_at

CONTROLLER = "k8s.io/ingress-nginx"
NGINX_NAME = re.compile(r"ingress.*nginx|nginx.*ingress")
_PROGRAM = "nginx-ingress-controller"


def as_text(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else "" if value is None else str(value)


@dataclasses.dataclass(frozen=True, eq=False)
class Installation:
    """One ingress-nginx, known either from its workload or from its Helm release."""

    name: str
    namespace: str
    place: Place
    flags: Mapping[str, str]
    workload: Manifest | None = None
    release: DeclaredRelease | None = None

    @property
    def classes(self) -> dict[str, str]:
        """The controller of each IngressClass that its chart makes."""
        if not self.release:
            return {}
        resource = mapping_at(self.release.values, "controller", "ingressClassResource")
        names = [text_at(resource, "name") or "nginx", *map(str, items_at(resource, "aliases"))]
        return dict.fromkeys(names, self.flags["controller-class"])

    def is_named_for(self, ingress_class: str) -> bool:
        return ingress_class in (self.classes or [self.flags.get("ingress-class", ingress_class)])

    def serves(self, ingress_class: str, controller: str | None) -> bool:
        """Return whether it may serve the class.

        `controller` is that of the IngressClass, if the input has one. A release with unread values may serve any
        class.
        """
        if self.release and not self.release.is_whole:
            return True
        if controller is None or self.flags.get("ingress-class-by-name") == "true":
            return self.is_named_for(ingress_class)
        return controller == self.flags.get("controller-class", CONTROLLER)


def installations(files: ClusterInput) -> list[Installation]:
    found = []
    for workload in files.objects:
        if workload.kind in ("Deployment", "DaemonSet", "StatefulSet") and (container := nginx_container(workload)):
            flags = dict(_flags(_words(container), workload.namespace))
            name = f"{workload.kind}/{workload.key}"
            found.append(Installation(name, workload.namespace, workload.place(), flags, workload=workload))
    releases = [release for release in (*files.releases, *_bundled_releases(files.objects)) if _is_nginx(release)]
    # Unless a chart of the repository only wraps the real one, the meaning of its values is not known.
    with_values = [release for release in releases if not release.is_local]
    for release in with_values or [dataclasses.replace(release, layers=[None]) for release in releases]:
        flags = _chart_flags(release.values)
        found.append(Installation(chart_name(release), release.namespace, release.place, flags, release=release))
    return found


def chart_name(release: DeclaredRelease) -> str:
    return "/".join(filter(None, ("chart", release.namespace, release.chart)))


def declared_classes(objects: Sequence[Manifest], installed: Sequence[Installation]) -> dict[str, str]:
    """Return the controller of each IngressClass, by the class's name."""
    declared: dict[str, str] = {}
    for installation in installed:
        declared |= installation.classes
    classes = (manifest for manifest in objects if manifest.kind == "IngressClass")
    return declared | {manifest.name: text_at(manifest.body, "spec", "controller") for manifest in classes}


def nginx_container(workload: Manifest) -> Json | None:
    containers = items_at(workload.body, "spec", "template", "spec", "containers")
    return next(filter(_words, containers), None)


def _words(container: Any) -> list[str]:
    """Return a container's command line from nginx's program on, even if a shell gets it as one argument."""
    words = " ".join(map(str, (*items_at(container, "command"), *items_at(container, "args")))).split()
    return list(itertools.dropwhile(lambda word: word.rpartition("/")[2] != _PROGRAM, words))


def _flags(words: Sequence[str], namespace: str) -> Iterator[tuple[str, str]]:
    return ((name, value.replace("$(POD_NAMESPACE)", namespace)) for name, value in read_flags(words))


def _chart_flags(values: Json) -> dict[str, str]:
    controller = mapping_at(values, "controller")
    return {
        "controller-class": text_at(controller, "ingressClassResource", "controllerValue") or CONTROLLER,
        "watch-ingress-without-class": as_text(controller.get("watchIngressWithoutClass")),
        "ingress-class-by-name": as_text(controller.get("ingressClassByName")),
    } | {name: as_text(value) or "true" for name, value in mapping_at(controller, "extraArgs").items()}


def _is_nginx(release: DeclaredRelease) -> bool:
    """Return whether a release is of ingress-nginx.

    Its values count too, since a release whose source is not in the input is known only by its own name.
    """
    controller = mapping_at(release.values, "controller")
    is_alike = at(controller, "ingressClassResource") or (controller and "nginx" in release.chart)
    return bool(NGINX_NAME.search(release.chart) or is_alike)


def _bundled_releases(objects: Sequence[Manifest]) -> Iterator[DeclaredRelease]:
    """Yield the releases that RKE2 and k3s bring along, whose values are in a HelmChartConfig."""
    for manifest in objects:
        if (manifest.group, manifest.kind) == ("helm.cattle.io", "HelmChartConfig"):
            layers = [values_at(manifest.body, manifest.origin, "spec", "valuesContent")]
            yield DeclaredRelease(manifest.name, "", manifest.namespace, manifest.place(), layers)
