"""In place of Cilium's agent: feeds Envoy, and serves NodePorts and load balancers' addresses."""

import asyncio
import contextlib
import logging
from collections.abc import Iterator, Mapping, Sequence

from .. import addresses, network
from . import envoy_config, services, xds
from .api import Cluster, Json, Key, changes, key, labels
from .envoy_config import EnvoyConfig
from .relay import Relay
from .selectors import selects

HOLD = "bench/hold-envoy"

_FIRST_PROXY_PORT = 16000

log = logging.getLogger(__name__)


class Agent:
    def __init__(self, cluster: Cluster) -> None:
        self.discovery = xds.Discovery()
        self.envoy_turn = asyncio.Lock()
        self._cluster = cluster
        self._config: Mapping[str, str] | None = None
        self._changed = asyncio.Event()
        self._relay = Relay()
        self._announced: set[str] = set()
        self._proxy_ports: dict[str, int] = {}
        self._translated: dict[Key, tuple[str, EnvoyConfig | None]] = {}
        self._served: list[EnvoyConfig] = []

    @contextlib.contextmanager
    def running(self, config: Mapping[str, str]) -> Iterator[None]:
        """Act on `cilium-config` as it was when the pod started. Without a pod, all stays as it is."""
        self._config = config
        self._changed.set()
        try:
            yield
        finally:
            self._config = None

    async def run(self) -> None:
        cluster = self._cluster
        stores = [cluster.nodes, cluster.services, cluster.slices, cluster.secrets]
        stores += [cluster.envoy_configs, cluster.pools, cluster.l2_policies]
        async for _ in changes(*stores, also=self._changed):
            if (config := self._config) is None:
                continue
            if cluster.node["metadata"].get("annotations", {}).get(HOLD) != "true":
                await self._feed_envoy(config)
            await self._forward(config)

    async def _feed_envoy(self, config: Mapping[str, str]) -> None:
        """What a route needs comes before it, and what it no longer needs goes after it."""
        wanted = self._wanted() if config.get("enable-envoy-config") == "true" else []
        discovery = self.discovery
        discovery.publish(xds.SECRET, self._secrets(config.get("gateway-api-secrets-namespace", "")))
        await self._publish_clusters([*self._served, *wanted])
        listeners: list[Json] = []
        routes: dict[str, list[Json]] = {}
        for one in wanted:
            listeners += one.listeners
            routes |= {table["name"]: [table] for table in one.routes}
        discovery.publish(xds.ROUTES, routes)
        discovery.publish(xds.LISTENER, {xds.ALL: listeners})
        await discovery.settled(xds.LISTENER)
        await discovery.settled(xds.ROUTES)
        if wanted != self._served:
            await self._publish_clusters(wanted)
        self._served = wanted

    async def _publish_clusters(self, configs: Sequence[EnvoyConfig]) -> None:
        backends = services.Backends(self._cluster)
        clusters: dict[str, Json] = {}
        behind: dict[str, tuple[Key, str]] = {}
        for one in configs:
            clusters |= {cluster["name"]: cluster for cluster in one.clusters}
            behind |= one.backends
        endpoints = {
            name: [xds.assignment(name, backends.of(*behind[name]) if name in behind else ())]
            for name in filter(None, map(envoy_config.endpoints_name, clusters.values()))
        }
        self.discovery.publish(xds.ENDPOINTS, endpoints)
        self.discovery.publish(xds.CLUSTER, {xds.ALL: [clusters[name] for name in sorted(clusters)]})
        await self.discovery.settled(xds.CLUSTER)
        await self.discovery.settled(xds.ENDPOINTS, expected=endpoints)

    def _wanted(self) -> list[EnvoyConfig]:
        """The configs that select this node, oldest first, so that the older one keeps a contested port."""
        store = self._cluster.envoy_configs
        self._translated = {name: self._translate(item) for name, item in store.items()}
        oldest_first = sorted(store.values(), key=lambda item: item["metadata"]["creationTimestamp"])
        node = labels(self._cluster.node)
        selected = [item for item in oldest_first if selects(item.get("spec", {}).get("nodeSelector"), node)]
        return list(filter(None, (self._translated[key(item)][1] for item in selected)))

    def _translate(self, item: Json) -> tuple[str, EnvoyConfig | None]:
        version = item["metadata"]["resourceVersion"]
        known_version, known = self._translated.get(key(item), ("", None))
        if version == known_version:
            return version, known
        try:
            return version, envoy_config.translate(item, self._proxy_port)
        except (envoy_config.InvalidConfig, KeyError) as problem:
            log.warning("CiliumEnvoyConfig %s/%s stays as it was: %r", *key(item), problem)
            return version, known

    def _proxy_port(self, listener: str) -> int:
        return self._proxy_ports.setdefault(listener, _FIRST_PROXY_PORT + len(self._proxy_ports))

    def _secrets(self, namespace: str) -> dict[str, list[Json]]:
        secrets = {}
        for (home, name), item in self._cluster.secrets.items():
            if home == namespace and (found := envoy_config.secret(f"{home}/{name}", item.get("data", {}))):
                secrets[f"{home}/{name}"] = found
        return secrets

    async def _forward(self, config: Mapping[str, str]) -> None:
        redirects: dict[tuple[Key, int | None], tuple[str, int]] = {}
        for one in self._served:
            redirects.update(one.redirects)
        forwards = services.forwards(self._cluster, config, redirects)
        self._announce({host for host, _ in forwards} - {addresses.NODE})
        await self._relay.serve(forwards)

    def _announce(self, hosts: set[str]) -> None:
        for host in hosts - self._announced:
            network.add_address(host)
        for host in self._announced - hosts:
            network.remove_address(host)
        self._announced = hosts
