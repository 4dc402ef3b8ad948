"""A second API server inside a bench, whose context has the same name, as two clusters' contexts often do."""

import contextlib
import secrets

from tests.project import eventually

PORT = 6444


@contextlib.contextmanager
def other_cluster(project):
    """Gives the variables that lead to it. It has the bench's own PKI, so the same credentials open it."""
    bench, pki = project.bench, project.bench.kubeconfig.parent
    command = [
        "kube-apiserver",
        "--etcd-servers=http://127.0.0.1:2379",
        f"--etcd-prefix=/other-{secrets.token_hex(4)}",
        "--bind-address=127.0.0.1",
        f"--secure-port={PORT}",
        "--advertise-address=192.0.2.1",
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=10.96.0.0/16",
        f"--tls-cert-file={pki}/server.crt",
        f"--tls-private-key-file={pki}/server.key",
        f"--client-ca-file={pki}/ca.crt",
        "--service-account-issuer=https://kubernetes.default.svc",
        f"--service-account-key-file={pki}/tokens.key",
        f"--service-account-signing-key-file={pki}/tokens.key",
    ]
    leads_there = at_address(project, f"127.0.0.1:{PORT}")
    with (bench.logs / "other-apiserver.log").open("w") as log, bench.popen(*command, stdout=log, stderr=log) as server:
        try:
            eventually(lambda: not project.kubectl("get", "ns", "kube-system", env=leads_there, check=False).returncode)
            yield leads_there
        finally:
            server.kill()


def at_address(project, address, kubeconfig=None):
    """The variables that have the context lead to another address."""
    source = kubeconfig or project.bench.kubeconfig
    file = source.with_name(f"{address.replace(':', '-')}.{source.name}")
    file.write_text(source.read_text().replace("192.0.2.1:6443", address))
    return {"KUBECONFIG": str(file)}
