"""The Kubernetes provider of a Cluster."""

import shlex

import pulumi
import pulumi_kubernetes

from bordure.deploy import pinning
from bordure.findings import Code, FindingsError, error

from . import _checks, _run


def make(
    name: str,
    context: str | None,
    kubeconfig: pulumi.Output[str] | None,
    opts: pulumi.ResourceOptions | None,
    *,
    upsert: bool,
) -> pulumi_kubernetes.Provider:
    if kubeconfig is None and context is not None and not _run.current().is_mocked:
        with _checks.stopping("changed anything"):
            kubeconfig, keeps_recorded = _pinned(name, context)
        if keeps_recorded:
            opts = pulumi.ResourceOptions.merge(opts, pulumi.ResourceOptions(ignore_changes=["kubeconfig"]))
    return pulumi_kubernetes.Provider(
        name,
        context=context,
        # Left unset, it would put this machine's KUBECONFIG into the state.
        kubeconfig="" if kubeconfig is None else kubeconfig,
        # Without it, any edit of the kubeconfig's entry replaces every resource.
        cluster_identifier=name,
        # Left unset, a variable could have it forget every resource that it is refused.
        delete_unreachable=False,
        # Otherwise a change deletes a contract, or a backend's CA bundle, before it makes the new one.
        enable_config_map_mutable=True,
        upsert_existing_objects=upsert,
        opts=opts,
    )


def _pinned(name: str, context: str) -> tuple[pulumi.Output[str] | None, bool]:
    """Return the kubeconfig, and whether the one in the state stays in its place."""
    run = _run.current()
    target, last = pinning.read_target(context, run.environment), run.last_state(name)
    is_elsewhere = target is not None and pinning.is_pinned_elsewhere(last, target)
    if pulumi.runtime.is_dry_run():  # A preview asks no cluster, so it cannot know all that `up` will pin.
        return (_as_input(target, last.cluster_uid), False) if target and is_elsewhere else (None, True)
    if target is None and not last.ours:  # The program may be about to make the context.
        return None, False
    from bordure.cluster.api import if_allowed  # A preview needs no Kubernetes client.
    from bordure.deploy import identity

    api = run.client(context)
    if last.cluster_uid and not identity.is_same(api, last):
        return None, True  # The preflight will refuse this cluster, perhaps after the provider has been recorded.
    if is_elsewhere and identity.is_same(api, last) is False:
        message = f"{context} leads to another cluster than the one that this stack last ran on"
        rebind = ["bordure", "rebind", "--stack", pulumi.get_stack(), "--context", context, "--cluster", name]
        fix = f"Correct KUBECONFIG or the context. If the cluster was rebuilt, run `{shlex.join(rebind)}`."
        raise FindingsError(error(Code.WRONG_CLUSTER, message, fix))
    return (_as_input(target, if_allowed(lambda: identity.read_uid(api))) if target else None), False


def _as_input(target: pinning.KubeContext, uid: str | None) -> pulumi.Output[str]:
    text = target.kubeconfig(uid)
    return pulumi.Output.secret(text) if target.is_secret else pulumi.Output.from_input(text)
