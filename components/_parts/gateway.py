import json
from collections.abc import Mapping, Sequence
from typing import Any

import pulumi
from pulumi_command import local

from bordure.deploy import state
from bordure.kube import kinds
from bordure.kube.objects import GATEWAY_NAME_LABEL, Manifest
from bordure.plan import steps
from bordure.plan.contract import ClientSettings
from bordure.plan.dns import record_sets
from bordure.plan.model import GatewayPlan
from bordure.routing import logins

from .. import _checks
from .._connection import Connection
from .._planned import Planned
from .._resources import KubernetesObject, Options, Resources, fingerprint, once_passed
from .base import Component, printed

_AWAIT_SERVICE_GONE = (
    'kubectl --context="$CONTEXT" --namespace="$NAMESPACE" wait --for=delete service --selector="$SELECTOR"'
    ' --timeout="$TIMEOUT"'
)
_SERVICE_GONE_SECONDS = 900
# A Gateway of that name that is still there belongs to another cluster. Twins are shared between Gateways.
_CLEAR_LOGINS_AWAY = f"""\
k() {{ kubectl --context="$CONTEXT" "$@"; }}
found=$(k get gateway "$GATEWAY" --namespace="$NAMESPACE" --ignore-not-found --output=name) || exit
[ -z "$found" ] || exit 0
k delete httproute,referencegrant --all-namespaces --selector="{logins.LABEL}=$GATEWAY" || exit
found=$(k get httproute --all-namespaces --selector={logins.LABEL} --output=name) || exit
[ -n "$found" ] || k delete service --all-namespaces --selector={logins.LABEL}"""


class GatewayPart(Component[GatewayPlan]):
    gateway: KubernetesObject
    """An app waits for this object, and not for the gate."""
    parents: Mapping[tuple[str, str, str], KubernetesObject]
    """The objects that routes attach to, by kind, namespace and name."""
    logins: Resources
    """The step that keeps its logins in Envoy, where it can have any. No route may gain or lose one before that."""
    guards: Mapping[Manifest, KubernetesObject]
    """The controller's policies. A host's must come before its routes, and go after them."""
    reservations: Sequence[KubernetesObject]
    """The platform's own routes for single hosts, on which their protection rests."""
    client: pulumi.Output[ClientSettings]
    """These settings hold its frontend, as soon as it has an address."""
    fingerprint: pulumi.Output[str]
    """This changes with what all its hosts rest on, and not with a single host."""
    addresses: pulumi.Output[list[str]]
    """Clients connect to these. They are known after the gate; or before it, where HTTP-01 needs DNS records first."""
    dns_records: pulumi.Output[list[dict[str, Any]]]
    """The `name`, `type`, `values` and `gateway` of each record that its hosts need. They wait for no gate."""

    def __init__(
        self,
        name: str,
        planned: Planned[GatewayPlan],
        connection: Connection,
        opts: Options,
        rests_on: Sequence[pulumi.Input[object]],
        sets_after: pulumi.Output[Any] | None = None,
    ) -> None:
        """A change of a value in `rests_on` calls for a new proof. New ListenerSets wait for `sets_after`."""
        super().__init__("PlatformGateway", name, planned, connection, opts)
        outline = planned.outline
        own_class: list[KubernetesObject] = []
        for manifest in outline.own_class:
            own_class.append(self._object(manifest, list(own_class)))
        self._make_parents(name, own_class, sets_after)
        parents = list(self.parents.values())
        self.logins = [self._keep_logins(f"logins/{name}")] if outline.logins else []
        self.reservations = self._objects(outline.reservations, [self.gateway, *self.logins])
        # No route and no listener waits for a certificate, since HTTP-01 needs them first.
        routes = self._objects([*outline.routes, *outline.placeholder], parents)
        made = [*self.guards.values(), *parents, *routes, *self.reservations, *self._objects(outline.certificates)]

        front = self._marked(_front, "object")
        self.fingerprint = fingerprint([*rests_on, front, self.gateway.identity, *(c.fingerprint for c in own_class)])
        reruns_on = [self.fingerprint, self._marked(_ports, "step")]
        found = self._step(f"address/{name}", _address_step, parents, reruns_on=reruns_on)
        reissued = [self._step(f"reissue/{name}", self._reissue, made)] if outline.reissue else []
        proves = [self.fingerprint, *(resource.fingerprint for resource in made)]
        gate = self._step(f"gate/{name}", self._proof, [*made, found, *reissued], reruns_on=proves)

        if outline.dns:  # It does not wait for the gate, which with HTTP-01 fails for want of these very records.
            self._step(f"dns/{name}", lambda plan: plan.dns, [found], reruns_on=[found.stdout])

        unresolved = _address_step(outline).client.as_text()
        self.client = printed(found, unresolved).apply(ClientSettings.model_validate_json)
        self.early_addresses = self.client.apply(lambda client: list(client.frontends[name].addresses))
        self.addresses = self.early_addresses if outline.needs_dns else once_passed(gate, self.early_addresses)
        self.dns_records = self.client.apply(
            lambda client: [made._asdict() for made in record_sets(outline.proof.listeners, client.frontends)]
        )
        self.register_outputs({"addresses": self.addresses})

    def _make_parents(self, name: str, own_class: Resources, sets_after: pulumi.Output[Any] | None) -> None:
        outline, last = self.planned.outline, self._connection.last
        roots = {made: self._object(made) for made in outline.guards if made.api_kind == kinds.CONFIG_MAP}
        self.guards = {made: roots.get(made) or self._object(made, list(roots.values())) for made in outline.guards}
        before = [self._hold_until_service_is_gone(outline, own_class), *self._objects(outline.policies)]
        before += self.guards.values()
        if outline.logins:
            where = {"NAMESPACE": outline.gateway.namespace, "GATEWAY": outline.gateway.name}
            before.append(self._on_delete(f"logins-gone/{name}", _CLEAR_LOGINS_AWAY, (), where))
        # A listener that moves from a live Gateway into a new ListenerSet must find that one there.
        sets: dict[Manifest, KubernetesObject] = {}
        for manifest in outline.listener_sets if last.find(state.GATEWAY, outline.gateway.key) else ():
            if not last.find(state.LISTENER_SET, manifest.key):
                sets[manifest] = self._object(manifest, list(self.guards.values()))
        self.gateway = self._object(outline.gateway, [*before, *sets.values()])
        made = {outline.gateway: self.gateway}
        # Routes wait for the logins, which need their listeners.
        has_logins = outline.logins and outline.logins.logins
        turn = [self.gateway] if sets_after is None or has_logins else sets_after.apply(lambda _: [self.gateway])
        for manifest in outline.listener_sets:
            made[manifest] = sets.get(manifest) or self._object(manifest, turn)
        self.parents = {(manifest.kind, manifest.namespace, manifest.name): made[manifest] for manifest in made}

    def _hold_until_service_is_gone(self, plan: GatewayPlan, after: Resources) -> pulumi.Resource:
        """Pulumi deletes this after the Gateway and before all that it rests on, so no load balancer is orphaned."""
        gateway = plan.gateway
        variables = {
            "NAMESPACE": plan.proof.client.frontends[gateway.name].service[1],
            "SELECTOR": f"{GATEWAY_NAME_LABEL}={gateway.name}",
            "TIMEOUT": f"{_SERVICE_GONE_SECONDS}s",
        }
        return self._on_delete(f"service-gone/{gateway.key}", _AWAIT_SERVICE_GONE, after, variables)

    def _keep_logins(self, name: str) -> local.Command:
        """The step also runs when the cluster has lost something that it made."""

        def resumed(plan: GatewayPlan) -> str:
            api, has_run = self._connection.live_client(), self._connection.last.find(state.COMMAND, name)
            if not (api and has_run and plan.logins):
                return self._connection.resumed(name, is_due=False)
            from bordure.deploy.logins import is_stale  # A preview needs no Kubernetes client.

            with _checks.stopping("changed a login"):
                return self._connection.resumed(name, is_due=is_stale(api, plan.logins))

        reruns_on, marker = [self.gateway.identity], self.planned.apply(resumed)
        return self._step(name, lambda plan: plan.logins, [self.gateway], reruns_on=reruns_on, resumed=marker)

    def _proof(self, plan: GatewayPlan) -> steps.Step:
        hosts = self._printed_before(f"gate/{plan.proof.gateway}").split()
        return plan.proof.model_copy(update={"earlier_hosts": tuple(hosts)})

    def _reissue(self, plan: GatewayPlan) -> steps.Step | None:
        servers = json.loads(self._printed_before(f"reissue/{plan.proof.gateway}") or "{}")
        return plan.reissue and plan.reissue.model_copy(update={"earlier_servers": servers})

    def _printed_before(self, name: str) -> str:
        earlier = self._connection.last.find(state.COMMAND, name)
        return earlier.printed if earlier else ""


def _front(plan: GatewayPlan) -> dict[str, object]:
    return {key: plan.gateway.spec.get(key) for key in ("gatewayClassName", "addresses", "infrastructure")}


def _ports(plan: GatewayPlan) -> list[object]:
    main = [plan.proof.http, plan.proof.http_port, plan.proof.https_port]
    further: set[int] = set()
    for holder in (plan.gateway, *plan.listener_sets):
        further.update(listener["port"] for listener in holder.spec["listeners"])
    return [*main, *sorted(further.difference(main))]


def _address_step(plan: GatewayPlan) -> steps.FindClientSettings:
    return steps.FindClientSettings(client=ClientSettings(frontends=plan.proof.client.frontends))
