"""What comes before a stack's first write to a cluster, and before the first deletion of `destroy`."""

from typing import Any

import pulumi

from bordure.deploy import state
from bordure.plan import metadata, parts, steps
from bordure.plan.model import Plan

from .. import _checks
from .._connection import Connection
from .._planned import Planned
from .._resources import Options, Resources, after
from .base import Component

# `destroy` runs no program, and so no preflight.
_REQUIRE_SAME_CLUSTER = """\
found=$(kubectl --context="$CONTEXT" get namespace kube-system --output=jsonpath={.metadata.uid}) || exit
if [ "$found" != "$CLUSTER" ]; then
  echo "error[wrong-cluster]: $CONTEXT leads to the cluster $found, and this stack was made on $CLUSTER" >&2
  exit 1
fi
"""
_GUARD = _REQUIRE_SAME_CLUSTER + 'rm -f "$UNNEEDED"'
_GIVE_UP_CLAIM = (
    _REQUIRE_SAME_CLUSTER
    + """\
set -- --context="$CONTEXT" --namespace=kube-system configmap "$CLAIMS"
found=$(kubectl get "$@" --ignore-not-found --output="jsonpath={.data.$HOLDER}") || exit
[ -z "$found" ] || kubectl patch "$@" --type=merge --patch='{"data": {"'"$HOLDER"'": null}}'"""
)


class IdentityPart(Component[Plan]):
    """Records which cluster the stack is made on, and gives up the stack's claim there when it is destroyed."""

    def __init__(self, planned: Planned[Plan], connection: Connection, opts: Options) -> None:
        # The provider depends on whatever makes the cluster.
        beneath = [] if connection.kubeconfig is None else [connection.provider]
        super().__init__("ClusterIdentity", "cluster", planned, connection, after(opts, beneath))
        identify = self._step(state.IDENTITY, lambda _: steps.IdentifyCluster())
        self.uid, self.holder = identify.stdout, identify.id.apply(metadata.digest)
        self._on_delete(
            state.CLAIM, _GIVE_UP_CLAIM, (), {"CLUSTER": self.uid, "CLAIMS": state.CLAIMS, "HOLDER": self.holder}
        )
        self.register_outputs({})


class Preparation(Component[Plan]):
    """Claims the parts of one section of the config, or of all, and readies live objects. Every write waits for it."""

    def __init__(
        self,
        name: str,
        planned: Planned[Plan],
        connection: Connection,
        opts: Options,
        identity: IdentityPart,
        section: tuple[str, ...] = (),
    ) -> None:
        # The state must first have the step that gives the claim up, or a killed run would leave the claim for ever.
        super().__init__("Preparation", name, planned, connection, after(opts, [identity]))
        prepared = pulumi.Output.from_input(planned.apply(lambda plan: self._prepared(name, plan, section)))
        mark = self._mark("Prepare")

        def hold(both: list[Any]) -> Any:
            (step, _), holder = both
            return connection.steps.stdin(step.model_copy(update={"holder": holder}), mark)

        stdin = pulumi.Output.all(prepared, identity.holder).apply(hold)
        self._command(name, "Prepare", stdin, mark, (), resumed=prepared.apply(lambda both: both[1]))
        self.register_outputs({})

    def _prepared(self, name: str, plan: Plan, section: tuple[str, ...]) -> tuple[steps.Prepare, str]:
        step = parts.plan_preparation(plan, pulumi.get_project(), section)
        if not (api := self._connection.live_client()):
            return step, self._connection.resumed(name, is_due=False)
        from bordure.deploy import preparation  # A preview needs no Kubernetes client.

        with _checks.stopping("changed anything"):
            step, is_due, warnings = preparation.inspect(api, step, self._connection.last, self._connection.live_routes)
            _checks.report(warnings)
        return step, self._connection.resumed(name, is_due=is_due)


class DestroyGuard(Component[Plan]):
    """Has `destroy` stop before it deletes any of the guarded parts, if the context leads to another cluster."""

    def __init__(self, name: str, identity: IdentityPart, guarded: Resources, opts: Options) -> None:
        """`name` is empty for a whole edge."""
        connection = identity._connection
        # Where the whole edge goes, no route's removal needs a proof, which a broken edge could never give.
        unneeded = "" if name else connection.steps.removal_launcher
        name = f"{state.DESTROY_GUARD}/{name}" if name else state.DESTROY_GUARD
        super().__init__("DestroyGuard", name, identity.planned, connection, opts)
        self._on_delete(name, _GUARD, guarded, {"CLUSTER": identity.uid, "UNNEEDED": unneeded})
        self.register_outputs({})
