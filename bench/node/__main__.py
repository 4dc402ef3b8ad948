"""`python -m bench.node NAME CLUSTER-FOLDER LOGS`, inside a bench: the stand-in for a node."""

import asyncio
import json
import logging
import resource
import socket
import sys
from pathlib import Path

from .. import addresses, kubeconfig
from . import kubelet, web
from .api import Api, Cluster
from .cilium import Cilium
from .pods import Pods
from .stand_in.agent import StandInAgent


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


async def main(name: str, cluster_folder: Path, logs: Path) -> None:
    folder = cluster_folder / name
    folder.mkdir()
    (logs / "pods").mkdir(exist_ok=True)
    api = Api(cluster_folder)
    await _appears(api, "/api/v1/namespaces/kube-public")
    await _appears(api, "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/system:discovery")
    await kubelet.register(api, name)
    await _publish_cluster_info(api)
    (folder / "registered").touch()

    cluster = Cluster(api, name)
    agent = StandInAgent(cluster)
    tls = web.tls(cluster_folder / "server.crt", cluster_folder / "server.key", ["http/1.1"])
    port = socket.create_server((addresses.NODES[name], addresses.KUBELET_PORT))
    async with web.serving(kubelet.Logs(cluster, logs).answer, port, tls), asyncio.TaskGroup() as tasks:
        tasks.create_task(cluster.watch(cluster.nodes, cluster.pods))
        tasks.create_task(agent.serve())
        tasks.create_task(Pods(cluster, Cilium(agent), folder, logs).run())
        await _appears(api, "/api/v1/namespaces/default/serviceaccounts/default")
        (folder / "ready").touch()
        await agent.has_started.wait()
        await kubelet.become_ready(api, name)


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    logging.getLogger("httpx").setLevel(logging.WARNING)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65536), most_files))
    node, cluster_files, log_files = sys.argv[1:]
    asyncio.run(main(node, Path(cluster_files), Path(log_files)))
