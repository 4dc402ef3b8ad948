import dataclasses
import functools
import json
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import pulumi

from bordure.deploy import edit_order
from bordure.deploy.state import COMMAND
from bordure.kube import kinds
from bordure.kube.objects import Manifest
from bordure.plan import apps, metadata, steps
from bordure.plan.model import AppPlan, NodePortPlan

from .. import _checks
from .._connection import Connection
from .._planned import Planned, done
from .._resources import KubernetesObject, Options, Resources, once_passed
from .base import Component, printed


class Beneath(NamedTuple):
    """What an app rests on, of the platform that the same program makes."""

    ready: Resources = ()
    """Its objects wait for these."""
    listener_sets: Resources = ()
    """Its change waits for these too."""
    fingerprints: Sequence[pulumi.Input[object]] = ()
    """A change of one of these calls for a new proof."""


@dataclasses.dataclass(frozen=True)
class _Change:
    plan: AppPlan
    digest: str
    step: steps.ChangeApp | None
    """This is None where the cluster has the app's routes as they are declared."""
    resumed: str


class AppPart(Component[AppPlan]):
    """An app's objects. Its routes follow when `serve` is called, which takes all apps that change in one step."""

    urls: pulumi.Output[list[str]]
    """The app answers at these. They are known once its gate has passed."""
    url: pulumi.Output[str | None]
    """The first of them."""

    def __init__(
        self,
        name: str,
        planned: Planned[AppPlan],
        connection: Connection,
        opts: Options,
        beneath: Beneath,
        rests_on: Sequence[pulumi.Input[object]] = (),
        tried: dict[object, Any] | None = None,
    ) -> None:
        """`tried` is given in an edge's first run, whose apps share it so as to try a common backend only once."""
        shared, has_users = {} if tried is None else tried, tried is None
        run_state = {"owner": connection.run.owner, "rests_on_values": bool(rests_on), "tried": shared}
        planned = planned.map(
            lambda plan: dataclasses.replace(plan, proof=plan.proof and plan.proof.model_copy(update=run_state))
        )
        super().__init__("AppRoutes", name, planned, connection, opts)
        self._beneath, self._rests_on = beneath, rests_on
        # An edge's first run has nothing to keep, and gives every object the place that it has in later runs.
        first = edit_order.before_the_step(planned.outline, connection.last) if has_users else ()
        self._unmade = [manifest for manifest in planned.outline.support if manifest.identity not in first]
        self._made: dict[Manifest, KubernetesObject] = {}
        self._make_support([made for made in planned.outline.support if made not in self._unmade], beneath.ready)
        self._change = pulumi.Output.from_input(planned.apply(self._compare))

    @property
    def _support(self) -> list[KubernetesObject]:
        """The objects other than routes that are registered so far, in an order that is the same in every run."""
        return [self._made[manifest] for manifest in self.planned.outline.support if manifest in self._made]

    def _make_support(self, outlines: Sequence[Manifest], after: Resources) -> None:
        policies = [manifest for manifest in outlines if manifest.api_kind == kinds.BACKEND_TLS_POLICY]
        self._made |= {manifest: self._object(manifest, after) for manifest in outlines if manifest not in policies}
        # Without its ConfigMap, a policy fails every request.
        self._made |= {policy: self._object(policy, [*after, *self._support]) for policy in policies}

    def _compare(self, plan: AppPlan) -> _Change:
        """Compare the app with the live one, which may have been changed by hand or by a killed run."""
        gate, connection = f"gate/{plan.name}", self._connection
        digest = metadata.digest(plan.proof.as_text() if plan.proof else None)
        if plan.rollout and edit_order.moves_users(plan, connection.last):
            pulumi.log.info(f"{plan.name} is rolled out in steps: {plan.rollout}", self)
        if not (plan.proof and connection.live_client()):
            return _Change(plan, digest, None, connection.resumed(gate, is_due=False))
        from bordure.deploy import pending  # A preview needs no Kubernetes client.

        with _checks.stopping("changed a route"):
            step, is_due, warnings = pending.of_app(
                plan, connection.last, connection.live_routes, connection.live_objects
            )
            _checks.report(warnings)
        return _Change(plan, digest, step, connection.resumed(gate, is_due=is_due))

    def _route(self, after: Resources, turn: pulumi.Output[Any] | None) -> None:
        """The gate waits for `turn`, without depending on it."""
        name, outline = self._named[1], self.planned.outline
        self.routes = routes = self._objects(outline.routes, [*self._support, *after])
        made = [*self._support, *routes, *self._objects(outline.companions, routes)]
        proves = [*self._beneath.fingerprints, *self._rests_on, *(resource.fingerprint for resource in made)]
        found: list[pulumi.Output[list[str]]] = []
        if outline.proof:
            resumed = pulumi.Output.all(self._change, turn).apply(lambda both: both[0].resumed)
            gate = self._step(f"gate/{name}", lambda plan: plan.proof, made, reruns_on=proves, resumed=resumed)
            found.append(once_passed(gate, self._marked(lambda plan: plan.urls, "urls")))
        if outline.node_port:
            found.append(self._node_port(name, proves))
        self.urls = pulumi.Output.all(*found).apply(lambda lists: functools.reduce(operator.add, lists, []))
        self.url = self.urls.apply(lambda urls: urls[0] if urls else None)

    def _node_port(self, name: str, proves: Sequence[pulumi.Input[object]]) -> pulumi.Output[list[str]]:
        planned: Planned[NodePortPlan] = self.planned.map(operator.attrgetter("node_port"))
        after, reruns_on = [*self._beneath.ready, *self._support], [made.fingerprint for made in self._support]
        lookup = self._step(f"backend/{name}", operator.attrgetter("node_port.lookup"), after, reruns_on=reruns_on)
        backend = printed(lookup, '{"selector": {}, "targetPort": 80}').apply(json.loads)
        service = self._object(planned.outline.service, spec=planned.apply(lambda plan: backend.apply(plan.spec)))
        proves = [*proves, service.fingerprint, lookup.stdout]
        gate = self._step(f"node-port-gate/{name}", operator.attrgetter("node_port.proof"), [service], reruns_on=proves)
        return printed(gate, "[]").apply(json.loads)


def serve(holder: Component[Any], name: str, members: Sequence[AppPart], opened: pulumi.Output[Any] | None) -> None:
    """Register the routes of one team's apps, after the steps that rehearse their change and prove their removal.

    The apps share these steps, since a file backend pays for each resource with the square of the state's size.
    `opened` is given in an edge's first run, and comes when all its listeners are there.
    """
    proven = [app for app in members if (proof := app.planned.outline.proof) and (proof.routes or proof.workloads)]
    ready = list(dict.fromkeys(resource for app in members for resource in app._beneath.ready))
    change = [_change(holder, name, proven, ready, has_users=opened is None)] if proven else []
    for app in members:
        app._make_support(app._unmade, change or ready)
    # A backend is deleted only once the proxy has dropped the routes that led to it.
    backends = [*ready, *(made for app in members for made in app._support)]
    removal = apps.plan_removal([app.planned.outline for app in proven])
    removal_gate = _removal_gate(holder, name, proven, removal, backends) if removal else []
    # A team's first gate tries the backends that its apps share. Cilium rebuilds the Gateway only once for trials that
    # come together, so the first gates of all teams go before the rest.
    for app in members:
        app._route([*change, *removal_gate] or ready, None if app is members[0] else opened)
    if removal:
        _keeper(holder, name, removal, [route for app in proven for route in app.routes])


def _change(
    holder: Component[Any], name: str, members: Sequence[AppPart], ready: Resources, *, has_users: bool
) -> pulumi.Resource:
    mark = functools.reduce(operator.or_, (app._mark("step") for app in members))
    changes, connection = pulumi.Output.all(*(app._change for app in members)), holder._connection

    def hold(found: list[_Change]) -> Any:
        digest, due = metadata.digest(["change", *(change.digest for change in found)]), list[steps.Step]()
        if has_users and connection.live_client():
            from bordure.deploy import pending  # A preview needs no Kubernetes client.

            changing = [change.step for change in found if change.step]
            plans = [change.plan for change in found]
            due = pending.of_team(
                changing, plans, connection.last.find(COMMAND, f"keep-backends/{name}"), connection.live_routes
            )
            if any(edit.body["kind"] == kinds.SECRET.kind for step in changing for edit in step.edits):
                connection.steps.secret.add(digest)
        return connection.steps.hold(digest, due, mark)

    after = list(ready)
    for app in members if has_users else ():
        after += app._beneath.listener_sets
    # The step waits for new objects without depending on them, since they depend on it in every later run.
    made = done(pulumi.Output.all(*(new.id for app in members for new in app._support)))
    stdin = pulumi.Output.all(changes, made).apply(lambda both: hold(both[0]))
    resumed = changes.apply(lambda found: metadata.digest([change.resumed for change in found]))
    return holder._command(f"change/{name}", "ChangeApp", stdin, mark, after, resumed=resumed)


def _removal_gate(
    holder: Component[Any], name: str, members: Sequence[AppPart], outline: steps.ProveRemoval, ready: Resources
) -> Resources:
    """Routes depend on this step, so Pulumi deletes it after them; and it is replaced whenever one comes or goes."""

    def final(plans: list[AppPlan]) -> Any:
        holder._connection.steps.write_removal_launcher()
        return holder._mark("step")((apps.plan_removal(plans) or outline).as_text())

    stdin = pulumi.Output.all(*(app.planned.value for app in members)).apply(final)
    script, triggers = holder._connection.steps.removal_script(), [metadata.digest(list(outline.routes))]
    return [holder._on_delete(f"removal/{name}", script, ready, {}, stdin=stdin, triggers=triggers)]


def _keeper(holder: Component[Any], name: str, removal: steps.ProveRemoval, routes: Resources) -> None:
    """When all these routes go, no change step is left to keep their backends. Pulumi deletes this step before them."""
    step = steps.KeepBackends(team=removal.team, routes=tuple(removal.routes), owner=holder._connection.run.owner)
    script = holder._connection.steps.removal_script("KeepBackends")
    holder._on_delete(f"keep-backends/{name}", script, routes, {}, stdin=step.as_text())
