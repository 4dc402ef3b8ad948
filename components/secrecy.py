"""Keeps what is made from a secret secret, and what is made from an unknown value unknown.

The plan rewrites values in many ways, so a thing is marked by the config keys that it is made of, and not by its text.
"""

import dataclasses
from collections.abc import Iterable
from typing import Any

import pulumi

from bordure.config.stack import EdgeConfig
from bordure.config.stackfile import descendants
from bordure.controllers.cilium.settings import NODE_SELECTOR, TRAFFIC_POLICY
from bordure.findings import KeyPath
from bordure.kube.objects import Manifest

from .masking import Mask

_Path = tuple[str | int, ...]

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
        "step": ("ACCESS", "gateways.*.ports"),
    },
    "AppRoutes": {
        "object": ("apps.NAME", "ACCESS"),
        "ConfigMap": (),
        "step": ("apps.NAME", "ACCESS", *_FRONT),
        "urls": ("gateways.*.ports",),
    },
    "Edge": {"step": _FRONT},
}
"""For each component, the keys that its objects and steps are made of. A kind's own row replaces the general one."""
_SECTIONS = {"PlatformGateway": "gateways", "TeamAccess": "teams", "AppRoutes": "apps"}
_USERS_VALUES: dict[str, _Path] = {"cilium": ("cilium", "values"), "cert-manager": ("tls", "certManager", "values")}
_OUR_VALUES = {
    "k8sServiceHost": ("cluster", "apiServer"),
    "k8sServicePort": ("cluster", "apiServer"),
    NODE_SELECTOR.path: ("exposition", "nodeSelector"),
}
"""The Helm values that the plan makes from other keys."""


@dataclasses.dataclass(frozen=True)
class Mark:
    """What a value inherits from the keys that it is made of."""

    is_secret: bool = False
    unknown: pulumi.Output[Any] | None = None

    @property
    def hides(self) -> bool:
        return self.is_secret or self.unknown is not None

    def __call__(self, value: Any) -> Any:
        """Gives the value as Pulumi must get it."""
        marked = value if self.unknown is None else self.unknown.apply(lambda _: value)
        return pulumi.Output.secret(marked) if self.is_secret else marked


class Secrecy:
    """Knows which keys of one run's config hold a secret or an unknown value."""

    def __init__(self) -> None:
        self.masked = Mask()
        self.steps: set[str] = set()
        """The standard input of each step that holds a secret."""
        self._secret: set[_Path] = set()
        self._unknown: dict[_Path, pulumi.Output[Any]] = {}
        self._teams: dict[tuple[str, str], str | None] = {}

    def add(self, path: KeyPath, secret: Any) -> None:
        for at, value in descendants(secret, path):
            if not isinstance(value, dict | list):
                self._secret.add(tuple(at))
            if isinstance(value, str | int | float) and not isinstance(value, bool):
                self.masked.add(next(key for key in reversed(at) if isinstance(key, str)), str(value))

    def add_unknown(self, path: KeyPath, output: pulumi.Output[Any]) -> None:
        self._unknown[tuple(path)] = output

    def learn(self, config: EdgeConfig) -> None:
        """Notes which Gateways, teams and apps there are."""
        self._teams |= {("gateways", name): None for name in config.gateways}
        self._teams |= {("teams", name): name for name in config.teams}
        for name, app in config.apps.items():
            self.learn_app(name, app.team)

    def learn_app(self, name: str, team: str) -> None:
        self._teams["apps", name] = team

    def mark(self, component: str, name: str, *kinds: str) -> Mark:
        """Gives the mark of the first of `kinds` that this component has a row for."""
        if not (self._secret or self._unknown):
            return Mark()
        rows, entry = _SOURCES.get(component, {}), (_SECTIONS.get(component, ""), name)
        # A program may make a part of a plan under another name. It then counts as made of the whole section.
        name, team = (name, self._teams[entry]) if entry in self._teams else ("*", None)
        sources: list[_Path] = []
        for source in next((rows[kind] for kind in kinds if kind in rows), ()):
            path = tuple(name if key == "NAME" else key for key in source.split("."))
            sources += self._access(team) if source == "ACCESS" else [path]
        return self._mark(sources)

    def of_object(self, component: str, name: str, manifest: Manifest) -> tuple[Mark, Mark]:
        """Gives the marks of its content and of its metadata. Of a user's own files, the plan changes only routes."""
        if not (manifest.is_planned or manifest.is_route):
            return Mark(), Mark()
        metadata = self.mark(component, name, "metadata") if manifest.kind == "Gateway" else Mark()
        return self.mark(component, name, manifest.kind, "object"), metadata

    def helm_values(self, chart: str, value: Any, path: _Path = ()) -> Any:
        """Marks each value on its own, since later runs read the others back from the state."""
        written = (*_USERS_VALUES[chart], *path)
        ours = _OUR_VALUES.get(".".join(map(str, path))) if chart == "cilium" else None
        if isinstance(value, dict) and not ours and written not in self._unknown:
            return {key: self.helm_values(chart, item, (*path, key)) for key, item in value.items()}
        return self._mark([written, ours or written])(value)

    def of_release(self, chart: str) -> Mark:
        return self._mark([_USERS_VALUES[chart], *(_OUR_VALUES.values() if chart == "cilium" else ())])

    def _access(self, team: str | None) -> list[_Path]:
        if team is None:
            return [("teams", "*", "hosts"), ("apps", "*", "access")]
        apps = (name for (section, name), owner in self._teams.items() if (section, owner) == ("apps", team))
        return [("teams", team, "hosts"), *(("apps", name, "access") for name in apps)]

    def _mark(self, sources: list[_Path]) -> Mark:
        unknown = (output for path, output in self._unknown.items() if _touches(path, sources))
        return Mark(any(_touches(path, sources) for path in self._secret), next(unknown, None))


def _touches(path: _Path, sources: Iterable[_Path]) -> bool:
    """Whether it lies at, above or beneath one of them. In a source, `*` stands for any key."""
    return any(all(map(lambda wanted, key: wanted in ("*", key), source, path)) for source in sources)
