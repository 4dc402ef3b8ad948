import pulumi
from pulumi_command import local

from bordure import steps
from bordure.live import state

from . import resources
from .cluster import Cluster

# `destroy` runs no program, so no preflight, and in a fresh checkout there is no launcher.
_REQUIRE_SAME_CLUSTER = """\
found=$(kubectl --context="$CONTEXT" get namespace kube-system --output=jsonpath={.metadata.uid}) || exit
[ "$found" = "$CLUSTER" ] && exit
echo "error[wrong-cluster]: $CONTEXT leads to the cluster $found, and this stack was made on $CLUSTER" >&2
exit 1"""


class ClusterIdentity(resources.Component):
    """Records which cluster the stack is made on, for the preflight of later runs. Every write depends on it."""

    def __init__(self, name: str, cluster: Cluster, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("ClusterIdentity", name, cluster, opts)
        self._uid = self._step(state.IDENTITY, steps.IdentifyCluster()).stdout
        self.register_outputs({})

    def guard_destroy(self, guarded: resources.Resources) -> None:
        """Has `destroy` stop before it deletes any of these, if the context leads to another cluster."""
        # Under this component it would wait for itself, since all that it guards waits for this one.
        holder = resources.Component("DestroyGuard", state.DESTROY_GUARD, self._cluster, None)
        local.Command(
            state.DESTROY_GUARD,
            delete=_REQUIRE_SAME_CLUSTER,
            environment={"CONTEXT": self._cluster.vantage.context, "CLUSTER": self._uid},
            add_previous_output_in_env=False,
            opts=pulumi.ResourceOptions(parent=holder, depends_on=guarded),
        )
        holder.register_outputs({})
