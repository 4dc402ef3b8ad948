import pulumi

from bordure.deploy import state
from bordure.plan import metadata, steps
from bordure.plan.model import Plan

from . import engine, program, resources
from .arguments import resolve
from .cluster import Cluster
from .platform import SECTIONS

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


class ClusterIdentity(resources.Component):
    """Records which cluster the stack is made on, and claims its parts there. Every write depends on it."""

    def __init__(self, name: str, cluster: Cluster, opts: pulumi.ResourceOptions | None = None) -> None:
        # The provider depends on whatever makes the cluster.
        beneath = [] if cluster.kubeconfig is None else [cluster.provider]
        super().__init__("ClusterIdentity", name, cluster, resources.after(opts, beneath))
        identify = self._step(state.IDENTITY, steps.IdentifyCluster())
        self._uid, self._holder = identify.stdout, identify.id.apply(metadata.digest)
        self._claim = self._on_delete(
            state.CLAIM, _GIVE_UP_CLAIM, (), CLUSTER=self._uid, CLAIMS=state.CLAIMS, HOLDER=self._holder
        )
        cluster.platform.identity = self
        self.register_outputs({})

    def claim(self, plan: Plan, kind: str | None = None, name: str = "") -> None:
        """Holds the program until the plan's parts, or those of one component, are this stack's."""
        run = engine.current()
        if pulumi.runtime.is_dry_run() or run.is_mocked or not (api := self._cluster.client()):
            return
        from bordure.deploy import claims  # A preview needs no Kubernetes client.

        last = run.last_state(self._cluster.name)
        holder = claims.holder_of(last)
        if not last.find(state.COMMAND, state.CLAIM):
            # The state must first have the step that gives the claim up, or a killed run would leave it for ever.
            holder = resolve(self._claim.id).value and resolve(self._holder).value
        if holder:  # `--target` may have left those steps out.
            section = tuple(name if key == "NAME" else str(key) for key in SECTIONS[kind][0]) if kind else ()
            with program.stopping(f"wrote {kind} {name}" if kind else "changed anything"):
                claims.take(api, plan, holder, pulumi.get_project(), section)

    def guard_destroy(
        self, guarded: resources.Resources, name: str = "", opts: pulumi.ResourceOptions | None = None
    ) -> None:
        """Has `destroy` stop before it deletes any of these, if the context leads to another cluster."""
        # Where the whole edge goes, no route's removal needs a proof, which a broken edge could never give.
        unneeded = "" if name else f"{self._cluster.launcher}.removal"
        name = f"{state.DESTROY_GUARD}/{name}" if name else state.DESTROY_GUARD
        # Under this component it would wait for itself, since all that it guards waits for this one.
        holder = resources.Component("DestroyGuard", name, self._cluster, opts)
        holder._on_delete(name, _GUARD, guarded, CLUSTER=self._uid, UNNEEDED=unneeded)
        holder.register_outputs({})
