"""One ingress-nginx: its settings, wherever they are written, and the Ingresses that it serves."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence

from ..kube import kinds
from ..kube.fields import items_at, mapping_at, text_at
from ..kube.objects import Json, Manifest, make
from ..sources.inputs import ClusterInput
from .installations import CONTROLLER, Installation, as_text, declared_classes, installations

PREFIX = "nginx.ingress.kubernetes.io/"
CLASS_ANNOTATION = "kubernetes.io/ingress.class"
_USUAL_NAMES = {
    "configmap": ("nginx-controller", "nginx-configuration", "nginx-ingress-controller"),
    "tcp-services-configmap": ("tcp-services", "nginx-tcp"),
    "udp-services-configmap": ("udp-services", "nginx-udp"),
}


def every_ingress(objects: Sequence[Manifest]) -> list[Manifest]:
    """Without those that cert-manager makes for a moment."""
    ingresses = (
        each for each in objects if each.kind == "Ingress" and each.group in (kinds.INGRESS.group, "extensions")
    )
    return [each for each in ingresses if "acme.cert-manager.io/http01-solver" not in each.labels]


def class_of(ingress: Manifest) -> str:
    return text_at(ingress.body, "spec", "ingressClassName") or as_text(ingress.annotations.get(CLASS_ANNOTATION))


def hosts_of(ingress: Manifest) -> list[str]:
    return [host for rule in items_at(ingress.body, "spec", "rules") if (host := text_at(rule, "host").lower())]


def nginx_classes(objects: Sequence[Manifest]) -> list[str]:
    """Where no IngressClass tells, a class is taken for nginx's by its name or its Ingresses' annotations."""
    declared = declared_classes(objects, ())
    found = set()
    for each in (each for each in every_ingress(objects) if class_of(each)):
        is_alike = "nginx" in class_of(each) or any(key.startswith(PREFIX) for key in each.annotations)
        if "ingress-nginx" in declared.get(class_of(each), CONTROLLER if is_alike else ""):
            found.add(class_of(each))
    return sorted(found)


@dataclasses.dataclass(frozen=True, eq=False)
class NginxController:
    files: ClusterInput
    ingress_class: str = ""

    @functools.cached_property
    def objects(self) -> dict[tuple[str, str], Manifest]:
        return {(each.kind, each.key): each for each in self.files.objects}

    @functools.cached_property
    def default_class(self) -> str | None:
        """What the API server gives to a new Ingress with no class."""
        mark = "ingressclass.kubernetes.io/is-default-class"
        for manifest in self.files.objects:
            if manifest.kind == "IngressClass" and as_text(manifest.annotations.get(mark)) == "true":
                return manifest.name
        is_default = text_at(self.values, "controller", "ingressClassResource", "default") == "True"
        return self.ingress_class if is_default else None

    @functools.cached_property
    def ingresses(self) -> list[Manifest]:
        """Those with no class are taken for its own, unless another class is the default."""
        own = {self.ingress_class, ""} if self.default_class in (None, self.ingress_class) else {self.ingress_class}
        return [ingress for ingress in every_ingress(self.files.objects) if class_of(ingress) in own]

    @functools.cached_property
    def installed(self) -> list[Installation]:
        """Those of any class."""
        return installations(self.files)

    @functools.cached_property
    def serving(self) -> list[Installation]:
        """Those that serve its class, the likeliest first. The first workload and the first release count as it."""
        name = self.ingress_class or "nginx"
        controller = declared_classes(self.files.objects, self.installed).get(name)
        found = [installation for installation in self.installed if installation.serves(name, controller)]
        return sorted(found, key=lambda installation: not installation.is_named_for(name))

    @property
    def running(self) -> Installation | None:
        return next((installation for installation in self.serving if installation.workload), None)

    @property
    def chart(self) -> Installation | None:
        return next((installation for installation in self.serving if installation.release), None)

    @functools.cached_property
    def flags(self) -> dict[str, str]:
        return {**(self.chart.flags if self.chart else {}), **(self.running.flags if self.running else {})}

    @functools.cached_property
    def prefix(self) -> str:
        """Of the annotations that it reads."""
        return f"{own}/" if (own := self.flags.get("annotations-prefix")) else PREFIX

    @functools.cached_property
    def values(self) -> Json:
        return self.chart.release.values if self.chart and self.chart.release else {}

    @functools.cached_property
    def config_map(self) -> Manifest | None:
        """None where the input does not show its settings."""
        written = next(iter(self.config_maps("configmap")), None)
        if not (self.chart and (release := self.chart.release)):
            return written
        data = mapping_at(self.values, "controller", "config") | _data(written)
        return make(
            kinds.CONFIG_MAP, "values", lambda path: release.origin(("controller", "config", *path[1:])), data=data
        )

    @functools.cached_property
    def settings(self) -> dict[str, str]:
        return _data(self.config_map)

    def is_on(self, name: str, *, default: bool = False) -> bool:
        return switch(self.settings.get(name), default)

    def headers(self, setting: str, value: str) -> Mapping[str, str]:
        """Those of the ConfigMap that a setting names, or of the Helm value that makes it."""
        given = mapping_at(self.values, "controller", value)
        return {k: as_text(v) for k, v in given.items()} or self.data_of(self.settings.get(setting, ""))

    def data_of(self, key: str) -> dict[str, str]:
        return _data(self.objects.get(("ConfigMap", key)))

    def streams(self, protocol: str) -> dict[str, str]:
        """`NAMESPACE/SERVICE:PORT` by port."""
        given = mapping_at(self.values, protocol.lower())
        written = next(iter(self.config_maps(f"{protocol.lower()}-services-configmap")), None)
        return {port: as_text(target) for port, target in given.items()} or _data(written)

    def config_maps(self, flag: str) -> list[Manifest]:
        """The one that a flag names. Where the flags are not known, all that have a usual name."""
        if flag in self.flags or self.running:
            return list(filter(None, [self.objects.get(("ConfigMap", self.flags.get(flag, "")))]))
        home = self.chart.namespace if self.chart else ""
        maps = (manifest for manifest in self.files.objects if manifest.kind == "ConfigMap")
        return [found for found in maps if _is_usual(found, flag) and home in ("", found.namespace)]


def _is_usual(config_map: Manifest, flag: str) -> bool:
    """The chart may give another name, and keeps its label."""
    maker = config_map.labels.get("app.kubernetes.io/name")
    names = config_map.name, f"{maker}-{config_map.name.rpartition('-')[2]}"
    return any(name.endswith(_USUAL_NAMES[flag]) for name in names)


def switch(text: str | None, default: bool = False) -> bool:
    """As Go reads one."""
    return {"1": True, "t": True, "true": True, "0": False, "f": False, "false": False}.get(
        (text or "").lower(), default
    )


def _data(config_map: Manifest | None) -> dict[str, str]:
    return {key: as_text(value) for key, value in mapping_at(config_map.body, "data").items()} if config_map else {}
