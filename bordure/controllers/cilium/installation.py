"""How Cilium and the Gateway API are set up, read from their objects, whoever installed them."""

import contextlib
import dataclasses
import ipaddress
import re
from collections.abc import Iterable, Mapping
from typing import Any

from ...findings import NOWHERE, Code, Finding, Place, error
from ...kube import helm_values, kinds, selectors
from ...kube.fields import Malformed, at, items_at, mapping_at, mappings, section, texts
from ...kube.objects import GATEWAY_GROUP, Json, Manifest, Origin, make
from ...kube.version import PATTERN, Version
from . import settings, versions

CONFIG_MAP, AGENT, ENVOY, OPERATOR = "cilium-config", "cilium", "cilium-envoy", "cilium-operator"
AGENT_LABELS = "k8s-app=cilium"
CONTROLLER_NAME, CLASS_NAME = "io.cilium/gateway-controller", "cilium"
METRICS_PORT_NAME = "envoy-metrics"
BACKEND_NAMES = {r".*/(?:grpc_)?([^_/]+)_([^_/]+)_(\d+)": r"\1/\2:\3"}
"""Envoy's name for a backend, which starts with the key of the Gateway's Service, and how bordure spells it."""


def service_of(gateway: str) -> str:
    """Return the name of the Service that Cilium makes for a Gateway. Its CiliumEnvoyConfig has the same name."""
    return f"cilium-gateway-{gateway}"


@dataclasses.dataclass(frozen=True)
class CiliumSetup:
    config: Mapping[str, str]
    agent: Manifest
    envoy: Manifest | None
    """Envoy's DaemonSet, or None where Envoy runs inside the agent."""

    @property
    def version(self) -> Version | None:
        return image_version(self.agent)

    def value(self, setting: settings.Setting) -> str:
        return str(self.config.get(setting.config_key, ""))

    def is_on(self, setting: settings.Setting) -> bool:
        return self.value(setting) == "true"

    @property
    def host_network(self) -> bool:
        return self.is_on(settings.HOST_NETWORK)

    @property
    def node_selector(self) -> dict[str, str]:
        """Return the labels of the nodes that serve Gateways, or none behind a load balancer, where all do."""
        pairs = self.value(settings.NODE_SELECTOR).split(",") if self.host_network else ()
        return {name: value for name, _, value in (pair.partition("=") for pair in pairs if pair)}

    @property
    def hiding_clients(self) -> list[settings.Setting]:
        """Return the settings by which a client can choose or hide its address here, so that no allow-list holds."""
        return [setting for setting, safe in settings.TO_SEE_CLIENTS.items() if self.value(setting) not in ("", safe)]

    @property
    def pod_ranges(self) -> list[ipaddress.IPv4Network]:
        """Return the ranges from which Cilium gives pods addresses, or none if it takes them from elsewhere."""
        given = self.config.get(settings.POD_RANGES_KEY)
        return settings.pod_ranges(helm_values.nested([(settings.POD_RANGES, given)])) if given else []

    def with_operator(self, container: Json) -> "CiliumSetup":
        """Return the setup as the operator has it, whose own variables and flags win over the ConfigMap."""
        variables = {str(at(variable, "name")): at(variable, "value") for variable in items_at(container, "env")}
        flags = " ".join(map(str, items_at(container, "args")))
        config = dict(self.config)
        for key in (setting.config_key for setting in settings.TO_SEE_CLIENTS):
            if (name := f"CILIUM_{key.upper().replace('-', '_')}") in variables:
                config[key] = "unknown" if variables[name] is None else _as_text(variables[name])
            for value in re.findall(rf"--{key}(?:[= ](?!-)(\S+))?", flags):
                config[key] = value or "true"
        return dataclasses.replace(self, config=config)

    def missing_values(self, needs: settings.Needs) -> dict[str, Any]:
        """Return the Helm values, by path, that would meet these needs."""
        values = {setting.path: value for setting, value in needs.items() if not self._meets(setting, value)}
        context = section(main_container(self.envoy or self.agent), "securityContext")
        if settings.KEEP_BIND_CAPABILITY in needs and not context.get("privileged"):
            held = texts(section(context, "capabilities"), "add")
            if missing := settings.missing_capabilities(held, low_ports=True):
                values[settings.CAPABILITIES_PATH["standalone" if self.envoy else "embedded"]] = [*held, *missing]
        return values

    def problem(self, needs: settings.Needs, place: Place = NOWHERE) -> Finding | None:
        if not (values := self.missing_values(needs)):
            return None
        effects = dict.fromkeys(setting.otherwise for setting in needs if setting.path in values)
        message = f"as Cilium is set up, {'; '.join(effects) or settings.KEEP_BIND_CAPABILITY.otherwise}"
        # Without the last three, the upgrade would change the ConfigMap and restart nothing.
        shown = helm_values.as_yaml(values | dict.fromkeys(settings.ROLL_OUT_PATHS, True))
        return error(Code.CILIUM_VALUES_MISSING, message, f"Have its owner add these Helm values:\n{shown}", place)

    def _meets(self, setting: settings.Setting, value: Any) -> bool:
        if isinstance(value, dict):
            return set(self.value(setting).split(",")) == set(selectors.as_text(value).split(","))
        return self.is_on(setting) is value


def among(objects: Iterable[Manifest]) -> CiliumSetup | None:
    """Return the Cilium that these objects install, if they are what `helm template` gives."""
    named = {(manifest.kind, manifest.name): manifest for manifest in objects}
    config, agent = named.get(("ConfigMap", CONFIG_MAP)), named.get(("DaemonSet", AGENT))
    with contextlib.suppress(Malformed):
        if config and agent:
            setup = CiliumSetup(section(config.body, "data"), agent, named.get(("DaemonSet", ENVOY)))
            setup.missing_values({settings.KEEP_BIND_CAPABILITY: True})  # Reads all that may be malformed.
            operator = named.get(("Deployment", OPERATOR))
            return setup.with_operator(main_container(operator)) if operator else setup
    return None


def from_values(values: Json, origin: Origin) -> CiliumSetup:
    """Return what the chart would render of these values, as far as the edge depends on it."""
    config = dict.fromkeys((settings.L7_PROXY.config_key, settings.LB_IPAM.config_key), "true")
    for setting in settings.ALL:
        if (value := helm_values.value_at(values, setting.path)) is not None:
            config[setting.config_key] = _as_text(value)
    config[settings.POD_RANGES_KEY] = " ".join(map(str, settings.pod_ranges(values)))
    config |= {key: _as_text(value) for key, value in mapping_at(values, "extraConfig").items()}
    layout = settings.layout(values)
    held = helm_values.value_at(values, settings.CAPABILITIES_PATH[layout]) or settings.DEFAULT_CAPABILITIES[layout]
    names = list(map(str, held)) if isinstance(held, list | tuple) else []
    context = {"capabilities": {"add": names}, "privileged": settings.is_privileged(values)}
    pod = {"spec": {"containers": [{"securityContext": context}]}}
    workload = make(kinds.DAEMON_SET, AGENT, origin, spec={"template": pod})
    operator = {"args": at(values, "operator", "extraArgs"), "env": at(values, "operator", "extraEnv")}
    return CiliumSetup(config, workload, workload if layout == "standalone" else None).with_operator(operator)


def _as_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


class GatewayApiSetup:
    def __init__(self, crds: Iterable[Manifest]) -> None:
        named = ((crd.name.partition("."), crd) for crd in crds)
        self.crds = {plural: crd for (plural, _, group), crd in named if group == GATEWAY_GROUP}
        self.versions = {
            plural: crd.annotations.get(f"{GATEWAY_GROUP}/bundle-version") for plural, crd in self.crds.items()
        }

    @property
    def version(self) -> Version | None:
        """Return the CRDs' version, or the newest one where they differ."""
        found = map(str, self.versions.values())
        return max((Version.parse(text) for text in found if re.fullmatch(PATTERN, text)), default=None)

    @property
    def experimental(self) -> list[str]:
        channel = f"{GATEWAY_GROUP}/channel"
        return [plural for plural, crd in self.crds.items() if crd.annotations.get(channel) == "experimental"]

    def missing(self, cilium: Version) -> list[str]:
        """Return the names of the absent CRDs without which this Cilium starts no Gateway controller."""
        return [f"{plural}.{GATEWAY_GROUP}" for plural in versions.minor(cilium).crds if plural not in self.crds]

    def mismatch(self, cilium: Version) -> str | None:
        found = self.version
        return found and versions.mismatch(cilium, found, experimental="tlsroutes" in self.experimental)


def main_container(workload: Manifest) -> Json:
    """Return the first container of a pod, or of a workload's pods."""
    pod = workload.body if workload.kind == "Pod" else section(workload.body, "spec", "template")
    return next(iter(mappings(section(pod, "spec"), "containers")), {})


def image_version(workload: Manifest) -> Version | None:
    tag = re.search(r":v?(\d{1,9}\.\d{1,9}\.\d{1,9})", str(main_container(workload).get("image")).rpartition("/")[2])
    return Version.parse(tag[1]) if tag else None
