"""The rootless cluster: the control plane as plain processes, and a stand-in for one node beside them."""

import json
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from . import addresses, kubeconfig, pki
from .sandbox import Argument, Sandbox

_NODE = next(iter(addresses.NODES))
_DAEMONS = (_NODE, "kube-scheduler", "kube-controller-manager", "kube-apiserver", "etcd")
_ETCD = "http://127.0.0.1:2379"
# Left out above all: node-lifecycle, which would evict everything from a node that sends no heartbeat.
_CONTROLLERS = (
    "clusterrole-aggregation,cronjob,daemonset,deployment,endpointslice,garbagecollector,job,namespace,"
    "replicaset,resourcequota,root-ca-cert-publisher,serviceaccount,serviceaccount-token,statefulset,"
    "ttl-after-finished,validatingadmissionpolicy-status-controller"
)
AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [
        {"level": "None", "resources": [{"group": "coordination.k8s.io", "resources": ["leases"]}]},
        {"level": "Metadata", "verbs": ["create", "update", "patch", "delete", "deletecollection"]},
    ],
}


@dataclass(frozen=True)
class ControlPlane:
    folder: Path
    sandbox: Sandbox
    environment: Mapping[str, str]

    server = addresses.API_SERVER

    def is_up(self) -> bool:
        return (self.folder / _NODE / "ready").exists() and all(map(self.sandbox.runs, _DAEMONS))

    def start(self) -> None:
        """Start an empty cluster, in place of any other."""
        self.stop()
        self.folder.mkdir(mode=0o700)
        (self.sandbox.logs / "audit.log").unlink(missing_ok=True)
        self.sandbox.start("etcd", self._etcd(), self.environment)
        authority = pki.issue("banc")
        authority.save(self.folder / "ca")
        hosts = [addresses.CLIENT, addresses.API_SERVICE, "127.0.0.1", "localhost", "kubernetes.default.svc"]
        pki.issue("kube-apiserver", by=authority, hosts=hosts).save(self.folder / "server")
        pki.issue("service-accounts").save(self.folder / "tokens")
        pki.issue("system:bench:node", by=authority, groups=["system:masters"]).save(self.folder / "node")
        self._master("admin").rename(self.folder / "kubeconfig")
        (self.folder / "audit.json").write_text(json.dumps(AUDIT_POLICY))

        self.sandbox.start("kube-apiserver", self._api_server(), self.environment)
        node: list[Argument] = [sys.executable, "-m", "bench.node", _NODE, self.folder, self.sandbox.logs]
        self.sandbox.start(_NODE, node, self.environment)
        self._wait_for_node_to_say("registered")
        self.sandbox.start("kube-controller-manager", self._controller_manager(), self.environment)
        self.sandbox.start("kube-scheduler", ["kube-scheduler", *self._controller_flags("scheduler")], self.environment)
        self._wait_for_node_to_say("ready")

    def stop(self) -> None:
        for name in _DAEMONS:
            self.sandbox.stop(name)
        shutil.rmtree(self.folder, ignore_errors=True)

    def _master(self, user: str) -> Path:
        return kubeconfig.for_user(self.folder, self.server, user, ["system:masters"])

    def _wait_for_node_to_say(self, word: str) -> None:
        self.sandbox.wait_for(_NODE, (self.folder / _NODE / word).exists, needs=_DAEMONS)

    def _etcd(self) -> list[str]:
        return [
            "etcd",
            f"--data-dir={self.folder / 'etcd'}",
            f"--listen-client-urls={_ETCD}",
            f"--advertise-client-urls={_ETCD}",
            "--listen-peer-urls=http://127.0.0.1:2380",
            "--unsafe-no-fsync",
        ]

    def _api_server(self) -> list[str]:
        return [
            "kube-apiserver",
            f"--etcd-servers={_ETCD}",
            f"--advertise-address={addresses.CLIENT}",
            f"--service-cluster-ip-range={addresses.SERVICE_NETWORK}",
            f"--tls-cert-file={self.folder / 'server.crt'}",
            f"--tls-private-key-file={self.folder / 'server.key'}",
            f"--client-ca-file={self.folder / 'ca.crt'}",
            "--authorization-mode=RBAC",
            "--allow-privileged",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={self.folder / 'tokens.key'}",
            f"--service-account-signing-key-file={self.folder / 'tokens.key'}",
            "--kubelet-preferred-address-types=InternalIP",
            # The control plane is on no node, so it reaches a webhook at its pod's address and not at a cluster IP.
            "--enable-aggregator-routing",
            "--disable-admission-plugins=TaintNodesByCondition",  # Nothing would lift the not-ready taint.
            f"--audit-policy-file={self.folder / 'audit.json'}",
            f"--audit-log-path={self.sandbox.logs / 'audit.log'}",
            "--audit-log-maxsize=10000",
            "--profiling=false",
        ]

    def _controller_manager(self) -> list[str]:
        return [
            "kube-controller-manager",
            *self._controller_flags("controller-manager"),
            f"--controllers={_CONTROLLERS}",
            f"--root-ca-file={self.folder / 'ca.crt'}",
            f"--service-account-private-key-file={self.folder / 'tokens.key'}",
        ]

    def _controller_flags(self, name: str) -> list[str]:
        return [
            f"--kubeconfig={self._master(f'system:kube-{name}')}",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=500",
            "--kube-api-burst=1000",
        ]
