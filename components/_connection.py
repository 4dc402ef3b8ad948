"""The ways to one cluster that all its components share: a provider for objects, and a client for steps."""

import functools
import json
import secrets
import shlex
from typing import TYPE_CHECKING, Any

import pulumi
import pulumi_kubernetes

from bordure.deploy import pinning, state
from bordure.findings import Code, FindingsError, error
from bordure.plan.steps import StepOptions

from . import _checks, _run
from ._planned import eventually, settled
from ._steps import Steps

if TYPE_CHECKING:
    from bordure.cluster.api import ApiClient
    from bordure.deploy.edits import LiveObjects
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
        self.provider = self._provider(options.context, opts)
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

    @functools.cached_property
    def live_objects(self) -> "LiveObjects":
        from bordure.deploy.edits import LiveObjects

        return LiveObjects(self.steps.client(), self.last, self.run.owner)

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

    def _provider(self, context: str | None, opts: pulumi.ResourceOptions | None) -> pulumi_kubernetes.Provider:
        kubeconfig = self.kubeconfig
        if kubeconfig is None and context is not None and not self.run.is_mocked:
            with _checks.stopping("changed anything"):
                kubeconfig, keeps_recorded = self._pinned(context)
            if keeps_recorded:
                opts = pulumi.ResourceOptions.merge(opts, pulumi.ResourceOptions(ignore_changes=["kubeconfig"]))
        return pulumi_kubernetes.Provider(
            self.name,
            context=context,
            # Left unset, it would put this machine's KUBECONFIG into the state.
            kubeconfig="" if kubeconfig is None else kubeconfig,
            # Without it, any edit of the kubeconfig's entry replaces every resource.
            cluster_identifier=self.name,
            # Left unset, a variable could have it forget every resource that it is refused.
            delete_unreachable=False,
            # Otherwise a change deletes a contract, or a backend's CA bundle, before it makes the new one.
            enable_config_map_mutable=True,
            upsert_existing_objects=self.upsert,
            opts=opts,
        )

    def _pinned(self, context: str) -> tuple[pulumi.Output[str] | None, bool]:
        """Return the kubeconfig, and whether the one in the state stays in its place."""
        target, last = pinning.read_target(context, self.run.environment), self.last
        is_elsewhere = target is not None and pinning.is_pinned_elsewhere(last, target)
        if pulumi.runtime.is_dry_run():  # A preview asks no cluster, so it cannot know all that `up` will pin.
            return (_as_input(target, last.cluster_uid), False) if target and is_elsewhere else (None, True)
        if target is None and not last.ours:  # The program may be about to make the context.
            return None, False
        from bordure.cluster.api import if_allowed  # A preview needs no Kubernetes client.
        from bordure.deploy import identity

        api = self.run.client(context)
        if last.cluster_uid and not identity.is_same(api, last):
            return None, True  # The preflight will refuse this cluster, perhaps after the provider has been recorded.
        if is_elsewhere and identity.is_same(api, last) is False:
            message = f"{context} leads to another cluster than the one that this stack last ran on"
            rebind = ["bordure", "rebind", "--stack", pulumi.get_stack(), "--context", context, "--cluster", self.name]
            fix = f"Correct KUBECONFIG or the context. If the cluster was rebuilt, run `{shlex.join(rebind)}`."
            raise FindingsError(error(Code.WRONG_CLUSTER, message, fix))
        return (_as_input(target, if_allowed(lambda: identity.read_uid(api))) if target else None), False

    async def _take(self, kubeconfig: pulumi.Output[str]) -> str:
        text, _ = await settled(kubeconfig)
        if isinstance(text, str):
            self.steps.kubeconfig, self.is_known = text, True
        return ""


def _as_text(kubeconfig: Any) -> str:
    return kubeconfig if isinstance(kubeconfig, str) else json.dumps(kubeconfig)


def _as_input(target: pinning.KubeContext, uid: str | None) -> pulumi.Output[str]:
    text = target.kubeconfig(uid)
    return pulumi.Output.secret(text) if target.is_secret else pulumi.Output.from_input(text)
