"""One ingress-nginx: its settings, wherever they are written, and the Ingresses that it serves."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence

from ..kube import kinds
from ..kube.fields import items_at, mapping_at, text_at
from ..kube.objects import Json, Manifest, make
from ..sources.inputs import ClusterInput
from ..sources.releases import Lookup, by_kind_and_key
from .installations import CONTROLLER, Installation, as_text, declared_classes, installations

PREFIX = "nginx.ingress.kubernetes.io/"
CLASS_ANNOTATION = "kubernetes.io/ingress.class"
_USUAL_NAMES = {
    "configmap": ("nginx-controller", "nginx-configuration", "nginx-ingress-controller"),
    "tcp-services-configmap": ("tcp-services", "nginx-tcp"),
    "udp-services-configmap": ("udp-services", "nginx-udp"),
}


def every_ingress(objects: Sequence[Manifest]) -> list[Manifest]:
    """Return the Ingresses, apart from the short-lived ones with which cert-manager answers a challenge."""
    groups = (kinds.INGRESS.group, "extensions")
    ingresses = (manifest for manifest in objects if manifest.kind == "Ingress" and manifest.group in groups)
    return [ingress for ingress in ingresses if "acme.cert-manager.io/http01-solver" not in ingress.labels]


def class_of(ingress: Manifest) -> str:
    return text_at(ingress.body, "spec", "ingressClassName") or as_text(ingress.annotations.get(CLASS_ANNOTATION))


def hosts_of(ingress: Manifest) -> list[str]:
    return [host for rule in items_at(ingress.body, "spec", "rules") if (host := text_at(rule, "host").lower())]


def nginx_classes(objects: Sequence[Manifest]) -> list[str]:
    """Return the classes that an ingress-nginx serves.

    A class with no IngressClass counts if its name or the annotations of its Ingresses are nginx's.
    """
    declared = declared_classes(objects, ())
    found = set()
    for ingress in filter(class_of, every_ingress(objects)):
        is_alike = "nginx" in class_of(ingress) or any(key.startswith(PREFIX) for key in ingress.annotations)
        if "ingress-nginx" in declared.get(class_of(ingress), CONTROLLER if is_alike else ""):
            found.add(class_of(ingress))
    return sorted(found)


@dataclasses.dataclass(frozen=True, eq=False)
class NginxController:
    files: ClusterInput
    ingress_class: str = ""
    is_live: bool = False
    """Whether the input is a whole cluster, so that what it lacks does not exist."""

    @functools.cached_property
    def objects(self) -> Lookup:
        return by_kind_and_key(self.files.objects)

    @functools.cached_property
    def default_class(self) -> str | None:
        """The class that the API server gives to a new Ingress that names none."""
        mark = "ingressclass.kubernetes.io/is-default-class"
        for manifest in self.files.objects:
            if manifest.kind == "IngressClass" and as_text(manifest.annotations.get(mark)) == "true":
                return manifest.name
        is_default = text_at(self.values, "controller", "ingressClassResource", "default") == "True"
        return self.ingress_class if is_default else None

    @functools.cached_property
    def ingresses(self) -> list[Manifest]:
        """The Ingresses of its class, and those with no class unless another class is the default."""
        own = {self.ingress_class, ""} if self.default_class in (None, self.ingress_class) else {self.ingress_class}
        return [ingress for ingress in every_ingress(self.files.objects) if class_of(ingress) in own]

    @functools.cached_property
    def takes_classless(self) -> bool:
        """Whether this controller is known to serve the Ingresses that have no class.

        The API server gives the default class only to a new Ingress. If the input shows no controller and no other
        class, nothing else could serve them.
        """
        if switch(self.flags.get("watch-ingress-without-class")):
            return True
        if self.is_live or self.default_class:
            return not self.is_live
        classes = {class_of(ingress) for ingress in every_ingress(self.files.objects)}
        classes |= {name for kind, name in self.objects if kind == "IngressClass"}
        return not self.installed and classes <= {"", self.ingress_class}

    @functools.cached_property
    def installed(self) -> list[Installation]:
        """Every ingress-nginx of the input, whatever its class."""
        return installations(self.files)

    @functools.cached_property
    def serving(self) -> list[Installation]:
        """The installations that serve its class, the likeliest first.

        The first workload and the first release among them are taken to be this controller.
        """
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
        """The prefix of the annotations that it reads."""
        return f"{own}/" if (own := self.flags.get("annotations-prefix")) else PREFIX

    @functools.cached_property
    def values(self) -> Json:
        return self.chart.release.values if self.chart and self.chart.release else {}

    @functools.cached_property
    def config_map(self) -> Manifest | None:
        """The ConfigMap with its settings, merged with its Helm values, or None if the input shows neither."""
        written = next(iter(self.config_maps("configmap")), None)
        if not (self.chart and (release := self.chart.release)):
            return written
        section = ("controller", "config")
        data = mapping_at(self.values, *section) | _data(written)
        return make(kinds.CONFIG_MAP, "values", lambda path: release.origin((*section, *path[1:])), data=data)

    @functools.cached_property
    def settings(self) -> dict[str, str]:
        return _data(self.config_map)

    def is_on(self, name: str, *, default: bool = False) -> bool:
        return switch(self.settings.get(name), default)

    def headers(self, setting: str, value: str) -> Mapping[str, str]:
        """Return the headers in this Helm value, or else those in the ConfigMap that this setting names."""
        given = mapping_at(self.values, "controller", value)
        return {name: as_text(text) for name, text in given.items()} or self.data_of(self.settings.get(setting, ""))

    def data_of(self, key: str) -> dict[str, str]:
        return _data(self.objects.get(("ConfigMap", key)))

    def streams(self, protocol: str) -> dict[str, str]:
        """Return the `NAMESPACE/SERVICE:PORT` to which it forwards each TCP or UDP port."""
        given = mapping_at(self.values, protocol.lower())
        written = next(iter(self.config_maps(f"{protocol.lower()}-services-configmap")), None)
        return {port: as_text(target) for port, target in given.items()} or _data(written)

    def config_maps(self, flag: str) -> list[Manifest]:
        """Return the ConfigMap that this flag names, or all with a usual name if the flags are not known."""
        if flag in self.flags or self.running:
            return list(filter(None, [self.objects.get(("ConfigMap", self.flags.get(flag, "")))]))
        home = self.chart.namespace if self.chart else ""
        maps = (manifest for manifest in self.files.objects if manifest.kind == "ConfigMap")
        return [found for found in maps if _is_usual(found, flag) and home in ("", found.namespace)]


def _is_usual(config_map: Manifest, flag: str) -> bool:
    """Return whether a ConfigMap has a usual name for this flag. The chart's label counts too, as names vary."""
    maker = config_map.labels.get("app.kubernetes.io/name")
    names = config_map.name, f"{maker}-{config_map.name.rpartition('-')[2]}"
    return any(name.endswith(_USUAL_NAMES[flag]) for name in names)


def switch(text: str | None, default: bool = False) -> bool:
    """Read a boolean as Go does, and return the default for any other text."""
    word = (text or "").lower()
    return word in ("1", "t", "true") or (default and word not in ("0", "f", "false"))


def _data(config_map: Manifest | None) -> dict[str, str]:
    return {key: as_text(value) for key, value in mapping_at(config_map.body, "data").items()} if config_map else {}
