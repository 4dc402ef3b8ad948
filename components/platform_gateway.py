from collections.abc import Mapping, Sequence

import pulumi
from pulumi_command import local

from bordure import steps
from bordure.contract import Reach
from bordure.objects import GATEWAY_NAME_LABEL, Manifest
from bordure.plan.model import GatewayPlan

from . import resources
from .cluster import Cluster

# `destroy` runs no program, so in a fresh checkout there is no launcher and perhaps no virtualenv.
_AWAIT_SERVICE_GONE = (
    'kubectl --context="$CONTEXT" --namespace="$NAMESPACE" wait --for=delete service --selector="$SELECTOR"'
    ' --timeout="$TIMEOUT"'
)
_SERVICE_GONE_SECONDS = 900


class PlatformGateway(resources.Component):
    """A Gateway with its listeners, Certificates and redirect, and the gate that proves every host."""

    gateway: resources.KubernetesObject
    """An app waits for this, and not for the gate."""
    parents: Mapping[tuple[str, str, str], resources.KubernetesObject]
    """What routes attach to, by kind, namespace and name."""
    reach: pulumi.Output[Reach]
    """Holds its entrance, as soon as it has an address."""
    fingerprint: pulumi.Output[str]
    """Changes with what all its hosts rest on, and not with a single host."""
    addresses: pulumi.Output[list[str]]
    """Where clients connect. Known once the gate has passed."""

    def __init__(
        self,
        name: str,
        plan: GatewayPlan,
        cluster: Cluster,
        opts: pulumi.ResourceOptions | None = None,
        *,
        rests_on: Sequence[pulumi.Input[object]] = (),
        listener_sets_after: resources.Milestone | None = None,
    ) -> None:
        """
        Args:
            rests_on: Values whose change calls for a new proof, such as Cilium's fingerprint.
            listener_sets_after: What the ListenerSets wait for, besides the Gateway.
        """
        super().__init__("PlatformGateway", name, cluster, opts)
        own_class: list[resources.KubernetesObject] = []
        for manifest in plan.own_class:
            own_class.append(self._object(manifest, list(own_class)))
        gateway = self._object(plan.gateway, [self._hold_until_service_is_gone(plan.gateway, own_class)])
        before_sets = listener_sets_after.delay([gateway]) if listener_sets_after else [gateway]
        parents = [gateway, *self._objects(plan.listener_sets, before_sets)]
        # No route and no listener waits for a certificate, since HTTP-01 needs them first.
        made = [*parents, *self._objects(plan.routes, parents), *self._objects(plan.certificates)]

        front = {key: plan.gateway.spec.get(key) for key in ("gatewayClassName", "addresses", "infrastructure")}
        self.fingerprint = resources.fingerprint(
            [*rests_on, front, gateway.identity, *(c.fingerprint for c in own_class)]
        )
        wanted = steps.FindReach(reach=Reach(entrances=plan.proof.reach.entrances))
        ports = [plan.proof.http, plan.proof.http_port, plan.proof.https_port]
        found = self._step(f"address/{name}", wanted, parents, reruns_on=[self.fingerprint, ports])
        proves = [self.fingerprint, *(each.fingerprint for each in made)]
        gate = self._gate(f"gate/{name}", plan.proof, [*made, found], proves)

        names = ((each.kind, each.namespace, each.name) for each in (plan.gateway, *plan.listener_sets))
        self.gateway = gateway
        self.parents = dict(zip(names, parents, strict=True))
        self.reach = found.stdout.apply(Reach.model_validate_json)
        addresses = self.reach.apply(lambda reach: list(reach.entrances[plan.proof.gateway].addresses))
        self.addresses = resources.once_passed(gate, addresses)
        self.register_outputs({"addresses": self.addresses})

    def _hold_until_service_is_gone(self, gateway: Manifest, after: resources.Resources) -> local.Command:
        """Deleted after the Gateway and before all that it rests on, or a cloud's load balancer is orphaned."""
        return local.Command(
            f"service-gone/{gateway.key}",
            delete=_AWAIT_SERVICE_GONE,
            environment={
                "CONTEXT": self._cluster.vantage.context,
                "NAMESPACE": gateway.namespace,
                "SELECTOR": f"{GATEWAY_NAME_LABEL}={gateway.name}",
                "TIMEOUT": f"{_SERVICE_GONE_SECONDS}s",
            },
            add_previous_output_in_env=False,
            opts=pulumi.ResourceOptions(parent=self, depends_on=after),
        )
