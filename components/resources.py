"""How an object, a Helm release and a step become Pulumi resources. Their names are for ever."""

import asyncio
import contextlib
import shlex
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pulumi
from pulumi_command import local
from pulumi_kubernetes.helm import v3 as helm

from bordure import steps
from bordure.objects import Json, Manifest
from bordure.plan import metadata
from bordure.plan.model import Release

from . import workspace
from .cluster import Cluster

Resources = Sequence[pulumi.Resource]

_ANNOTATIONS = {
    "pulumi.com/patchFieldManager": "bordure",
    # What the stack declares wins over an edit by hand.
    "pulumi.com/patchForce": "true",
    # The gate does the waiting, and can name the cause.
    "pulumi.com/skipAwait": "true",
}
_API_VERSIONS = ("v1", "v1beta1", "v1beta2", "v1alpha1", "v1alpha2", "v1alpha3", "v2", "v2alpha1")
_VERSIONS_OF_COMMON_KINDS = {"HTTPRoute": ("v1", "v1beta1"), "Deployment": ("v1",)}
_HELM_HISTORY = 10


@contextlib.contextmanager
def _without_stack_trace() -> Iterator[None]:
    """The SDK would store one with each resource: a fifth of a state that a file backend rewrites at every step."""
    before = getattr(sys, "tracebacklimit", None)
    vars(sys)["tracebacklimit"] = 1
    try:
        yield
    finally:
        vars(sys)["tracebacklimit"] = before


class KubernetesObject(pulumi.CustomResource):
    """Any kind, from a plain mapping. The SDK's typed classes take half a second to import."""

    metadata: pulumi.Output[Json]

    @_without_stack_trace()
    def __init__(self, manifest: Manifest, opts: pulumi.ResourceOptions, suffix: str = "", **overrides: Any) -> None:
        body = {**manifest.body, **overrides}
        if suffix:
            annotations = {key: value for key, value in _ANNOTATIONS.items() if "patch" in key}
        else:
            annotations = (body["metadata"].get("annotations") or {}) | _ANNOTATIONS
        body["metadata"] = {**body["metadata"], "annotations": annotations}
        if manifest.kind == "Secret":
            body |= {key: pulumi.Output.secret(body[key]) for key in ("data", "stringData") if key in body}
            opts = opts.merge(pulumi.ResourceOptions(additional_secret_outputs=["data", "stringData"]))
        version = body["apiVersion"].rpartition("/")[2]
        # The version is part of the type. With no alias, changing it would delete the live object.
        if others := [_token(manifest, other) for other in _versions(manifest) if other != version]:
            opts = opts.merge(pulumi.ResourceOptions(aliases=[pulumi.Alias(type_=token) for token in others]))
        super().__init__(_token(manifest, version) + suffix, manifest.key, body, opts)
        self._digest = metadata.digest(None if manifest.kind == "Secret" else manifest.body)

    @property
    def identity(self) -> pulumi.Output[str]:
        """Changes when the object is made anew."""
        return self.metadata.apply(lambda live: str(live.get("uid")))

    @property
    def fingerprint(self) -> pulumi.Output[str]:
        """Changes with every write, a revert included, which would otherwise find its gate already passed."""
        return self.metadata.apply(lambda live: f"{self._digest} {live.get('uid')} {live.get('generation')}")


def _versions(manifest: Manifest) -> Sequence[str]:
    """Those in which a user may have written it before. An alias costs the SDK more than the resource does."""
    if not manifest.group or (manifest.is_planned and not manifest.is_route):
        return ()
    return _VERSIONS_OF_COMMON_KINDS.get(manifest.kind, _API_VERSIONS)


def _token(manifest: Manifest, version: str) -> str:
    return f"kubernetes:{manifest.group or 'core'}/{version}:{manifest.kind}"


def namespace(
    cluster: Cluster, manifest: Manifest, parent: pulumi.Resource | None = None, after: Resources = ()
) -> KubernetesObject:
    """Made, or taken as it is; never deleted, for it holds workloads and keys. A patch does that on any provider."""
    opts = pulumi.ResourceOptions(parent=parent, provider=cluster.provider, depends_on=after, retain_on_delete=True)
    return KubernetesObject(manifest, opts, suffix="Patch")


def fingerprint(parts: Iterable[pulumi.Input[Any]]) -> pulumi.Output[str]:
    return pulumi.Output.all(*parts).apply(metadata.digest)


class Component(pulumi.ComponentResource):
    """Gives its children their parent and provider, and none of its own options."""

    @_without_stack_trace()
    def __init__(self, kind: str, name: str, cluster: Cluster, opts: pulumi.ResourceOptions | None) -> None:
        super().__init__(f"bordure:index:{kind}", name, None, opts)
        self._cluster = cluster

    def _object(self, manifest: Manifest, after: pulumi.Input[Resources] = (), **overrides: Any) -> KubernetesObject:
        opts = pulumi.ResourceOptions(parent=self, provider=self._cluster.provider, depends_on=after)
        return KubernetesObject(manifest, opts, **overrides)

    def _objects(self, manifests: Iterable[Manifest], after: pulumi.Input[Resources] = ()) -> list[KubernetesObject]:
        return [self._object(manifest, after) for manifest in manifests]

    @_without_stack_trace()
    def _step(
        self,
        name: str,
        step: steps.Step,
        after: Resources = (),
        *,
        reruns_on: Sequence[pulumi.Input[Any]] = (),
        once: bool = False,
    ) -> local.Command:
        """Runs when it is new; and, unless `once`, when `step` or one of `reruns_on` has changed."""
        return local.Command(
            name,
            create=shlex.join(["sh", self._cluster.launcher, type(step).__name__]),
            update="true" if once else None,
            stdin=step.as_text(),
            environment={"BORDURE_INPUTS": fingerprint(reruns_on)} if reruns_on else None,
            add_previous_output_in_env=False,
            logging=local.Logging.STDERR,
            opts=pulumi.ResourceOptions(parent=self, depends_on=after),
        )

    def _gate(
        self, name: str, step: steps.Step, after: Resources, proves: Sequence[pulumi.Input[Any]]
    ) -> local.Command:
        return self._step(name, step, after, reruns_on=[*proves, self._cluster.vantage.probe_namespace])

    def _release(self, release: Release, after: Resources = (), *, keep: bool = False, wait: bool) -> helm.Release:
        step = steps.ReclaimRelease(namespace=release.namespace, name=release.name)
        reclaim = self._step(f"reclaim/{release.chart}", step, after, once=True)
        return helm.Release(
            release.chart,
            name=release.name,
            namespace=release.namespace,
            create_namespace=True,
            chart=workspace.chart(release),
            values=release.values,
            allow_null_values=True,
            replace=True,
            skip_await=not wait,
            max_history=_HELM_HISTORY,
            opts=pulumi.ResourceOptions(
                parent=self, provider=self._cluster.provider, depends_on=[reclaim], retain_on_delete=keep
            ),
        )


class Milestone:
    """The moment at which resources that are declared later have been written. The state gets no dependency on them."""

    def __init__(self) -> None:
        self._awaited: asyncio.Future[Resources] = asyncio.Future()

    def follows(self, awaited: Resources) -> None:
        self._awaited.set_result(awaited)

    def delay(self, after: Resources) -> pulumi.Output[Resources]:
        """For `depends_on`."""

        async def wait() -> Resources:
            for each in await self._awaited:
                await each.urn.future()
            return after

        return pulumi.Output.from_input(wait())


def once_passed(gate: pulumi.CustomResource, value: Any) -> pulumi.Output[Any]:
    """A value that whatever uses it gets only after the gate."""
    return gate.id.apply(lambda _: value)
