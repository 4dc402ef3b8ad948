"""Network policies that close one of the two hops of a request through the Gateway."""

from collections.abc import Iterator

from ....cluster.edge import LiveEdge
from ....findings import Code, Finding, warning
from ....health import backends, route
from ....health.targets import NotVisible, Target
from ....kube.kinds import NETWORK_POLICIES
from ....kube.objects import Manifest
from .. import policies, settings


def network_policy(edge: LiveEdge, target: Target) -> Iterator[Finding]:
    """Gives only warnings: this reads less of a policy than Cilium does, so the real request decides."""
    if edge.cilium and edge.cilium.value(settings.POLICY_MODE) == "never":
        return
    live: list[Manifest] = []
    for kind in NETWORK_POLICIES:
        live += policies.parts(edge.snapshot.all(kind))
    if not all(map(edge.snapshot.sees, NETWORK_POLICIES)) or not (target.gateway and target.gateway.cilium):
        raise NotVisible
    pods = _pod_of_each_backend(edge, target) if live else {}
    labels = {service: pod.labels | {policies.POD_NAMESPACE: pod.namespace} for service, pod in pods.items()}
    for policy, effect in policies.closing_envoy(live, labels):
        yield warning(Code.DENIED_BY_POLICY, f"{policy} {effect}", policies.BOTH_HOPS, subject=policy.key)
    for service, pod in pods.items():
        if closing := policies.closing_pod(live, pod):
            message = f"{closing} closes the pods of {service} to the Gateway, which has the identity `ingress`"
            yield warning(Code.DENIED_BY_POLICY, message, policies.BOTH_HOPS, subject=closing.key)


def _pod_of_each_backend(edge: LiveEdge, target: Target) -> dict[str, Manifest]:
    pods = {}
    for _, reference in route.references(target):
        service = route.service_of(edge, reference)
        if service and (selected := backends.pods_of(edge.snapshot, service)):
            pods[str(service)] = selected[0]
    return pods
