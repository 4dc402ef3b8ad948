"""etcd, the API server and the controller manager, and the node's process beside them."""

import hashlib
import json
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from . import addresses, kubeconfig, pki
from .sandbox import Sandbox

DAEMONS = ("node", "kube-controller-manager", "kube-apiserver", "etcd")

_ETCD = "http://127.0.0.1:2379"
# Left out above all: node-lifecycle, which would evict everything from a node that sends no heartbeat.
_CONTROLLERS = (
    "clusterrole-aggregation,cronjob,daemonset,deployment,endpointslice,garbagecollector,job,namespace,"
    "replicaset,resourcequota,root-ca-cert-publisher,serviceaccount,serviceaccount-token,statefulset,"
    "ttl-after-finished,validatingadmissionpolicy-status-controller"
)
_AUDIT_POLICY = {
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

    @property
    def admin(self) -> Path:
        return self.folder / "kubeconfig"

    def is_up(self) -> bool:
        return all(map(self.sandbox.runs, DAEMONS)) and (self.folder / "node/ready").exists()

    def start(self, environment: Mapping[str, str]) -> None:
        """Start an empty cluster, in place of any other."""
        self.stop()
        self.folder.mkdir(mode=0o700)
        (self.sandbox.logs / "audit.log").unlink(missing_ok=True)
        self.sandbox.start("etcd", self._etcd(), environment)
        authority = pki.issue("banc")
        authority.save(self.folder / "ca")
        hosts = [addresses.NODE, "127.0.0.1", "localhost", "kubernetes.default.svc"]
        pki.issue("kube-apiserver", by=authority, hosts=hosts).save(self.folder / "server")
        pki.issue("service-accounts").save(self.folder / "tokens")
        pki.issue("system:bench:node", by=authority, groups=["system:masters"]).save(self.folder / "node")
        self.kubeconfig_for("admin", ["system:masters"]).rename(self.admin)
        (self.folder / "audit.json").write_text(json.dumps(_AUDIT_POLICY))

        self.sandbox.start("kube-apiserver", self._api_server(), environment)
        self.sandbox.start("node", [sys.executable, "-m", "bench.node", self.folder, self.sandbox.logs], environment)
        self._wait_for_node_to_say("registered")
        self.sandbox.start("kube-controller-manager", self._controller_manager(), environment)
        self._wait_for_node_to_say("ready")

    def stop(self) -> None:
        for name in DAEMONS:
            self.sandbox.stop(name)
        shutil.rmtree(self.folder, ignore_errors=True)

    def kubeconfig_for(self, user: str, groups: Sequence[str]) -> Path:
        authority = pki.Identity.load(self.folder / "ca")
        identity = pki.issue(user, by=authority, groups=groups)
        credentials = {
            "client-certificate-data": kubeconfig.encoded(identity.certificate),
            "client-key-data": kubeconfig.encoded(identity.key),
        }
        name = hashlib.sha256(repr([user, *groups]).encode()).hexdigest()[:12]
        return kubeconfig.write(
            self.folder / f"kubeconfig-{name}", kubeconfig.cluster(authority.certificate), credentials
        )

    def _wait_for_node_to_say(self, word: str) -> None:
        self.sandbox.wait_for("node", (self.folder / "node" / word).exists, needs=DAEMONS)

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
            f"--advertise-address={addresses.NODE}",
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
            # No process stands behind a chart's webhooks, and nothing would lift the not-ready taint.
            "--disable-admission-plugins=MutatingAdmissionWebhook,ValidatingAdmissionWebhook,TaintNodesByCondition",
            f"--audit-policy-file={self.folder / 'audit.json'}",
            f"--audit-log-path={self.sandbox.logs / 'audit.log'}",
            "--audit-log-maxsize=10000",
            "--profiling=false",
        ]

    def _controller_manager(self) -> list[str]:
        return [
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig_for('system:kube-controller-manager', ['system:masters'])}",
            f"--controllers={_CONTROLLERS}",
            f"--root-ca-file={self.folder / 'ca.crt'}",
            f"--service-account-private-key-file={self.folder / 'tokens.key'}",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=500",
            "--kube-api-burst=1000",
        ]
