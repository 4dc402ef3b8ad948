"""Which pods show the counters of a stack's Gateways to Prometheus, and what they call a backend."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ..config.stack import EdgeConfig
from ..kube.helm_values import value_at
from ..kube.objects import Json
from .cilium import installation as cilium
from .cilium.traits import is_cilium
from .envoy_gateway import install
from .envoy_gateway import installation as envoy_gateway


class Exporter(NamedTuple):
    """The Envoys of one or more Gateways."""

    name: str
    namespace: str
    selector: Json
    port: str
    path: str
    backends: Mapping[str, str]
    """For each pattern of Envoy's names for backends, a template of the name that bordure uses."""
    gateways: Mapping[str, str]
    """For each Gateway, the pattern of Envoy's names for its backends."""
    switched_off_at: tuple[str, ...] = ()
    """The path in the config of a setting by which these Envoys show no counters."""


def exporters(config: EdgeConfig) -> Iterator[Exporter]:
    """Yield the Envoys of every Gateway whose controller bordure knows."""
    on_cilium = {
        name: f"{gateway.namespace}/{cilium.service_of(name)}/.*"
        for name, gateway in config.gateways.items()
        if is_cilium(config.controller(name))
    }
    if on_cilium:
        # An embedded Envoy has its port on the agent's pod.
        pods = {"matchExpressions": [{"key": "k8s-app", "operator": "In", "values": [cilium.AGENT, cilium.ENVOY]}]}
        is_off = value_at(config.cilium.values, "envoy.prometheus.enabled") is False
        switch = ("cilium", "values", "envoy", "prometheus", "enabled") if is_off else ()
        page = cilium.METRICS_PORT_NAME, "metrics"
        yield Exporter("cilium", config.cilium.namespace, pods, *page, cilium.BACKEND_NAMES, on_cilium, switch)
    for name, gateway in config.gateways.items():
        if proxy := install.proxy(config, name):
            owner = {f"{envoy_gateway.OWNER}-namespace": gateway.namespace, f"{envoy_gateway.OWNER}-name": name}
            where, page = (proxy.partition("/")[0], {"matchLabels": owner}), ("metrics", envoy_gateway.METRICS_PATH)
            yield Exporter(f"gateway.{name}", *where, *page, envoy_gateway.BACKEND_NAMES, {name: ".*"})
