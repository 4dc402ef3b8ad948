"""Keeps what is made from a secret secret, and what is made from an unknown value unknown.

The plan rewrites values in many ways, so a thing is marked by the config keys that it is made of, and not by its text.
"""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pulumi

from bordure.config.stackfile import descendants
from bordure.controllers.cilium.settings import ENVOY_METRICS_PORT, NODE_SELECTOR, TRAFFIC_POLICY
from bordure.findings import KeyPath
from bordure.kube.objects import TEAM_LABEL, Manifest
from bordure.plan.metrics import is_for_metrics

from ._masking import Mask

ConfigPath = tuple[str | int, ...]

_ADDRESSES = ("cluster.nodes", "exposition.nodeSelector", "exposition.lbIpam.blocks", "gateways.*.address")
_FRONT = (*_ADDRESSES, "gateways.*.ports")
_GATEWAY = ("gateways.NAME.address", "gateways.NAME.ports", "gateways.NAME.service", "exposition.lbIpam.services")

# ACCESS stands for all that protects a team's hosts, whichever app or host declares it. A Gateway has every team's.
_SOURCES: dict[str, dict[str, tuple[str, ...]]] = {
    "LbIpamPool": {"object": ("exposition",)},
    "CertificateIssuers": {"ClusterIssuer": ("tls.issuers",)},
    "PlatformGateway": {
        "object": _GATEWAY,
        "metadata": ("gateways.NAME", "cluster.nodes"),
        "CiliumGatewayClassConfig": (*_GATEWAY, f"cilium.values.{TRAFFIC_POLICY.path}"),
        "EnvoyProxy": ("gateways.NAME.address", "gateways.NAME.service", "exposition.lbIpam.services"),
        "SecurityPolicy": ("ACCESS",),
        "ClientTrafficPolicy": ("gateways.NAME.trustedProxies",),
        "BackendTrafficPolicy": (),
        "ConfigMap": (),
        "Certificate": ("tls.issuers.*.existing",),
        "HTTPRoute": (*_GATEWAY, "ACCESS"),
        "step": _FRONT,
        "KeepLogins": (*_FRONT, "ACCESS"),
        "ReissueCertificates": ("tls.issuers.*.acme.server",),
    },
    "TeamAccess": {
        "object": ("ACCESS",),
        "RoleBinding": ("teams.NAME.deployers",),
        "ConfigMap": ("ACCESS", *_FRONT),
        "ValidatingAdmissionPolicy": ("ACCESS", "gateways.*.ports"),
        "MetricsPolicy": (f"cilium.values.{ENVOY_METRICS_PORT}",),
        "step": ("ACCESS", "gateways.*.ports"),
    },
    "NamespaceSelection": dict.fromkeys(("object", "step"), ("ACCESS", "gateways.*.ports")),
    "AppRoutes": {
        "object": ("apps.NAME", "ACCESS"),
        "ConfigMap": (),
        "step": ("apps.NAME", "ACCESS", *_FRONT),
        "urls": ("gateways.*.ports",),
    },
    "Monitoring": {"AppRules": ("apps.*.to", "apps.*.rules.*.to")},
    "Edge": {"step": _FRONT},
    "Preparation": {"Prepare": ("exposition.lbIpam.services",)},
}
"""For each component, the keys that its objects and steps are made of. A kind's own row replaces the general one."""
_USERS_VALUES: dict[str, ConfigPath] = {
    "cilium": ("cilium", "values"),
    "envoy-gateway": ("envoyGateway", "values"),
    "cert-manager": ("tls", "certManager", "values"),
}
_OUR_VALUES = {
    "k8sServiceHost": ("cluster", "apiServer"),
    "k8sServicePort": ("cluster", "apiServer"),
    NODE_SELECTOR.path: ("exposition", "nodeSelector"),
}
"""The Helm values that the plan makes from other keys."""


class Secrecy:
    """Knows which keys of a config hold a secret or an unknown value."""

    def __init__(self, beneath: "Secrecy | None" = None) -> None:
        """`beneath` is that of the platform, for an app that is planned on its own."""
        self.unknown: dict[ConfigPath, pulumi.Output[Any]] = {}
        """An Output stays here until its value has come."""
        self.teams: Mapping[str, str] = {}
        """The team of each app."""
        self.secret: set[ConfigPath] = set()
        self.layers: list[Secrecy] = [self, beneath] if beneath else [self]

    def add(self, path: KeyPath, secret: Any, mask: Mask) -> None:
        for at, value in descendants(secret, path):
            if not isinstance(value, dict | list):
                self.secret.add(tuple(at))
            if isinstance(value, str | int | float) and not isinstance(value, bool):
                mask.add(next(key for key in reversed(at) if isinstance(key, str)), str(value))

    def mark(self, component: str, name: str, *kinds: str) -> "Mark":
        """Return the mark of the first of `kinds` that this component has a row for."""
        rows, sources = _SOURCES.get(component, {}), list[ConfigPath]()
        if any(layer.secret or layer.unknown for layer in self.layers):
            for source in next((rows[kind] for kind in kinds if kind in rows), ()):
                path = tuple(name if key == "NAME" else key for key in source.split("."))
                sources += self._access(component, name) if source == "ACCESS" else [path]
        return Mark(self, tuple(sources))

    def of_object(self, component: str, name: str, manifest: Manifest) -> "tuple[Mark, Mark]":
        """Return the marks of its content and of its metadata. Of a user's own files, the plan changes only routes."""
        kinds: tuple[str, ...] = (manifest.kind, "object") if manifest.is_planned or manifest.is_route else ()
        if manifest.kind == "ValidatingAdmissionPolicy" and is_for_metrics(manifest):
            kinds = ("MetricsPolicy", "object")
        if component == "Monitoring" and TEAM_LABEL in manifest.labels:
            kinds = ("AppRules",)
        metadata = ("metadata",) if kinds and manifest.kind == "Gateway" else ()
        return self.mark(component, name, *kinds), self.mark(component, name, *metadata)

    def withheld(self, component: str, name: str, objects: Iterable[Manifest]) -> set[Manifest]:
        """Return the objects of a component that are made from a secret or an unknown value."""
        return {made for made in objects if self.of_object(component, name, made)[0].hides}

    def of_release(self, chart: str) -> "Mark":
        return Mark(self, (_USERS_VALUES[chart], *(_OUR_VALUES.values() if chart == "cilium" else ())))

    def helm_values(self, chart: str, value: Any, path: ConfigPath = ()) -> Any:
        """Mark each value on its own, since later runs read the others back from the state."""
        written = (*_USERS_VALUES[chart], *path)
        ours = _OUR_VALUES.get(".".join(map(str, path))) if chart == "cilium" else None
        if isinstance(value, dict) and not ours and written not in self.unknown:
            return {key: self.helm_values(chart, item, (*path, key)) for key, item in value.items()}
        return Mark(self, (written, ours or written))(value)

    def _access(self, component: str, name: str) -> Iterator[ConfigPath]:
        team = {"TeamAccess": name, "AppRoutes": self.teams.get(name)}.get(component)
        if team is None:
            yield from [("teams", "*", "hosts"), ("apps", "*", "access")]
            return
        yield "teams", team, "hosts"
        for layer in self.layers:
            yield from (("apps", app, "access") for app, owner in layer.teams.items() if owner == team)


@dataclasses.dataclass(frozen=True)
class Mark:
    """What a value inherits from the keys that it is made of. Until the Outputs have come, each counts as unknown."""

    secrecy: Secrecy
    sources: tuple[ConfigPath, ...] = ()
    is_always_secret: bool = False

    @property
    def is_secret(self) -> bool:
        secret = itertools.chain.from_iterable(layer.secret for layer in self.secrecy.layers)
        return self.is_always_secret or any(map(self._touches, secret))

    @property
    def unknown(self) -> list[pulumi.Output[Any]]:
        unknown = itertools.chain.from_iterable(layer.unknown.items() for layer in self.secrecy.layers)
        return [output for path, output in unknown if self._touches(path)]

    @property
    def hides(self) -> bool:
        return self.is_secret or bool(self.unknown)

    def __or__(self, other: "Mark") -> "Mark":
        return dataclasses.replace(self, sources=tuple(dict.fromkeys((*self.sources, *other.sources))))

    def __call__(self, value: Any) -> Any:
        """Return the value as Pulumi must get it."""
        unknown = self.unknown
        marked = pulumi.Output.all(*unknown).apply(lambda _: value) if unknown else value
        return pulumi.Output.secret(marked) if self.is_secret else marked

    def _touches(self, path: ConfigPath) -> bool:
        """Say whether a path lies at, above or beneath one of the sources. In a source, `*` stands for any key."""
        return any(all(map(lambda wanted, key: wanted in ("*", key), source, path)) for source in self.sources)
