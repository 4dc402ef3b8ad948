import json
import secrets
from collections.abc import Mapping, Sequence
from typing import Any

import pulumi
from pulumi_command import local

from bordure.deploy import state
from bordure.kube import kinds
from bordure.plan import apps, metadata, steps
from bordure.plan.model import AppPlan, NodePortPlan
from bordure.routing.routes import read_route

from . import drift, engine, preview, resources, team_app
from .args import AppRoutesArgs
from .cluster import Cluster
from .part import formerly


class AppRoutes(resources.Component):
    """An application's routes in its team's namespace, and the gate that proves them with a real request.

    It works alone in a team's own program, with the team's credentials::

        web = AppRoutes("web", {"team": "shop", "hosts": ["shop.example.org"], "to": "web:8080"}, Cluster("prod"))
    """

    routes: Sequence[resources.KubernetesObject]
    """Written before the gate runs."""
    support: Sequence[resources.KubernetesObject]
    """Its other objects, written before the routes."""
    urls: pulumi.Output[list[str]]
    """Where it answers. Known once the gate has passed."""
    url: pulumi.Output[str | None]
    """The first of them."""

    @formerly("app")
    def __init__(
        self,
        name: str,
        args: AppRoutesArgs | Mapping[str, Any] | AppPlan,
        cluster: Cluster,
        opts: pulumi.ResourceOptions | None = None,
        *,
        contract: str | None = None,
        rests_on: Sequence[pulumi.Input[object]] = (),
        removal: resources.Resources | None = None,
    ) -> None:
        """
        Args:
            args: The keys of an entry of a stack's `apps`.
            contract: The file from `bordure render --team`, with which a preview needs no cluster.
                By default the team's contract is that of this program's TeamAccess, or else the cluster's.
            rests_on: Values whose change calls for a new proof, such as the backend's image.
            removal: Only for an Edge, whose apps share their team's removal gate.
        """
        plan, sources = (args, set()) if isinstance(args, AppPlan) else team_app.plan(name, args, cluster, contract)
        earlier, beneath = cluster.platform.beneath_app(plan)
        # A team's removal gate waits for `earlier`, so the component need not, and is written while the state is small.
        super().__init__("AppRoutes", name, cluster, resources.after(opts, [*(() if removal else earlier), *sources]))
        self._earlier = earlier if removal else []
        policies = [each for each in plan.support if each.api_kind == kinds.BACKEND_TLS_POLICY]
        self.support = support = self._objects((each for each in plan.support if each not in policies), self._earlier)
        # Without its ConfigMap, a policy fails every request.
        support += self._objects(policies, [*self._earlier, *support])
        last = engine.current().last_state(cluster.name)
        is_own_program = removal is None
        # In a later run, a backend may change after another app's gate has tried it.
        shares_trials = not (is_own_program or any(last.of_type(state.GATEWAY)))
        tried = cluster.connection.tried if shares_trials else {}
        of_this_run = {"owner": engine.current().owner, "tried": tried, "rests_on_values": bool(rests_on)}
        proof = plan.proof and plan.proof.model_copy(update=of_this_run)
        if removal is None:
            preview.of_component(plan.objects, cluster.name, self, plan.listeners)
            removal = [self._removal_gate(name, step, ()) for step in filter(None, [apps.plan_removal([plan])])]
        drifted = list(drift.drifted(cluster, [*plan.routes, *plan.companions]))
        self.is_staged = bool(
            proof and proof.routes and (is_own_program or drifted or _needs_stages(name, proof, last))
        )
        """Whether its routes wait for a step that rehearses them."""
        before_routes: pulumi.Input[resources.Resources] = [*support, *removal]
        if proof and self.is_staged:
            change, resumed = self._change(name, plan, proof, support, drifted)
            before_routes = pulumi.Output.from_input(self._once_changed(change, [*support, *removal]))
            beneath = [*beneath, *resumed.values()]
        routes = self._objects(plan.routes, before_routes)
        self.routes = [*routes, *self._objects(plan.companions, routes)]
        made = [*support, *self.routes]
        proves = [*beneath, *rests_on, *(each.fingerprint for each in made)]

        found: list[pulumi.Output[list[str]]] = []
        if proof:
            # With one gate for each backend at first, Cilium takes the helpers of many teams in one rebuild.
            backends, first = _backends(proof) if shares_trials else set(), cluster.platform.first_gates
            gate = self._gate(f"gate/{name}", proof, made, proves, [first[each] for each in backends if each in first])
            first |= dict.fromkeys(backends - first.keys(), gate)
            found.append(resources.once_passed(gate, self._mark("urls")(plan.urls)))
        if plan.node_port:
            found.append(self._node_port(name, plan.node_port, support, proves))
        self.urls = pulumi.Output.all(*found).apply(lambda lists: [url for urls in lists for url in urls])
        self.url = self.urls.apply(lambda urls: urls[0] if urls else None)
        # A whole stack exports its apps' URLs together, which rewrites the state once and not for each app.
        if plan is not args:
            self.register_outputs({"url": self.url, "urls": self.urls})

    def _change(
        self,
        name: str,
        plan: AppPlan,
        proof: steps.ProveApp,
        support: resources.Resources,
        drifted: Sequence[drift.DriftedRoute],
    ) -> tuple[local.Command, dict[str, str]]:
        """After a kill or an edit by hand, the step must run although it is unchanged, so it gets a new input."""
        cluster = self._cluster
        last = engine.current().last_state(cluster.name).find(state.COMMAND, f"change/{name}")
        resumed: dict[str, str] = (last and last.inputs.get("environment")) or {}
        bodies = tuple(route.declared.body for route in drifted)
        step = steps.ChangeApp(app=proof, listeners=plan.listeners, bound=plan.bound, drifted=bodies)
        runs_anyway = _is_changed(cluster, f"change/{name}", step) and _is_changed(cluster, f"gate/{name}", proof)
        if (drifted and not runs_anyway) or _is_half_changed(cluster, proof):
            resumed = {"BORDURE_RESUMED": secrets.token_hex(4)}
            for route in filter(_is_by_hand, drifted):
                route.warn()
        self._change_digest, self._had_change = resources.digest_of(step), last is not None
        after = [*self._earlier, *support, *cluster.platform.listener_sets_of(plan)]
        return self._step(f"change/{name}", step, after, environment=resumed), resumed

    async def _once_changed(self, change: local.Command, others: resources.Resources) -> resources.Resources:
        """Pulumi refuses a dependency on a new resource that `--target` has left out."""
        await change.urn.future()
        has_run = self._change_digest in self._cluster.connection.started
        return [*others, change] if has_run or self._had_change else others

    def _node_port(
        self,
        name: str,
        plan: NodePortPlan,
        support: Sequence[resources.KubernetesObject],
        proves: Sequence[pulumi.Input[object]],
    ) -> pulumi.Output[list[str]]:
        after, reruns_on = [*self._earlier, *support], [made.fingerprint for made in support]
        lookup = self._step(f"backend/{name}", plan.lookup, after, reruns_on=reruns_on)
        service = self._object(plan.service, spec=lookup.stdout.apply(json.loads).apply(plan.spec))
        gate = self._gate(
            f"node-port-gate/{name}", plan.proof, [service], [*proves, service.fingerprint, lookup.stdout]
        )
        return gate.stdout.apply(json.loads)


def _backends(proof: steps.ProveApp) -> set[str]:
    return {to.key for route in proof.routes for rule in read_route(route.manifest).rules for to in rule.shares}


def _is_changed(cluster: Cluster, name: str, step: steps.Step) -> bool:
    """Whether Pulumi is sure to run the step. A secret digest cannot be compared with the state's."""
    recorded = engine.current().last_state(cluster.name).find(state.COMMAND, name)
    digest = recorded.inputs.get("stdin") if recorded else ""
    return isinstance(digest, str) and digest != resources.digest_of(step)


def _is_half_changed(cluster: Cluster, proof: steps.ProveApp) -> bool:
    """Whether a killed run was changing one of the app's routes."""
    live_routes = cluster.live_routes(proof.namespaces) or {}
    own = filter(None, (live_routes.get(route.manifest.identity) for route in proof.routes))
    return any(live.labels.get(metadata.CHANGING) == proof.owner for live in own)


def _is_by_hand(route: drift.DriftedRoute) -> bool:
    """A route with another revision was written by a run of the stack."""
    return not route.live or read_route(route.live).revision in (None, read_route(route.declared).revision)


def _needs_stages(name: str, proof: steps.ProveApp, last: state.State) -> bool:
    """An edge's first run has no users, and its state stays small. An app gets the step with its first change."""
    if last.find(state.COMMAND, f"change/{name}") or engine.current().secrecy.mark("AppRoutes", name, "step").is_secret:
        return True  # A secret digest cannot be compared with the state's.
    gate = last.find(state.COMMAND, f"gate/{name}")
    return any(last.of_type(state.GATEWAY)) and not (gate and gate.inputs.get("stdin") == resources.digest_of(proof))
