"""The connection to one cluster, which every component shares."""

import pulumi
import pulumi_kubernetes

from bordure.steps import Vantage

from . import workspace


class Cluster:
    """A Kubernetes provider that follows only the named context, and the way to run steps against it."""

    def __init__(
        self,
        context: str,
        *,
        name: str = "cluster",
        timeout: int = 300,
        probe_namespace: str | None = None,
        probe_image: str | None = None,
        upsert: bool = False,
    ) -> None:
        """
        Args:
            context: Of the kubeconfig that KUBECONFIG names.
            name: Tells apart the clusters of one program.
            timeout: Seconds for which each gate waits.
            probe_namespace: Send the gates' requests from a pod in this namespace, not from this machine.
            probe_image: That pod's image.
            upsert: Take over an object that exists, where providers from 4.29 on would stop.
        """
        self.vantage = Vantage(
            context=context, timeout=timeout, probe_namespace=probe_namespace, probe_image=probe_image
        )
        self.launcher = workspace.launcher(f"{pulumi.get_stack()}.{name}", self.vantage)
        self.provider = pulumi_kubernetes.Provider(
            name,
            context=context,
            # Left unset, it would put this machine's KUBECONFIG into the state.
            kubeconfig="",
            # Without it, any edit of the kubeconfig's entry replaces every resource.
            cluster_identifier=name,
            upsert_existing_objects=upsert,
        )
