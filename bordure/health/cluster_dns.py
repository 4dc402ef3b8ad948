"""Checks that the cluster's own DNS runs. Envoy does without it, so no request shows that it is dead."""

from collections.abc import Iterator

from ..cluster.api import if_allowed
from ..cluster.snapshot import Snapshot
from ..findings import Code, Finding, error
from ..kube import kinds
from . import backends

_NAMESPACE, _LABEL = "kube-system", "k8s-app=kube-dns"


def check(snapshot: Snapshot) -> Iterator[Finding]:
    """Yield an error if the Service of CoreDNS or kube-dns has no ready pod. A team cannot see it, and gets none."""
    service = if_allowed(lambda: snapshot.cluster.get(kinds.SERVICE, "kube-dns", _NAMESPACE))
    if service and any(backends.endpoint_problems(snapshot, service, service.spec["ports"][0])):
        message = (
            f"the cluster's DNS is down: the {service} has no ready pod, "
            "so pods find no names, and cert-manager cannot issue or renew an ACME certificate"
        )
        fix = f"See `kubectl describe deployments,pods -n {_NAMESPACE} -l {_LABEL}`."
        yield error(Code.CLUSTER_DNS_DOWN, message, fix, subject=service)
