"""`python -m bench.node CLUSTER-FOLDER LOGS`, inside a bench."""

import asyncio
import json
import logging
import resource
import sys
from pathlib import Path

from .. import addresses, kubeconfig, network
from . import kubelet, web
from .agent import Agent
from .api import Api, Cluster
from .pods import Pods
from .workloads import Workloads


async def _appears(api: Api, path: str) -> None:
    while await api.get(path) is None:
        await asyncio.sleep(0.1)


async def _publish_cluster_info(api: Api) -> None:
    """As kubeadm does. Cilium's chart reads it for `k8sServiceHost: auto`."""
    content = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "", "cluster": kubeconfig.cluster(api.authority)}],
    }
    info = {"metadata": {"name": "cluster-info"}, "data": {"kubeconfig": json.dumps(content)}}
    await api.create("/api/v1/namespaces/kube-public/configmaps", info)


async def main(cluster_folder: Path, logs: Path) -> None:
    folder = cluster_folder / "node"
    folder.mkdir()
    (logs / "pods").mkdir(exist_ok=True)
    for leftover in network.added_addresses() - {addresses.NODE, addresses.POD_NETWORK.partition("/")[0]}:
        network.remove_address(leftover)  # The node of an earlier cluster announced it.
    api = Api(cluster_folder)
    await _appears(api, "/api/v1/namespaces/kube-public")
    await _appears(api, "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/system:discovery")
    await kubelet.register(api)
    await _publish_cluster_info(api)
    (folder / "registered").touch()

    cluster = Cluster(api)
    agent = Agent(cluster)
    tls = web.tls(cluster_folder / "server.crt", cluster_folder / "server.key", ["http/1.1"])
    async with (
        web.serving(agent.discovery.answer, "127.0.0.1", 0) as xds_port,
        web.serving(kubelet.Logs(cluster, logs).answer, addresses.NODE, addresses.KUBELET_PORT, tls),
        asyncio.TaskGroup() as tasks,
    ):
        tasks.create_task(cluster.watch())
        tasks.create_task(agent.run())
        tasks.create_task(Pods(cluster, Workloads(api, agent, xds_port), folder, logs).run())
        await _appears(api, "/api/v1/namespaces/default/serviceaccounts/default")
        (folder / "ready").touch()


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    logging.getLogger("httpx").setLevel(logging.WARNING)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65536), most_files))
    asyncio.run(main(Path(sys.argv[1]), Path(sys.argv[2])))
