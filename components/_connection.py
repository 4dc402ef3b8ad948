"""The ways to one cluster that all its components share: a provider for objects, and a client for steps."""

import functools
import json
import secrets
from typing import TYPE_CHECKING, Any

import pulumi

from bordure.deploy import state
from bordure.plan.steps import StepOptions

from . import _provider, _run
from ._inputs import eventually, settled
from ._steps import Steps

if TYPE_CHECKING:
    from bordure.cluster.api import ApiClient
    from bordure.deploy.route_drift import LiveRoutes

RESUMED = "BORDURE_RESUMED"
"""A step's variable that gets another value whenever the step must run although the config is unchanged."""


class Connection:
    def __init__(
        self, name: str, options: StepOptions, kubeconfig: Any, opts: pulumi.ResourceOptions | None, *, upsert: bool
    ) -> None:
        self.run, self.name, self.upsert = _run.current(), name, upsert
        self.kubeconfig = None if kubeconfig is None else pulumi.Output.secret(kubeconfig).apply(_as_text)
        self.steps = Steps(f"{pulumi.get_stack()}.{name}", options, self.run.client, self.run.masked, self.run.folder)
        self.steps.start()
        self.provider = _provider.make(name, options.context, self.kubeconfig, opts, upsert=upsert)
        self.is_known = self.kubeconfig is None
        """This stays false in the preview of a cluster that is yet to be made."""
        self.ready = None if self.kubeconfig is None else eventually(self._take(self.kubeconfig))
        """Where a kubeconfig is given, no client may be used before this has come."""

    @property
    def last(self) -> state.State:
        return self.run.last_state(self.name)

    def live_client(self) -> "ApiClient | None":
        """Return None in a preview and under mocks, which ask no cluster."""
        return self.steps.client() if self.run.is_live and self.is_known else None

    @functools.cached_property
    def live_routes(self) -> "LiveRoutes":
        from bordure.deploy.route_drift import LiveRoutes  # A preview needs no Kubernetes client.

        return LiveRoutes(self.steps.client(), self.last, self.run.owner)

    def resumed(self, step: str, *, is_due: bool) -> str:
        """Return the value of RESUMED for the step of this name: a new one if it is due, or else the last one."""
        last = self.last.find(state.COMMAND, step)
        recorded = (last.inputs.get("environment") or {}).get(RESUMED) if last else None
        return secrets.token_hex(4) if is_due else recorded if isinstance(recorded, str) else ""

    def qualified(self, name: str) -> str:
        """Return the name of one of its resources, which another cluster's may not have."""
        return name if self.name == state.DEFAULT_CLUSTER else f"{self.name}:{name}"

    def aliases(self, name: str) -> list[pulumi.Alias]:
        """The first release left the cluster out of names. Only the state tells whose such a resource is."""
        return [pulumi.Alias(name=name)] if name in self._unqualified else []

    @functools.cached_property
    def _unqualified(self) -> set[str]:
        resources = () if self.name == state.DEFAULT_CLUSTER else self.last.resources
        unnamed = (resource for resource in resources if resource.cluster == state.DEFAULT_CLUSTER)
        return {resource.name for resource in unnamed if resource.is_on(self.name)}

    async def _take(self, kubeconfig: pulumi.Output[str]) -> str:
        text, _ = await settled(kubeconfig)
        if isinstance(text, str):
            self.steps.kubeconfig, self.is_known = text, True
        return ""


def _as_text(kubeconfig: Any) -> str:
    return kubeconfig if isinstance(kubeconfig, str) else json.dumps(kubeconfig)
