"""How an object, a Helm release and a step become Pulumi resources. Their names are for ever."""

import asyncio
import contextlib
import shlex
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import pulumi
from pulumi_command import local
from pulumi_kubernetes.helm import v3 as helm

from bordure.config import hidden
from bordure.findings import Code, warning
from bordure.kube.objects import MANAGED_BY, Json, Manifest
from bordure.plan import metadata, steps
from bordure.plan.model import Release

from . import engine, workspace
from .cluster import Cluster
from .secrecy import Mark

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
# An unknown roleRef would preview as a replacement, and it holds nothing of the config.
_NEVER_MARKED = ("apiVersion", "kind", "metadata", "roleRef")
_OWN_LABELS = (*MANAGED_BY, metadata.STACK_LABEL)
_UNMARKED = Mark()
# Pulumi keeps the outputs of a resource that has not changed, so those that repeat its inputs are marked by name.
_COMMAND_OUTPUTS = ["stdin", "environment", "stdout", "stderr"]
_OBJECT_OUTPUTS = ["__inputs", "status"]
_WITH_KUBECONFIG = """\
KUBECONFIG=$(mktemp) && export KUBECONFIG && trap 'rm -f "$KUBECONFIG"' EXIT || exit
printf %s "$KUBECONFIG_TEXT" > "$KUBECONFIG"
"""


@contextlib.contextmanager
def _without_stack_trace() -> Iterator[None]:
    """The SDK would store one with each resource: a fifth of a state that a file backend rewrites at every step."""
    if not engine.current().owns_process:
        yield
        return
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
    def __init__(
        self,
        cluster: Cluster,
        manifest: Manifest,
        opts: pulumi.ResourceOptions,
        suffix: str = "",
        mark: Mark = _UNMARKED,
        metadata_mark: Mark = _UNMARKED,
        **overrides: Any,
    ) -> None:
        body = manifest.body | overrides
        body |= {key: mark(value) for key, value in body.items() if key not in _NEVER_MARKED}
        if suffix:
            annotations = {key: value for key, value in _ANNOTATIONS.items() if "patch" in key}
        else:
            annotations = (body["metadata"].get("annotations") or {}) | _ANNOTATIONS
        marks = {key: body["metadata"][key] for key in ("labels",) if key in body["metadata"]}
        marks["annotations"] = annotations
        body["metadata"] = body["metadata"] | {key: _by_entry(entries, metadata_mark) for key, entries in marks.items()}
        self._marks = mark, metadata_mark
        self.is_secret = mark.is_secret or metadata_mark.is_secret
        secret = [key for key in (*body, *_OBJECT_OUTPUTS) if key not in ("apiVersion", "kind") and self.is_secret]
        if manifest.kind == "Secret":
            body |= {key: pulumi.Output.secret(body[key]) for key in ("data", "stringData") if key in body}
            secret = ["data", "stringData"]
        version = body["apiVersion"].rpartition("/")[2]
        # The version is part of the type. With no alias, changing it would delete the live object.
        aliases = [pulumi.Alias(type_=_token(manifest, other)) for other in _versions(manifest) if other != version]
        aliases += cluster.aliases(manifest.key)
        if aliases or secret:
            opts = opts.merge(pulumi.ResourceOptions(aliases=aliases, additional_secret_outputs=secret or None))
        super().__init__(_token(manifest, version) + suffix, cluster.qualified(manifest.key), body, opts)
        self._digest = metadata.digest(None if manifest.kind == "Secret" else manifest.body)
        cluster.declared.objects.append(manifest)

    @property
    def identity(self) -> pulumi.Output[str]:
        """Changes when the object is made anew."""
        return self.metadata.apply(lambda live: str(live.get("uid")))

    @property
    def fingerprint(self) -> pulumi.Output[str]:
        """Changes with every write, a revert included, which would otherwise find its gate already passed."""
        text = self.metadata.apply(lambda live: f"{self._digest} {live.get('uid')} {live.get('generation')}")
        for mark in self._marks:
            text = mark(text)
        return text


def _by_entry(entries: Json, mark: Mark) -> Any:
    """Leaves readable the labels and annotations by which the provider and later runs know the object."""
    if not mark.hides:
        return entries
    if mark.unknown is not None and hidden.is_in(list(entries)):
        return mark(entries)
    return {key: value if key in (*_OWN_LABELS, *_ANNOTATIONS) else mark(value) for key, value in entries.items()}


def _versions(manifest: Manifest) -> Sequence[str]:
    """Those in which a user may have written it before. An alias costs the SDK more than the resource does."""
    if not manifest.group or (manifest.is_planned and not manifest.is_route):
        return ()
    return _VERSIONS_OF_COMMON_KINDS.get(manifest.kind, _API_VERSIONS)


def _token(manifest: Manifest, version: str) -> str:
    return f"kubernetes:{manifest.group or 'core'}/{version}:{manifest.kind}"


def namespace(cluster: Cluster, manifest: Manifest, opts: pulumi.ResourceOptions) -> KubernetesObject:
    """Made, or taken as it is; never deleted, for it holds workloads and keys. A patch does that on any provider."""
    return KubernetesObject(cluster, manifest, opts.merge(pulumi.ResourceOptions(retain_on_delete=True)), "Patch")


def after(opts: pulumi.ResourceOptions | None, earlier: Resources) -> pulumi.ResourceOptions:
    return pulumi.ResourceOptions.merge(opts, pulumi.ResourceOptions(depends_on=list(dict.fromkeys(earlier))))


def fingerprint(parts: Iterable[pulumi.Input[Any]]) -> pulumi.Output[str]:
    return pulumi.Output.all(*parts).apply(metadata.digest)


def digest_of(step: steps.Step) -> str:
    return metadata.digest(["change", digest_of(step.app)] if isinstance(step, steps.ChangeApp) else step.as_text())


async def _warn_if_skipped(name: str, gate: local.Command, digest: str, inputs: pulumi.Output[str]) -> None:
    """A gate that Pulumi has run, or had no need to run, has the inputs that it was given."""
    recorded = await gate.stdin.future(), (await gate.environment.future() or {}).get("BORDURE_INPUTS")
    if recorded != (digest, await inputs.future()) and not engine.current().is_mocked:
        message = f"this run leaves out {name}, so what that gate proves is not proven"
        pulumi.log.warn(str(warning(Code.GATE_SKIPPED, message, "Run `pulumi up` without --target.")))


class Component(pulumi.ComponentResource):
    """Gives its children their parent, their provider and names that are their cluster's alone."""

    @_without_stack_trace()
    def __init__(self, kind: str, name: str, cluster: Cluster, opts: pulumi.ResourceOptions | None) -> None:
        super().__init__(f"bordure:index:{kind}", cluster.qualified(name), None, opts)
        self._cluster, self._named = cluster, (kind, name)
        parent, is_chosen = opts and opts.parent, opts and (opts.provider or opts.providers)
        inherited = parent._kubernetes if isinstance(parent, Component) else cluster.provider
        self._kubernetes: pulumi.ProviderResource = (
            self.get_provider("kubernetes:core/v1:Pod") if is_chosen else None
        ) or inherited
        if not pulumi.runtime.is_dry_run():
            _ = cluster.is_known  # Steps run in other threads, which cannot wait for an Output.

    def _child(self, after: pulumi.Input[Resources] = ()) -> pulumi.ResourceOptions:
        return pulumi.ResourceOptions(parent=self, provider=self._kubernetes, depends_on=after)

    def _mark(self, *kinds: str) -> Mark:
        return engine.current().secrecy.mark(*self._named, *kinds)

    def _object(self, manifest: Manifest, after: pulumi.Input[Resources] = (), **overrides: Any) -> KubernetesObject:
        marks = engine.current().secrecy.of_object(*self._named, manifest)
        return KubernetesObject(self._cluster, manifest, self._child(after), "", *marks, **overrides)

    def _objects(self, manifests: Iterable[Manifest], after: pulumi.Input[Resources] = ()) -> list[KubernetesObject]:
        return [self._object(manifest, after) for manifest in manifests]

    @_without_stack_trace()
    def _step(
        self,
        name: str,
        step: steps.Step,
        after: pulumi.Input[Resources] = (),
        *,
        reruns_on: Sequence[pulumi.Input[Any]] = (),
        once: bool = False,
        is_secret: bool = False,
        environment: Mapping[str, str] | None = None,
        completed: pulumi.Output[steps.Step] | None = None,
    ) -> local.Command:
        """Runs when it is new; and, unless `once`, when `step` or one of `reruns_on` has changed.

        `completed` takes the place of a step that needs the output of another.
        """
        mark, text = self._mark(steps.kind_of(step), "step"), step.as_text()
        mark = Mark(is_secret or mark.is_secret, mark.unknown)
        if steps.kind_of(step) in steps.GATES:
            self._cluster.connection.gates[text := digest_of(step)] = step
        if mark.is_secret:
            engine.current().secrecy.steps.add(text)
        variables: dict[str, pulumi.Input[str]] = {"BORDURE_INPUTS": mark(fingerprint(reruns_on))} if reruns_on else {}
        return local.Command(
            self._cluster.qualified(name),
            create=shlex.join(["sh", self._cluster.launcher, steps.kind_of(step)]),
            update="true" if once else None,
            stdin=mark(text if completed is None else completed.apply(steps.Step.as_text)),
            environment={**variables, **(environment or {})} or None,
            add_previous_output_in_env=False,
            logging=local.Logging.STDERR,
            opts=pulumi.ResourceOptions(
                parent=self,
                depends_on=after,
                aliases=self._cluster.aliases(name),
                additional_secret_outputs=_COMMAND_OUTPUTS if mark.is_secret else None,
            ),
        )

    def _gate(
        self, name: str, step: steps.Step, after: Resources, proves: Sequence[pulumi.Input[Any]], ahead: Resources = ()
    ) -> local.Command:
        """It holds a digest of what it proves, so it is as secret as that. It lets the gates `ahead` run first."""
        is_secret = any(isinstance(each, KubernetesObject) and each.is_secret for each in after)
        reruns_on = [*proves, self._cluster.vantage.probe_namespace]
        turn = Milestone().follows(ahead).delay(after) if ahead else after
        gate = self._step(name, step, turn, reruns_on=reruns_on, is_secret=is_secret)
        if not pulumi.runtime.is_dry_run():
            warned: Any = _warn_if_skipped(name, gate, digest_of(step), fingerprint(reruns_on))
            pulumi.Output.from_input(warned)  # Pulumi then waits for it.
        return gate

    def _removal_gate(self, name: str, step: steps.ProveRemoval, after: pulumi.Input[Resources]) -> local.Command:
        """Routes depend on it, so Pulumi deletes it after them; and it is replaced whenever one comes or goes."""
        launcher = shlex.quote(workspace.removal_launcher(self._cluster.launcher, self._cluster.connection))
        script = f"[ ! -f {launcher} ] || sh {launcher}"
        return self._on_delete(f"removal/{name}", script, after, step.as_text(), [metadata.digest(list(step.routes))])

    def _on_delete(
        self,
        name: str,
        script: str,
        after: pulumi.Input[Resources],
        stdin: str | None = None,
        triggers: list[str] | None = None,
        /,
        **variables: pulumi.Input[str],
    ) -> local.Command:
        """`destroy` runs no program, so in a fresh checkout there is no launcher, and perhaps no virtualenv."""
        variables["CONTEXT"] = self._cluster.vantage.context or ""
        if self._cluster.kubeconfig is not None:
            script, variables["KUBECONFIG_TEXT"] = _WITH_KUBECONFIG + script, self._cluster.kubeconfig
        mark = self._mark("step") if stdin else _UNMARKED
        return local.Command(
            self._cluster.qualified(name),
            delete=script,
            stdin=mark(stdin),
            triggers=triggers,
            environment=variables,
            add_previous_output_in_env=False,
            opts=pulumi.ResourceOptions(
                parent=self, depends_on=after, additional_secret_outputs=["stdin"] if mark.is_secret else None
            ),
        )

    def _release(self, release: Release, after: Resources = (), *, keep: bool = False) -> helm.Release:
        step = steps.ReclaimRelease(namespace=release.namespace, name=release.name)
        reclaim = self._step(f"reclaim/{release.chart}", step, after, once=True)
        secrecy = engine.current().secrecy
        secret = ["__inputs", "values"] if secrecy.of_release(release.chart).is_secret else None
        return helm.Release(
            self._cluster.qualified(release.chart),
            name=release.name,
            namespace=release.namespace,
            create_namespace=True,
            chart=workspace.chart(release),
            values=secrecy.helm_values(release.chart, release.values),
            replace=True,
            skip_await=True,  # A step does the waiting, and can name the cause.
            max_history=_HELM_HISTORY,
            opts=self._child([reclaim]).merge(
                pulumi.ResourceOptions(
                    retain_on_delete=keep,
                    aliases=self._cluster.aliases(release.chart),
                    additional_secret_outputs=secret,
                )
            ),
        )


class Milestone:
    """The moment at which some resources have been written, even ones declared later. The state gets no dependency."""

    def __init__(self) -> None:
        self._awaited: asyncio.Future[Resources] = asyncio.Future()

    def follows(self, awaited: Resources) -> "Milestone":
        self._awaited.set_result(awaited)
        return self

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
