"""The connection to one cluster, which every component shares."""

import functools
import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pulumi

from bordure.deploy.state import DEFAULT_CLUSTER
from bordure.kube.objects import Manifest
from bordure.plan.steps import StepOptions

from . import arguments, engine, program, provider, workspace
from .declared import Declared
from .platform import Platform

if TYPE_CHECKING:
    from bordure.cluster.api import ApiClient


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
        run = engine.current()
        options = StepOptions(
            context=context, timeout=timeout, probe_namespace=probe_namespace, probe_image=probe_image
        )
        self.name, self.upsert = name, upsert
        self.kubeconfig = None if kubeconfig is None else pulumi.Output.secret(kubeconfig).apply(_as_text)
        self.connection = run.connection(options)
        self.launcher = workspace.launcher(f"{pulumi.get_stack()}.{name}", self.connection)
        self.provider = provider.make(name, self.connection, self.kubeconfig, opts, upsert=upsert)
        self.declared = Declared(self)
        self.platform = Platform(self)
        self._live_routes: dict[tuple[str, str, str], Manifest] = {}
        self._listed: set[str | None] = set()

    @property
    def vantage(self) -> StepOptions:
        """The context, the timeout and the probe pod's settings."""
        return self.connection.options

    @functools.cached_property
    def is_known(self) -> bool:
        """Waits for the kubeconfig. It stays unknown in the preview of a cluster that is yet to be made."""
        if self.kubeconfig is None:
            return True
        found = arguments.resolve(self.kubeconfig)
        self.connection.kubeconfig = found.value or ""
        return found.is_known

    def client(self) -> "ApiClient | None":
        return self.connection.client() if self.is_known else None

    def live_routes(self, namespaces: Sequence[str | None]) -> Mapping[tuple[str, str, str], Manifest] | None:
        """List the routes once in a run, by identity, and delete the helpers of a killed one. None in a preview."""
        run = engine.current()
        if pulumi.runtime.is_dry_run() or run.is_mocked or not (api := self.client()):
            return None
        from bordure.deploy import stages  # A preview needs no Kubernetes client.

        for namespace in () if None in self._listed else set(namespaces) - self._listed:
            with program.stopping("changed a route"):
                routes = stages.clear_leftovers(api, run.owner, namespace)
                self._live_routes |= {route.identity: route for route in routes}
            self._listed.add(namespace)
        return self._live_routes

    def qualified(self, name: str) -> str:
        """The name of one of its resources, which another cluster's may not have."""
        return name if self.name == DEFAULT_CLUSTER else f"{self.name}:{name}"

    def aliases(self, name: str) -> list[pulumi.Alias]:
        """The first release left the cluster out of names. Only the state tells whose such a resource is."""
        return [pulumi.Alias(name=name)] if name in self._unqualified else []

    @functools.cached_property
    def _unqualified(self) -> set[str]:
        resources = () if self.name == DEFAULT_CLUSTER else engine.current().last_state().resources
        return {each.name for each in resources if each.cluster == DEFAULT_CLUSTER and each.is_on(self.name)}


def _as_text(kubeconfig: Any) -> str:
    return kubeconfig if isinstance(kubeconfig, str) else json.dumps(kubeconfig)
