"""The connection to one cluster, which every component shares."""

from collections.abc import Mapping
from typing import Any

import pulumi

from bordure.config.stack import EdgeConfig
from bordure.deploy.state import DEFAULT_CLUSTER
from bordure.plan.steps import StepOptions

from ._connection import Connection
from ._in_use import Declared
from ._inputs import Arguments
from ._platform import Platform
from ._secrecy import ConfigPath


class Cluster:
    """A Kubernetes provider that follows only what it is given, and the way to run steps against it."""

    def __init__(
        self,
        context: str | None = None,
        *,
        kubeconfig: pulumi.Input[str] | pulumi.Input[Mapping[str, Any]] | None = None,
        name: str = DEFAULT_CLUSTER,
        timeout: int = 300,
        probe_namespace: str | None = None,
        probe_image: str | None = None,
        upsert: bool = False,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        """
        Args:
            context: Of `kubeconfig`, or else of the file that KUBECONFIG names.
            kubeconfig: Its text, its content as a mapping, or an Output of either. It is kept as a secret.
            name: Tells apart the clusters of one program.
            timeout: Seconds for which each gate waits.
            probe_namespace: Send the gates' requests from a pod in this namespace, not from this machine.
            probe_image: That pod's image.
            upsert: Take over an object that exists, where providers from 4.29 on would stop.
            opts: For the provider.
        """
        if context is None and kubeconfig is None:
            raise pulumi.RunError("Cluster needs a context or a kubeconfig, so that it never follows the current one.")
        options = StepOptions(
            context=context, timeout=timeout, probe_namespace=probe_namespace, probe_image=probe_image
        )
        self.connection = Connection(name, options, kubeconfig, opts, upsert=upsert)
        self.name, self.provider = name, self.connection.provider
        self.declared = Declared(self.connection)
        # Components that are made one at a time find here what came before them.
        self.platform = Platform()
        self.arguments = Arguments(EdgeConfig)
        self.sections: dict[ConfigPath, tuple[str, str]] = {}
        """The kind and the name of the component that was made for each section of the config."""
