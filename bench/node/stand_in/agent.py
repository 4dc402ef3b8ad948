"""In place of Cilium's agent: feeds Envoy, and serves NodePorts and load balancers' addresses."""

import asyncio
import contextlib
import ipaddress
import itertools
import logging
import socket
from collections.abc import AsyncIterator, Mapping, Sequence

from ... import addresses, network
from .. import web
from ..api import Cluster, Json, Key, changes, key, labels
from ..container import CannotStart
from ..forwarding import Forwarder
from ..pod_network import PodNetwork
from ..processes import Start
from . import envoy_config, services, xds
from .envoy_config import EnvoyConfig
from .selectors import selects

HOLD = "bench/hold-envoy"
"""While a Node has this annotation, its Envoy gets no new configuration."""

_FIRST_PROXY_PORT = 16000
_CLUSTER_DELAY_SECONDS = 0.05

log = logging.getLogger(__name__)


class StandInAgent:
    def __init__(self, cluster: Cluster) -> None:
        self.has_started = asyncio.Event()
        self._discovery = xds.Discovery()
        self._pod_addresses = itertools.cycle(ipaddress.IPv4Network(addresses.POD_NETWORK).hosts())
        self._cluster = cluster
        self._config: Mapping[str, str] | None = None
        self._changed = asyncio.Event()
        self._forwarder = Forwarder()
        self._announced = network.announced_addresses()  # By the node of an earlier cluster.
        self._namespace = ""
        self._leases: set[str] = set()
        self._proxy_ports: dict[str, int] = {}
        self._translated: dict[Key, tuple[str, EnvoyConfig | None]] = {}
        self._served: list[EnvoyConfig] = []

    async def serve(self) -> None:
        cluster = self._cluster
        stores = [cluster.services, cluster.slices, cluster.secrets]
        stores += [cluster.envoy_configs, cluster.pools, cluster.l2_policies]
        self._announce(set())
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(cluster.watch(cluster.definitions, *stores))
            async for _ in changes(cluster.nodes, *stores, also=self._changed):
                if (config := self._config) is None:
                    continue  # Without a pod, all stays as it is.
                if cluster.annotation(HOLD) != "true":
                    await self._feed_envoy(config)
                await self._forward(config)
                await self._hold_leases(config)

    async def run(self, start: Start, config: Mapping[str, str]) -> int:
        self._config, self._namespace = config, key(start.container.pod)[0]
        self._changed.set()
        self.has_started.set()
        try:
            await start.report(True)
            return await asyncio.Future[int]()
        finally:
            self._config = None

    @contextlib.asynccontextmanager
    async def feeding_envoy(self, start: Start) -> AsyncIterator[Json]:
        self._discovery.forget_envoy()
        port = socket.create_server(("127.0.0.1", 0))
        async with web.serving(self._discovery.answer, port):
            yield xds.bootstrap(port.getsockname()[1])

    @contextlib.asynccontextmanager
    async def wiring(self, pod: Json) -> AsyncIterator[PodNetwork]:
        if self._config is None:
            raise CannotStart("ContainerCreating", "Cilium's agent does not run")
        yield PodNetwork(str(next(self._pod_addresses)))

    async def _feed_envoy(self, config: Mapping[str, str]) -> None:
        """As with the real agent, a route reaches Envoy before the cluster that it needs is ready."""
        wanted = self._wanted() if config.get("enable-envoy-config") == "true" else []
        self._discovery.publish(xds.SECRET, self._secrets(config.get("gateway-api-secrets-namespace", "")))
        self._discovery.publish(xds.ROUTES, {table["name"]: [table] for one in wanted for table in one.routes})
        self._discovery.publish(xds.LISTENER, {xds.ALL: [listener for one in wanted for listener in one.listeners]})
        if wanted != self._served:
            await asyncio.sleep(_CLUSTER_DELAY_SECONDS)
        self._publish_clusters(wanted)
        self._served = wanted

    def _publish_clusters(self, configs: Sequence[EnvoyConfig]) -> None:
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
        self._discovery.publish(xds.ENDPOINTS, endpoints)
        self._discovery.publish(xds.CLUSTER, {xds.ALL: [clusters[name] for name in sorted(clusters)]})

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
        await self._forwarder.serve(forwards)

    async def _hold_leases(self, config: Mapping[str, str]) -> None:
        """With one node there is no election, and so they need no renewal."""
        cluster, path = self._cluster, f"/apis/coordination.k8s.io/v1/namespaces/{self._namespace}/leases"
        announced = (name for name, one in cluster.services.items() if services.is_announced(one, cluster, config))
        wanted = {"cilium-l2announce-{}.{}".format(*name) for name in announced}
        for name in wanted - self._leases:
            await cluster.api.create(path, {"metadata": {"name": name}, "spec": {"holderIdentity": cluster.node_name}})
        for name in self._leases - wanted:
            await cluster.api.delete(f"{path}/{name}", {})
        self._leases = wanted

    def _announce(self, hosts: set[str]) -> None:
        for host in hosts - self._announced:
            network.add_address(host)
        for host in self._announced - hosts:
            network.remove_address(host)
        self._announced = hosts
