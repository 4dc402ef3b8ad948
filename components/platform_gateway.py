from collections.abc import Mapping, Sequence
from typing import Any

import pulumi
from pulumi_command import local

from bordure.deploy import state
from bordure.kube.objects import GATEWAY_NAME_LABEL, Manifest
from bordure.plan import steps
from bordure.plan.contract import ClientSettings
from bordure.plan.model import GatewayPlan

from . import drift, engine, logins, resources
from .args import PlatformGatewayArgs
from .cluster import Cluster
from .part import PlatformComponent, formerly

_AWAIT_SERVICE_GONE = (
    'kubectl --context="$CONTEXT" --namespace="$NAMESPACE" wait --for=delete service --selector="$SELECTOR"'
    ' --timeout="$TIMEOUT"'
)
_SERVICE_GONE_SECONDS = 900


class PlatformGateway(PlatformComponent):
    """A Gateway with its listeners, Certificates and redirect, and the gate that proves every host."""

    gateway: resources.KubernetesObject
    """An app waits for this, and not for the gate."""
    logins: resources.Resources
    """The step that keeps its logins in Envoy, where it can have any. No route may gain or lose one before that."""
    reservations: Sequence[resources.KubernetesObject]
    """The platform's own routes for single hosts, on which their protection rests."""
    parents: Mapping[tuple[str, str, str], resources.KubernetesObject]
    """What routes attach to, by kind, namespace and name."""
    reach: pulumi.Output[ClientSettings]
    """Holds its frontend, as soon as it has an address."""
    fingerprint: pulumi.Output[str]
    """Changes with what all its hosts rest on, and not with a single host."""
    addresses: pulumi.Output[list[str]]
    """Where clients connect. Known once the gate has passed; or before it, where HTTP-01 needs DNS records first."""

    @formerly("plan")
    def __init__(
        self,
        name: str,
        args: PlatformGatewayArgs | Mapping[str, Any] | GatewayPlan,
        cluster: Cluster,
        opts: pulumi.ResourceOptions | None = None,
        *,
        rests_on: Sequence[pulumi.Input[object]] = (),
        listener_sets_after: resources.Milestone | None = None,
    ) -> None:
        """
        Args:
            rests_on: Values whose change calls for a new proof, besides those of the components beneath it.
            listener_sets_after: What the ListenerSets wait for, besides the Gateway.
        """
        plan = (
            args
            if isinstance(args, GatewayPlan)
            else self._declare("PlatformGateway", name, args, cluster).gateways[name]
        )
        platform = cluster.platform
        super().__init__(
            "PlatformGateway",
            name,
            cluster,
            resources.after(opts, platform.under(platform.pool, platform.issuers, *platform.namespaces.values())),
        )
        own_class: list[resources.KubernetesObject] = []
        for manifest in plan.own_class:
            own_class.append(self._object(manifest, list(own_class)))
        last = engine.current().last_state(cluster.name)
        held = self._hold_until_service_is_gone(plan.gateway, own_class)
        where = {"NAMESPACE": plan.gateway.namespace, "GATEWAY": plan.gateway.name}
        cleared = [self._on_delete(f"logins-gone/{name}", logins.CLEAR_AWAY, (), **where)] if plan.logins else []
        # A listener that moves from a live Gateway into a new ListenerSet must find that one there.
        is_live = last.find(state.GATEWAY, plan.gateway.key) is not None
        new = [each for each in plan.listener_sets if is_live and not last.find(state.LISTENER_SET, each.key)]
        early = dict(zip(new, self._objects(new), strict=True))
        gateway = self._object(plan.gateway, [held, *cleared, *early.values(), *self._objects(plan.policies)])
        before_sets = listener_sets_after.delay([gateway]) if listener_sets_after and not is_live else [gateway]
        parents = [gateway, *(early.get(each) or self._object(each, before_sets) for each in plan.listener_sets)]
        drift.restore(cluster, [*plan.routes, *plan.reservations])
        self.logins = [self._keep_logins(f"logins/{name}", plan.logins, gateway)] if plan.logins else []
        self.reservations = self._objects(plan.reservations, [gateway, *self.logins])
        # No route and no listener waits for a certificate, since HTTP-01 needs them first.
        own_routes = self._objects([*plan.routes, *plan.placeholder], parents)
        made = [*parents, *own_routes, *self.reservations, *self._objects(plan.certificates)]

        front = {key: plan.gateway.spec.get(key) for key in ("gatewayClassName", "addresses", "infrastructure")}
        self.fingerprint = resources.fingerprint(
            [
                *platform.beneath_gateways(),
                *rests_on,
                self._mark("object")(front),
                gateway.identity,
                *(c.fingerprint for c in own_class),
            ]
        )
        wanted = steps.FindClientSettings(client=ClientSettings(frontends=plan.proof.client.frontends))
        ports: list[object] = [plan.proof.http, plan.proof.http_port, plan.proof.https_port]
        holders = (plan.gateway, *plan.listener_sets)
        ports += sorted({each["port"] for holder in holders for each in holder.spec["listeners"]}.difference(ports))
        found = self._step(f"address/{name}", wanted, parents, reruns_on=[self.fingerprint, ports])
        proves = [self.fingerprint, *(each.fingerprint for each in made)]
        printed = (earlier := last.find(state.COMMAND, f"gate/{name}")) and earlier.outputs.get("stdout")
        proof = plan.proof.model_copy(
            update={"earlier_hosts": tuple(printed.split() if isinstance(printed, str) else ())}
        )
        reissued = [self._step(f"reissue/{name}", plan.reissue, made)] if plan.reissue else []
        gate = self._gate(f"gate/{name}", proof, [*made, found, *reissued], proves)

        names = ((each.kind, each.namespace, each.name) for each in (plan.gateway, *plan.listener_sets))
        self.gateway = gateway
        self.parents = dict(zip(names, parents, strict=True))
        self.reach = found.stdout.apply(ClientSettings.model_validate_json)
        addresses = self.reach.apply(lambda client: list(client.frontends[plan.proof.gateway].addresses))
        self.addresses = addresses if plan.needs_dns else resources.once_passed(gate, addresses)
        platform.gateways[plan.proof.gateway] = self
        self._finish(name, {"addresses": self.addresses}, plan.objects)

    def _keep_logins(self, name: str, step: steps.KeepLogins, gateway: resources.KubernetesObject) -> local.Command:
        marker = logins.rerun_marker(self._cluster, name, step)
        return self._step(name, step, [gateway], reruns_on=[gateway.identity], environment=marker)

    def _hold_until_service_is_gone(self, gateway: Manifest, after: resources.Resources) -> local.Command:
        """Deleted after the Gateway and before all that it rests on, or a cloud's load balancer is orphaned."""
        selector, timeout = f"{GATEWAY_NAME_LABEL}={gateway.name}", f"{_SERVICE_GONE_SECONDS}s"
        name = f"service-gone/{gateway.key}"
        return self._on_delete(
            name, _AWAIT_SERVICE_GONE, after, NAMESPACE=gateway.namespace, SELECTOR=selector, TIMEOUT=timeout
        )
